"""Fault isolation: the model's steps for many requests at once, where one's failure is no other's."""

import logging
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, TypeVar

from plugat.task import Floats
from plugat_service.errors import UnavailableError
from plugat_service.logs import log
from plugat_service.metrics import Metrics

if TYPE_CHECKING:
    from plugat import Classifier, Prediction
    from plugat.reading.texts import Reading
    from plugat.reading.windows import Window
    from plugat.review.verdict import PendingVerdicts

Given = TypeVar("Given")
Result = TypeVar("Result")

DEVICE_FAILED = "The model fails on every text, so its device has probably failed. Restart the service."


class IsolatedModel:
    """Each method takes a list with an item for each request, and returns a result or an error for each."""

    def __init__(self, model: "Classifier", metrics: Metrics) -> None:
        self._model, self._metrics = model, metrics
        self.device_failed = False

    def score(self, requests: "list[list[Window]]") -> Sequence[Floats | Exception]:
        return self._together_or_alone(self._score, requests)

    def examine(
        self, requests: "list[tuple[list[Reading], Floats]]"
    ) -> "Sequence[PendingVerdicts | Exception]":
        """From each request's readings and the logits of all its windows."""
        return self._together_or_alone(self._examine, requests)

    def conclude(
        self, requests: "list[tuple[PendingVerdicts, Floats | None]]"
    ) -> "Sequence[list[Prediction] | Exception]":
        """From what `examine` gave, and the logits of any second readings that it asked for."""
        return self._together_or_alone(self._conclude, requests)

    def _score(self, requests: "list[list[Window]]") -> list[Floats]:
        windows = [window for request in requests for window in request]
        with self._metrics.batch_seconds.time():
            logits = self._model.score(windows)
        self.device_failed = False
        self._metrics.batch_windows.observe(len(windows))
        self._metrics.batch_tokens.observe(sum(map(len, windows)))
        return [logits[span] for span in _spans([len(request) for request in requests])]

    def _examine(self, requests: "list[tuple[list[Reading], Floats]]") -> "list[PendingVerdicts]":
        from plugat.reading.texts import by_text
        from plugat.review.verdict import PendingVerdicts

        model = self._model
        return [PendingVerdicts(list(by_text(*each)), model.tokenizer, model.score) for each in requests]

    def _conclude(self, requests: "list[tuple[PendingVerdicts, Floats | None]]") -> "list[list[Prediction]]":
        predictions = self._model.conclude_all(
            [text for pending, _ in requests for text in pending.scored],
            verdicts=[verdict for pending, logits in requests for verdict in pending.verdicts(logits)],
        )
        return [predictions[span] for span in _spans([len(pending.scored) for pending, _ in requests])]

    def _together_or_alone(
        self, step: Callable[[list[Given]], list[Result]], requests: list[Given]
    ) -> Sequence[Result | Exception]:
        try:
            return step(requests) if requests else []
        except Exception as error:
            if not self._device_works():
                log("the model's device has failed", level=logging.ERROR, error=error)
                return [UnavailableError(DEVICE_FAILED) for _ in requests]
            if len(requests) == 1:
                return [error]
            log("batch failed; running its requests one by one", level=logging.WARNING, error=error)
        return [self._together_or_alone(step, [request])[0] for request in requests]

    def _device_works(self) -> bool:
        """Some errors outlast their request. After a failed CUDA kernel, every later one fails too."""
        try:
            self._model.predict(["Is the device still working?"])
        except Exception:
            self.device_failed = True
        else:
            self.device_failed = False
        return not self.device_failed


def _spans(sizes: list[int]) -> list[slice]:
    """[2, 3] gives [0:2, 2:5]."""
    return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]
