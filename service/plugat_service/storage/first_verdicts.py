"""Which verdict on a text came first, so that it stands on every replica.

Several callers can send one text, and each copy has its own record. So a verdict first claims one key,
which is the text's.
"""

from collections.abc import Collection, Iterable

from plugat_service.errors import DamagedError
from plugat_service.storage.kept_texts import Ruling, Tag
from plugat_service.storage.store import Store, in_parallel

_FOLDER = "first-verdicts/"


class FirstVerdicts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def claim(self, tag: Tag, wanted: Ruling) -> Ruling:
        """Returns the ruling that stands."""
        while not self._store.claim(_key(tag), wanted):
            try:
                if earlier := self._store.read(_key(tag), Ruling):
                    return earlier
            except DamagedError:
                self._store.keys.delete(_key(tag))
        return wanted

    def release(self, tags: Iterable[Tag]) -> None:
        in_parallel(self._store.keys.delete, set(map(_key, tags)))

    def tidy(self, waiting: Collection[Tag]) -> None:
        """A claim is needed only while a copy of its text waits."""
        self._store.remove_abandoned(_FOLDER, but=set(map(_key, waiting)))


def _key(tag: Tag) -> str:
    return f"{_FOLDER}{tag.name}@{tag.text}"
