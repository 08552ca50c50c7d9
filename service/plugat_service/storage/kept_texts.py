"""Records that hold users' texts for a limited time: the captures that wait for a verdict, and the verdicts.

A record's key holds all that is needed to count, group, expire and erase it. So one listing does those, and
no record has to be read. A key is never used for two different records, so what was read can be cached.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from plugat_service.doubts import ReviewDetails, Span
from plugat_service.storage.keys import Entry
from plugat_service.storage.store import Store, Watch, in_parallel, to_json

MIN_RECORD_BYTES = 4096  # a block on a disk. It also bounds how many records there can be.
EVERY_CALLER = "all"  # in place of a caller's hash, in an erasure
EVERY_WAITING = "captures"  # the same, for the texts that wait. It is their folder.
ERASURES = "erased/"  # an empty key CALLER@ID for each recent erasure
_TIME_FOR_EACH_LISTING = 20  # `recent` spends at most one part in this many of the time on listings
_TAG = re.compile(r"([0-9a-f]{24})@([0-9]{1,12})@([^@/]+)@(\w+)@(\w*)@(\w*)@([0-9a-f]{64})@([0-9]{1,9})")


class Side(BaseModel, frozen=True):
    """What one version answered."""

    plugin_id: str = Field(description="`spam@3`, or `spam@base` where the rollout chose the base model.")
    labels: list[str]
    review: bool = False
    reasons: list[str] = []
    tamper: float = 0.0


class Capture(BaseModel, frozen=True):
    text: str
    text_pair: str | None = None
    at: datetime
    expires_at: datetime
    served: Side
    shadow: Side | None = None  # only if it gave other labels
    # What a moderator is shown beside the text. These quote it. A long text has only the first two.
    spans: list[Span] = []
    explanation: str | None = None
    repaired: tuple[str, ...] = ()  # the text and any second text, if the guard changed them
    review: ReviewDetails | None = None


class Ruling(BaseModel, frozen=True):
    labels: list[str] | None  # None if the moderator could not tell
    must_pass: bool = False


class ModeratorVerdict(Ruling, frozen=True):
    capture: Capture
    at: datetime
    # "repeat" is no verdict. It notes, without the text, that a shadow disagreed on a text that has one.
    source: Literal["review", "feedback", "repeat"]


@dataclass(frozen=True)
class Tag:
    """What a record's key says."""

    id: str  # it begins with the time at which the text came
    expires: int  # in Unix time
    name: str  # of the plugin
    text: str  # a hash of the text
    caller: str  # a hash of the caller, or empty
    versions: str  # a hash of the two versions that disagreed on the text, or empty
    sketch: str  # near-copies have most of its bytes in common
    undos: int = 0
    bytes: int = field(default=0, compare=False)  # of the record. It is not in the key.

    def __str__(self) -> str:
        parts = (self.id, self.expires, self.name, self.text, self.caller, self.versions, self.sketch)
        return "@".join(map(str, (*parts, self.undos)))


Record = TypeVar("Record", Capture, ModeratorVerdict)


class KeptTexts(Generic[Record]):
    """The records of one kind. An expired one is in no list, even before it has been deleted."""

    def __init__(
        self,
        store: Store,
        folder: str,
        kind: type[Record],
        *,
        before_removal: Callable[[list[Tag]], None] = lambda tags: None,
    ) -> None:
        self._store, self._folder, self._before_removal = store, folder, before_removal
        self._kind: type[Record] = kind
        self._watch = Watch(store, folder, self._list)
        self._tags: dict[Tag, None] = {}  # as last listed, with this process's changes since
        self._cache: dict[Tag, Record] = {}
        self._fresh_until = 0.0
        self._lock = threading.RLock()  # or a listing could undo a change that was made while it ran

    def known(self) -> list[Tag]:
        """Oldest first. It does not touch the store."""
        moment = time.time()
        return sorted((tag for tag in self._tags.copy() if tag.expires > moment), key=lambda tag: tag.id)

    def current(self) -> list[Tag]:
        """When nothing has changed, this is one request to the store."""
        self._watch.poll()
        return self.known()

    def recent(self) -> list[Tag]:
        """For frequent calls. If there are many records, it may miss other processes' latest changes."""
        return self.current() if time.monotonic() >= self._fresh_until else self.known()

    def find(self, record_id: str) -> Tag | None:
        """As the store has it now."""
        return max(self.find_all(record_id), key=lambda tag: tag.undos, default=None)

    def find_all(self, record_id: str) -> list[Tag]:
        """An undo or a verdict that failed halfway leaves an id's earlier record beside its next."""
        tags = _tags_in(self._store.keys.list(f"{self._folder}/{record_id}@"))
        return [tag for tag in tags if tag.expires > time.time()]

    def read(self, tag: Tag) -> Record | None:
        """None if it has gone. A damaged record counts as gone, and expires like any other."""
        return self._store.read_if_sound(self._key(tag), self._kind)

    def read_all(self, tags: Sequence[Tag]) -> dict[Tag, Record]:
        """Each record is fetched only once, so give tags that were just listed."""
        cache = self._cache
        missing = [tag for tag in tags if tag not in cache]
        fetched = zip(missing, in_parallel(self.read, missing), strict=True)
        cache.update({tag: record for tag, record in fetched if record})
        return {tag: record for tag in tags if (record := cache.get(tag))}

    def add(self, records: dict[Tag, Record]) -> set[Tag]:
        """Returns the tags that were written: not one that exists, or whose caller was just erased."""
        if not records:
            return set()
        claimed = in_parallel(lambda tag: self._store.claim(self._key(tag), records[tag]), records)
        added = {tag for tag, is_new in zip(records, claimed, strict=True) if is_new}
        with self._lock:
            self._tags |= {replace(tag, bytes=size_of(records[tag])): None for tag in added}
        # An erasure is noted before it lists the records, and this looks for notes after it has written.
        # So one of the two sees the other, and a text that was on its way to the store is erased too.
        erasures = [entry.key.removeprefix(ERASURES) for entry in self._store.keys.list(ERASURES)]
        erased = {tag for tag in added if any(self._erases(erasure, tag) for erasure in erasures)}
        self.remove(erased)
        self._store.announce(self._folder)
        return added - erased

    def remove(self, tags: Iterable[Tag]) -> int:
        if not (tags := list(tags)):
            return 0
        self._before_removal(tags)
        in_parallel(lambda tag: self._store.keys.delete(self._key(tag)), tags)
        with self._lock:
            for tag in tags:
                self._tags.pop(tag, None)
                self._cache.pop(tag, None)
        self._store.announce(self._folder)
        return len(tags)

    def erase(self, condition: Callable[[Tag], bool]) -> int:
        """It makes its own listing, since a writer may have died before it announced a record."""
        self._list()
        return self.remove(filter(condition, self._tags.copy()))

    def expire(self) -> None:
        """Delete the expired records that this process knows of."""
        moment = time.time()
        self.remove(tag for tag in self._tags.copy() if tag.expires <= moment)

    def _erases(self, erasure: str, tag: Tag) -> bool:
        whose, _, erasure_id = erasure.partition("@")
        # A text whose verdict is undone was not waiting when the waiting ones were erased.
        was_waiting = whose == EVERY_WAITING == self._folder and not tag.undos
        return (was_waiting or whose in (tag.caller, EVERY_CALLER)) and tag.id < erasure_id

    def _list(self) -> None:
        with self._lock:
            started = time.monotonic()
            self._tags = dict.fromkeys(_tags_in(self._store.keys.list(f"{self._folder}/")))
            self._cache = {tag: record for tag, record in self._cache.copy().items() if tag in self._tags}
            self._fresh_until = started + _TIME_FOR_EACH_LISTING * (time.monotonic() - started)

    def _key(self, tag: Tag) -> str:
        return f"{self._folder}/{tag}"


def size_of(record: BaseModel) -> int:
    return max(len(to_json(record)), MIN_RECORD_BYTES)


def _tags_in(entries: Iterable[Entry]) -> Iterable[Tag]:
    for entry in entries:
        if found := _TAG.fullmatch(entry.key.partition("/")[2]):
            record_id, expires, name, text, caller, versions, sketch, undos = found.groups()
            size = max(entry.bytes, MIN_RECORD_BYTES)
            yield Tag(record_id, int(expires), name, text, caller, versions, sketch, int(undos), size)
