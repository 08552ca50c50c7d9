"""Unlike disguises, for benchmarks/waves.py and the tests. They share no code with what learns them."""

import re
from collections.abc import Callable
from random import Random

Disguise = Callable[[str, Random], str]


def each_word(change: Disguise) -> Disguise:
    return lambda text, rng: re.sub("[a-z]+", lambda word: change(word[0], rng), text.lower())


def replacing(table: dict[str, str]) -> Disguise:
    pattern = re.compile("|".join(sorted(table, key=len, reverse=True)))
    return lambda text, rng: pattern.sub(lambda found: table[found[0]], text.lower())


def _fillers(word: str, rng: Random) -> str:
    return "".join(letter + "zq" * (rng.random() < 0.3) for letter in word[:-1]) + word[-1] + "x"


def _vowels(word: str, rng: Random) -> str:
    return word[0] + re.sub("[aeiou]", "", word[1:])


def _affixes(word: str, rng: Random) -> str:
    return f"ka{word}{rng.choice(['ly', 'osh'])}" if len(word) > 3 else word


def _clipped(word: str, rng: Random) -> str:
    return word[0] + re.sub("[lno]", "", word[1:]) + "_e" * (len(word) > 2 and rng.random() < 0.5)


DEVELOPMENT: dict[str, Disguise] = {
    "letters": replacing({"a": "q", "e": "ii", "o": "%", "t": "k", "s": "zh"}),
    "fillers": each_word(_fillers),
    "vowels": each_word(_vowels),
    "affixes": each_word(_affixes),
}
# These two were first run once the learner was finished.
UNSEEN: dict[str, Disguise] = {
    "swaps": replacing(dict(zip("rnstayp", "nrtsyab", strict=True)) | {"ll": "lh", "w": "vu"}),
    "clipped": each_word(_clipped),
}
