"""Both sides of each learned trick, on held-out rows that are made to wear it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from plugat.guard.tricks.trick import Trick
from plugat.plugin import Plugin
from plugat_trainer.data.disguises import wearing
from plugat_trainer.metrics import Share
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun
from plugat_trainer.tricks.description import describe

MAX_TEXTS = 200  # on each side of each trick
# A model that flags many honest texts as they are may flag this much more of them in disguise.
MORE_FLAGGED = 0.03
ADVICE = "Train a module for longer, or add more evasions."


@dataclass(frozen=True)
class DisguisedRate(Share):
    """The share of held-out texts in a trick that are given a hidden label, or held by a filter."""

    undisguised: float  # the plugin's share for the same texts as they were


class _Sample:
    """Held-out rows that have a label which evaders hide, and as many that do not."""

    def __init__(self, run: TrainingRun) -> None:
        self._run, self.labels = run, set(run.harmful or [_hidden_label(run)])
        examples = run.held_out.examples
        has_label = np.array([not self.labels.isdisjoint(each.labels or ()) for each in examples], bool)
        # The held-out rows are in order of class, and the honest side may have many classes.
        order = np.random.default_rng(run.recipe.seed).permutation(len(has_label))
        rows = np.concatenate([order[side[order]][:MAX_TEXTS] for side in (has_label, ~has_label)])
        self._examples, self.has_label = [examples[row] for row in rows], has_label[rows]

    def given(self, plugin: Plugin | None, trick: Trick | None) -> NDArray[np.bool_]:
        """Which of them are given such a label, or held by a filter, when they wear the trick."""
        run, rng = self._run, Random(f"{self._run.recipe.seed} held out")
        examples = [wearing(each, trick, rng) if trick else each for each in self._examples]
        replies = run.held_out.ask(plugin, examples, "held-out texts in disguise")
        return np.array([run.is_stopped(each) or not self.labels.isdisjoint(each.labels) for each in replies])


def tricks_of(plugin: Plugin | None) -> tuple[Trick, ...]:
    return plugin.guard.tricks if plugin and plugin.guard else ()


def new_tricks(run: TrainingRun, plugin: Plugin) -> list[Trick]:
    return [trick for trick in tricks_of(plugin) if trick not in tricks_of(run.earlier)]


def check_tricks(run: TrainingRun, plugin: Plugin) -> None:
    sample = _Sample(run)
    label = run.model.labels[min(sample.labels)] if len(sample.labels) == 1 else "harmful"
    undisguised = sample.given(plugin, None)
    for number, trick in enumerate(tricks_of(plugin), 1):
        given = np.stack([sample.given(None, trick), sample.given(plugin, trick), undisguised])
        caught, flagged = (
            DisguisedRate(int(side.sum()), *given[:, side].mean(axis=1).tolist()) if side.any() else None
            for side in (sample.has_label, ~sample.has_label)
        )
        about = {"changes": describe(trick), "is_new": trick in new_tricks(run, plugin), "label": label}
        run.metrics.setdefault("tricks", []).append({**about, "caught": caught, "flagged": flagged})
        run.fail(*trick_failures(number, label, caught, flagged, run.recipe))


def trick_failures(
    number: int, label: str, caught: DisguisedRate | None, flagged: DisguisedRate | None, recipe: Recipe
) -> Iterator[str]:
    if caught and 100 * caught.after < recipe.min_caught * caught.undisguised - 1e-9:
        yield (
            f"The fix did not work: it catches {caught.after:.0%} of the {label} texts that wear trick "
            f"{number}, and {caught.undisguised:.0%} of the same texts undisguised. {ADVICE}"
        )
    if flagged and flagged.after > max(recipe.max_flagged / 100, flagged.undisguised + MORE_FLAGGED) + 1e-9:
        yield (
            f"Honest users would pay for the fix: it stops {flagged.after:.1%} of the other "
            f"texts that wear trick {number}, and {flagged.undisguised:.1%} of them undisguised. {ADVICE}"
        )


def disguised_accuracy(run: TrainingRun, plugin: Plugin) -> float:
    """Under the newest trick, with both sides counting equally."""
    sample = _Sample(run)
    right = sample.given(plugin, tricks_of(plugin)[-1]) == sample.has_label
    return float(
        np.mean([right[side].mean() for side in (sample.has_label, ~sample.has_label) if side.any()])
    )


def right_in_disguise(run: TrainingRun, plugin: Plugin, trick: Trick) -> list[bool]:
    sample = _Sample(run)
    return [bool(each) for each in sample.given(plugin, trick) == sample.has_label]


def _hidden_label(run: TrainingRun) -> int:
    """Where no label is harmful: that of most evasions, or the earlier plugin's, or the data's rarest."""
    task = run.model.task
    if counts := Counter(label for example in run.studied_evasions for label in example.labels or ()):
        return counts.most_common(1)[0][0]
    for figures in run.earlier.manifest.metrics.get("tricks", ()) if run.earlier else ():
        if figures["label"] in task.labels:
            return task.labels.index(figures["label"])
    rows = Counter[int]()
    for example, weight in zip(run.held_out.examples, run.held_out.weights, strict=True):
        rows.update(dict.fromkeys(example.labels or (), weight))
    return min(rows, key=rows.__getitem__, default=0)
