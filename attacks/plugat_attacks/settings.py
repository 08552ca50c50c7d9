"""What an evaluation does, as plain values that a command line or a request can carry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plugat.errors import InputError
from plugat.options import check_options, choose, option
from plugat_attacks.catalogue import ATTACKS, BY_VERDICT, CHARACTER_TRICKS

if TYPE_CHECKING:
    from plugat.policy import Policy
    from plugat.task import Task
    from plugat_attacks.victims.victim import Shown

PAPERS = ("textfooler", "textbugger", "bert-attack", "deepwordbug", "pruthi", "pwws")
EVASIONS = (*CHARACTER_TRICKS, "append", "padding")
LADDER = ("label-only", "transfer", "deepwordbug", "synonym", "guard-aware", "review-aware")
GROUPS = {"ladder": LADDER, "papers": PAPERS, "evasions": EVASIONS, "none": ()}
FILTER_ATTACKS = (
    "added-once", "added-tries", "added-search", "disguise-once", "disguise-tries", "disguise-search",
    "both-tries",
)  # fmt: skip
DEFAULT_ATTACKS = {
    "plugat": ("deepwordbug", "homoglyph", "synonym", "guard-aware", "label-only", "transfer"),
    "textattack": ("deepwordbug", "pwws"),
}
SIMILARITIES = ("off", "loose", "strict")
MAX_SAMPLES = 100_000
# A filter's attacks send long texts. With this many, BERT-base takes under 10 minutes on two cores.
FILTER_SAMPLES, SAMPLES = 50, 100

# Headings in --help-all.
SEARCH, LABELS, REPORT = "The search", "Labels and thresholds", "The report"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is also an option of `plugat evaluate` and a key of `POST /evaluate`."""

    attacks: tuple[str, ...] = option(
        ("default",),
        f"Some of {', '.join(ATTACKS)}. Or a group: {', '.join(GROUPS)}, or default. For a filter, that is "
        f"{', '.join(FILTER_ATTACKS)}. For any other model, it is {', '.join(DEFAULT_ATTACKS['plugat'])}.",
        flag="--attack",
    )
    samples: int | None = option(
        None,
        f"How many texts to attack: by default {FILTER_SAMPLES} for a filter, or else {SAMPLES}.",
        1,
        MAX_SAMPLES,
    )
    clean_samples: int = option(
        500, "How many honest texts to measure on, or texts for clean accuracy.", 1, MAX_SAMPLES, group=REPORT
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
    remove_at: float | None = option(
        None, "The harmful score from which your client removes a text.", 0, 1, exclusive=True
    )
    hold_at: float | None = option(
        None, "The harmful score from which your client holds a text.", 0, 1, exclusive=True
    )
    fpr: float = option(
        0.01, "The false-positive rate at which to report recall.", 0, 1, exclusive=True, group=LABELS
    )
    at_fpr: bool = option(False, "Attack each victim at the threshold that gives it that rate.", group=LABELS)
    watch: tuple[str, ...] | str | None = option(
        None,
        "A harmful label, if neither the plugin nor the label's name says so. Repeatable.",
        metavar="LABEL",
    )
    slice_by: tuple[str, ...] = option(
        (), "A column to break the figures down by.", metavar="COLUMN", group=REPORT
    )
    accuracy: bool = option(False, "Report accuracy on all texts, even for a filter.", group=REPORT)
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
        # Our own default depends on the model, so it stays a name until `for_filter` or `for_accuracy`.
        groups = GROUPS | {
            "default": ("default",) if self.engine == "plugat" else DEFAULT_ATTACKS[self.engine]
        }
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
        if self.at_fpr and self.remove_at:
            raise InputError("at_fpr fits the score from which a text is removed, so give no remove_at.")
        if self.hold_at and self.remove_at and self.hold_at > self.remove_at:
            raise InputError("hold_at must not be above remove_at.")

    def watching(self, policy: "Policy") -> "Policy":
        """The policy with the watched labels among its harmful ones."""
        watched = tuple(map(policy.task.index, self.watch or ()))
        return replace(policy, harmful=tuple(dict.fromkeys(policy.harmful + watched)))

    def measures_filter(self, policy: "Policy") -> bool:
        """Whether attacks take harmful texts past a filter. The labels to go from or to can say otherwise."""
        if self.accuracy or not policy.harmful:
            return False
        task = policy.task
        if self.to_label is not None and (task.multi_label or task.index(self.to_label) in policy.harmful):
            return False
        return self.from_label is None or task.index(self.from_label) in policy.harmful

    def for_model(self, policy: "Policy", shows: "Shown" = "scores") -> "Settings":
        """With the defaults that depend on the model filled in."""
        return self.for_filter(shows) if self.measures_filter(self.watching(policy)) else self.for_accuracy()

    def for_filter(self, shows: "Shown") -> "Settings":
        usable = [name for name in FILTER_ATTACKS if shows != "verdicts" or name in BY_VERDICT]
        return self._with_defaults(usable, FILTER_SAMPLES)

    def for_accuracy(self) -> "Settings":
        needing = [name for name in self.attacks if name != "default" and ATTACKS[name].edits]
        needing += [name for name in ("remove_at", "hold_at") if getattr(self, name)]
        if needing:
            raise InputError(
                f"{needing[0]} is for the harmful texts of a filter. Name a harmful label with --watch."
            )
        return self._with_defaults(DEFAULT_ATTACKS["plugat"], SAMPLES)

    def _with_defaults(self, attacks: Sequence[str], samples: int) -> "Settings":
        named = tuple(each for name in self.attacks for each in (attacks if name == "default" else [name]))
        return replace(self, attacks=named, samples=self.samples or samples)

    def check(self, task: "Task") -> None:
        """Refuse label names that the model does not have, and goals that it cannot meet."""
        source, target, *_ = (
            None if label is None else task.index(label)
            for label in (self.from_label, self.to_label, *(self.watch or ()))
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
