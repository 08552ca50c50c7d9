"""Admission: where a request waits, and whether there is room for it.

Requests are sorted into lanes by their size in tokens. Each lane has its own queue and its own limit, so a
flood of large requests fills only its own lane. Nothing here is thread-safe: the scheduler holds the lock.
"""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from plugat_service.errors import OverloadedError, TooLargeError
from plugat_service.serving.inputs import Inputs

if TYPE_CHECKING:
    from plugat import Plugin
    from plugat.defense import Decision, Lockstep
    from plugat.policy import Policy
    from plugat.reading.windows import Scored, Window

_SHORT_TOKENS = 128  # a message
_MEDIUM_TOKENS = 1024  # a review or an e-mail
_BYTES_PER_TOKEN = 4  # a guess, until the tokens are counted
_TOKENS_PER_TEXT = 2  # the special tokens around it
_TOKENS_PER_REQUEST = 16  # so that a limit on tokens also limits a flood of empty requests


@dataclass(eq=False)
class Work:
    """One request on its way through a lane. First its texts are read, then their windows are scored.

    If the defense then asks for second readings, their windows take the place of the first ones.
    """

    inputs: Inputs
    plugin: "Plugin | None"
    policy: "Policy"
    lane: "Lane"
    may_outgrow_lane: bool  # its size was guessed, and its tokens must be counted before it is read
    answer: "Future[list[Decision]]" = field(default_factory=Future)
    tokens: int = 0  # its part of the lane's total
    texts_read: int = 0
    defense: "Lockstep[Decision] | None" = None
    windows: "list[Window]" = field(default_factory=list)
    taken: int = 0  # how many of the windows have gone into batches
    scored: "dict[int, Scored]" = field(default_factory=dict)  # those that have come back, by their index

    def set_tokens(self, tokens: int) -> None:
        self.lane.tokens += tokens - self.tokens
        self.tokens = tokens

    def add_scored(self, windows: range, scored: "Sequence[Scored]") -> "list[Scored] | None":
        """Returns all its windows' results, in order, once the last have come back."""
        self.scored.update(zip(windows, scored, strict=True))
        if len(self.scored) < len(self.windows):
            return None
        return [self.scored[index] for index in range(len(self.windows))]


Batch = dict[Work, range]  # the indices of the windows that each request has in it


@dataclass(eq=False)
class Lane:
    max_size: float  # tokens in one request
    limit: int  # tokens in all of them
    tokens: int = 0
    unread: deque[Work] = field(default_factory=deque)
    ready: deque[Work] = field(default_factory=deque)  # read, with windows left to score
    ready_tokens: int = 0

    def check_room(self) -> None:
        # The newcomer's own size is not counted, so any request within the size limits can get in.
        if self.tokens >= self.limit:
            raise OverloadedError(
                f"The queue is full: {self.limit:,} tokens are waiting (--max-queue-tokens). Try again."
            )

    def add_windows(self, work: Work, windows: "list[Window]") -> None:
        """Queue the request for the model. One that has waited for it before goes first."""
        if work.windows:
            self.ready.appendleft(work)
        else:
            self.ready.append(work)
        work.windows, work.taken, work.scored = windows, 0, {}
        tokens = sum(map(len, windows))
        work.set_tokens(tokens + _TOKENS_PER_REQUEST)
        self.ready_tokens += tokens

    def take_batch(self, budget: int) -> Batch:
        """One window from each request in turn, within `budget` tokens. It is never less than one window."""
        batch: Batch = {}
        while self.ready:
            work = self.ready[0]
            size = len(work.windows[work.taken])
            if batch and size > budget:
                break
            batch[work] = range(batch[work].start if work in batch else work.taken, work.taken + 1)
            work.taken += 1
            work.set_tokens(work.tokens - size)
            self.ready_tokens -= size
            budget -= size
            self.ready.popleft()
            if work.taken < len(work.windows):
                self.ready.append(work)
        return batch

    def remove(self, work: Work) -> None:
        """Forget a request that was answered, failed or was cancelled."""
        if work.taken < len(work.windows):
            self.ready.remove(work)
            self.ready_tokens -= sum(map(len, work.windows[work.taken :]))
        elif not work.windows and work in self.unread:
            self.unread.remove(work)
        work.set_tokens(0)
        # A thread may still hold the request. It then finds nothing left to do.
        work.inputs, work.defense, work.windows, work.scored = Inputs([]), None, [], {}


class Lanes:
    def __init__(self, max_queue_tokens: int) -> None:
        quarter = max_queue_tokens // 4
        sizes = sorted({min(_SHORT_TOKENS, quarter), min(_MEDIUM_TOKENS, quarter), quarter, math.inf})
        self.by_size = [Lane(size, max_queue_tokens) for size in sizes]
        self.spare = Lane(quarter, quarter)  # for shadows and analyses, which get only spare time

    @property
    def waiting_tokens(self) -> int:
        """Of callers' requests. The spare lane is left out."""
        return sum(lane.tokens for lane in self.by_size)

    def admit(self, inputs: Inputs, plugin: "Plugin | None", policy: "Policy", *, spare: bool) -> Work:
        """Queue a request by the size that its length suggests."""
        length = sum(len(text.encode(errors="replace")) for text in inputs.strings())
        special = _TOKENS_PER_TEXT * len(inputs.texts)
        guess = length // _BYTES_PER_TOKEN + special
        lane = self._lane_with_room(guess, spare=spare)
        work = Work(inputs, plugin, policy, lane, may_outgrow_lane=length + special > lane.max_size)
        work.set_tokens(guess + _TOKENS_PER_REQUEST)
        lane.unread.append(work)
        return work

    def resize(self, work: Work, text_tokens: int) -> None:
        """Queue a request again now that its tokens are counted, in a larger lane if it needs one.

        Unknown words make many tokens, and they are also what makes a guard slow. So a text that is
        short but costly leaves the short texts' lane before the guard sees it.
        """
        size = text_tokens + _TOKENS_PER_TEXT * len(work.inputs.texts)
        work.may_outgrow_lane = False
        if size <= work.lane.max_size:
            work.lane.unread.appendleft(work)
            return
        lane = self._lane_with_room(size, spare=work.lane is self.spare)
        work.set_tokens(0)
        work.lane = lane
        work.set_tokens(size + _TOKENS_PER_REQUEST)
        lane.unread.append(work)

    def _lane_with_room(self, size: int, *, spare: bool) -> Lane:
        lane = self.spare if spare else next(lane for lane in self.by_size if size <= lane.max_size)
        if size > lane.max_size:
            raise TooLargeError(
                "That is over a quarter of --max-queue-tokens, too much to run between predictions."
            )
        lane.check_room()
        return lane
