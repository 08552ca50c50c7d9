"""What this process has done since it started, for Prometheus."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from plugat.prediction import REASONS
from plugat_service.traffic import AnswerCounts, Comparison, TrafficCounts

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# Read before and after a request, these would tell a caller what --hide-scores keeps out of the answer.
_REVEALING = ("plugat_repairs", "plugat_review_reasons", "plugat_tamper")
_CAPTURE_OUTCOMES = ("kept", "duplicate", "overloaded", "full", "caller_full", "failed")


class Metrics:
    def __init__(self, labels: Sequence[str] = ()) -> None:
        """`labels` are the model's."""
        self._labels = labels
        self.traffic = TrafficCounts()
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
        self.captures = self._counter(
            "captures", "Texts to keep for moderators, by what became of them.", "outcome"
        )
        for outcome in _CAPTURE_OUTCOMES:  # or Prometheus would miss the first of each
            self.captures.labels(outcome)
        self.verdicts = self._counter("verdicts", "People's verdicts on the label given.", "name", "outcome")

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        self._gauges.append((name, description, read))

    def exposition(self, *, hide_scores: bool) -> bytes:
        families = [f for f in self._registry.collect() if not (hide_scores and f.name in _REVEALING)]
        return prometheus.generate_latest(_Collected(families))

    def collect(self) -> Iterator[Metric]:
        for name, description, read in self._gauges:
            with suppress(OSError):  # a store that cannot be read must not take the other metrics with it
                yield GaugeMetricFamily(f"plugat_{name}", description, read())
        answers, comparisons = self.traffic.snapshot()
        yield from _answer_metrics(answers, self._labels)
        yield from _shadow_metrics(comparisons)

    def _counter(self, name: str, description: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(f"plugat_{name}", description, labels, registry=self._registry)

    def _histogram(
        self, name: str, description: str, buckets: Sequence[float], labels: Sequence[str] = ()
    ) -> prometheus.Histogram:
        return prometheus.Histogram(
            f"plugat_{name}", description, labels, buckets=buckets, registry=self._registry
        )


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"plugat_{name}", description, labels=["plugin_id", *labels])


def _answer_metrics(answers: dict[str, AnswerCounts], model_labels: Sequence[str]) -> list[Metric]:
    predictions = _counter("predictions", "Texts answered.")
    reviews = _counter("reviews", "Texts sent to review.")
    labels = _counter("labels", "Labels given.", "label")
    repairs = _counter("repairs", "Texts that the guard repaired.", "repair")
    reasons = _counter("review_reasons", "Reasons for reviews. A text can have several.", "reason")
    tamper = HistogramMetricFamily("plugat_tamper", "How disguised texts look.", labels=["plugin_id"])
    planned = GaugeMetricFamily(
        "plugat_planned_review_rate", "The share of honest texts that it may hold.", labels=["plugin_id"]
    )
    for plugin_id, counts in answers.items():
        predictions.add_metric([plugin_id], counts.predictions)
        reviews.add_metric([plugin_id], counts.reviews)
        tamper.add_metric([plugin_id], counts.tamper_buckets(), counts.tamper_sum)
        if counts.planned_review_rate is not None:
            planned.add_metric([plugin_id], counts.planned_review_rate)
        # Zeros are shown too, or no alert could see that a label has not been given since a restart.
        for label in model_labels:
            labels.add_metric([plugin_id, label], counts.labels[label])
        for reason in REASONS:
            reasons.add_metric([plugin_id, reason], counts.reasons[reason])
        for repair, count in counts.repairs.items():
            repairs.add_metric([plugin_id, repair], count)
    return [predictions, reviews, planned, labels, repairs, reasons, tamper]


def _shadow_metrics(comparisons: dict[tuple[str, str], Comparison]) -> list[Metric]:
    predictions = _counter("shadow_predictions", "Texts read in the shadow.")
    disagreements = _counter(
        "shadow_disagreements", "Of those, texts given other labels than the caller got."
    )
    dropped = _counter("shadow_dropped", "Texts that the shadow did not read.")
    for shadow in dict.fromkeys(shadow for shadow, _ in comparisons):
        total = Comparison.total(counts for ids, counts in comparisons.items() if ids[0] == shadow)
        predictions.add_metric([shadow], total.predictions)
        disagreements.add_metric([shadow], total.disagreements)
        dropped.add_metric([shadow], total.dropped)

    compared = _counter(
        "shadow_compared", "Texts read in the shadow, by the version that answered.", "against"
    )
    labels = _counter(
        "shadow_label_changes", "Labels that the shadow would add or remove.", "against", "direction", "label"
    )
    reviews = _counter(
        "shadow_review_changes", "Reviews that the shadow would add or remove.", "against", "direction"
    )
    for ids, counts in comparisons.items():
        compared.add_metric(ids, counts.predictions)
        reviews.add_metric([*ids, "added"], counts.reviews_added)
        reviews.add_metric([*ids, "removed"], counts.reviews_removed)
        for direction, by_label in (("added", counts.labels_added), ("removed", counts.labels_removed)):
            for label, count in by_label.items():
                labels.add_metric([*ids, direction, label], count)
    return [predictions, disagreements, dropped, compared, labels, reviews]
