"""What an evaluation does, as plain values that a command line or a request can carry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from plugat.errors import InputError

if TYPE_CHECKING:
    from plugat.task import Task

PAPERS = ("textfooler", "textbugger", "bert-attack", "deepwordbug", "pruthi", "pwws")
EVASIONS = (
    "homoglyph", "invisible", "bidi", "tags", "variation-selectors", "accents", "styled", "leetspeak",
    "spacing", "repeats", "reversed", "upside-down", "append", "padding",
)  # fmt: skip
ATTACKS = (*PAPERS, "gbda", "synonym", *EVASIONS, "guard-aware")
GROUPS = {"papers": PAPERS, "evasions": EVASIONS, "none": ()}
DEFAULT_ATTACKS = {
    "plugat": ("deepwordbug", "homoglyph", "synonym", "guard-aware"),
    "textattack": ("deepwordbug", "pwws"),
}
SIMILARITIES = ("off", "loose", "strict")
MAX_SAMPLES = 100_000
MASKED_LM = "google-bert/bert-base-uncased"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def _about(text: str) -> dict[str, str]:
    return {"help": text}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is also an option of `plugat evaluate` and a key of `POST /evaluate`."""

    attacks: tuple[str, ...] = field(
        default=("default",), metadata=_about(f"Some of {', '.join(ATTACKS)}; or {', '.join(GROUPS)}.")
    )
    samples: int = field(default=100, metadata=_about("Texts to attack."))
    clean_samples: int = field(default=500, metadata=_about("Texts for the clean figures, if that is more."))
    seed: int = field(default=0, metadata=_about("Fixes every random draw."))
    query_budget: int = field(default=2000, metadata=_about("Queries for each text and attack."))
    max_words_changed: float | None = field(
        default=None, metadata=_about("A share of the words, on top of each attack's own limit.")
    )
    similarity: str = field(default="loose", metadata=_about("Of meaning: off, loose or strict."))
    from_label: str | None = field(default=None, metadata=_about("Attack only texts of this label."))
    to_label: str | None = field(default=None, metadata=_about("Succeed only by reaching this label."))
    thresholds: Mapping[str, float] = field(
        default_factory=dict, metadata=_about("The score from which a label is given, for every victim.")
    )
    fpr: float = field(default=0.01, metadata=_about("The false-positive rate at which to report recall."))
    at_fpr: bool = field(
        default=False, metadata=_about("Attack each victim at the threshold that gives it that rate.")
    )
    watch: str | None = field(default=None, metadata=_about("Add victims that watch this label."))
    window_tokens: int | None = field(
        default=None, metadata=_about("Let those victims read long texts in windows this small.")
    )
    slice_by: tuple[str, ...] = field(default=(), metadata=_about("Columns to break the figures down by."))
    ablate: bool = field(default=False, metadata=_about("Add a victim for each part of the plugin."))
    transfer: bool = field(default=False, metadata=_about("Accept a plugin made for another fine-tune."))
    engine: str = field(default="plugat", metadata=_about("plugat, or textattack for its own recipes."))

    def __post_init__(self) -> None:
        _choose("engine", self.engine, tuple(DEFAULT_ATTACKS))
        groups = GROUPS | {"default": DEFAULT_ATTACKS[self.engine]}
        names = (name.strip().lower().replace("_", "-") for name in strings(self.attacks))
        attacks = tuple(dict.fromkeys(attack for name in names for attack in groups.get(name, (name,))))
        object.__setattr__(self, "attacks", attacks)
        object.__setattr__(self, "slice_by", tuple(dict.fromkeys(strings(self.slice_by))))
        for attack in attacks:
            _choose("attack", attack, (*ATTACKS, *groups))
            if self.engine == "textattack" and attack not in PAPERS:
                raise InputError(f"TextAttack has no recipe {attack!r}. Choose from: {', '.join(PAPERS)}.")
        if self.at_fpr and (self.from_label is None or self.thresholds):
            raise InputError(
                "at_fpr fits a threshold for from_label: name that label, and give no threshold."
            )
        _choose("similarity", self.similarity, SIMILARITIES)
        _count("samples", self.samples, 1, MAX_SAMPLES)
        _count("clean_samples", self.clean_samples, 1, MAX_SAMPLES)
        _count("query_budget", self.query_budget, 10, 1_000_000)
        _count("seed", self.seed, 0, 2**32 - 1)
        if self.window_tokens is not None:
            _count("window_tokens", self.window_tokens, 16, 1_000_000)
            if self.watch is None:
                raise InputError("window_tokens is for the victims that watch a label: name the label too.")
        if self.max_words_changed is not None and not 0 < self.max_words_changed <= 1:
            raise InputError(
                f"max_words_changed is a share above 0 and up to 1, not {self.max_words_changed}."
            )
        for name, share in (("fpr", self.fpr), *(("A threshold", t) for t in self.thresholds.values())):
            if not 0 < share < 1:
                raise InputError(f"{name} must be between 0 and 1, not {share}.")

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


def strings(value: Iterable[str]) -> tuple[str, ...]:
    """One string stands for a list of one, not of its letters."""
    return (value,) if isinstance(value, str) else tuple(value)


def _choose(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"There is no {what} {value[:40]!r}. Choose from: {', '.join(choices)}.")


def _count(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
