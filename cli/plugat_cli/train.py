"""`plugat train` and `plugat finetune`"""

import shutil
from pathlib import Path
from typing import Any

import click

from plugat.data import Columns
from plugat.source import ModelSource
from plugat_cli.help import GroupedCommand
from plugat_cli.options import FILE, Decorator, column_options, declared_options, model_options, option
from plugat_cli.training_output import (
    check_out,
    checkpoints_of,
    fail,
    figure_lines,
    finish,
    read_must_pass,
    remind_of_false_alarms,
    resumable,
)
from plugat_trainer import Recipe, WeightsRecipe
from plugat_trainer.recipe import CHECKPOINT_SECONDS, WEIGHTS_OPTIONS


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
@option("--out", type=click.Path(path_type=Path), required=True, help="The plugin file to write.")
@option("--evasions", type=FILE, help="Texts that got past the model. Their trick is learned.")
@option("--false-alarms", type=FILE, help="Honest texts that were flagged. Their kind is taught to pass.")
@option("--must-pass", type=FILE, help="Labelled rows that the plugin must get right, or fail its gate.")
@option("--start-from", type=FILE, help="An earlier plugin to continue. The gate compares the two.")
@option(
    "--transfer",
    is_flag=True,
    help="Accept a --start-from that was made for another fine-tune of the model.",
    group="The base model",
)
@option(
    "--synonyms",
    metavar="FILE|wordnet",
    help="For the lexicon and for edit, which otherwise uses WordNet.",
    group="The plugin's parts",
)
@option("--weights", type=click.Choice(["plugin", "all"], case_sensitive=False), hidden=True)
@_checkpoint_option("plugin")
@declared_options(Recipe, "given", build=False)
@column_options
def train(
    *,
    source: ModelSource,
    data: Path | None,
    out: Path,
    weights: str | None,
    synonyms: str | None,
    evasions: Path | None,
    false_alarms: Path | None,
    must_pass: Path | None,
    start_from: Path | None,
    transfer: bool,
    checkpoint_seconds: float | None,
    columns: Columns,
    given: dict[str, Any],
) -> None:
    """Train a plugin, and measure it on held-out rows.

    With no --data, a filter's plugin learns from the model's own answers and texts that ship with plugat.

    If a run is stopped, the same command resumes it. The exit code is 1 if the plugin fails its gate;
    its file is still written, marked as failed, but never over a good one.
    """
    if weights == "all":  # another way to write `plugat finetune`
        if synonyms or evasions or false_alarms or must_pass or start_from or transfer:
            raise click.UsageError(
                "--synonyms, --evasions, --false-alarms, --must-pass, --start-from and --transfer "
                "are for a plugin."
            )
        if data is None:
            raise click.UsageError("Training all weights needs --data.")
        _finetune(source, data, out, checkpoint_seconds, columns, given)
        return
    recipe = Recipe(**given)
    recipe.refuse_unread(given)
    check_out(out)
    import plugat_trainer
    from plugat import Plugin
    from plugat_attacks.edits.synonyms import load_synonyms

    table = load_synonyms(synonyms) if synonyms else None
    earlier = Plugin.load(start_from) if start_from else None
    model = source.load()
    required = read_must_pass(must_pass, model, columns, earlier)
    remind_of_false_alarms(false_alarms, earlier)
    with resumable() as progress:
        plugin = plugat_trainer.train(
            model,
            data,
            recipe=recipe,
            columns=columns,
            synonyms=table,
            evasions=evasions,
            false_alarms=false_alarms,
            must_pass=required,
            start_from=model.transfer(earlier) if earlier and transfer else earlier,
            live=earlier,
            checkpoints=checkpoints_of(out),
            checkpoint_every_s=checkpoint_seconds,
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
    source: ModelSource,
    data: Path,
    out: Path,
    checkpoint_seconds: float | None,
    columns: Columns,
    given: dict[str, Any],
) -> None:
    import plugat_trainer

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
