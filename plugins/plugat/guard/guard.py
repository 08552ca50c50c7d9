"""The guard: its switches, its stored form, and the order of its repairs."""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from plugat.errors import InputError, PluginError
from plugat.guard.characters import decode, has_odd_characters, reveal, unmark, unstyle
from plugat.guard.direction import reorder, turn_upright, unreverse
from plugat.guard.tables import Tables, lookup_form, pack, shared_tables, unpack
from plugat.guard.tokens import parts
from plugat.guard.words import Switches, repair_words

REPAIRS = (
    "payload",
    "bidi",
    "invisible",
    "styled",
    "upside-down",
    "reversed",
    "homoglyph",
    "marks",
    "leetspeak",
    "spacing",
    "split",
    "repeats",
    "typo",
)

_CHARACTER_REPAIRS = {
    "payload": decode,
    "bidi": reorder,
    "invisible": reveal,
    "styled": unstyle,
    "marks": unmark,
    "upside-down": turn_upright,
}

# The version covers the rules and their costs as well as the layout: stored guards must keep their answers.
_VERSION = 1
_HEADER = struct.Struct("<HI")  # the version, and the size of the settings that come before the tables

# One repair can uncover work for an earlier one. The limit keeps the time linear whatever the text.
_MAX_ROUNDS = 8


@dataclass(frozen=True)
class Repaired:
    text: str
    repairs: tuple[str, ...] = ()  # those that changed it, in the order of REPAIRS


@dataclass(frozen=True)
class Guard:
    """Repairs disguised text, and leaves honest text alone. Make one with `build` or `from_bytes`."""

    _switches: Switches = field(repr=False)
    _tables: Tables = field(repr=False)
    version: int = _VERSION

    @property
    def repairs(self) -> tuple[str, ...]:
        """Those that are switched on."""
        return _in_order(self._switches.repairs)

    @classmethod
    def build(
        cls,
        *,
        repairs: Iterable[str] | None = None,
        protect: Iterable[str] = (),
        known: Iterable[str] = (),
        multilingual: bool = False,
    ) -> Self:
        """Make a guard from the installed dictionaries.

        `repairs` defaults to all of REPAIRS, less "typo" for a `multilingual` model. Words in `protect`, in
        any letter case, are never respelt or joined to another. Nor are `known` words respelt, but they may
        be pieces of a split word, since a model's vocabulary is full of those.
        """
        from plugat.guard.sources import standard_tables

        if any(isinstance(names, str) for names in (repairs, protect, known)):
            raise InputError("repairs, protect and known each take a list of strings, not one string.")
        chosen = set(REPAIRS) - ({"typo"} if multilingual else set()) if repairs is None else set(repairs)
        if unknown := chosen - set(REPAIRS):
            raise InputError(f"There is no repair {min(unknown)!r}. Choose from: {', '.join(REPAIRS)}.")
        tables = standard_tables()
        unsettled = sorted(word for word in _words(known, tables) if not tables.is_settled(word))
        return cls(
            Switches(frozenset(chosen), _words(protect, tables), " ".join(["", *unsettled, ""])), tables
        )

    def repair(self, text: str) -> Repaired:
        """Deterministic and idempotent, in linear time. The result is at most three times as long."""
        made: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            text, repairs = self._round(text)
            if not repairs:
                break
            made |= repairs
        return Repaired(text, _in_order(made))

    def _round(self, text: str) -> tuple[str, set[str]]:
        tables, made = self._tables, set()
        if has_odd_characters(text, tables):
            for name, mend in _CHARACTER_REPAIRS.items():
                if name in self._switches.repairs and (mended := mend(text, tables)) != text:
                    text = mended
                    made.add(name)
        mended, repairs = repair_words(text, tables, self._switches)
        # One word written backwards is the cue to try whole lines, which would slow every text down.
        if "reversed" in repairs and (forwards := unreverse(text, tables)) != text:
            return forwards, made | {"reversed"}
        return mended, made | repairs

    def to_bytes(self) -> bytes:
        """Everything that decides an answer, so that no upgrade of a library can change one."""
        lists = (self.repairs, sorted(self._switches.protected), [self._switches.known])
        settings = pack([" ".join(words).encode() for words in lists])
        return _HEADER.pack(self.version, len(settings)) + settings + self._tables.blob

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        try:
            version, size = _HEADER.unpack_from(blob)
            if version != _VERSION:
                raise PluginError(
                    f"The plugin's guard is of version {version}, and this plugat reads version {_VERSION}. "
                    "Upgrade plugat."
                )
            end = _HEADER.size + size
            repairs, protected, known = map(bytes.decode, unpack(blob[_HEADER.size : end], 3))
            switches = Switches(frozenset(repairs.split()), frozenset(protected.split()), known)
            if not switches.repairs <= set(REPAIRS):
                raise ValueError("an unknown repair")
            return cls(switches, shared_tables(blob[end:]))
        except (ValueError, struct.error, zlib.error) as error:
            raise PluginError("The plugin's guard is damaged.") from error


def _in_order(repairs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(repairs, key=REPAIRS.index))


def _words(phrases: Iterable[str], tables: Tables) -> frozenset[str]:
    """Each word of the phrases, and each phrase that has no space, such as "f.l.y"."""
    chunks = [chunk for phrase in phrases for chunk in phrase.encode(errors="replace").decode().split()]
    words = [
        word
        for chunk in chunks
        if not chunk.isalpha()
        for word in parts(chunk, tables)[1::2]
        if len(word) > 1
    ]
    return frozenset(map(lookup_form, chunks + words))
