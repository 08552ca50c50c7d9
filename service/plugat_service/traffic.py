"""Counts of the texts that this process has answered and shadowed, for each version of each plugin."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self, TypeVar

from pydantic import BaseModel, Field

from plugat.prediction import Prediction
from plugat_service.rollout import VersionOrBase, traffic_id
from plugat_service.storage.revisions import PluginHistory

_TAMPER_BOUNDS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, math.inf)


@dataclass
class AnswerCounts:
    """The answers that one version gave to callers."""

    predictions: int = 0
    reviews: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    repairs: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    tamper: Counter[int] = field(default_factory=Counter)  # by index in _TAMPER_BOUNDS
    tamper_sum: float = 0.0
    planned_review_rate: float | None = None  # the share of honest texts that it was fitted to hold

    def count(self, predictions: Sequence[Prediction]) -> None:
        self.predictions += len(predictions)
        for prediction in predictions:
            self.reviews += prediction.review
            self.tamper[bisect_left(_TAMPER_BOUNDS, prediction.tamper)] += 1
            self.tamper_sum += prediction.tamper
            self.labels.update(prediction.labels)
            self.repairs.update(prediction.repairs)
            self.reasons.update(prediction.reasons)

    def tamper_buckets(self) -> list[tuple[str, float]]:
        """As Prometheus wants them: each upper bound, and the count of all texts up to it."""
        bounds = [*map(str, _TAMPER_BOUNDS[:-1]), "+Inf"]
        return list(zip(bounds, accumulate(self.tamper[at] for at in range(len(bounds))), strict=True))


@dataclass
class Comparison:
    """How a shadow's answers differ from those that one other version gave to callers."""

    predictions: int = 0
    disagreements: int = 0
    dropped: int = 0
    reviews: int = 0
    reviews_added: int = 0
    reviews_removed: int = 0
    labels_added: Counter[str] = field(default_factory=Counter)
    labels_removed: Counter[str] = field(default_factory=Counter)

    def count(self, old: Prediction, new: Prediction) -> bool:
        """Count what a caller got and what the shadow said. Returns whether their labels differ."""
        self.predictions += 1
        self.reviews += new.review
        self.reviews_added += new.review and not old.review
        self.reviews_removed += old.review and not new.review
        added, removed = set(new.labels) - set(old.labels), set(old.labels) - set(new.labels)
        self.labels_added.update(added)
        self.labels_removed.update(removed)
        self.disagreements += bool(added or removed)
        return bool(added or removed)

    @classmethod
    def total(cls, comparisons: Iterable[Self]) -> Self:
        total = cls()
        for each in comparisons:
            total = cls(**{name: value + getattr(each, name) for name, value in vars(total).items()})
        return total


class Traffic(BaseModel):
    """Counts of texts on the replica that answers, since it started.

    The `shadow_` counts cover only comparisons with the versions that answer callers now, since this version
    last became the shadow.
    """

    predictions: int
    labels: dict[str, int]
    repairs: dict[str, int]
    reviews: int
    reasons: dict[str, int] = Field(description="For those reviews. A text can have several.")
    shadow_predictions: int
    shadow_disagreements: int = Field(description="Texts given other labels than the caller got.")
    shadow_dropped: int = Field(description="Texts that there was no time to read.")
    shadow_reviews: int = Field(description="Texts that the shadow would send to review.")
    shadow_reviews_added: int = Field(description="Of those, texts that were not sent to review.")
    shadow_reviews_removed: int = Field(description="Texts sent to review that the shadow would not send.")
    shadow_labels_added: dict[str, int] = Field(description="Labels that only the shadow gave.")
    shadow_labels_removed: dict[str, int] = Field(description="Labels that only the caller got.")


Counts = TypeVar("Counts", AnswerCounts, Comparison)


class TrafficCounts:
    """Only the event loop counts. Any thread may read."""

    def __init__(self) -> None:
        self.answers: dict[str, AnswerCounts] = defaultdict(AnswerCounts)  # by traffic id
        # By the traffic ids of the shadow and of the version that answered, and the shadow's first revision.
        self.comparisons: dict[tuple[str, str, int], Comparison] = defaultdict(Comparison)

    def of(self, history: PluginHistory, target: VersionOrBase) -> Traffic:
        own, start = traffic_id(history.name, target), history.shadow_starts.get(target, 0)
        answers = _copy(self.answers.get(own, AnswerCounts()))
        answering = history.rollout.answering if history.rollout else ()
        keys = [(own, traffic_id(history.name, other), start) for other in answering]
        shadow = Comparison.total(_copy(self.comparisons[key]) for key in keys if key in self.comparisons)
        return Traffic(**vars(answers), **{f"shadow_{key}": value for key, value in vars(shadow).items()})

    def snapshot(self) -> tuple[dict[str, AnswerCounts], dict[tuple[str, str], Comparison]]:
        """For Prometheus, whose counters go on when a shadow is started again."""
        comparisons: dict[tuple[str, str], Comparison] = defaultdict(Comparison)
        for (shadow, served, _), counts in dict(self.comparisons).items():
            comparisons[shadow, served] = Comparison.total([comparisons[shadow, served], _copy(counts)])
        return {key: _copy(counts) for key, counts in dict(self.answers).items()}, comparisons


def _copy(counts: Counts) -> Counts:
    """One that a thread can iterate over while the counting goes on."""
    copy = replace(counts)
    vars(copy).update({key: value.copy() for key, value in vars(copy).items() if isinstance(value, Counter)})
    return copy
