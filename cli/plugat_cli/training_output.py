"""What the commands that train write and print."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from plugat.errors import PluginError
from plugat.example import Example
from plugat.manifest import Manifest, read_manifest
from plugat.progress import OnProgress
from plugat_cli.progress import progress_bar
from plugat_trainer.tables import notes, tables

if TYPE_CHECKING:
    from plugat import Plugin

FAILED_GATE = 1
SHOWN_ROWS = 20  # of the must-pass rows that fail
SHOWN_CHARS = 200  # of each


def check_out(out: Path) -> None:
    """Refuse a place for the plugin that would fail, or lose something, after the work is done."""
    if out.is_dir():
        raise click.UsageError(f"--out is a directory, {out}. A plugin is one file.")
    if _is_occupied(out):
        try:
            read_manifest(out)
        except PluginError:
            raise click.UsageError(f"--out would overwrite {out}, which is not a plugin.") from None
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise click.UsageError(f"The folder {out.parent} is not writable.")


def finish(plugin: "Plugin", out: Path, must_pass: Sequence[Example]) -> None:
    """Write the plugin, print what was measured, and exit with an error if it failed its gate."""
    manifest, checkpoints = plugin.manifest, checkpoints_of(out)
    if manifest.failed and _is_occupied(out) and not read_manifest(out).failed:
        out = out.with_stem(f"{out.stem}.failed")
    plugin.save(out)
    shutil.rmtree(checkpoints, ignore_errors=True)
    click.echo(summary(manifest))
    if plugin.guard:
        click.echo(f"The guard reads: {', '.join(plugin.guard.languages)}.")
    for line in _failing_rows(manifest.metrics, must_pass):
        click.echo(line)
    click.echo(f"Wrote {out} ({out.stat().st_size / 2**20:.1f} MB: {', '.join(plugin.parts) or 'no parts'}).")
    if manifest.failed:
        fail(manifest.metrics["failures"])


def fail(reasons: Sequence[str]) -> NoReturn:
    for reason in reasons:
        click.secho(f"FAILED: {reason}", fg="red", bold=True, err=True)
    sys.exit(FAILED_GATE)


def _is_occupied(out: Path) -> bool:
    return out.exists() and out.stat().st_size > 0


def checkpoints_of(out: Path) -> Path:
    return Path(f"{out.absolute()}.checkpoints")


@contextmanager
def resumable() -> Iterator[OnProgress]:
    try:
        with progress_bar() as progress:
            yield progress
    except KeyboardInterrupt:
        click.echo("Run the same command again to resume from the last checkpoint.", err=True)
        raise


def _failing_rows(metrics: Mapping[str, Any], must_pass: Sequence[Example]) -> Iterator[str]:
    failing = metrics.get("must_pass", {}).get("failing", [])
    for row in failing[:SHOWN_ROWS]:
        example = must_pass[row["index"]]
        expected, given = (", ".join(row[key]) or "no label" for key in ("expected", "given"))
        # As Python writes a string, so that control codes in a text cannot reach the terminal.
        texts = (repr(text[:SHOWN_CHARS]) for text in (example.text, example.text_pair) if text is not None)
        outcome = "is held" if row["held"] else f"gets {given}"
        yield f"Must-pass row {row['row']} is {expected}, but {outcome}: {' '.join(texts)}"
    if len(failing) > SHOWN_ROWS:
        yield f"{len(failing) - SHOWN_ROWS:,} more fail. `plugat inspect` lists their row numbers."


def figure_lines(metrics: Mapping[str, Any], subject: str) -> list[str]:
    from plugat_attacks.report.terminal import aligned

    return [*(f"{aligned(table)}\n" for table in tables(metrics, subject)), *notes(metrics)]


def _tricks(metrics: Mapping[str, Any]) -> Iterator[str]:
    for number, trick in enumerate(metrics.get("tricks", ()), 1):
        yield f"Trick {number}, {'learned from the evasions' if trick['is_new'] else 'kept from before'}:"
        yield from (f"  {change}" for change in trick["changes"])
        if (caught := trick.get("caught")) and (flagged := trick.get("flagged")):
            yield (
                f"  It catches {caught['after']:.1%} of {trick['label']} texts that wear this "
                f"({caught['undisguised']:.1%} undisguised), and flags {flagged['after']:.1%} of other texts "
                f"that do ({flagged['undisguised']:.1%})."
            )


def _review(manifest: Manifest) -> list[str]:
    fit = manifest.metrics.get("review", {})
    if manifest.review is None:
        return [f"No review rule: {fit['why_not']}."] if fit else []
    if "caught" in fit:
        return [
            f"Review holds {fit['caught']} of {fit['disguised']} disguised texts that would otherwise pass."
        ]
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
    lines = figure_lines(manifest.metrics, "plugin")
    lines += _tricks(manifest.metrics)
    if manifest.watch:
        lines.append(f"Harmful labels (--watch changes them): {', '.join(manifest.watch)}.")
    else:
        lines.append("No label is harmful, so padding can hide a text. For a filter, name them with --watch.")
    if manifest.temperature != 1:
        lines.append(f"Temperature {manifest.temperature:g}.")
    lines += _review(manifest)
    lines += [f"Gives {label} from a score of {cut:.6g}." for label, cut in manifest.thresholds.items()]
    return "\n".join(lines)
