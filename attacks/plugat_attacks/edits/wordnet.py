"""WordNet 3.0's one-word synonyms, from the table in this package."""

import json
import lzma
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from typing import Any

# WordNet's own rules for finding a lemma (morphy): an ending, and what takes its place.
_ENDINGS = {
    "adj": "er: est: er:e est:e",
    "noun": "s: ses:s ves:f xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adv": "",
}
_RULES = {part: [rule.split(":") for rule in rules.split()] for part, rules in _ENDINGS.items()}


def packed() -> bytes:
    return (files(__package__) / "tables/wordnet.json.xz").read_bytes()


def synonyms(word: str) -> list[str]:
    """The lemmas that share a sense with a lower-case word, commonest senses first."""
    lists = [
        [found for lemma in _lemmas(word, part) for found in (*_table()[part]["synonyms"][lemma], lemma)]
        for part in _RULES
    ]
    merged = dict.fromkeys(found for rank in zip_longest(*lists) for found in rank if found)
    return [found for found in merged if found.lower() != word]


def parts_of_speech(word: str) -> set[str]:
    return {part for part in _RULES if _lemmas(word, part)}


def vocabulary() -> list[str]:
    return list(dict.fromkeys(word for part in _table().values() for word in part["synonyms"]))


def _lemmas(word: str, part: str) -> list[str]:
    table = _table()[part]
    bases = table["irregular"].get(word) or [
        word.removesuffix(ending) + stem for ending, stem in _RULES[part] if word.endswith(ending)
    ]
    return [lemma for lemma in dict.fromkeys([word, *bases]) if lemma in table["synonyms"]]


@cache
def _table() -> Any:
    return json.loads(lzma.decompress(packed()))
