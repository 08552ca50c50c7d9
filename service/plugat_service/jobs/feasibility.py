"""Refuse a job that is certain to fail, judging only by how many rows have each set of labels.

The trainer's modules import torch, so they are asked in the API's process, which already has it,
about stand-ins for the rows. What depends on the texts, such as copies, is left to the job.
"""

from collections import Counter

from plugat.errors import DataError
from plugat.example import Example
from plugat.task import Task
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_service.storage.datasets import LabelCounts
from plugat_trainer.recipe import Recipe


def check_training(task: Task, recipe: Recipe, examples: LabelCounts, evasions: LabelCounts) -> None:
    from plugat_trainer.data.evasions import MAX_EVASIONS
    from plugat_trainer.data.split import MAX_HELD_OUT_SHARE, MIN_TEXTS, DataSplit, class_of
    from plugat_trainer.data.thresholds import negatives_wanted, require_negatives

    if evasions.total() > MAX_EVASIONS:
        raise DataError(f"There are over {MAX_EVASIONS:,} evasions. Put the older ones in the training data.")
    if evasions[None] and recipe.watch is None:
        raise DataError("Some evasions have no label. Label them, or name their true label as watch.")

    sizes: Counter[int] = Counter()
    for labels, count in examples.items():
        sizes[class_of(Example("", labels))] += count
    few = [name for name, size in sizes.items() for _ in range(min(size, MIN_TEXTS))]
    # It refuses too few rows, and classes too small to hold one out.
    DataSplit([Example(str(n), (name,)) for n, name in enumerate(few)], holdout=recipe.holdout, seed=0)

    held_out: list[Example] = []  # the most that any split could hold
    for labels, count in examples.items():
        row = Example("", labels)
        share = round(MAX_HELD_OUT_SHARE * sizes[class_of(row)])
        held_out += [row] * min(count, share, negatives_wanted(recipe))
    require_negatives(task, held_out, recipe)


def check_evaluation(task: Task, settings: Settings, examples: LabelCounts) -> None:
    label_sets = [labels for labels in examples if labels is not None]
    if len(label_sets) < len(examples):  # the model will label these rows, and may give any label
        return
    if settings.attacks and not any(Goal.of(Example("", s), task, settings).applies for s in label_sets):
        raise DataError("No row has the from_label, or every row that does has the to_label.")
    if settings.at_fpr and all(task.index(settings.from_label or "") in labels for labels in label_sets):
        raise DataError("at_fpr needs rows that do not have the from_label.")
