"""From a data file to a new model folder, with all of a model's weights trained."""

import dataclasses
import json
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plugat.data import Columns, ExampleSpool, describe
from plugat.errors import DataError, InputError
from plugat.manifest import Manifest
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat.source import ModelSource
from plugat_trainer.baselines.weights import AllWeights, has_head
from plugat_trainer.data.held_out import HeldOut
from plugat_trainer.data.reading import Data, examples_in, tokens_in_a_row
from plugat_trainer.data.split import DataSplit
from plugat_trainer.fitting.checkpoints import Checkpoints
from plugat_trainer.fitting.loop import fit, steps_for
from plugat_trainer.measuring.accuracy import clean_accuracies, clean_failures
from plugat_trainer.metrics import as_json
from plugat_trainer.recipe import CHECKPOINT_SECONDS, WeightsRecipe
from plugat_trainer.schedule import MODULE, Schedule, Work

SECONDS_TO_SAVE = 3  # the new model, and to load it
MAX_NEW_LABELS = 1000


def finetune(
    model: str | Path | ModelSource,
    data: Data,
    out: str | Path,
    *,
    recipe: WeightsRecipe | None = None,
    columns: Columns | None = None,
    checkpoints: str | Path | None = None,
    checkpoint_every_s: float | None = None,
    progress: OnProgress = ignore_progress,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, Any]:
    """Train all weights, write the model to `out`, a new or empty folder, and return its held-out figures.

    A bare encoder gets a new head, for the source's labels or else the file's. Check the figures' "failed":
    a model that fails its gate is still written. The other options are those of `train`.
    """
    recipe, columns = recipe or WeightsRecipe(), columns or Columns()
    if not isinstance(recipe, WeightsRecipe):
        raise InputError("Give a WeightsRecipe: a plugin's learning rate would wreck a model.")
    source = model if isinstance(model, ModelSource) else ModelSource(str(model))
    out = Path(out).resolve()
    _require_vacant(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent):
        pass  # a folder that cannot be written should fail now, not after training

    progress(Progress("reading the data", 0))
    if has_head(source):
        weights = AllWeights(source, dropout=recipe.dropout)
    else:
        labels = source.labels or _labels_in(data, columns)
        if len({label.casefold() for label in labels if label}) < max(len(labels), 2):
            raise DataError("A new head needs at least two labels, each with a name of its own.")
        weights = AllWeights.with_new_head(source, labels, dropout=recipe.dropout, seed=recipe.seed)
    base = weights.frozen

    with ExampleSpool(examples_in(data, base.task, columns)) as examples:
        split = DataSplit(examples, holdout=recipe.holdout, seed=recipe.seed)
        if split.unlabelled:
            raise DataError(f"Training all weights needs labels, but {split.unlabelled:,} rows have none.")
        inputs = json.dumps([examples.digest, base.fingerprint, base.precision, recipe.to_dict()]).encode()
        every_s = CHECKPOINT_SECONDS["all"] if checkpoint_every_s is None else checkpoint_every_s
        seconds = math.inf
        if recipe.minutes:  # the held-out rows are still to be read, by both models
            schedule = Schedule(base, recipe.minutes, progress, clock)
            tokens = 2 * len(split.held_out) * tokens_in_a_row(base, examples)
            costs = {MODULE: Work(), "measuring": Work(tokens, seconds=SECONDS_TO_SAVE, least_effort=1)}
            schedule.plan(costs, costs, warn=warnings.warn)
            schedule.start(MODULE)
            seconds = schedule.seconds_for_stage
        training = fit(
            weights,
            base,
            Plugin(Manifest(base.base, base.labels)),
            split,
            recipe=recipe,
            steps=steps_for(split, recipe, recipe.preset_for(on_gpu=base.device.type == "cuda")),
            seconds=seconds,
            checkpoints=Checkpoints(checkpoints, inputs=inputs, every_s=every_s),
            progress=progress,
            clock=clock,
        )

    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as aside:
        draft = Path(aside) / out.name
        weights.save(draft)
        tuned = dataclasses.replace(
            source, model=str(draft), revision=None, labels=None, precision=base.precision
        ).load()
        before, after = (HeldOut(each, split, progress).correct(None) for each in (base, tuned))
        draft.rename(out)  # it fails if files have appeared there meanwhile
    clean, balanced = clean_accuracies(split.held_out, split.weights, before=before, after=after)
    failures = list(clean_failures(split.held_out, (clean, balanced), recipe, lower="--learning-rate"))
    figures = {"rows": len(examples), "labels": [*base.labels], "clean": clean, "balanced": balanced}
    return dict(as_json(figures | {"training": training}), failures=failures, failed=bool(failures))


def _require_vacant(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"Writing the model would overwrite {out}. Name a new or empty folder.")
    if out.is_mount() or out == Path.cwd():
        raise InputError(f"The folder {out} cannot be replaced. Name a new folder inside it.")


def _labels_in(data: Data, columns: Columns) -> list[str]:
    """The file's labels, each in its commonest letter case: numbers in their order, then names in theirs."""
    if not isinstance(data, str | Path):
        raise InputError("Examples do not name their labels. Give them as ModelSource(model, labels=...).")
    written = describe(data, columns=columns).label_counts
    if len(written) > MAX_NEW_LABELS:
        raise DataError(f"The column {columns.label!r} has over {MAX_NEW_LABELS:,} different labels.")
    names = {label.casefold(): label for label in reversed(written)}
    return [
        names[key] for key in sorted(names, key=lambda key: (0, int(key)) if key.isdecimal() else (1, key))
    ]
