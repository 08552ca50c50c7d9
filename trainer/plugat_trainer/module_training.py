"""The stage of training that makes the module, and chooses how much of it to keep."""

import dataclasses
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat_trainer.baselines.catalogue import ALL_METHODS
from plugat_trainer.filters.corpus import Corpus, Teacher
from plugat_trainer.filters.steady import SteadyExamples, steady_steps
from plugat_trainer.filters.strength import with_steady_module
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit, seeded, steps_in_an_epoch
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.measuring.strength import with_module
from plugat_trainer.methods.catalogue import MethodSetup
from plugat_trainer.metrics import StrengthChoice, TrainingFigures
from plugat_trainer.recipe import CHECKPOINT_SECONDS
from plugat_trainer.run import TrainingRun
from plugat_trainer.schedule import MODULE

FEWEST_ADAPTED = 3  # layers


def is_steady(run: TrainingRun) -> bool:
    """A filter's module learns from steady examples, unless the rows themselves are what is to be learned."""
    method = run.recipe.method
    has_pairs = any(each.text_pair for each in run.held_out.examples)
    learns_rows = has_pairs or method == "edit" or (method != "steady" and bool(run.trained_evasions))
    return bool(run.harmful) and method != "none" and not learns_rows


def with_trained_module(
    run: TrainingRun,
    plugin: Plugin,
    studied: Callable[[], tuple[Teacher, Corpus]],
    checkpoints: str | Path | None,
    checkpoint_every_s: float | None,
) -> tuple[Plugin, TrainingFigures, StrengthChoice]:
    examples = SteadyExamples(*studied(), run.trained_evasions) if is_steady(run) else None
    run.schedule.start(MODULE)
    module, training = _train_module(run, plugin, examples, checkpoints, checkpoint_every_s)
    run.schedule.start("strength")
    if examples:
        plugin, strength = with_steady_module(run, plugin, module, *studied())
    else:
        plugin, strength = with_module(run, plugin, module)
    return _with_attacks_seen(run, plugin) if strength.chosen else plugin, training, strength


def _train_module(
    run: TrainingRun,
    plugin: Plugin,
    examples: SteadyExamples | None,
    folder: str | Path | None,
    checkpoint_every_s: float | None,
) -> tuple[Module, TrainingFigures]:
    """Train a module on top of the plugin's guard and lexicon, starting from its own module if it has one."""
    model, recipe = run.model, run.recipe
    assert recipe.method is not None
    method = ALL_METHODS[recipe.method]
    if recipe.minutes:
        recipe = dataclasses.replace(recipe, minutes=run.schedule.minutes_for_steps)
    elif examples and not recipe.epochs:
        steps = steady_steps(model, run.preset)
        recipe = dataclasses.replace(recipe, epochs=steps / steps_in_an_epoch(run.split, recipe))
    # What dilutes a payload is how the upper layers weigh the tokens, and they cost half as much to train.
    layers = model.base.layers
    first_layer = max(0, min(layers // 2, layers - FEWEST_ADAPTED)) if examples else 0
    with seeded(model, recipe.seed):
        parameters = ModuleParameters(
            model, **recipe.shape, first_adapted=first_layer, dropout=recipe.dropout, earlier=plugin.module
        )
    taught = repr([run.trained_evasions, run.trained_false_alarms])
    inputs = [run.examples.digest, taught, run.synonyms.digest, model.precision]
    with tempfile.TemporaryDirectory() as scratch:
        checkpoints = Checkpoints(
            Path(folder or scratch),
            inputs=json.dumps(inputs).encode() + plugin.to_bytes(),
            every_s=CHECKPOINT_SECONDS["plugin"] if checkpoint_every_s is None else checkpoint_every_s,
        )
        draw = examples.draw if examples else None
        figures = fit(
            parameters,
            method,
            MethodSetup(model, plugin, recipe, checkpoints.history_file, run.synonyms, draw),
            run.split,
            checkpoints=checkpoints,
            progress=run.progress,
            clock=run.schedule.clock,
        )
    return parameters().map(lambda tensor: tensor.detach().cpu()), figures


def _with_attacks_seen(run: TrainingRun, plugin: Plugin) -> Plugin:
    """Record the kinds of edit that the module was trained on, so that a report can name them."""
    seen = {*plugin.manifest.attacks_seen, *(["evasions"] if run.trained_evasions else [])}
    if run.recipe.method == "edit":
        seen |= {"typos", f"synonyms:{run.synonyms.digest}"}
    return plugin.replace(attacks_seen=tuple(sorted(seen)))
