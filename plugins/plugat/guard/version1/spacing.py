"""Spaced letters, as in "h o r r i b l e" or "f.r.e.e"."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, Tables
from plugat.guard.version1.cursor import Cursor
from plugat.guard.version1.lettering import first_choices, glyph
from plugat.guard.version1.plausibility import plausibility

_LONGEST_RUN = 120  # read at once: a run that spells nothing may be read again after each repair inside it
_LONE_LETTER = -2.3  # log10 of the chance of a letter that belongs to no word


class Run(NamedTuple):
    written: str
    length: int  # in letters
    words: list[str]
    repairs: set[str]


def binds_first(cursor: Cursor, at: int) -> bool:
    """Whether a lone letter goes with the one before it, not the one after, when their gaps differ.

    The gap between letters is the commoner, as in "a s-t-r-o-n-g", or else the narrower.
    """
    nearby = [
        cursor.gap(i) for i in range(at - 6, at + 8) if len(cursor.word(i - 1)) == 1 == len(cursor.word(i))
    ]
    before, after = ((nearby.count(gap), " " not in gap, -len(gap)) for gap in map(cursor.gap, (at, at + 1)))
    return before >= after


def spaced_words(cursor: Cursor) -> Run | None:
    """What the run of evenly spaced characters that starts here spells; None if it may be honest."""
    tables, gap, count = cursor.tables, cursor.gap(1), 2
    if len(gap) > 3 or (len(cursor.word(-1)) == 1 and binds_first(cursor, 0)):
        return None
    while count < _LONGEST_RUN and len(cursor.word(count)) == 1 and cursor.gap(count) == gap:
        count += 1
    if len(cursor.word(count)) == 1 and not binds_first(cursor, count - 1):
        count -= 1
    run = "".join(map(cursor.word, range(count)))
    glyphs = [glyph(char, tables) for char in run]
    letters = first_choices(run, tables)
    key = letters.lower()
    disguised = len(re.findall("[^A-Za-zＡ]", tables.shape(run)))
    is_dotted = gap == "." and count < 7 and cursor.gap(count).startswith(".")
    if (
        not re.fullmatch("[a-z]{3,}", key)
        or disguised > (count - 1) // 2 - (count < 5)  # numbers, or another alphabet
        or key in ascii_lowercase
        or len(set(key)) == 1
        or (gap == "." and count == 3 and (is_dotted or letters.isupper()))  # "U.S.A"
        or (is_dotted and tables.zipf(key) < 4.9)  # "N.A.T.O.", but not "F.R.E.E."
        or (gap.strip() and len(gap) > 1 and count < 5)  # a list or a formula
        or (count < 5 and _runs_into_piece(cursor, count))
        or (count < 4 and cursor.is_abroad(count))
    ):
        return None
    score, words = _segment(letters, tables)
    # A run that is set apart by other gaps is likely one word, even if no list has it.
    is_bounded = gap != " " and gap not in (cursor.gap(0), cursor.gap(count))
    if count > 3 and (alone := plausibility(key, tables)) > -2 and alone - ZIPF_ONE + 3 * is_bounded > score:
        words = [letters]
    if count == _LONGEST_RUN:  # the last words may be cut short, and wait for the rest
        words = words[:-3]
        count = sum(map(len, words))
    lone = sum(len(word) == 1 and word not in "aAiI" for word in words)
    if max(map(len, words)) < 3 or 5 * lone > count:
        return None
    return Run(gap.join(run), count, words, {"spacing", *(g.repair for g in glyphs[:count] if g)})


def _runs_into_piece(cursor: Cursor, count: int) -> bool:
    """Whether the last letters start a word that goes on after them, as in "a l i ttle"."""
    piece = cursor.word(count).lower()
    if cursor.gap(count) != cursor.gap(1) or len(piece) < 2 or cursor.tables.is_whole(piece):
        return False
    return any(
        cursor.tables.is_whole("".join(map(cursor.word, range(at, count))) + piece) for at in range(count)
    )


def _segment(letters: str, tables: Tables) -> tuple[float, list[str]]:
    """The likeliest words that the letters spell (Viterbi), with any letters left over, and their score."""
    key = letters.lower()
    best = [(0.0, 0)] + [(-float("inf"), 0)] * len(key)  # for each end: the score, and the last word's start
    for start in range(len(key)):
        so_far = best[start][0]
        best[start + 1] = max(best[start + 1], (so_far + _LONE_LETTER + 0.6 * (key[start] in "ai"), start))
        for end in range(start + 2, min(len(key), start + LONGEST_WORD) + 1):
            word = key[start:end]
            if not tables.starts_word(word):
                break
            zipf = tables.zipf(word)
            if zipf >= 5.2 if len(word) == 2 else tables.is_settled(word) or (zipf and len(word) > 4):
                best[end] = max(best[end], (so_far + zipf - ZIPF_ONE, start))
    words, end = [], len(key)
    while end:
        start = best[end][1]
        words.append(letters[start:end])
        end = start
    return best[-1][0], words[::-1]
