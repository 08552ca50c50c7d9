"""What the store needs of a back end: bytes under keys such as `jobs/ID/order.json`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

DRAFT_PREFIX = "plugat-draft-"  # marks plugat's own files in a scratch folder


@dataclass(frozen=True)
class Entry:
    key: str
    bytes: int
    written_at: datetime  # by the back end's clock, and perhaps only to the second


class Keys(ABC):
    """Any number of threads and processes may share one back end, with no locks.

    A write is whole or absent, and once it returns, every reader sees it. Each method raises StoreError if
    the back end fails. A write that raised may still have been made. No key may be the folder of another,
    as `a` is of `a/b`.
    """

    location: str  # the folder or the URL, for messages
    scratch_folder: Path  # local, for work in progress
    known_key: str | None = None  # one that always exists, once the store is open

    @abstractmethod
    def prepare(self) -> None:
        """Get ready for writes, and refuse a back end that cannot keep the promises above."""

    @abstractmethod
    def get(self, key: str, *, max_bytes: int | None = None) -> bytes | None:
        """The content, or only its first `max_bytes`. None if the key is absent."""

    @abstractmethod
    def fetch_to(self, key: str, path: Path) -> bool:
        """Put the content in a new local file, which must not be changed. False if the key is absent."""

    @abstractmethod
    def put(self, key: str, content: bytes | Path, *, urgent: bool = False) -> None:
        """Write or replace. A file that is given must not be changed afterwards.

        `urgent` is for a small write that must work on a full disk, such as a rollback.
        """

    @abstractmethod
    def put_if_absent(self, key: str, content: bytes, *, urgent: bool = False) -> bool:
        """Of all callers that write one key, exactly one gets True, and its content stays."""

    @abstractmethod
    def list(self, prefix: str) -> Sequence[Entry]:
        """Every key that begins with `prefix`, sorted."""

    @abstractmethod
    def folders(self, prefix: str) -> Sequence[str]:
        """The sorted names of the folders directly under `prefix`, which ends in "/". Some may be empty."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """An absent key is no error."""


def check_key(key: str) -> str:
    """Callers validate what users send. This is the last defense against leaving the store."""
    if "\0" in key or {"", ".", ".."} & set(key.split("/")):
        raise ValueError(f"{key!r} is not a key.")
    return key
