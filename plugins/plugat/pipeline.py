"""A stand-in for a `transformers` text-classification pipeline."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from plugat.classifier import Classifier
from plugat.errors import InputError
from plugat.plugin.file import Plugin
from plugat.prediction import Prediction
from plugat.task import Task

# `batch_size` and `padding` change nothing here. The last two are plugat's own.
OPTIONS = {
    "top_k",
    "function_to_apply",
    "truncation",
    "max_length",
    "batch_size",
    "padding",
    "review_as_watched",
    "safe_scores",
}
_OVER_HALF = 1e-6  # in log-odds


class Pipeline:
    """Takes and returns what `transformers.pipeline("text-classification")` does.

    Options go to the constructor or to a call. A long text is read whole
    unless `truncation` is set, where `transformers` would raise an error.

    Under a plugin with a review rule, each answer also has "review". With `review_as_watched`, such a text is
    given the watched label. A plugin's threshold can give a label whose score is under 0.5. With
    `safe_scores`, scores are shifted so that such a label scores over 0.5 exactly when it is given.
    """

    def __init__(self, model: Classifier, *, plugin: Plugin | None = None, **options: Any) -> None:
        self.model, self.plugin, self.options = model, plugin, options
        self._task = model.task_for(plugin)

    def __call__(self, inputs: str | Mapping[str, str] | Iterable[Any], **options: Any) -> Any:
        flat = "top_k" in options  # given to a call, it takes the outer list off a single text's answer
        options = self.options | options
        if options.pop("return_all_scores", False):  # the older name, in transformers 4
            options["top_k"] = None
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
        if options.get("safe_scores"):
            if function:
                raise InputError("safe_scores is for the usual scores. Give no function_to_apply.")
            prediction = dataclasses.replace(prediction, scores=_safe_scores(prediction, self._task))
        ranking = ranked_scores(prediction, self._task, function=function)
        if self.plugin and self.plugin.review:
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


def _safe_scores(prediction: Prediction, task: Task) -> dict[str, float]:
    """Each threshold moves to 0.5, and so does a label that is given only because of review."""
    logits = np.array([prediction.logits])
    odds, moved = task.log_odds(logits)[0], set(task.thresholds)
    for label, threshold in task.thresholds.items():
        odds[label] -= math.log(threshold / (1 - threshold))
    given = set(map(task.labels.index, prediction.labels))
    moved |= given - set(task.decide(logits)[0])
    for label in moved:
        odds[label] = max(odds[label], _OVER_HALF) if label in given else min(odds[label], -_OVER_HALF)
    scores = np.exp(-np.logaddexp(0, -odds))
    if moved and not task.multi_label:  # the other labels share what is left
        rest = [label for label in range(len(scores)) if label not in moved]
        scores[rest] *= max(0.0, 1 - scores[list(moved)].sum()) / max(scores[rest].sum(), 1e-300)
    return dict(zip(task.labels, scores.tolist(), strict=True))


def _pair(item: Any) -> tuple[str, str | None]:
    if isinstance(item, str):
        return item, None
    if isinstance(item, Mapping) and "text" in item:
        return item["text"], item.get("text_pair")
    if isinstance(item, Sequence) and len(item) == 1 and isinstance(item[0], list) and len(item[0]) == 2:
        return item[0][0], item[0][1]
    raise InputError('An input must be a string, or {"text": ..., "text_pair": ...}.')
