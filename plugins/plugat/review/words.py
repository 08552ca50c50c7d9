"""How likely it is that each word of a text was tampered with."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from plugat.case import Case
from plugat.guard import Doubt, Repaired
from plugat.guard.draft import Span
from plugat.guard.tables import LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words import honest
from plugat.guard.words.oddities import SCAFFOLDING
from plugat.guard.words.speller import PIECE, Speller
from plugat.guard.words.typos import one_edit_away
from plugat.review.caching import remembered
from plugat.review.shapes import shapes_in

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

OWN_SHARE = 0.7  # a word's chance is this much its share of the training data, and the rest its general one
NEAR_SPELLINGS = 10  # tried for each word
NEAR_SPELLING_RANGE = (-2.0, 5.0)
MOST_FROM_NEIGHBOURS = 3.0  # that a reading can gain on the word as typed, by suiting them better
GIBBERISH_FROM, MOST_GIBBERISH = 10.0, 5.0  # a word's surprise, and how far past that it still counts
RAREST_KNOWN = 1.5  # Zipf
JOINERS = str.maketrans("-.'’‘", "     ")  # of honest words: "auto-pilot", "u.s", "d'ya"


@dataclass(frozen=True, kw_only=True)
class Clues:
    """What is known of a word. A larger value is always more suspicious."""

    gibberish: float = 0.0  # powers of ten by which it is less likely than any honest word, as typed
    unknown: float = 0.0  # 1 if neither the language nor the training data has it, as it was typed
    jumbled: float = 0.0  # 1 if it still mixes letters with signs or other alphabets, or has an odd shape
    repaired: float = 0.0  # 1 if the guard changed it
    near_spelling: float = 0.0  # log₁₀ of how much likelier the best other reading is, between its neighbours

    def row(self, last: float) -> list[float]:
        """Laid out as a rule's weights are, where the last column is for the bias."""
        return [*vars(self).values(), last]


@dataclass(frozen=True)
class Word:
    part: int  # 0 for the text, 1 for the second text of a pair
    place: int  # among the words of both
    span: Span  # in the repaired text
    key: str  # in lower case, as repaired
    clues: Clues
    readings: dict[str, float]  # what else it could be, and log₁₀ of how much likelier each is here
    odds: float  # log₁₀ of the odds that it was tampered with


class _Piece(NamedTuple):
    span: Span
    key: str
    doubt: Doubt | None  # the guard's
    has_odd_shape: bool = False


def examine(case: Case, rule: ReviewRule, *, least: float) -> tuple[list[Word], list[str]]:
    """The words whose odds reach `least`, and the keys of all words."""
    speller, found, keys = case.speller, list[Word](), list[str]()
    low, high = NEAR_SPELLING_RANGE
    for part, text in enumerate(case.reading.texts):
        pieces = [
            _Piece(span, lookup_form(text.text[slice(*span)]), doubt) for span, doubt in _spans(text, speller)
        ]
        pieces = _with_odd_shapes(pieces, text.text, rule, speller)
        end = _end_of_reading(case, part)
        for at, (span, key, doubt, has_odd_shape) in enumerate(pieces):
            if span[0] >= end:
                break
            # Comparing readings is slow, so it is skipped if no result could make the word odd enough.
            is_plain = doubt is None and not has_odd_shape
            if is_plain and _highest_odds(rule, key[: 2 * LONGEST_WORD], speller) < least:
                continue
            readings = _readings(pieces[at], _neighbours(text.text, pieces, at), rule, speller)
            if doubt:
                clues = _clues_of_doubt(key, doubt, text.typed, rule, speller)
            else:
                clues = _clues_of_plain_word(key[: 2 * LONGEST_WORD], rule, speller)
            if has_odd_shape:
                clues = replace(clues, unknown=1, jumbled=1)
            clues = replace(clues, near_spelling=min(max([low, *readings.values()]), high))
            if (odds := rule.odds(clues)) >= least:
                found.append(Word(part, len(keys) + at, span, key, clues, readings, odds))
        keys += [piece.key for piece in pieces]
    return found, keys


def entry_form(key: str) -> str:
    """A word as the rule lists it. A number counts by its shape."""
    return key if key.isalpha() else re.sub("[0-9]", "0", key)


def _end_of_reading(case: Case, part: int) -> float:
    """The character at which truncation cut a text. What the model never read cannot have misled it."""
    if not case.reading.truncated:
        return math.inf
    _, kept = case.reading.windows[0].parts[part]
    ends = case.reader.tokenizer.token_ends(case.reading.texts[part].text, case.reader.plugin)
    return int(ends[: kept.stop - kept.start].max(initial=0))


def _spans(text: Repaired, speller: Speller) -> Iterator[tuple[Span, Doubt | None]]:
    """The words of a repaired text. What the guard had one doubt of is one word."""
    doubts = iter(text.doubts)
    doubt, done = next(doubts, None), 0
    for piece in PIECE.finditer(speller.tables.shape(text.text)):
        while doubt and doubt.repaired_span[0] < piece.end():
            yield doubt.repaired_span, doubt
            done, doubt = doubt.repaired_span[1], next(doubts, None)
        if piece.start() >= done:
            yield piece.span(), None
    while doubt:
        yield doubt.repaired_span, doubt
        doubt = next(doubts, None)


def _with_odd_shapes(pieces: list[_Piece], text: str, rule: ReviewRule, speller: Speller) -> list[_Piece]:
    """Mark the longest word in each run of characters whose shape the training data lacks.

    A run that holds no word, such as one drawn with symbols, becomes a word itself.
    """
    if rule.shapes is None:
        return pieces
    by_span = {piece.span: piece for piece in pieces}
    for (start, end), shape in shapes_in(text, speller.tables):
        if shape not in rule.shapes:
            first = bisect_right(pieces, start, key=lambda piece: piece.span[1])
            last = bisect_left(pieces, end, key=lambda piece: piece.span[0])
            inside = pieces[first:last] or [_Piece((start, end), lookup_form(text[start:end]), None)]
            longest = max(inside, key=lambda piece: len(piece.key))
            by_span[longest.span] = longest._replace(has_odd_shape=True)
    return [by_span[span] for span in sorted(by_span)]


def _clues_of_doubt(key: str, doubt: Doubt, typed_text: str, rule: ReviewRule, speller: Speller) -> Clues:
    typed = lookup_form(typed_text[slice(*doubt.span)])
    if doubt.dressed:  # "@user" and "http://url" are usual if the word inside is
        inner = [piece for piece in speller.pieces(typed) if len(piece) > 2 and piece not in SCAFFOLDING]
        typed = inner[0] if len(inner) == 1 else typed
    if entry_form(typed) in rule.entries and not doubt.repairs:
        return Clues()
    is_jumbled = not all(
        honest.is_plain(word, speller) or honest.is_other_script(word, speller) or word.isdigit()
        for word in key.translate(JOINERS).split()
    )
    return Clues(
        gibberish=_gibberish(doubt.surprise), unknown=1, jumbled=is_jumbled, repaired=bool(doubt.repairs)
    )


def _clues_of_plain_word(key: str, rule: ReviewRule, speller: Speller) -> Clues:
    """The guard has no doubt of a software term, but that is as unknown to most traffic as a typo is."""
    is_unknown = key.isalpha() and speller.tables.zipf(key) < RAREST_KNOWN and key not in rule.entries
    return Clues(gibberish=_gibberish(_surprise(rule, key, speller)), unknown=is_unknown)


def _gibberish(surprise: float) -> float:
    return min(max(0.0, surprise - GIBBERISH_FROM), MOST_GIBBERISH)


@remembered(32768)
def _highest_odds(rule: ReviewRule, key: str, speller: Speller) -> float:
    """The most that a word's odds can be between any neighbours, if the guard has no doubt of it."""
    best = NEAR_SPELLING_RANGE[0]
    if near := _near_spellings(rule, key[: LONGEST_WORD + 1], speller):
        gain = _surprise(rule, key, speller) - _surprise(rule, near[0], speller)
        best = max(best, gain + MOST_FROM_NEIGHBOURS)
    return rule.odds(replace(_clues_of_plain_word(key, rule, speller), near_spelling=best))


def _neighbours(text: str, pieces: list[_Piece], at: int) -> tuple[str, str]:
    """The words on either side, unless punctuation parts them from this one."""
    start, end = pieces[at].span
    has_before = at > 0 and text[pieces[at - 1].span[1] : start].isspace()
    has_after = at + 1 < len(pieces) and text[end : pieces[at + 1].span[0]].isspace()
    return pieces[at - 1].key if has_before else "", pieces[at + 1].key if has_after else ""


def _readings(piece: _Piece, around: tuple[str, str], rule: ReviewRule, speller: Speller) -> dict[str, float]:
    """The guard's other readings and the near spellings, each with log₁₀ of how much likelier it is here."""
    key, doubt, affinity = piece.key, piece.doubt, speller.tables.affinity
    before, after = around

    def suits(word: str) -> float:
        return (affinity(before, word) if before else 0.0) + (affinity(word, after) if after else 0.0)

    def surprise(word: str) -> float:
        return _surprise(rule, word[: 2 * LONGEST_WORD], speller)

    offered = [word.lower() for word in doubt.readings] if doubt else []
    others = [*offered, *_near_spellings(rule, key[: LONGEST_WORD + 1], speller)]
    own = doubt.surprise if doubt and not doubt.repairs and not key.isalpha() else surprise(key)
    own_suits = suits(key)
    return {
        word: own - surprise(word) + min(suits(word) - own_suits, MOST_FROM_NEIGHBOURS)
        for word in others
        if word != key
    }


@remembered(16384)
def _near_spellings(rule: ReviewRule, key: str, speller: Speller) -> tuple[str, ...]:
    """The words one edit away that are commonest in this traffic, the commonest first."""
    near = one_edit_away(key, speller) if len(key) <= LONGEST_WORD and key.isalpha() else frozenset()
    ranked = sorted((_surprise(rule, word, speller), word) for word in near if len(word) > 1)
    return tuple(word for _, word in ranked[:NEAR_SPELLINGS])


@remembered(32768)
def _surprise(rule: ReviewRule, key: str, speller: Speller) -> float:
    """−log₁₀ of a word's chance: the guard's estimate, mixed with its share of the training data."""
    general = 10 ** max(honest.frequency(key, speller) - ZIPF_ONE, -30.0)
    entry = rule.entries.get(entry_form(key))
    own = 0.0 if entry is None else float(rule.shares[entry])
    return -math.log10(OWN_SHARE * own + (1 - OWN_SHARE) * general)
