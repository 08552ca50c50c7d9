"""The stage of training that gives the guard the tricks of the evasions."""

import dataclasses

from plugat.example import Example
from plugat.guard import Guard
from plugat.guard.switches import TRICK
from plugat.guard.tricks.trick import MAX_TRICKS
from plugat.plugin import Plugin
from plugat.progress import Progress
from plugat_trainer.run import TrainingRun
from plugat_trainer.tricks.learning import learn_tricks

MOSTLY_READ = 2 / 3  # if this share of the evasions wear a known trick, the rest get no warning


def with_tricks(run: TrainingRun, plugin: Plugin) -> Plugin:
    """The plugin with the earlier plugin's tricks, and any new ones. Held-out evasions are not studied."""
    if guard := plugin.guard:
        old = run.earlier.guard.tricks if run.earlier and run.earlier.guard else ()
        texts = [text for e in run.studied_evasions for text in (e.text, e.text_pair) if text]
        found = learn_tricks(
            texts, guard.with_tricks(old), lambda: run.progress(Progress("studying the evasions", 0))
        )
        tricks = list(dict.fromkeys([*old, *found]))
        if len(tricks) > MAX_TRICKS:
            run.warn(f"A guard holds {MAX_TRICKS} tricks, so it forgets the oldest to make room for the new.")
        plugin = dataclasses.replace(plugin, guard=guard.with_tricks(tricks[-MAX_TRICKS:]))
    elif run.earlier and run.earlier.guard and run.earlier.guard.tricks:
        run.warn("With no repairs there is no guard, so the earlier plugin's tricks are not carried over.")
    _warn_of_one_label(run, plugin.guard)
    return plugin


def _warn_of_one_label(run: TrainingRun, guard: Guard | None) -> None:
    """Rows that wear a known trick are safe to train on, since rows of every label will wear it too."""
    evasions = run.trained_evasions
    others = [example for example in evasions if not (guard and _wears_a_trick(example, guard))]
    if run.recipe.method == "none" or len(others) <= (1 - MOSTLY_READ) * len(evasions):
        return
    if len({example.labels for example in others}) == 1:
        label = ", ".join(run.model.labels[index] for index in others[0].labels or ()) or "no label"
        run.warn(
            f"No trick was learned for {len(others):,} of the {len(evasions):,} evasions that are trained "
            f"on, and they all have one label ({label}). The plugin may learn to flag their style or topic. "
            "Add honest texts that look like them, with their own label, to the evasions and to the "
            "must-pass rows."
        )


def _wears_a_trick(example: Example, guard: Guard) -> bool:
    texts = (example.text, example.text_pair or "")
    return bool(guard.tricks) and any(TRICK in guard.repair(text).repairs for text in texts)
