"""Help in two lengths: `--help` shows the common options, and `--help-all` adds the others in groups."""

from collections import defaultdict
from typing import Any

import click

_SHOWS_ALL = "plugat.shows_all_options"  # a key of the context's `meta`


class GroupedOption(click.Option):
    """An option with no group is a common one."""

    def __init__(self, *args: Any, group: str | None = None, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.group = group


class GroupedCommand(click.Command):
    """For a command with too many options to read at once."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        click.help_option("--help-all", callback=_show_all, help="Show every option, in groups.")(self)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str | None, list[tuple[str, str]]] = defaultdict(list, {None: []})
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                groups[parameter.group if isinstance(parameter, GroupedOption) else None].append(row)
        for name in groups if ctx.meta.get(_SHOWS_ALL) else [None]:
            with formatter.section(name or "Options"):
                formatter.write_dl(groups[name])


def _show_all(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        context.meta[_SHOWS_ALL] = True
        click.echo(context.get_help())
        context.exit()
