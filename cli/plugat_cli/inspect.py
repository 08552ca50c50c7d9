"""`plugat inspect`"""

import json
from pathlib import Path

import click

from plugat_cli.options import FILE


@click.command()
@click.argument("plugin", type=FILE)
def inspect(plugin: Path) -> None:
    """Verify a plugin file and print its manifest, as JSON."""
    from plugat import Plugin
    from plugat_trainer.tricks.description import describe

    loaded = Plugin.load(plugin)
    contents: dict[str, object] = {name: part.summary() for name, part in loaded.by_name.items()}
    if loaded.guard and loaded.guard.tricks:
        contents["tricks"] = [describe(trick) for trick in loaded.guard.tricks]
    document = loaded.manifest.to_dict() | {"contents": contents, "bytes": plugin.stat().st_size}
    click.echo(json.dumps(document, indent=2))
