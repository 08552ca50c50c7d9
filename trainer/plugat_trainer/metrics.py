"""What training reports. `to_dict` gives the JSON that a plugin's manifest holds as `metrics`.

An accuracy is a share from 0 to 1. `before` is the base model's, and `after` is that of what was trained.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Accuracy:
    texts: int
    before: float
    after: float


@dataclass(frozen=True)
class CleanAccuracy(Accuracy):
    least_drop: float  # the drop in accuracy, less its 95% sampling error


@dataclass(frozen=True)
class EvasionAccuracy(Accuracy):
    trained_on: int  # how many other evasions were trained on
    missed: int  # of all the evasions, how many the live plugin got wrong, or else the base model
    fixed: int  # how many of those are right now


@dataclass(frozen=True)
class MustPassMiss:
    """A must-pass row that the plugin gets wrong. Its text is never stored."""

    index: int  # among the must-pass rows, from 0
    row: int  # where the user would look for it in their file
    expected: list[str]
    given: list[str]


@dataclass(frozen=True)
class MustPass(Accuracy):
    failing: list[MustPassMiss]


@dataclass(frozen=True)
class Share:
    """A share of some texts: under the base model, under the new plugin, and under the live one."""

    texts: int
    before: float
    after: float
    live: float | None


@dataclass(frozen=True)
class HonestCost:
    flagged: Share
    held: Share  # and not flagged


@dataclass(frozen=True)
class Regression:
    """Texts on which the plugin is clearly worse than another."""

    than: Literal["base", "live"]
    texts: Literal["harmful", "honest"]
    name: str  # a key of `passing` or of `honest`


@dataclass(frozen=True)
class FilterMetrics:
    """A filter's three figures. A harmful text passes if it is neither flagged nor held."""

    passing: dict[str, Share]  # "plain", and each family of attacks. Empty if there is no harmful text.
    attacks: list[str]
    covered: Share | None  # the harmful texts that stay flagged or held whatever is put around them
    honest: dict[str, HonestCost]  # "your data", and each slice that ships with plugat
    shipped_harmful: int  # how many of the harmful texts are plugat's own examples
    worse: list[Regression]


@dataclass(frozen=True)
class FalseAlarmFigures:
    """Both sides of fixing false alarms. A side that has no texts is left out."""

    # The shares that are flagged or held, of the false alarms that were taught and of those held out.
    taught: Share | None
    new: Share | None
    # The shares of harmful texts that pass: with a word that caused an alarm, and beside a forgiven text.
    same_words: Share | None
    beside: Share | None


@dataclass(frozen=True)
class DisguisedRate(Accuracy):
    """The share of held-out texts that are given a label when they wear a trick."""

    undisguised: float  # the plugin's share for the same texts as they were


@dataclass(frozen=True)
class TrickFigures:
    changes: list[str]  # what the trick does, in plain words
    is_new: bool  # False if the earlier plugin had it
    label: str  # the one that evaders hide, or "harmful" if there are several
    caught: DisguisedRate | None  # of the texts that have that label
    flagged: DisguisedRate | None  # of the others


@dataclass(frozen=True)
class OldAndNew:
    old: float
    new: float


@dataclass(frozen=True)
class RefitComparison:
    """Stored as `metrics["refit"]`."""

    old_base: str
    same_rows: bool  # False if the old figures are those that the old plugin recorded
    figures: dict[str, OldAndNew]  # by the names of `filter_rows` and `figure_rows`


@dataclass(frozen=True)
class AttackSettings:
    synonyms: str
    query_budget: int
    words: int  # each text was cut to this many


@dataclass(frozen=True)
class TrainingFigures:
    steps: int
    loss: float | None  # a running mean over the last steps
    parameters: int
    restricted: float | None = None  # frat: the share of texts whose ascent was stopped
    flooded: float | None = None  # flooding-x: the share of steps with a floor under the loss


@dataclass(frozen=True)
class StrengthTrial:
    """Held-out accuracies with the module at one strength. One that cost too much is not attacked."""

    strength: float
    clean: float
    balanced: float
    attacked: float | None
    evasions: float | None
    disguised: float | None = None  # under the newest trick


@dataclass(frozen=True)
class StrengthChoice:
    chosen: float
    tried: list[StrengthTrial]  # none if the recipe gave the strength, or for a filter's steady module
    limited_by: str | None = None  # a filter's: what was wrong with the next higher strength


@dataclass(frozen=True)
class ReviewFit:
    """How the review rule was fitted, or why there is none."""

    why_not: str | None = None
    texts: int | None = None  # held out, that could be reviewed
    reviewed: float | None = None  # the share of those that it sends
    unsure_share: float | None = None  # above 0 if the model seems to have been trained on these rows
    disguised: int | None = None  # a filter's: disguised harmful texts that pass every other part
    caught: int | None = None  # those of them that it holds


@dataclass(frozen=True)
class ExitFigures:
    layers: int = 0  # that a text runs before it can stop
    honest_texts: int = 0  # that training never saw
    stopping_share: float = 0.0  # of those
    work_saved: float = 0.0  # the share of the model's work on them, second readings included
    flagged: int = 0  # texts unlike the training data that are flagged or held without the exit
    lost: int = 0  # those of them that stop early, and so pass
    why_not: str | None = None  # why the plugin has no exit


@dataclass(frozen=True, kw_only=True)
class HeldOutMetrics:
    rows: int
    # A filter has neither of these, and nor has a plugin that was made with no data.
    clean: CleanAccuracy | None  # with the classes as frequent as they are in the data
    balanced: CleanAccuracy | None  # with each class counting equally, which shows the loss of a rare one
    training: TrainingFigures | None

    def to_dict(self) -> dict[str, Any]:
        """What was not measured has no key."""
        return dataclasses.asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})


@dataclass(frozen=True, kw_only=True)
class PluginMetrics(HeldOutMetrics):
    precision: str
    warnings: list[str]
    strength: StrengthChoice | None
    review: ReviewFit | None
    attacks: Mapping[str, Accuracy] | None
    attack_settings: AttackSettings | None
    evasions: EvasionAccuracy | None
    tricks: list[TrickFigures] | None  # in the guard's order
    filter: FilterMetrics | None
    must_pass: MustPass | None
    false_alarms: FalseAlarmFigures | None = None
    early_exit: ExitFigures | None = None
    live: Mapping[str, Accuracy] | None = None  # here `before` is the live plugin's, not the base model's
    failures: list[str] = dataclasses.field(default_factory=list)  # why it failed its gate, as sentences


@dataclass(frozen=True, kw_only=True)
class ModelMetrics(HeldOutMetrics):
    """Of a model whose weights were all trained."""

    labels: list[str]
    failures: list[str]


def filter_rows(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """A filter's stored shares, each under a name that can stand alone."""
    figures = metrics.get("filter", {})
    rows = {f"harmful passing, {name}": share for name, share in figures.get("passing", {}).items()}
    for name, cost in figures.get("honest", {}).items():
        rows |= {f"{outcome}, {name}": share for outcome, share in cost.items()}
    return rows


def figure_rows(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Each stored figure that has `texts`, `before` and `after`, under the name that a table gives it."""
    watched = metrics.get("watched", {})  # only a filter's plugin from an earlier release has these
    rows = {
        "clean": metrics.get("clean"),
        "clean, classes equal": metrics.get("balanced"),
        "harmful caught": watched.get("caught"),
        "honest flagged": watched.get("flagged"),
        **metrics.get("attacks", {}),
        "your evasions": metrics.get("evasions"),
        **{
            f"trick {number}, {name}": trick.get(side)
            for number, trick in enumerate(metrics.get("tricks", ()), 1)
            for side, name in (("caught", "caught"), ("flagged", "honest flagged"))
        },
        "must pass": metrics.get("must_pass"),
    }
    return {name: row for name, row in rows.items() if row}
