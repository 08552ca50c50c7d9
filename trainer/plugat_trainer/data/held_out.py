"""The rows that training never sees, and the model's answers for them."""

from collections.abc import Sequence

import numpy as np

from plugat.classifier import Classifier
from plugat.example import Example
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat.task import Floats, Task
from plugat_trainer.data.split import DataSplit, labelled

TEXTS_BETWEEN_REPORTS = 64


class HeldOut:
    """`examples` all have labels: where the data gives none, the base model's answer stands in.

    `weights` says how many rows of the data each one stands for.
    """

    def __init__(self, model: Classifier, split: DataSplit, progress: OnProgress) -> None:
        self._model, self._progress = model, progress
        self._known: dict[tuple[object, ...], tuple[Plugin, Floats]] = {}
        self.base_logits = score(model, None, split.held_out, "held-out texts on base", progress)
        self.examples = labelled(model, split.held_out, logits=self.base_logits)
        self.weights = split.weights

    def logits(self, plugin: Plugin) -> Floats:
        """[texts, outputs]. Plugins that differ only in how logits become answers are run once."""
        parts = (plugin.guard, plugin.lexicon, plugin.module)
        key = (*map(id, parts), plugin.manifest.watch, plugin.manifest.window_tokens)
        if key not in self._known:
            logits = score(self._model, plugin, self.examples, "held-out texts on plugin", self._progress)
            self._known[key] = (plugin, logits)  # keeping the plugin keeps its parts' ids from being reused
        return self._known[key][1]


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
