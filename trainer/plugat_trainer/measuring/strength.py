"""How much of a trained module to keep.

Part of the way from the base model to the trained one keeps much of the gain under attack, and gives back
most of the clean accuracy that training cost. On some data a module only does harm, and none is kept.
"""

import dataclasses

import numpy as np
import torch

from plugat.plugin.file import Plugin
from plugat.plugin.module import Module
from plugat_attacks import evaluate
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import served
from plugat_trainer.data.held_out import correct, score
from plugat_trainer.measuring.figures import attack_samples, clean_accuracies, shortened
from plugat_trainer.metrics import StrengthChoice, StrengthTrial
from plugat_trainer.run import TrainingRun

STRENGTHS = (0.0, 0.35, 0.7, 1.0)
# The share of `max_clean_drop` that a module may spend. The rest allows for the held-out rows' luck.
CLEAN_BUDGET = 1 / 3
MAX_EVASIONS_SCORED = 500


def with_module(run: TrainingRun, plugin: Plugin, trained: Module) -> tuple[Plugin, StrengthChoice]:
    """The plugin with the trained module, at the recipe's strength or else at the best of STRENGTHS.

    Of the strengths that keep clean accuracy, the best is the most accurate under attack and on the
    caught evasions. A tie goes to the stronger.
    """

    def at(strength: float) -> Plugin:
        return dataclasses.replace(plugin, module=weakened(trained, strength, earlier=plugin.module))

    if (given := run.recipe.strength) is not None:
        return at(given), StrengthChoice(given, tried=[])
    plugins = {strength: at(strength) for strength in STRENGTHS}
    held_out, task = run.held_out, run.model.task
    right = {s: correct(task, held_out.logits(each), held_out.examples) for s, each in plugins.items()}
    clean = {
        s: clean_accuracies(held_out.examples, held_out.weights, before=right[0], after=right[s])
        for s in STRENGTHS
    }
    # On a row with no label every changed answer counts as a loss, though some are corrections.
    unlabelled = run.split.unlabelled / len(run.examples)
    budget = (CLEAN_BUDGET + (1 - CLEAN_BUDGET) * unlabelled) * run.recipe.max_clean_drop / 100 + 1e-9
    allowed = {s: plugins[s] for s in STRENGTHS if all(c.before - c.after <= budget for c in clean[s])}
    attacked, evasions = _attacked(run, allowed), _on_evasions(run, allowed)

    best = max(allowed, key=lambda s: (attacked.get(s, 0) + evasions.get(s, 0), s))
    tried = [
        StrengthTrial(s, clean[s][0].after, clean[s][1].after, attacked.get(s), evasions.get(s))
        for s in STRENGTHS
    ]
    return plugins[best], StrengthChoice(best, tried)


def weakened(trained: Module, strength: float, *, earlier: Module | None) -> Module | None:
    """The module with this share of what training changed. At 0, it is the earlier module, or none."""
    if strength == 0:
        return earlier
    start = earlier or _without_effect(trained)
    adapters = trained.adapters
    if adapters is not None and start.adapters is not None:
        # Only the way up: with both halves scaled, the effect would fall with the square of the strength.
        adapters = torch.stack([adapters[:, 0], start.adapters[:, 1].lerp(adapters[:, 1], strength)], dim=1)
    return Module(
        start.tokens.lerp(trained.tokens, strength),
        start.prefixes.lerp(trained.prefixes, strength),
        adapters,
        blend=trained.blend - (1 - strength) * (trained.blend - start.blend),
    )


def _without_effect(module: Module) -> Module:
    return dataclasses.replace(
        module,
        adapters=None if module.adapters is None else torch.zeros_like(module.adapters),
        blend=0 if module.tokens.numel() or module.prefixes.numel() else 1,
    )


def _attacked(run: TrainingRun, plugins: dict[float, Plugin]) -> dict[float, float]:
    """Accuracy under a fresh synonym attack: the one that the module, not the guard, has to stop."""
    if len(plugins) == 1 or not (samples := attack_samples(run.recipe)):
        return {}
    victims = {f"strength {s:g}": served(run.model, plugin) for s, plugin in plugins.items()}
    # Another seed than the final measurement's, so that it mostly attacks other texts.
    seed = (run.recipe.seed + 1) % 2**32
    report = evaluate(
        victims,
        shortened(run.held_out.examples),
        settings=Settings(
            attacks=("synonym",), samples=samples, clean_samples=1, seed=seed, similarity="off"
        ),
        synonyms=run.synonyms,
        progress=run.progress,
    )
    return {s: report.accuracy(name, "synonym") for s, name in zip(plugins, victims, strict=True)}


def _on_evasions(run: TrainingRun, plugins: dict[float, Plugin]) -> dict[float, float]:
    """Accuracy on the evasions that were trained on. The held-out ones are left for the report."""
    if not (examples := run.trained_evasions[-MAX_EVASIONS_SCORED:]):
        return {}
    logits = {s: score(run.model, each, examples, "evasions", run.progress) for s, each in plugins.items()}
    return {s: float(np.mean(correct(run.model.task, logits[s], examples))) for s in plugins}
