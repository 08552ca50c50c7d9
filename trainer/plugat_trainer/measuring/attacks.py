"""Accuracy under attack, on held-out rows, for as many texts as there is time for."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from plugat.example import Example
from plugat.plugin import Plugin
from plugat_attacks import evaluate_accuracy
from plugat_attacks.evaluation.sample import balanced
from plugat_attacks.report.results import WORST
from plugat_attacks.settings import Settings
from plugat_attacks.victims.served import served
from plugat_trainer.recipe import PRESETS, Recipe
from plugat_trainer.run import TrainingRun

# An attack's cost grows with the square of a text's length, so it gets only the start of a long text.
ATTACKED_WORDS = 50
TEXTS_IN_A_ROUND = 4  # between looks at the clock


def attack_samples(recipe: Recipe) -> int:
    default = PRESETS[recipe.preset or "quick"].attack_samples
    return default if recipe.attack_samples is None else recipe.attack_samples


def under_attack(
    run: TrainingRun, plugins: Mapping[str, Plugin | None], attacks: tuple[str, ...], *, seed: int
) -> tuple[int, dict[tuple[str, str], float]]:
    """The number of texts, and each plugin's accuracy under a fresh search of each attack, and the worst."""
    victims = {name: served(run.model, plugin) for name, plugin in plugins.items()}
    sample = balanced(shortened(run.held_out.examples), attack_samples(run.recipe), seed=seed)
    # A number of texts that the user gave is kept to.
    is_timed = run.schedule.seconds_for_stage < math.inf and run.recipe.attack_samples is None
    size, texts, right = TEXTS_IN_A_ROUND if is_timed else len(sample), 0, Counter[tuple[str, str]]()
    while texts < len(sample) and (texts == 0 or run.schedule.seconds_for_stage > 0):
        chunk = sample[texts : texts + size]
        settings = Settings(attacks=attacks, samples=len(chunk), clean_samples=1, seed=seed, similarity="off")
        report = evaluate_accuracy(
            victims, chunk, settings=settings, synonyms=run.synonyms, progress=run.progress
        )
        for name, own in report.victims.items():
            right.update({(name, test): own.tests[test].accuracy.hits for test in (*attacks, WORST)})
        texts += len(chunk)
    return texts, {key: count / texts for key, count in right.items()}


def shortened(examples: Sequence[Example], *, words: int = ATTACKED_WORDS) -> list[Example]:
    """The examples as they are attacked."""

    def start(text: str) -> str:
        return "".join(re.findall(r"\s*\S+", text[: 10 * words])[:words])

    return [
        dataclasses.replace(e, text=start(e.text), text_pair=e.text_pair and start(e.text_pair))
        for e in examples
    ]
