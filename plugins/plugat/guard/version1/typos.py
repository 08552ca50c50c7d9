"""Slips of the hand."""

import re
from collections.abc import Iterator
from itertools import accumulate, takewhile
from string import ascii_lowercase

from plugat.guard.tables import Tables
from plugat.guard.version1.lettering import next_letters

# Costs, on the Zipf scale.
_SLIP = 3.0  # a letter dropped, swapped, or hit beside its key: a word has few such neighbours
_STRAY = 4.0  # any other letter added or replaced: it has hundreds

_KEYS = {
    key: complex(column + 0.4 * row, row)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
_NEAR = {key: [other for other in _KEYS if 0 < abs(_KEYS[key] - _KEYS[other]) < 1.3] for key in _KEYS}
ALIKE = {"rn": "m", "vv": "w", "ph": "f", "v": "u", "z": "s"}


def corrections(key: str, tables: Tables) -> Iterator[tuple[str, float]]:
    """Each settled word that is one edit from a lower-case word, and the cost of that edit."""
    if not re.fullmatch("[a-z']{3,}", key):
        return
    # The slip lies no later than where the word stops being the start of any other.
    cuts = [(a, key[len(a) :]) for a in takewhile(tables.starts_word, accumulate(key, initial=""))]
    slips = {a + c + b for a, b in cuts for c in ascii_lowercase}
    slips |= {a + b[1:2] + b[:1] + b[2:] for a, b in cuts}
    slips |= {a + c + b[1:] for a, b in cuts for c in _NEAR.get(b[:1], "")}
    slips |= {key.replace(*pair) for pair in ALIKE.items() if re.search("[aeiouyv]", key)}
    strays = {a + c + b[1:] for a, b in cuts for c in ("", *ascii_lowercase)}
    strays -= {a + b[1:] for a, b in cuts if a[-1:] == b[:1]}  # a doubled letter has its own switch
    for word in tables.settled_among(slips | strays, key[0]):
        if len(word) > 2:
            # People seldom get the first letter wrong, and short strings are close to many words by chance.
            cost = _SLIP if word in slips else _STRAY
            yield word, cost + 0.5 * (word[0] != key[0]) + 0.5 * (len(key) == 3)


def unabridged(key: str, tables: Tables) -> Iterator[str]:
    """Common words that lose two or three vowels to become this one, as "friend" does in "frnd"."""
    starts = {key[0]} if 3 * len(re.findall("[aeiou]", key)) <= len(key) else set()
    for at, letter in enumerate([*key[1:], ""], 1):
        for size in range(at, at + 3):
            growing = [start for start in starts if len(start) == size]
            starts |= {start + c for start in growing for c in next_letters(tables, start) if c in "aeiou"}
        starts = {start + letter for start in starts if letter in next_letters(tables, start)}
    return (word for word in starts if len(word) > len(key) + 1 and word in tables.common)
