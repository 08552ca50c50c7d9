"""The held-out texts that a target false-positive rate needs.

A label's negatives are the labelled texts that do not have it.
"""

import math
from collections.abc import Sequence

from plugat.errors import DataError
from plugat.example import Example, LabelCounts
from plugat.task import Task
from plugat_attacks.report.statistics import draws_needed
from plugat_trainer.recipe import Recipe

FALSE_POSITIVES_HELD_OUT = 5  # hold out enough negatives that this many pass the threshold


def thresholded_labels(task: Task, recipe: Recipe) -> Sequence[int]:
    watched = recipe.watched(task)
    return range(len(task.labels)) if task.multi_label else [1 if watched is None else watched]


def negative_rows(examples: Sequence[Example], label: int) -> list[int]:
    return [row for row, example in enumerate(examples) if _is_negative(example.labels, label)]


def _is_negative(labels: tuple[int, ...] | None, label: int) -> bool:
    """Only labelled rows: under the base model's answers, its own false positives would never count."""
    return labels is not None and label not in labels


def negatives_wanted(recipe: Recipe) -> int:
    """How many texts of each class to hold out for a threshold, if there are that many."""
    return math.ceil(FALSE_POSITIVES_HELD_OUT / recipe.target_fpr) if recipe.target_fpr else 0


def require_negatives(task: Task, held_out: LabelCounts, recipe: Recipe) -> None:
    """Refuse a rate that the held-out texts cannot show, before any time is spent on training."""
    if (fpr := recipe.target_fpr) is None:
        return
    for label in thresholded_labels(task, recipe):
        count = sum(rows for labels, rows in held_out.items() if _is_negative(labels, label))
        if count < (needed := draws_needed(fpr)):
            raise DataError(
                f"A false-positive rate of {fpr:g} needs {needed:,} held-out texts labelled as "
                f"not {task.labels[label]}, but there are {count:,} (at most a fifth of the data is held "
                "out). Add labelled data, or raise the rate."
            )
