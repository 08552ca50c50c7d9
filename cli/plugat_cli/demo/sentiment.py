"""The demo on a sentiment model, which has no harmful label."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from plugat_cli.demo.reviews import write_reviews
from plugat_cli.demo.steps import Made, heading, say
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


def harden(model: "Classifier", out: Path, *, samples: int, minutes: float, seed: int) -> Made:
    from plugat_attacks import evaluate_accuracy
    from plugat_attacks.report.results import WORST
    from plugat_attacks.settings import Settings
    from plugat_trainer import Recipe, train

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

    write_reviews(train=data, test=test, seed=seed)
    click.echo(f"Running {MODEL} on {model.device} in {model.precision}.")

    heading("2. Attack it")
    with progress_bar() as progress:
        report = evaluate_accuracy(model, test, settings=settings, out=folder, progress=progress)
    figures = ", ".join(f"{report.accuracy('base', attack):.0%} under {attack}" for attack in ATTACKS)
    say(f"It is right on {report.accuracy('base'):.0%} of clean reviews, but {figures}.")

    heading("3. Train a plugin with the model frozen: a guard, a module and a review rule")
    with progress_bar() as progress:
        plugin = train(model, data, recipe=recipe, progress=progress)
    plugin.save(file)
    steps = plugin.manifest.metrics["training"]["steps"]
    say(f"Wrote {file}: {file.stat().st_size / 1e6:.1f} MB, after {steps} steps.")

    heading("4. Attack the plugin with a fresh search, with review and without")
    with progress_bar() as progress:
        report = evaluate_accuracy(
            model, test, plugin=plugin, settings=settings, out=folder, progress=progress
        )
    click.echo(f"{report.table()}\n")
    say(_what_review_buys(report))
    say(
        f"The worst attack still beats the plugin on {1 - report.accuracy('plugin', WORST):.0%} of these "
        "reviews. The model saw many of them in its own training, and they are few and short, so these "
        "figures are not the benchmark's."
    )
    stopped = _stopped(model, plugin, report)
    _show(stopped)
    return Made(file, plugin.manifest.failed, stopped[0][0].text if stopped else "a gre4t film")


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
