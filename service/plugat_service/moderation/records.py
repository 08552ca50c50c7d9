"""The captures and verdicts of one store, how they are tagged, and how they go."""

import hashlib
import math
import time
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from plugat.near_copies import NEAR_COPY, Hasher, likenesses
from plugat_service.config import MB, Retention
from plugat_service.storage.first_verdicts import FirstVerdicts
from plugat_service.storage.holds import Holds
from plugat_service.storage.kept_texts import (
    ERASURES,
    EVERY_CALLER,
    EVERY_WAITING,
    Capture,
    KeptTexts,
    ModeratorVerdict,
    Tag,
)
from plugat_service.storage.store import Store, new_id

_CALLER_CHARS = 1024  # LiteLLM's ids have no limit, and one that is to be erased must fit in a URL


class Records:
    def __init__(self, store: Store, retention: Retention) -> None:
        self._store, self.retention = store, retention
        self.waiting = KeptTexts(store, EVERY_WAITING, Capture)
        self.first_verdicts = FirstVerdicts(store)
        self.verdicts = KeptTexts(
            store, "verdicts", ModeratorVerdict, before_removal=self.first_verdicts.release
        )
        self.holds = Holds(store)
        self.max_bytes = retention.capture_mb * MB  # for each of the two kinds
        self._hasher: Hasher | None = None  # it loads a table, which most replicas never need

    def hash(self, *parts: str | None) -> str:
        """The same on every replica, whatever its keys. The store never holds a caller's id itself."""
        return hashlib.sha256(ascii((self._store.id, *parts)).encode()).hexdigest()[:20]

    def tag(self, capture: Capture, caller: str | None) -> Tag:
        return Tag(
            id=new_id(capture.at),
            expires=unix_time(capture.expires_at),
            name=capture.served.plugin_id.partition("@")[0],
            text=self.hash(capture.text, capture.text_pair),
            caller=self.hash(caller[:_CALLER_CHARS]) if caller else "",
            versions=self.hash(capture.served.plugin_id, capture.shadow.plugin_id) if capture.shadow else "",
            sketch=self._sketch(f"{capture.text}\n{capture.text_pair or ''}"),
        )

    def erase(self, caller: str | None) -> tuple[int, int]:
        """One caller's texts, or everyone's. Returns how many were waiting, and how many had a verdict."""
        wanted = {EVERY_CALLER}
        if caller is not None:
            # Texts are stored under the second spelling too, from when X-Caller was read as Latin-1.
            wanted = {self.hash(each[:_CALLER_CHARS]) for each in (caller, caller.encode().decode("latin-1"))}
        for each in wanted:
            self._note_erasure(each)

        def is_wanted(tag: Tag) -> bool:
            return caller is None or tag.caller in wanted

        return self.waiting.erase(is_wanted), self.verdicts.erase(is_wanted)

    def erase_waiting(self) -> int:
        self._note_erasure(EVERY_WAITING)
        return self.waiting.erase(bool)

    def follow(self) -> None:
        """Catch up with other replicas. When nothing has changed, this is two requests to the store."""
        self.waiting.recent()
        self.verdicts.recent()

    def expire(self) -> None:
        self.waiting.expire()
        self.verdicts.expire()

    def tidy(self) -> None:
        """Every replica does this, so that texts still expire after capturing is switched off."""
        for kept in (self.waiting, self.verdicts):
            kept.erase(lambda tag: tag.expires <= time.time())
        self.holds.tidy()
        self.first_verdicts.tidy(self.waiting.known())
        self._store.remove_abandoned(ERASURES)

    def _note_erasure(self, whose: str) -> None:
        """Call this before the records are erased. See `KeptTexts.add`."""
        self._store.keys.put(f"{ERASURES}{whose}@{new_id()}", b"", urgent=True)

    def _sketch(self, text: str) -> str:
        hasher = self._hasher = self._hasher or Hasher(self._store.id.encode())
        return hasher.sketch(text).hex()


class NearCopies:
    """Finds the near-copies of a text among many, by their tags alone."""

    def __init__(self, tags: Sequence[Tag]) -> None:
        self._tags = tags
        self._sketches = bytes.fromhex("".join(tag.sketch for tag in tags))

    def of(self, text: Tag) -> list[Tag]:
        """Those that were sent to the same plugin, in their given order. Exact copies count too."""
        shares = likenesses(bytes.fromhex(text.sketch), self._sketches)
        alike = (self._tags[at] for at in np.flatnonzero(shares >= NEAR_COPY).tolist())
        return [tag for tag in alike if tag.name == text.name]


def unix_time(moment: datetime) -> int:
    return math.ceil(moment.timestamp())
