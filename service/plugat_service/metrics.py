"""What this process has served since it started, for Prometheus and for the plugins' own pages."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

if TYPE_CHECKING:
    from plugat import Prediction

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


@dataclass
class Traffic:
    """Counts of texts, on the replica that answers, since it started."""

    predictions: int = 0
    labels: dict[str, int] = field(default_factory=Counter)
    repairs: dict[str, int] = field(default_factory=Counter)
    shadow_predictions: int = 0
    shadow_disagreements: int = 0
    shadow_dropped: int = 0

    def count(self, predictions: Sequence["Prediction"]) -> None:
        self.predictions += len(predictions)
        for prediction in predictions:
            for label in prediction.labels:
                self.labels[label] += 1
            for repair in prediction.repairs:
                self.repairs[repair] += 1

    def copy(self) -> "Traffic":
        """One that another thread can go through while the counting goes on."""
        return Traffic(**{**vars(self), "labels": dict(self.labels), "repairs": dict(self.repairs)})


class Metrics:
    def __init__(self) -> None:
        self.traffic: dict[str, Traffic] = defaultdict(Traffic)  # by plugin id; only the event loop writes
        self._gauges: list[tuple[str, str, Callable[[], float]]] = []
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)
        self.request_seconds = self._histogram(
            "request_seconds", "Time to answer.", _SECONDS, ("method", "route", "status")
        )
        self.batch_seconds = self._histogram(
            "batch_seconds", "Time that the model took for a batch.", _SECONDS
        )
        self.batch_windows = self._histogram(
            "batch_windows", "Windows in a batch.", [2**i for i in range(10)]
        )
        self.batch_tokens = self._histogram(
            "batch_tokens", "Tokens in a batch.", [2**i for i in range(4, 16)]
        )

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        self._gauges.append((name, description, read))

    def traffic_of(self, plugin_id: str) -> Traffic:
        return self.traffic.get(plugin_id, Traffic()).copy()

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for name, description, read in self._gauges:
            with suppress(OSError):  # a store that cannot be read must not take the other metrics with it
                yield GaugeMetricFamily(f"plugat_{name}", description, read())
        traffic = {plugin_id: self.traffic_of(plugin_id) for plugin_id in list(self.traffic)}
        for name, description in (
            ("predictions", "Texts answered."),
            ("shadow_predictions", "Texts read in the shadow."),
            ("shadow_disagreements", "Of those, texts given other labels than the caller got."),
            ("shadow_dropped", "Texts that the shadow did not read."),
        ):
            family = CounterMetricFamily(f"plugat_{name}", description, labels=["plugin_id"])
            for plugin_id, counts in traffic.items():
                family.add_metric([plugin_id], getattr(counts, name))
            yield family
        for name, description in (("label", "Labels given."), ("repair", "Texts that the guard repaired.")):
            family = CounterMetricFamily(f"plugat_{name}s", description, labels=["plugin_id", name])
            for plugin_id, counts in traffic.items():
                for key, count in getattr(counts, f"{name}s").items():
                    family.add_metric([plugin_id, key], count)
            yield family

    def _histogram(
        self, name: str, description: str, buckets: Sequence[float], labels: Sequence[str] = ()
    ) -> prometheus.Histogram:
        return prometheus.Histogram(
            f"plugat_{name}", description, labels, buckets=buckets, registry=self._registry
        )
