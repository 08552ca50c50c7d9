"""The words for a watched label that a garbled word resembles, as "pr17e" does "prize".

A disguise on top of a typo leaves the guard no reading. But few words speak for a watched label, so the
garbled word can be compared loosely with each of them.
"""

from __future__ import annotations

import itertools
import re
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

import numpy as np

from plugat.guard.tables import LONGEST_WORD
from plugat.guard.words.oddities import SCAFFOLDING
from plugat.guard.words.speller import Speller
from plugat.review.caching import remembered

if TYPE_CHECKING:
    from plugat.review.rule import ReviewRule

MOST_WORDS, LEAST_LEAN = 100, 0.3  # of those that are compared with
LEAST_LIKENESS = 0.7  # the share of their letters that two words have in common, in order


@remembered(8192)
def lookalikes(rule: ReviewRule, key: str, label: int, speller: Speller) -> dict[str, float]:
    """Each with its likeness, up to 1."""
    parts = (part for part in re.split(r"(\W+)", key[: 2 * LONGEST_WORD]) if part not in SCAFFOLDING)
    matcher = SequenceMatcher(b=_skeleton("".join(parts).strip(":/.@#"), speller), autojunk=False)
    found = {}
    for word, skeleton in _speaking_for(rule, label, speller):
        matcher.set_seq1(skeleton)
        if matcher.quick_ratio() >= LEAST_LIKENESS and (likeness := matcher.ratio()) >= LEAST_LIKENESS:
            found[word] = likeness
    return found


@remembered(64)
def _speaking_for(rule: ReviewRule, label: int, speller: Speller) -> list[tuple[str, str]]:
    """The strongest words, with their skeletons."""
    leans = rule.leans[:, label]
    words = (
        rule.words[at] for at in np.argsort(-leans, kind="stable")[:MOST_WORDS] if leans[at] >= LEAST_LEAN
    )
    return [(word, _skeleton(word, speller)) for word in words if word.isalpha() and len(word) > 2]


def _skeleton(word: str, speller: Speller) -> str:
    """Each character's likeliest letter, with no repeats."""
    return "".join(letter for letter, _ in itertools.groupby(speller.likeliest_letters(word)))
