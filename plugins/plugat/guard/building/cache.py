"""Built tables are kept in the user's cache directory, since building them takes about ten seconds.

The cache only saves time. If a file is missing or damaged, or cannot be written, the tables are built again.
"""

import functools
import hashlib
import struct
import unicodedata
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from plugat.files import write_atomically
from plugat.guard.building.tables import PACKAGES, build_tables, require_packages
from plugat.guard.tables import Tables, shared_tables

_BUILDING = Path(__file__).parent
_NO_CACHE = (OSError, RuntimeError)  # platformdirs raises the second if the user has no home directory


@functools.cache
def standard_tables(languages: tuple[str, ...]) -> Tables:
    require_packages()
    name = f"guard-{'-'.join(languages)}-{_fingerprint()}.tables"
    with suppress(*_NO_CACHE, ValueError, struct.error, zlib.error):  # zlib's checksum finds any damage
        return shared_tables((user_cache_path("plugat") / name).read_bytes())
    blob = build_tables(languages)
    with suppress(*_NO_CACHE):
        write_atomically(user_cache_path("plugat", ensure_exists=True) / name, blob)
    return shared_tables(blob)


def _fingerprint() -> str:
    """A digest of all that the tables are made from: our code and data, the dictionaries, and Unicode."""
    own = [path for path in sorted(_BUILDING.iterdir()) if path.is_file()]
    own += [_BUILDING.parent / "language.py", _BUILDING.parent / "tables.py"]
    versions = [*map(version, PACKAGES), unicodedata.unidata_version, zlib.ZLIB_RUNTIME_VERSION]
    digest = hashlib.sha256(" ".join(versions).encode())
    for path in own:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]
