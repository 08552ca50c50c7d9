"""python -m benchmarks.papers DATA RESULTS [EXPERIMENT]..."""

from pathlib import Path
from typing import Any

import click

from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.lab import Lab
from benchmarks.papers.tables import attack_table, similarity_table
from plugat.encoder import PRECISIONS

NAMES = (*EXPERIMENTS, "similarity")


def _victims(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("Write it as DATASET=MODEL, such as sst2=my-model.")
    return dict(value.split("=", 1) for value in values)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("results", type=click.Path(file_okay=False, path_type=Path))
@click.argument("experiments", nargs=-1, type=click.Choice(NAMES))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="The victims' bare encoder.")
@click.option("--victim", multiple=True, metavar="DATASET=MODEL", callback=_victims, help="A ready victim.")
@click.option("--minutes", default=2.0, help="The time scale: training time for each method.")
@click.option("--rows", default=800, help="Training rows for the papers' methods; 0 for all.")
@click.option("--samples", default=300, help="Texts to attack on SST-2. Other data gets a third.")
@click.option("--words", default=60, help="Cut every text to this many words; 0 for no cut.")
@click.option("--learning-rate", default=1e-4, help="When all weights are trained.")
@click.option("--synonyms", required=True, metavar="FILE", help="For the attack. Training uses WordNet.")
@click.option("--device", default="auto")
@click.option("--precision", type=click.Choice(PRECISIONS), default="auto")
@click.option("--seed", default=0)
@click.option("--tables", is_flag=True, help="Print what is finished, and run nothing.")
def main(experiments: tuple[str, ...], **options: Any) -> None:
    """Run the named experiments, or all, and print a table for each. The same command resumes."""
    lab = Lab(**options)
    for name in experiments or NAMES:
        click.echo(f"\n### {name}\n")
        for line in similarity_table(lab) if name == "similarity" else attack_table(lab, EXPERIMENTS[name]):
            click.echo(line)


if __name__ == "__main__":
    main()
