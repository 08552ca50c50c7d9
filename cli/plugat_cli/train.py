"""`plugat train`"""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import click

from plugat.data import Columns
from plugat.source import ModelSource
from plugat_cli.options import FILE, column_options, declared_options, model_options, option
from plugat_cli.training_output import (
    check_out,
    checkpoints_of,
    fail,
    figure_table,
    finish,
    read_must_pass,
    resumable,
)
from plugat_trainer import Recipe, WeightsRecipe
from plugat_trainer.recipe import CHECKPOINT_SECONDS, WEIGHTS_METHODS

_DEFAULTS_BY_WEIGHTS = {
    field.name: f"{field.default}; {other} with --weights all"
    for field in dataclasses.fields(Recipe)
    if (other := getattr(WeightsRecipe, field.name)) != field.default
}


@click.command()
@model_options(precision="auto")
@option("--data", type=FILE, required=True, help="Texts, with labels or without.")
@option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="The plugin file, or model folder, to write.",
)
@option(
    "--weights",
    type=click.Choice(["plugin", "all"], case_sensitive=False),
    default="plugin",
    help=f"all makes a new model and no plugin, by the --method {', '.join(WEIGHTS_METHODS)}.",
)
@option(
    "--synonyms", metavar="FILE|wordnet", help="For the lexicon and for edit, which otherwise uses WordNet."
)
@option(
    "--evasions",
    type=FILE,
    help="Texts that got past the model, with their true labels. Their trick is learned.",
)
@option("--must-pass", type=FILE, help="Labelled rows that the plugin must get right, or fail its gate.")
@option("--start-from", type=FILE, help="An earlier plugin to continue.")
@option("--transfer", is_flag=True, help="Accept an earlier plugin made for another fine-tune of the model.")
@option(
    "--checkpoint-seconds",
    type=click.FloatRange(0),
    show_default="{plugin}; {all} with --weights all".format_map(CHECKPOINT_SECONDS),
    help="Time between checkpoints.",
)
@declared_options(Recipe, "given", build=False, shown=_DEFAULTS_BY_WEIGHTS)
@column_options
def train(
    *,
    source: ModelSource,
    data: Path,
    out: Path,
    weights: str,
    synonyms: str | None,
    evasions: Path | None,
    must_pass: Path | None,
    start_from: Path | None,
    transfer: bool,
    checkpoint_seconds: float | None,
    columns: Columns,
    given: dict[str, Any],
) -> None:
    """Train a plugin, or with --weights all a new model, and measure it on held-out rows.

    If a run is stopped, the same command resumes it. The exit code is 1 if the plugin fails its gate;
    its file is still written, marked as failed, but never over a good one.
    """
    every_s = CHECKPOINT_SECONDS[weights] if checkpoint_seconds is None else checkpoint_seconds
    if weights == "all":
        if synonyms or evasions or must_pass or start_from or transfer:
            raise click.UsageError(
                "--synonyms, --evasions, --must-pass, --start-from and --transfer are for a plugin."
            )
        _train_all_weights(source, data, out, WeightsRecipe(**given), columns, every_s)
        return
    recipe = Recipe(**given)
    check_out(out)
    import plugat_trainer
    from plugat import Plugin
    from plugat_attacks.edits.synonyms import load_synonyms

    table = load_synonyms(synonyms) if synonyms else None
    earlier = Plugin.load(start_from) if start_from else None
    model, checkpoints = source.load(), checkpoints_of(out)
    required = read_must_pass(must_pass, model, columns)
    with resumable() as progress:
        plugin = plugat_trainer.train(
            model,
            data,
            recipe=recipe,
            columns=columns,
            synonyms=table,
            evasions=evasions,
            must_pass=required,
            start_from=model.transfer(earlier) if earlier and transfer else earlier,
            checkpoints=checkpoints,
            checkpoint_every_s=every_s,
            progress=progress,
        )
    finish(plugin, out, required)


def _train_all_weights(
    source: ModelSource, data: Path, out: Path, recipe: WeightsRecipe, columns: Columns, every_s: float
) -> None:
    import plugat_trainer

    checkpoints = checkpoints_of(out)
    with resumable() as progress:
        metrics = plugat_trainer.finetune(
            source,
            data,
            out,
            recipe=recipe,
            columns=columns,
            checkpoints=checkpoints,
            checkpoint_every_s=every_s,
            progress=progress,
        )
    shutil.rmtree(checkpoints, ignore_errors=True)
    click.echo("\n".join(figure_table(metrics, "model")))
    click.echo(f"Wrote {out} ({len(metrics['labels'])} labels).")
    if metrics["failed"]:
        fail([f"The model loses more than {recipe.max_clean_drop:g} points of clean accuracy."])
