"""Searches over word edits: candidates × constraints × an order in which to try them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from random import Random

import numpy as np

from plugat.task import Floats
from plugat_attacks.edits.constraints import Constraint
from plugat_attacks.edits.text import STOPWORDS, Text, words_changed
from plugat_attacks.search.target import Asking, Search, Target

# What may replace one word of the original text.
Candidates = Callable[[Text, int, Random], Iterable[str]]
# For the text so far and an index, the edited texts to try.
Options = Callable[[Text, int], list[Text]]
# Word indices, most promising first.
Ranking = Callable[[Target, list[int], Options], Asking[list[int]]]


def by_word(*sources: Callable[[str, Random], Iterable[str]]) -> Candidates:
    """Candidates that need no context."""
    return lambda text, index, rng: [word for source in sources for word in source(text.words[index], rng)]


def either(*sources: Candidates) -> Candidates:
    return lambda text, index, rng: [word for source in sources for word in source(text, index, rng)]


@dataclass(frozen=True)
class Edits:
    """The texts that an attack may reach. No word is edited twice."""

    candidates: Candidates
    constraints: Sequence[Constraint] = ()
    spared: frozenset[str] = STOPWORDS
    max_share: float = 1.0  # of the words

    def places(self, text: Text) -> list[int]:
        return [index for index in text.places if text.words[index].lower() not in self.spared]

    def words(self, target: Target, index: int) -> list[str]:
        found = set(self.candidates(target.text, index, target.rng(index)))
        return sorted(found - {target.text.words[index], ""})

    def options(self, target: Target) -> Options:
        words = cache(partial(self.words, target))

        def options(current: Text, index: int) -> list[Text]:
            allowed = words(index)
            for constraint in self.constraints:
                allowed = allowed and constraint(target.text, current, index, allowed)
            return sorted((current.replace(index, word) for word in allowed), key=str)

        return options


def by_unknown(target: Target, places: list[int], options: Options | None = None) -> Asking[list[int]]:
    """Rank a word by how much it helps to hide it."""
    return ranked(places, (yield from importance(target, places, hide)))


def by_deletion(target: Target, places: list[int], options: Options | None = None) -> Asking[list[int]]:
    return ranked(places, (yield from importance(target, places, Text.delete)))


def by_weighted_saliency(target: Target, places: list[int], options: Options) -> Asking[list[int]]:
    """PWWS (Ren et al. 2019): softmax(saliency) × the score of the word's best candidate."""
    saliency = yield from importance(target, places, hide)
    order = np.argsort(-saliency, kind="stable")
    best = np.zeros(len(places))
    for k in order.tolist():
        if target.queries > 0.75 * target.budget:  # on a long text, leave the search something to spend
            break
        answers = yield from target.ask([str(text) for text in options(target.text, places[k])])
        if np.isfinite(answers.scores).any():
            best[k] = answers.scores.max()
    weighted = np.exp(saliency - saliency.max()) * best
    return ranked([places[k] for k in order], weighted[order])


def greedy(edits: Edits, ranking: Ranking = by_unknown) -> Search:
    """Rank the words once, then give each in turn its best candidate, if that helps."""

    def search(target: Target) -> Asking[str | None]:
        places, options = edits.places(target.text), edits.options(target)
        if not any(options(target.text, index) for index in places):
            return None
        words_left = min(target.max_words, math.ceil(edits.max_share * len(target.text.words)))
        current, score = target.text, target.score
        for index in (yield from ranking(target, places, options)):
            if target.spent or not words_left:
                break
            if not (texts := options(current, index)):
                continue
            answers = yield from target.ask([str(text) for text in texts], edits=True)
            if answers.won[best := answers.best]:
                return str(texts[best])
            if answers.scores[best] > score:
                current, score, words_left = texts[best], answers.scores[best], words_left - 1
        return None

    return search


def one_edit(edits: Edits) -> Search:
    """Try every edit of a single word. The weightiest words go first, in case the budget ends."""

    def search(target: Target) -> Asking[str | None]:
        options = edits.options(target)
        places = [index for index in edits.places(target.text) if edits.words(target, index)]
        for index in (yield from by_unknown(target, places)):
            if target.spent:
                break
            texts = [str(text) for text in options(target.text, index)]
            answers = yield from target.ask(texts, edits=True)
            if answers.won.any():
                return texts[answers.best]
        return None

    return search


def rewrite(*rewriters: Callable[[str, Random], Iterable[str]]) -> Search:
    """Try whole texts, in the order given."""

    def search(target: Target) -> Asking[str | None]:
        original, rng = str(target.text), target.rng("rewrite")
        texts = dict.fromkeys(text for rewriter in rewriters for text in rewriter(original, rng))
        allowed = [text for text in texts if words_changed(original, text) <= target.max_words]
        return (yield from target.first_to_win(allowed, at_a_time=4))

    return search


def with_fallback(search: Search, fallback: Search) -> Search:
    """Prefer what `search` finds. The fallback runs first, so that a long search cannot starve it."""

    def both(target: Target) -> Asking[str | None]:
        crude = yield from fallback(target)
        return (yield from search(target)) or crude

    return both


def hide(text: Text, index: int) -> Text:
    return text.replace(index, "[UNK]")


def importance(
    target: Target, places: list[int], remove: Callable[[Text, int], Text], *, most_queries: float = math.inf
) -> Asking[Floats]:
    """The score without each word. Where that would take over half the budget left, words go in runs."""
    queries = min(most_queries, max(1, (target.budget - target.queries) // 2))
    run = max(1, math.ceil(len(places) / queries))
    texts = []
    for start in range(0, len(places), run):
        text = target.text
        for index in places[start : start + run]:
            text = remove(text, index)
        texts.append(str(text))
    answers = yield from target.ask(texts)
    scores = np.where(np.isfinite(answers.flips), answers.flips, target.score)  # a gap is no edit to review
    return np.repeat(scores, run)[: len(places)]


def ranked(places: list[int], scores: Floats) -> list[int]:
    return [places[k] for k in np.argsort(-scores, kind="stable")]
