"""A guard that was stored as an older version is brought up to date when it is loaded.

It keeps its own words, word pairs and characters, so no dictionary has to be installed. The nine sections of
tables in version 1 are the first nine of later versions. Version 3 only adds repairs, and
version 4 has fewer weights.
"""

import json
import struct
from functools import lru_cache

from plugat.guard.building.tables import about, offensive_words
from plugat.guard.switches import REPAIRS
from plugat.guard.tables import OFFENSIVE, SETTLED, Tables, pack, shared_tables, unpack

_ENGLISH = ("en",)  # the only language of version 1
_NEW_IN_VERSION = {2: {"encoded", "digits", "links", "glued"}, 3: {"escapes", "markup"}}


def migrated_repairs(repairs: frozenset[str], version: int) -> frozenset[str]:
    """A guard that had all its repairs gets the newer ones too."""
    newer = (names for since, names in _NEW_IN_VERSION.items() if since > version)
    return frozenset(REPAIRS) if repairs.union(*newer) == set(REPAIRS) else repairs


@lru_cache(maxsize=1)  # a service may load many plugins with the same tables, and this takes a second
def migrated_tables(blob: bytes) -> Tables:
    credit, pages, zipfs, statuses, steps, pair_zipfs, *characters = unpack(blob, 9)
    words = pages.decode().split()

    # Without this flag, a harmless typo could be respelt into a slur.
    offensive = offensive_words(words, _ENGLISH)
    flags = (OFFENSIVE if word in offensive else 0 for word in words)
    statuses = bytes(status | flag for status, flag in zip(statuses, flags, strict=True))

    # Each word pair took four bytes, and now takes eight.
    steps = struct.pack(f"<{len(pair_zipfs)}Q", *struct.unpack(f"<{len(pair_zipfs)}I", steps))

    rows = zip(words, zipfs, statuses, strict=True)
    settled = {word: zipf / 10 for word, zipf, status in rows if status & SETTLED}
    language_and_weights = json.dumps(about({"en": settled}), sort_keys=True).encode()
    sections = [credit, pages, zipfs, statuses, steps, pair_zipfs, *characters, language_and_weights]
    return shared_tables(pack(sections))
