"""`plugat refit`"""

import dataclasses
from pathlib import Path
from typing import Any

import click

from plugat.data import Columns
from plugat.source import ModelSource
from plugat_cli.help import GroupedCommand
from plugat_cli.options import FILE, column_options, declared_options, model_options, option
from plugat_cli.training_output import check_out, checkpoints_of, finish, read_must_pass, resumable
from plugat_trainer import Recipe


@click.command(cls=GroupedCommand)
@model_options(precision="auto")
@option("--plugin", type=FILE, required=True, help="The plugin that was made for the old model.")
@option("--data", type=FILE, help="Texts, with labels or without. Needed if the plugin was trained on any.")
@option("--out", type=click.Path(path_type=Path), required=True, help="The new plugin file to write.")
@option(
    "--old-model",
    metavar="NAME|DIR",
    help="To measure the old plugin on the same rows. Without it, its recorded figures are used.",
)
@option("--old-revision", help="The old model's hub branch, tag or commit.", group="The base model")
@option(
    "--synonyms",
    metavar="FILE|wordnet",
    help="As for train. A plugin does not keep its table.",
    group="The plugin's parts",
)
@option("--evasions", type=FILE, help="As for train. A plugin does not keep them.")
@option("--false-alarms", type=FILE, help="As for train. A plugin does not keep them.")
@option("--must-pass", type=FILE, help="Labelled rows that the plugin must get right, or fail its gate.")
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
    synonyms: str | None,
    evasions: Path | None,
    false_alarms: Path | None,
    must_pass: Path | None,
    columns: Columns,
    changes: dict[str, Any],
) -> None:
    """Make a plugin again for a new base model, --model, and compare it with the old one.

    It keeps the plugin's recipe, guard, tricks, harmful labels and rates. An option of train that
    you give replaces the recipe's. The gate, the exit code and resuming are as for train.
    """
    check_out(out)
    if out.exists() and out.samefile(plugin):
        raise click.UsageError("--out would overwrite --plugin, which the old model still needs.")
    import plugat_trainer
    from plugat import Plugin
    from plugat_attacks.edits.synonyms import load_synonyms

    old, table, model = Plugin.load(plugin), load_synonyms(synonyms) if synonyms else None, source.load()
    old_source = old_model and dataclasses.replace(source, model=old_model, revision=old_revision)
    required = read_must_pass(must_pass, model, columns, old)
    with resumable() as progress:
        new = plugat_trainer.refit(
            model,
            old,
            data,
            old_model=old_source.load() if old_source else None,
            changes=changes,
            columns=columns,
            synonyms=table,
            evasions=evasions,
            false_alarms=false_alarms,
            must_pass=required,
            checkpoints=checkpoints_of(out),
            progress=progress,
        )
    finish(new, out, required)
