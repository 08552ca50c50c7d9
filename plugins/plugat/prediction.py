"""The answer for one text."""

from dataclasses import dataclass, field, replace
from typing import Any

# Why a text can be sent to review. docs/review.md explains each.
REASONS = ("tampered", "ambiguous", "uncertain", "unread", "probing")


@dataclass(frozen=True)
class Prediction:
    label: str  # the label given; of a multi-label model's, the one furthest above its threshold
    score: float  # that label's score
    scores: dict[str, float]  # after the plugin's temperature
    logits: list[float]  # the head's outputs, before it
    labels: list[str]  # every label given: none or several for a multi-label model
    windows: int  # how many were scored
    repairs: list[str]  # the kinds that the guard made
    truncated: bool  # whether some of the text went unread, which happens only on request
    review: bool = False  # the label is in doubt, and a person should look at the text
    tamper: float = 0.0  # how disguised the text looks; 0 without a review rule
    reasons: list[str] = field(default_factory=list)  # for the review: some of REASONS

    def counted_as(self, label: str, *, multi_label: bool) -> "Prediction":
        """This answer with `label` given if it is sent to review, for a caller who has no moderators."""
        if not self.review or label in self.labels:
            return self
        labels = [*self.labels, label] if multi_label else [label]
        return replace(self, label=label, score=self.scores[label], labels=labels)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))
