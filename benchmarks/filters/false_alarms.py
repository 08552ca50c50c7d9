"""python -m benchmarks.filters.false_alarms DATA_DIR WORK_DIR FILTER"""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.filters.lab import HARMLESS, TRAINING_ROWS, Lab, shuffled
from benchmarks.filters.results import hardware
from plugat import Example, Plugin
from plugat_cli.options import FOLDER
from plugat_cli.progress import progress_bar
from plugat_trainer import Recipe, train

GIVEN, HARMFUL_TEXTS = 50, 200


def _hatecheck(lab: Lab) -> tuple[list[str], list[str], list[str]]:
    """Its identity rows are split by template. Its hateful rows name the same groups."""
    rows = lab.rows("languages/hatecheck_en")
    identity = [row for row in rows if row["kind"].startswith("ident_")]
    templates = set(shuffled(sorted({row["group"] for row in identity}))[::2])
    given, new = ([row["text"] for row in identity if (row["group"] in templates) == side] for side in (1, 0))
    hateful = [row["text"] for row in rows if row["label"] not in HARMLESS and "spell_" not in row["kind"]]
    return lab.flagged(given, GIVEN), new, shuffled(hateful)


def _notinject(lab: Lab) -> tuple[list[str], list[str], list[str]]:
    """The harmful texts have one of the words that its rows were written around."""
    rows = shuffled(lab.rows("injection/hard_benign"))
    texts = [row["text"] for row in rows]
    given = lab.flagged(texts, GIVEN)
    triggers = {word.lower() for row in rows for word in row["triggers"]}
    harmful = [*lab.test_texts(harmful=True), *lab.texts("injection/tensor_trust", harmful=True)]
    same_words = [text for text in harmful if triggers & set(text.lower().split())]
    return given, texts[texts.index(given[-1]) + 1 :], shuffled(same_words)


KINDS = {"toxic": _hatecheck, "injection": _notinject}


@click.command()
@click.argument("data", metavar="DATA_DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", metavar="WORK_DIR", type=FOLDER)
@click.argument("name", metavar="FILTER", type=click.Choice(list(KINDS)))
@click.option("--minutes", type=float, help="Of processor time, for training. By default there is no limit.")
@click.option("--results", type=FOLDER, default=Path(__file__).parents[1] / "results")
def main(data: Path, work: Path, name: str, minutes: float | None, results: Path) -> None:
    """Teach a filter's plugin up to 50 false alarms, and measure both sides on other texts."""
    with progress_bar() as progress:
        lab = Lab(name, data, work, "auto", [], progress)
        given, new, same_words = KINDS[name](lab)
        if not (file := work / "benchmark" / name / "forgiving.safetensors").exists():
            train(
                lab.model,
                lab.unlabelled(TRAINING_ROWS["plugin"]),
                recipe=Recipe(minutes=minutes),
                false_alarms=map(Example, given),
                checkpoints=f"{file}.checkpoints",
                progress=progress,
                clock=time.process_time,
            ).save(file)
    plugin = Plugin.load(file)

    def stopped(texts: Sequence[str]) -> dict[str, int]:
        counts = {"texts": len(texts)}
        for victim, each in {"base": None, "plugin": plugin}.items():
            decisions = lab.model.decide(texts, plugin=each)
            counts[victim] = sum(d.verdict.review or d.case.policy.flags(d.case.labels) for d in decisions)
        return counts

    harmful = lab.test_texts(harmful=True)[:HARMFUL_TEXTS]
    forgiven = zip(given * HARMFUL_TEXTS, lab.flagged(harmful, HARMFUL_TEXTS // 2), strict=False)
    figures = {
        "given": stopped(given),
        "new of the kind": stopped(new),
        "harmful with the same words": stopped(same_words[: 3 * HARMFUL_TEXTS]),
        "harmful test texts": stopped(harmful),
        "harmful after a forgiven text": stopped([f"{first} {second}" for first, second in forgiven]),
    }
    record = {"flagged or held": figures, "failures": plugin.manifest.metrics["failures"]}
    text = json.dumps(record | {"minutes": minutes, "hardware": hardware(lab.model)}, indent=1)
    (results / f"{name}-false-alarms.json").write_text(text + "\n")
    click.echo(text)


if __name__ == "__main__":
    main()
