"""From a data file to a measured plugin, in stages."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from plugat.classifier import Classifier
from plugat.data import Columns
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat.progress import OnProgress, ignore_progress
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.reading import Data
from plugat_trainer.filters.early_exit import with_early_exit
from plugat_trainer.filters.forgiving import cause_phrases
from plugat_trainer.filters.holding import study, with_spans_and_review
from plugat_trainer.filters.steady import SteadyExamples
from plugat_trainer.filters.strength import steady_strength
from plugat_trainer.measuring.calibration import with_temperature, with_thresholds
from plugat_trainer.measuring.false_alarms import check_false_alarms
from plugat_trainer.measuring.gate import check, exit_failures
from plugat_trainer.measuring.strength import best_strength, without_harmful_transfer
from plugat_trainer.measuring.tricks import new_tricks
from plugat_trainer.metrics import as_json
from plugat_trainer.module_training import at_strength, train_module
from plugat_trainer.parts.assembly import assemble, complete_recipe, recipe_without_data
from plugat_trainer.planning import costs
from plugat_trainer.recipe import Recipe, WeightsRecipe
from plugat_trainer.review.fitting import with_review
from plugat_trainer.run import TrainingRun
from plugat_trainer.schedule import MODULE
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

    with ExitStack() as files:
        run = TrainingRun(
            files,
            model,
            data,
            recipe=complete_recipe(recipe, model, start_from),
            earlier=start_from,
            live=live,
            columns=columns,
            synonyms=synonyms,
            evasions=evasions,
            false_alarms=false_alarms,
            must_pass=must_pass,
            earlier_evasions=earlier_evasions,
            earlier_false_alarms=earlier_false_alarms,
            checkpoints=checkpoints,
            checkpoint_every_s=checkpoint_every_s,
            progress=progress,
            clock=clock,
        )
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
        return Stages(run).run_all()


class Stages:
    """Each stage changes `plugin`, or leaves something here for a later stage."""

    plugin: Plugin
    lessons: SteadyExamples | None = None

    def __init__(self, run: TrainingRun) -> None:
        if run.trained_false_alarms and not (run.is_steady and run.recipe.method == "steady"):
            raise InputError(
                "False alarms are fixed by a module that learns from steady examples. That needs plugat's "
                "own encoder, single texts, and the method steady."
            )
        self.run = run

    def needed(self) -> dict[str, Callable[[], None]]:
        """The stages of this run, in their order."""
        run, recipe = self.run, self.run.recipe
        trains, holds = recipe.method != "none", recipe.review_rate != 0
        # A weaker module would flag the false alarms again, so the gate judges the whole one.
        strength = 1.0 if recipe.strength is None and run.trained_false_alarms else recipe.strength
        stages: list[tuple[str, Callable[[], None], object]] = [
            ("guard", self.build_guard, True),
            ("study", self.study_the_model, run.harmful and (run.is_steady or holds or recipe.early_exit)),
            (MODULE, partial(self.train_module, strength), trains),
            ("strength", self.choose_strength, trains and strength is None),
            ("calibration", self.calibrate, True),
            ("review", self.fit_review, holds),
            ("early exit", self.fit_early_exit, recipe.early_exit),
            ("measuring", self.measure, True),
        ]
        return {name: stage for name, stage, is_needed in stages if is_needed}

    def run_all(self) -> Plugin:
        run, stages = self.run, self.needed()
        run.schedule.plan(stages, costs(run), warn=run.warn)
        for name, stage in stages.items():
            run.schedule.start(name)
            stage()
        run.schedule.end()
        return self.plugin.replace(metrics=as_json(run.metrics), failed=bool(run.metrics["failures"]))

    def build_guard(self) -> None:
        run, recipe = self.run, self.run.recipe
        self.plugin = without_harmful_transfer(run, with_tricks(run, assemble(run)))
        has_budget = recipe.preset or recipe.epochs or recipe.minutes
        if new_tricks(run, self.plugin) and not (has_budget or run.trained_false_alarms):
            # The guard does most of this work. The manifest's recipe stays as given, for a later refit.
            run.preset = "fix"
            run.schedule.plan(list(self.needed())[1:], costs(run), warn=run.warn)

    def study_the_model(self) -> None:
        self.teacher, self.corpus = study(self.run, self.plugin)
        if self.run.is_steady:
            self.lessons = SteadyExamples(self.teacher, self.corpus, self.run.trained_evasions)

    def train_module(self, strength: float | None) -> None:
        module = train_module(self.run, self.plugin, self.lessons)
        # Each is made once, so that what the model makes of a text under it is remembered.
        self.at_strength = cache(partial(at_strength, self.run, self.plugin, module))
        if strength is not None:
            self._keep(strength)

    def choose_strength(self) -> None:
        if self.run.is_steady:
            strength, limited_by = steady_strength(self.run, self.at_strength, self.teacher, self.corpus)
            self._keep(strength, limited_by=limited_by)
        else:
            strength, tried = best_strength(self.run, self.at_strength)
            self._keep(strength, tried=tried)

    def calibrate(self) -> None:
        self.plugin = with_thresholds(self.run, with_temperature(self.run, self.plugin))

    def fit_review(self) -> None:
        run = self.run
        if run.harmful:
            self.plugin, run.metrics["review"] = with_spans_and_review(run, self.plugin, self.corpus)
        else:
            self.plugin, run.metrics["review"] = with_review(run, self.plugin)

    def fit_early_exit(self) -> None:
        self.plugin, figures = with_early_exit(self.run, self.plugin, self.corpus)
        self.run.metrics["early_exit"] = figures
        self.run.fail(*exit_failures(figures))

    def measure(self) -> None:
        check(self.run, self.plugin)
        if self.run.trained_false_alarms:
            check_false_alarms(self.run, self.plugin, sorted({*cause_phrases(self.corpus.false_alarms)}))

    def _keep(self, strength: float, **how_chosen: object) -> None:
        self.plugin = self.at_strength(strength)
        self.run.metrics["strength"] = {"chosen": strength, "tried": [], **how_chosen}
