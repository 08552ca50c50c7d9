"""What the detector remembers. All of it is hashes, has a fixed greatest size, and expires."""

import math
from collections import Counter, OrderedDict
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from plugat.near_copies import Pieces
from plugat_service.config import MB

Value = TypeVar("Value")

MAX_PIECES = 256  # of one text. Of a longer one, those with the lowest hashes are a fair sample.
MAX_LINES = 256  # of one conversation
_IDS_PER_SLOT = 4  # a piece leads to the latest texts that had it, so common pieces soon lead nowhere
_MIN_HITS = 4  # fewer are collisions, or one shared word
# How many of each fit in one MB of the budget. The index of pieces takes half of it.
_STOPPED_PER_MB = 200
_PASSED_PER_MB = 1000
_CONVERSATIONS_PER_MB = 25
_CHAINS_PER_MB = 100


class Outcome(IntEnum):
    PASSED = 0
    BLOCKED = 1
    REVIEWED = 2  # by the plugin's review rule
    PROBING = 3  # sent to review by the detector alone


@dataclass(frozen=True, slots=True)
class Sighting:
    """One text and what became of it. Replicas send these to each other."""

    time: float
    outcome: Outcome
    text: int
    sender: int  # of the caller. With no caller, of the text: each text then counts as a new sender.
    conversation: int  # of the caller, or else of the text's first line
    in_chain: bool = False  # it was stopped, and so were several near-copies from the same caller
    size: int = 0  # its number of pieces
    pieces: bytes = b""  # up to MAX_PIECES of them, unless it passed
    lines: bytes = b""  # if the sender's next text may repeat them


@dataclass(frozen=True, slots=True)
class Stopped:
    """A text that was blocked or sent to review."""

    time: float
    outcome: Outcome
    text: int
    sender: int
    size: int

    @property
    def has_caller(self) -> bool:
        return self.sender != self.text


@dataclass(frozen=True)
class Overlap:
    """How much of an earlier text a new one has."""

    id: int  # of the earlier text, in the index
    earlier: Stopped
    size: int  # the new text's number of pieces
    shared: float  # about how many of them the earlier text has


class _Recent(Generic[Value]):
    """A mapping that forgets its oldest entries."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[int, tuple[float, Value]] = OrderedDict()

    def get(self, key: int) -> Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry else None

    def put(self, key: int, value: Value, time: float) -> None:
        self._entries[key] = (time, value)
        self._entries.move_to_end(key)
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)

    def forget_before(self, time: float) -> None:
        while self._entries and next(iter(self._entries.values()))[0] < time:
            self._entries.popitem(last=False)


class Memory:
    """Not thread-safe."""

    def __init__(self, megabytes: int) -> None:
        self._index = np.zeros((megabytes * MB // 2 // 4 // _IDS_PER_SLOT, _IDS_PER_SLOT), dtype=np.uint32)
        self._stopped = _Recent[Stopped](megabytes * _STOPPED_PER_MB)  # by the id that the index holds
        self._stopped_before = _Recent[bool](megabytes * _STOPPED_PER_MB)  # by text and sender
        self._senders = _Recent[bool](megabytes * _STOPPED_PER_MB)  # the callers of those texts
        self._chains = _Recent[float](megabytes * _CHAINS_PER_MB)  # each caller's latest text in a chain
        self._passed = _Recent[bool](megabytes * _PASSED_PER_MB)  # by text
        self._conversations = _Recent[bytes](megabytes * _CONVERSATIONS_PER_MB)
        self._last_id, self._oldest = 0, -math.inf

    def add(self, seen: Sighting) -> None:
        repeat = hash((seen.text, seen.sender))
        if seen.time < self._oldest or (seen.outcome != Outcome.PASSED and self._stopped_before.get(repeat)):
            return
        if seen.in_chain:
            self._chains.put(seen.sender, seen.time, seen.time)
        if seen.lines:
            self._conversations.put(seen.conversation, seen.lines, seen.time)
        if seen.outcome == Outcome.PASSED:
            self._passed.put(seen.text, True, seen.time)
        else:
            self._stopped_before.put(repeat, True, seen.time)
            self._add_stopped(seen)

    def forget_before(self, time: float) -> None:
        if time < self._oldest + 1:  # once a second is enough
            return
        self._oldest = time
        for recent in vars(self).values():
            if isinstance(recent, _Recent):
                recent.forget_before(time)

    def has_passed(self, text: int) -> bool:
        return bool(self._passed.get(text))

    def chain_time(self, sender: int) -> float | None:
        """When that caller last added to a chain of its own, if it has one."""
        return self._chains.get(sender)

    def last_lines(self, conversation: int) -> bytes:
        return self._conversations.get(conversation) or b""

    def overlaps(self, pieces: Pieces, *, sender: int | None) -> list[Overlap]:
        """The stopped texts that share some of these pieces: one sender's, or with None, everyone's."""
        if sender is not None and not self._senders.get(sender):
            return []
        ids = np.sort(self._index.take(self._slots(pieces, sender), axis=0), axis=None)
        ids = ids[ids.searchsorted(np.uint32(1)) :]
        # An id that occurs n times is here n − skip times. For most texts none is, and this is all the work.
        skip = _MIN_HITS - 1
        frequent = Counter(ids[skip:][ids[skip:] == ids[:-skip]].tolist())
        return [
            Overlap(number, earlier, len(pieces), self._shared(count + skip, len(pieces), earlier))
            for number, count in frequent.items()
            if (earlier := self._stopped.get(number))
            and earlier.time >= self._oldest
            and sender in (None, earlier.sender)
        ]

    def leads_to(self, pieces: Pieces, overlaps: list[Overlap], *, sender: int | None) -> NDArray[np.bool_]:
        """For each piece, whether one of those texts has it."""
        ids = self._index[self._slots(pieces, sender)]
        return np.asarray(np.isin(ids, [overlap.id for overlap in overlaps]).any(axis=1))

    def _shared(self, hits: int, looked_up: int, earlier: Stopped) -> float:
        """Take off the hits that are collisions, and scale up from the earlier text's sample."""
        kept = max(min(earlier.size, MAX_PIECES), 1)
        return (hits - looked_up * kept // len(self._index)) * earlier.size / kept

    def _add_stopped(self, seen: Sighting) -> None:
        self._last_id = self._last_id % (2**32 - 1) + 1  # 0 marks an empty place in the index
        stopped = Stopped(seen.time, seen.outcome, seen.text, seen.sender, seen.size)
        self._stopped.put(self._last_id, stopped, seen.time)
        pieces = np.frombuffer(seen.pieces, dtype="<u4")
        senders: list[int | None] = []
        if stopped.has_caller:
            senders.append(seen.sender)
            if seen.outcome != Outcome.PROBING:  # whose time is that of an earlier text
                self._senders.put(seen.sender, True, seen.time)
        if seen.outcome != Outcome.PROBING:  # or the detector's reviews could spread from sender to sender
            senders.append(None)
        for sender in senders:
            slots = self._slots(pieces, sender)
            self._index[slots, 1:] = self._index[slots, :-1]
            self._index[slots, 0] = self._last_id

    def _slots(self, pieces: Pieces, sender: int | None) -> NDArray[np.uint32]:
        """A sender's texts have slots of their own too, from which other senders' cannot push them."""
        # A product with an odd number spreads out a long text's sample, whose hashes are all low.
        spread = pieces * np.uint32(0x9E3779B1 if sender is None else sender % 2**32 | 1)
        slots: NDArray[np.uint32] = spread % np.uint32(len(self._index) - 1 | 1)
        return slots
