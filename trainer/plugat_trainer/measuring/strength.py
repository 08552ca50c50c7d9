"""How much of a trained module to keep.

Part of the way from the base model to the trained one keeps much of the gain under attack, and gives back
most of the clean accuracy that training cost. On some data a module only does harm, and none is kept.
"""

import dataclasses

import numpy as np
import torch

from plugat.example import Example
from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat_trainer.data.held_out import correct, score
from plugat_trainer.measuring.attacks import attack_samples, under_attack
from plugat_trainer.measuring.figures import MAX_EVASIONS_SCORED, clean_accuracies
from plugat_trainer.measuring.tricks import disguised_accuracy
from plugat_trainer.metrics import CleanAccuracy, StrengthChoice, StrengthTrial
from plugat_trainer.recipe import PRESETS
from plugat_trainer.run import TrainingRun

# The share of `max_clean_drop` that a module may spend. The rest allows for the held-out rows' luck.
CLEAN_BUDGET = 1 / 3


def with_module(run: TrainingRun, plugin: Plugin, trained: Module) -> tuple[Plugin, StrengthChoice]:
    """The plugin with the trained module, at the recipe's strength or else at the best of its preset's.

    Of the strengths that keep clean accuracy, the best gets the most must-pass rows right. Next it is the
    most accurate under attack, on the caught evasions and under a learned trick. A tie goes to the stronger.
    """

    def at(strength: float) -> Plugin:
        return dataclasses.replace(plugin, module=weakened(trained, strength, earlier=plugin.module))

    if (given := run.recipe.strength) is not None:
        return at(given), StrengthChoice(given, tried=[])
    strengths = PRESETS[run.recipe.preset or "quick"].strengths
    plugins = {strength: at(strength) for strength in strengths}
    clean = {s: _clean(run, before=plugins[0], after=plugins[s]) for s in strengths}
    allowed = {s: plugins[s] for s in strengths if _keeps_accuracy(run, clean[s])}
    attacked = _attacked(run, allowed)
    # The held-out evasions are left for the report.
    evasions = _accuracy(run, allowed, run.trained_evasions[-MAX_EVASIONS_SCORED:], "evasions")
    required = _accuracy(run, allowed, run.must_pass, "must-pass rows")
    disguised = {s: disguised_accuracy(run, each) for s, each in allowed.items()}

    def merit(s: float) -> tuple[float, ...]:
        return required.get(s, 0), attacked.get(s, 0) + evasions.get(s, 0) + (disguised[s] or 0), s

    best = max(allowed, key=merit)
    tried = [
        StrengthTrial(
            s, clean[s][0].after, clean[s][1].after, attacked.get(s), evasions.get(s), disguised.get(s)
        )
        for s in strengths
    ]
    return plugins[best], StrengthChoice(best, tried)


def without_harmful_transfer(run: TrainingRun, plugin: Plugin) -> Plugin:
    """A module from another base model is kept only if it keeps this one's clean accuracy."""
    if plugin.module is None or run.earlier is None or run.earlier.manifest.transferred_from is None:
        return plugin
    bare = dataclasses.replace(plugin, module=None)
    if _keeps_accuracy(run, _clean(run, before=bare, after=plugin)):
        return plugin
    run.warn(
        "The earlier plugin's module costs this model too much clean accuracy, so it is not carried over."
    )
    return bare


def _clean(run: TrainingRun, *, before: Plugin, after: Plugin) -> tuple[CleanAccuracy, CleanAccuracy]:
    held_out = run.held_out
    old, new = (correct(run.model.task, held_out.logits(each), held_out.examples) for each in (before, after))
    return clean_accuracies(held_out.examples, held_out.weights, before=old, after=new)


def _keeps_accuracy(run: TrainingRun, figures: tuple[CleanAccuracy, CleanAccuracy]) -> bool:
    # On a row with no label every changed answer counts as a loss, though some are corrections.
    unlabelled = run.split.unlabelled / len(run.examples)
    budget = (CLEAN_BUDGET + (1 - CLEAN_BUDGET) * unlabelled) * run.recipe.max_clean_drop / 100 + 1e-9
    return all(each.before - each.after <= budget for each in figures)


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
    if len(plugins) == 1 or not attack_samples(run.recipe):
        return {}
    named = {f"strength {s:g}": plugin for s, plugin in plugins.items()}
    # Another seed than the final measurement's, so that it mostly attacks other texts.
    _, found = under_attack(run, named, ("synonym",), seed=(run.recipe.seed + 1) % 2**32)
    return {s: found[name, "synonym"] for s, name in zip(plugins, named, strict=True)}


def _accuracy(
    run: TrainingRun, plugins: dict[float, Plugin], examples: list[Example], stage: str
) -> dict[float, float]:
    if not examples:
        return {}
    logits = {s: score(run.model, each, examples, stage, run.progress) for s, each in plugins.items()}
    return {s: float(np.mean(correct(run.model.task, logits[s], examples))) for s in plugins}
