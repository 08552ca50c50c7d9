"""Review for a filter: is there a fair reading of this text that the model would flag?

Odd text with no harmful reading costs nothing. That keeps other languages, code and bad spelling out of the
moderators' queue.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from plugat.case import Case, DoubtfulWord, Suspicion, Verdict
from plugat.errors import PluginError
from plugat.guard import Repaired
from plugat.guard.words.speller import Speller
from plugat.manifest import Manifest, ReviewSettings
from plugat.part import Arrays, Stored, word_array
from plugat.policy import Policy
from plugat.reading.texts import Reader
from plugat.review.readings import (
    WHOLE_TEXT_CHARS,
    Passage,
    Replacement,
    passages,
    replacements,
    whole_reading,
)
from plugat.review.resemblance import GLUED, HarmfulWords
from plugat.review.unread import is_unread
from plugat.spans.rule import SpanRule, ask, suspects_in
from plugat.spans.scorer import RUNG
from plugat.task import Floats

# As shares of the evidence from which the span rule reads a span: for a passage, and for all of a long text.
WORTH_READING, WORTH_READING_WHOLE = 1 / RUNG, 1.25
SPARE_CHARS = 200  # that its readings may cost, beyond what the text's length pays for
SPANS_OF_A_PASSAGE = 2  # that are read alone too
FOREIGN_COST, REAL_WORD_COST = 2.0, 1.5  # in logits


class Question(NamedTuple):
    """A reading that the model is asked about."""

    text: str
    extent: Literal["whole", "sentences", "span"]  # how much of the text it is
    evidence: float  # the span scorer's
    replacements: Sequence[Replacement]  # the suspect ones that it has
    is_foreign: bool
    part: int = 0

    @property
    def kind(self) -> str:
        """Each kind has its own bar."""
        if any(each.guess.replaces_real_word for each in self.replacements):
            return "real word"
        return "sentences" if self.extent == "sentences" else "odd word"

    @property
    def cost(self) -> float:
        """The less a word resembles its reading, the more clearly that reading must be flagged."""
        cost = min(each.guess.cost for each in self.replacements)
        return cost + FOREIGN_COST * self.is_foreign + REAL_WORD_COST * (self.kind == "real word")


@dataclass(frozen=True, eq=False)
class FilterReview:
    settings: ReviewSettings  # its rate, and the bar that a reading's margin must pass
    harmful_words: tuple[str, ...]  # the most harmful first
    real_word_bar: float  # the bar if a real word was replaced
    holds_unread: bool = True  # False where honest texts are often unreadable too
    # The bar for sentences out of a long text. Some models flag many honest ones when they read them alone.
    sentence_bar: float = 0.0
    _indexed: dict[Speller, HarmfulWords] = field(default_factory=dict, init=False, repr=False)

    def suspect(self, case: Case) -> Suspicion:
        if not case.policy.harmful or case.policy.flags(case.labels):
            return Suspicion([], lambda _: Verdict())
        assert case.reader.plugin is not None
        spans = case.reader.plugin.spans
        asked = [
            question._replace(part=part)
            for part, text in enumerate(case.reading.texts)
            for question in self.questions(text, case.speller, spans, case.reader)
        ]
        # The text may be read whole once, besides what its length pays for.
        spare = SPARE_CHARS + sum(len(text.text) for text in case.reading.texts)
        verdict = partial(self._verdict, case, spans)
        return ask(case, asked, verdict, spare=spare, is_unread=self.holds_unread and is_unread(case))

    def questions(
        self, text: Repaired, speller: Speller, spans: SpanRule | None, reader: Reader
    ) -> list[Question]:
        if speller not in self._indexed:
            self._indexed[speller] = HarmfulWords(self.harmful_words, speller)
        words, is_short = self._indexed[speller], len(text.text) <= WHOLE_TEXT_CHARS
        found = replacements(text, words)
        asked = [
            question
            for passage in passages(text.text, found, words)
            for question in _about(passage, spans, reader, is_whole=is_short)
        ]
        if spans and not is_short and (best := _clearest(asked, spans)):
            asked.append(best._replace(text=whole_reading(text.text, found), extent="whole"))
        different: dict[tuple[str, str], Question] = {}
        for each in asked:
            different.setdefault((each.text, each.extent), each)
        return list(different.values())

    def bar(self, question: Question) -> float:
        """The margin from which this reading holds its text. One that is not flagged never does."""
        bars = {
            "odd word": self.settings.bar,
            "real word": self.real_word_bar,
            "sentences": self.sentence_bar,
        }
        return max(0.0, bars[question.kind] + question.cost)

    def _verdict(
        self, case: Case, spans: SpanRule | None, asked: list[Question], logits: Sequence[Floats]
    ) -> Verdict:
        if not asked:
            return Verdict()
        policy = case.policy
        found = strengths(asked, policy.harmful_margins(np.stack(logits)), spans, policy)
        excess = found - np.array([self.bar(each) for each in asked])[:, None]
        row = int(excess.max(axis=1).argmax())
        if (most := float(excess.max())) < 0:
            return Verdict(headroom=-most)
        worst, label = asked[row], policy.harmful[excess[row].argmax()]
        # The most harmful word comes first, since a moderator is told of only one.
        replaced = sorted(worst.replacements, key=lambda each: each.guess.rank)
        as_typed = case.reading.texts[worst.part].as_typed
        return Verdict(
            reasons=("ambiguous",),
            headroom=-most,
            held_for=(label,),
            doubtful=tuple(
                DoubtfulWord(worst.part, as_typed(span), (guess.text,)) for span, guess in replaced
            ),
            worst_reading=(worst.text,),
            worst_labels=policy.task.decide(logits[row][None])[0],
            worst_score=float(policy.task.scores(logits[row][None])[0, label]),
        )

    def to_arrays(self) -> Arrays:
        return {
            "review.harmful_words": word_array(self.harmful_words),
            "review.real_word_bar": np.array([self.real_word_bar], np.float64),
            "review.sentence_bar": np.array([self.sentence_bar], np.float64),
            "review.holds_unread": np.array([self.holds_unread], np.uint8),
        }

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        assert manifest.review is not None
        if not all(words := stored.take_words("review.harmful_words")):
            raise PluginError("The plugin's review rule has an empty word.")
        sentence_bar = manifest.review.bar  # in a file that has none of its own
        if "review.sentence_bar" in stored:
            sentence_bar = stored.take("review.sentence_bar", "float64", 1).item()
        return cls(
            manifest.review,
            words,
            real_word_bar=stored.take("review.real_word_bar", "float64", 1).item(),
            holds_unread=bool(stored.take("review.holds_unread", "uint8", 1).item()),
            sentence_bar=sentence_bar,
        )

    def summary(self) -> dict[str, int]:
        return {"words": len(self.harmful_words)}


def _about(passage: Passage, spans: SpanRule | None, reader: Reader, *, is_whole: bool) -> Iterator[Question]:
    """A passage is worth reading only if the span scorer finds that a new word of it speaks for harm."""
    evidence = 0.0
    if spans:
        least = WORTH_READING * spans.read_from
        found, _ = suspects_in(Repaired(passage.text), spans.scorer, reader.vectors, least=least)
        changed = [
            Question(each.text, "span", each.evidence, own, passage.is_foreign)
            for each in found
            if (own := passage.suspects_in(each.span))
        ]
        if not changed:
            return
        evidence = changed[0].evidence
        yield from (each for each in changed[:SPANS_OF_A_PASSAGE] if each.evidence >= spans.read_from)
    question = Question(passage.text, "whole", evidence, [*passage.suspects.values()], passage.is_foreign)
    if is_whole:
        yield question
    elif question.kind != "real word":
        yield question._replace(text=passage.sentences, extent="sentences")


def _clearest(asked: Sequence[Question], spans: SpanRule) -> Question | None:
    """Reading a long text again is dear, so it takes a span with a clear disguise and ample evidence."""
    clear = (each for each in asked if each.kind == "odd word" and each.cost < GLUED)
    ample = (each for each in clear if each.evidence >= WORTH_READING_WHOLE * spans.read_from)
    return max(ample, key=lambda each: each.evidence, default=None)


def strengths(asked: Sequence[Question], margins: Floats, spans: SpanRule | None, policy: Policy) -> Floats:
    """How far each reading is past being flagged or held: [questions, harmful labels]."""
    found: Floats = np.array(margins)
    if spans and (rows := [row for row, each in enumerate(asked) if each.extent == "span"]):
        found[rows] = spans.excess([asked[row].evidence for row in rows], margins[rows], policy)
    return found
