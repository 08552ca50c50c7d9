"""What a model's logits mean: its labels, and the rule that turns logits into an answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from plugat.errors import InputError, ModelError

Floats = NDArray[np.floating]
Labels = tuple[int, ...]  # by their places in the head
Kind = Literal["single_label", "multi_label", "single_logit"]


@dataclass(frozen=True)
class Task:
    """A head's labels and decision rule. Every method takes logits of shape [texts, outputs].

    A single-logit head has two labels, the second being the one that its logit speaks for.
    `thresholds` maps a label's index to the score from which it is given. A multi-label head
    has one for each label (0.5 where absent); other heads have at most one, and else the argmax.
    """

    labels: tuple[str, ...]
    kind: Kind = "single_label"
    temperature: float = 1.0
    thresholds: Mapping[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise InputError(f"A temperature must be above 0, not {self.temperature}.")
        if len(self.thresholds) > 1 and not self.multi_label:
            raise InputError("This model gives one label a text, so only one label can have a threshold.")
        for label, threshold in self.thresholds.items():
            if not 0 <= label < len(self.labels):
                raise InputError(f"A threshold names label {label}, but there are {len(self.labels)} labels.")
            if not 0 < threshold < 1:
                raise InputError(f"A threshold must be between 0 and 1, not {threshold}.")

    @property
    def multi_label(self) -> bool:
        return self.kind == "multi_label"

    @property
    def outputs(self) -> int:
        return 1 if self.kind == "single_logit" else len(self.labels)

    def index(self, label: str | int) -> int:
        """Find a label by its name in any letter case, or else by its index."""
        name = str(label).strip()
        if name in self.labels:
            return self.labels.index(name)
        alike = [i for i, known in enumerate(self.labels) if known.casefold() == name.casefold()]
        if len(alike) == 1:
            return alike[0]
        if name in (indices := [str(i) for i in range(len(self.labels))]):
            return indices.index(name)
        raise InputError(
            f"Unknown label {name[:40]!r}. The model's labels are {', '.join(self.labels)} "
            f"(or 0 to {len(self.labels) - 1})."
        )

    def log_odds(self, logits: Floats) -> Floats:
        """log(p / (1 − p)) of each label, [texts, labels]. Unlike a score, it never saturates."""
        z = self._scaled(logits)
        if self.multi_label:
            return z
        # The log-sum-exp of the other labels, from running sums on either side of each.
        edge = np.full((len(z), 1), -np.inf)
        before = np.logaddexp.accumulate(np.hstack([edge, z[:, :-1]]), axis=1)
        after = np.logaddexp.accumulate(np.hstack([edge, z[:, :0:-1]]), axis=1)[:, ::-1]
        odds: Floats = z - np.logaddexp(before, after)
        return odds

    def scores(self, logits: Floats) -> Floats:
        """Each label's probability, [texts, labels]: a softmax, or sigmoids for a multi-label head."""
        scores: Floats = np.exp(-np.logaddexp(0, -self.log_odds(logits)))
        return scores

    def margins(self, logits: Floats) -> Floats:
        """How far each label is from being given, in logits, [texts, labels]. Positive means given."""
        if self.multi_label:
            cuts = [logit(self.thresholds.get(i, 0.5)) for i in range(len(self.labels))]
            return np.array(self.log_odds(logits) - cuts)
        z = self._scaled(logits)
        if not self.thresholds:
            return _lead(z)
        [(label, threshold)] = self.thresholds.items()
        over = self.log_odds(logits)[:, label] - logit(threshold)
        z[:, label] = -np.inf
        margins: Floats = np.minimum(_lead(z), -over[:, None])
        margins[:, label] = over
        return margins

    def decide(self, logits: Floats) -> list[Labels]:
        """The labels that each text is given: exactly one, or any number for a multi-label head."""
        margins = self.margins(logits)
        if self.multi_label:
            return [tuple(np.flatnonzero(row >= 0).tolist()) for row in margins]
        return [(best,) for best in margins.argmax(axis=1).tolist()]

    def shifted(self, logits: Floats, label: int, odds: float) -> Floats:
        """The logits, with this much added to one label's log-odds."""
        moved = np.array(logits, dtype=np.float64)
        if self.kind == "single_logit":
            label, odds = 0, odds if label else -odds
        moved[:, label] += odds * self.temperature
        return moved

    def _scaled(self, logits: Floats) -> Floats:
        z = np.asarray(logits, dtype=np.float64) / self.temperature
        if not np.isfinite(z).all():  # argmax would give the first label, which usually means "safe"
            raise ModelError(
                "The model's logits for a text are not finite numbers, so it has no label. In float16 this "
                "is an overflow: use float32 or bfloat16. Otherwise the model or the plugin is damaged."
            )
        # softmax([0, z]) is [1 − sigmoid(z), sigmoid(z)].
        return np.hstack([np.zeros_like(z), z]) if self.kind == "single_logit" else z


def logit(score: float) -> float:
    return math.log(score / (1 - score))


def _lead(z: Floats) -> Floats:
    """Each logit less the largest of the others."""
    ranked = np.sort(z, axis=1)
    first, second = ranked[:, -1:], ranked[:, -2:-1]
    lead: Floats = z - np.where(z == first, second, first)
    return lead
