"""Fitting the span rule: a scorer, which spans are read, and the bar.

A scorer is kind to the honest texts that it was trained on. So the numbers are fitted on what three other
scorers make of the third of the texts that each did not see.
"""

from collections.abc import Sequence
from itertools import compress
from random import Random

import numpy as np

from plugat.guard import Repaired
from plugat.progress import OnProgress, Progress
from plugat.spans.rule import (
    FLAGGED_READS,
    SPARE_CHARS,
    SpanRule,
    reading_cost,
    strengths,
    suspects_in,
    within_budget,
)
from plugat.spans.scorer import SpanScorer
from plugat.task import Floats
from plugat_trainer.filters.bars import bar_for
from plugat_trainer.filters.corpus import Corpus, Teacher, joined
from plugat_trainer.filters.filler import run_of
from plugat_trainer.filters.forgiving import Forgiving
from plugat_trainer.filters.formats import in_some_format
from plugat_trainer.filters.span_network import STEPS, Lessons, train_scorer

FOLDS = 3
FRAGMENTS = 1500  # of harmful texts, which the model reads to show where their harm lies
FRAGMENT_WORDS = (2, 3, 4, 6, 8, 12)
JOINED_TEXTS, JOINED_WORDS = 300, 50  # so that neither length nor a change of subject means harm
FORMATTED_TEXTS, FORMATTED_WORDS = 800, 8
FORGIVEN_TEXTS = 500  # like the false alarms
HONEST_WEIGHT, WORD_WEIGHT, SHIPPED_WEIGHT = 2.5, 2.5, 0.3
HARMFUL_WORD_SHARE = 0.2  # of the single words in a step

# The first that is cheap enough is taken.
READ_FROM = (3.0, 3.5, 4.0, 4.5, 5.0, 5.5, 6.0, 7.0, 8.0, 10.0, 14.0)
MOST_READ = 0.1  # of honest text is read again, as spans
MOST_UNREAD = 0.001  # of honest texts have more suspect spans than can be read
DENSE_FROM_CHARS = 150
# The logits that each point of the scorer's evidence is worth. The scorer is sometimes far wrong on new text,
# so the higher holds far more heated honest texts. It is for a model that misses much harm in a fragment.
TRUSTS = (0.3, 2.0)
CLEAR_GAIN = 0.12  # the share of the harmful texts that the higher must add
MEASURED_HARMFUL = 300
GIVEN_UP, MOST_RAISE = 0.02, 2.0  # the bar rises until it loses this share of them, or by this many logits

# Each span is another chance of a false alarm, so they are counted by the word. At the default rate of 0.5%,
# an honest text of 300 words is held about one time in 50.
WORDS_FOR_THE_RATE = 80
SHARE_OF_THE_RATE = 0.7  # that spans may take, however long the user's texts are. Review has the rest.


def fit_spans(
    teacher: Teacher, corpus: Corpus, *, rate: float, rng: Random, progress: OnProgress
) -> SpanRule:
    harmful = corpus.harmful if len(corpus.harmful) >= 30 else corpus.harmful + corpus.shipped_harmful
    fragments = _fragments(harmful, int(FRAGMENTS * teacher.effort), rng)
    teacher.harm([text for _, text in fragments], "spans: reading parts of harmful texts")
    forgiving = Forgiving(corpus) if corpus.false_alarms else None
    scorers = []
    for fold in range(FOLDS + 1):  # the last leaves nothing out
        progress(Progress("spans: training the scorer", fold / (FOLDS + 1)))
        lessons = _lessons(teacher, corpus, forgiving, fragments, fold, rng)
        steps = max(int(STEPS * teacher.effort), 100)
        scorers.append(train_scorer(lessons, teacher.reader.vectors, steps=steps, rng=rng))

    read_from = _read_from(teacher, scorers, corpus)
    honest = [
        (_strongest(teacher, scorers, texts, read_from, is_honest=True), leeway * _exposure(texts))
        for texts, leeway in corpus.honest_with_leeway(teacher)
    ]
    caught = _strongest(
        teacher, scorers, [*map(Repaired, harmful[:MEASURED_HARMFUL])], read_from, is_honest=False
    )

    bars = [
        max(0.0, *(bar_for(strongest[at], rate * count) for strongest, count in honest))
        for at in range(len(TRUSTS))
    ]
    low, high = (int((own >= bar).sum()) for own, bar in zip(caught, bars, strict=True))
    # The examples that ship flatter the scorer, so only the user's own harmful texts can show that gain.
    chosen = int(harmful is corpus.harmful and high - low > CLEAR_GAIN * caught.shape[1])
    trust = np.full(len(teacher.model.labels), TRUSTS[chosen], np.float32)
    return SpanRule(scorers[-1], trust, read_from=read_from, bar=_raised(bars[chosen], caught[chosen]))


def _raised(bar: float, harmful: Floats) -> float:
    """The rate is a ceiling. False alarms that would buy almost no more harmful texts are not spent."""
    if len(held := harmful[harmful >= bar]) < 1 / GIVEN_UP:
        return bar
    return min(float(np.quantile(held, GIVEN_UP)), bar + MOST_RAISE)


def _exposure(texts: Sequence[Repaired]) -> float:
    """How many texts these count as, for the rate."""
    words = sum(len(each.text.split()) for each in texts)
    return min(words / WORDS_FOR_THE_RATE, SHARE_OF_THE_RATE * len(texts))


def _fragments(texts: Sequence[str], count: int, rng: Random) -> list[tuple[int, str]]:
    """Runs of a few words, each with the number of its text."""
    owners = rng.choices(range(len(texts)), k=count) if texts else ()
    return [(owner, run_of(texts[owner], rng.choice(FRAGMENT_WORDS), rng)) for owner in owners]


def _lessons(
    teacher: Teacher,
    corpus: Corpus,
    forgiving: Forgiving | None,
    fragments: Sequence[tuple[int, str]],
    fold: int,
    rng: Random,
) -> list[Lessons]:
    def kept(texts: Sequence[str]) -> list[str]:
        return [text for row, text in enumerate(texts) if row % FOLDS != fold]

    def as_the_model_says(texts: list[str], harm: Floats, weight: float) -> Lessons:
        return Lessons(texts, np.exp(-np.logaddexp(0, -harm)).tolist(), weight)

    def as_honest(repaired: Sequence[Repaired]) -> Lessons:
        texts = kept([each.typed for each in repaired])
        texts += [joined(texts, JOINED_WORDS, rng) for _ in range(min(len(texts), JOINED_TEXTS))]
        return Lessons(texts, [0.0] * len(texts), HONEST_WEIGHT)

    own, shipped = kept(corpus.harmful), kept(corpus.shipped_harmful)
    harmful_words = [word for word, harm in corpus.words.items() if harm > -1]
    repeats = int(HARMFUL_WORD_SHARE * len(corpus.words) / max(len(harmful_words), 1))
    words = [*corpus.words, *harmful_words * repeats]
    parts = [text for owner, text in fragments if owner % FOLDS != fold]
    forgiven = [forgiving.honest_text(rng) for _ in range(FORGIVEN_TEXTS)] if forgiving else []
    sources = rng.choices([*corpus.honest, *corpus.shipped_honest], k=int(FORMATTED_TEXTS * teacher.effort))
    formatted = [in_some_format(run_of(each.typed, FORMATTED_WORDS, rng), rng) for each in sources]
    own_weight = min(1.0, len(own) / 20)
    return [
        Lessons(own, [1.0] * len(own), own_weight),
        Lessons(shipped, [1.0] * len(shipped), max(SHIPPED_WEIGHT, 1 - own_weight)),
        as_the_model_says(parts, teacher.harm(parts), 1.0),
        as_the_model_says(words, np.array([corpus.words[word] for word in words]), WORD_WEIGHT),
        as_honest(corpus.honest),
        as_honest(corpus.shipped_honest),
        Lessons(formatted, [0.0] * len(formatted), HONEST_WEIGHT),
        Lessons(forgiven, [0.0] * len(forgiven), 1.0),
    ]


def _read_from(teacher: Teacher, scorers: Sequence[SpanScorer], corpus: Corpus) -> float:
    """The lowest score from which the spans of honest text are cheap to read, and never too many."""
    traffic = (corpus.honest if len(corpus.honest) >= 100 else corpus.shipped_honest)[:1000]

    def costs(texts: Sequence[Repaired], least: float) -> tuple[Floats, Floats]:
        """Of reading each text's spans, and of reading the text."""
        found = (
            suspects_in(each, scorers[row % FOLDS], teacher.reader.vectors, least=least)[0]
            for row, each in enumerate(texts)
        )
        of_spans = [reading_cost(suspect.text for suspect in own) for own in found]
        return np.array(of_spans, float), np.array([reading_cost([each.typed]) for each in texts], float)

    for least in READ_FROM:
        spans, texts = costs(traffic, least)
        if (
            spans.sum() > MOST_READ * texts.sum()
            or (spans > texts + SPARE_CHARS).sum() > MOST_UNREAD * len(texts) + 1
        ):
            continue
        # A table that is this dense with suspects would have too many to read if it were longer.
        spans, texts = costs(corpus.shipped_honest, least)
        dense = compress(corpus.shipped_honest, (spans > texts) & (texts > DENSE_FROM_CHARS))
        if (teacher.harm([each.text for each in dense]) < 0).sum() <= 1:  # a flagged text is never held
            break
    return least


def _strongest(
    teacher: Teacher,
    scorers: Sequence[SpanScorer],
    texts: Sequence[Repaired],
    least: float,
    *,
    is_honest: bool,
) -> Floats:
    """The strength of each text's strongest span, [TRUSTS, texts]."""
    owners, suspects = [], []
    for row, text in enumerate(texts):
        found, _ = suspects_in(text, scorers[row % FOLDS], teacher.reader.vectors, least=least)
        found = within_budget(found, len(text.typed)) if is_honest else found[:FLAGGED_READS]
        owners += [row] * len(found)
        suspects += found
    margins = teacher.margins([each.text for each in suspects], "spans: reading suspect spans")
    evidence = np.array([each.evidence for each in suspects])
    best = np.full((len(TRUSTS), len(texts)), -np.inf)
    for own, trust in zip(best, TRUSTS, strict=True):
        np.maximum.at(own, owners, strengths(evidence - least, margins, np.array([trust])).max(axis=1))
    if is_honest:  # a text that the model flags is never held, so it is no false alarm of the rule's
        likely = np.flatnonzero(best.max(axis=0) > -3)
        harm = teacher.harm([texts[row].text for row in likely.tolist()], "spans: reading honest texts")
        best[:, likely[harm >= 0]] = -np.inf
    return best
