"""A text that the model has read once, and what the parts of a plugin make of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from plugat.guard.draft import Span
from plugat.guard.words.speller import Speller
from plugat.policy import Policy
from plugat.reading.texts import Reader, Reading
from plugat.reading.windows import Scored
from plugat.task import Floats, Labels


@dataclass(frozen=True, eq=False)
class Case:
    reading: Reading
    scored: Sequence[Scored]  # each of its windows
    logits: Floats  # of the whole text
    labels: Labels  # that it is given
    policy: Policy
    reader: Reader

    @property
    def stopped_early(self) -> bool:
        return any(each.stopped for each in self.scored)

    @property
    def speller(self) -> Speller:
        """The guard's knowledge of words. A plugin with a review rule always has a guard."""
        assert self.reader.plugin is not None
        assert self.reader.plugin.guard is not None
        return self.reader.plugin.guard.speller


@dataclass(frozen=True)
class DoubtfulWord:
    part: int  # 0 for the text, 1 for the second text of a pair
    span: Span  # as it was typed
    readings: tuple[str, ...]  # what else it could be, likeliest first


@dataclass(frozen=True)
class HarmfulSpan:
    part: int
    span: Span  # as it was typed
    label: int
    score: float  # the model's, for the span alone
    is_guaranteed: bool  # it holds any text that has it, as it needs no repair by the guard


@dataclass(frozen=True)
class Verdict:
    """Whether a text is held for review, with the evidence. The defaults say that nothing is suspected."""

    reasons: tuple[str, ...] = ()  # none if the label stands
    headroom: float = math.inf  # how far it is from being held, in logits. It is negative if it is held.
    held_for: Labels = ()  # the harmful labels that a reading of it would be given
    spans: tuple[HarmfulSpan, ...] = ()
    doubtful: tuple[DoubtfulWord, ...] = ()
    worst_reading: tuple[str, ...] | None = None  # the text or pair, if it is worse than the guard's
    worst_labels: Labels | None = None  # that it is given
    worst_score: float | None = None  # a filter's, for the label that it is held for
    tamper: float = 0.0
    margin: float = math.inf  # of the guard's reading; infinite for a text that is never reviewed
    worst_margin: float = math.inf  # of the least favourable reading, which may be the guard's own
    slack: float = math.inf  # what the review rule compares with its bar

    @property
    def review(self) -> bool:
        return bool(self.reasons)

    def joined(self, other: "Verdict") -> "Verdict":
        """Two parts' verdicts as one. Each part fills in its own evidence, and either can hold the text."""
        evidence = {name: value for name, value in vars(other).items() if value != getattr(CLEAR, name)}
        shared: dict[str, Any] = {
            "reasons": tuple(dict.fromkeys(self.reasons + other.reasons)),
            "headroom": min(self.headroom, other.headroom),
            "held_for": tuple(dict.fromkeys(self.held_for + other.held_for)),
        }
        return Verdict(**vars(self) | evidence | shared)


CLEAR = Verdict()


@dataclass(frozen=True)
class Suspicion:
    """A part's question to the model: other readings of a text, and how to judge it by their logits."""

    readings: Sequence[Reading]
    verdict: Callable[[Sequence[Floats]], Verdict]


@runtime_checkable
class Suspecting(Protocol):
    """A part that can hold a text for review.

    Beside an early exit it is asked before the model runs. So of the model's answer, it may use only whether
    the text is flagged.
    """

    def suspect(self, case: Case) -> Suspicion: ...
