"""The store: a folder that any number of processes share, with no locks.

Everything is written in `scratch/`, then moved into place. A link or a folder's rename fails if its
target exists, so of several processes that claim one name exactly one wins. docs/deployment.md has
the layout.
"""

import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from plugat_service.errors import UnavailableError

FORMAT = 1
ID = r"^[0-9a-f]{24}$"  # of a job or a data set
_DRAFT = "draft-"  # so that a folder of someone's own that is named scratch loses nothing
_ABANDONED_S = 24 * 3600

Record = TypeVar("Record", bound=BaseModel)


def new_id() -> str:
    return secrets.token_hex(12)


def now() -> datetime:
    return datetime.now(UTC)


class _Format(BaseModel):
    format: int
    id: str = ""


class Store:
    def __init__(self, root: Path) -> None:
        """Open the store, and make it if it is new."""
        self.root = root.absolute()
        self.plugins, self.datasets, self.jobs = (
            self.root / part for part in ("plugins", "datasets", "jobs")
        )
        self.keys, self._scratch = self.root / "idempotency", self.root / "scratch"
        marker = self.root / "store.json"
        try:
            if (found := self.read(marker, _Format)) and found.format > FORMAT:
                raise UnavailableError(
                    f"The store {root} has format {found.format}, and this plugat reads up to {FORMAT}. "
                    "Upgrade plugat."
                )
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold users' texts
            for folder in (self.plugins, self.datasets, self.jobs, self.keys, self._scratch):
                folder.mkdir(mode=0o700, exist_ok=True)
            while not found:
                self.claim(marker, _Format(format=FORMAT, id=new_id()))
                found = self.read(marker, _Format)
            self.id = found.id
        except OSError as error:
            raise UnavailableError(f"Cannot use {root} as the store: {error.strerror}.") from None

    def admin_key(self) -> str:
        """The key that the first process to ask for one made."""
        path = self.root / "admin-key"
        if not path.exists():
            with self._draft(secrets.token_hex(24)) as draft:
                draft.chmod(0o600)
                link(draft, path)
        if not (key := path.read_text().strip()):
            raise UnavailableError(f"{path} is empty. Delete it, and a new key will be made.")
        return key

    def read(self, path: Path, kind: type[Record]) -> Record | None:
        try:
            return kind.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            name = path.relative_to(self.root)
            raise UnavailableError(f"The store's file {name} is damaged. Restore it from a backup.") from None

    def claim(self, path: Path, record: BaseModel) -> bool:
        """Write a file that never changes. False if it was there already."""
        with self._draft(record.model_dump_json()) as draft:
            return link(draft, path)

    def replace(self, path: Path, record: BaseModel) -> None:
        """Write a file that has one writer."""
        with self._draft(record.model_dump_json()) as draft:
            _flush(draft)
            draft.replace(path)

    def claim_folder(self, draft: Path, path: Path) -> bool:
        """Move a finished scratch folder into place. False if another was there already."""
        for part in (*draft.rglob("*"), draft):
            _flush(part)
        try:
            draft.rename(path)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            raise
        _flush(path.parent)
        return True

    def remove_folder(self, path: Path) -> None:
        """Readers see all of it or none. It needs no free space."""
        aside = self._scratch / f"{_DRAFT}{new_id()}"
        with suppress(FileNotFoundError):
            path.rename(aside)
        shutil.rmtree(aside, ignore_errors=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the store's disk, removed afterwards."""
        with tempfile.TemporaryDirectory(
            prefix=_DRAFT, dir=self._scratch, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)

    def tidy(self) -> None:
        """Remove what killed processes left half written."""
        for folder in self._scratch.glob(f"{_DRAFT}*"):
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _draft(self, content: str) -> Iterator[Path]:
        with self.scratch() as folder:
            (folder / "draft").write_text(content + "\n", encoding="utf-8")
            yield folder / "draft"


def link(draft: Path, path: Path) -> bool:
    """Give a finished file its name, durably. False if the name was taken."""
    _flush(draft)
    try:
        path.hardlink_to(draft)
    except FileExistsError:
        # NFS can report this for a link that it did make, when its first reply was lost.
        return path.samefile(draft)
    _flush(path.parent)
    return True


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
