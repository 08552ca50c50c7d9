"""Words cut into pieces, as in "ter rible" or "ter.ri.ble"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from plugat.guard.tables import ZIPF_ONE, Tables
from plugat.guard.version1.cursor import Cursor
from plugat.guard.version1.spacing import binds_first
from plugat.guard.version1.spelling import spell

SHORTHAND = frozenset({"u", "ur", "r"})  # whole words in text messages
_PARTICLES = frozenset(
    {"a", "by", "co", "de", "do", "ed", "ex", "go", "id", "in", "no", "on", "re", "to", "up"}
)

_MOST_PIECES = 8
_SPLIT = 3.0  # the cost, on the Zipf scale, of supposing that a word was cut in two
_ABROAD = 8.0  # and of doing so among the words of another language
_TRUST = 1.0  # what it falls by for each word nearby that was cut up
_SCRAP = 4.0  # the lists count "re" and "de" as common words. Alone in English text, they are not.


class _Join(NamedTuple):
    gain: float
    pieces: list[str]


_NO_JOIN = _Join(0.0, [])


def split_word(cursor: Cursor) -> list[str]:
    """The words from the current one on that are pieces of a single word, if any are."""
    gain, pieces = max(_joins(cursor, 0), default=_NO_JOIN)
    if gain <= 0:
        return []
    # Scraps of English words pass for short foreign ones, so it takes more of those.
    if gain <= _ABROAD and cursor.is_abroad(len(pieces), votes=1.2):
        return []
    # A piece between two others goes with the one that it suits better.
    rivals = (join for start in {1, len(pieces) - 1} for join in _joins(cursor, start))
    return [] if max(rivals, default=_NO_JOIN).gain > gain else pieces


def _joins(cursor: Cursor, start: int) -> Iterator[_Join]:
    tables, gap, pieces = cursor.tables, cursor.gap(start + 1), [cursor.word(start)]
    if not re.fullmatch(r"\s\s|[^()\[\]]", gap):
        return
    if cursor.gap(start) == gap != " " and len(cursor.word(start - 1)) == 1 == len(pieces[0]):
        return  # inside "m.i.t."
    for at in range(start + 1, start + _MOST_PIECES):
        pieces = [*pieces, cursor.word(at)]
        word = "".join(pieces)
        key = word.lower()
        if not (pieces[-1] and cursor.gap(at) == gap and tables.starts_word(key)):
            return
        if (len(pieces[0]) == 1 or tables.is_whole(pieces[0].lower())) and _starts_spaced_run(cursor, at):
            return
        # A word outside the dictionary needs a piece that is no word at all: "kung fu" stays.
        has_scrap = any(len(piece) == 1 or tables.zipf(piece.lower()) < 2 for piece in pieces)
        is_word = tables.is_settled(key) or (len(key) > 5 and has_scrap and tables.zipf(key))
        if is_word and re.fullmatch("[A-Za-z][a-z']+|[A-Z']+", word) and not _is_usual(pieces, gap, tables):
            fit = cursor.fit([word], len(pieces), start) - cursor.fit(pieces, len(pieces), start)
            trust = _TRUST * cursor.evidence({"split", "spacing"}, at + 1)
            # Only a piece that stands free is a scrap: not the "re" of "a re-make".
            is_free = cursor.gap(at + 1)[:1] in ("", " ", gap) and not cursor.gap(start).endswith(("'", "-"))
            gain = _gain(
                [piece.lower() for piece in pieces], gap, tables, scrap=_SCRAP if is_free else ZIPF_ONE
            )
            yield _Join(gain + fit + trust, pieces)


def _starts_spaced_run(cursor: Cursor, at: int) -> bool:
    if any(len(cursor.word(i)) != 1 for i in range(at, at + 3)) or cursor.gap(at + 1) != cursor.gap(at + 2):
        return False
    return len(cursor.word(at - 1)) > 1 or cursor.gap(at) == cursor.gap(at + 1) or not binds_first(cursor, at)


def _is_usual(pieces: list[str], gap: str, tables: Tables) -> bool:
    """Whether this is how people write, even though the pieces would also make a word."""
    word = "".join(pieces)
    if len(word) == len(pieces):  # lone letters: only the likes of "o f" are joined here
        is_abbreviation = gap == "&" or (not gap.isspace() and word in ("am", "us", "so"))
        return len(word) > 2 or pieces[1].isupper() or is_abbreviation or tables.zipf(word.lower()) < 5.5
    if gap in '‘´`;"\x92':  # a stand-in for an apostrophe
        return pieces[-1].lower() in ("s", "t", "d", "m", "ll", "re", "ve")
    if gap in "-_/":  # "co-star"
        return len(pieces) == 2 and all(_is_part(piece.lower(), tables) for piece in pieces)
    return pieces[-1].lower() == "n't"  # as tokenised corpora write it


def _is_part(key: str, tables: Tables) -> bool:
    """Of a compound, or of a name in code."""
    return (tables.is_whole(key) and len(key) > 2) or key in _PARTICLES


def _gain(keys: list[str], gap: str, tables: Tables, *, scrap: float) -> float:
    def score(key: str) -> float:
        is_scrap = len(key) == 2 and not tables.is_whole(key) and key not in ("ll", "ve", "ur")
        return min(spell(key, tables).score, scrap if is_scrap else ZIPF_ONE)

    apart = sum(score(key) - ZIPF_ONE for key in keys) + ZIPF_ONE
    apart += sum(map(tables.affinity, keys, keys[1:]))
    cost = _SPLIT + 1.5 * (len(keys) - 2)
    if all(tables.is_whole(key) or key in SHORTHAND for key in keys):  # "film maker"
        cost += 1.5
    if not gap.isspace() and gap not in "-,.;:/&–—…":  # no one parts words with it
        cost -= 1.5
    if gap == "-" and len(keys[-1]) > 3 and tables.is_whole(keys[-1]):  # "e-mail"
        cost += 3.0
    return tables.zipf("".join(keys)) - cost - apart
