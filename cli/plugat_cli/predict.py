"""`plugat predict`"""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from plugat.data import Columns, read_examples
from plugat.example import Example
from plugat.source import ModelSource
from plugat_cli.options import FILE, column_options, commas, model_options, option
from plugat_cli.training_output import fail

# Texts are read, sorted and answered this many characters at a time, so memory does not grow with the file.
CHUNK_CHARS = 200_000


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@model_options()
@option("--plugin", type=FILE, help="A plugin file.")
@option("--data", type=FILE, help="A data file, in place of TEXT.")
@click.option(
    "--text-pair", "text_pairs", multiple=True, help="The second text of a pair, once for each TEXT."
)
@option(
    "--watch",
    metavar="A,B,…",
    multiple=True,
    callback=commas,
    help="More labels that take their worst window in a long text. With none, no label counts as harmful.",
)
@option(
    "--truncate", is_flag=True, help="Read only the first window of a long text. A filter's plugin reads all."
)
@option("--review-as-watched", is_flag=True, help="Give a harmful label to texts that are sent to review.")
@option("--transfer", is_flag=True, help="Accept a plugin made for another fine-tune of the same model.")
@column_options
def predict(
    *,
    texts: tuple[str, ...],
    source: ModelSource,
    plugin: Path | None,
    data: Path | None,
    text_pairs: tuple[str, ...],
    watch: tuple[str, ...],
    truncate: bool,
    review_as_watched: bool,
    transfer: bool,
    columns: Columns,
) -> None:
    """Classify texts, and print one JSON line for each, in order.

    The exit code is 1 if --transfer cost the plugin some of its protection.
    """
    if bool(texts) == bool(data):
        raise click.UsageError("Give either TEXT or --data FILE.")
    if text_pairs and len(text_pairs) != len(texts):
        raise click.UsageError("Give --text-pair once for each TEXT.")
    from plugat import Plugin
    from plugat.manifest import Manifest

    loaded = Plugin.load(plugin) if plugin else None
    model = source.load()
    if loaded and transfer:
        loaded = model.transfer(loaded)
    if [name.lower() for name in watch] == ["none"]:
        loaded, watch = (loaded or Plugin(Manifest(model.base, model.labels))).replace(watch=()), ()
    typed = (Example(text, text_pair=pair) for text, pair in itertools.zip_longest(texts, text_pairs))
    for chunk in _chunks(read_examples(data, None, columns=columns) if data else typed):
        predictions = model.predict(
            [example.text for example in chunk],
            text_pairs=[example.text_pair for example in chunk],
            plugin=loaded,
            watch=watch,
            truncate=truncate,
            review_as_watched=review_as_watched,
        )
        rows = ({"row": example.row} if data else {} for example in chunk)
        click.echo("\n".join(json.dumps(row | p.to_dict()) for row, p in zip(rows, predictions, strict=True)))
    if loaded and transfer and loaded.manifest.failed:
        fail(loaded.manifest.metrics.get("failures", ["The plugin failed its gate."]))


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += 50 + len(example.text) + len(example.text_pair or "")  # an empty text costs something too
        if size >= CHUNK_CHARS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
