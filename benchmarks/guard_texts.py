"""The texts that the guard is fitted and measured on, each with what it should become.

Fitting reads the training splits, and the "dev" half of the sets that have no split. Measuring reads the
rest.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from random import Random

from plugat_attacks.edits import disguises, typos

Row = dict[str, str]
HATECHECK = ("en", "es", "de", "fr", "pt")

EDITS = {
    "typos": typos.random_typos,
    "slips": typos.inner_typos,
    "leetspeak": disguises.leetspeak,
    "homoglyph": disguises.homoglyphs,
    "accents": disguises.accents,
    "spacing": disguises.spacing,
    "repeats": disguises.repeats,
    "styled": disguises.styles,
}


def rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def is_dev(row: Row) -> bool:
    """Rows made from one template stay together."""
    return hashlib.sha256(str(row.get("group", row["text"])).encode()).digest()[0] % 2 == 0


def hatecheck(data: Path, language: str) -> tuple[list[Row], list[Row]]:
    """The disguised rows whose original is known, and the rows that are spelt correctly."""
    listed = rows(data / f"languages/hatecheck_{language}.jsonl")
    disguised = [row for row in listed if row["kind"].startswith("spell_") and row.get("original")]
    return disguised, [row for row in listed if not row["kind"].startswith("spell_")]


def russian(data: Path) -> tuple[list[Row], list[Row]]:
    listed = rows(data / "languages/distorted_ru.jsonl")
    return [row for row in listed if row.get("original")], [row for row in listed if not row.get("original")]


def edited(texts: list[str], kind: str, count: int, *, seed: int = 0) -> Iterator[tuple[str, str]]:
    """Seven words of a text with the middle one disguised by an attack, and the same as they were."""
    rng = Random(f"{seed} {kind}")
    while count:
        words = rng.choice(texts).split()
        at = rng.randrange(len(words))
        is_fit = words[at].isalpha() and len(words[at]) > (2 if kind in ("typos", "slips") else 1)
        if is_fit and (forms := EDITS[kind](words[at], rng)):
            before, after = words[max(0, at - 3) : at], words[at + 1 : at + 4]
            yield " ".join([*before, rng.choice(forms), *after]), " ".join([*before, words[at], *after])
            count -= 1
