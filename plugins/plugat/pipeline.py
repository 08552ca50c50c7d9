"""A stand-in for a `transformers` text-classification pipeline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat.prediction import Prediction
from plugat.task import Task

_TRANSFORMERS_OPTIONS = {"top_k", "function_to_apply", "truncation", "max_length", "batch_size", "padding"}
OPTIONS = _TRANSFORMERS_OPTIONS | {"review_passes", "review_as_watched", "safe_scores"}


class Pipeline:
    """Takes and returns what `transformers.pipeline("text-classification")` does.

    Options go to the constructor or to a call. `batch_size` and `padding` change nothing. A long text is
    read whole unless `truncation` is set, and a filter's plugin reads it whole even then.

    Its callers know no third answer. So under a plugin, a text that is held on evidence is given a harmful
    label, unless `review_passes` is set. With `review_as_watched`, every held text is. A score passes 0.5
    exactly when its label is given, unless `safe_scores` is False. If the plugin can hold a text, each
    answer also has "review".
    """

    def __init__(self, model: Classifier, *, plugin: Plugin | None = None, **options: Any) -> None:
        self.model, self.plugin, self.options = model, plugin, options
        self._policy = model.policy(plugin)

    def __call__(self, inputs: str | Mapping[str, str] | Iterable[Any], **options: Any) -> Any:
        flat = "top_k" in options  # given to a call, it takes the outer list off a single text's answer
        options = self.options | options
        if unknown := set(options) - OPTIONS:
            raise InputError(f"The pipeline has no option {min(unknown)!r}.")
        pairs = [_pair(each) for each in ([inputs] if isinstance(inputs, str | Mapping) else inputs)]
        predictions = self.model.predict(
            [text for text, _ in pairs],
            text_pairs=[pair for _, pair in pairs],
            plugin=self.plugin,
            truncate=options.get("truncation") not in (None, False, "do_not_truncate"),
            max_tokens=options.get("max_length"),
            review_as_watched=bool(options.get("review_as_watched")),
        )
        answers = [self._answer(prediction, options) for prediction in predictions]
        return answers[0] if isinstance(inputs, Mapping) or (isinstance(inputs, str) and flat) else answers

    def _answer(self, prediction: Prediction, options: Mapping[str, Any]) -> Any:
        function = options.get("function_to_apply") or ("none" if self.model.regression else None)
        if self.plugin:
            policy = replace(self._policy, review_passes=bool(options.get("review_passes")))
            shown = policy.for_two_answers(prediction)
            if not options.get("safe_scores", True):
                shown = replace(shown, scores=prediction.scores, logits=prediction.logits)
            prediction = shown
        ranking = ranked_scores(prediction, self._policy.task, function=function)
        if self.plugin and self.plugin.suspecting:
            ranking = [each | {"review": prediction.review} for each in ranking]
        return ranking[: options["top_k"]] if "top_k" in options else ranking[0]


def ranked_scores(prediction: Prediction, task: Task, *, function: str | None = None) -> list[dict[str, Any]]:
    """A `{"label", "score"}` for each output of the head, best first.

    `function` is "softmax", "sigmoid" or "none" (the logits); by default, the prediction's scores.
    The label that a plugin's threshold gives comes first even if another scores higher, since
    clients take the first as the answer.
    """
    labels = task.labels[-task.outputs :]
    z = np.array(prediction.logits) / task.temperature
    functions = {
        None: np.array([prediction.scores[label] for label in labels]),
        "softmax": np.exp(z - np.logaddexp.reduce(z)),
        "sigmoid": np.exp(-np.logaddexp(0, -z)),
        "none": np.array(prediction.logits),
    }
    if (key := function and function.lower()) not in functions:
        raise InputError(f"Unknown function_to_apply {function!r}. Use softmax, sigmoid or none.")
    given = None if task.multi_label else prediction.label
    scored = sorted(zip(labels, functions[key].tolist(), strict=True), key=lambda s: (s[0] != given, -s[1]))
    return [{"label": label, "score": score} for label, score in scored]


def _pair(item: Any) -> tuple[str, str | None]:
    if isinstance(item, str):
        return item, None
    if isinstance(item, Mapping) and "text" in item:
        return item["text"], item.get("text_pair")
    if isinstance(item, Sequence) and len(item) == 1 and isinstance(item[0], list) and len(item[0]) == 2:
        return item[0][0], item[0][1]
    raise InputError('An input must be a string, or {"text": ..., "text_pair": ...}.')
