"""The span scorer: how much each run of a few words speaks for harm.

Each word, each pair of words and each triple gives evidence that is never negative. A span's score is the sum
of the evidence that lies wholly inside it. So nothing outside a span can change its score.
"""

from dataclasses import dataclass, field

import numpy as np
import regex

from plugat.guard.draft import Span
from plugat.reading.vectors import WordVectors
from plugat.task import Floats

# A run of letters and digits with their accents, or one Chinese character.
BARE_WORD = regex.compile(r"(?V1)\p{Han}|[[\p{L}\p{N}]--\p{Han}][[\p{L}\p{N}\p{Mn}\p{Mc}]--\p{Han}]{0,31}")
# Punctuation says much, so each mark or symbol counts as a word too.
WORD = regex.compile(BARE_WORD.pattern + r"|[\p{P}\p{S}]")
LONGEST_SPAN = 12  # words
GRAMS = 3  # the most words that give one piece of evidence
LEAST_AT_AN_END = 0.5  # the evidence that a span's first word must add, and its last
STRICTER_FROM = 4.0  # a scorer that is read only from a higher score is wordy, and its ends must add more
RUNG = 1.6  # a span must pass one more of the scores least, least · RUNG, least · RUNG², … than its parts do
CACHED_WORDS = 50_000


@dataclass(frozen=True, eq=False)
class SpanScorer:
    projection: Floats  # [embedding size + 1, width], whose last row is a bias
    # For each size of run, a hidden layer over its words' projections. Then its output. Last rows are biases.
    hidden: Floats  # [grams · width + 1, grams, units]. A run of n words has weights only for n of them.
    output: Floats  # [units + 1, grams]
    _projected: dict[str, Floats] = field(default_factory=dict, init=False, repr=False)

    def evidence(self, words: list[str], vectors: WordVectors) -> Floats:
        """[words, grams]: of the run of 1, 2 and 3 words that starts at each word."""
        count, width = len(words), self.projection.shape[1]
        projected = np.zeros((count + GRAMS - 1, width), np.float32)
        projected[:count] = self._project(words, vectors)
        runs = np.concatenate([projected[shift : shift + count] for shift in range(GRAMS)], axis=1)
        layer = self.hidden.reshape(len(self.hidden), -1)
        units = np.maximum(_linear(runs, layer), 0).reshape(count, GRAMS, -1)
        evidence: Floats = np.logaddexp(0, (units * self.output[:-1].T).sum(axis=2) + self.output[-1])
        for size in range(1, GRAMS):
            evidence[-size:, size] = 0  # those runs would reach past the end
        return evidence

    def suspects(
        self, text: str, vectors: WordVectors, *, least: float, word: "regex.Pattern[str]" = WORD
    ) -> tuple[list[tuple[Span, float]], float]:
        """The spans that are worth reading, with their scores. Also a ceiling on the score of any span.

        A span's score must reach `least`. It must also say clearly more than it would without its first word,
        or without its last, or each harmful word would give dozens. All that depends only on its own words.
        """
        if not (words := word.findall(text)):
            return [], 0.0
        evidence = self.evidence(words, vectors)
        if (total := float(evidence.sum())) < least:  # most short honest texts end here
            return [], total
        scores = span_scores(evidence)
        if (best := float(scores.max())) < least:
            return [], best
        # The higher of its scores without its last word and without its first.
        shorter = np.zeros_like(scores)
        shorter[:, 1:] = scores[:, :-1]
        shorter[:-1, 1:] = np.maximum(shorter[:-1, 1:], scores[1:, :-1])
        at_an_end = LEAST_AT_AN_END * (1 + max(0.0, least - STRICTER_FROM))
        firsts, more = np.nonzero((scores >= least) & (scores - shorter >= at_an_end))
        rungs = np.floor(
            np.log(np.maximum([scores[firsts, more], shorter[firsts, more]], 1e-9) / least) / np.log(RUNG)
        )
        firsts, more = firsts[rungs[0] > rungs[1]], more[rungs[0] > rungs[1]]
        places = [match.span() for match in word.finditer(text)] if len(firsts) else []
        spans = [
            (places[first][0], places[last][1]) for first, last in zip(firsts, firsts + more, strict=True)
        ]
        return list(zip(spans, scores[firsts, more].tolist(), strict=True)), best

    def _project(self, words: list[str], vectors: WordVectors) -> list[Floats]:
        if len(self._projected) > CACHED_WORDS:
            self._projected.clear()
        # Another thread may clear the cache at any time, so this text's rows are gathered apart from it.
        rows = {word: row for word in words if (row := self._projected.get(word)) is not None}
        if new := list({*words} - rows.keys()):
            projected = np.tanh(_linear(vectors.of(new), self.projection))
            rows.update(zip(new, projected, strict=True))
            self._projected.update(rows)
        return [rows[word] for word in words]


def _linear(rows: Floats, layer: Floats) -> Floats:
    """rows · weights + bias, where the bias is the layer's last row.

    `@` would wake the threads of numpy's BLAS. They then spin, on cores that the model needs.
    """
    result: Floats = np.einsum("ij,jk->ik", rows, layer[:-1]) + layer[-1]
    return result


def span_scores(evidence: Floats) -> Floats:
    """[words, LONGEST_SPAN]: the score of the span that starts at each word and has 1, 2, … words."""
    count = len(evidence)
    padded = np.vstack([evidence, np.zeros((LONGEST_SPAN, GRAMS))])
    ahead = padded[np.arange(count)[:, None] + np.arange(LONGEST_SPAN)]  # [words, LONGEST_SPAN, grams]
    # What each further word adds: itself, and the pair and the triple that end with it.
    added = ahead[:, :, 0].copy()
    for size in range(1, GRAMS):
        added[:, size:] += ahead[:, :-size, size]
    scores: Floats = added.cumsum(axis=1)
    return scores
