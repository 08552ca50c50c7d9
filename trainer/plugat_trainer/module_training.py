"""The stage of training that makes the module."""

import dataclasses
import json

from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat_trainer.filters.steady import SteadyExamples, steady_steps
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit, seeded, steps_for
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.measuring.strength import weakened
from plugat_trainer.recipe import CHECKPOINT_SECONDS
from plugat_trainer.run import TrainingRun

FEWEST_ADAPTED = 3  # layers


def module_steps(run: TrainingRun) -> int:
    """Without a limit of time."""
    if run.is_steady and not run.recipe.epochs:
        return steady_steps(run.model, run.preset)
    return steps_for(run.split, run.recipe, run.preset)


def train_module(run: TrainingRun, plugin: Plugin, lessons: SteadyExamples | None) -> Module:
    """Train a module on top of the plugin's guard and lexicon, starting from its own module if it has one."""
    model, recipe = run.model, run.recipe
    # What dilutes a payload is how the upper layers weigh the tokens, and they cost half as much to train.
    layers = model.base.layers
    first_layer = max(0, min(layers // 2, layers - FEWEST_ADAPTED)) if lessons else 0
    with seeded(model, recipe.seed):
        parameters = ModuleParameters(
            model, **recipe.shape, first_adapted=first_layer, dropout=recipe.dropout, earlier=plugin.module
        )
    taught = repr([run.trained_evasions, run.trained_false_alarms])
    inputs = json.dumps([run.examples.digest, taught, run.synonyms.digest, model.precision]).encode()
    every_s = CHECKPOINT_SECONDS["plugin"] if run.checkpoint_every_s is None else run.checkpoint_every_s
    run.metrics["training"] = fit(
        parameters,
        model,
        plugin,
        run.split,
        recipe=recipe,
        steps=module_steps(run),
        seconds=run.schedule.seconds_for_stage,
        checkpoints=Checkpoints(run.checkpoints, inputs=inputs + plugin.to_bytes(), every_s=every_s),
        progress=run.progress,
        clock=run.schedule.clock,
        synonyms=run.synonyms,
        draw=lessons.draw if lessons else None,
    )
    return parameters.forward().map(lambda tensor: tensor.detach().cpu())


def at_strength(run: TrainingRun, plugin: Plugin, trained: Module, strength: float) -> Plugin:
    """The plugin with so much of the module. It records the kinds of edit, so that a report can name them."""
    if strength == 0:
        return plugin
    seen = {*plugin.manifest.attacks_seen, *(["evasions"] if run.trained_evasions else [])}
    if run.recipe.method == "edit":
        seen |= {"typos", f"synonyms:{run.synonyms.digest}"}
    module = weakened(trained, strength, earlier=plugin.module)
    return dataclasses.replace(plugin, module=module).replace(attacks_seen=tuple(sorted(seen)))
