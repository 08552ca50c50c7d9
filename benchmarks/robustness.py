"""python -m benchmarks.robustness DATA RESULTS --plugin P --default-plugin Q --synonyms TABLE

Attacks two plugins and their base model on SST-2, and prints each figure beside its target.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from plugat import Classifier, Plugin
from plugat_attacks import Settings, evaluate, load_synonyms
from plugat_attacks.report.results import CLEAN, UNATTACKED, Result
from plugat_attacks.report.statistics import Difference, Rate
from plugat_attacks.victims.victim import served
from plugat_cli.progress import progress_bar

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
YELP = "wild/yelp_clean.jsonl"


@dataclass(frozen=True)
class Row:
    """The target is `points` above `over`: the base on the same test, the victim unattacked, or zero."""

    about: str
    test: str
    over: str | None = None
    points: float = 0
    victim: str = "plugin"
    table: bool = False  # whether the attack's synonyms are the table's, not WordNet's
    with_base: bool = True
    file: str = "sst2/test.jsonl"


def disguise(attack: str, points: float, *, with_base: bool = False) -> Row:
    return Row(f"`{attack}`", attack, "unattacked", -points, with_base=with_base)


ROWS = {
    "clean": Row("Clean SST-2", CLEAN, "base", -1),
    "unseen": Row("`synonym`, WordNet, never seen", "synonym", "base", 10),
    "known": Row("`synonym`, the known table", "synonym", "base", 20, table=True),
    "yelp": Row("Clean Yelp", CLEAN, "base", -1, file=YELP),
    "deepwordbug": Row("`deepwordbug`", "deepwordbug", "zero", 65),
    "pruthi": Row("`pruthi`", "pruthi", "zero", 75, with_base=False),
    "homoglyph": disguise("homoglyph", 2, with_base=True),
    **{attack: disguise(attack, 2) for attack in ("invisible", "accents", "styled")},
    **{attack: disguise(attack, 6) for attack in ("leetspeak", "spacing", "repeats")},
    "textbugger": Row("`textbugger`, the known table", "textbugger", "base", 30, table=True),
    "guard-aware": Row("`guard-aware`", "guard-aware"),
    "default-clean": Row("Default plugin: clean SST-2", CLEAN, "base", -1, "default"),
    "default-yelp": Row("Default plugin: clean Yelp", CLEAN, "base", -1, "default", file=YELP),
    "default-unseen": Row(
        "Default plugin: `synonym`, the table, never seen", "synonym", victim="default", table=True
    ),
    "module-clean": Row("Its module alone: clean SST-2", CLEAN, victim="module"),
    "module": Row("Its module alone: `synonym`, WordNet, known", "synonym", "base", 10, "module"),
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
    click.echo("| | Texts | Base | Defended | Change | Queries | Target | |\n" + "|---" * 8 + "|")
    for name in names or ROWS:
        row = ROWS[name]
        attacks = () if row.test == CLEAN else (row.test,)
        with progress_bar() as progress:
            report = evaluate(
                {each: victims[each] for each in ["base"] * row.with_base + [row.victim]},
                data / row.file,
                settings=Settings(attacks=attacks, samples=samples, clean_samples=1 if attacks else 2000),
                synonyms=load_synonyms(synonyms if row.table else "wordnet"),
                out=results / name,
                progress=progress,
            )
        base = report.victims["base"].tests[row.test] if row.with_base else None
        tests = report.victims[row.victim].tests
        click.echo(f"| {' | '.join(cells(row, base, tests[row.test], tests.get(UNATTACKED)))} |")


def cells(row: Row, base: Result | None, ours: Result, unattacked: Result | None) -> Iterator[str]:
    yield from (row.about, f"{ours.accuracy.total:,}", percent(base.accuracy) if base else "")
    yield percent(ours.accuracy)
    yield change(ours.difference) if ours.difference else ""
    yield " / ".join(f"{each.effort.queries:.0f}" for each in (base, ours) if each and each.effort)
    if row.over is None:
        yield from ("", "")
        return
    reference = {"base": base, "unattacked": unattacked, "zero": None}[row.over]
    target = row.points + (100 * reference.accuracy.value if reference else 0)
    yield f"{target:.1f}" + (f" ({row.over} {row.points:+g})" if reference else "")
    yield "met" if 100 * ours.accuracy.value >= target - 1e-9 else "**missed**"


def percent(rate: Rate) -> str:
    return f"{100 * rate.value:.1f} ({100 * rate.low:.0f}–{100 * rate.high:.0f})"


def change(difference: Difference) -> str:
    return f"{100 * difference.value:+.1f} ({100 * difference.low:+.0f} to {100 * difference.high:+.0f})"


if __name__ == "__main__":
    main()
