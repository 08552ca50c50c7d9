"""How a plugin is trained, as plain values that a command line, a request or a manifest can carry."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from plugat.errors import InputError
from plugat.guard import REPAIRS
from plugat.guard.language import LANGUAGES, chosen
from plugat.options import check_options, choose, option, value_type

if TYPE_CHECKING:
    from plugat.task import Task

T = TypeVar("T")

PLUGIN_METHODS = ("steady", "edit", "frat", "fat", "none", "plain", "pgd", "freelb", "tavat", "flooding-x")
WEIGHTS_METHODS = ("plain", "fat", "pgd", "freelb", "tavat", "infobert", "flooding-x")
# A module's size, unless the recipe gives one. The papers' methods train PlugAT's own.
ADAPTER_SHAPE = {"tokens": 0, "prefixes": 0, "rank": 32}
PAPER_SHAPE = {"tokens": 5, "prefixes": 35, "rank": 0}
DEFAULT_REVIEW_RATE, FILTER_REVIEW_RATE = 0.02, 0.005
CHECKPOINT_SECONDS = {"plugin": 15, "all": 120}  # by the weights that are trained

RETIRED_OPTIONS = {"window_tokens"}  # the recipes and jobs that earlier releases stored have these
BUDGET_OPTIONS = {"preset", "epochs", "minutes"}
# Every method but "none" reads these. Presets and minutes are not here, since they also limit the measuring.
_LOOP_OPTIONS = {"epochs", "batch_size", "learning_rate", "weight_decay", "dropout"}
_MODULE_OPTIONS = {"tokens", "prefixes", "rank", "strength"}
_ASCENT_OPTIONS = {"epsilon", "noise", "ascent_steps", "ascent_rate"}
_OWN_OPTIONS = {
    "edit": {"edit_share", "stranger_rate"},
    "fat": {"epsilon", "noise", "history", "interval"},
    "flooding-x": {"flood_level"},
    **dict.fromkeys(("frat", "pgd", "freelb", "tavat", "infobert"), _ASCENT_OPTIONS),
}
_METHOD_OPTIONS: set[str] = set().union(*_OWN_OPTIONS.values())
# What applies when all weights are trained. Recipe's other options are a plugin's.
WEIGHTS_OPTIONS = {"method", "seed", "holdout", "max_clean_drop", *BUDGET_OPTIONS, *_LOOP_OPTIONS}
WEIGHTS_OPTIONS |= _METHOD_OPTIONS - _OWN_OPTIONS["edit"]

_steps = partial(option, group="Training steps")
_parts = partial(option, group="The plugin's parts")
_for_method = partial(option, group="For some methods")
_gate = partial(option, group="Measuring, and the gate")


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

    method: str | None = option(
        None,
        f"How the module is trained: {', '.join(PLUGIN_METHODS)}. By default it is steady for a filter, "
        "and edit for another model. It is none (no module) for a model that runs in transformers, and "
        "with neither data nor false alarms.",
    )
    preset: str | None = _steps(
        None,
        "The budget, if neither epochs nor minutes is given: quick (the default on a CPU), full, or fix "
        "(the default when a trick is learned from the evasions).",
        choices=tuple(PRESETS),
    )
    epochs: float | None = _steps(None, "Passes over the data.", 1e-6, 1e6)
    minutes: float | None = option(
        None, "Time for the whole run. Each stage does as much as there is time for.", 1e-4, 1e6
    )
    seed: int = _steps(0, "Fixes every random draw.", 0, 2**32 - 1)
    batch_size: int = _steps(16, "Texts in each step.", 1, 4096)
    learning_rate: float = _steps(1e-3, "AdamW's peak rate.", 1e-9, 10)
    weight_decay: float = _steps(0.01, "AdamW's weight decay. Biases and norms get none.", 0, 1)
    dropout: float = _steps(0.0, "In the model, while training.", 0, 0.9)

    tokens: int | None = _parts(None, "Virtual input tokens: 0 with steady and edit, else 5.", 0, 128)
    prefixes: int | None = _parts(
        None, "Attention prefixes in each layer: 0 with steady and edit, else 35.", 0, 512
    )
    rank: int | None = _parts(None, "Of each adapter: 32 with steady and edit, else 0.", 0, 512)
    strength: float | None = _parts(
        None,
        "The share of the module's training to keep. By default it is chosen on the held-out rows, "
        "and is 0 if the module does not help.",
        0,
        1,
    )
    repairs: tuple[str, ...] | None = _parts(
        None, f"The guard's repairs: none, or some of {', '.join(REPAIRS)}."
    )
    protect: tuple[str, ...] = _parts((), "Words that the guard must leave alone.")
    language: tuple[str, ...] = _parts(
        (),
        f"The languages of the traffic, of {', '.join(LANGUAGES)}. By default they are found from the data.",
    )
    early_exit: bool = _parts(
        False, "For a filter: let a plainly harmless text stop after a few layers. It can lose a flag."
    )
    lexicon: bool = _parts(True, "Build a lexicon from the synonyms, if any are given.")

    edit_share: float = _for_method(0.3, "edit: the largest share of a text's words to replace.", 1e-3, 1)
    stranger_rate: float = _for_method(
        0.3, "edit: the share of texts that get unrelated words in place of synonyms.", 0, 1
    )
    epsilon: float = _for_method(0.1, "ε, the norm of a text's perturbation in embedding space.", 1e-9, 1e6)
    noise: float = _for_method(0.05, "σ or ε₀, the size of its random start.", 0, 1e6)
    ascent_steps: int = _for_method(2, "K, the steps of ascent. fat always takes one.", 1, 100)
    ascent_rate: float = _for_method(0.03, "η, the length of each.", 1e-9, 1e6)
    history: bool = _for_method(True, "fat: start from the direction that the text took last time.")
    interval: int = _for_method(1, "fat: I, the epochs between new perturbations (FAT-I).", 1, 1000)
    flood_level: float | None = _for_method(
        None, "flooding-x: b, from the first step. By default it is found.", 1e-9, 100
    )

    watch: tuple[str, ...] | str | None = option(
        None, "The harmful labels, or none. By default they are found from the names of the model's labels."
    )
    target_fpr: float | None = option(
        None,
        "Fit a threshold with this false-positive rate for the harmful labels. A multi-label model gets "
        "one for each label.",
        1e-6,
        0.5,
    )
    review_rate: float | None = option(
        None,
        "The most of honest traffic that the plugin may hold for review, as a share, or 0 to hold nothing. "
        f"By default {FILTER_REVIEW_RATE} for a filter. Else {DEFAULT_REVIEW_RATE}, given enough rows.",
        0,
        0.5,
    )

    holdout: int = _gate(
        1000, "Rows kept from training, for measuring: at most a fifth of each class.", 2, 100_000
    )
    attack_samples: int | None = _gate(
        None,
        "Held-out texts to attack before and after: 100, or 25 for a filter, or fewer under a short budget.",
        0,
        100_000,
    )
    max_clean_drop: float = _gate(
        1.5,
        "The gate fails if more points of clean accuracy than this are lost. For a filter: if it stops this "
        "many points more of any honest texts, or fewer of the harmful ones.",
        0,
        100,
    )
    min_fixed: float = _gate(
        50.0, "The percentage of held-out evasions that it must get right, or be marked failed.", 0, 100
    )
    min_caught: float = _gate(
        90.0,
        "Texts that wear a learned trick must be caught at least this often, as a percentage of how often "
        "the same texts are caught undisguised.",
        0,
        100,
    )
    max_flagged: float = _gate(
        5.0, "The percentage of honest texts that may be flagged when they wear a learned trick.", 0, 100
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self._known_method())
        check_options(self)
        self.refuse_unread(
            each.name for each in dataclasses.fields(self) if getattr(self, each.name) != each.default
        )
        if [name.strip().lower() for name in self.watch or ()] == ["none"]:
            object.__setattr__(self, "watch", ())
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

    def _known_method(self) -> str | None:
        if self.method is None:
            return None
        if self.method.strip().lower() in set(WEIGHTS_METHODS) - set(PLUGIN_METHODS):
            raise InputError(f"The method {self.method} makes no plugin. It needs `plugat finetune`.")
        return choose("method", self.method, PLUGIN_METHODS)

    def refuse_unread(self, given: Iterable[str]) -> None:
        """Raise an error if the method would ignore one of these options."""
        if unread := _unread_by(self.method).intersection(given):
            name = min(unread)
            readers = [method for method in PLUGIN_METHODS if name not in _unread_by(method)]
            raise InputError(
                f"The method {self.method or 'edit'} does not read {name}. Leave it out, or choose a method "
                f"that does: {', '.join(readers)}."
            )

    @staticmethod
    def read(stored: Mapping[str, Any], **changes: Any) -> "Recipe":
        """The recipe that a manifest or a job holds, with changes.

        A stored option that the method does not read is dropped. A new budget replaces the whole old one.
        """
        stored = {name: value for name, value in stored.items() if name not in RETIRED_OPTIONS}
        kinds = {each.name: value_type(each) for each in dataclasses.fields(Recipe)}
        if unknown := {*stored, *changes} - kinds.keys():
            raise InputError(f"This plugat has no training option {min(unknown)[:40]!r}.")
        for name, value in stored.items():
            if value is not None and not _is_stored_form(value, kinds[name]):
                raise InputError(f"The stored recipe has a malformed {name}.")
        dropped = _unread_by(changes.get("method", stored.get("method")))
        if BUDGET_OPTIONS & changes.keys():
            dropped |= BUDGET_OPTIONS
        kept = {name: value for name, value in stored.items() if value is not None and name not in dropped}
        return Recipe(**kept | changes)

    @property
    def shape(self) -> dict[str, int]:
        """The module's tokens, prefixes and rank."""
        usual = ADAPTER_SHAPE if self.method in (None, "steady", "edit") else PAPER_SHAPE
        return {
            name: size if getattr(self, name) is None else getattr(self, name) for name, size in usual.items()
        }

    def preset_for(self, *, on_gpu: bool) -> str:
        return self.preset or ("full" if on_gpu else "quick")

    def harmful(self, task: "Task") -> tuple[int, ...]:
        """The indices of the harmful labels."""
        if self.watch is None:
            from plugat.harmful import harmful_by_default  # here, since `plugat --help` needs no numpy

            return harmful_by_default(task)
        labels = tuple(dict.fromkeys(map(task.index, self.watch)))
        if len(labels) == len(task.labels) and not task.multi_label:
            raise InputError("Every text gets one of the watched labels. Leave out the harmless label.")
        return labels

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()
        }


def _unread_by(method: str | None) -> set[str]:
    method = (method or "edit").strip().lower()
    unread = _METHOD_OPTIONS - _OWN_OPTIONS.get(method, set())
    return unread | _LOOP_OPTIONS | _MODULE_OPTIONS if method == "none" else unread


def _is_stored_form(value: object, kind: type) -> bool:
    if kind is tuple:  # one name may stand alone
        return isinstance(value, str | list | tuple) and all(isinstance(item, str) for item in value)
    return isinstance(value, (int, float) if kind in (int, float) else kind)


def _instead(name: str, default: T) -> T:
    """Recipe's option, with another default."""
    return field(default=default, metadata=Recipe.__dataclass_fields__[name].metadata)


@dataclass(frozen=True, kw_only=True)
class WeightsRecipe(Recipe):
    """How all of a model's weights are trained. With the method fat, the defaults are its paper's."""

    method: str = option("plain", f"How the weights are trained: {', '.join(WEIGHTS_METHODS)}.")
    learning_rate: float = _instead("learning_rate", 2e-5)
    weight_decay: float = _instead("weight_decay", 1e-6)
    dropout: float = _instead("dropout", 0.1)
    epsilon: float = _instead("epsilon", 0.2)
    ascent_steps: int = _instead("ascent_steps", 3)
    ascent_rate: float = _instead("ascent_rate", 0.1)

    def _known_method(self) -> str:
        return choose("fine-tuning method", self.method, WEIGHTS_METHODS)

    def refuse_unread(self, given: Iterable[str]) -> None:
        names = set(given)
        if others := names - WEIGHTS_OPTIONS:
            raise InputError(f"{min(others)} is for a plugin, not for training all weights.")
        super().refuse_unread(names)
