"""The plugins in a store.

Every change to a name claims its next revision number. A process that loses the race reads what won,
and decides again. So a version number is never used twice, a job never publishes twice, and a
version is never deleted while another replica rolls it out.

After a change, the empty key `latest/NAME@N` records the name's newest revision. One listing of those
keys shows which names have changed, and shows a revision to be missing even if it was the last.

Before a change, the empty key `changing/NAME@N` says that it is coming. Other processes then look for the
revision itself, so they follow it even if its writer dies before announcing it.
"""

import hashlib
import io
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from plugat.errors import PluginError
from plugat.manifest import MAX_HEADER_BYTES, Manifest, read_document
from plugat_service.errors import DamagedError, StoreError, is_disk_full
from plugat_service.rollout import BASE, NAME, check_name, split_id
from plugat_service.storage.revisions import PluginHistory, Revision, Version
from plugat_service.storage.store import Store, Watch, in_parallel, new_id

_EXPECTED_FOR_S = 120.0  # how long a coming revision is looked for on every poll. No write takes longer.
_USUAL_HEADER_BYTES = 2**16


class Registry:
    def __init__(self, store: Store, base: str | None = None) -> None:
        """`base` is the fingerprint of the base model whose rollouts this process serves and changes."""
        self._store, self._base = store, base
        self._known: dict[str, PluginHistory] = {}
        self._latest: dict[str, int] | None = None  # by name, as last listed
        self._manifests: dict[str, Manifest] = {}  # by file
        self._unannounced: set[str] = set()
        self._changes = Watch(store, "plugins", self._catch_up)
        self._coming: dict[tuple[str, int], float] = {}  # when each name and revision was first expected
        self._lock = threading.Lock()
        self.damaged: dict[str, str] = {}  # the names whose revisions cannot all be read, and why

    def names(self) -> list[str]:
        """As last read."""
        return sorted(self._known.copy())

    def known(self, name: str) -> PluginHistory:
        """As last read. It does not touch the store, so an event loop may call it."""
        return self._known.get(name) or PluginHistory(name, self._base)

    def first_live(self) -> str | None:
        """The first name that went live, or until one does, the oldest that has a shadow. As last read.

        It is worked out from the revisions alone, so every replica finds the same one.
        """
        if unread := self.unread():
            raise DamagedError(f"It is not known which plugin is the default. {unread[0]}")
        histories = self._known.copy().values()
        live = [(each.live_since, each.name) for each in histories if each.live_since]
        shadows = [(h.revisions[0].at, h.name) for h in histories if h.rollout and h.rollout.shadow]
        return min(live or shadows)[1] if live or shadows else None

    def unread(self) -> list[str]:
        """Why some names could not be read. One that was read whole before is served as it was then."""
        return [reason for name, reason in self.damaged.copy().items() if not self.known(name).revisions]

    def read(self, name: str) -> PluginHistory:
        """Raises DamagedError if a revision is missing or unreadable. What was known before stays known."""
        history = self.known(name)
        if self._latest is None:
            self._latest = self._list_latest()
        expected = self._latest.get(name, 0)
        listed = (entry.key for entry in self._store.keys.list(f"plugins/{name}/revisions/"))
        numbers = [int(found[1]) for key in listed if (found := re.search(r"/([0-9]{1,9})\.json$", key))]
        try:
            for number in range(len(history.revisions) + 1, max([expected, *numbers]) + 1):
                history = history.after(self._read_revision(name, number))
        except DamagedError as error:
            self.damaged[name] = str(error)
            raise
        self.damaged.pop(name, None)
        self._remember(history)
        return history

    def resolve(self, plugin_id: str) -> tuple[str, Version | None]:
        """What an id stands for outside a prediction: that version, or its name's live one (None: base)."""
        name, number = split_id(plugin_id)
        if plugin_id == BASE:
            return name, None
        history = self.read(name)
        target = number or history.require_rollout().live
        return name, history.version(target) if isinstance(target, int) else None

    def follow(self) -> None:
        """Catch up with other processes. When nothing has changed, this is one request to the store."""
        self._changes.poll()
        for (name, number), since in self._coming.items():
            is_due = len(self.known(name).revisions) < number and time.monotonic() - since < _EXPECTED_FOR_S
            if is_due and name not in self.damaged and self._store.keys.get(_revision_key(name, number)):
                self._unannounced.add(name)
        for name in self._unannounced.copy():
            self._announce(name)

    def change(self, name: str, decide: Callable[[PluginHistory], Revision | None]) -> PluginHistory:
        """Append what `decide` makes of the newest history. Returns the history that ends with it."""
        check_name(name)
        while True:
            history = self.read(name)
            if (revision := decide(history)) is None:
                return history
            key = _revision_key(name, revision.revision)
            self._store.keys.put(f"changing/{name}@{revision.revision}", b"", urgent=True)
            self._store.announce("plugins")
            try:
                if self._store.claim(key, revision, urgent=revision.action != "publish"):
                    break
            except StoreError:
                self._unannounced.add(name)  # in case it was written all the same
                raise
        self._remember(history := history.after(revision))
        self._announce(name)
        return history

    def publish(
        self,
        name: str,
        content: bytes,
        *,
        note: str | None = None,
        job_id: str | None = None,
        unless_present: bool = False,
    ) -> tuple[Version, bool]:
        """Make a checked plugin file the next version. Returns that version, and whether it is new.

        The version that the same job made, or with `unless_present` the same bytes, is returned instead.
        """
        check_name(name)
        manifest = _parse(header := content[: _header_size(content)])
        ours = Version(
            number=0,
            file=new_id(),
            bytes=len(content),
            sha256=_sha256(content),
            failed=manifest.failed,
            job_id=job_id,
            base=manifest.base.fingerprint,
            header_sha256=_sha256(header),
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

        def decide(history: PluginHistory) -> Revision | None:
            return None if find(history) else history.for_base(ours.base).publish(ours, note=note)

        if version := find(self.read(name)):
            return version, False
        self._store.keys.put(_file_key(name, ours), content)
        try:
            version = find(self.change(name, decide))
        except StoreError as error:
            if is_disk_full(error):  # after any other failure, a revision that names the file may exist
                self._store.keys.delete(_file_key(name, ours))
            raise
        assert version is not None
        if version.file != ours.file:
            self._store.keys.delete(_file_key(name, ours))
        return version, version.file == ours.file

    def delete(self, name: str, number: int, *, note: str | None = None, force: bool = False) -> None:
        history = self.change(name, lambda history: history.delete(number, note=note, force=force))
        version = history.revisions[-1].version
        assert version is not None
        self._store.keys.delete(_file_key(name, version))

    def content(self, name: str, version: Version) -> bytes:
        """A version's file. Raises DamagedError unless it is exactly what was published."""
        content = self._store.keys.get(_file_key(name, version))
        if content is None:
            raise _damaged_file(name, version, "is missing")
        if len(content) < version.bytes:
            raise _damaged_file(name, version, "is cut short")
        if _sha256(content) != version.sha256:
            raise _damaged_file(name, version, "does not match its checksum")
        return content

    def manifest(self, name: str, version: Version) -> Manifest:
        """Reads only the file's header, and only once. Raises DamagedError."""
        if (manifest := self._manifests.get(version.file)) is None:
            key = _file_key(name, version)
            if (start := self._store.keys.get(key, max_bytes=_USUAL_HEADER_BYTES)) is None:
                raise _damaged_file(name, version, "is missing")
            if (size := _header_size(start)) > len(start):
                start = self._store.keys.get(key, max_bytes=size) or b""
            if version.header_sha256 not in (None, _sha256(start[:size])):
                raise _damaged_file(name, version, "does not match its checksum")
            try:
                manifest = self._manifests[version.file] = _parse(start)
            except PluginError as error:
                raise DamagedError(f"The file of {name}@{version.number} cannot be read. {error}") from None
        return manifest

    def _read_revision(self, name: str, number: int) -> Revision:
        key = _revision_key(name, number)
        if (revision := self._store.read(key, Revision)) is None or revision.revision != number:
            raise DamagedError(
                f"The store's file {key} is {'another revision' if revision else 'missing'}, so it is not "
                f"known what is live as {name}. Restore the file from a backup."
            )
        if revision.action == "publish" and (version := revision.version) and version.base is None:
            with suppress(DamagedError):  # format 1 has the base model only in the file
                base = self.manifest(name, version).base.fingerprint
                return revision.model_copy(update={"version": version.model_copy(update={"base": base})})
        return revision

    def _remember(self, history: PluginHistory) -> None:
        with self._lock:
            if new := history.revisions[len(self.known(history.name).revisions) :]:
                self._known[history.name] = history
            for revision in new:
                if revision.action == "delete" and revision.version:
                    self._manifests.pop(revision.version.file, None)

    def _announce(self, name: str) -> None:
        """If the store fails meanwhile, `follow` tries again."""
        self._unannounced.discard(name)
        try:
            if count := len(self.read(name).revisions):
                self._store.keys.put(f"latest/{name}@{count}", b"", urgent=True)
                self._store.announce("plugins")
                for folder, first_to_keep in (("latest", count), ("changing", count + 1)):
                    for key, (_, number) in self._notes(folder, f"{name}@").items():
                        if number < first_to_keep:
                            self._store.keys.delete(key)
        except DamagedError:
            return
        except StoreError:
            self._unannounced.add(name)

    def _notes(self, folder: str, start: str = "") -> Mapping[str, tuple[str, int]]:
        """Each key of `latest/` or `changing/`, with the name and the revision that it records."""
        entries = self._store.keys.list(f"{folder}/{start}")
        matches = (re.fullmatch(r"[a-z]+/(.+)@([0-9]{1,9})", entry.key) for entry in entries)
        return {found[0]: (found[1], int(found[2])) for found in matches if found}

    def _list_latest(self) -> dict[str, int]:
        return dict(sorted(self._notes("latest").values()))  # of a name's keys, the highest comes last

    def _catch_up(self) -> None:
        def read(name: str) -> None:
            with suppress(DamagedError):  # one damaged name must not freeze the rest
                self.read(name)

        # In this order, because a writer notes a revision in `latest/` before it takes it out of `changing/`.
        coming = sorted(self._notes("changing").values())
        self._coming = {each: self._coming.get(each, time.monotonic()) for each in coming}
        self._latest = self._list_latest()
        latest = dict(sorted([*self._latest.items(), *coming]))
        names = {*latest, *self.damaged.copy(), *self._store.keys.folders("plugins/")}
        behind = (
            name
            for name in names
            if re.fullmatch(NAME, name)
            and (name in self.damaged or len(self.known(name).revisions) < latest.get(name, 1))
        )
        in_parallel(read, behind)


def _revision_key(name: str, number: int) -> str:
    return f"plugins/{name}/revisions/{number}.json"


def _file_key(name: str, version: Version) -> str:
    return f"plugins/{name}/files/{version.file}.safetensors"


def _damaged_file(name: str, version: Version, fault: str) -> DamagedError:
    return DamagedError(
        f"The file of {name}@{version.number} {fault}. Restore {_file_key(name, version)} in the store from "
        "a backup, or upload the plugin again."
    )


def _header_size(start: bytes) -> int:
    """A safetensors file begins with the length of its JSON header, in 8 bytes."""
    return 8 + min(int.from_bytes(start[:8], "little"), MAX_HEADER_BYTES)


def _parse(header: bytes) -> Manifest:
    return Manifest.from_dict(read_document(io.BytesIO(header)))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
