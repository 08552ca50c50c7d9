"""Refusing a training that is certain to fail, from no more than how many rows have each set of labels."""

from collections import Counter

from plugat.errors import DataError
from plugat.example import LabelCounts
from plugat.task import Task
from plugat_trainer.data.evasions import label_for_unlabelled, require_few_evasions
from plugat_trainer.data.must_pass import require_few_must_pass
from plugat_trainer.data.rates import negatives_wanted, require_texts_for_rates
from plugat_trainer.data.split import class_of_labels, held_out_sizes, require_enough_texts
from plugat_trainer.recipe import Recipe


def check_training(
    task: Task,
    recipe: Recipe,
    examples: LabelCounts | None,
    evasions: LabelCounts,
    must_pass: LabelCounts | None = None,
) -> None:
    """Raise the error that `train` would. What depends on the texts, such as copies, is left to it."""
    require_few_evasions(evasions.total())
    if evasions[None]:
        label_for_unlabelled(next(iter(recipe.harmful(task)), None), which="An evasion")
    if must_pass:
        require_few_must_pass(must_pass.total())
        if must_pass[None]:
            raise DataError("A must-pass row has no label. Each needs its right one.")
    held_out = Counter() if examples is None else _most_held_out(examples, recipe)
    require_texts_for_rates(task, held_out, recipe)


def _most_held_out(examples: LabelCounts, recipe: Recipe) -> LabelCounts:
    require_enough_texts(examples.total())
    classes: Counter[int] = Counter()
    for labels, count in examples.items():
        classes[class_of_labels(labels)] += count
    sizes = held_out_sizes(list(classes.values()), recipe.holdout, negatives_wanted(recipe))
    held = dict(zip(classes, sizes, strict=True))
    # Which rows of a class are held out depends on their texts, so this is the most for each set of labels.
    return Counter({labels: min(count, held[class_of_labels(labels)]) for labels, count in examples.items()})
