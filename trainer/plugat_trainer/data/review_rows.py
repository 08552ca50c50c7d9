"""The held-out texts that a review rate needs."""

import math

from plugat.errors import DataError
from plugat.example import LabelCounts
from plugat.task import Task
from plugat_attacks.report.statistics import draws_needed
from plugat_trainer.recipe import DEFAULT_REVIEW_RATE, Recipe

REVIEWED_HELD_OUT = 3  # unless the user asks for a rate, it takes enough texts that this many are sent


def chosen_rate(recipe: Recipe, texts: int) -> tuple[float | None, str | None]:
    """The rate to fit, given so many held-out texts that could be reviewed. Or None, and the reason."""
    rate = recipe.review_rate or DEFAULT_REVIEW_RATE
    needed = draws_needed(rate) if recipe.review_rate else math.ceil(REVIEWED_HELD_OUT / rate)
    if texts >= needed:
        return rate, None
    return None, (
        f"a rate of {100 * rate:g}% needs {needed:,} held-out texts, but there "
        f"are {texts:,} (at most a fifth of the data is held out). Add rows, which need no labels, or give a "
        "higher review rate"
    )


def require_review_rows(task: Task, held_out: LabelCounts, recipe: Recipe) -> None:
    """Refuse a rate that the user asked for and the held-out texts cannot show, before any training."""
    if recipe.harmful(task):  # a filter's rule is also fitted on texts that ship with plugat
        return
    if recipe.review_rate and (why_not := chosen_rate(recipe, sum(held_out.values()))[1]):
        raise DataError(f"No review rule can be fitted: {why_not}.")
