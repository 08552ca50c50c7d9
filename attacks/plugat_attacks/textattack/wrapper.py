"""A served model, for people who run TextAttack themselves. Importing this imports TextAttack."""

from collections.abc import Sequence

import numpy as np
from textattack.models.wrappers import ModelWrapper

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat.task import Floats, Task


class PlugatModelWrapper(ModelWrapper):  # type: ignore[misc]
    """A black-box victim that answers as plugat serves: guard, plugin, windows and threshold together."""

    def __init__(self, model: Classifier, plugin: Plugin | None = None) -> None:
        if model.task.multi_label:
            raise InputError(
                "TextAttack's goals expect one label a text. Attack a multi-label model with "
                "`plugat evaluate --engine textattack`."
            )
        self.model = model  # TextAttack looks at its type
        self._plugin, self._task = plugin, model.task_for(plugin)

    def __call__(self, text_input_list: Sequence[str | tuple[str, str]]) -> Floats:
        """Each label's probability, [texts, labels], for texts or pairs."""
        queries = [(text, None) if isinstance(text, str) else (text[0], text[1]) for text in text_input_list]
        texts, pairs = zip(*queries, strict=True)
        predictions = self.model.predict(texts, plugin=self._plugin, text_pairs=pairs)
        task, logits = self._task, np.array([each.logits for each in predictions])
        if not task.thresholds:
            return task.scores(logits)
        # TextAttack takes the argmax for the answer, so the scores are shifted to cross at the threshold.
        return Task(task.labels).scores(task.margins(logits) / 2)
