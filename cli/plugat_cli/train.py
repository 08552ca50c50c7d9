"""`plugat train`"""

import dataclasses
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from plugat.data import Columns
from plugat.errors import PluginError
from plugat.plugin.manifest import Manifest, read_manifest
from plugat.progress import OnProgress
from plugat.source import ModelSource
from plugat_cli.options import FILE, column_options, declared_options, model_options, option
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, WeightsRecipe
from plugat_trainer.recipe import CHECKPOINT_SECONDS, WEIGHTS_METHODS

FAILED_GATE = 1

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
@option("--evasions", type=FILE, help="Texts that got past the model, with their true labels.")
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
    start_from: Path | None,
    transfer: bool,
    checkpoint_seconds: float | None,
    columns: Columns,
    given: dict[str, Any],
) -> None:
    """Train a plugin, or with --weights all a new model, and measure it on held-out rows.

    If a run is stopped, the same command resumes it. The exit code is 1 if the plugin lost too much
    clean accuracy; its file is still written, marked as failed, but never over a good one.
    """
    every_s = CHECKPOINT_SECONDS[weights] if checkpoint_seconds is None else checkpoint_seconds
    if weights == "all":
        if synonyms or evasions or start_from or transfer:
            raise click.UsageError("--synonyms, --evasions, --start-from and --transfer are for a plugin.")
        _train_all_weights(source, data, out, WeightsRecipe(**given), columns, every_s)
        return
    recipe = Recipe(**given)
    if out.is_dir():
        raise click.UsageError(f"--out is a directory, {out}. A plugin is one file.")
    if occupied := out.exists() and out.stat().st_size > 0:
        try:
            read_manifest(out)
        except PluginError:
            raise click.UsageError(f"--out would overwrite {out}, which is not a plugin.") from None
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise click.UsageError(f"The folder {out.parent} is not writable.")
    import plugat_trainer
    from plugat import Plugin
    from plugat_attacks.edits.synonyms import load_synonyms

    table = load_synonyms(synonyms) if synonyms else None
    earlier = Plugin.load(start_from) if start_from else None
    model, checkpoints = source.load(), _checkpoints_of(out)
    with _resumable() as progress:
        plugin = plugat_trainer.train(
            model,
            data,
            recipe=recipe,
            columns=columns,
            synonyms=table,
            evasions=evasions,
            start_from=model.transfer(earlier) if earlier and transfer else earlier,
            checkpoints=checkpoints,
            checkpoint_every_s=every_s,
            progress=progress,
        )
    if plugin.manifest.failed and occupied and not read_manifest(out).failed:
        out = out.with_stem(f"{out.stem}.failed")
    plugin.save(out)
    shutil.rmtree(checkpoints, ignore_errors=True)
    click.echo(summary(plugin.manifest))
    if plugin.guard:
        click.echo(f"The guard reads: {', '.join(plugin.guard.languages)}.")
    click.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB: {', '.join(plugin.parts) or 'no parts'}).")
    if plugin.manifest.failed:
        _fail("plugin", recipe)


def _train_all_weights(
    source: ModelSource, data: Path, out: Path, recipe: WeightsRecipe, columns: Columns, every_s: float
) -> None:
    import plugat_trainer

    checkpoints = _checkpoints_of(out)
    with _resumable() as progress:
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
    click.echo("\n".join(_figures(metrics, "model")))
    click.echo(f"Wrote {out} ({len(metrics['labels'])} labels).")
    if metrics["failed"]:
        _fail("model", recipe)


def _checkpoints_of(out: Path) -> Path:
    return Path(f"{out.absolute()}.checkpoints")


@contextmanager
def _resumable() -> Iterator[OnProgress]:
    try:
        with progress_bar() as progress:
            yield progress
    except KeyboardInterrupt:
        click.echo("Run the same command again to resume from the last checkpoint.", err=True)
        raise


def _fail(subject: str, recipe: Recipe) -> None:
    click.secho(
        f"FAILED: the {subject} loses more than {recipe.max_clean_drop:g} points of clean accuracy. "
        "Do not trust its figures under attack: a model that gives every text one label looks robust.",
        fg="red",
        bold=True,
        err=True,
    )
    sys.exit(FAILED_GATE)


def _figures(metrics: Mapping[str, Any], subject: str) -> list[str]:
    rows = {
        "clean": metrics["clean"],
        "clean, classes equal": metrics["balanced"],
        **metrics.get("attacks", {}),
    }
    if "evasions" in metrics:
        rows["your evasions"] = metrics["evasions"]
    lines = [f"{'Held-out accuracy, %':22}{'texts':>7}{'base':>8}{subject:>8}"]
    lines += [
        f"{name:22}{row['texts']:7}{100 * row['before']:8.1f}{100 * row['after']:8.1f}"
        for name, row in rows.items()
    ]
    if (restricted := metrics.get("training", {}).get("restricted")) is not None:
        lines.append(f"The forgetting restriction stopped the ascent on {restricted:.1%} of texts.")
    if (flooded := metrics.get("training", {}).get("flooded")) is not None:
        lines.append(f"The loss was flooded in {flooded:.1%} of steps.")
    return lines


def _strength(choice: Mapping[str, Any]) -> Iterator[str]:
    """What each strength gave, and which was kept."""
    if not (tried := choice["tried"]):
        return
    yield f"{'Module strength':22}" + "".join(f"{trial['strength']:8g}" for trial in tried)
    names = {"clean": "clean", "balanced": "classes equal", "attacked": "synonym", "evasions": "evasions"}
    for key, name in names.items():
        if any(key in trial for trial in tried):
            cells = (f"{100 * trial[key]:8.1f}" if key in trial else f"{'-':>8}" for trial in tried)
            yield f"  {name:20}{''.join(cells)}"
    if choice["chosen"]:
        yield f"Chose strength {choice['chosen']:g}: the best of those that keep clean accuracy."
    else:
        yield "Chose strength 0: no module is added, since it did not help at this clean accuracy."


def _review(manifest: Manifest) -> list[str]:
    fit = manifest.metrics.get("review", {})
    if manifest.review is None:
        return [f"No review rule: {fit['why_not']}."] if fit else []
    lines = [
        f"Review: fitted to send {100 * manifest.review.rate:g}% of honest texts. It sends "
        f"{fit['reviewed']:.1%} of "
        f"{fit['texts']:,} held-out ones. Under attack, a text that is sent counts as held."
    ]
    if fit["unsure_share"] >= 0.01:
        lines.append(
            "The model seems to have been trained on these rows, so the bar allows for less sure answers."
        )
    return lines


def summary(manifest: Manifest) -> str:
    lines = _figures(manifest.metrics, "plugin")
    if strength := manifest.metrics.get("strength"):
        lines += _strength(strength)
    if manifest.watch is not None:
        lines.append(f"Watches {manifest.watch} in windows of {manifest.window_tokens} tokens.")
    lines.append(f"Temperature {manifest.temperature:g}.")
    lines += _review(manifest)
    lines += [f"Gives {label} from a score of {cut:.6g}." for label, cut in manifest.thresholds.items()]
    return "\n".join(lines)
