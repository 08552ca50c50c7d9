"""The held-out texts that it takes to fit a false-positive rate or a review rate."""

import math

from plugat.errors import DataError, InputError
from plugat.example import LabelCounts
from plugat.task import Labels, Task
from plugat_attacks.report.statistics import draws_needed
from plugat_trainer.recipe import DEFAULT_REVIEW_RATE, Recipe

FALSE_POSITIVES_HELD_OUT = 5  # hold out enough negatives that this many pass the threshold
REVIEWED_HELD_OUT = 3  # unless the user asks for a review rate, it takes enough texts that this many are sent


def thresholded_labels(task: Task, recipe: Recipe) -> dict[int, Labels]:
    """Each label that gets a threshold, with the labels whose false positives that threshold limits.

    A head that gives one label a text can have only one threshold. If several of its labels are harmful,
    the threshold is the harmless label's: a text that falls short of it gets a harmful one.
    """
    harmful, labels = recipe.harmful(task), range(len(task.labels))
    if task.multi_label:
        return {label: (label,) for label in labels}
    if len(harmful) == 1:
        return {harmful[0]: harmful}
    if task.kind == "single_logit":
        return {1: (1,)}
    if len(harmless := set(labels) - set(harmful)) == 1:
        return {harmless.pop(): harmful}
    raise InputError(
        f"A target false-positive rate needs a label to watch: one of {', '.join(task.labels)}, "
        "or all of them but one."
    )


def is_negative(labels: Labels | None, positives: Labels) -> bool:
    """Only labelled rows: under the base model's answers, its own false positives would never count."""
    return labels is not None and set(labels).isdisjoint(positives)


def negatives_wanted(recipe: Recipe) -> int:
    """How many texts of each class to hold out for a threshold, if there are that many."""
    return math.ceil(FALSE_POSITIVES_HELD_OUT / recipe.target_fpr) if recipe.target_fpr else 0


def why_too_few_to_review(texts: int, recipe: Recipe) -> str | None:
    """For a model with no harmful label. A filter's rule is also fitted on texts that ship with plugat."""
    rate = recipe.review_rate or DEFAULT_REVIEW_RATE
    needed = draws_needed(rate) if recipe.review_rate else math.ceil(REVIEWED_HELD_OUT / rate)
    if texts >= needed:
        return None
    return (
        f"a rate of {100 * rate:g}% needs {needed:,} held-out texts, but there are {texts:,} (at most a "
        "fifth of the data is held out). Add rows, which need no labels, or give a higher review rate"
    )


def require_texts_for_rates(task: Task, held_out: LabelCounts, recipe: Recipe) -> None:
    """Refuse a rate that the held-out texts cannot show, before any time is spent on training."""
    why_not = why_too_few_to_review(held_out.total(), recipe)
    if recipe.review_rate and why_not and not recipe.harmful(task):
        raise DataError(f"No review rule can be fitted: {why_not}.")
    if (fpr := recipe.target_fpr) is None:
        return
    for positives in thresholded_labels(task, recipe).values():
        count = sum(rows for labels, rows in held_out.items() if is_negative(labels, positives))
        if count < (needed := draws_needed(fpr)):
            raise DataError(
                f"A false-positive rate of {fpr:g} needs {needed:,} held-out texts labelled as not "
                f"{' or '.join(task.labels[label] for label in positives)}, but there are {count:,} (at most "
                "a fifth of the data is held out). Add labelled data, or raise the rate."
            )
