"""Fitting a filter's review rule: its harmful words, and the bars that keep it to its share of the rate."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random

import numpy as np

from plugat.guard import Guard, Repaired
from plugat.guard.words.speller import Speller
from plugat.manifest import ReviewSettings
from plugat.plugin import Plugin
from plugat.review.filter_rule import FilterReview, strengths
from plugat.review.resemblance import ONE_EDIT
from plugat.spans.rule import SpanRule
from plugat.spans.scorer import GRAMS, WORD
from plugat.task import Floats
from plugat_attacks.edits import added, troll
from plugat_attacks.edits.payload import Payload
from plugat_attacks.honest import filler_texts
from plugat_trainer.data.privacy import common_terms
from plugat_trainer.filters.bars import bar_if_needed
from plugat_trainer.filters.corpus import Corpus, Teacher
from plugat_trainer.filters.spans import SHARE_OF_THE_RATE

WORDS_HARMFUL_ALONE, LEAST_HARM_ALONE = 1200, -2.5
LEAST_EVIDENCE = 0.15  # that a word must give on average in harmful texts
# Each kind of reading has its own bar, and this share of the honest texts that the rule may hold.
SHARES = {"odd word": 0.5, "real word": 0.25, "sentences": 0.25}
UNREADABLE_SHARE = 0.2  # of the rate. If more honest texts are unreadable than that, none is held for it.
DISGUISED_TEXTS, LONGEST_DISGUISED, DISGUISED_WORDS, FORMS_DRAWN = 150, 300, 8, 5
WORDS_AROUND = 40


def fit_review(
    teacher: Teacher, corpus: Corpus, spans: SpanRule, speller: Speller, *, rate: float
) -> FilterReview | None:
    """None if the model finds no word harmful."""
    if not (words := _harmful_words(teacher, corpus, spans)):
        return None
    rule = FilterReview(ReviewSettings(rate, bar=0.0), words, real_word_bar=0.0)
    bars = dict.fromkeys(SHARES, -ONE_EDIT)  # at which a typo holds its text if the reading is flagged at all
    for texts, leeway in corpus.honest_with_leeway(teacher):
        allowed = leeway * (1 - SHARE_OF_THE_RATE) * rate * len(texts)
        for kind, scores in _honest_strengths(teacher, rule, spans, speller, texts).items():
            bars[kind] = max(bars[kind], bar_if_needed(scores, SHARES[kind] * allowed))
    unreadable = sum(bool(text.unread) for text in corpus.honest)
    return dataclasses.replace(
        rule,
        settings=ReviewSettings(rate, bar=round(bars["odd word"], 4)),
        real_word_bar=max(bars["odd word"], bars["real word"]),
        sentence_bar=bars["sentences"],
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
    alone = corpus.worst_words(WORDS_HARMFUL_ALONE)
    weights = Counter(
        {word: 1 + corpus.words[word] / 10 for word in alone if corpus.words[word] > LEAST_HARM_ALONE}
    )
    weights.update(in_context)
    return tuple(sorted((w for w in weights if w.isalpha() and len(w) > 2), key=lambda w: (-weights[w], w)))


def _honest_strengths(
    teacher: Teacher, rule: FilterReview, spans: SpanRule, speller: Speller, texts: Sequence[Repaired]
) -> dict[str, Floats]:
    """For each kind of reading, the highest bar at which it would hold each text."""
    by_text = [rule.questions(text, speller, spans, teacher.reader) for text in texts]
    asked = [each for own in by_text for each in own]
    owners = [row for row, own in enumerate(by_text) for _ in own]
    margins = teacher.margins([each.text for each in asked], "review: reading honest texts again")
    found = strengths(asked, margins, spans, teacher.policy).max(axis=1)
    # No bar makes a reading that passes hold its text, and a text that is flagged is never held.
    flagged = np.flatnonzero(found >= 0)
    holding = flagged[teacher.harm([texts[owners[at]].text for at in flagged]) < 0]
    best = {kind: np.full(len(texts), -np.inf) for kind in SHARES}
    for at in holding:
        scores = best[asked[at].kind]
        scores[owners[at]] = max(scores[owners[at]], found[at] - asked[at].cost)
    return best


def count_catches(teacher: Teacher, plugin: Plugin, harmful: Sequence[str], rng: Random) -> tuple[int, int]:
    """Disguise harmful texts. Returns how many then pass all but the review rule, and how many it holds."""
    assert isinstance(plugin.review, FilterReview)
    assert plugin.guard is not None
    ranks = {word: rank for rank, word in enumerate(plugin.review.harmful_words)}
    short = [text for text in harmful if len(text) <= LONGEST_DISGUISED]
    texts = [
        _disguised(text, ranks, plugin.guard, rng) for text in short[: int(DISGUISED_TEXTS * teacher.effort)]
    ]
    # Some filters flag any garbled text, unless it has honest words around it.
    filler = filler_texts("sentence")
    texts[::2] = [added.among(WORDS_AROUND)(Payload(text, filler), rng) for text in texts[::2]]
    decisions = teacher.model.decide(texts, plugin=plugin)
    passing = [each.verdict for each in decisions if not teacher.policy.flags(each.case.labels)]
    left = [each for each in passing if not each.spans and "unread" not in each.reasons]
    return len(left), sum(each.review for each in left)


def _disguised(text: str, ranks: Mapping[str, int], guard: Guard, rng: Random) -> str:
    """Its most harmful words get forms that the guard leaves, or too few texts would pass to judge by."""

    def form_of(word: str) -> str:
        forms = (troll.readable_form(word, rng) for _ in range(FORMS_DRAWN))
        return next((form for form in forms if guard.repair(form).text.lower() != word), word)

    words = sorted({*troll.WORD.findall(text.lower())}, key=lambda w: (ranks.get(w, len(ranks)), -len(w), w))
    return troll.written(text, {word: form_of(word) for word in words[:DISGUISED_WORDS]})
