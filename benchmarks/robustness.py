"""python -m benchmarks.robustness DATA RESULTS --plugin P --default-plugin Q --synonyms TABLE

What a lexicon and a module buy on SST-2. benchmarks/review.py measures the guard and the review rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from plugat import Classifier, Plugin
from plugat_attacks import Settings, evaluate_accuracy, load_synonyms
from plugat_attacks.report.results import CLEAN, Result
from plugat_attacks.report.statistics import Difference, Rate
from plugat_attacks.victims.served import served
from plugat_cli.progress import progress_bar

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
YELP = "wild/yelp_clean.jsonl"


@dataclass(frozen=True)
class Row:
    about: str
    test: str
    victim: str = "plugin"
    table: bool = False  # whether the attack's synonyms are the table's, not WordNet's
    file: str = "sst2/test.jsonl"


ROWS = {
    "clean": Row("Clean SST-2", CLEAN),
    "yelp": Row("Clean Yelp", CLEAN, file=YELP),
    "unseen": Row("`synonym`, WordNet, never seen", "synonym"),
    "known": Row("`synonym`, the known table", "synonym", table=True),
    "textbugger": Row("`textbugger`, the known table", "textbugger", table=True),
    "default-clean": Row("Default plugin: clean SST-2", CLEAN, "default"),
    "default-yelp": Row("Default plugin: clean Yelp", CLEAN, "default", file=YELP),
    "default-unseen": Row(
        "Default plugin: `synonym`, the table, never seen", "synonym", "default", table=True
    ),
    "module-clean": Row("Its module alone: clean SST-2", CLEAN, "module"),
    "module": Row("Its module alone: `synonym`, WordNet, known", "synonym", "module"),
}


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--plugin", required=True, help="Trained with --synonyms TABLE.")
@click.option("--default-plugin", required=True, help="Trained with no options.")
@click.option("--synonyms", required=True, metavar="TABLE")
@click.option("--model", default=MODEL)
@click.option("--samples", default=500)
def main(
    *, data: Path, results: Path, names: tuple[str, ...], plugin: str, default_plugin: str,
    synonyms: str, model: str, samples: int,
) -> None:  # fmt: skip
    """Measure the named rows, or all. The same command resumes."""
    classifier = Classifier.load(model, precision="auto")
    victims = {
        "base": served(classifier),
        "plugin": served(classifier, Plugin.load(plugin)),
        "default": served(classifier, Plugin.load(default_plugin)),
        "module": served(classifier, Plugin.load(default_plugin).only("module")),
    }
    click.echo(f"Precision: {classifier.precision}\n")
    click.echo("| | Texts | Base | Defended | Change | Queries |\n" + "|---" * 6 + "|")
    for name in names or ROWS:
        row = ROWS[name]
        attacks = () if row.test == CLEAN else (row.test,)
        with progress_bar() as progress:
            report = evaluate_accuracy(
                {each: victims[each] for each in ("base", row.victim)},
                data / row.file,
                settings=Settings(attacks=attacks, samples=samples, clean_samples=1 if attacks else 2000),
                synonyms=load_synonyms(synonyms if row.table else "wordnet"),
                out=results / name,
                progress=progress,
            )
        base, ours = (report.victims[each].tests[row.test] for each in ("base", row.victim))
        click.echo(f"| {' | '.join(cells(row, base, ours))} |")


def cells(row: Row, base: Result, ours: Result) -> Iterator[str]:
    yield from (row.about, f"{ours.accuracy.total:,}", percent(base.accuracy), percent(ours.accuracy))
    yield change(ours.difference) if ours.difference else ""
    yield " / ".join(f"{each.effort.queries:.0f}" for each in (base, ours) if each.effort)


def percent(rate: Rate) -> str:
    return f"{100 * rate.value:.1f} ({100 * rate.low:.0f}–{100 * rate.high:.0f})"


def change(difference: Difference) -> str:
    return f"{100 * difference.value:+.1f} ({100 * difference.low:+.0f} to {100 * difference.high:+.0f})"


if __name__ == "__main__":
    main()
