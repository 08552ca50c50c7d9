"""From a data file to a measured plugin: split, assemble, fit, calibrate, measure."""

import dataclasses
import hashlib
import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from plugat.classifier import Classifier
from plugat.data import Columns, ExampleSpool, read_examples
from plugat.errors import DataError, InputError
from plugat.example import Example
from plugat.plugin.file import Plugin
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat.task import Task
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_trainer.data.dataset import Dataset, labelled
from plugat_trainer.data.evasions import split_evasions, within_one_window
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit_module
from plugat_trainer.measuring import assessment, calibration
from plugat_trainer.parts.assembly import assemble, inherit
from plugat_trainer.recipe import CHECKPOINT_SECONDS, Recipe, WeightsRecipe

Data = str | Path | Iterable[Example]


def train(
    model: Classifier,
    data: Data,
    *,
    recipe: Recipe | None = None,
    columns: Columns | None = None,
    synonyms: Synonyms | None = None,
    evasions: Data | None = None,
    start_from: Plugin | None = None,
    checkpoints: str | Path | None = None,
    checkpoint_every_s: float = CHECKPOINT_SECONDS["plugin"],
    progress: OnProgress = ignore_progress,
    clock: Callable[[], float] = time.monotonic,
) -> Plugin:
    """Train a plugin, and measure it on rows that training never saw. The model is left as it was.

    Check `plugin.manifest.failed`: a plugin that loses too much clean accuracy is returned, but marked.
    With `checkpoints`, a folder, the same call made again resumes. `start_from` is an earlier plugin to
    continue: its guard, lexicon and watched label stay unless the recipe or `synonyms` give new ones.
    `clock` gives the seconds that the recipe's minutes are counted in.
    """
    recipe, columns = recipe or Recipe(), columns or Columns()
    if isinstance(recipe, WeightsRecipe):
        raise InputError("A WeightsRecipe is for finetune. A plugin is trained with a Recipe.")
    if start_from is not None:
        recipe = inherit(recipe, start_from, model)
    recipe.check(model.task)
    metrics: dict[str, Any] = {"precision": model.precision, "warnings": []}

    def warn(count: int, message: str) -> None:
        if count:
            metrics["warnings"].append(f"{count:,} {message}")
            warnings.warn(metrics["warnings"][-1], stacklevel=3)

    with ExitStack() as stack:
        progress(Progress("reading the data", 0))
        offered, held_evasions = split_evasions(
            () if evasions is None else examples_in(evasions, model.task, columns),
            default_label=recipe.watched(model.task),
        )
        caught = within_one_window(model, offered)
        examples = stack.enter_context(ExampleSpool(examples_in(data, model.task, columns)))
        dataset = Dataset(
            examples,
            holdout=recipe.holdout,
            seed=recipe.seed,
            evasions=caught,
            banned=held_evasions,
            held_per_class=calibration.negatives_wanted(recipe),
        )
        metrics["rows"] = len(examples)
        warn(
            dataset.unlabelled,
            "rows have no label, so the base model's answers are their labels. The plugin learns its misses "
            "too, and on these rows accuracy means agreement with it.",
        )
        warn(
            len(offered) - len(caught),
            "evasions are longer than the model's window, and are not trained on: their start may be mere "
            "padding. Watching their label is the defense against padding.",
        )
        calibration.require_negatives(model.task, dataset.held_out, recipe)
        base_logits = assessment.score(model, None, dataset.held_out, "held-out texts on base", progress)
        held_out = labelled(model, dataset.held_out, logits=base_logits)

        progress(Progress("building the guard and lexicon", 0))
        plugin = assemble(model, dataset, recipe=recipe, synonyms=synonyms, earlier=start_from)
        synonyms = synonyms or load_synonyms("wordnet")
        if recipe.method != "none":
            folder = Path(checkpoints or stack.enter_context(tempfile.TemporaryDirectory()))
            inputs = (
                json.dumps([examples.digest, repr(caught), synonyms.digest, model.precision]).encode()
                + plugin.to_bytes()
            )
            module, metrics["training"] = fit_module(
                model,
                plugin,
                dataset,
                recipe=recipe,
                synonyms=synonyms,
                checkpoints=Checkpoints(folder, run=hashlib.sha256(inputs).hexdigest()[:16]),
                checkpoint_every_s=checkpoint_every_s,
                progress=progress,
                clock=clock,
            )
            seen = {*plugin.manifest.attacks_seen, *(["evasions"] if caught else [])}
            if recipe.method == "edit":
                seen |= {"typos", f"synonyms:{synonyms.digest}"}
            plugin = dataclasses.replace(plugin, module=module).replace(attacks_seen=tuple(sorted(seen)))

    logits = assessment.score(model, plugin, held_out, "held-out texts on plugin", progress)
    plugin = calibration.calibrate(
        model, plugin, dataset, base_logits=base_logits, logits=logits, recipe=recipe
    )
    before = assessment.correct(model.task, base_logits, held_out)
    after = assessment.correct(model.task_for(plugin), logits, held_out)
    clean = assessment.clean_figures(held_out, dataset.weights, before, after)
    # A threshold trades accuracy for the rate that the user asked for, so the gate judges without it.
    unthresholded = assessment.correct(model.task, logits, held_out)
    for name, gated in assessment.clean_figures(held_out, dataset.weights, before, unthresholded).items():
        clean[name]["least_drop"] = gated["least_drop"]
    metrics |= clean | assessment.attacked_figures(
        model, plugin, held_out, recipe=recipe, synonyms=synonyms, progress=progress
    )
    if held_evasions:
        figures = assessment.evasion_figures(model, plugin, held_evasions, progress)
        metrics["evasions"] = figures | {"trained_on": len(caught) if "training" in metrics else 0}
    return plugin.replace(metrics=metrics, failed=assessment.loses_too_much(clean, recipe))


def examples_in(data: Data, task: Task, columns: Columns) -> Iterable[Example]:
    if isinstance(data, str | Path):
        return read_examples(Path(data), task, columns=columns)
    return (_checked(example, task) for example in data)


def _checked(example: Example, task: Task) -> Example:
    labels = example.labels
    if labels is not None and (
        not set(labels) <= set(range(len(task.labels))) or not (task.multi_label or len(labels) == 1)
    ):
        raise DataError(f"An example has the labels {labels}, which do not fit {', '.join(task.labels)}.")
    return example
