"""Fault isolation: many requests share a batch, and one's failure is no other's."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from plugat_service.errors import UnavailableError
from plugat_service.logs import log
from plugat_service.metrics import Metrics

if TYPE_CHECKING:
    from plugat import Classifier
    from plugat.reading.windows import Scored, Window

DEVICE_FAILED = "The model fails on every text, so its device has probably failed. Restart the service."


class IsolatedModel:
    def __init__(self, model: "Classifier", metrics: Metrics) -> None:
        self._model, self._metrics = model, metrics
        self.device_failed = False

    def score(self, requests: "list[list[Window]]") -> "Sequence[list[Scored] | Exception]":
        """A result or an error for each request's windows."""
        try:
            return self._score(requests) if requests else []
        except Exception as error:
            if not self._device_works():
                log("the model's device has failed", level=logging.ERROR, error=error)
                return [UnavailableError(DEVICE_FAILED) for _ in requests]
            if len(requests) == 1:
                return [error]
            log("batch failed; running its requests one by one", level=logging.WARNING, error=error)
        return [self.score([request])[0] for request in requests]

    def _score(self, requests: "list[list[Window]]") -> "list[list[Scored]]":
        windows = [window for request in requests for window in request]
        with self._metrics.batch_seconds.time():
            scored = iter(self._model.backend.score(windows))
        self.device_failed = False
        self._metrics.batch_windows.observe(len(windows))
        self._metrics.batch_tokens.observe(sum(map(len, windows)))
        return [list(islice(scored, len(request))) for request in requests]

    def _device_works(self) -> bool:
        """Some errors outlast their request. After a failed CUDA kernel, every later one fails too."""
        try:
            self._model.predict(["Is the device still working?"])
        except Exception:
            self.device_failed = True
        else:
            self.device_failed = False
        return not self.device_failed
