"""python -m benchmarks.filters DATA_DIR WORK_DIR"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import click

from benchmarks.filters.lab import SUBJECTS, VICTIMS, Lab
from benchmarks.filters.results import Results, hardware, shown_as
from benchmarks.filters.rows import ROWS
from plugat import Plugin
from plugat.encoder import PRECISIONS
from plugat_cli.options import FOLDER, commas
from plugat_cli.progress import progress_bar

SECTIONS = tuple(dict.fromkeys(row.section for row in ROWS.values()))


def _names(flag: str, default: Collection[str], help: str) -> Callable[..., Callable[..., None]]:
    return click.option(
        flag, multiple=True, callback=commas, default=[",".join(default)], metavar="A,B,…", help=help
    )


@click.command(context_settings={"max_content_width": 110})
@click.argument("data", metavar="DATA_DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", metavar="WORK_DIR", type=FOLDER)
@_names("--filters", SUBJECTS, f"Of {', '.join(SUBJECTS)}. By default, all.")
@_names(
    "--victims",
    ("base", "sentences", "plugin"),
    f"Of {', '.join(VICTIMS)}. By default: base, sentences, plugin.",
)
@_names("--rows", ROWS, f"Of {', '.join(ROWS)}. Or whole tables: {', '.join(SECTIONS)}. By default, all.")
@_names(
    "--sizes",
    (),
    "ROW=N or TABLE=N: how many texts. By default, 200 harmful ones and up to 2,000 honest ones.",
)
@click.option(
    "--plugin", "plugins", multiple=True, metavar="NAME=FILE", help="One more victim, for its own model."
)
@click.option("--precision", type=click.Choice(PRECISIONS), default="auto")
@click.option(
    "--results", type=FOLDER, default=Path(__file__).parents[1] / "results", help="For the raw figures."
)
@click.option("--again", is_flag=True, help="Measure what is in the results too, after a change to the code.")
@click.option("--tables-only", is_flag=True, help="Measure nothing.")
def main(
    *,
    data: Path,
    work: Path,
    filters: Sequence[str],
    victims: Sequence[str],
    rows: Sequence[str],
    sizes: Sequence[str],
    plugins: Sequence[str],
    precision: str,
    results: Path,
    again: bool,
    tables_only: bool,
) -> None:
    """Measure, cheapest first, and print the Markdown tables of all that has been measured.

    Stop it at any time: the same command resumes. Processes that run at once need different filters.
    To train a plugin again, delete its file from WORK_DIR/benchmark/FILTER.
    """
    given = [(name, Plugin.load(file)) for name, _, file in (each.partition("=") for each in plugins)]
    counts = {name: click.IntRange(1)(count) for name, _, count in (each.partition("=") for each in sizes)}
    _require_known(filters, SUBJECTS)
    _require_known(victims, [*VICTIMS, *dict(given)])
    _require_known([*rows, *counts], [*ROWS, *SECTIONS])
    if taken := dict(given).keys() & VICTIMS:
        raise click.UsageError(f"The name {min(taken)} is taken. Give the plugin another.")

    for subject in SUBJECTS:
        wanted = {
            name: counts.get(name, counts.get(row.section, row.size))
            for name, row in ROWS.items()
            if subject in row.subjects and (name in rows or row.section in rows)
        }
        if subject in filters and wanted and not tables_only:
            with progress_bar() as progress:
                lab = Lab(subject, data, work, precision, given, progress)
                _measure(lab, victims, wanted, Results(results, subject), again=again)
    for subject in reversed(SUBJECTS):
        for line in Results(results, subject).markdown():
            click.echo(line)


def _require_known(names: Sequence[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        raise click.UsageError(f"There is no {min(unknown)!r}. Choose from: {', '.join(known)}.")


def _measure(
    lab: Lab, victims: Sequence[str], sizes: Mapping[str, int], results: Results, *, again: bool
) -> None:
    names = [*(name for name in VICTIMS if name in victims), *lab.given_plugins]
    if "sentences" in names and not lab.model.policy(None).harmful:  # no sentence is then the worst
        names.remove("sentences")
    for name in names:
        identity, plugin = lab.victim(name).identity, lab.plugin(name)
        parts = plugin.parts if plugin else ()
        results.start(name, {"identity": identity, "parts": parts, "training": lab.training_of(name)})
    for row, size in sizes.items():
        for name in names:
            if results.has(name, row, size) and not again:
                continue
            started = time.process_time()
            if cell := ROWS[row].measure(lab, name, size):
                results.add(name, row, cell, size=size, hardware=hardware(lab.model))
                seconds = time.process_time() - started
                click.echo(f"= {lab.name}, {row}, {name}: {shown_as(cell)} ({seconds:.0f} CPU s)", err=True)


if __name__ == "__main__":
    main()
