"""`plugat demo`: attack a real model, train a plugin, attack again, serve it."""

import json
import os
import shlex
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plugat.encoder import PRECISIONS
from plugat.errors import PlugatError
from plugat.source import ModelSource
from plugat_cli.options import FOLDER, option, seed_option
from plugat_cli.progress import progress_bar

if TYPE_CHECKING:
    from plugat import Classifier, Plugin, Prediction
    from plugat_attacks.report.output import Report
    from plugat_attacks.report.results import Evasion

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ATTACKS = ("deepwordbug", "synonym", "guard-aware")
REVIEW_RATE = 0.05
QUERIES = 300  # for each text
CLEAN_TEXTS = 300  # held out in training, and again in the test
SHOWN = 4


@click.command()
@option("--out", type=FOLDER, default="plugat-demo", help="For the data, the plugin and the report.")
@option("--minutes", type=float, default=1.0, help="Time for training the module.")
@option("--samples", type=int, default=40, help="Reviews to attack.")
@option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@option("--precision", type=click.Choice(PRECISIONS), default="auto", help="Of matrix products.")
@seed_option
def demo(*, out: Path, minutes: float, samples: int, device: str, precision: str, seed: int) -> None:
    """Do the whole job on a real sentiment model, in a few minutes."""
    from plugat_attacks import evaluate_accuracy
    from plugat_attacks.report.results import WORST
    from plugat_attacks.settings import Settings
    from plugat_cli.demo_reviews import write_reviews
    from plugat_trainer import Recipe, train

    started = time.monotonic()
    settings = Settings(
        attacks=ATTACKS,
        samples=samples,
        clean_samples=CLEAN_TEXTS,
        query_budget=QUERIES,
        seed=seed,
        similarity="off",
    )
    recipe = Recipe(
        minutes=minutes, seed=seed, holdout=CLEAN_TEXTS, attack_samples=0, review_rate=REVIEW_RATE
    )
    data, test = out / "demo-train.csv", out / "demo-test.csv"
    file, folder = out / "reviews.safetensors", out / "report"

    _heading(f"1. Load {MODEL} and some film reviews")
    out.mkdir(parents=True, exist_ok=True)
    write_reviews(train=data, test=test, seed=seed)
    model = ModelSource(MODEL, device=device, precision=precision).load()
    click.echo(f"Running on {model.device} in {model.precision}.")

    _heading("2. Attack it")
    with progress_bar() as progress:
        report = evaluate_accuracy(model, test, settings=settings, out=folder, progress=progress)
    figures = ", ".join(f"{report.accuracy('base', attack):.0%} under {attack}" for attack in ATTACKS)
    _say(f"It is right on {report.accuracy('base'):.0%} of clean reviews, but {figures}.")

    _heading("3. Train a plugin with the model frozen: a guard, a module and a review rule")
    with progress_bar() as progress:
        plugin = train(model, data, recipe=recipe, progress=progress)
    plugin.save(file)
    steps = plugin.manifest.metrics["training"]["steps"]
    _say(f"Wrote {file}: {file.stat().st_size / 1e6:.1f} MB, after {steps} steps.")

    _heading("4. Attack the plugin with a fresh search, with review and without")
    with progress_bar() as progress:
        report = evaluate_accuracy(
            model, test, plugin=plugin, settings=settings, out=folder, progress=progress
        )
    click.echo(f"{report.table()}\n")
    _say(_what_review_buys(report))
    _say(
        f"The worst attack still beats the plugin on {1 - report.accuracy('plugin', WORST):.0%} of these "
        "reviews. The model saw many of them in its own training, and they are few and short, so these "
        "figures are not the benchmark's."
    )
    stopped = _stopped(model, plugin, report)
    _show(stopped)

    _heading("5. Serve it")
    text = stopped[0][0].text if stopped else "a gre4t film"
    serve = ["serve", "--model", MODEL, "--plugin", str(file), *["--force"] * plugin.manifest.failed]
    with _service([*serve, "--device", device, "--precision", precision]) as url:
        for body in ({"text": text}, {"text": text, "plugin_id": file.stem}):
            _call(url, body)

    _heading(f"Done in {(time.monotonic() - started) / 60:.1f} minutes. Next:")
    plugat = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "plugat" else "plugat"
    click.echo(f"  Read the report     {folder / 'report.html'}")
    click.echo(f"  Serve this plugin   {plugat} {shlex.join(serve)}")
    click.echo(f"  Attack your model   {plugat} evaluate --model MODEL --data test.csv --out report")
    click.echo(f"  Harden it           {plugat} train --model MODEL --data train.csv --out mine.safetensors")


def _what_review_buys(report: "Report") -> str:
    from plugat_attacks.report.results import NO_REVIEW

    base, without, whole = (report.accuracy(name, "guard-aware") for name in ("base", NO_REVIEW, "plugin"))
    review = report.victims["plugin"].review
    assert review is not None
    return (
        f"Against an attacker who has the guard, the base model holds {base:.0%} of the reviews, and the "
        f"plugin {without:.0%}. With its third answer, which sends a doubtful text to a person, it holds "
        f"{whole:.0%}. That answer is given for {review.reviewed.value:.0%} of the clean reviews."
    )


def _stopped(model: "Classifier", plugin: "Plugin", report: "Report") -> list[tuple["Evasion", "Prediction"]]:
    """A few texts that fool the base model but not the plugin, from different reviews and attacks."""
    fooled = [e for e in report.evasions if e.victim == "base" and "plugin" in e.held_by]
    answers = model.predict([evasion.text for evasion in fooled], plugin=plugin)
    left = [
        (e, answer)
        for e, answer in zip(fooled, answers, strict=True)
        if answer.review or answer.label == e.label
    ]
    chosen: list[tuple[Evasion, Prediction]] = []

    def likeness(pair: tuple["Evasion", "Prediction"]) -> tuple[int, int]:
        evasion, answer = pair
        alike = sum((e.attack == evasion.attack) + (a.review == answer.review) for e, a in chosen)
        return alike, evasion.words_changed

    while left and len(chosen) < SHOWN:
        chosen.append(min(left, key=likeness))
        left = [pair for pair in left if pair[0].row != chosen[-1][0].row]
    return chosen


def _show(stopped: list[tuple["Evasion", "Prediction"]]) -> None:
    from plugat_attacks.report.markup import visible

    if stopped:
        click.echo("\nTexts that fooled the base model, and no longer get through:")
    for evasion, answer in stopped:
        click.echo(
            f"\n  {'original':12} {visible(evasion.original)}\n  {evasion.attack:12} {visible(evasion.text)}"
        )
        verdict = f"review ({', '.join(answer.reasons)})" if answer.review else answer.label
        click.echo(f"  {'':12} base: {evasion.predicted}, plugin: {verdict}")


@contextmanager
def _service(arguments: list[str]) -> Iterator[str]:
    """The real service, in its own process on a free port. Yields its URL."""
    command = [sys.executable, "-m", "plugat_cli", *arguments, "--host", "127.0.0.1", "--port", "0"]
    # The user's own settings would point this throwaway service at their store, queue or keys.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PLUGAT_")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr is not None
        try:
            line = ""
            for line in server.stderr:
                if line.startswith("{") and (event := json.loads(line)).get("event") == "listening":
                    yield event["url"]
                    return
            raise PlugatError(f"The service did not start: {line}")
        finally:
            server.terminate()
            server.communicate()


def _call(url: str, body: dict[str, str]) -> None:
    import httpx

    answer = httpx.post(f"{url}/predict", json=body, timeout=60, trust_env=False).raise_for_status().json()
    [prediction] = answer["predictions"]
    click.echo(f"POST /predict {json.dumps(body)}")
    click.echo(
        f"  → {prediction['label']} {prediction['score']:.3f}, plugin_id {json.dumps(answer['plugin_id'])}, "
        f"repairs {json.dumps(prediction['repairs'])}, review {json.dumps(prediction['review'])}"
    )


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _say(text: str) -> None:
    click.echo(textwrap.fill(text, 110))
