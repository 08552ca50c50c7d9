"""The rows that training never sees, and the model's answers for them."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from plugat.case import Case
from plugat.classifier import Classifier
from plugat.defense import Score, drive, read_once
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat.reading.texts import as_inputs
from plugat.task import Floats, Labels, Task
from plugat_attacks.evaluation.trial import ask_with_progress
from plugat_attacks.victims.served import Served, remembered_scores, served
from plugat_attacks.victims.victim import Reply
from plugat_trainer.data.split import DataSplit, labelled

TEXTS_BETWEEN_REPORTS = 64


class HeldOut:
    """`examples` all have labels: where the data gives none, the base model's answer stands in.

    `weights` says how many rows of the data each one stands for. The model's scores are remembered, so a
    text that the guard leaves alone costs nothing more under a plugin that has no module.
    """

    def __init__(self, model: Classifier, split: DataSplit, progress: OnProgress) -> None:
        self._model, self._progress = model, progress
        self._scores: dict[tuple[int, ...], tuple[Plugin | None, Score]] = {}
        self._logits: dict[tuple[object, ...], tuple[Plugin | None, Floats]] = {}
        self.examples, self.weights = split.held_out, split.weights
        if any(example.labels is None for example in split.held_out):
            self.examples = labelled(model, split.held_out, logits=self.logits(None))

    def logits(self, plugin: Plugin | None) -> Floats:
        """[texts, outputs]. Plugins that differ only in how logits become answers are run once."""
        reading = (id(plugin.guard), plugin.manifest.watch, plugin.manifest.window_tokens) if plugin else ()
        key = (*_scoring_parts(plugin), *reading)
        if key not in self._logits:
            logits = np.array([case.logits for case in self.read(plugin)], np.float32)
            # Keeping the plugin keeps its parts' ids in use.
            self._logits[key] = plugin, logits.reshape(len(logits), self._model.task.outputs)
        return self._logits[key][1]

    def correct(self, plugin: Plugin | None, *, with_thresholds: bool = True) -> list[bool]:
        task = self._model.task_for(plugin) if with_thresholds else self._model.task
        return correct(task, self.logits(plugin), self.examples)

    def read(self, plugin: Plugin | None) -> Iterator[Case]:
        """What the whole model makes of each row, for fitting. No text stops early, and none is held."""
        policy = self._model.policy(plugin)
        reader = self._model.reader(plugin, policy)
        stage = f"held-out texts on {'plugin' if plugin else 'the model'}"
        for start in range(0, len(self.examples), TEXTS_BETWEEN_REPORTS):
            self._progress(Progress(stage, start / len(self.examples)))
            chunk = self.examples[start : start + TEXTS_BETWEEN_REPORTS]
            inputs = as_inputs([e.text for e in chunk], [e.text_pair for e in chunk])
            yield from drive([read_once(inputs, reader, policy)], self.score(plugin))

    def ask(self, plugin: Plugin | None, examples: Sequence[Example], stage: str) -> list[Reply]:
        """The replies to any examples, as they are served. `stage` is shown in the progress bar."""
        return ask_with_progress(self.victim(plugin), examples, stage, self._progress)

    def victim(self, plugin: Plugin | None) -> Served:
        """The model under a plugin, sharing the scores that are remembered."""
        return dataclasses.replace(served(self._model, plugin), score=self.score(plugin))

    def score(self, plugin: Plugin | None) -> Score:
        return self._scores.setdefault(_scoring_parts(plugin), (plugin, remembered_scores(self._model)))[1]


def _scoring_parts(plugin: Plugin | None) -> tuple[int, ...]:
    """The ids of all its parts that change what the model makes of a window."""
    parts = (plugin.lexicon, plugin.module, plugin.early_exit) if plugin else ()
    return tuple(id(part) for part in parts if part is not None)


def are_right(answers: Sequence[Labels], examples: Sequence[Example]) -> list[bool]:
    return [set(given) == set(each.labels or ()) for given, each in zip(answers, examples, strict=True)]


def correct(task: Task, logits: Floats, examples: Sequence[Example]) -> list[bool]:
    return are_right(task.decide(logits), examples)
