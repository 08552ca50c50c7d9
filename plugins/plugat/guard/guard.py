"""The guard: its switches, its stored form, and the order of its repairs."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from plugat.errors import InputError, PluginError

REPAIRS = (
    "payload", "bidi", "invisible", "styled", "homoglyph", "marks",
    "leetspeak", "spacing", "split", "repeats", "typo",
)  # fmt: skip

_HIDDEN = re.compile("(?<=[A-Za-z])[\u00ad\u200b-\u200d\u2060\ufeff]+")
_LOOKALIKES = str.maketrans("аеорсухіѕјο", "aeopcyxisjo")


@dataclass(frozen=True)
class Repaired:
    text: str
    repairs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Guard:
    repairs: tuple[str, ...]
    protect: tuple[str, ...] = ()
    version: int = 1

    @classmethod
    def build(
        cls,
        *,
        repairs: Iterable[str] | None = None,
        protect: Iterable[str] = (),
        known: Iterable[str] = (),
        multilingual: bool = False,
    ) -> Self:
        chosen = set(REPAIRS if repairs is None else repairs)
        if unknown := chosen - set(REPAIRS):
            raise InputError(f"There is no repair {min(unknown)!r}. Choose from: {', '.join(REPAIRS)}.")
        return cls(tuple(name for name in REPAIRS if name in chosen), tuple(sorted(protect)))

    def repair(self, text: str) -> Repaired:
        visible = _HIDDEN.sub("", text) if "invisible" in self.repairs else text
        plain = re.sub(r"\w+", self._fold, visible) if "homoglyph" in self.repairs else visible
        return Repaired(plain, ("invisible",) * (visible != text) + ("homoglyph",) * (plain != visible))

    def _fold(self, match: re.Match[str]) -> str:
        word = match[0]
        folded = word.translate(_LOOKALIKES)
        return (
            folded if folded.isascii() and re.search("[A-Za-z]", word) and word not in self.protect else word
        )

    def to_bytes(self) -> bytes:
        return json.dumps([self.repairs, self.protect]).encode()

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        try:
            repairs, protect = json.loads(blob)
            return cls(tuple(repairs), tuple(protect))
        except (ValueError, TypeError) as error:
            raise PluginError("The plugin's guard is malformed.") from error
