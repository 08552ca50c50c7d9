"""How a plugin is trained, as plain values that a command line, a request or a manifest can carry."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from plugat.errors import InputError
from plugat.guard import REPAIRS
from plugat.guard.language import LANGUAGES, chosen
from plugat.options import check_options, choose, option

if TYPE_CHECKING:
    from plugat.task import Task

T = TypeVar("T")

PLUGIN_METHODS = ("edit", "frat", "fat", "none", "plain", "pgd", "freelb", "tavat", "flooding-x")
WEIGHTS_METHODS = ("plain", "fat", "pgd", "freelb", "tavat", "infobert", "flooding-x")
# A module's size, unless the recipe gives one. The papers' methods train PlugAT's own.
EDIT_SHAPE = {"tokens": 0, "prefixes": 0, "rank": 32}
PAPER_SHAPE = {"tokens": 5, "prefixes": 35, "rank": 0}
DEFAULT_REVIEW_RATE = 0.02
CHECKPOINT_SECONDS = {"plugin": 15, "all": 120}  # by the weights that are trained


@dataclass(frozen=True)
class Preset:
    """How long to train when the recipe gives neither epochs nor minutes, and how much to measure."""

    epochs: int
    max_steps: int
    attack_samples: int = 100
    strengths: tuple[float, ...] = (0.0, 0.35, 0.7, 1.0)  # at which the module is tried


PRESETS = {
    "fix": Preset(epochs=3, max_steps=50, attack_samples=0, strengths=(0.0, 1.0)),
    "quick": Preset(epochs=3, max_steps=1000),
    "full": Preset(epochs=20, max_steps=20_000),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field is also an option of `plugat train` and a key of `POST /train-plugin`."""

    method: str = option("edit", f"{', '.join(PLUGIN_METHODS)}. With none, a plugin has no trained module.")
    preset: str | None = option(
        None,
        "The budget, if neither epochs nor minutes is given: quick (the default on a CPU), full, or fix "
        "(the default when a trick is learned from the evasions).",
        choices=tuple(PRESETS),
    )
    epochs: float | None = option(None, "Passes over the data.", 1e-6, 1e6)
    minutes: float | None = option(
        None, "Time for training steps. Measuring the result comes on top.", 1e-4, 1e6
    )
    seed: int = option(0, "Fixes every random draw.", 0, 2**32 - 1)
    batch_size: int = option(16, "Texts in each step.", 1, 4096)
    learning_rate: float = option(1e-3, "AdamW's peak rate.", 1e-9, 10)
    weight_decay: float = option(0.01, "AdamW's weight decay. Biases and norms get none.", 0, 1)
    dropout: float = option(0.0, "In the model, while training.", 0, 0.9)

    tokens: int | None = option(None, "Virtual input tokens: 0 with edit, else 5.", 0, 128)
    prefixes: int | None = option(None, "Attention prefixes in each layer: 0 with edit, else 35.", 0, 512)
    rank: int | None = option(None, "Of the adapter in each layer: 32 with edit, else 0.", 0, 512)
    strength: float | None = option(
        None,
        "The share of the module's training to keep. By default it is chosen on the held-out rows, "
        "and is 0 if the module does not help.",
        0,
        1,
    )
    repairs: tuple[str, ...] | None = option(
        None, f"The guard's repairs: none, or some of {', '.join(REPAIRS)}."
    )
    protect: tuple[str, ...] = option((), "Words that the guard must leave alone.")
    language: tuple[str, ...] = option(
        (),
        f"The languages of the traffic, of {', '.join(LANGUAGES)}. By default they are found from the data.",
    )
    lexicon: bool = option(True, "Build a lexicon from the synonyms, if any are given.")

    edit_share: float = option(0.3, "edit: the largest share of a text's words to replace.", 1e-3, 1)
    stranger_rate: float = option(
        0.3, "edit: the share of texts that get unrelated words in place of synonyms.", 0, 1
    )
    epsilon: float = option(0.1, "ε, the norm of a text's perturbation in embedding space.", 1e-9, 1e6)
    noise: float = option(0.05, "σ or ε₀, the size of its random start.", 0, 1e6)
    ascent_steps: int = option(2, "K, the steps of ascent. fat always takes one.", 1, 100)
    ascent_rate: float = option(0.03, "η, the length of each.", 1e-9, 1e6)
    history: bool = option(True, "fat: start from the direction that the text took last time.")
    interval: int = option(1, "fat: I, the epochs between new perturbations (FAT-I).", 1, 1000)
    flood_level: float | None = option(
        None, "flooding-x: b, from the first step. By default it is found.", 1e-9, 100
    )

    watch: str | None = option(None, "A label that padding must not hide: its highest window decides.")
    window_tokens: int | None = option(
        None, "The window for long texts. With watch, it is fitted to the data's lengths.", 16, 2**20
    )
    target_fpr: float | None = option(
        None,
        "Fit a threshold with this false-positive rate for the watched label, or each of many.",
        1e-6,
        0.5,
    )
    review_rate: float | None = option(
        None,
        "The share of honest texts that may be sent to review, or 0 for no review rule. "
        f"By default {DEFAULT_REVIEW_RATE}, if there are enough rows to fit that.",
        0,
        0.5,
    )

    holdout: int = option(
        1000, "Rows kept from training, for measuring: at most a fifth of each class.", 2, 100_000
    )
    attack_samples: int | None = option(
        None,
        "Held-out texts to attack before and after: 100, or fewer under a short budget.",
        0,
        100_000,
    )
    max_clean_drop: float = option(
        1.5, "Points of clean accuracy beyond which the plugin is marked failed.", 0, 100
    )
    min_fixed: float = option(
        50.0, "The percentage of held-out evasions that it must get right, or be marked failed.", 0, 100
    )
    min_caught: float = option(
        90.0,
        "Texts that wear a learned trick must be caught at least this often, as a percentage of how often "
        "the same texts are caught undisguised.",
        0,
        100,
    )
    max_flagged: float = option(
        5.0, "The percentage of honest texts that may be flagged when they wear a learned trick.", 0, 100
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method.strip().lower())
        self._check_method()
        check_options(self)
        if self.repairs is not None:
            repairs = [choose("repair", name, (*REPAIRS, "none")) for name in self.repairs]
            object.__setattr__(self, "repairs", tuple(name for name in REPAIRS if name in repairs))
        object.__setattr__(self, "language", chosen(self.language))
        if self.review_rate and self.repairs == ():
            raise InputError(
                "A review rule needs the guard's doubts. Keep some repairs, or give no review rate."
            )
        if self.method != "none" and not any(self.shape.values()):
            raise InputError(
                "With no tokens, prefixes or rank there is nothing to train. Use the method none."
            )
        if self.method == "frat" and self.rank:
            raise InputError(
                "frat trains no adapters. Use another method, or give no rank and no earlier plugin."
            )
        if self.interval > 1 and not self.history:
            raise InputError("An interval reuses earlier perturbations, so it needs the history.")

    def _check_method(self) -> None:
        if self.method in set(WEIGHTS_METHODS) - set(PLUGIN_METHODS):
            raise InputError(
                f"The method {self.method} makes no plugin. It needs `plugat train --weights all`."
            )
        choose("method", self.method, PLUGIN_METHODS)

    @property
    def shape(self) -> dict[str, int]:
        """The module's tokens, prefixes and rank."""
        usual = EDIT_SHAPE if self.method == "edit" else PAPER_SHAPE
        return {
            name: size if getattr(self, name) is None else getattr(self, name) for name, size in usual.items()
        }

    def check(self, task: "Task") -> None:
        """Refuse what does not fit a model's labels."""
        if self.watched(task) is None and self.target_fpr is not None and task.kind == "single_label":
            raise InputError(
                f"A target false-positive rate needs a label to watch: one of {', '.join(task.labels)}."
            )

    def watched(self, task: "Task") -> int | None:
        return None if self.watch is None else task.index(self.watch)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()
        }


def _instead(name: str, default: T) -> T:
    """Recipe's option, with another default."""
    return field(default=default, metadata=Recipe.__dataclass_fields__[name].metadata)


# What applies when all weights are trained. Recipe's other options are a plugin's.
WEIGHTS_OPTIONS = (
    "method", "preset", "epochs", "minutes", "seed", "batch_size", "learning_rate", "dropout", "epsilon",
    "noise", "ascent_steps", "ascent_rate", "history", "interval", "flood_level", "holdout", "max_clean_drop",
    "weight_decay",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class WeightsRecipe(Recipe):
    """How all of a model's weights are trained. With the method fat, the defaults are its paper's."""

    method: str = _instead("method", "plain")
    batch_size: int = _instead("batch_size", 16)
    learning_rate: float = _instead("learning_rate", 2e-5)
    weight_decay: float = _instead("weight_decay", 1e-6)
    dropout: float = _instead("dropout", 0.1)
    epsilon: float = _instead("epsilon", 0.2)
    noise: float = _instead("noise", 0.05)
    ascent_steps: int = _instead("ascent_steps", 3)
    ascent_rate: float = _instead("ascent_rate", 0.1)

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            if each.name not in WEIGHTS_OPTIONS and getattr(self, each.name) != each.default:
                raise InputError(f"{each.name} is for a plugin, not for training all weights.")
        super().__post_init__()

    def _check_method(self) -> None:
        if self.method not in WEIGHTS_METHODS:
            raise InputError(
                f"There is no method {self.method[:40]!r} for all weights. "
                f"Choose from: {', '.join(WEIGHTS_METHODS)}."
            )
