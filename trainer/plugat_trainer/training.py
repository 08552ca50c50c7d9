"""From a data file to a measured plugin."""

import dataclasses
import hashlib
import json
import math
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from plugat.classifier import Classifier
from plugat.data import Columns, ExampleSpool, read_examples
from plugat.example import Example
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat.task import Floats, Task
from plugat_attacks.synonyms import Synonyms, load_synonyms
from plugat_trainer.assessment import attacked_figures, clean_figures, correct, score
from plugat_trainer.calibration import fit_temperature, fit_threshold, require_negatives
from plugat_trainer.checkpoints import Checkpoints
from plugat_trainer.dataset import Dataset, labelled
from plugat_trainer.evasions import split_evasions
from plugat_trainer.loop import fit_module
from plugat_trainer.recipe import Recipe
from plugat_trainer.vocabulary import build_lexicon, common_words

Data = str | Path | Iterable[Example]

# English models have 30,000 to 130,000 tokens; multilingual ones as few as 105,000, in many scripts.
MULTILINGUAL_SHARE = 0.25
# Enough texts that five of them pass a threshold, and so fix it.
FALSE_POSITIVES_HELD_OUT = 5


def train(
    model: Classifier,
    data: Data,
    *,
    recipe: Recipe | None = None,
    columns: Columns | None = None,
    synonyms: Synonyms | None = None,
    evasions: Data | None = None,
    start_from: Plugin | None = None,
    checkpoints: str | Path | None = None,
    checkpoint_every_s: float = 15,
    progress: OnProgress = ignore_progress,
) -> Plugin:
    """Train a plugin, and measure it on rows that training never saw. The model is left as it was.

    Check `plugin.manifest.failed`: a plugin that loses too much clean accuracy is returned, but marked.
    With `checkpoints`, a folder, the same call made again resumes. `start_from` is an earlier plugin to
    continue: its parts and settings stay unless the recipe or `synonyms` give new ones.
    """
    recipe, columns = recipe or Recipe(), columns or Columns()
    if start_from is not None:
        model.check(start_from)
        recipe = _inherit(recipe, start_from.manifest, model)
    recipe.check(model.task)
    watch = None if recipe.watch is None else model.task.index(recipe.watch)

    def read(source: Data) -> Iterable[Example]:
        return (
            read_examples(Path(source), model.task, columns=columns)
            if isinstance(source, str | Path)
            else source
        )

    with ExitStack() as stack:
        progress(Progress("reading the data", 0))
        caught, caught_held_out = [], []
        if evasions is not None:
            caught, caught_held_out = split_evasions(read(evasions), default_label=watch, seed=recipe.seed)
        examples = stack.enter_context(ExampleSpool(read(data)))
        dataset = Dataset(
            examples,
            holdout=recipe.holdout,
            seed=recipe.seed,
            evasions=caught,
            banned=caught_held_out,
            held_per_class=math.ceil(FALSE_POSITIVES_HELD_OUT / recipe.target_fpr)
            if recipe.target_fpr
            else 0,
        )
        if dataset.unlabelled:
            warnings.warn(_unlabelled_warning(dataset.unlabelled), stacklevel=2)
        base_logits = score(model, None, dataset.held_out, "held-out texts on base", progress)
        held_out = labelled(model, dataset.held_out, logits=base_logits)
        if recipe.target_fpr:
            for label in _thresholded(model.task, watch):  # now, and not after the training
                count = sum(label not in (example.labels or ()) for example in held_out)
                require_negatives(count, label=model.labels[label], fpr=recipe.target_fpr)

        progress(Progress("building the guard and lexicon", 0))
        plugin = _untrained(model, dataset, recipe=recipe, synonyms=synonyms, earlier=start_from)
        synonyms = synonyms or load_synonyms("wordnet")
        metrics: dict[str, Any] = {"rows": len(examples), "precision": model.precision}
        seen = list(plugin.manifest.attacks_seen)
        if recipe.method != "none":
            folder = Path(checkpoints or stack.enter_context(tempfile.TemporaryDirectory()))
            inputs = [recipe.to_dict(), examples.digest, repr(caught), synonyms.digest]
            run = hashlib.sha256(json.dumps(inputs).encode() + plugin.to_bytes()).hexdigest()[:16]
            module, position = fit_module(
                model,
                plugin,
                dataset,
                recipe=recipe,
                synonyms=synonyms,
                checkpoints=Checkpoints(folder, run),
                checkpoint_every_s=checkpoint_every_s,
                progress=progress,
            )
            plugin = dataclasses.replace(plugin, module=module)
            metrics["training"] = {"steps": position.step, "loss": position.loss}
            if texts := position.counts["texts"]:
                metrics["training"]["restricted"] = position.counts["restricted"] / texts
            seen += ["typos", f"synonyms:{synonyms.digest}"] * (recipe.method == "edit") + [
                "evasions"
            ] * bool(caught)

    logits = score(model, plugin, held_out, "held-out texts on plugin", progress)
    plugin = _calibrated(model, plugin, dataset, base_logits=base_logits, logits=logits, recipe=recipe)
    task = model.task_for(plugin)
    before, after = correct(model.task, base_logits, held_out), correct(task, logits, held_out)
    metrics |= clean_figures(held_out, dataset.weights, before, after)
    failed = any(100 * metrics[name]["least_drop"] > recipe.max_clean_drop for name in ("clean", "balanced"))
    metrics |= attacked_figures(model, plugin, held_out, recipe=recipe, synonyms=synonyms, progress=progress)
    if caught_held_out:
        metrics["evasions"] = {"texts": len(caught_held_out), "trained_on": len(caught)}
        for name, each in (("before", None), ("after", plugin)):
            logits = score(model, each, caught_held_out, "held-out evasions", progress)
            metrics["evasions"][name] = float(np.mean(correct(model.task_for(each), logits, caught_held_out)))
    metrics["warnings"] = [_unlabelled_warning(dataset.unlabelled)] if dataset.unlabelled else []
    return plugin.replace(metrics=metrics, failed=failed, attacks_seen=tuple(dict.fromkeys(seen)))


def _inherit(recipe: Recipe, earlier: Manifest, model: Classifier) -> Recipe:
    watch = earlier.watch and model.labels[earlier.labels.index(earlier.watch)]
    return dataclasses.replace(
        recipe,
        watch=recipe.watch or watch,
        window_tokens=recipe.window_tokens or earlier.window_tokens,
        target_fpr=recipe.target_fpr or (earlier.recipe.get("target_fpr") if earlier.thresholds else None),
        protect=tuple(dict.fromkeys([*earlier.recipe.get("protect", ()), *recipe.protect])),
    )


def _untrained(
    model: Classifier, dataset: Dataset, *, recipe: Recipe, synonyms: Synonyms | None, earlier: Plugin | None
) -> Plugin:
    """The plugin that training starts from: its guard and lexicon, and any earlier module."""
    counts = common_words(dataset[row] for row in dataset.rows)
    seen = list(earlier.manifest.attacks_seen) if earlier else []

    lexicon = earlier.lexicon if earlier and recipe.lexicon else None
    if synonyms and recipe.lexicon and (lexicon := build_lexicon(model, synonyms, counts)):
        seen.append(f"synonyms:{synonyms.digest}")

    repairs, guard = recipe.repairs, None
    if repairs is None and earlier is not None:
        repairs = earlier.guard.repairs if earlier.guard else ()
    if repairs != ():
        known = [*counts, *(lexicon.words if lexicon else ())]
        guard = Guard.build(
            repairs=repairs, protect=recipe.protect, known=known, multilingual=_multilingual(model)
        )

    watch = recipe.watch and model.labels[model.task.index(recipe.watch)]
    manifest = Manifest(
        model.base,
        model.labels,
        watch=watch,
        window_tokens=recipe.window_tokens or (_fitted_window(model, dataset.held_out) if watch else None),
        recipe=recipe.to_dict(),
        attacks_seen=tuple(seen),
    )
    return Plugin(manifest, guard, lexicon, earlier and earlier.module)


def _multilingual(model: Classifier) -> bool:
    vocabulary = model.tokenizer.backend.get_vocab()
    foreign = sum(any(c.isalpha() and ord(c) >= 0x370 for c in token) for token in vocabulary)
    return foreign > MULTILINGUAL_SHARE * len(vocabulary)


def _fitted_window(model: Classifier, examples: Sequence[Example]) -> int:
    """A window that holds 95% of honest texts whole. In a larger one, padding drowns a short text."""
    readings = model.read(
        [e.text for e in examples], text_pairs=[e.text_pair for e in examples], truncate=True
    )
    length = np.quantile([len(reading.windows[0]) for reading in readings], 0.95)
    return min(max(math.ceil(length), 32), max(model.max_tokens, 32))


def _thresholded(task: Task, watch: int | None) -> Sequence[int]:
    return range(len(task.labels)) if task.multi_label else [1 if watch is None else watch]


def _calibrated(
    model: Classifier,
    plugin: Plugin,
    dataset: Dataset,
    *,
    base_logits: Floats,
    logits: Floats,
    recipe: Recipe,
) -> Plugin:
    held_out, labels = labelled(model, dataset.held_out, logits=base_logits), range(len(model.labels))
    given = np.array([[label in (example.labels or ()) for label in labels] for example in held_out])
    if plugin.module or plugin.lexicon:  # a guard alone leaves the scores of clean texts as they were
        # With no label to be right about, the scale to keep is the base model's.
        unlabelled = np.array([[example.labels is None] for example in dataset.held_out])
        targets = np.where(unlabelled, model.task.scores(base_logits), given)
        plugin = plugin.replace(temperature=fit_temperature(model.task, logits, targets, dataset.weights))
    if recipe.target_fpr is None:
        return plugin
    task, watch = model.task_for(plugin), None if recipe.watch is None else model.task.index(recipe.watch)
    return plugin.replace(
        thresholds={
            model.labels[i]: fit_threshold(
                task, logits, label=i, negative=~given[:, i], fpr=recipe.target_fpr
            )
            for i in _thresholded(task, watch)
        }
    )


def _unlabelled_warning(rows: int) -> str:
    return (
        f"{rows:,} rows have no label, so the base model's answers are their labels. The plugin learns its "
        "misses too, and on these rows accuracy means agreement with it."
    )
