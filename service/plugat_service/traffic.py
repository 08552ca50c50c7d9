"""Counts of the texts that this process has answered and shadowed, for each version of each plugin."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import prometheus_client as prometheus
from pydantic import BaseModel, Field

from plugat.prediction import REASONS, Prediction
from plugat_service.metrics import Metrics
from plugat_service.rollout import VersionOrBase, traffic_id
from plugat_service.storage.revisions import PluginHistory

_TAMPER_BOUNDS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# The traffic ids of a shadow and of the version that answered, and the revision that made it the shadow.
Comparison = tuple[str, str, int]


class Traffic(BaseModel):
    """Counts of texts on the replica that answers, since it started.

    The `shadow_` counts cover only comparisons with the versions that answer callers now, since this version
    last became the shadow.
    """

    predictions: int = 0
    labels: Counter[str] = Field(default_factory=Counter)
    repairs: Counter[str] = Field(default_factory=Counter)
    reviews: int = 0
    reasons: Counter[str] = Field(default_factory=Counter, description="A review can have several.")
    shadow_predictions: int = 0
    shadow_disagreements: int = Field(default=0, description="Texts given other labels than the caller got.")
    shadow_dropped: int = Field(default=0, description="Texts that there was no time to read.")
    shadow_reviews: int = Field(default=0, description="Texts that the shadow would send to review.")
    shadow_reviews_added: int = Field(default=0, description="Of those, texts that were not sent to review.")
    shadow_reviews_removed: int = Field(default=0, description="Texts sent to review, but not by the shadow.")
    shadow_labels_added: Counter[str] = Field(default_factory=Counter, description="Only it gave these.")
    shadow_labels_removed: Counter[str] = Field(
        default_factory=Counter, description="Only callers got these."
    )

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(**{name: count + getattr(other, name) for name, count in vars(self).items()})


class TrafficCounts:
    """Counts for the API and for Prometheus, whose counters go on when a shadow is started again.

    Any thread may call it.
    """

    def __init__(self, metrics: Metrics, labels: Sequence[str]) -> None:
        """`labels` are the model's."""
        self._model_labels = labels
        self._totals: dict[str | Comparison, Traffic] = defaultdict(Traffic)
        self._lock = threading.Lock()
        self._counters: list[prometheus.Counter] = []

        def counter(name: str, about: str, *labels: str) -> prometheus.Counter:
            self._counters.append(metrics.counter(name, about, "plugin_id", *labels))
            return self._counters[-1]

        self._predictions = counter("predictions", "Texts answered.")
        self._reviews = counter("reviews", "Texts sent to review.")
        self._labels = counter("labels", "Labels given.", "label")
        self._repairs = counter("repairs", "Texts that the guard repaired.", "repair")
        self._reasons = counter("review_reasons", "Reasons for reviews. A text can have several.", "reason")
        self._tamper = metrics.histogram("tamper", "How disguised texts look.", _TAMPER_BOUNDS, "plugin_id")
        self._planned = metrics.gauge(
            "planned_review_rate", "The share of honest texts to hold.", "plugin_id"
        )
        self._shadowed = counter("shadow_predictions", "Texts read in the shadow.")
        self._compared = counter("shadow_compared", "The same, by the version that answered.", "against")
        self._disagreements = counter("shadow_disagreements", "Texts given other labels than the caller got.")
        self._dropped = counter("shadow_dropped", "Texts that the shadow did not read.")
        changes = ("against", "direction")
        self._label_changes = counter("shadow_label_changes", "Labels added or removed.", *changes, "label")
        self._review_changes = counter("shadow_review_changes", "Reviews added or removed.", *changes)

    def of(self, history: PluginHistory, target: VersionOrBase) -> Traffic:
        own, start = traffic_id(history.name, target), history.shadow_starts.get(target, 0)
        answering = history.rollout.answering if history.rollout else ()
        comparisons = [(own, traffic_id(history.name, other), start) for other in answering]
        with self._lock:
            return sum((self._totals[key] for key in (own, *comparisons) if key in self._totals), Traffic())

    def count_answers(self, plugin_id: str, told: Sequence[Prediction], planned_rate: float | None) -> None:
        """`planned_rate` is the share of honest texts that the version was fitted to hold."""
        new = Traffic(
            predictions=len(told),
            reviews=sum(each.review for each in told),
            labels=Counter(label for each in told for label in each.labels),
            repairs=Counter(repair for each in told for repair in each.repairs),
            reasons=Counter(reason for each in told for reason in each.reasons),
        )
        with self._lock:
            if plugin_id not in self._totals:
                # Zeros are shown too, or no alert could see a label that was not given since a restart.
                _add(self._labels, dict.fromkeys(self._model_labels, 0), plugin_id)
                _add(self._reasons, dict.fromkeys(REASONS, 0), plugin_id)
                if planned_rate is not None:
                    self._planned.labels(plugin_id).set(planned_rate)
            self._totals[plugin_id] += new
            self._predictions.labels(plugin_id).inc(new.predictions)
            self._reviews.labels(plugin_id).inc(new.reviews)
            _add(self._labels, new.labels, plugin_id)
            _add(self._repairs, new.repairs, plugin_id)
            _add(self._reasons, new.reasons, plugin_id)
            for each in told:
                self._tamper.labels(plugin_id).observe(each.tamper)

    def count_shadow(
        self, comparison: Comparison, pairs: Sequence[tuple[Prediction, Prediction]], *, dropped: int = 0
    ) -> None:
        """Each pair is what a caller got, and what the shadow said."""
        labels = [(set(told.labels), set(said.labels)) for told, said in pairs]
        new = Traffic(
            shadow_predictions=len(pairs),
            shadow_dropped=dropped,
            shadow_disagreements=sum(told != said for told, said in labels),
            shadow_reviews=sum(said.review for _, said in pairs),
            shadow_reviews_added=sum(said.review and not told.review for told, said in pairs),
            shadow_reviews_removed=sum(told.review and not said.review for told, said in pairs),
            shadow_labels_added=Counter(label for told, said in labels for label in said - told),
            shadow_labels_removed=Counter(label for told, said in labels for label in told - said),
        )
        shadow, against, _ = comparison
        with self._lock:
            self._totals[comparison] += new
            self._shadowed.labels(shadow).inc(new.shadow_predictions)
            self._compared.labels(shadow, against).inc(new.shadow_predictions)
            self._disagreements.labels(shadow).inc(new.shadow_disagreements)
            self._dropped.labels(shadow).inc(dropped)
            self._review_changes.labels(shadow, against, "added").inc(new.shadow_reviews_added)
            self._review_changes.labels(shadow, against, "removed").inc(new.shadow_reviews_removed)
            _add(self._label_changes, new.shadow_labels_added, shadow, against, "added")
            _add(self._label_changes, new.shadow_labels_removed, shadow, against, "removed")

    def drop_deleted(self, history_of: Callable[[str], PluginHistory]) -> None:
        """Forget deleted versions, or memory and /metrics would grow with every version that has answered."""

        def ids_in(key: str | Comparison) -> tuple[str, ...]:
            return (key,) if isinstance(key, str) else key[:2]

        def is_deleted(plugin_id: str) -> bool:
            name, _, target = plugin_id.partition("@")
            return target.isdecimal() and int(target) in history_of(name).deleted

        with self._lock:
            deleted = {each for key in self._totals for each in ids_in(key) if is_deleted(each)}
            for key in [key for key in self._totals if deleted.intersection(ids_in(key))]:
                del self._totals[key]
            for plugin_id in deleted:
                for metric in (*self._counters, self._tamper, self._planned):
                    metric.remove_by_labels({"plugin_id": plugin_id})
                for metric in (self._compared, self._label_changes, self._review_changes):
                    metric.remove_by_labels({"against": plugin_id})


def _add(counter: prometheus.Counter, counts: Mapping[str, int], *labels: str) -> None:
    """`counts` are by the counter's last label, and `labels` are the others."""
    for last, count in counts.items():
        counter.labels(*labels, last).inc(count)
