"""What this process has done since it started, for Prometheus."""

from collections.abc import Callable, Sequence

import prometheus_client as prometheus

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_CAPTURE_OUTCOMES = ("kept", "duplicate", "overloaded", "full", "caller_full", "failed")
# Read before and after a request, these would tell a caller what --hide-scores keeps out of the answer.
_REVEALING = ("repairs", "review_reasons", "tamper")


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._public, self._revealing = prometheus.CollectorRegistry(), prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._public)
        self.request_seconds = self.histogram(
            "request_seconds", "Time to answer.", _SECONDS, "method", "route", "status"
        )
        self.batch_seconds = self.histogram("batch_seconds", "Time that a batch took the model.", _SECONDS)
        self.batch_windows = self.histogram("batch_windows", "Windows in a batch.", [2**i for i in range(10)])
        self.batch_tokens = self.histogram("batch_tokens", "Tokens in a batch.", [2**i for i in range(4, 16)])
        self.captures = self.counter("captures", "Texts to keep, by what became of them.", "outcome")
        for outcome in _CAPTURE_OUTCOMES:  # or Prometheus would miss the first of each
            self.captures.labels(outcome)
        self.verdicts = self.counter("verdicts", "People's verdicts on the label given.", "name", "outcome")

    def counter(self, name: str, about: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(name, about, labels, "plugat", registry=self._registry_of(name))

    def histogram(
        self, name: str, about: str, buckets: Sequence[float], *labels: str
    ) -> prometheus.Histogram:
        registry = self._registry_of(name)
        return prometheus.Histogram(name, about, labels, "plugat", buckets=buckets, registry=registry)

    def gauge(self, name: str, about: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(name, about, labels, "plugat", registry=self._registry_of(name))

    def show(self, name: str, about: str, read: Callable[[], float]) -> None:
        """A gauge that is read at each scrape."""
        self.gauge(name, about).set_function(read)

    def exposition(self, *, hide_scores: bool) -> bytes:
        revealing = b"" if hide_scores else prometheus.generate_latest(self._revealing)
        return prometheus.generate_latest(self._public) + revealing

    def _registry_of(self, name: str) -> prometheus.CollectorRegistry:
        return self._revealing if name in _REVEALING else self._public
