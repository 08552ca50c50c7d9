"""A new plugin beside the live one, so that the gate can tell if it undoes an earlier fix."""

import math

import numpy as np

from plugat.plugin import Plugin
from plugat_trainer.data.held_out import correct
from plugat_trainer.measuring.false_alarms import are_stopped
from plugat_trainer.measuring.figures import MAX_EVASIONS_SCORED, clean_accuracies, evasions_stopped
from plugat_trainer.measuring.tricks import right_in_disguise, tricks_of
from plugat_trainer.metrics import Accuracy
from plugat_trainer.run import TrainingRun


def compare_with_live(run: TrainingRun, plugin: Plugin) -> dict[str, Accuracy] | None:
    """Accuracies by name. `before` is the live plugin's."""
    if (live := run.live_on_this_model) is None:
        return None
    both, right = (live, plugin), {}
    evasions = run.studied_evasions + run.held_out_evasions
    for name, examples in {"earlier evasions": run.earlier_evasions, "all evasions": evasions}.items():
        if examples:
            sample = examples[:: math.ceil(len(examples) / MAX_EVASIONS_SCORED)]
            right[name] = [evasions_stopped(run, each, sample) for each in both]
    if alarms := run.earlier_false_alarms[-MAX_EVASIONS_SCORED:]:
        right["earlier false alarms"] = [~are_stopped(run, each, alarms) for each in both]
    for number, trick in enumerate(tricks_of(live), 1):
        if run.held_out.examples and trick not in tricks_of(plugin):  # the gate checks the others anyway
            right[f"texts in its trick {number}"] = [right_in_disguise(run, each, trick)[0] for each in both]
    fixes = {name: Accuracy(len(own[0]), *np.mean(own, axis=1).tolist()) for name, own in right.items()}
    if run.harmful or not run.held_out.examples:  # a filter's own figures have the live plugin's in them
        return fixes or None
    return _clean(run, both) | fixes


def _clean(run: TrainingRun, both: tuple[Plugin, Plugin]) -> dict[str, Accuracy]:
    model, held_out = run.model, run.held_out
    # A threshold trades accuracy for the rate that the user asked for, so then neither is judged with one.
    tasks = [model.task if run.recipe.target_fpr else model.task_for(each) for each in both]
    before, after = (
        correct(task, held_out.logits(each), held_out.examples)
        for task, each in zip(tasks, both, strict=True)
    )
    clean, balanced = clean_accuracies(held_out.examples, held_out.weights, before=before, after=after)
    return {"clean": clean, "clean, classes equal": balanced}
