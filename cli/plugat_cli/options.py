"""Options that several commands share. Each can also be set as PLUGAT_<NAME>."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from plugat.data import Columns
from plugat.source import PRECISIONS, ModelSource

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def option(flag: str, *names: str, **settings: Any) -> Decorator:
    """`click.option`, read from the environment too: --redis-url from PLUGAT_REDIS_URL."""
    variable = "PLUGAT_" + flag.split("/")[0].lstrip("-").replace("-", "_").upper()
    return click.option(flag, *names, **{"envvar": variable, "show_default": True, **settings})


def commas(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """For an option that can be repeated, or given once as A,B."""
    return tuple(word.strip() for value in values for word in value.split(",") if word.strip())


def model_options(*, precision: str = "float32", required: bool = True) -> Decorator:
    """Give the command a `source: ModelSource` (None if the model is optional and absent)."""

    def decorate(command: Command) -> Command:
        @option("--model", required=required, metavar="NAME|DIR", help="A hub name or a model folder.")
        @option("--revision", help="The hub branch, tag or commit to pin.")
        @option("--labels", metavar="A,B,…", help="Names for the model's labels, in its order.")
        @option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
        @option("--precision", type=click.Choice(PRECISIONS), default=precision, help="Of matrix products.")
        @functools.wraps(command)
        def run(
            *,
            model: str | None,
            revision: str | None,
            labels: str | None,
            device: str,
            precision: str,
            **rest: Any,
        ) -> None:
            names = tuple(name.strip() for name in labels.split(",")) if labels else None
            command(source=ModelSource(model, revision, names, device, precision) if model else None, **rest)

        return run

    return decorate


def column_options(command: Command) -> Command:
    """Give the command a `columns: Columns`."""

    @option("--text-column", default=Columns.text, help="The data file's column of texts.")
    @option("--label-column", default=Columns.label, help="Its column of labels.")
    @option(
        "--text-pair-column", default=Columns.text_pair, help="Its column of second texts, for pair models."
    )
    @functools.wraps(command)
    def run(*, text_column: str, label_column: str, text_pair_column: str, **rest: Any) -> None:
        command(columns=Columns(text=text_column, label=label_column, text_pair=text_pair_column), **rest)

    return run


seed_option = option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes every random draw.")
