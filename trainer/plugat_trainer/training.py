"""From a data file to a measured plugin, in stages. Each stage takes the run and the plugin so far."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path

from plugat.classifier import Classifier
from plugat.data import Columns
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.reading import Data
from plugat_trainer.filters.early_exit import with_early_exit
from plugat_trainer.filters.forgiving import cause_phrases
from plugat_trainer.filters.holding import study, with_spans_and_review
from plugat_trainer.measuring.calibration import with_temperature, with_thresholds
from plugat_trainer.measuring.comparison import compare_with_live
from plugat_trainer.measuring.false_alarms import false_alarm_figures
from plugat_trainer.measuring.figures import measure
from plugat_trainer.measuring.gate import failures
from plugat_trainer.measuring.strength import without_harmful_transfer
from plugat_trainer.measuring.tricks import new_tricks
from plugat_trainer.metrics import ReviewFit
from plugat_trainer.module_training import is_steady, with_trained_module
from plugat_trainer.parts.assembly import assemble, complete_recipe, recipe_without_data
from plugat_trainer.planning import plan
from plugat_trainer.recipe import FILTER_REVIEW_RATE, Recipe, WeightsRecipe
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
    false_alarms: Data | None = None,
    must_pass: Data | None = None,
    start_from: Plugin | None = None,
    live: Plugin | None = None,
    earlier_evasions: Data | None = None,
    earlier_false_alarms: Data | None = None,
    checkpoints: str | Path | None = None,
    checkpoint_every_s: float | None = None,
    progress: OnProgress = ignore_progress,
    clock: Callable[[], float] = time.monotonic,
) -> Plugin:
    """Train a plugin, and measure it on rows that training never saw. The model is left as it was.

    With no `data`, a filter learns from texts that ship with plugat, and is measured on others.
    `false_alarms` are honest texts that a filter flagged. Its module is taught to pass their kind.
    Check `plugin.manifest.failed`: a plugin that fails its gate is returned, but marked, with the reasons in
    `metrics["failures"]`. `must_pass` are labelled rows that it has to get right. They are not trained on.
    A disguise that the `evasions` share is taught to the guard, and described in `metrics["tricks"]`.
    With `checkpoints`, a folder, the same call made again resumes. `start_from` is an earlier plugin to
    continue: its guard, lexicon and harmful labels stay unless the recipe or `synonyms` give new ones.
    The gate compares the result with `live`, the plugin that it will replace, which by default is
    `start_from`. `earlier_evasions` and `earlier_false_alarms` are those that `live` was trained on. They are
    used only to compare.
    `clock` gives the seconds that the recipe's minutes are counted in.
    """
    recipe = recipe or Recipe()
    if isinstance(recipe, WeightsRecipe):
        raise InputError("A WeightsRecipe is for finetune. A plugin is trained with a Recipe.")
    if data is None:
        recipe = recipe_without_data(
            recipe, start_from, has_synonyms=synonyms is not None, forgives=bool(false_alarms)
        )
    if live is None and start_from and not start_from.manifest.transferred_from:
        live = start_from

    with open_run(
        model,
        data,
        evasions=evasions,
        false_alarms=false_alarms,
        must_pass=must_pass,
        columns=columns,
        recipe=complete_recipe(recipe, model, start_from),
        synonyms=synonyms,
        earlier=start_from,
        live=live,
        earlier_evasions=earlier_evasions,
        earlier_false_alarms=earlier_false_alarms,
        progress=progress,
        clock=clock,
    ) as run:
        if recipe.method is None and not model.runs_modules:
            run.warn(
                f"{model.name!r} runs in transformers, so the plugin gets a guard and review but no module. "
                "Only the module needs plugat's own encoder."
            )
        if live and live.early_exit and not recipe.early_exit:
            run.warn(
                "The plugin that it replaces has an early exit, and this one has none."
                " Ask for it again to keep it."
            )
        return run_stages(run, checkpoints, checkpoint_every_s)


def run_stages(
    run: TrainingRun,
    checkpoints: str | Path | None,
    checkpoint_every_s: float | None,
) -> Plugin:
    if run.trained_false_alarms and not (is_steady(run) and run.recipe.method == "steady"):
        raise InputError(
            "False alarms are fixed by a module that learns from steady examples. That needs plugat's own "
            "encoder, single texts, and the default method."
        )
    run.schedule.plan(plan(run))
    run.schedule.start("guard")
    run.progress(Progress("building the guard and lexicon", 0))
    synonyms = run.synonyms if run.has_own_synonyms else None
    plugin = assemble(run.model, run.split, recipe=run.recipe, synonyms=synonyms, earlier=run.earlier)
    plugin = with_tricks(run, plugin)
    if new_tricks(run, plugin) and not (
        run.recipe.preset or run.recipe.epochs or run.recipe.minutes or run.trained_false_alarms
    ):
        # The guard does most of this work. The manifest's recipe stays as given, for a later refit.
        run = dataclasses.replace(run, recipe=dataclasses.replace(run.recipe, preset="fix"))
        run.schedule.plan({name: work for name, work in plan(run).items() if name != "guard"})
    plugin = without_harmful_transfer(run, plugin)
    studied = functools.cache(functools.partial(study, run, plugin))  # only a filter's stages need it
    training = strength = None
    if run.recipe.method != "none":
        plugin, training, strength = with_trained_module(
            run, plugin, studied, checkpoints, checkpoint_every_s
        )
    plugin = with_temperature(run, plugin)
    plugin = with_thresholds(run, plugin)
    review: ReviewFit | None = None
    if not run.harmful:
        run.schedule.start("review")
        plugin, review = with_review(run, plugin)
    elif rate := FILTER_REVIEW_RATE if run.recipe.review_rate is None else run.recipe.review_rate:
        plugin, review = with_spans_and_review(run, plugin, studied()[1], rate=rate)
    early_exit = None
    if run.recipe.early_exit:
        corpus = studied()[1]
        run.schedule.start("early exit")
        plugin, early_exit = with_early_exit(run, plugin, corpus)
    run.schedule.start("measuring")
    metrics = measure(run, plugin, review=review, training=training, strength=strength)
    if run.trained_false_alarms:
        causes = sorted({*cause_phrases(studied()[1].false_alarms)})
        metrics = dataclasses.replace(metrics, false_alarms=false_alarm_figures(run, plugin, causes))
    metrics = dataclasses.replace(metrics, early_exit=early_exit, live=compare_with_live(run, plugin))
    metrics = dataclasses.replace(metrics, failures=failures(run, metrics))
    run.schedule.end()
    return plugin.replace(metrics=metrics.to_dict(), failed=bool(metrics.failures))
