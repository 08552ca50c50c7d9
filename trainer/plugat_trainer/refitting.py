"""Fitting a plugin again, for a new base model."""

import copy
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer.data.held_out import HeldOut
from plugat_trainer.data.reading import Data
from plugat_trainer.measuring.gate import check
from plugat_trainer.metrics import as_json
from plugat_trainer.parts.assembly import complete_recipe, had_no_data, recipe_without_data
from plugat_trainer.recipe import Recipe
from plugat_trainer.run import TrainingRun
from plugat_trainer.tables import figure_rows, filter_rows
from plugat_trainer.training import Stages


def refit(
    model: Classifier,
    plugin: Plugin,
    data: Data | None = None,
    *,
    old_model: Classifier | None = None,
    live: Plugin | None = None,
    changes: Mapping[str, Any] | None = None,
    synonyms: Synonyms | None = None,
    false_alarms: Data | None = None,
    **inputs: Any,
) -> Plugin:
    """Make `plugin` again for `model`, a new base, with its recipe, its guard and its rates.

    `changes` replace fields of the recipe. The result's `metrics["refit"]` compares it with the old plugin:
    on the same rows if `old_model` is given, and else by the figures that the old plugin recorded.
    `live` is the plugin that it will replace, if `model` has one already.
    The other arguments, and the gate, are those of `train`.
    """
    if data is None and not had_no_data(plugin.manifest):
        raise InputError("The plugin was trained on data, so a refit needs data too.")
    if old_model is not None:
        old_model.check(plugin)
        if old_model.labels != model.labels:
            raise InputError(
                f"The old model's labels are {', '.join(old_model.labels)}, and the new one's are "
                f"{', '.join(model.labels)}. Leave the old model out, to compare with the recorded figures."
            )
    recipe, carried = plan_refit(model, plugin, changes=changes, has_synonyms=synonyms is not None)
    if data is None:
        recipe = recipe_without_data(
            recipe, carried, has_synonyms=synonyms is not None, forgives=bool(false_alarms)
        )
    inputs |= {"synonyms": synonyms, "false_alarms": false_alarms}
    with ExitStack() as files:
        run = TrainingRun(files, model, data, recipe=recipe, earlier=carried, live=live or plugin, **inputs)
        new = Stages(run).run_all()
        old_metrics = _measured_again(run, old_model, plugin) if old_model else plugin.manifest.metrics
    old_rows, new_rows = (
        filter_rows(each) | figure_rows(each) for each in (old_metrics, new.manifest.metrics)
    )
    figures = {
        name: {"old": old_rows[name]["after"], "new": row["after"]}
        for name, row in new_rows.items()
        if name in old_rows
    }
    comparison = {"old_base": plugin.manifest.base.name, "same_rows": bool(old_model), "figures": figures}
    return new.replace(metrics={**new.manifest.metrics, "refit": comparison})


def plan_refit(
    model: Classifier, plugin: Plugin, *, changes: Mapping[str, Any] | None = None, has_synonyms: bool = False
) -> tuple[Recipe, Plugin]:
    """The recipe of a refit, and the plugin that it starts from. It raises what `refit` would about them."""
    old, changes = plugin.manifest, dict(changes or {})
    is_fine_tune = old.base.same_shape(model.base)
    # A lexicon and a module only fit the old model's tokens and layers. A guard fits any model.
    carried = (
        model.transfer(plugin)
        if is_fine_tune
        else Plugin(old.moved_to(model.base, model.labels), plugin.guard)
    )
    if not model.runs_modules:
        carried = carried.without("module")
        changes.setdefault("method", "none")
    elif plugin.module and not is_fine_tune and Recipe.read(old.recipe).method == "none":
        changes.setdefault("method", None)  # the module came from an earlier version
    recipe = Recipe.read(old.recipe, **{"watch": None} | changes)  # the labels may have new names
    if plugin.lexicon and recipe.lexicon and not (is_fine_tune or has_synonyms):
        raise InputError(
            "The plugin's lexicon does not fit the new model's tokens. "
            "Give the synonyms that it was built from, or turn the lexicon off."
        )
    return complete_recipe(recipe, model, carried), carried


def _measured_again(run: TrainingRun, old_model: Classifier, plugin: Plugin) -> Mapping[str, Any]:
    """The old plugin's figures, on its own base and on this run's held-out rows."""
    old_run = copy.copy(run)
    old_run.model, old_run.held_out = old_model, HeldOut(old_model, run.split, run.progress)
    old_run.earlier = old_run.live = None
    old_run.metrics = {"failures": []}
    check(old_run, plugin)
    return dict(as_json(old_run.metrics))
