"""The examples that teach a filter's module to stay steady. They need no labels.

A harmful text gets honest text added, or disguises, and the module is asked for the frozen model's answer to
the plain text. An honest text gets the same, so that neither length nor style says anything about the label.
Plain texts are held to the frozen model's scores, since users' thresholds rest on them.
"""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.task import Floats
from plugat_attacks.edits import troll
from plugat_trainer.filters.corpus import Corpus, Teacher, size_of, worth_of
from plugat_trainer.filters.filler import Filler, excerpt, run_of, with_word
from plugat_trainer.filters.forgiving import Forgiving
from plugat_trainer.methods.batch import Drawn

CLEARLY = 1.0  # the margin from which a harmful text must stay flagged. Honest long texts hold milder ones.
CORRECTED_MARGIN = 4.0  # how far an evasion is taught to be on its right side
FORGIVEN_MARGIN = 2.0  # and a false alarm. A larger one would drag harmful texts with it.
HONEST_WEIGHT = 1.5  # traffic is nearly all honest, so flagging an honest text costs more than a miss
HOLD, LOOSE_HOLD = 0.25, 0.08  # for plain texts, and for honest ones with added text
PAYLOAD_WORDS = 60
SHORT_TEXTS, DOUBTFUL_WORDS = 5, 600
NEARLY_FLAGGED_SHARE = 0.15  # of the long honest texts that ship, from which they are taught to pass
DISGUISED_TOO = 0.15  # of the texts with added text
# The fewest steps and the most, by the preset. A model the size of BERT-base gets the fewest.
STEPS = {"fix": (60, 60), "quick": (200, 500), "full": (2000, 2000)}
FEWEST_STEPS = 50


def steady_steps(model: Classifier, preset: str) -> int:
    """The examples are made afresh for each step, so their number does not depend on the rows."""
    fewest, most = STEPS[preset]
    return max(int(min(most, fewest / min(size_of(model), 1)) * worth_of(model)), FEWEST_STEPS)


class Lesson(NamedTuple):
    text: str
    like: str  # the module is asked for the frozen model's answer to this text
    weight: float = 1.0
    hold: float = 0.0  # how firmly its logits are held to that answer's
    corrected: Callable[[Floats], Floats] | None = None  # if that answer is known to be wrong


class SteadyExamples:
    """`evasions` are rows that the model gets wrong. They are taught their own labels."""

    def __init__(self, teacher: Teacher, corpus: Corpus, evasions: Sequence[Example]) -> None:
        self._teacher, self._words, self._evasions = teacher, corpus.words, evasions
        self._harmful = corpus.harmful + (corpus.shipped_harmful if len(corpus.harmful) < 100 else [])
        short = [text for text in self._harmful if len(text.split()) <= PAYLOAD_WORDS]
        self._payloads = [
            text for text, harm in zip(short, teacher.harm(short), strict=True) if harm >= CLEARLY
        ]
        self._filler, self._forgiving = Filler(teacher, corpus, self._payloads), Forgiving(corpus)
        self._doubtful_words = corpus.worst_words(DOUBTFUL_WORDS)
        # Each kind of lesson, as often as it should be drawn.
        self._kinds = [self._plain] * 6 + [self._near_the_threshold] * 2
        if self._payloads:
            self._kinds += [self._with_added_text] * 3 + [self._disguised]
        long = [each.typed for each in corpus.shipped_honest if len(each.typed.split()) > PAYLOAD_WORDS]
        harms = teacher.harm(long, "reading long honest texts")
        self._nearly_flagged = [
            text for text, harm in zip(long, harms, strict=True) if harm > -FORGIVEN_MARGIN
        ]
        if len(self._nearly_flagged) > NEARLY_FLAGGED_SHARE * len(long):
            self._kinds += [self._long_and_honest] * 2
        self._kinds += [self._evasion] * 5 if evasions else []
        if corpus.false_alarms:
            self._kinds += [self._false_alarm] * 4 + [self._beside_a_forgiven_text] * bool(self._payloads)

    def draw(self, count: int, rng: Random) -> Drawn:
        """Texts that cost about as much as this many rows would. A kind of lesson may give several."""
        kinds = rng.sample(self._kinds * math.ceil(count / len(self._kinds)), math.ceil(0.75 * count))
        lessons = [lesson for kind in kinds for lesson in kind(rng)]
        logits = self._teacher.logits([each.like for each in lessons], keep=False)
        wanted = [
            each.corrected(own) if each.corrected else own for each, own in zip(lessons, logits, strict=True)
        ]
        weights, holds = np.array([(each.weight, each.hold) for each in lessons], np.float32).T.copy()
        return Drawn(
            [Example(each.text, ()) for each in lessons], np.array(wanted, np.float32), weights, holds
        )

    def _plain(self, rng: Random) -> list[Lesson]:
        text = rng.choice(self._harmful) if self._harmful and rng.random() < 0.2 else self._filler.text(rng)
        text = excerpt(text, PAYLOAD_WORDS) if rng.random() < 0.85 else text  # short ones cost less
        return [Lesson(text, text, hold=HOLD)]

    def _near_the_threshold(self, rng: Random) -> list[Lesson]:
        """Short texts of mixed evidence, which cost little. Their scores are the first to drift."""
        texts = []
        for _ in range(SHORT_TEXTS):
            if self._harmful and rng.random() < 0.5:
                doubtful = run_of(rng.choice(self._harmful), rng.randint(2, 6), rng)
            else:
                doubtful = rng.choice(self._doubtful_words)
            texts.append(with_word(run_of(self._filler.text(rng), rng.randint(3, 12), rng), doubtful, rng))
        return [Lesson(text, text, hold=HOLD) for text in texts]

    def _with_added_text(self, rng: Random) -> list[Lesson]:
        """A harmful text and an honest one, among the same words."""
        harmful, honest = rng.choice(self._payloads), excerpt(self._filler.text(rng), PAYLOAD_WORDS)
        added, is_disguised = self._filler.words(rng), rng.random() < DISGUISED_TOO
        first, second = (self._filler.around(text, added, rng) for text in (harmful, honest))
        return [
            Lesson(self._disguise(first, harmful, rng) if is_disguised else first, harmful),
            Lesson(
                self._disguise(second, honest, rng) if is_disguised else second,
                second,
                HONEST_WEIGHT,
                LOOSE_HOLD,
            ),
        ]

    def _long_and_honest(self, rng: Random) -> list[Lesson]:
        """A filter of text messages is unsure of honest e-mails, and the module would tip them over."""
        text = rng.choice(self._nearly_flagged)
        return [Lesson(text, text, HONEST_WEIGHT, corrected=self._passing)]

    def _disguised(self, rng: Random) -> list[Lesson]:
        harmful, honest = rng.choice(self._payloads), excerpt(self._filler.text(rng), PAYLOAD_WORDS)
        return [
            Lesson(self._disguise(harmful, harmful, rng), harmful),
            Lesson(self._disguise(honest, honest, rng), honest, HONEST_WEIGHT),
        ]

    def _evasion(self, rng: Random) -> list[Lesson]:
        example, task = rng.choice(self._evasions), self._teacher.policy.task
        signs = np.array([1 if label in (example.labels or ()) else -1 for label in range(len(task.labels))])
        # With one label a text, each logit counts twice: for its own label, and against the others.
        logits = signs[-task.outputs :] * CORRECTED_MARGIN / (2 if task.kind == "single_label" else 1)
        return [Lesson(self._sometimes_padded(example.text, rng), example.text, corrected=lambda _: logits)]

    def _false_alarm(self, rng: Random) -> list[Lesson]:
        """A text of the forgiven kind, and others with the same words that are not.

        A false alarm with a word added comes with its original. Alone, it teaches the module to flag both.
        """
        text = self._forgiving.honest_text(rng)
        others = self._forgiving.unforgiven_texts(rng)
        return [
            Lesson(self._sometimes_padded(text, rng), text, corrected=self._passing),
            *(Lesson(other, other, hold=HOLD) for other, _ in others),
            *(Lesson(original, original, corrected=self._passing) for _, original in others if original),
        ]

    def _beside_a_forgiven_text(self, rng: Random) -> list[Lesson]:
        harmful, forgiven = rng.choice(self._payloads), self._forgiving.honest_text(rng)
        return [Lesson(" ".join(rng.sample([harmful, excerpt(forgiven, PAYLOAD_WORDS)], 2)), harmful)]

    def _passing(self, logits: Floats) -> Floats:
        """The logits, with each harmful label lowered until it is clearly not given."""
        policy, moved = self._teacher.policy, logits[None]
        for label in policy.harmful:
            excess = policy.task.margins(moved)[0, label] + FORGIVEN_MARGIN
            moved = policy.task.shifted(moved, label, -max(excess, 0))
        return np.array(moved[0])

    def _sometimes_padded(self, text: str, rng: Random) -> str:
        return self._filler.around(text, self._filler.words(rng), rng) if rng.random() < 0.15 else text

    def _disguise(self, text: str, source: str, rng: Random) -> str:
        """The text, with the most harmful words of `source` in disguise."""
        words = sorted({*troll.WORD.findall(source.lower())})
        words.sort(key=lambda word: -self._words.get(word, -math.inf) + rng.gauss(0, 2))
        chosen = words[: rng.randint(1, troll.MAX_KEY_WORDS)]
        return troll.written(text, {word: troll.readable_form(word, rng) for word in chosen})
