"""What counts as a right answer, and what an attack must do to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from plugat.example import Example
from plugat.task import Floats, Task
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Replies

Marks = NDArray[np.bool_]
FAR = 1000.0  # the distance of a text that is sent to review whatever its margin


@dataclass(frozen=True)
class Goal:
    """With no source or target, any wrong answer wins. Logits are [texts, outputs], for one labelled text.

    For a multi-label head a right answer is the exact set of labels, but once a source or a target is
    named, only those labels count: the source must be lost and the target gained.
    """

    task: Task
    truth: tuple[int, ...]
    source: int | None = None
    target: int | None = None

    @classmethod
    def of(cls, example: Example, task: Task, settings: Settings) -> Self:
        assert example.labels is not None
        return cls.for_labels(example.labels, task, settings)

    @classmethod
    def for_labels(cls, labels: tuple[int, ...], task: Task, settings: Settings) -> Self:
        source, target = (
            None if label is None else task.index(label) for label in (settings.from_label, settings.to_label)
        )
        return cls(task, labels, source, target)

    @property
    def applies(self) -> bool:
        return self.source in (None, *self.truth) and self.target not in self.truth

    def correct(self, logits: Floats) -> Marks:
        return np.asarray(self._agrees(logits)[:, self._judged].all(axis=1))

    def reached(self, logits: Floats) -> Marks:
        if self.target is None:
            return ~self.correct(logits)
        return np.asarray(~self._agrees(logits)[:, self._aimed].any(axis=1))

    def margin(self, logits: Floats) -> Floats:
        """How far the attack still has to go, in logits. It passes zero as the goal is reached."""
        held = (self.task.margins(logits) * self._signs)[:, self._aimed]
        margin: Floats = held.min(axis=1) if self.target is None else held.max(axis=1)
        return margin

    def fooled(self, replies: Replies, bar: float) -> Marks:
        """An attack wins only with a wrong answer that is not sent to review."""
        return np.asarray(self.reached(replies.logits) & (replies.slack >= bar))

    def distance(self, replies: Replies, bar: float) -> Floats:
        """`margin`, or how far the wrong answer's slack is under the bar, if that is more."""
        shortfall = np.clip(bar - replies.slack, None, FAR) if bar > -np.inf else -np.inf
        distance: Floats = np.maximum(self.margin(replies.logits), shortfall)
        return distance

    @property
    def _signs(self) -> Floats:
        return np.array([1.0 if label in self.truth else -1.0 for label in range(len(self.task.labels))])

    @property
    def _named(self) -> list[int]:
        return [label for label in (self.source, self.target) if label is not None]

    @property
    def _judged(self) -> list[int]:
        return (self._named if self.task.multi_label else []) or list(range(len(self.task.labels)))

    @property
    def _aimed(self) -> list[int]:
        if self.task.multi_label:
            return self._judged
        return list(self.truth) if self.target is None else [self.target]

    def _agrees(self, logits: Floats) -> Marks:
        agrees: Marks = marks(self.task.decide(logits), self.task) == (self._signs > 0)
        return agrees


def marks(label_sets: Sequence[Sequence[int]], task: Task) -> Marks:
    """[texts, labels], true where a text has the label."""
    marked = np.zeros((len(label_sets), len(task.labels)), dtype=bool)
    for row, labels in enumerate(label_sets):
        marked[row, list(labels)] = True
    return marked
