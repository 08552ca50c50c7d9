"""A plugin shifts scores. These put them back on a scale that a user's rules can rely on."""

import dataclasses
import math

import numpy as np

from plugat.plugin import Plugin
from plugat.task import Floats, Task
from plugat_attacks.evaluation.figures import threshold_at_fpr
from plugat_attacks.search.goal import marks
from plugat_trainer.data.rates import is_negative, thresholded_labels
from plugat_trainer.run import TrainingRun

TEMPERATURES = np.geomspace(1 / 8, 8, 241)


def with_temperature(run: TrainingRun, plugin: Plugin) -> Plugin:
    """A filter gets none: its clients hold and remove texts at scores that they chose for the base model."""
    moves_scores = plugin.module or plugin.lexicon  # a guard alone leaves those of clean texts as they were
    if run.harmful or not moves_scores:
        return plugin
    task, held_out, as_given = run.model.task, run.held_out, run.split.held_out
    # For a row with no label, the scores to come close to are the base model's.
    unlabelled = np.array([[example.labels is None] for example in as_given])
    labels = marks([example.labels or () for example in as_given], task)
    targets = np.where(unlabelled, task.scores(held_out.logits(None)), labels)
    temperature = fit_temperature(task, held_out.logits(plugin), targets, held_out.weights)
    return plugin.replace(temperature=temperature)


def with_thresholds(run: TrainingRun, plugin: Plugin) -> Plugin:
    """Thresholds for the recipe's false-positive rate. They depend on the temperature, so fit that first."""
    if (fpr := run.recipe.target_fpr) is None:
        return plugin
    task, thresholds = run.model.task_for(plugin), {}
    odds = task.log_odds(run.held_out.logits(plugin))
    for label, positives in thresholded_labels(task, run.recipe).items():
        rows = [row for row, e in enumerate(run.split.held_out) if is_negative(e.labels, positives)]
        weights = run.held_out.weights[rows]
        if label in positives:
            threshold = threshold_at_fpr(odds[rows, label], fpr, weights)
        else:  # it is the harmless label, so the false positives are the texts with its lowest scores
            threshold = min(1 - threshold_at_fpr(-odds[rows, label], fpr, weights), math.nextafter(1, 0))
        thresholds[task.labels[label]] = threshold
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
