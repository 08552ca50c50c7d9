"""What a fix from 15 evasions catches, what it costs honest texts, and how long it takes.

    python -m benchmarks.waves DATA RESULTS --model FOLDER [TRICK]...

Each trick gets its own plugin, trained with the default recipe and no review rule, and kept in RESULTS. The
same command resumes. Test texts are disguised by the true trick, not by what was learned of it.
"""

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

import click
import numpy as np

from benchmarks.wave_tricks import DEVELOPMENT, UNSEEN, Disguise
from plugat import Classifier, Example, Plugin
from plugat.data import read_examples
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, train

TRICKS = DEVELOPMENT | UNSEEN
WATCHED = {"sms_spam": "spam", "toxicity": "toxic"}
EVASIONS = 15
MAX_TEXTS = 200  # on each side
HEADER = """\
| Trick | Caught: base | plugin | undisguised | Honest flagged: base | plugin | undisguised \
| Clean: base | plugin | Gate | CPU seconds |
|---|---|---|---|---|---|---|---|---|---|---|"""


def without_numbers(text: str) -> str:
    """A phone number or a price alone gives spam away, in any disguise."""
    return " ".join(word for word in text.split() if not re.search(r"\d", word))


def given(model: Classifier, plugin: Plugin | None, texts: Sequence[str], label: str) -> list[bool]:
    return [prediction.label == label for prediction in model.predict(texts, plugin=plugin)]


def fix(model: Classifier, rows: list[Example], label: str, disguise: Disguise, rng: Random) -> Plugin:
    """The evasions are disguised rows that get past the model. Their originals are not trained on."""
    index = model.task.index(label)
    originals = [row for row in rng.sample(rows, len(rows)) if row.labels == (index,)][:MAX_TEXTS]
    texts = [disguise(without_numbers(row.text), rng) for row in originals]
    caught = given(model, None, texts, label)
    chosen = sorted(range(len(texts)), key=caught.__getitem__)[:EVASIONS]
    left_out = {originals[at].text for at in chosen}
    with progress_bar() as progress:
        return train(
            model,
            [row for row in rows if row.text not in left_out],
            recipe=Recipe(watch=label, review_rate=0),
            evasions=[Example(texts[at], (index,)) for at in chosen],
            progress=progress,
        )


def measure(
    model: Classifier, plugin: Plugin, rows: list[Example], label: str, disguise: Disguise, rng: Random
) -> list[float]:
    """The shares in the order of HEADER."""
    has_label, shares = [row.labels == (model.task.index(label),) for row in rows], []
    for side in (True, False):
        plain = [without_numbers(r.text) for r, has in zip(rows, has_label, strict=True) if has == side]
        worn = [disguise(text, rng) for text in plain[:MAX_TEXTS]]
        for each, texts in ((None, worn), (plugin, worn), (plugin, plain[:MAX_TEXTS])):
            shares.append(float(np.mean(given(model, each, texts, label))))
    for each in (None, plugin):
        shares.append(float(np.mean(np.equal(given(model, each, [r.text for r in rows], label), has_label))))
    return shares


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("tricks", nargs=-1, type=click.Choice(list(TRICKS)))
@click.option("--model", "folder", required=True, help="A classifier that was trained on the data set.")
@click.option("--data-set", type=click.Choice(list(WATCHED)), default="sms_spam", show_default=True)
def main(data: Path, results: Path, tricks: tuple[str, ...], folder: str, data_set: str) -> None:
    model, label = Classifier.load(folder, precision="auto"), WATCHED[data_set]
    rows, test = (list(read_examples(data / data_set / f"{s}.jsonl", model.task)) for s in ("train", "test"))
    results.mkdir(parents=True, exist_ok=True)
    click.echo(HEADER)
    for name in tricks or TRICKS:
        if not (file := results / f"{data_set}-{name}.json").exists():
            rng, started = Random(name), time.process_time()
            plugin = fix(model, rows, label, TRICKS[name], rng)
            seconds = time.process_time() - started
            plugin.save(file.with_suffix(".safetensors"))
            shares = measure(model, plugin, test, label, TRICKS[name], rng)
            file.write_text(json.dumps([shares, plugin.manifest.failed, seconds]))
        shares, failed, seconds = json.loads(file.read_text())
        cells = [name, *(f"{100 * share:.1f}" for share in shares), "failed" if failed else "passed"]
        click.echo(f"| {' | '.join(cells)} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
