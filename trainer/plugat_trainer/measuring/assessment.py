"""What a plugin buys and costs on held-out rows, and whether it passes the clean-accuracy gate."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.plugin.file import Plugin
from plugat.progress import OnProgress, Progress
from plugat.task import Floats, Task
from plugat_attacks import evaluate
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.report.statistics import Difference
from plugat_attacks.settings import Settings
from plugat_trainer.data.dataset import class_of
from plugat_trainer.recipe import Recipe

# No method trains on the last one's disguises.
ATTACKS = ("deepwordbug", "synonym", "guard-aware")
# An attack's cost grows with the square of a text's length, so it gets the start of a long one.
ATTACKED_WORDS = 50
CHUNK = 64


def score(
    model: Classifier, plugin: Plugin | None, examples: Sequence[Example], stage: str, progress: OnProgress
) -> Floats:
    parts = [model.logits([])]
    for start in range(0, len(examples), CHUNK):
        progress(Progress(stage, start / len(examples)))
        chunk = examples[start : start + CHUNK]
        parts.append(
            model.logits([e.text for e in chunk], text_pairs=[e.text_pair for e in chunk], plugin=plugin)
        )
    return np.concatenate(parts)


def correct(task: Task, logits: Floats, examples: Sequence[Example]) -> list[bool]:
    return [set(given) == set(e.labels or ()) for given, e in zip(task.decide(logits), examples, strict=True)]


def clean_figures(
    examples: Sequence[Example], weights: Floats, before: list[bool], after: list[bool]
) -> dict[str, dict[str, float]]:
    """Accuracy as the classes occur, and with each counting equally, which shows a rare one being lost.

    `least_drop` is the drop in accuracy less its sampling error, at 95%.
    """
    classes = np.array([class_of(example) for example in examples])
    groups = [np.flatnonzero(classes == name) for name in np.unique(classes)]
    changes = [Difference.of([before[i] for i in group], [after[i] for i in group]) for group in groups]
    figures = {}
    for name, sizes in (
        ("clean", [weights[group].sum() for group in groups]),
        ("balanced", [1] * len(groups)),
    ):
        shares = np.array(sizes) / sum(sizes)
        error = math.hypot(*(shares * [change.high - change.value for change in changes]))
        old, new = (float(shares @ [np.take(right, g).mean() for g in groups]) for right in (before, after))
        figures[name] = {"texts": len(examples), "before": old, "after": new, "least_drop": old - new - error}
    return figures


def loses_too_much(clean: dict[str, dict[str, float]], recipe: Recipe) -> bool:
    return any(100 * figures["least_drop"] > recipe.max_clean_drop for figures in clean.values())


def attacked_figures(
    model: Classifier,
    plugin: Plugin,
    examples: Sequence[Example],
    *,
    recipe: Recipe,
    synonyms: Synonyms,
    progress: OnProgress,
) -> dict[str, Any]:
    """Accuracy under a fresh search against the base model, and another against the plugin."""
    samples = recipe.attack_samples
    if samples is None:
        samples = 100 if recipe.minutes is None else int(np.clip(5 * recipe.minutes, 10, 100))
    if samples == 0:
        return {}
    settings = Settings(
        attacks=ATTACKS,
        samples=samples,
        clean_samples=1,
        seed=recipe.seed,
        similarity="off",
    )
    short = [
        dataclasses.replace(e, text=_start(e.text), text_pair=e.text_pair and _start(e.text_pair))
        for e in examples
    ]
    report = evaluate(model, short, plugin=plugin, settings=settings, synonyms=synonyms, progress=progress)
    figures = {
        test: {
            "texts": report.victims["base"].tests[test].accuracy.total,
            "before": report.accuracy("base", test),
            "after": report.accuracy("plugin", test),
        }
        for test in (*ATTACKS, "worst")
    }
    method = {"synonyms": synonyms.name, "query_budget": settings.query_budget, "words": ATTACKED_WORDS}
    return {"attacks": figures, "attack_settings": method}


def evasion_figures(
    model: Classifier, plugin: Plugin, examples: Sequence[Example], progress: OnProgress
) -> dict[str, float]:
    def accuracy(each: Plugin | None) -> float:
        logits = score(model, each, examples, "held-out evasions", progress)
        return float(np.mean(correct(model.task_for(each), logits, examples)))

    return {"texts": len(examples), "before": accuracy(None), "after": accuracy(plugin)}


def _start(text: str) -> str:
    return "".join(re.findall(r"\s*\S+", text[: 10 * ATTACKED_WORDS])[:ATTACKED_WORDS])
