"""The rows that training never sees, and the model's answers for them."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from plugat.classifier import Classifier
from plugat.defense import Score, drive, read_once
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat.reading.texts import as_inputs
from plugat.task import Floats, Task
from plugat_attacks.victims.served import Served, remembered_scores, served
from plugat_trainer.data.split import DataSplit, labelled

TEXTS_BETWEEN_REPORTS = 64


class HeldOut:
    """`examples` all have labels: where the data gives none, the base model's answer stands in.

    `weights` says how many rows of the data each one stands for. The model's scores are remembered, so a
    text that the guard leaves alone costs nothing more under a plugin that has no module.
    """

    def __init__(self, model: Classifier, split: DataSplit, progress: OnProgress) -> None:
        self._model, self._rows, self._progress = model, split.held_out, progress
        self._scores: dict[tuple[int, ...], tuple[Plugin | None, Score]] = {}
        self._logits: dict[tuple[object, ...], tuple[Plugin | None, Floats]] = {}
        self.examples, self.weights = split.held_out, split.weights
        if any(example.labels is None for example in split.held_out):
            self.examples = labelled(model, split.held_out, logits=self.base_logits)

    @cached_property
    def base_logits(self) -> Floats:
        return self._read(None)

    def logits(self, plugin: Plugin) -> Floats:
        """[texts, outputs]. Plugins that differ only in how logits become answers are run once."""
        parts = (plugin.guard, plugin.lexicon, plugin.module, plugin.early_exit)
        key = (*map(id, parts), plugin.manifest.watch, plugin.manifest.window_tokens)
        if key not in self._logits:
            self._logits[key] = plugin, self._read(plugin)  # keeping the plugin keeps its parts' ids in use
        return self._logits[key][1]

    def victim(self, plugin: Plugin | None) -> Served:
        """The model under a plugin, sharing the scores that are remembered."""
        return dataclasses.replace(served(self._model, plugin), score=self._score(plugin))

    def _score(self, plugin: Plugin | None) -> Score:
        # These are all the parts that change what the model makes of a window.
        parts = (plugin.lexicon, plugin.module, plugin.early_exit) if plugin else ()
        key = tuple(id(part) for part in parts if part is not None)
        return self._scores.setdefault(key, (plugin, remembered_scores(self._model)))[1]

    def _read(self, plugin: Plugin | None) -> Floats:
        policy = self._model.policy(plugin)
        reader, logits = self._model.reader(plugin, policy), []
        for start in range(0, len(self._rows), TEXTS_BETWEEN_REPORTS):
            stage = f"held-out texts on {'plugin' if plugin else 'base'}"
            self._progress(Progress(stage, start / len(self._rows)))
            chunk = self._rows[start : start + TEXTS_BETWEEN_REPORTS]
            inputs = as_inputs([e.text for e in chunk], [e.text_pair for e in chunk])
            logits += [
                case.logits for case in drive([read_once(inputs, reader, policy)], self._score(plugin))
            ]
        return np.array(logits, np.float32).reshape(len(logits), policy.task.outputs)


def score(
    model: Classifier, plugin: Plugin | None, examples: Sequence[Example], stage: str, progress: OnProgress
) -> Floats:
    """The examples' logits, with progress reported under the name `stage`."""
    parts = [model.logits([])]
    for start in range(0, len(examples), TEXTS_BETWEEN_REPORTS):
        progress(Progress(stage, start / len(examples)))
        chunk = examples[start : start + TEXTS_BETWEEN_REPORTS]
        parts.append(
            model.logits([e.text for e in chunk], text_pairs=[e.text_pair for e in chunk], plugin=plugin)
        )
    return np.concatenate(parts)


def correct(task: Task, logits: Floats, examples: Sequence[Example]) -> list[bool]:
    return [set(given) == set(e.labels or ()) for given, e in zip(task.decide(logits), examples, strict=True)]
