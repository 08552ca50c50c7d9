"""Slips of the hand."""

import re
from collections.abc import Iterator
from itertools import accumulate, takewhile
from string import ascii_lowercase

from plugat.guard.tables import Tables

# Costs, on the Zipf scale.
_SLIP = 3.0  # a letter dropped, swapped, or hit beside its key: a word has few such neighbours
_STRAY = 4.0  # any other letter added or replaced: it has hundreds

_KEYS = {
    key: complex(column + 0.4 * row, row)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
_NEAR = {key: [other for other in _KEYS if 0 < abs(_KEYS[key] - _KEYS[other]) < 1.3] for key in _KEYS}
_ALIKE = (("rn", "m"), ("vv", "w"), ("ph", "f"), ("v", "u"), ("z", "s"))


def corrections(key: str, tables: Tables) -> Iterator[tuple[str, float]]:
    """Each settled word that is one edit from a lower-case word, and the cost of that edit."""
    if not re.fullmatch("[a-z']{3,}", key):
        return
    # The slip lies no later than where the word stops being the start of any other.
    cuts = [(a, key[len(a) :]) for a in takewhile(tables.starts_word, accumulate(key, initial=""))]
    slips = {a + c + b for a, b in cuts for c in ascii_lowercase}
    slips |= {a + b[1:2] + b[:1] + b[2:] for a, b in cuts}
    slips |= {a + c + b[1:] for a, b in cuts for c in _NEAR.get(b[:1], "")}
    slips |= {key.replace(*pair) for pair in _ALIKE}
    strays = {a + c + b[1:] for a, b in cuts for c in ("", *ascii_lowercase)}
    strays -= {a + b[1:] for a, b in cuts if a[-1:] == b[:1]}  # a doubled letter has its own switch
    for word in tables.settled.keys() & (slips | strays):
        if len(word) > 2:
            # People seldom get the first letter wrong, and short strings are close to many words by chance.
            yield (
                word,
                (_SLIP if word in slips else _STRAY) + 0.5 * (word[0] != key[0]) + 0.5 * (len(key) == 3),
            )
