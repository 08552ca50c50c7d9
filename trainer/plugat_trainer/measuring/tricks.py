"""Both sides of each learned trick, on held-out rows that are made to wear it."""

from collections import Counter
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from plugat.example import Example
from plugat.guard.tricks.trick import Trick
from plugat.plugin import Plugin
from plugat.task import Floats
from plugat_trainer.data.disguises import wearing
from plugat_trainer.data.held_out import score
from plugat_trainer.metrics import DisguisedRate, TrickFigures
from plugat_trainer.run import TrainingRun
from plugat_trainer.tricks.description import describe

MAX_TEXTS = 200  # on each side of each trick
_STAGE = "held-out texts in disguise"


@dataclass(frozen=True)
class _Sample:
    labels: set[int]  # those that evaders hide
    rows: list[int]  # among the held-out rows
    has_label: NDArray[np.bool_]

    def wearing(self, run: TrainingRun, trick: Trick) -> list[Example]:
        rng = Random(f"{run.recipe.seed} held out")
        return [wearing(run.held_out.examples[row], trick, rng) for row in self.rows]

    def given(self, run: TrainingRun, plugin: Plugin | None, logits: Floats) -> NDArray[np.bool_]:
        answers = run.model.task_for(plugin).decide(logits)
        return np.array([not self.labels.isdisjoint(labels) for labels in answers])


def tricks_of(plugin: Plugin | None) -> tuple[Trick, ...]:
    return plugin.guard.tricks if plugin and plugin.guard else ()


def new_tricks(run: TrainingRun, plugin: Plugin) -> list[Trick]:
    return [trick for trick in tricks_of(plugin) if trick not in tricks_of(run.earlier)]


def trick_figures(run: TrainingRun, plugin: Plugin) -> list[TrickFigures] | None:
    if not (tricks := tricks_of(plugin)):
        return None
    sample, figures = _sample(run), []
    label = run.model.labels[min(sample.labels)] if len(sample.labels) == 1 else "harmful"
    undisguised = sample.given(run, plugin, run.held_out.logits(plugin)[sample.rows])
    for trick in tricks:
        examples = sample.wearing(run, trick)
        before, after = (
            sample.given(run, each, score(run.model, each, examples, _STAGE, run.progress))
            for each in (None, plugin)
        )
        given = np.stack([before, after, undisguised])
        caught, flagged = (
            DisguisedRate(int(side.sum()), *given[:, side].mean(axis=1).tolist()) if side.any() else None
            for side in (sample.has_label, ~sample.has_label)
        )
        is_new = trick in new_tricks(run, plugin)
        figures.append(TrickFigures(describe(trick), is_new, label, caught, flagged))
    return figures


def disguised_accuracy(run: TrainingRun, plugin: Plugin) -> float | None:
    """Under the newest trick, with both sides counting equally."""
    if not (tricks := tricks_of(plugin)):
        return None
    right, has_label = right_in_disguise(run, plugin, tricks[-1])
    return float(np.mean([right[side].mean() for side in (has_label, ~has_label) if side.any()]))


def right_in_disguise(
    run: TrainingRun, plugin: Plugin, trick: Trick
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For a sample of held-out texts that wear the trick: which are right, and which have a hidden label."""
    sample = _sample(run)
    logits = score(run.model, plugin, sample.wearing(run, trick), _STAGE, run.progress)
    return sample.given(run, plugin, logits) == sample.has_label, sample.has_label


def _sample(run: TrainingRun) -> _Sample:
    labels = set(run.harmful or [_hidden_label(run)])
    has_label = np.array(
        [not labels.isdisjoint(example.labels or ()) for example in run.held_out.examples], bool
    )
    # The held-out rows are in order of class, and the honest side may have many classes.
    order = np.random.default_rng(run.recipe.seed).permutation(len(has_label))
    rows = np.concatenate([order[side[order]][:MAX_TEXTS] for side in (has_label, ~has_label)])
    return _Sample(labels, rows.tolist(), has_label[rows])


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
