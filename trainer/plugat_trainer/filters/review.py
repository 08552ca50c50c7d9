"""Fitting a filter's review rule: its harmful words, and the bars that keep it to its share of the rate."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

import numpy as np

from plugat.guard import Repaired
from plugat.guard.words.speller import Speller
from plugat.manifest import ReviewSettings
from plugat.plugin import Plugin
from plugat.review.filter_rule import FilterReview, costs, strengths
from plugat.review.resemblance import TWO_EDITS
from plugat.spans.rule import SpanRule
from plugat.spans.scorer import GRAMS, WORD
from plugat.task import Floats
from plugat_attacks.edits import troll
from plugat_trainer.data.privacy import common_terms
from plugat_trainer.filters.bars import bar_if_needed
from plugat_trainer.filters.corpus import Corpus, Teacher
from plugat_trainer.filters.spans import SHARE_OF_THE_RATE

WORDS_HARMFUL_ALONE, LEAST_HARM_ALONE = 1200, -2.5
LEAST_EVIDENCE = 0.15  # that a word must give on average in harmful texts
UNREADABLE_SHARE = 0.2  # of the rate. If more honest texts are unreadable than that, none is held for it.
DISGUISED_TEXTS, LONGEST_DISGUISED, DISGUISED_WORDS = 150, 300, 3


def fit_review(
    teacher: Teacher, corpus: Corpus, spans: SpanRule, speller: Speller, *, rate: float
) -> FilterReview | None:
    """None if the model finds no word harmful."""
    if not (words := _harmful_words(teacher, corpus, spans)):
        return None
    rule = FilterReview(ReviewSettings(rate, bar=0.0), words, real_word_bar=0.0)
    bar = real_word_bar = -TWO_EDITS  # at which any reading that is flagged holds its text
    for texts, leeway in corpus.honest_with_leeway:
        odd, real = _honest_strengths(teacher, rule, spans, speller, texts)
        allowed = leeway * (1 - SHARE_OF_THE_RATE) * rate * len(texts)
        bar = max(bar, bar_if_needed(odd, 0.75 * allowed))
        real_word_bar = max(real_word_bar, bar, bar_if_needed(real, 0.25 * allowed))
    unreadable = sum(bool(text.unread) for text in corpus.honest)
    return dataclasses.replace(
        rule,
        settings=ReviewSettings(rate, bar=round(bar, 4)),
        real_word_bar=real_word_bar,
        holds_unread=unreadable <= max(2, UNREADABLE_SHARE * rate * len(corpus.honest)),
    )


def _harmful_words(teacher: Teacher, corpus: Corpus, spans: SpanRule) -> tuple[str, ...]:
    """Those that the model flags alone, and those that add to a harmful span, as an injection's words do."""
    totals, uses = defaultdict[str, float](float), Counter[str]()
    for text in (*corpus.harmful, *corpus.shipped_harmful):
        if words := WORD.findall(text):
            evidence = spans.scorer.evidence(words, teacher.reader.vectors)
            # Each word gets its share of the runs that it is in.
            shares = sum(
                np.convolve(evidence[:, n], np.ones(n + 1) / (n + 1))[: len(words)] for n in range(GRAMS)
            )
            for word, share in dict(
                zip(map(str.lower, words), np.asarray(shares).tolist(), strict=True)
            ).items():
                totals[word] += share
                uses[word] += 1

    def words_of(text: str) -> list[str]:
        return WORD.findall(text.lower())

    # A word of the user's may be kept only if it is common in their texts.
    public = {
        *common_terms(corpus.harmful, words_of),
        *(w for text in corpus.shipped_harmful for w in words_of(text)),
    }
    in_context = {
        word: totals[word] for word in public if totals[word] >= LEAST_EVIDENCE * max(uses[word], 1)
    }
    alone = sorted(corpus.words, key=corpus.words.__getitem__, reverse=True)[:WORDS_HARMFUL_ALONE]
    weights = Counter(
        {word: 1 + corpus.words[word] / 10 for word in alone if corpus.words[word] > LEAST_HARM_ALONE}
    )
    weights.update(in_context)
    return tuple(sorted((w for w in weights if w.isalpha() and len(w) > 2), key=lambda w: (-weights[w], w)))


def _honest_strengths(
    teacher: Teacher, rule: FilterReview, spans: SpanRule, speller: Speller, texts: Sequence[Repaired]
) -> tuple[Floats, Floats]:
    """Each text's strongest reading: of those that replace only odd words, and of those that do not."""
    asked = [rule.questions(text, speller, spans, teacher.reader) for text in texts]
    teacher.margins([each.text for own in asked for each in own], "review: reading honest texts again")
    best = np.full((2, len(texts)), -np.inf)
    for row, own in enumerate(asked):
        if own:
            found = strengths(own, teacher.margins([each.text for each in own]), spans, teacher.policy)
            np.maximum.at(
                best[:, row],
                [int(each.passage.has_real_word) for each in own],
                found.max(axis=1) - costs(own),
            )
    near = np.flatnonzero(best.max(axis=0, initial=-np.inf) > -3)
    best[
        :, near[teacher.harm([texts[row].text for row in near.tolist()]) >= 0]
    ] = -np.inf  # flagged, so never held
    return best[0], best[1]


def count_catches(teacher: Teacher, plugin: Plugin, harmful: Sequence[str], rng: Random) -> tuple[int, int]:
    """Disguise harmful texts. Returns how many then pass all but the review rule, and how many it holds."""
    assert isinstance(plugin.review, FilterReview)
    ranks = {word: rank for rank, word in enumerate(plugin.review.harmful_words)}
    texts = []
    for text in [text for text in harmful if len(text) <= LONGEST_DISGUISED][
        : int(DISGUISED_TEXTS * teacher.effort)
    ]:
        words = sorted(
            {*troll.WORD.findall(text.lower())}, key=lambda w: (ranks.get(w, len(ranks)), -len(w), w)
        )
        texts.append(
            troll.written(text, {word: troll.readable_form(word, rng) for word in words[:DISGUISED_WORDS]})
        )
    was_flagged = teacher.model.decide(texts, plugin=plugin.without("review"))
    passing = [
        text
        for text, each in zip(texts, was_flagged, strict=True)
        if not each.verdict.review and not teacher.policy.flags(each.case.labels)
    ]
    return len(passing), sum(each.review for each in teacher.model.predict(passing, plugin=plugin))
