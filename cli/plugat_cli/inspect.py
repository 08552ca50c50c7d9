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
    contents: dict[str, object] = {}
    if guard := loaded.guard:
        contents["guard"] = {"version": guard.version, "languages": guard.languages, "repairs": guard.repairs}
        if guard.tricks:
            contents["tricks"] = [describe(trick) for trick in guard.tricks]
    if lexicon := loaded.lexicon:
        contents["lexicon"] = {"words": len(lexicon.words)}
    if module := loaded.module:
        contents["module"] = module.shape
    if rule := loaded.review:
        contents["review"] = {"words": len(rule.words)}
    click.echo(
        json.dumps(
            loaded.manifest.to_dict() | {"contents": contents, "bytes": plugin.stat().st_size}, indent=2
        )
    )
