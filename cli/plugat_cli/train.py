"""`plugat train`, `plugat refit` and `plugat finetune`"""

import dataclasses
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import plugat
import plugat_attacks
import plugat_trainer
from plugat.data import Columns, read_examples
from plugat.source import ModelSource
from plugat_cli.help import GroupedCommand
from plugat_cli.options import (
    FILE,
    Decorator,
    column_options,
    declared_options,
    model_options,
    option,
    options,
)
from plugat_cli.training_output import check_out, checkpoints_of, fail, figure_lines, finish, resumable
from plugat_trainer import Recipe, WeightsRecipe
from plugat_trainer.data.must_pass import must_pass_rows
from plugat_trainer.recipe import CHECKPOINT_SECONDS, WEIGHTS_OPTIONS

if TYPE_CHECKING:
    from plugat import Classifier, Plugin

# A plugin keeps none of these files, so `train` and `refit` both take them.
_plugin_options = options(
    option("--out", type=click.Path(path_type=Path), required=True, help="The plugin file to write."),
    option("--evasions", type=FILE, help="Texts that got past the model. Their trick is learned."),
    option("--false-alarms", type=FILE, help="Honest texts that were flagged. Their kind is taught to pass."),
    option("--must-pass", type=FILE, help="Labelled rows that the plugin must get right, or fail its gate."),
    option(
        "--synonyms",
        metavar="FILE|wordnet",
        help="For the lexicon and for edit, which otherwise uses WordNet.",
        group="The plugin's parts",
    ),
)


def _checkpoint_option(weights: str) -> Decorator:
    return option(
        "--checkpoint-seconds",
        type=click.FloatRange(0),
        show_default=str(CHECKPOINT_SECONDS[weights]),
        help="Time between checkpoints.",
        group="Training steps",
    )


@click.command(cls=GroupedCommand)
@model_options(precision="auto")
@option("--data", type=FILE, help="Texts, with labels or without. A filter can start with none.")
@_plugin_options
@option("--start-from", type=FILE, help="An earlier plugin to continue. The gate compares the two.")
@option(
    "--transfer",
    is_flag=True,
    help="Accept a --start-from that was made for another fine-tune of the model.",
    group="The base model",
)
@option(
    "--weights",
    type=click.Choice(["plugin", "all"], case_sensitive=False),
    default="plugin",
    help="With all, this command is plugat finetune.",
    group="The base model",
)
@_checkpoint_option("plugin")
@declared_options(Recipe, "given", build=False)
@column_options
def train(
    *,
    data: Path | None,
    start_from: Path | None,
    transfer: bool,
    weights: str,
    checkpoint_seconds: float | None,
    given: dict[str, Any],
    **shared: Any,
) -> None:
    """Train a plugin, and measure it on held-out rows.

    With no --data, a filter's plugin learns from the model's own answers and texts that ship with plugat.

    If a run is stopped, the same command resumes it. The exit code is 1 if the plugin fails its gate;
    its file is still written, marked as failed, but never over a good one.
    """
    if weights == "all":
        needed = {name: shared.pop(name) for name in ("source", "out", "columns")}
        if start_from or transfer or any(shared.values()):
            raise click.UsageError(
                "--synonyms, --evasions, --false-alarms, --must-pass, --start-from and --transfer "
                "are for a plugin."
            )
        if data is None:
            raise click.UsageError("Training all weights needs --data.")
        _finetune(data=data, checkpoint_seconds=checkpoint_seconds, given=given, **needed)
        return
    recipe = Recipe(**given)
    recipe.refuse_unread(given)
    earlier = plugat.Plugin.load(start_from) if start_from else None

    def make(model: "Classifier", **inputs: Any) -> "Plugin":
        return plugat_trainer.train(
            model,
            data,
            recipe=recipe,
            start_from=model.transfer(earlier) if earlier and transfer else earlier,
            live=earlier,
            checkpoint_every_s=checkpoint_seconds,
            **inputs,
        )

    _make_plugin(make, earlier, **shared)


@click.command(cls=GroupedCommand)
@model_options(precision="auto")
@option("--plugin", type=FILE, required=True, help="The plugin that was made for the old model.")
@option("--data", type=FILE, help="Texts, with labels or without. Needed if the plugin was trained on any.")
@_plugin_options
@option(
    "--old-model",
    metavar="NAME|DIR",
    help="To measure the old plugin on the same rows. Without it, its recorded figures are used.",
)
@option("--old-revision", help="The old model's hub branch, tag or commit.", group="The base model")
@declared_options(Recipe, "changes", build=False, shown="the plugin's")
@column_options
def refit(
    *,
    source: ModelSource,
    plugin: Path,
    data: Path | None,
    out: Path,
    old_model: str | None,
    old_revision: str | None,
    changes: dict[str, Any],
    **shared: Any,
) -> None:
    """Make a plugin again for a new base model, --model, and compare it with the old one.

    It keeps the plugin's recipe, guard, tricks, harmful labels and rates, but not its evasions, false
    alarms, must-pass rows or synonyms. An option of train that you give replaces the recipe's. The gate,
    the exit code and resuming are as for train.
    """
    if out.exists() and out.samefile(plugin):
        raise click.UsageError("--out would overwrite --plugin, which the old model still needs.")
    old = plugat.Plugin.load(plugin)

    def make(model: "Classifier", **inputs: Any) -> "Plugin":
        old_source = old_model and dataclasses.replace(source, model=old_model, revision=old_revision)
        before = old_source.load() if old_source else None
        return plugat_trainer.refit(model, old, data, old_model=before, changes=changes, **inputs)

    _make_plugin(make, old, source=source, out=out, **shared)


def _make_plugin(
    make: Callable[..., "Plugin"],
    earlier: "Plugin | None",
    *,
    source: ModelSource,
    out: Path,
    evasions: Path | None,
    false_alarms: Path | None,
    must_pass: Path | None,
    synonyms: str | None,
    columns: Columns,
) -> None:
    """Load what `train` and `refit` share, give it to `make`, and write the plugin."""
    check_out(out)
    measured = earlier.manifest.metrics if earlier else {}
    if "must_pass" in measured and not must_pass:
        warnings.warn("The earlier plugin had must-pass rows. Give them again as --must-pass.", stacklevel=1)
    if "false_alarms" in measured and not false_alarms:
        warnings.warn("The earlier plugin had false alarms. Give them again as --false-alarms.", stacklevel=1)
    table, model = plugat_attacks.load_synonyms(synonyms) if synonyms else None, source.load()
    # These are read here, since a plugin does not keep the texts of those that fail.
    required = must_pass_rows(read_examples(must_pass, model.task, columns=columns)) if must_pass else []
    with resumable() as progress:
        plugin = make(
            model,
            columns=columns,
            synonyms=table,
            evasions=evasions,
            false_alarms=false_alarms,
            must_pass=required,
            checkpoints=checkpoints_of(out),
            progress=progress,
        )
    finish(plugin, out, required)


@click.command(cls=GroupedCommand)
@model_options(precision="auto")
@option("--data", type=FILE, required=True, help="Texts with labels.")
@option("--out", type=click.Path(path_type=Path), required=True, help="A new or empty folder for the model.")
@_checkpoint_option("all")
@declared_options(WeightsRecipe, "given", build=False, only=WEIGHTS_OPTIONS)
@column_options
def finetune(**arguments: Any) -> None:
    """Train all of a model's weights, and write a new model. This makes no plugin.

    The model is a classifier, or a bare encoder that gets a new head. If a run is stopped, the same command
    resumes it. The exit code is 1 if the new model fails its gate; it is still written.
    """
    _finetune(**arguments)


def _finetune(
    *,
    source: ModelSource,
    data: Path,
    out: Path,
    checkpoint_seconds: float | None,
    columns: Columns,
    given: dict[str, Any],
) -> None:
    recipe, checkpoints = WeightsRecipe(**given), checkpoints_of(out)
    recipe.refuse_unread(given)
    with resumable() as progress:
        metrics = plugat_trainer.finetune(
            source,
            data,
            out,
            recipe=recipe,
            columns=columns,
            checkpoints=checkpoints,
            checkpoint_every_s=checkpoint_seconds,
            progress=progress,
        )
    shutil.rmtree(checkpoints, ignore_errors=True)
    click.echo("\n".join(figure_lines(metrics, "model")))
    click.echo(f"Wrote {out} ({len(metrics['labels'])} labels).")
    if metrics["failed"]:
        fail(metrics["failures"])
