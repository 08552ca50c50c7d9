"""Review for a filter: is there a fair reading of this text that the model would flag?

Odd text with no harmful reading costs nothing. That keeps other languages, code and bad spelling out of the
moderators' queue.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from plugat.case import Case, DoubtfulWord, Suspicion, Verdict
from plugat.errors import PluginError
from plugat.guard import Repaired
from plugat.guard.words.speller import Speller
from plugat.manifest import Manifest, ReviewSettings
from plugat.part import Arrays, Stored, word_array
from plugat.policy import Policy
from plugat.reading.texts import Reader
from plugat.review.readings import Passage, passages
from plugat.review.resemblance import HarmfulWords
from plugat.review.unread import is_unread
from plugat.spans.rule import SpanRule, within_budget, without_clutter
from plugat.task import Floats

WORTH_READING = 0.6  # the share of the evidence from which the span rule reads a span
SPARE_CHARS = 200  # that its readings may cost, beyond what the text's length pays for
SPANS_OF_A_PASSAGE = 2  # that are read alone too


class Question(NamedTuple):
    """What the model is asked to read: a passage, or a span of one."""

    text: str
    passage: Passage
    evidence: float  # the span scorer's
    is_span: bool
    part: int = 0


@dataclass(frozen=True, eq=False)
class FilterReview:
    settings: ReviewSettings  # its rate, and the bar that a reading's margin must pass
    harmful_words: tuple[str, ...]  # the most harmful first
    real_word_bar: float  # the bar if a real word was replaced
    holds_unread: bool = True  # False where honest texts are often unreadable too
    _indexed: dict[Speller, HarmfulWords] = field(default_factory=dict, init=False, repr=False)

    def suspect(self, case: Case) -> Suspicion:
        if not case.policy.harmful or case.policy.flags(case.labels):
            return Suspicion([], lambda _: Verdict())
        assert case.reader.plugin is not None
        spans, texts = case.reader.plugin.spans, case.reading.texts
        asked = [
            question._replace(part=part)
            for part, text in enumerate(texts)
            for question in self.questions(text, case.speller, spans, case.reader)
        ]
        asked.sort(key=lambda question: -question.evidence)
        chosen = within_budget(asked, sum(len(text.typed) for text in texts), spare=SPARE_CHARS)
        left_unread = len(chosen) < len(asked) or (self.holds_unread and is_unread(case))
        readings = case.reader.read_unrepaired([(question.text,) for question in chosen])
        return Suspicion(readings, partial(self._verdict, case, spans, chosen, left_unread=left_unread))

    def questions(
        self, text: Repaired, speller: Speller, spans: SpanRule | None, reader: Reader
    ) -> list[Question]:
        if speller not in self._indexed:
            self._indexed[speller] = HarmfulWords(self.harmful_words, speller)
        asked = []
        for passage in passages(text, self._indexed[speller]):
            if spans is None:
                asked.append(Question(passage.text, passage, 0.0, is_span=False))
                continue
            # A passage is worth reading only if the span scorer finds that a new word of it speaks for harm.
            found, _ = spans.scorer.suspects(
                passage.text, reader.vectors, least=WORTH_READING * spans.read_from
            )
            changed = [
                Question(without_clutter(passage.text[start:end]), passage, evidence, is_span=True)
                for (start, end), evidence in sorted(found, key=lambda each: -each[1])
                if any(start < stop and place < end for place, stop in passage.places)
            ]
            if changed:
                asked.append(Question(passage.text, passage, changed[0].evidence, is_span=False))
                asked += [each for each in changed[:SPANS_OF_A_PASSAGE] if each.evidence >= spans.read_from]
        return asked

    def _verdict(
        self,
        case: Case,
        spans: SpanRule | None,
        asked: list[Question],
        logits: Sequence[Floats],
        *,
        left_unread: bool,
    ) -> Verdict:
        unread = Verdict(("unread",), headroom=-1.0) if left_unread else Verdict()
        if not asked:
            return unread
        policy = case.policy
        bars = np.array(
            [self.real_word_bar if each.passage.has_real_word else self.settings.bar for each in asked]
        )
        found = strengths(asked, policy.harmful_margins(np.stack(logits)), spans, policy)
        excess = found - (costs(asked) + bars).clip(min=0)[:, None]
        row = int(excess.max(axis=1).argmax())
        if (most := float(excess.max())) < 0:
            return unread.joined(Verdict(headroom=-most))
        worst, label = asked[row], policy.harmful[excess[row].argmax()]
        # The most harmful word comes first, since a moderator is told of only one.
        replaced = sorted(worst.passage.replacements, key=lambda each: each.guess.rank)
        as_typed = case.reading.texts[worst.part].as_typed
        held = Verdict(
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
        return held.joined(unread)

    def to_arrays(self) -> Arrays:
        return {
            "review.harmful_words": word_array(self.harmful_words),
            "review.real_word_bar": np.array([self.real_word_bar], np.float64),
            "review.holds_unread": np.array([self.holds_unread], np.uint8),
        }

    @classmethod
    def from_arrays(cls, stored: Stored, manifest: Manifest) -> Self:
        assert manifest.review is not None
        if not all(words := stored.take_words("review.harmful_words")):
            raise PluginError("The plugin's review rule has an empty word.")
        bar = stored.take("review.real_word_bar", "float64", 1).item()
        return cls(manifest.review, words, bar, bool(stored.take("review.holds_unread", "uint8", 1).item()))

    def summary(self) -> dict[str, int]:
        return {"words": len(self.harmful_words)}


def strengths(asked: Sequence[Question], margins: Floats, spans: SpanRule | None, policy: Policy) -> Floats:
    """How far each reading is past being flagged or held: [questions, harmful labels]."""
    found: Floats = np.array(margins)
    if spans and (rows := [row for row, each in enumerate(asked) if each.is_span]):
        found[rows] = spans.excess([asked[row].evidence for row in rows], margins[rows], policy)
    return found


def costs(asked: Sequence[Question]) -> Floats:
    """The less a word resembles its reading, the more clearly that reading must be flagged."""
    return np.array([each.passage.cost for each in asked])
