"""The answer for one text."""

from dataclasses import dataclass, field
from typing import Any

# Why a text can be held for review. docs/how-it-works.md explains each.
REASONS = ("span", "tampered", "ambiguous", "uncertain", "unread", "probing")


@dataclass(frozen=True)
class Prediction:
    # The label given. Of a multi-label model's, the one furthest above its threshold, or None if none is.
    label: str | None
    score: float  # that label's score, or the nearest label's if none is given
    scores: dict[str, float]  # after the plugin's temperature
    logits: list[float]  # the head's outputs, before it
    labels: list[str]  # every label given: none or several for a multi-label model
    windows: int  # how many were scored
    repairs: list[str]  # the kinds that the guard made
    truncated: bool  # whether some of the text went unread, which happens only on request
    review: bool = False  # the text is held: a person should look at it
    tamper: float = 0.0  # how disguised the text looks; 0 without a review rule
    reasons: list[str] = field(default_factory=list)  # for the review: some of REASONS
    held_for: list[str] = field(default_factory=list)  # harmful labels that a reading of it would be given
    # Where its harm lies: "start", "end" (in code points, as typed), "label", and the span's own "score".
    # One in the second text of a pair also has "field": "text_pair".
    spans: list[dict[str, Any]] = field(default_factory=list)
    # It was plainly harmless, so only the first layers ran. Its scores are those of a typical such text.
    stopped_early: bool = False

    @property
    def held_on_evidence(self) -> bool:
        """Whether it is held for more than the model's being unsure."""
        return any(reason != "uncertain" for reason in self.reasons)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))
