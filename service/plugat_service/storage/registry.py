"""The plugins in a store.

Every change to a name claims its next revision number. A process that loses the race reads what won,
and decides again. So a version number is never used twice, a job never publishes twice, and a
version is never deleted while another replica rolls it out.
"""

import hashlib
import re
import threading
from collections.abc import Callable
from pathlib import Path

from plugat_service.errors import UnavailableError
from plugat_service.rollout import NAME, check_name
from plugat_service.storage.revisions import PluginHistory, Revision, Version
from plugat_service.storage.store import Store, link, new_id


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, PluginHistory] = {}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        folders = (path.name for path in self._store.plugins.iterdir() if path.is_dir())
        return sorted(name for name in folders if re.fullmatch(NAME, name))

    def known(self, name: str) -> PluginHistory:
        """As last read. It touches no disk, so an event loop may call it."""
        return self._known.get(name) or PluginHistory(name)

    def read(self, name: str) -> PluginHistory:
        history = known = self.known(name)
        while revision := self._store.read(self._revision(name, len(history.revisions) + 1), Revision):
            history = history.after(revision)
        if history is not known:
            with self._lock:
                if len(history.revisions) > len(self.known(name).revisions):
                    self._known[name] = history
        return history

    def follow(self) -> None:
        """Catch up with other processes, for the names that this one has used."""
        damaged = None
        for name in list(self._known):
            try:
                self.read(name)
            except UnavailableError as error:  # one damaged name must not freeze the rest
                damaged = error
        if damaged:
            raise damaged

    def path(self, name: str, version: Version) -> Path:
        return self._store.plugins / name / "files" / f"{version.file}.safetensors"

    def change(self, name: str, decide: Callable[[PluginHistory], Revision | None]) -> PluginHistory:
        """Append what `decide` makes of the newest history. Returns the history that ends with it."""
        check_name(name)
        while True:
            history = self.read(name)
            if (revision := decide(history)) is None:
                return history
            path = self._revision(name, revision.revision)
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._store.claim(path, revision):
                self.read(name)
                return history.after(revision)

    def publish(
        self,
        name: str,
        draft: Path,
        *,
        failed: bool,
        note: str | None = None,
        job_id: str | None = None,
        unless_present: bool = False,
    ) -> tuple[Version, bool]:
        """Make a checked file in the store's scratch the next version. Returns it, and whether it is new.

        The version that the same job made, or with `unless_present` the same bytes, is returned instead.
        """
        check_name(name)
        ours = Version(
            number=0,
            file=new_id(),
            bytes=draft.stat().st_size,
            sha256=sha256(draft),
            failed=failed,
            job_id=job_id,
        )

        def find(history: PluginHistory) -> Version | None:
            same = (
                version
                for version in history.every_version
                if version.file == ours.file
                or (job_id is not None and version.job_id == job_id)
                or (unless_present and version.sha256 == ours.sha256)
            )
            return next(same, None)

        path = self.path(name, ours)
        path.parent.mkdir(parents=True, exist_ok=True)
        link(draft, path)
        try:
            self.change(name, lambda history: None if find(history) else history.publish(ours, note=note))
        finally:
            version = find(self.read(name))
            if version is None or version.file != ours.file:
                path.unlink()
        assert version is not None
        return version, version.file == ours.file

    def delete(self, name: str, number: int, *, note: str | None = None) -> None:
        history = self.change(name, lambda history: history.delete(number, note=note))
        version = history.revisions[-1].version
        assert version is not None
        self.path(name, version).unlink(missing_ok=True)

    def _revision(self, name: str, number: int) -> Path:
        return self._store.plugins / name / "revisions" / f"{number}.json"
