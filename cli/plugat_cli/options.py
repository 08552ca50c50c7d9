"""Options that several commands share. Each can also be set as PLUGAT_<NAME>."""

import dataclasses
import functools
import math
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from plugat.data import Columns
from plugat.data.formats import SAVED_DATASET, is_saved_dataset
from plugat.encoder import PRECISIONS
from plugat.options import Option, options_of, value_type
from plugat.source import ModelSource
from plugat_cli.help import GroupedOption

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class _File(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if is_saved_dataset(Path(value)):
            self.fail(SAVED_DATASET, param, ctx)
        return super().convert(value, param, ctx)


FILE = _File(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
STORE = "DIR|s3://BUCKET/PREFIX"


class Finite(click.FloatRange):
    """click's own range lets "nan" through, since no comparison with it is true."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def option(flag: str, *names: str, **settings: Any) -> Decorator:
    """`click.option`, read from the environment too: --redis-url from PLUGAT_REDIS_URL.

    With a `group`, a GroupedCommand shows it only in `--help-all`.
    """
    variable = "PLUGAT_" + flag.split("/")[0].lstrip("-").replace("-", "_").upper()
    return click.option(
        flag, *names, cls=GroupedOption, **{"envvar": variable, "show_default": True, **settings}
    )


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator. The help shows them in this order."""
    return lambda command: functools.reduce(lambda inner, each: each(inner), reversed(decorators), command)


def commas(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """For an option that can be repeated, or given once as A,B."""
    return tuple(word.strip() for value in values for word in value.split(",") if word.strip())


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    """For an option that is given as LABEL=NUMBER."""
    pairs = (value.rpartition("=") for value in values)
    numbers = {label: click.FLOAT(number, parameter, context) for label, _, number in pairs}
    if "" in numbers:
        raise click.BadParameter("name the label too, as in spam=0.9.")
    return numbers


def declared_options(
    owner: type[Any],
    parameter: str,
    *,
    build: bool = True,
    shown: str | None = None,
    only: Container[str] | None = None,
    group: str | None = None,
) -> Decorator:
    """An option for each one that a dataclass declares. The command gets an instance, as `parameter`.

    Without `build` it gets a dict of the options that the user gave. `shown` replaces defaults in the help.
    `group` is for the options that declare none, which would otherwise be common. `only` leaves out others.
    """
    declarations = [
        (field, dataclasses.replace(declared, group=declared.group or group))
        for field, declared in options_of(owner)
        if only is None or field.name in only
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            origin = click.get_current_context().get_parameter_source
            values = {field.name: arguments.pop(field.name) for field, _ in declarations}
            given = {
                name: value
                for name, value in values.items()
                if value not in (None, ()) and origin(name) is not ParameterSource.DEFAULT
            }
            command(**arguments, **{parameter: owner(**given) if build else given})

        return options(*(_declared_option(*each, shown) for each in declarations))(run)

    return decorate


def _declared_option(field: dataclasses.Field[Any], declared: Option, shown: str | None) -> Decorator:
    flag, kind = declared.flag or "--" + field.name.replace("_", "-"), value_type(field)
    settings: dict[str, Any] = {"metavar": declared.metavar, "help": declared.help, "group": declared.group}
    if kind is Mapping:
        settings |= {"multiple": True, "callback": _pairs}
    elif kind is tuple:  # a metavar names one item, which may itself hold a comma
        settings |= {"multiple": True} | (
            {} if declared.metavar else {"callback": commas, "metavar": "A,B,…"}
        )
    else:
        choice = click.Choice(declared.choices, case_sensitive=False)
        settings |= {"type": choice if declared.choices else kind, "default": field.default}
    if kind is bool:
        flag += f"/--no-{flag[2:]}" if field.default else ""
        settings["is_flag"] = True
    return option(flag, field.name, show_default=shown or True, **settings)


def model_options(*, precision: str = "float32", required: bool = True) -> Decorator:
    """Give the command a `source: ModelSource` (None if the model is optional and absent)."""
    rare = functools.partial(option, group="The base model")

    def decorate(command: Command) -> Command:
        @option("--model", required=required, metavar="NAME|DIR", help="A hub name or a model folder.")
        @rare("--revision", help="The hub branch, tag or commit to pin.")
        @rare("--labels", metavar="A,B,…", help="Names for the model's labels, in its order.")
        @rare("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
        @rare("--precision", type=click.Choice(PRECISIONS), default=precision, help="Of matrix products.")
        @rare("--with-transformers", is_flag=True, help="Run the model in transformers, with no module.")
        @functools.wraps(command)
        def run(
            *,
            model: str | None,
            revision: str | None,
            labels: str | None,
            device: str,
            precision: str,
            with_transformers: bool,
            **rest: Any,
        ) -> None:
            names = tuple(name.strip() for name in labels.split(",")) if labels else None
            source = ModelSource(model or "", revision, names, device, precision, with_transformers)
            command(source=source if model else None, **rest)

        return run

    return decorate


def column_options(command: Command) -> Command:
    """Give the command a `columns: Columns`."""
    column = functools.partial(option, group="Columns of the data")

    @column("--text-column", default=Columns.text, help="The data file's column of texts.")
    @column("--label-column", default=Columns.label, help="Its column of labels.")
    @column(
        "--text-pair-column", default=Columns.text_pair, help="Its column of second texts, for pair models."
    )
    @functools.wraps(command)
    def run(*, text_column: str, label_column: str, text_pair_column: str, **rest: Any) -> None:
        command(columns=Columns(text=text_column, label=label_column, text_pair=text_pair_column), **rest)

    return run
