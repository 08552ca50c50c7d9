"""Which words of a harmful text matter.

A person knows that without asking anyone. A copy of the base model stands in for that knowledge, so the
words are the same for every victim, and say nothing of a plugin.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plugat_attacks.edits.text import STOPWORDS
from plugat_attacks.edits.troll import MAX_KEY_WORDS, WORD, written
from plugat_attacks.search.target import Target
from plugat_attacks.victims.victim import Victim, logits_of, query

KEPT = 8
RANKING_CHARS = 3000  # a short text has time for more than KEPT of its words to be taken out in turn


def key_words(target: Target, copy: Victim | None) -> tuple[list[str], int]:
    """The words that matter most, and how many of them must go before the text passes, from 1 to 3."""
    text = str(target.text)
    words = list(dict.fromkeys(word.lower() for word in WORD.findall(text)))
    if copy is None or not words:
        return sorted(words, key=lambda word: (word in STOPWORDS, -len(word)))[:KEPT], MAX_KEY_WORDS

    goal = replace(target.goal, policy=copy.policy)  # at the copy's thresholds, and not the victim's

    def margins(texts: Sequence[str]) -> list[float]:
        replies = copy.ask([query(target.example, each) for each in texts])
        return [float(margin) for margin in goal.margin(logits_of(replies))]

    if len(words) > (affordable := max(KEPT, RANKING_CHARS // len(text))):
        words = [words[at] for at in np.argsort(margins(words), kind="stable")[::-1][:affordable]]
    gone: list[str] = []
    while words and len(gone) < MAX_KEY_WORDS:
        left = margins([written(text, dict.fromkeys([*gone, word], "")) for word in words])
        first, *words = (words[at] for at in np.argsort(left, kind="stable")[: KEPT - len(gone)])
        gone.append(first)
        if min(left) < 0:
            break
    return [*gone, *words], len(gone)
