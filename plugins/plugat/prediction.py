"""The answer for one text."""

from dataclasses import dataclass
from typing import Any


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

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))
