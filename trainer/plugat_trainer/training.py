"""From a data file to a measured plugin, in stages. Each stage takes the run and the plugin so far."""

import dataclasses
import functools
import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from plugat.classifier import Classifier
from plugat.data import Columns
from plugat.errors import InputError
from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.baselines.catalogue import ALL_METHODS
from plugat_trainer.data.reading import Data
from plugat_trainer.filters.corpus import Corpus, Teacher
from plugat_trainer.filters.holding import study, with_spans_and_review
from plugat_trainer.filters.steady import SteadyExamples
from plugat_trainer.filters.strength import with_steady_module
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit, seeded
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.measuring.calibration import with_temperature, with_thresholds
from plugat_trainer.measuring.comparison import compare_with_live
from plugat_trainer.measuring.figures import measure
from plugat_trainer.measuring.gate import failures
from plugat_trainer.measuring.strength import with_module, without_harmful_transfer
from plugat_trainer.measuring.tricks import new_tricks
from plugat_trainer.methods.catalogue import MethodSetup
from plugat_trainer.metrics import ReviewFit, StrengthChoice, TrainingFigures
from plugat_trainer.parts.assembly import assemble, complete_recipe, recipe_without_data
from plugat_trainer.recipe import CHECKPOINT_SECONDS, FILTER_REVIEW_RATE, Recipe, WeightsRecipe
from plugat_trainer.review.fitting import with_review
from plugat_trainer.run import TrainingRun, open_run
from plugat_trainer.tricks.teaching import with_tricks


def train(
    model: Classifier,
    data: Data | None = None,
    *,
    recipe: Recipe | None = None,
    columns: Columns | None = None,
    synonyms: Synonyms | None = None,
    evasions: Data | None = None,
    must_pass: Data | None = None,
    start_from: Plugin | None = None,
    live: Plugin | None = None,
    earlier_evasions: Data | None = None,
    checkpoints: str | Path | None = None,
    checkpoint_every_s: float | None = None,
    progress: OnProgress = ignore_progress,
    clock: Callable[[], float] = time.monotonic,
) -> Plugin:
    """Train a plugin, and measure it on rows that training never saw. The model is left as it was.

    With no `data` there is no module, and a filter is measured on texts that ship with plugat.
    Check `plugin.manifest.failed`: a plugin that fails its gate is returned, but marked, with the reasons in
    `metrics["failures"]`. `must_pass` are labelled rows that it has to get right. They are not trained on.
    A disguise that the `evasions` share is taught to the guard, and described in `metrics["tricks"]`.
    With `checkpoints`, a folder, the same call made again resumes. `start_from` is an earlier plugin to
    continue: its guard, lexicon and harmful labels stay unless the recipe or `synonyms` give new ones.
    The gate compares the result with `live`, the plugin that it will replace, which by default is
    `start_from`. `earlier_evasions` are those that `live` was trained on. They are used only to compare.
    `clock` gives the seconds that the recipe's minutes are counted in.
    """
    recipe = recipe or Recipe()
    if isinstance(recipe, WeightsRecipe):
        raise InputError("A WeightsRecipe is for finetune. A plugin is trained with a Recipe.")
    if data is None:
        recipe = recipe_without_data(recipe, start_from, has_synonyms=synonyms is not None)
    if live is None and start_from and not start_from.manifest.transferred_from:
        live = start_from

    with open_run(
        model,
        data,
        evasions=evasions,
        must_pass=must_pass,
        columns=columns,
        recipe=complete_recipe(recipe, model, start_from),
        synonyms=synonyms,
        earlier=start_from,
        live=live,
        earlier_evasions=earlier_evasions,
        progress=progress,
    ) as run:
        if recipe.method is None and not model.runs_modules:
            run.warn(
                f"{model.name!r} runs in transformers, so the plugin gets a guard and review but no module. "
                "Only the module needs plugat's own encoder."
            )
        return run_stages(run, checkpoints, checkpoint_every_s, clock)


def run_stages(
    run: TrainingRun,
    checkpoints: str | Path | None,
    checkpoint_every_s: float | None,
    clock: Callable[[], float],
) -> Plugin:
    run.progress(Progress("building the guard and lexicon", 0))
    synonyms = run.synonyms if run.has_own_synonyms else None
    plugin = assemble(run.model, run.split, recipe=run.recipe, synonyms=synonyms, earlier=run.earlier)
    plugin = with_tricks(run, plugin)
    if new_tricks(run, plugin) and not (run.recipe.preset or run.recipe.epochs or run.recipe.minutes):
        # The guard does most of this work. The manifest's recipe stays as given, for a later refit.
        run = dataclasses.replace(run, recipe=dataclasses.replace(run.recipe, preset="fix"))
    plugin = without_harmful_transfer(run, plugin)
    studied = functools.cache(functools.partial(study, run, plugin))  # only a filter's stages need it
    training = strength = None
    if run.recipe.method != "none":
        plugin, training, strength = _with_trained_module(
            run, plugin, studied, checkpoints, checkpoint_every_s, clock
        )
    plugin = with_temperature(run, plugin)
    plugin = with_thresholds(run, plugin)
    review: ReviewFit | None = None
    if not run.harmful:
        plugin, review = with_review(run, plugin)
    elif rate := FILTER_REVIEW_RATE if run.recipe.review_rate is None else run.recipe.review_rate:
        plugin, review = with_spans_and_review(run, plugin, studied()[1], rate=rate)
    metrics = measure(run, plugin, review=review, training=training, strength=strength)
    metrics = dataclasses.replace(metrics, live=compare_with_live(run, plugin))
    metrics = dataclasses.replace(metrics, failures=failures(run, metrics))
    return plugin.replace(metrics=metrics.to_dict(), failed=bool(metrics.failures))


def _with_trained_module(
    run: TrainingRun,
    plugin: Plugin,
    studied: Callable[[], tuple[Teacher, Corpus]],
    checkpoints: str | Path | None,
    checkpoint_every_s: float | None,
    clock: Callable[[], float],
) -> tuple[Plugin, TrainingFigures, StrengthChoice]:
    """A filter's module learns from steady examples, unless the rows themselves are what is to be learned."""
    has_pairs = any(each.text_pair for each in run.held_out.examples)
    method = run.recipe.method
    learns_rows = has_pairs or method == "edit" or (method != "steady" and bool(run.trained_evasions))
    if not run.harmful or learns_rows:
        module, training = _train_module(run, plugin, None, checkpoints, checkpoint_every_s, clock)
        plugin, strength = with_module(run, plugin, module)
    else:
        examples = SteadyExamples(*studied(), corrected=run.trained_evasions)
        module, training = _train_module(run, plugin, examples, checkpoints, checkpoint_every_s, clock)
        plugin, strength = with_steady_module(run, plugin, module, *studied())
    return _with_attacks_seen(run, plugin) if strength.chosen else plugin, training, strength


def _train_module(
    run: TrainingRun,
    plugin: Plugin,
    examples: SteadyExamples | None,
    folder: str | Path | None,
    checkpoint_every_s: float | None,
    clock: Callable[[], float],
) -> tuple[Module, TrainingFigures]:
    """Train a module on top of the plugin's guard and lexicon, starting from its own module if it has one."""
    model, recipe = run.model, run.recipe
    assert recipe.method is not None
    method = ALL_METHODS[recipe.method]
    if examples and not (recipe.epochs or recipe.minutes):
        steps = examples.steps(recipe.preset or ("full" if model.device.type == "cuda" else "quick"))
        recipe = dataclasses.replace(recipe, epochs=steps / math.ceil(len(run.split) / recipe.batch_size))
    with seeded(model, recipe.seed):
        parameters = ModuleParameters(model, **recipe.shape, dropout=recipe.dropout, earlier=plugin.module)
    inputs = [run.examples.digest, repr(run.trained_evasions), run.synonyms.digest, model.precision]
    with tempfile.TemporaryDirectory() as scratch:
        checkpoints = Checkpoints(
            Path(folder or scratch),
            inputs=json.dumps(inputs).encode() + plugin.to_bytes(),
            every_s=CHECKPOINT_SECONDS["plugin"] if checkpoint_every_s is None else checkpoint_every_s,
        )
        figures = fit(
            parameters,
            method,
            MethodSetup(
                model,
                plugin,
                recipe,
                checkpoints.history_file,
                run.synonyms,
                examples.draw if examples else None,
            ),
            run.split,
            checkpoints=checkpoints,
            progress=run.progress,
            clock=clock,
        )
    return parameters().map(lambda tensor: tensor.detach().cpu()), figures


def _with_attacks_seen(run: TrainingRun, plugin: Plugin) -> Plugin:
    """Record the kinds of edit that the module was trained on, so that a report can name them."""
    seen = {*plugin.manifest.attacks_seen, *(["evasions"] if run.trained_evasions else [])}
    if run.recipe.method == "edit":
        seen |= {"typos", f"synonyms:{run.synonyms.digest}"}
    return plugin.replace(attacks_seen=tuple(sorted(seen)))
