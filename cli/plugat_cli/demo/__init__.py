"""`plugat demo`: attack a real model, train a plugin, attack again, serve it."""

import shlex
import sys
import time
from pathlib import Path

import click

from plugat.encoder import PRECISIONS
from plugat.errors import ModelError
from plugat.source import ModelSource
from plugat_cli.demo import sentiment, toxicity
from plugat_cli.demo.steps import heading, say, serve_and_call
from plugat_cli.options import FOLDER, option, seed_option


@click.command()
@option("--out", type=FOLDER, default="plugat-demo", help="For the plugin and the report.")
@option("--samples", type=click.IntRange(1), help="Texts to attack.  [default: 20 insults, or 40 reviews]")
@option("--minutes", type=float, default=4.0, help="Time for training the plugin.")
@option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@option("--precision", type=click.Choice(PRECISIONS), default="auto", help="Of matrix products.")
@seed_option
def demo(*, out: Path, samples: int | None, minutes: float, device: str, precision: str, seed: int) -> None:
    """Do the whole job on a real toxicity filter, in a few minutes.

    If that model cannot be downloaded, a smaller sentiment model stands in.
    """
    started = time.monotonic()
    out.mkdir(parents=True, exist_ok=True)
    source = ModelSource(toxicity.MODEL, device=device, precision=precision)
    heading(f"1. Load {source.model}")
    try:
        model = source.load()
    except ModelError as error:
        say(f"{error} So the demo uses a sentiment model and film reviews, in place of a toxicity filter.")
        source = ModelSource(sentiment.MODEL, device=device, precision=precision)
        made = sentiment.harden(source.load(), out, samples=samples or 40, minutes=minutes, seed=seed)
    else:
        made = toxicity.harden(model, out, samples=samples or 20, minutes=minutes, seed=seed)

    heading("5. Serve it")
    serve = ["serve", "--model", source.model, "--plugin", str(made.file), *["--force"] * made.failed]
    serve_and_call([*serve, "--device", device, "--precision", precision], made)

    heading(f"Done in {(time.monotonic() - started) / 60:.1f} minutes. Next:")
    plugat = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "plugat" else "plugat"
    click.echo(f"  Read the report     {out / 'report' / 'report.html'}")
    click.echo(f"  Serve this plugin   {plugat} {shlex.join(serve)}")
    click.echo(f"  Harden your filter  {plugat} train --model MODEL --out mine.safetensors")
    click.echo(f"  Attack your model   {plugat} evaluate --model MODEL --data test.csv --out report")
