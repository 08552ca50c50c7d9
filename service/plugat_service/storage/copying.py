"""Copying a whole store, between folders and buckets. The source is only read."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from plugat.errors import InputError
from plugat_service.storage.keys import DRAFT_PREFIX, Entry, Keys
from plugat_service.storage.store import FORMAT, MARKER, Marker, in_parallel, open_keys, read_marker, to_json

_PASSES = 3  # each one copies what changed during the one before


def copy_store(source: str | Path, destination: str | Path) -> Sequence[Entry]:
    """Returns what was copied. No service opens the destination until all of it is there."""
    old, new = open_keys(source), open_keys(destination)
    if (marker := read_marker(old)) is None or marker.copying:
        raise InputError(f"There is no whole store at {old.location}.")
    if f"{new.location}/".startswith(f"{old.location}/"):
        raise InputError("The destination must be outside the source.")
    unfinished = Marker(format=FORMAT, id=marker.id, copying=True)
    if new.list("") and read_marker(new) != unfinished:
        raise InputError(f"{new.location} is not empty. Copy to a new folder or prefix.")
    new.prepare()
    new.put(MARKER, to_json(unfinished))

    copied: set[Entry] = set()
    for _ in range(_PASSES + 1):
        entries = [entry for entry in old.list("") if entry.key != MARKER]
        if set(entries) == copied:
            break
        in_parallel(lambda entry: _copy(old, new, entry.key), set(entries) - copied)
        copied = set(entries)
    else:
        raise InputError(f"{old.location} keeps changing. Stop its replicas and workers, and run this again.")
    for key in {entry.key for entry in new.list("")} - {MARKER, *(entry.key for entry in entries)}:
        new.delete(key)
    _copy(old, new, MARKER)
    return entries


def _copy(old: Keys, new: Keys, key: str) -> None:
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=new.scratch_folder) as folder:
        if old.fetch_to(key, path := Path(folder, "file")):
            # From a folder, the file may be a link to the source's own, and the two stores must share none.
            new.put(key, path if path.stat().st_nlink == 1 else Path(shutil.copy(path, f"{path}-copy")))
