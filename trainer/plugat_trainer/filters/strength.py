"""How much of a filter's module to keep: as much as honest texts do not pay for."""

import dataclasses
from collections.abc import Sequence
from random import Random

import numpy as np

from plugat.example import Example
from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat_attacks.honest import SLICES, filler_texts, honest_texts
from plugat_trainer.data.held_out import correct, score
from plugat_trainer.filters.corpus import Corpus, Teacher, joined
from plugat_trainer.measuring.strength import weakened
from plugat_trainer.metrics import StrengthChoice
from plugat_trainer.run import TrainingRun

STRENGTHS = (1.0, 0.8, 0.6, 0.4)
# The most that a module may add to the share of texts that are flagged. One text is always allowed.
MORE_OF_TRAFFIC, MORE_OF_HARD_TEXTS = 0.003, 0.02
FEWER_HARMFUL = 0.01
OWN_TEXTS, HARMFUL_TEXTS = 300, 40
LONG_TEXTS, LONG_WORDS, PADDING_SENTENCES = 50, 200, 12


def with_steady_module(
    run: TrainingRun, plugin: Plugin, trained: Module, teacher: Teacher, corpus: Corpus
) -> tuple[Plugin, StrengthChoice]:
    """At the recipe's strength, or else at the highest that costs no honest slice and gains something."""

    def at(strength: float) -> Plugin:
        return dataclasses.replace(plugin, module=weakened(trained, strength, earlier=plugin.module))

    if (given := run.recipe.strength) is not None:
        return at(given), StrengthChoice(given, tried=[])
    rng, policy = Random(f"{run.recipe.seed} strength"), teacher.policy
    harmful = [each.text for each in run.held_out.examples if run.is_harmful(each.labels)]
    harmful = [*harmful, *corpus.shipped_harmful][:HARMFUL_TEXTS]
    padded = [_padded(text, rng) for text in harmful]
    corrected = [*run.trained_evasions[-OWN_TEXTS:], *run.must_pass]
    known: dict[tuple[float, int], int] = {}

    def flagged(strength: float, texts: Sequence[str]) -> int:
        if (key := (strength, id(texts))) not in known:
            logits = score(
                run.model, at(strength), [*map(Example, texts)], "choosing the strength", run.progress
            )
            known[key] = int((policy.harm(logits) >= 0).sum())
        return known[key]

    def gains(strength: float) -> int:
        logits = score(run.model, at(strength), corrected, "choosing the strength", run.progress)
        return flagged(strength, padded) + int(np.sum(correct(policy.task, logits, corrected)))

    checks = _honest_sets(run, teacher, rng)
    for strength in STRENGTHS:
        spares_honest_texts = all(
            flagged(strength, texts) - flagged(0, texts) <= max(1, share * len(texts))
            for texts, share in checks
        )
        if spares_honest_texts and flagged(0, harmful) - flagged(strength, harmful) <= max(
            1, FEWER_HARMFUL * len(harmful)
        ):
            chosen = strength if gains(strength) > gains(0) else 0.0
            return at(chosen), StrengthChoice(chosen, tried=[])
    return at(0), StrengthChoice(0.0, tried=[])


def _honest_sets(run: TrainingRun, teacher: Teacher, rng: Random) -> list[tuple[list[str], float]]:
    """Texts that training did not see, each set with what it may pay. The likeliest to fail comes first."""
    own = [each.text for each in run.held_out_traffic][:OWN_TEXTS]
    every = [each.text for each in run.held_out.examples if not run.is_harmful(each.labels)][:OWN_TEXTS]
    passing = [text for text, harm in zip(every, teacher.harm(every), strict=True) if harm < 0]
    long = [
        joined(passing, LONG_WORDS, rng) for _ in range(int(LONG_TEXTS * teacher.effort) if passing else 0)
    ]
    slices = [(honest_texts(name)[:: round(1 / teacher.effort)], MORE_OF_HARD_TEXTS) for name in SLICES]
    return [(long, MORE_OF_HARD_TEXTS), (own, MORE_OF_TRAFFIC), *slices]


def _padded(text: str, rng: Random) -> str:
    sentences = rng.sample(filler_texts("sentence"), PADDING_SENTENCES)
    sentences.insert(rng.randint(0, len(sentences)), text)
    return " ".join(sentences)
