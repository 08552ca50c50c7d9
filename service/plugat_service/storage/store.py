"""The store: JSON records and files under keys, in a folder or in S3. docs/reference.md has the layout.

A thing of several keys, such as a job, has one record that describes it. That record is written last and
deleted first, so readers see all of the thing or none of it.
"""

import os
import re
import secrets
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Generic, TypeVar

from platformdirs import user_data_path
from pydantic import BaseModel, ValidationError

from plugat.errors import InputError
from plugat_service.errors import DamagedError, UnavailableError
from plugat_service.storage.folder import FolderKeys
from plugat_service.storage.keys import DRAFT_PREFIX, Entry, Keys
from plugat_service.storage.migration import upgrade_from_format_1

FORMAT = 2
MARKER = "store.json"
ADMIN_KEY = "admin-key"
ID = r"^[0-9a-f]{24}$"  # of a job, a data set or a plugin's file
ABANDONED = timedelta(days=1)  # after this long, unfinished writing is taken for a killed process's
RELOAD_S = 60.0  # how soon a Watch notices a change that nobody announced

Record = TypeVar("Record", bound=BaseModel)
Item = TypeVar("Item")
Result = TypeVar("Result")


def new_id(at: datetime | None = None) -> str:
    """Ids begin with the time, so that keys which hold them are listed oldest first."""
    microseconds = round(at.timestamp() * 1e6) if at else time.time_ns() // 1000
    return f"{microseconds:013x}{secrets.randbits(44):011x}"


def default_location(fingerprint: str) -> Path:
    """The store of a base model that is served with no --store."""
    return user_data_path("plugat", appauthor=False) / "stores" / fingerprint[:16]


def now() -> datetime:
    return datetime.now(UTC)


def open_keys(location: str | Path) -> Keys:
    """The back end for a folder or an s3:// URL. Nothing is read or written yet."""
    if not (url := re.match(r"([A-Za-z][A-Za-z0-9+]+):/", str(location))):
        return FolderKeys(Path(location))
    if url[1].lower() != "s3":
        raise InputError(f"A store is a folder or s3://BUCKET/PREFIX. plugat does not know {url[1]}://.")
    from plugat_service.storage.s3 import S3Keys  # boto3 is slow to import

    return S3Keys(str(location))


def read_record(keys: Keys, key: str, kind: type[Record]) -> Record | None:
    """None if the key is absent. Raises DamagedError if it holds something else."""
    if (content := keys.get(key)) is None:
        return None
    try:
        return kind.model_validate_json(content)
    except ValidationError:
        raise DamagedError(
            f"The store's file {key} is damaged, or was written by a later plugat. "
            "Restore it from a backup, or upgrade."
        ) from None


def to_json(record: BaseModel) -> bytes:
    return record.model_dump_json().encode() + b"\n"


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For many requests to the store, since each one to S3 takes tens of milliseconds."""
    pool = ThreadPoolExecutor(8)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Marker(BaseModel):
    format: int
    id: str = ""
    copying: bool = False  # `plugat store copy` has begun to fill it, and has not finished


def read_marker(keys: Keys) -> Marker | None:
    if (marker := read_record(keys, MARKER, Marker)) and marker.format > FORMAT:
        raise UnavailableError(
            f"The store {keys.location} has format {marker.format}, and this plugat reads up to {FORMAT}. "
            "Upgrade plugat."
        )
    return marker


class Store:
    def __init__(self, location: str | Path) -> None:
        """Open the store. It is made if it is new, and upgraded if it has an older format."""
        self.keys = keys = open_keys(location)
        self.location = keys.location
        keys.prepare()
        while not (marker := read_marker(keys)):
            self.claim(MARKER, Marker(format=FORMAT, id=new_id()))
        if marker.copying:
            raise UnavailableError(
                f"The copy to {self.location} did not finish. Run `plugat store copy` again."
            )
        if marker.format < FORMAT:
            upgrade_from_format_1(keys)
            self.write(MARKER, Marker(format=FORMAT, id=marker.id))
        self.id, keys.known_key = marker.id, MARKER

    def admin_key(self) -> str:
        """The key that the first process to ask for one made."""
        while (content := self.keys.get(ADMIN_KEY)) is None:
            self.keys.put_if_absent(ADMIN_KEY, f"{secrets.token_hex(24)}\n".encode())
        if not (key := content.decode(errors="replace").strip()):
            raise DamagedError(
                f"{self.location}/{ADMIN_KEY} is empty. Delete it, and a new key will be made."
            )
        return key

    def read(self, key: str, kind: type[Record]) -> Record | None:
        return read_record(self.keys, key, kind)

    def read_if_sound(self, key: str, kind: type[Record]) -> Record | None:
        """For a record that can be done without. A damaged one counts as absent."""
        with suppress(DamagedError):
            return self.read(key, kind)
        return None

    def write(self, key: str, record: BaseModel, *, urgent: bool = False) -> None:
        """For a key that has one writer."""
        self.keys.put(key, to_json(record), urgent=urgent)

    def claim(self, key: str, record: BaseModel, *, urgent: bool = False) -> bool:
        """Write a key unless it exists. False if it did."""
        return self.keys.put_if_absent(key, to_json(record), urgent=urgent)

    def remove(self, prefix: str) -> None:
        """Delete every key that begins with `prefix`."""
        for entry in self.keys.list(prefix):
            self.keys.delete(entry.key)

    def remove_abandoned(self, prefix: str, *, but: Container[str] = ()) -> None:
        """Delete the keys under `prefix` that have not been written for a long time."""
        for entry in self.keys.list(prefix):
            if entry.key not in but and entry.written_at < now() - ABANDONED:
                self.keys.delete(entry.key)

    def announce(self, topic: str) -> None:
        """Tell every process's Watch of this topic that something has changed. Call it after the change."""
        self.keys.put(f"changed/{topic}", new_id().encode(), urgent=True)

    def sweep(self, prefix: str, *, described_by: str) -> dict[str, dict[str, Entry]]:
        """Delete the folders under `prefix` that a killed process left without their describing record.

        Returns the folders that have it: each one's entries, by their keys within it.
        """
        folders: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in self.keys.list(prefix):
            name, _, rest = entry.key.removeprefix(prefix).partition("/")
            if re.fullmatch(ID, name):
                folders[name][rest] = entry
        for name, entries in folders.items():
            if described_by not in entries and all(
                e.written_at < now() - ABANDONED for e in entries.values()
            ):
                self.remove(f"{prefix}{name}/")
        return {name: entries for name, entries in folders.items() if described_by in entries}

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty local folder, removed afterwards. For a store in a folder, it is on the same disk."""
        with tempfile.TemporaryDirectory(
            prefix=DRAFT_PREFIX, dir=self.keys.scratch_folder, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)

    def tidy(self) -> None:
        """Remove the local drafts that killed processes left."""
        for path in self.keys.scratch_folder.glob(f"{DRAFT_PREFIX}*"):
            with suppress(OSError):
                if time.time() - path.lstat().st_mtime > ABANDONED.total_seconds():
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)


class Watch(Generic[Result]):
    """The result of `load`, which is computed again only when its topic has been announced.

    So a poll costs one small read, however much the store holds.
    """

    def __init__(self, store: Store, topic: str, load: Callable[[], Result]) -> None:
        self._store, self._topic, self._load = store, topic, load
        self._last: tuple[bytes | None, float, Result] | None = None  # the announcement, the time, the result

    def poll(self) -> Result:
        announcement, last = self._store.keys.get(f"changed/{self._topic}"), self._last
        if last is None or last[0] != announcement or time.monotonic() - last[1] > RELOAD_S:
            last = self._last = (announcement, time.monotonic(), self._load())
        return last[2]
