"""Finding the words in a run of spaced letters."""

import re
from string import ascii_lowercase

from plugat.guard.lettering import glyph
from plugat.guard.spelling import LONGEST_WORD
from plugat.guard.tables import ZIPF_ONE, Tables

_LONE_LETTER = -2.3  # log10 of the chance of a letter that belongs to no word


def read_run(run: str, *, gap: str, after: str, tables: Tables) -> tuple[list[str], set[str]] | None:
    """The words of characters that `gap` parted, and the repairs that took; None if they may be honest."""
    glyphs = [glyph(char, tables) for char in run]
    letters = "".join(g.letters[0] if g else char for char, g in zip(run, glyphs, strict=True))
    key = letters.lower()
    disguised = len(re.findall("[^A-Za-zＡ]", tables.shape(run)))
    is_initialism = gap == "." and (after.startswith(".") or letters.isupper()) and len(run) < 7
    if (
        not re.fullmatch("[a-z]{3,}", key)
        or disguised > (len(run) - 1) // 2 - (len(run) < 5)  # numbers, or another alphabet
        or key in ascii_lowercase
        or len(set(key)) == 1
        or (is_initialism and (len(run) < 4 or (after.startswith(".") and tables.zipf(key) < 4.9)))
        or (gap.strip() and len(gap) > 1 and len(run) < 5)  # a list or a formula
    ):
        return None
    words = _segment(letters, tables)
    lone = sum(len(word) == 1 and word not in "aAiI" for word in words)
    if max(map(len, words)) < 3 or 5 * lone > len(run):
        return None
    return words, {"spacing", *(g.repair for g in glyphs if g)}


def _segment(letters: str, tables: Tables) -> list[str]:
    """The likeliest words that the letters spell (Viterbi), with any letters left over."""
    key = letters.lower()
    if key in tables.settled:
        return [letters]
    best = [(0.0, 0)] + [(-float("inf"), 0)] * len(key)  # for each end: the score, and the last word's start
    for start in range(len(key)):
        so_far = best[start][0]
        best[start + 1] = max(best[start + 1], (so_far + _LONE_LETTER + 0.6 * (key[start] in "ai"), start))
        for end in range(start + 2, min(len(key), start + LONGEST_WORD) + 1):
            word = key[start:end]
            if not tables.starts_word(word):
                break
            zipf = tables.zipf(word)
            if zipf >= 5.2 if len(word) == 2 else word in tables.settled or (zipf and len(word) > 4):
                best[end] = max(best[end], (so_far + zipf - ZIPF_ONE, start))
    words, end = [], len(key)
    while end:
        start = best[end][1]
        words.append(letters[start:end])
        end = start
    return words[::-1]
