"""The store in a folder: a key is a file.

A file is written in `scratch/`, flushed, and then given its name. A hard link fails if the name is taken,
so of several processes that claim one key, exactly one wins.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from plugat_service.errors import StoreError, is_disk_full
from plugat_service.storage.keys import DRAFT_PREFIX, Entry, Keys, check_key

# Files that hold disk space for urgent writes. Such a write overwrites one, so it needs no new space.
SPARE_FILES = 32
SPARE_BYTES = 8192  # enough for a revision with the longest note
_SPARES_FOR_A_WRITE = 3  # the second and third are for a folder that has to grow
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class FolderKeys(Keys):
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.location = str(self._root)
        self.scratch_folder, self._reserve = self._root / "scratch", self._root / "reserve"
        self._reserve_is_low = False

    def prepare(self) -> None:
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold users' texts
            for folder in (self.scratch_folder, self._reserve):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot use {self._root} as the store: {error.strerror}.") from None
        self._fill_reserve()

    def get(self, key: str, *, max_bytes: int | None = None) -> bytes | None:
        with _store_errors(), suppress(*_ABSENT), self._path(key).open("rb") as file:
            return file.read(max_bytes)
        return None

    def fetch_to(self, key: str, path: Path) -> bool:
        with _store_errors(), suppress(*_ABSENT):
            _link_or_copy(self._path(key), path)
            return True
        return False

    def put(self, key: str, content: bytes | Path, *, urgent: bool = False) -> None:
        def replace(draft: Path, path: Path) -> bool:
            draft.replace(path)
            return True

        self._write(key, content, replace, urgent=urgent)

    def put_if_absent(self, key: str, content: bytes, *, urgent: bool = False) -> bool:
        def link(draft: Path, path: Path) -> bool:
            try:
                path.hardlink_to(draft)
            except FileExistsError:
                # NFS can report this for a link that it did make, when its first reply was lost.
                return path.samefile(draft)
            return True

        return self._write(key, content, link, urgent=urgent)

    def list(self, prefix: str) -> Sequence[Entry]:
        folder, _, start = prefix.rpartition("/")
        with _store_errors():
            return sorted(self._walk(folder and f"{check_key(folder)}/", start), key=lambda entry: entry.key)

    def folders(self, prefix: str) -> Sequence[str]:
        with _store_errors(), suppress(*_ABSENT):
            return sorted(path.name for path in self._path(prefix[:-1]).iterdir() if path.is_dir())
        return []

    def delete(self, key: str) -> None:
        path = self._path(key)
        with _store_errors(), suppress(*_ABSENT):
            path.unlink()
        with suppress(OSError):  # it stops at the first folder that is not empty
            for folder in path.parents[: key.count("/")]:
                folder.rmdir()
        if self._reserve_is_low:
            self._fill_reserve()

    def _path(self, key: str) -> Path:
        return self._root / check_key(key)

    def _walk(self, folder: str, start: str = "") -> Iterator[Entry]:
        with suppress(*_ABSENT), os.scandir(self._root / folder) as found:
            for item in found:
                key = folder + item.name
                if not item.name.startswith(start) or key in (self.scratch_folder.name, self._reserve.name):
                    continue
                if item.is_dir():
                    yield from self._walk(f"{key}/")
                    continue
                with suppress(FileNotFoundError):  # deleted this moment
                    status = item.stat()
                    yield Entry(key, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def _write(
        self, key: str, content: bytes | Path, name: Callable[[Path, Path], bool], *, urgent: bool
    ) -> bool:
        """Make a draft, and call `name` to give it the key's path."""
        path, spares_used = self._path(key), 0
        with _store_errors():
            while True:
                draft = self._take_spare() if spares_used else self._new_draft()
                try:
                    _fill(draft, content)
                    named = self._name_durably(draft, path, name)
                    break
                except OSError as error:
                    if not (urgent and is_disk_full(error)) or spares_used == _SPARES_FOR_A_WRITE:
                        raise
                    spares_used += 1
                finally:
                    draft.unlink(missing_ok=True)
        if self._reserve_is_low:
            self._fill_reserve()
        return named

    def _name_durably(self, draft: Path, path: Path, name: Callable[[Path, Path], bool]) -> bool:
        while True:
            try:
                for folder in reversed(path.relative_to(self._root).parents[:-1]):
                    with suppress(FileExistsError):
                        (self._root / folder).mkdir(mode=0o700)
                        _flush((self._root / folder).parent)
                named = name(draft, path)
            except FileNotFoundError:  # a deletion has just removed an empty folder on the way
                if not draft.exists():
                    raise
            else:
                with suppress(FileNotFoundError):
                    _flush(path.parent)
                return named

    def _new_draft(self) -> Path:
        return self.scratch_folder / f"{DRAFT_PREFIX}{secrets.token_hex(12)}"

    def _take_spare(self) -> Path:
        """A draft that already has its disk space, if one is left."""
        self._reserve_is_low, draft = True, self._new_draft()
        for spare in self._reserve.iterdir():
            with suppress(FileNotFoundError):  # another process took it
                return spare.rename(draft)
        return draft

    def _fill_reserve(self) -> None:
        self._reserve_is_low = False
        for number in range(SPARE_FILES):
            if not (spare := self._reserve / str(number)).exists():
                draft = self._new_draft()
                try:
                    # Random, so that a file system that compresses must hold it too.
                    with open(draft, "wb", opener=_private) as file:
                        file.write(os.urandom(SPARE_BYTES))
                    draft.rename(spare)
                except OSError:
                    draft.unlink(missing_ok=True)
                    self._reserve_is_low = True
                    return


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"The store cannot be used: {error.strerror}.") from error


def _fill(draft: Path, content: bytes | Path) -> None:
    if isinstance(content, Path):
        _link_or_copy(content, draft)
        os.utime(draft)
        draft.chmod(0o600)
    else:
        with open(draft, "wb", opener=_private) as file:
            file.write(content)
            file.truncate()
    _flush(draft)


def _private(path: str, flags: int) -> int:
    """Opens a file that only its owner can read. A spare is not emptied, which would give up its space."""
    return os.open(path, flags & ~os.O_TRUNC, 0o600)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # another file system, for example
        shutil.copyfile(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
