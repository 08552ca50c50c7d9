"""A plugin shifts scores. These put them back on a scale that a user's rules can rely on."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from plugat.classifier import Classifier
from plugat.errors import DataError
from plugat.example import Example
from plugat.plugin.file import Plugin
from plugat.task import Floats, Task
from plugat_attacks.search.goal import marks
from plugat_trainer.data.dataset import Dataset
from plugat_trainer.recipe import Recipe

TEMPERATURES = np.geomspace(1 / 8, 8, 241)
# Enough texts that five of them pass a threshold, and so fix it.
FALSE_POSITIVES_HELD_OUT = 5


def calibrate(
    model: Classifier,
    plugin: Plugin,
    dataset: Dataset,
    *,
    base_logits: Floats,
    logits: Floats,
    recipe: Recipe,
) -> Plugin:
    """The plugin with its temperature and thresholds. Both logits are those of the held-out texts."""
    if plugin.module or plugin.lexicon:  # a guard alone leaves the scores of clean texts as they were
        # With no label to be right about, the scale to keep is the base model's.
        unlabelled = np.array([[example.labels is None] for example in dataset.held_out])
        given = marks([example.labels or () for example in dataset.held_out], model.task)
        targets = np.where(unlabelled, model.task.scores(base_logits), given)
        plugin = plugin.replace(temperature=fit_temperature(model.task, logits, targets, dataset.weights))
    if recipe.target_fpr is None:
        return plugin
    task, thresholds = model.task_for(plugin), {}
    for label in _thresholded(task, recipe):
        rows = _negatives(dataset.held_out, label)
        thresholds[model.labels[label]] = fit_threshold(
            task, logits[rows], dataset.weights[rows], label=label, fpr=recipe.target_fpr
        )
    return plugin.replace(thresholds=thresholds)


def fit_temperature(task: Task, logits: Floats, targets: Floats, weights: Floats) -> float:
    """The temperature with the least weighted log loss. `targets` is [texts, labels], from 0 to 1."""
    # As in Platt's scaling: with no mistake among n texts, the best temperature would otherwise be zero.
    chance = 0.5 if task.multi_label else 1 / len(task.labels)
    targets = (len(targets) * targets + 2 * chance) / (len(targets) + 2)

    def loss(temperature: float) -> float:
        odds = dataclasses.replace(task, temperature=temperature).log_odds(logits)
        losses = targets * np.logaddexp(0, -odds)
        if task.multi_label:
            losses += (1 - targets) * np.logaddexp(0, odds)
        return float(weights @ losses.sum(axis=1))

    return round(float(min(TEMPERATURES, key=loss)), 4)


def fit_threshold(task: Task, negatives: Floats, weights: Floats, *, label: int, fpr: float) -> float:
    """The score that a new text passes with probability at most `fpr`, from the logits of others like it.

    A new text beats the k-th highest of n with probability k / (n + 1). Each counts by its weight.
    """
    odds = task.log_odds(negatives)[:, label]
    order = np.argsort(-odds)
    k = np.searchsorted(weights[order].cumsum(), fpr * (weights.sum() + weights.mean()) + 1e-9, side="right")
    cut = odds[order[max(k, 1) - 1]] + 1e-3  # clear of that text, whatever its batch rounds to
    return float(1 / (1 + np.exp(-np.clip(cut, -30, 30))))


def negatives_wanted(recipe: Recipe) -> int:
    """How many texts of each class to hold out for a threshold, if there are that many."""
    return math.ceil(FALSE_POSITIVES_HELD_OUT / recipe.target_fpr) if recipe.target_fpr else 0


def require_negatives(task: Task, held_out: Sequence[Example], recipe: Recipe) -> None:
    """Refuse a rate that the held-out texts cannot show, before any time is spent on training."""
    if (fpr := recipe.target_fpr) is None:
        return
    for label in _thresholded(task, recipe):
        count = len(_negatives(held_out, label))
        if count < (needed := math.ceil(1 / fpr - 1 - 1e-9)):
            raise DataError(
                f"A false-positive rate of {fpr:g} needs {needed:,} held-out texts labelled as "
                f"not {task.labels[label]}, but there are {count:,} (at most a fifth of the data is held "
                "out). Add labelled data, or raise the rate."
            )


def _negatives(examples: Sequence[Example], label: int) -> list[int]:
    """Only labelled rows: under the base model's answers, its own false positives would never count."""
    return [row for row, e in enumerate(examples) if e.labels is not None and label not in e.labels]


def _thresholded(task: Task, recipe: Recipe) -> Sequence[int]:
    watched = recipe.watched(task)
    return range(len(task.labels)) if task.multi_label else [1 if watched is None else watched]
