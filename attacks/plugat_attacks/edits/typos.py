"""Misspellings of a word. Each public function is `(word, rng) -> candidates`."""

from random import Random
from string import ascii_letters

import regex

from plugat_attacks.edits.disguises import lookalikes

_KEYBOARDS = (("qwertyuiop", "asdfghjkl", "zxcvbnm"), ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"))
# Each row of keys sits a little to the right of the one above.
_TOUCHING = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
_NEAR = {
    key: [rows[r + dr][c + dc] for dr, dc in _TOUCHING if 0 <= r + dr < 3 and 0 <= c + dc < len(rows[r + dr])]
    for rows in _KEYBOARDS
    for r, row in enumerate(rows)
    for c, key in enumerate(row)
}


def random_typos(word: str, rng: Random) -> list[str]:
    """One swap, substitution, deletion and insertion, anywhere (DeepWordBug, Gao et al. 2018)."""
    if (n := len(word)) < 2:
        return []
    return [
        _swap(word, rng.randrange(n - 1)),
        _put(word, rng.randrange(n), rng.choice(_alphabet(word))),
        _put(word, rng.randrange(n), ""),
        _insert(word, rng.randrange(n), rng.choice(_alphabet(word))),
    ]


def inner_typos(word: str, rng: Random) -> list[str]:
    """Every swap, deletion, insertion and slip of the finger that spares both ends (Pruthi et al. 2019)."""
    if len(word) < 4:
        return []
    inner = range(1, len(word) - 1)
    return [
        *(_swap(word, i) for i in inner[:-1]),
        *(_put(word, i, "") for i in inner),
        *(_insert(word, i, rng.choice(_alphabet(word))) for i in inner),
        *(
            _put(word, i, key.upper() if word[i].isupper() else key)
            for i in inner
            for key in _NEAR.get(word[i].lower(), ())
        ),
    ]


def bugs(word: str, rng: Random) -> list[str]:
    """A space, a deletion, a swap, and a look-alike for each letter (TextBugger, Li et al. 2019)."""
    found = [_put(word, i, rng.choice(like)) for i, char in enumerate(word) if (like := lookalikes(char))]
    if (n := len(word)) > 2:
        found += [_insert(word, rng.randrange(1, n - 1), " "), _put(word, rng.randrange(1, n - 1), "")]
    if n > 3:
        found.append(_swap(word, rng.randrange(1, n - 2)))
    return found


def coinages(word: str, rng: Random) -> list[str]:
    """Slips that pass for a new word, which a careful guard leaves: another ending, or lost vowels."""
    if len(word) < 3:
        return []
    letter = rng.choice(_alphabet(word)).lower()
    return [
        word + letter,
        letter + word,
        word[:-1] + letter,
        word[0] + regex.sub("[aeiouаеиоу]", "", word[1:]),
    ]


def _alphabet(word: str) -> str:
    """The letters that a slip can add to this word: those of its own script."""
    if not regex.search(r"[\p{L}--\p{Latin}]", word, flags=regex.V1):
        return ascii_letters
    letters = (
        "".join(_KEYBOARDS[1]) if regex.search(r"\p{Cyrillic}", word) else "".join(sorted(set(word.lower())))
    )
    return letters + letters.upper()


def _swap(word: str, i: int) -> str:
    return word[:i] + word[i + 1] + word[i] + word[i + 2 :]


def _put(word: str, i: int, char: str) -> str:
    return word[:i] + char + word[i + 1 :]


def _insert(word: str, i: int, char: str) -> str:
    return word[:i] + char + word[i:]
