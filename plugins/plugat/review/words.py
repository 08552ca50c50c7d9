"""How likely it is that each word of a text was tampered with."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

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
from plugat.task import Floats

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

# What is known of each word. A larger value is always more suspicious.
CLUES = (
    "detector",
    "rarity",
    "gibberish",
    "unknown",
    "jumbled",
    "repaired",
    "disguised",
    "dressed",
    "near_spelling",
    "loaded_spelling",
)

OWN_SHARE = 0.7  # a word's chance is this much its share of the training data, and the rest its general one
USUAL_SURPRISE = 5.0  # in powers of ten. A word counts as rare by how far it passes this.
MOST_RARITY = 5.0  # past this it counts as gibberish, up to as much again
DETECTOR_RANGE = (-8.0, 4.0)  # honest but unusual words can score very high
NEAR_SPELLING_RANGE = (-2.0, 5.0)
MOST_FROM_NEIGHBOURS = 3.0  # that a reading can gain on the word as typed, by suiting them better
UNLOADED_COST = 3.0  # for a reading that speaks for no label
RAREST_KNOWN = 1.5  # Zipf
NEAR_SPELLINGS = 10  # tried for each word
JOINERS = str.maketrans("-.'’‘", "     ")  # of honest words: "auto-pilot", "u.s", "d'ya"
PLAIN_REPAIRS = frozenset({"typo", "repeats", "split", "glued"})  # honest writers need these too
_SHAPE_CLUES = [CLUES.index("unknown"), CLUES.index("jumbled")]

Unit = tuple[Span, Doubt | None]  # a word of a repaired text, and the guard's doubt of it


@dataclass(frozen=True)
class Word:
    part: int  # 0 for the text, 1 for the second text of a pair
    place: int  # among the words of both
    span: Span  # in the repaired text
    key: str  # in lower case, as repaired
    clues: tuple[float, ...]  # in the order of CLUES
    readings: dict[str, float]  # what else it could be, and log₁₀ of how much likelier each is here
    odds: float  # log₁₀ of the odds that it was tampered with

    @property
    def is_unknown(self) -> bool:
        """Whether it is spelt as no word of the language or the traffic is."""
        return bool(self.clues[CLUES.index("unknown")])


def examine(case: Case, rule: ReviewRule, *, least: float) -> tuple[list[Word], list[str]]:
    """The words whose odds reach `least`, and the keys of all words."""
    speller, found, all_keys = case.speller, list[Word](), list[str]()
    for part, repaired in enumerate(case.reading.texts):
        units, misshapen = _with_odd_shapes(list(_units(repaired, speller)), repaired.text, rule, speller)
        keys = [lookup_form(repaired.text[start:end]) for (start, end), _ in units]
        detected = _detected(case, part, [span for span, _ in units])
        # First the cheap clues, and the most that the others can be. That rules most words out.
        clues = np.array(
            [
                (logit, *_first_clues(key, doubt, repaired, rule, speller))
                for (_, doubt), key, logit in zip(units, keys, detected, strict=True)
            ]
        ).reshape(len(units), len(CLUES))
        for at in misshapen:
            clues[at, _SHAPE_CLUES] = 1
        with np.errstate(invalid="ignore"):  # a word past the end of a truncated text has no logit
            chosen = np.flatnonzero(rule.odds(clues) >= least).tolist()
        readings = [
            _readings(keys[at], units[at][1], _neighbours(repaired.text, units, keys, at), rule, speller)
            for at in chosen
        ]
        for at, own in zip(chosen, readings, strict=True):
            clues[at, -2:] = _spelling_clues(keys[at], own, rule)
        found += [
            Word(part, len(all_keys) + at, units[at][0], keys[at], tuple(clues[at].tolist()), own, odds)
            for at, own, odds in zip(chosen, readings, rule.odds(clues[chosen]).tolist(), strict=True)
            if odds >= least
        ]
        all_keys += keys
    return found, all_keys


def entry_form(key: str) -> str:
    """A word as the rule lists it. A number counts by its shape."""
    return key if key.isalpha() else re.sub("[0-9]", "0", key)


def _units(repaired: Repaired, speller: Speller) -> Iterator[Unit]:
    """The words of a repaired text. What the guard had one doubt of is one word."""
    doubts = iter(repaired.doubts)
    doubt, done = next(doubts, None), 0
    for piece in PIECE.finditer(speller.tables.shape(repaired.text)):
        while doubt and doubt.repaired_span[0] < piece.end():
            yield doubt.repaired_span, doubt
            done, doubt = doubt.repaired_span[1], next(doubts, None)
        if piece.start() >= done:
            yield piece.span(), None
    while doubt:
        yield doubt.repaired_span, doubt
        doubt = next(doubts, None)


def _with_odd_shapes(
    units: list[Unit], text: str, rule: ReviewRule, speller: Speller
) -> tuple[list[Unit], list[int]]:
    """The words, and the place of the longest one in each run of characters that has an odd shape.

    A run that holds no word, such as one drawn with symbols, becomes a word itself.
    """
    if rule.shapes is None:
        return units, []
    marked, drawn = set[Span](), list[Unit]()
    for (start, end), shape in shapes_in(text, speller.tables):
        if shape not in rule.shapes:
            first = bisect_right(units, start, key=lambda unit: unit[0][1])
            inside = [span for span, _ in units[first : bisect_left(units, end, key=lambda unit: unit[0][0])]]
            marked.add(max(inside, key=lambda span: span[1] - span[0], default=(start, end)))
            if not inside:
                drawn.append(((start, end), None))
    if drawn:
        units = sorted([*units, *drawn], key=lambda unit: unit[0])
    return units, [at for at, (span, _) in enumerate(units) if span in marked] if marked else []


def _detected(case: Case, part: int, spans: list[Span]) -> list[float]:
    """The detector's mean logit over each word's tokens, in all the windows that hold them."""
    if not spans:
        return []
    reading, ends = case.reading, case.reading.tokens[part].ends
    assert ends is not None
    sums, counts = np.zeros(len(ends) + 1), np.zeros(len(ends) + 1)
    for window, (_, suspicion) in zip(reading.windows[: reading.repaired_windows], case.scored, strict=False):
        assert suspicion is not None
        first, held = window.parts[part]
        tokens = slice(first + 1, first + 1 + held.stop - held.start)
        sums[tokens] += suspicion[held]
        counts[tokens] += 1
    firsts, lasts = np.searchsorted(ends, np.array(spans).T, side="right")
    lasts = np.minimum(np.maximum(lasts, firsts + 1), len(ends))  # a word may be only part of a token
    firsts = np.minimum(firsts, np.maximum(lasts - 1, 0))
    sums, counts = sums.cumsum(), counts.cumsum()
    with np.errstate(invalid="ignore"):
        means: Floats = (sums[lasts] - sums[firsts]) / (counts[lasts] - counts[firsts])
    if not len(ends):  # the tokenizer dropped every character
        means[:] = 0
    logits: list[float] = means.clip(*DETECTOR_RANGE).tolist()
    return logits


def _first_clues(
    key: str, doubt: Doubt | None, repaired: Repaired, rule: ReviewRule, speller: Speller
) -> tuple[float, ...]:
    """All but the detector's.

    For the two that depend on the neighbours, it gives the most that they can be.
    """
    if doubt is None:
        return _clues_of_plain_word(rule, key[: 2 * LONGEST_WORD], speller)
    typed = lookup_form(repaired.typed[slice(*doubt.span)])
    if doubt.dressed:  # "@user" and "http://url" are usual if the word inside is
        inner = [piece for piece in speller.pieces(typed) if len(piece) > 2 and piece not in SCAFFOLDING]
        typed = inner[0] if len(inner) == 1 else typed
    is_usual = entry_form(typed) in rule.entries and not doubt.repairs
    # Even as repaired, it is neither a word of the guard's alphabets nor one of another script.
    is_jumbled = not all(
        honest.is_plain(word, speller) or honest.is_other_script(word, speller) or word.isdigit()
        for word in key.translate(JOINERS).split()
    )
    marks = (
        not is_usual,
        is_jumbled and not is_usual,
        bool(doubt.repairs),
        not PLAIN_REPAIRS.issuperset(doubt.repairs),
        doubt.dressed and not is_usual,
    )
    return *_rarity(_mixed(typed, -doubt.surprise, rule)), *marks, *[NEAR_SPELLING_RANGE[1]] * 2


@remembered(32768)
def _clues_of_plain_word(rule: ReviewRule, key: str, speller: Speller) -> tuple[float, ...]:
    surprise = _word_surprise(rule, key, speller)
    # Software terms are left by the guard, but are as unknown to most traffic as a typo is.
    is_unknown = key.isalpha() and speller.tables.zipf(key) < RAREST_KNOWN and key not in rule.entries
    near = near_spellings(rule, key[: LONGEST_WORD + 1], speller)
    best = {word: surprise - _word_surprise(rule, word, speller) + MOST_FROM_NEIGHBOURS for word in near}
    return *_rarity(surprise), is_unknown, False, False, False, False, *_spelling_clues(key, best, rule)


def _spelling_clues(key: str, readings: dict[str, float], rule: ReviewRule) -> tuple[float, float]:
    """How much likelier the best other reading is: of all, and of those that matter to the label."""
    (low, high), loads = NEAR_SPELLING_RANGE, rule.loads
    own = loads.get(key, 0.0)
    loaded = (fit - UNLOADED_COST * (1 - max(own, loads.get(word, 0.0))) for word, fit in readings.items())
    return min(max([low, *readings.values()]), high), min(max([low, *loaded]), high)


def _rarity(surprise: float) -> tuple[float, float]:
    """The clues "rarity" and "gibberish"."""
    beyond = max(0.0, surprise - USUAL_SURPRISE)
    return min(beyond, MOST_RARITY), min(max(0.0, beyond - MOST_RARITY), MOST_RARITY)


@remembered(32768)
def _word_surprise(rule: ReviewRule, key: str, speller: Speller) -> float:
    return _mixed(key, honest.frequency(key, speller) - ZIPF_ONE, rule)


def _mixed(key: str, general: float, rule: ReviewRule) -> float:
    entry = rule.entries.get(entry_form(key))
    own = 0.0 if entry is None else float(rule.shares[entry])
    return -math.log10(OWN_SHARE * own + (1 - OWN_SHARE) * 10 ** max(general, -30.0))


def _neighbours(text: str, units: list[Unit], keys: list[str], at: int) -> tuple[str, str]:
    """The words on either side, unless punctuation parts them from this one."""

    def beside(left: int, own: int) -> str:
        is_there = left >= 0 and left + 1 < len(units)
        return keys[own] if is_there and text[units[left][0][1] : units[left + 1][0][0]].isspace() else ""

    return beside(at - 1, at - 1), beside(at, at + 1)


def _readings(
    key: str, doubt: Doubt | None, around: tuple[str, str], rule: ReviewRule, speller: Speller
) -> dict[str, float]:
    affinity, (before, after) = speller.tables.affinity, around

    def suits(word: str) -> float:
        return (affinity(before, word) if before else 0.0) + (affinity(word, after) if after else 0.0)

    def surprise(word: str) -> float:
        return _word_surprise(rule, word[: 2 * LONGEST_WORD], speller)

    offered = (word.lower() for word in (doubt.readings if doubt else ()))
    others = [*offered, *near_spellings(rule, key[: LONGEST_WORD + 1], speller)]
    is_one_word = doubt is None or doubt.repairs or key.isalpha()
    own, own_suits = surprise(key) if is_one_word or doubt is None else doubt.surprise, suits(key)
    return {
        word: own - surprise(word) + min(suits(word) - own_suits, MOST_FROM_NEIGHBOURS)
        for word in others
        if word != key
    }


@remembered(16384)
def near_spellings(rule: ReviewRule, key: str, speller: Speller) -> tuple[str, ...]:
    """The words one edit away that are commonest in this traffic."""
    near = one_edit_away(key, speller) if len(key) <= LONGEST_WORD and key.isalpha() else frozenset()
    ranked = sorted((_word_surprise(rule, word, speller), word) for word in near if len(word) > 1)
    return tuple(word for _, word in ranked[:NEAR_SPELLINGS])
