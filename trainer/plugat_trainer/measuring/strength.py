"""How much of a trained module to keep.

Part of the way from the base model to the trained one keeps much of the gain under attack, and gives back
most of the clean accuracy that training cost. On some data a module only does harm, and none is kept.
"""

import dataclasses
from collections.abc import Callable
from statistics import fmean

import torch

from plugat.example import Example
from plugat.parts.module import Module
from plugat.plugin import Plugin
from plugat_trainer.data.held_out import are_right
from plugat_trainer.measuring.accuracy import CleanAccuracy, compare_clean, under_attack
from plugat_trainer.measuring.fixes import MAX_EVASIONS_SCORED
from plugat_trainer.measuring.tricks import disguised_accuracy, tricks_of
from plugat_trainer.recipe import PRESETS
from plugat_trainer.run import TrainingRun

# The share of `max_clean_drop` that a module may spend. The rest allows for the held-out rows' luck.
CLEAN_BUDGET = 1 / 3


def best_strength(run: TrainingRun, at: Callable[[float], Plugin]) -> tuple[float, list[dict[str, float]]]:
    """The best of the preset's strengths, and the held-out accuracies at each.

    Of the strengths that keep clean accuracy, the best gets the most must-pass rows right. Next it is the
    most accurate under attack, on the caught evasions and under a learned trick. A tie goes to the stronger.
    """
    clean = {s: compare_clean(run, at(0.0), at(s)) for s in PRESETS[run.preset].strengths}
    allowed = {s: at(s) for s in clean if _keeps_accuracy(run, clean[s])}
    gains = {
        "attacked": _attacked(run, allowed),
        # The held-out evasions are left for the report.
        "evasions": _accuracy(run, allowed, run.trained_evasions[-MAX_EVASIONS_SCORED:], "evasions"),
        "disguised": {s: disguised_accuracy(run, each) for s, each in allowed.items() if tricks_of(each)},
    }
    required = _accuracy(run, allowed, run.must_pass, "must-pass rows")
    best = max(allowed, key=lambda s: (required.get(s, 0), sum(own.get(s, 0) for own in gains.values()), s))
    return best, [
        {"strength": s, "clean": overall.after, "balanced": balanced.after}
        | {name: own[s] for name, own in gains.items() if s in own}
        for s, (overall, balanced) in clean.items()
    ]


def without_harmful_transfer(run: TrainingRun, plugin: Plugin) -> Plugin:
    """A module from another base model is kept only if it keeps this one's clean accuracy."""
    if plugin.module is None or run.earlier is None or run.earlier.manifest.transferred_from is None:
        return plugin
    bare = dataclasses.replace(plugin, module=None)
    # With no data there are no rows to judge it by, and the gate checks it on the shipped texts.
    if not run.examples or _keeps_accuracy(run, compare_clean(run, bare, plugin)):
        return plugin
    run.warn(
        "The earlier plugin's module costs this model too much clean accuracy, so it is not carried over."
    )
    return bare


def _keeps_accuracy(run: TrainingRun, figures: tuple[CleanAccuracy, CleanAccuracy]) -> bool:
    # On a row with no label every changed answer counts as a loss, though some are corrections.
    unlabelled = run.split.unlabelled / len(run.examples)
    budget = (CLEAN_BUDGET + (1 - CLEAN_BUDGET) * unlabelled) * run.recipe.max_clean_drop / 100 + 1e-9
    return all(each.before - each.after <= budget for each in figures)


def weakened(trained: Module, strength: float, *, earlier: Module | None) -> Module:
    """The module with this share of what training changed."""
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
    if len(plugins) == 1 or not run.attack_samples:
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
    replies = {s: run.held_out.ask(each, examples, stage) for s, each in plugins.items()}
    return {s: fmean(are_right([each.labels for each in replies[s]], examples)) for s in plugins}
