"""What an evaluation does, as plain values that a command line or a request can carry."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plugat.errors import InputError
from plugat.limits import MIN_WINDOW_TOKENS
from plugat.options import check_options, choose, option
from plugat_attacks.catalogue import ATTACKS, CHARACTER_TRICKS

if TYPE_CHECKING:
    from plugat.task import Task

PAPERS = ("textfooler", "textbugger", "bert-attack", "deepwordbug", "pruthi", "pwws")
EVASIONS = (*CHARACTER_TRICKS, "append", "padding")
LADDER = ("label-only", "transfer", "deepwordbug", "synonym", "guard-aware", "review-aware")
GROUPS = {"ladder": LADDER, "papers": PAPERS, "evasions": EVASIONS, "none": ()}
DEFAULT_ATTACKS = {
    "plugat": ("deepwordbug", "homoglyph", "synonym", "guard-aware", "label-only", "transfer"),
    "textattack": ("deepwordbug", "pwws"),
}
SIMILARITIES = ("off", "loose", "strict")
MAX_SAMPLES = 100_000

# Headings in --help-all.
SEARCH, LABELS, REPORT = "The search", "Labels and thresholds", "The report"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is also an option of `plugat evaluate` and a key of `POST /evaluate`."""

    attacks: tuple[str, ...] = option(
        ("default",),
        f"Some of {', '.join(ATTACKS)}. Or a group: {', '.join(GROUPS)}, "
        f"or default, which is {', '.join(DEFAULT_ATTACKS['plugat'])}.",
        flag="--attack",
    )
    samples: int = option(100, "How many texts to attack.", 1, MAX_SAMPLES)
    clean_samples: int = option(
        500, "How many texts to measure clean accuracy on.", 1, MAX_SAMPLES, group=REPORT
    )
    seed: int = option(0, "Fixes every random draw.", 0, 2**32 - 1, group=SEARCH)
    query_budget: int = option(
        2000, "The most queries for each text and attack.", 10, 1_000_000, group=SEARCH
    )
    max_words_changed: float | None = option(
        None,
        "The largest share of a text's words to change. Each attack's own limit holds too.",
        1e-6,
        1,
        group=SEARCH,
    )
    similarity: str = option(
        "loose", "How close in meaning an edited text must stay.", choices=SIMILARITIES, group=SEARCH
    )
    from_label: str | None = option(
        None, "Attack only texts of this label.", flag="--from", metavar="LABEL", group=LABELS
    )
    to_label: str | None = option(
        None, "Succeed only by reaching this label.", flag="--to", metavar="LABEL", group=LABELS
    )
    thresholds: Mapping[str, float] = option(
        {},
        "The score from which a label is given, for every victim.",
        0,
        1,
        exclusive=True,
        flag="--threshold",
        metavar="LABEL=SCORE",
        group=LABELS,
    )
    fpr: float = option(
        0.01, "The false-positive rate at which to report recall.", 0, 1, exclusive=True, group=LABELS
    )
    at_fpr: bool = option(False, "Attack each victim at the threshold that gives it that rate.", group=LABELS)
    watch: str | None = option(None, "Add victims that watch this label.", metavar="LABEL")
    window_tokens: int | None = option(
        None,
        "Let those victims read long texts in windows this small.",
        MIN_WINDOW_TOKENS,
        1_000_000,
        group=LABELS,
    )
    slice_by: tuple[str, ...] = option(
        (), "A column to break the figures down by.", metavar="COLUMN", group=REPORT
    )
    ablate: bool = option(False, "Add a victim for each part of the plugin.", group=REPORT)
    transfer: bool = option(False, "Accept a plugin made for another fine-tune of the model.", group=REPORT)
    engine: str = option(
        "plugat",
        "Whose code runs the attacks: plugat's or TextAttack's.",
        choices=tuple(DEFAULT_ATTACKS),
        group=SEARCH,
    )

    def __post_init__(self) -> None:
        check_options(self)
        groups = GROUPS | {"default": DEFAULT_ATTACKS[self.engine]}
        names = (choose("attack", name.replace("_", "-"), (*ATTACKS, *groups)) for name in self.attacks)
        attacks = tuple(dict.fromkeys(attack for name in names for attack in groups.get(name, (name,))))
        object.__setattr__(self, "attacks", attacks)
        for attack in attacks:
            if self.engine == "textattack" and attack not in PAPERS:
                raise InputError(f"TextAttack has no recipe {attack!r}. Choose from: {', '.join(PAPERS)}.")
        if self.at_fpr and (self.from_label is None or self.thresholds):
            raise InputError(
                "at_fpr fits a threshold for from_label: name that label, and give no threshold."
            )
        if self.window_tokens is not None and self.watch is None:
            raise InputError("window_tokens is for the victims that watch a label: name the label too.")

    def check(self, task: "Task") -> None:
        """Refuse label names that the model does not have, and goals that it cannot meet."""
        source, target, _ = (
            None if label is None else task.index(label)
            for label in (self.from_label, self.to_label, self.watch)
        )
        if source is not None and source == target:
            raise InputError(f"An attack cannot go from {task.labels[source]} to the same label.")
        self.applied_to(task)

    def applied_to(self, task: "Task") -> "Task":
        """The task at the user's thresholds. A multi-label task keeps its own for the other labels."""
        if not self.thresholds:
            return task
        kept = task.thresholds if task.multi_label else {}
        given = {task.index(label): threshold for label, threshold in self.thresholds.items()}
        return replace(task, thresholds={**kept, **given})
