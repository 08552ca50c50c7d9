"""Which moderator holds which texts, so that no two get the same one.

Each moderator has one record. They write what they want into it, and then read everyone else's. Of two who
want the same text at once, at least one sees the other, and lets the text go.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from pydantic import BaseModel

from plugat_service.storage.store import Store, in_parallel, now

HOLD_S = 300.0
_HOLDS = "holds/"
_CLOCK_ERROR_S = 60.0  # a record is read for this long after it should have run out


class _Hold(BaseModel):
    texts: set[str]  # their hashes
    until: datetime


class Holds:
    """A moderator is given as a hash."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, moderator: str) -> set[str]:
        return self._read(_HOLDS + moderator)

    def of_others(self, moderator: str) -> set[str]:
        oldest = now() - timedelta(seconds=HOLD_S + _CLOCK_ERROR_S)
        entries = self._store.keys.list(_HOLDS)
        keys = [entry.key for entry in entries if entry.written_at > oldest]
        return set().union(*in_parallel(self._read, (key for key in keys if key != _HOLDS + moderator)))

    def replace(self, moderator: str, texts: Iterable[str]) -> None:
        """Replace what they hold. They may count on a new text only if `of_others` then lacks it."""
        if held := set(texts):
            hold = _Hold(texts=held, until=now() + timedelta(seconds=HOLD_S))
            self._store.write(_HOLDS + moderator, hold, urgent=True)
        else:
            self._store.keys.delete(_HOLDS + moderator)

    def tidy(self) -> None:
        self._store.remove_abandoned(_HOLDS)

    def _read(self, key: str) -> set[str]:
        hold = self._store.read_if_sound(key, _Hold)
        return hold.texts if hold and hold.until > now() else set()
