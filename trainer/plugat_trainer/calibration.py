"""A plugin shifts scores. These put them back on a scale that a user's rules can rely on."""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from plugat.errors import DataError
from plugat.task import Floats, Task

TEMPERATURES = np.geomspace(1 / 8, 8, 241)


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

    return round(min(TEMPERATURES.tolist(), key=loss), 4)


def fit_threshold(
    task: Task, logits: Floats, *, label: int, negative: NDArray[np.bool_], fpr: float
) -> float:
    """The score that a new text without the label passes with probability at most `fpr`.

    A new text beats the k-th highest of n like it with probability k / (n + 1).
    """
    require_negatives(int(negative.sum()), label=task.labels[label], fpr=fpr)
    odds = np.sort(task.log_odds(logits[negative])[:, label])
    cut = (
        odds[-math.floor(fpr * (len(odds) + 1) + 1e-9)] + 1e-3
    )  # clear of that text, whatever its batch rounds to
    return float(1 / (1 + np.exp(-np.clip(cut, -30, 30))))


def require_negatives(count: int, *, label: str, fpr: float) -> None:
    if count < (needed := math.ceil(1 / fpr - 1 - 1e-9)):
        raise DataError(
            f"A false-positive rate of {fpr:g} needs {needed:,} held-out texts that are not {label}, but there "
            f"are {count:,} (at most a fifth of the data is held out). Add data, or raise the rate."
        )
