"""python -m benchmarks.papers DATA RESULTS [EXPERIMENT]..."""

from pathlib import Path
from typing import Any

import click

from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.lab import Lab
from benchmarks.papers.tables import similarity_table, table
from plugat.encoder import PRECISIONS

NAMES = (*EXPERIMENTS, "similarity")


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("experiments", nargs=-1, type=click.Choice(NAMES))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="The pretrained encoder.")
@click.option("--synonyms", required=True, metavar="FILE", help="For attacks. No training sees this table.")
@click.option("--scale", default=1.0, help="Multiplies the epochs and the attacks' sample sizes.")
@click.option("--device", default="auto")
@click.option("--precision", type=click.Choice(PRECISIONS), default="auto", help="Of the attacked models.")
@click.option("--tables", is_flag=True, help="Print what is finished, and run nothing.")
def main(experiments: tuple[str, ...], **options: Any) -> None:
    """Run the named experiments, or all, and print a table for each. The same command resumes."""
    lab = Lab(**options)
    for name in experiments or NAMES:
        click.echo(f"\n### {name}\n")
        for line in similarity_table(lab) if name == "similarity" else table(lab, EXPERIMENTS[name]):
            click.echo(line)


if __name__ == "__main__":
    main()
