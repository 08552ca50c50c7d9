"""The figures in a report of accuracy, and the texts that got through. Shares run from 0 to 1."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plugat_attacks.report.statistics import Calibration, Difference, Rate

# The tests that stand beside the attacks.
CLEAN = "clean"  # the whole clean sample
UNATTACKED = "unattacked"  # the texts that are attacked, as they came
WORST = "worst"  # those that held under every attack
TITLES = {CLEAN: "clean", UNATTACKED: "before attack", WORST: "worst per text"}

NO_REVIEW = "no review"  # the victim that is the subject without its review rule

CURVE_RATES = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1)  # the review rates at which accuracy is also given


@dataclass(frozen=True)
class Effort:
    """What an attack spent."""

    attacked: int  # texts that were right to begin with
    fooled: int
    queries: float | None  # the mean over attacked texts
    words_changed: float | None  # the mean share, over fooled texts
    similarity: float | None  # the mean cosine with the original, over fooled texts
    out_of_budget: int  # texts that held, but on which the queries ran out
    untried: int  # texts that held because the attack had no edit for them
    rejected: int  # claimed successes that did not stand


@dataclass(frozen=True)
class Result:
    """One victim on one test."""

    accuracy: Rate
    difference: Difference | None  # from the first victim, on the same texts
    by_class: Mapping[str, Rate]
    by_column: Mapping[str, Mapping[str, Rate]]
    effort: Effort | None = None


@dataclass(frozen=True)
class Detection:
    """How well one label is told from the rest, on clean text."""

    recall: Rate  # at the victim's own decision rule
    false_alarms: Rate
    recall_at_fpr: Rate | None  # these two need scores, which a stateful victim does not show
    threshold_at_fpr: float | None


@dataclass(frozen=True)
class CurvePoint:
    rate: float  # of clean texts sent to review
    held: Mapping[str, float]  # the share that never gets a wrong label, by attack (not BY_VERDICT) and WORST


@dataclass(frozen=True)
class ReviewFigures:
    reviewed: Rate  # of the clean texts; with a watched label, of those that do not get it
    mistakes_caught: Rate | None  # of the clean texts with a wrong label
    curve: tuple[CurvePoint, ...]  # with the bar moved to other rates


@dataclass(frozen=True)
class VictimReport:
    description: str
    thresholds: Mapping[str, float]
    tests: Mapping[str, Result]  # CLEAN, then, if there are attacks, UNATTACKED, each attack and WORST
    detection: Mapping[str, Detection]
    calibration: Calibration | None  # None if it shows no scores
    collapsed: bool  # it gives nearly every text the same answer
    review: ReviewFigures | None = None


@dataclass(frozen=True)
class Rung:
    """One kind of attacker."""

    name: str
    title: str
    about: str
    # For each victim, the attacked texts that got a wrong label and no review. Empty if it was not measured.
    through: Mapping[str, Rate] = field(default_factory=dict)
    attacks: tuple[str, ...] = ()  # those that the figures come from
    needs: str | None = None  # if it was not measured, the option that would measure it


@dataclass(frozen=True)
class Ladder:
    victims: Mapping[str, str]  # each one's name, and the title of its column
    rungs: tuple[Rung, ...]
    by_tries: Mapping[str, tuple[float, ...]]  # for each victim, the share that is through after try 1, 2, …


@dataclass(frozen=True)
class AttackNotes:
    about: str
    stand_ins: tuple[str, ...]
    seen: str | None  # whether the plugin was built against these edits: "yes", "partly" or "no"


@dataclass(frozen=True)
class Evasion:
    """A line of adversarial.jsonl, which is also a data file: `text`, `text_pair` and the true `label`."""

    text: str
    text_pair: str | None
    label: str | list[str]
    original: str  # of the text that was edited: `text_pair` if there is one
    predicted: str | list[str]
    victim: str
    attack: str
    row: int
    queries: int
    words_changed: int
    similarity: float | None
    held_by: tuple[str, ...]  # the victims that withstood their own run of this attack on this text

    @property
    def edited(self) -> str:
        return self.text if self.text_pair is None else self.text_pair
