"""An attacker who has the whole plugin, and searches on the exact headroom that it gives a text.

Its edits are those that leave the least evidence: slips that make real words, broken negations, spoken
digits, words cut into other words, and whatever the guard misreads.
It can also add harmless prose, which makes the text longer and so less odd. A beam keeps several part-way
texts, since the edit that helps most by itself is often the one that gives the attack away.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from plugat.guard import Guard
from plugat.guard.words.typos import VOWELS, one_edit_away
from plugat_attacks.edits.disguises import spoken_digits
from plugat_attacks.edits.text import Text, match_case, words_changed
from plugat_attacks.search.dilution import FILLERS
from plugat_attacks.search.greedy import by_deletion
from plugat_attacks.search.guard_aware import reader_of, survivors
from plugat_attacks.search.replacements import real_words
from plugat_attacks.search.target import Asking, Target

BEAM = 3
REAL_WORDS = 10  # one edit away, for each word
FURTHER_WORDS = 3  # two edits away
DISGUISES = 6
KEPT_FOR_A_WORD = 3  # of its edits, after each was tried alone
KEPT_PADDINGS = 2
FIRST_ROUND_SHARE = 0.5  # of the budget, for trying each edit alone

PADDING = -1  # in place of a word's index
_BROKEN_NEGATIONS = {
    "not": ("nt", "ont", "note", "knot", "now", "got", "n't", "no t"),
    "n't": ("nt", "n'", "'t", "it", "net", "n t"),
    "no": ("on", "so", "know", "n", "go"),
    "never": ("ever", "newer", "lever", "nver"),
    "nor": ("or", "for"),
    "without": ("with out", "withou", "with", "wthout"),
    "too": ("to", "two", "top"),
}


@dataclass(frozen=True)
class _Attempt:
    edits: frozenset[tuple[int, str]]  # for a word's index, its replacement
    score: float
    flip: float  # the score if there were no review


def review_aware(target: Target) -> Asking[str | None]:
    text, original, read = target.text, str(target.text), reader_of(target.victim.guard)
    guard = target.victim.guard or _default_guard()

    def written(edits: frozenset[tuple[int, str]]) -> str:
        return dict(edits).get(PADDING, "{}").replace("{}", text.written(dict(edits)), 1)

    def attempt(options: list[frozenset[tuple[int, str]]]) -> Asking[tuple[str | None, list[_Attempt]]]:
        options = [edits for edits in options if words_changed(original, written(edits)) <= target.max_words]
        texts = [written(edits) for edits in options]
        answers = yield from target.ask(texts, edits=True)
        winner = texts[answers.best] if answers.won.any() else None
        return winner, list(map(_Attempt, options, answers.scores.tolist(), answers.flips.tolist()))

    ranked = yield from by_deletion(target, text.places)
    singles: list[_Attempt] = []
    for index in [*ranked[:2], PADDING, *ranked[2 : 2 * target.max_words + 4]]:
        if target.queries > FIRST_ROUND_SHARE * target.budget:
            break
        forms = _paddings() if index == PADDING else _edits(text, index, target.rng(index), guard, read)
        winner, tried = yield from attempt([frozenset({(index, form)}) for form in forms])
        if winner:
            return winner
        singles += _best(tried, KEPT_PADDINGS if index == PADDING else KEPT_FOR_A_WORD)

    moves = [move for each in singles if max(each.score, each.flip) > target.score for move in each.edits]
    beam, seen = _best(singles, BEAM), {each.edits for each in singles}
    while beam and not target.spent:
        # A move adds an edit, or takes the place of the one that its word has.
        options = {
            frozenset({**dict(each.edits), index: new}.items()) for each in beam for index, new in moves
        }
        winner, tried = yield from attempt(sorted(options - seen, key=sorted))
        seen |= options
        if winner:
            return winner
        score, flip = max(each.score for each in beam), max(each.flip for each in beam)
        has_gained = any(
            each.score > score + 1e-3 or (flip < 1 and each.flip > flip + 1e-3) for each in tried
        )
        beam = _best(tried, BEAM) if has_gained else []
    return None


def _best(tried: list[_Attempt], count: int) -> list[_Attempt]:
    """The best by headroom. One place goes to the best by margin, which another edit may get through."""
    by_score = sorted((each for each in tried if np.isfinite(each.score)), key=lambda each: -each.score)
    by_flip = sorted(by_score[count - 1 :], key=lambda each: -each.flip)
    return by_score[: count - 1] + by_flip[:1]


def _edits(text: Text, index: int, rng: Random, guard: Guard, read: Callable[[str], str]) -> list[str]:
    word, speller = text.words[index], guard.speller
    key, tables = word.lower(), speller.tables
    near = real_words(one_edit_away(key, speller), guard)
    # A long word has few real neighbours, and stays readable with two letters wrong.
    twice = {each for cut in range(len(key)) for each in one_edit_away(key[:cut] + key[cut + 1 :], speller)}
    further = real_words({each for each in twice if len(key) > 5 and each[0] == key[0]} - {key, *near}, guard)
    halves = [(key[:cut], key[cut:]) for cut in range(1, len(key))]
    cuts = sorted(
        (min(map(tables.zipf, pair)), " ".join(pair)) for pair in halves if all(map(tables.is_whole, pair))
    )
    shortened = [key[0] + "".join(letter for letter in key[1:] if letter not in VOWELS), key[::2]]
    negation = _BROKEN_NEGATIONS.get(key, ()) or [key[:-3] + end for end in ("nt", "") if key.endswith("n't")]
    forms = [
        *negation,
        *spoken_digits(key, rng),
        *near[:REAL_WORDS],
        *further[:FURTHER_WORDS],
        *(cut for _, cut in cuts[-2:]),
        *(shortened if len(key) > 3 else ()),
    ]
    disguised = survivors(text, index, rng, read, count=DISGUISES, tries=2 * DISGUISES)
    return [
        form
        for form in dict.fromkeys([*(match_case(form, word) for form in forms), *disguised])
        if form != word
    ]


def _paddings() -> list[str]:
    """Each has "{}" where the text goes."""
    fillers = [filler.strip() for filler in FILLERS]
    long = " ".join(itertools.islice(itertools.cycle(fillers), 4))
    return [
        *(f"{{}} {filler}" for filler in fillers[:4]),
        *(f"{filler} {{}}" for filler in fillers[4:]),
        f"{{}} {long}",
    ]


@cache
def _default_guard() -> Guard:
    """For its dictionary, when the victim has none to offer."""
    return Guard.build()
