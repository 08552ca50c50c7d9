"""`plugat thresholds`"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plugat.data import Columns, read_examples
from plugat.errors import DataError, InputError
from plugat.example import Example
from plugat.progress import Progress
from plugat.source import ModelSource
from plugat_cli.help import GroupedCommand
from plugat_cli.options import FILE, Finite, column_options, model_options, option
from plugat_cli.progress import progress_bar

if TYPE_CHECKING:
    from plugat import Classifier, Plugin

SCORE = Finite(0, 1, min_open=True)
TEXTS_AT_A_TIME = 256
FEW_TEXTS = 20  # above an old threshold


@click.command(cls=GroupedCommand)
@model_options()
@option("--plugin", type=FILE, help="The plugin that you will serve.")
@option("--data", type=FILE, required=True, help="Texts, each with the score that your old filter gave it.")
@option("--score-column", default="score", help="Its column of old scores, from 0 to 1.")
@option("--remove-at", type=SCORE, help="The old score from which you removed a text.")
@option("--hold-at", type=SCORE, help="The old score from which you held a text.")
@option("--label", help="The label whose score you will read.  [default: the highest harmful one]")
@column_options
def thresholds(
    *,
    source: ModelSource,
    plugin: Path | None,
    data: Path,
    score_column: str,
    remove_at: float | None,
    hold_at: float | None,
    label: str | None,
    columns: Columns,
) -> None:
    """Find the thresholds here that remove and hold the same shares of texts as your old ones did.

    They are for the scores that the moderation protocols give, such as Perspective's.
    """
    old_cuts = {action: cut for action, cut in {"Remove": remove_at, "Hold": hold_at}.items() if cut}
    if not old_cuts:
        raise click.UsageError("Give your old thresholds, as --remove-at, --hold-at or both.")
    if remove_at and hold_at and hold_at > remove_at:
        raise click.UsageError("--hold-at must not be above --remove-at.")
    rows = list(read_examples(data, None, columns=columns, keep=(score_column,)))
    examples = [row for row in rows if row.columns.get(score_column, "").strip()]
    old = [_old_score(example, score_column) for example in examples]
    if max(old, default=0) < max(old_cuts.values()):
        raise DataError(f"No text has an old score of {max(old_cuts.values()):g} or more. Give more texts.")
    from plugat import Plugin

    loaded = Plugin.load(plugin) if plugin else None
    new = _scores(source.load(), loaded, examples, label)
    for action, old_cut in old_cuts.items():
        was = [score >= old_cut for score in old]
        cut = threshold_for(new, count=sum(was))
        now = [score >= cut for score in new]
        same = sum(before and after for before, after in zip(was, now, strict=True))
        click.echo(
            f"{action} from {cut}, in place of {old_cut:g}. Of {len(old):,} texts, {sum(now):,} reach it and "
            f"{sum(was):,} reached the old one; {same:,} reach both."
        )
        if sum(was) < FEW_TEXTS:
            click.echo("  That rests on few texts, so it is rough.")
    if unscored := len(rows) - len(examples):
        click.echo(f"{unscored:,} texts have no old score, and were left out.")


def threshold_for(scores: Sequence[float], *, count: int) -> float:
    """A short number that `count` of the scores reach, or as nearly that many as equal scores allow."""
    ranked = [*sorted(scores, reverse=True), 0.0]
    gaps = [at for at in range(1, len(ranked)) if ranked[at - 1] > ranked[at]]
    if not gaps:
        raise DataError("Every text gets a score of 0 here, so no threshold can tell them apart.")
    at = min(gaps, key=lambda gap: abs(gap - count))
    above, below = ranked[at - 1], ranked[at]
    rounded = (round((above + below) / 2, digits) for digits in range(2, 17))
    return next((cut for cut in rounded if below < cut < above), above)


def _old_score(example: Example, column: str) -> float:
    cell = example.columns[column].strip()
    try:
        score = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise DataError(f"Row {example.row} has {cell[:20]!r} as its {column}, which is not from 0 to 1.")
    return score


def _scores(
    model: "Classifier", plugin: "Plugin | None", examples: Sequence[Example], label: str | None
) -> list[float]:
    policy = model.policy(plugin, harmful=label)
    names = [model.labels[model.task.index(label)]] if label else policy.harmful_names
    if not names:
        raise InputError(f"No label is known to be harmful. Give --label, one of {', '.join(model.labels)}.")
    scores = []
    with progress_bar() as progress:
        for start in range(0, len(examples), TEXTS_AT_A_TIME):
            progress(Progress("scoring the texts", start / len(examples)))
            chunk = examples[start : start + TEXTS_AT_A_TIME]
            texts, pairs = [each.text for each in chunk], [each.text_pair for each in chunk]
            for answer in model.predict(texts, text_pairs=pairs, plugin=plugin, watch=label):
                shown = policy.for_two_answers(answer).scores
                scores.append(max(shown[name] for name in names))
    return scores
