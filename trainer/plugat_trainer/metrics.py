"""The figures that training reports, and the JSON that a plugin's manifest holds of them as `metrics`."""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Share:
    """A share of some texts, from 0 to 1: under the base model, and under what was trained."""

    texts: int
    before: float
    after: float

    @classmethod
    def of(cls, before: list[bool], after: list[bool]) -> "Share":
        """From each text's outcomes."""
        return cls(len(before), sum(before) / len(before), sum(after) / len(after))

    @property
    def gained(self) -> int:
        """How many more texts `after` counts."""
        return round((self.after - self.before) * self.texts)


@dataclass(frozen=True)
class ExitFigures:
    layers: int = 0  # that a text runs before it can stop
    honest_texts: int = 0  # that training never saw
    stopping_share: float = 0.0  # of those
    work_saved: float = 0.0  # the share of the model's work on them, second readings included
    flagged: int = 0  # texts unlike the training data that are flagged or held without the exit
    lost: int = 0  # those of them that stop early, and so pass
    why_not: str | None = None  # why the plugin has no exit


def as_json(figures: object) -> Any:
    """Records become objects. What was not measured is None, and gets no key."""
    if dataclasses.is_dataclass(figures):
        return as_json(vars(figures))
    if isinstance(figures, dict):
        return {name: as_json(value) for name, value in figures.items() if value is not None}
    return [as_json(each) for each in figures] if isinstance(figures, list) else figures
