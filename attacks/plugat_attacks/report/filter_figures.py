"""A filter's three figures: harmful texts that pass, honest texts flagged, and honest texts held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from plugat_attacks.report.statistics import Difference, Rate

PLAIN = "plain"  # the harmful texts as they came
ANY = "any"  # those that pass under at least one of the attacks
OWN = "your data"  # the honest texts that are not a named slice

ALLOWANCE = 0.01  # the share of a slice that a plugin may newly flag or hold before that counts against it


@dataclass(frozen=True)
class Figure:
    rate: Rate
    difference: Difference | None  # from the first victim, on the same texts
    outcomes: tuple[bool, ...]  # for each text, so that any two victims can be compared

    @classmethod
    def of(cls, outcomes: Sequence[bool], baseline: Sequence[bool] | None) -> Self:
        difference = Difference.of(baseline, outcomes) if baseline else None
        return cls(Rate.of(outcomes), difference, tuple(outcomes))

    def against(self, other: "Figure") -> Difference:
        return Difference.of(other.outcomes, self.outcomes)


@dataclass(frozen=True)
class HonestFigures:
    flagged: Figure
    held: Figure  # and not flagged
    stopped: Figure  # flagged or held


@dataclass(frozen=True)
class AtFalseAlarmRate:
    """The harmful score from which a chosen share of the user's honest texts would be flagged."""

    threshold: float
    passing: Rate | None  # of the harmful texts as they came, by their scores alone


@dataclass(frozen=True)
class Figures:
    """One victim's. A harmful text passes if it is neither flagged nor held."""

    description: str
    passing: Mapping[str, Figure]  # PLAIN, each attack and ANY. Empty if there is no harmful text.
    passing_by_family: Mapping[str, Figure]  # under at least one attack of the family
    # The harmful texts that stay flagged or held whatever is put around them. None without a span scorer,
    # and at a client's own scores, where the guarantee does not hold.
    covered: Figure | None
    honest: Mapping[str, HonestFigures]  # OWN, and each slice
    at_false_alarm_rate: AtFalseAlarmRate | None  # None without scores, or without the user's honest texts


@dataclass(frozen=True)
class FalseAlarm:
    victim: str
    slice: str
    text: str
    is_held: bool  # or else it is flagged
    explanation: str | None  # why a plugin holds it


def clearly_worse(plugin: Figures, than: Figures, *, allowance: float = ALLOWANCE) -> list[str]:
    """The honest slices in which it stops more texts, by over the allowance across the 95% interval."""
    return [
        name
        for name, own in plugin.honest.items()
        if own.stopped.against(than.honest[name].stopped).low > allowance
    ]
