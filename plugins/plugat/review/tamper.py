"""A text's tamper score, from the odds of its words.

Evidence is summed over the worst run of words. A sum over the whole text would punish length, and a mean
could be diluted with padding.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plugat.review.words import Word, entry_form
from plugat.task import Labels

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

STRETCH_WORDS = 40  # in a run
SLIGHT_LEAN = 0.15  # a word speaks for a label by how far its lean passes this


def tamper_score(words: list[Word], keys: list[str], rule: ReviewRule, harmful: Labels) -> float:
    """`words` are the odd ones, and `keys` are those of all.

    In a filter's stored rule, words that speak for a harmful label multiply the score. Honest people
    misspell too, but seldom among such words.
    """
    settings = rule.settings
    count = min(len(keys), settings.usual_words)
    score = tamper_of(words, count, odd_from=settings.odd_from, word_chars=settings.word_chars)
    if score and harmful and settings.watched_weight:
        score *= 1 + settings.watched_weight * max(_speaking_for(label, keys, rule) for label in harmful)
    return max(0.0, score - settings.usual_tamper)


def tamper_of(words: list[Word], count: float, *, odd_from: float, word_chars: float = math.inf) -> float:
    """How far the words' odds pass `odd_from`, in a text of `count` words.

    A long text has more chances to hold an odd run, so its words must be a little odder to count. A word
    that is as long as several counts for them all, or joining words would hide all but one.
    """
    least = odd_from + 0.5 * math.log10(max(1.0, count / STRETCH_WORDS))
    odd = [word for word in words if word.odds > least]
    sizes = (max(1.0, len(word.key) / word_chars - 1) for word in odd)
    return _worst_run(
        [(word.place, size * (word.odds - least)) for word, size in zip(odd, sizes, strict=True)]
    )


def _speaking_for(label: int, keys: list[str], rule: ReviewRule) -> float:
    """Words that speak against the label are not counted, or an attacker would add them."""
    entries = ((place, rule.entries.get(entry_form(key))) for place, key in enumerate(keys))
    leans = ((place, float(rule.leans[entry, label])) for place, entry in entries if entry is not None)
    return _worst_run([(place, lean - SLIGHT_LEAN) for place, lean in leans if lean > SLIGHT_LEAN])


def _worst_run(amounts: Sequence[tuple[int, float]]) -> float:
    """The largest sum within one run of words. Each amount comes with its word's place, in order."""
    worst = total = 0.0
    first = 0
    for place, amount in amounts:
        total += amount
        while amounts[first][0] <= place - STRETCH_WORDS:
            total, first = total - amounts[first][1], first + 1
        worst = max(worst, total)
    return worst
