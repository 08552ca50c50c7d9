"""`plugat guard`"""

import json
from pathlib import Path

import click

from plugat.data import Columns, read_examples
from plugat.errors import InputError
from plugat.example import Example
from plugat.guard import LANGUAGES, Guard
from plugat_cli.options import FILE, column_options, commas, option


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@option("--plugin", type=FILE, help="A plugin file. Without one, the guard that training would make.")
@option("--data", type=FILE, help="A data file, in place of TEXT.")
@option(
    "--language",
    "languages",
    multiple=True,
    callback=commas,
    metavar="A,B,…",
    help=f"Without a plugin: some of {', '.join(LANGUAGES)}.  [default: en]",
)
@click.option("--doubts", is_flag=True, help="Also print each odd word, with its place and other readings.")
@click.option(
    "--changed", is_flag=True, help="Print only the texts that were repaired, with their originals."
)
@column_options
def guard(
    *,
    texts: tuple[str, ...],
    plugin: Path | None,
    data: Path | None,
    languages: tuple[str, ...],
    doubts: bool,
    changed: bool,
    columns: Columns,
) -> None:
    """Show what a guard makes of texts: one JSON line for each, in order."""
    if bool(texts) == bool(data):
        raise click.UsageError("Give either TEXT or --data FILE.")
    if plugin and languages:
        raise click.UsageError("A plugin's guard has its languages already. Give --plugin or --language.")
    repair = (_stored_guard(plugin) if plugin else Guard.build(languages=languages)).repair
    for example in read_examples(data, None, columns=columns) if data else map(Example, texts):
        fields = {"text": example.text, "text_pair": example.text_pair}
        originals = {name: text for name, text in fields.items() if text is not None}
        results = {name: repair(text) for name, text in originals.items()}
        repairs = list(dict.fromkeys(kind for result in results.values() for kind in result.repairs))
        line: dict[str, object] = {"row": example.row} if data else {}
        line |= {name: result.text for name, result in results.items()} | {"repairs": repairs}
        if unread := {name: result.unread for name, result in results.items() if result.unread}:
            line["unread"] = unread
        if doubts:
            line["doubts"] = [
                {"field": name, "typed": originals[name][slice(*doubt.span)], **doubt._asdict()}
                for name, result in results.items()
                for doubt in result.doubts
            ]
        if changed:
            line |= {f"original_{name}": text for name, text in originals.items()}
        if repairs or unread or not changed:
            # Escaped, so that look-alikes and invisible characters show, and none can steer the terminal.
            click.echo(json.dumps(line))


def _stored_guard(path: Path) -> Guard:
    from plugat import Plugin

    stored = Plugin.load(path).guard
    if stored is None:
        raise InputError(f"{path.name} has no guard: it was trained with every repair switched off.")
    return stored
