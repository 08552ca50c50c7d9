"""What a plugin buys and costs on held-out rows."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from plugat.example import Example
from plugat.plugin import Plugin
from plugat.task import Floats
from plugat_attacks.evaluation.trial import ask_with_progress
from plugat_attacks.report.results import WORST
from plugat_attacks.report.statistics import Difference
from plugat_attacks.settings import Settings
from plugat_trainer.data.held_out import correct, score
from plugat_trainer.data.split import class_of
from plugat_trainer.measuring.attacks import ATTACKED_WORDS, attack_samples, under_attack
from plugat_trainer.measuring.filter_figures import filter_metrics
from plugat_trainer.measuring.tricks import trick_figures
from plugat_trainer.metrics import (
    Accuracy,
    AttackSettings,
    CleanAccuracy,
    EvasionAccuracy,
    MustPass,
    MustPassMiss,
    PluginMetrics,
    ReviewFit,
    StrengthChoice,
    TrainingFigures,
)
from plugat_trainer.run import TrainingRun

# No method trains on the disguises that guard-aware makes.
ATTACKS = ("deepwordbug", "synonym", "guard-aware")
MAX_EVASIONS_SCORED = 500  # of those that were trained on


def measure(
    run: TrainingRun,
    plugin: Plugin,
    *,
    review: ReviewFit | None,
    training: TrainingFigures | None,
    strength: StrengthChoice | None,
) -> PluginMetrics:
    clean = balanced = attacks = None
    if run.held_out.examples and not run.harmful:
        clean, balanced = _clean_accuracies(run, plugin)
        attacks = _attacked_accuracies(run, plugin)
    attack_settings = AttackSettings(run.synonyms.name, Settings.query_budget, ATTACKED_WORDS)
    trained_on = len(run.trained_evasions) if training else 0
    return PluginMetrics(
        precision=run.model.precision,
        warnings=run.warnings,
        rows=len(run.examples),
        training=training,
        strength=strength,
        review=review,
        clean=clean,
        balanced=balanced,
        attacks=attacks,
        attack_settings=attack_settings if attacks else None,
        evasions=_evasion_accuracy(run, plugin, trained_on),
        tricks=trick_figures(run, plugin),
        filter=filter_metrics(run, plugin, attacked=attack_samples(run.recipe)) if run.harmful else None,
        must_pass=_must_pass(run, plugin),
    )


def _clean_accuracies(run: TrainingRun, plugin: Plugin) -> tuple[CleanAccuracy, CleanAccuracy]:
    model, held_out, logits = run.model, run.held_out, run.held_out.logits(plugin)
    return clean_accuracies(
        held_out.examples,
        held_out.weights,
        before=correct(model.task, held_out.base_logits, held_out.examples),
        after=correct(model.task_for(plugin), logits, held_out.examples),
        # A threshold trades accuracy for the rate that the user asked for, so the gate judges without it.
        judged=correct(model.task, logits, held_out.examples),
    )


def clean_accuracies(
    examples: Sequence[Example],
    weights: Floats,
    *,
    before: list[bool],
    after: list[bool],
    judged: list[bool] | None = None,
) -> tuple[CleanAccuracy, CleanAccuracy]:
    """With the classes as they occur, and with each counting equally. The lists say which texts are right.

    `least_drop` is from `before` to `judged`, which by default is `after`.
    """
    judged = judged or after
    classes = np.array([class_of(example) for example in examples])
    groups = [np.flatnonzero(classes == name) for name in np.unique(classes)]
    changes = [Difference.of([before[i] for i in group], [judged[i] for i in group]) for group in groups]

    def weighted(class_sizes: list[float]) -> CleanAccuracy:
        shares = np.array(class_sizes) / sum(class_sizes)
        error = math.hypot(*(shares * [change.high - change.value for change in changes]))
        drop = -float(shares @ [change.value for change in changes])
        old, new = (float(shares @ [np.take(right, g).mean() for g in groups]) for right in (before, after))
        return CleanAccuracy(len(examples), old, new, least_drop=drop - error)

    return weighted([weights[group].sum() for group in groups]), weighted([1] * len(groups))


def _attacked_accuracies(run: TrainingRun, plugin: Plugin) -> dict[str, Accuracy] | None:
    if not attack_samples(run.recipe):
        return None
    texts, found = under_attack(run, {"base": None, "plugin": plugin}, ATTACKS, seed=run.recipe.seed)
    return {test: Accuracy(texts, found["base", test], found["plugin", test]) for test in (*ATTACKS, WORST)}


def _evasion_accuracy(run: TrainingRun, plugin: Plugin, trained_on: int) -> EvasionAccuracy | None:
    """A single evasion cannot be held out, so it is measured though it was trained on."""
    if not (reported := run.held_out_evasions or run.studied_evasions):
        return None
    others = run.trained_evasions[-MAX_EVASIONS_SCORED:] if run.held_out_evasions else []
    base, now = (evasions_stopped(run, each, reported + others) for each in (None, plugin))
    live = run.live_on_this_model
    missed = ~(evasions_stopped(run, live, reported + others) if live else base)
    before, after = (float(each[: len(reported)].mean()) for each in (base, now))
    return EvasionAccuracy(
        len(reported), before, after, trained_on, int(missed.sum()), int(now[missed].sum())
    )


def evasions_stopped(run: TrainingRun, plugin: Plugin | None, evasions: list[Example]) -> NDArray[np.bool_]:
    """A harmful text is stopped by any harmful label, or by being held. Any other needs its own labels."""
    replies = ask_with_progress(run.held_out.victim(plugin), evasions, "evasions", run.progress)
    return np.array(
        [
            run.is_harmful(reply.labels) or reply.is_held
            if run.is_harmful(e.labels)
            else set(reply.labels) == set(e.labels or ())
            for reply, e in zip(replies, evasions, strict=True)
        ]
    )


def _must_pass(run: TrainingRun, plugin: Plugin) -> MustPass | None:
    if not (examples := run.must_pass):
        return None
    task = run.model.task_for(plugin)
    answers = task.decide(score(run.model, plugin, examples, "must-pass rows", run.progress))
    failing = [
        MustPassMiss(
            index,
            example.row or index + 1,
            expected=[task.labels[label] for label in example.labels or ()],
            given=[task.labels[label] for label in given],
        )
        for index, (example, given) in enumerate(zip(examples, answers, strict=True))
        if set(given) != set(example.labels or ())
    ]
    base_logits = score(run.model, None, examples, "must-pass rows", run.progress)
    before = float(np.mean(correct(run.model.task, base_logits, examples)))
    return MustPass(len(examples), before, 1 - len(failing) / len(examples), failing)
