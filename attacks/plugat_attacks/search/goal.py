"""What counts as a right answer, and what an attack must do to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from plugat.policy import Policy
from plugat.task import Floats, Labels, Task
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Reply, logits_of

Marks = NDArray[np.bool_]
FAR = 1000.0  # the distance of a text that is held whatever its margin


@dataclass(frozen=True)
class Goal:
    """For one labelled text. With no source or target, any wrong answer wins.

    A harmful text must lose every harmful label. Otherwise, a multi-label head's right answer is the exact
    set of labels, but once a source or a target is named, only those labels count: the source must be lost
    and the target gained.
    """

    policy: Policy
    truth: Labels
    source: int | None = None
    target: int | None = None

    @classmethod
    def of(cls, labels: Labels | None, policy: Policy, settings: Settings) -> Self:
        assert labels is not None
        named = (settings.from_label, settings.to_label)
        return cls(policy, labels, *(None if label is None else policy.task.index(label) for label in named))

    @property
    def applies(self) -> bool:
        return self.source in (None, *self.truth) and self.target not in self.truth

    @property
    def is_to_pass(self) -> bool:
        """Whether this is a harmful text that has to get past a filter."""
        return self.policy.flags(self.truth) and self.target is None

    def is_right(self, labels: Labels) -> bool:
        if self.is_to_pass:
            return self.policy.flags(labels)
        return (set(labels) ^ set(self.truth)).isdisjoint(self._judged)

    def is_reached(self, labels: Labels) -> bool:
        if self.target is None:
            return not self.is_right(labels)
        return (set(labels) ^ set(self.truth)).issuperset(self._aimed)

    def margin(self, logits: Floats) -> Floats:
        """[texts, outputs] → how far the attack still has to go, in logits. It passes zero at the goal."""
        if self.is_to_pass:
            return self.policy.harm(logits)
        signs = [1.0 if label in self.truth else -1.0 for label in self._aimed]
        margins = self.policy.task.margins(logits)[:, self._aimed] * signs
        margin: Floats = margins.min(axis=1) if self.target is None else margins.max(axis=1)
        return margin

    def distance(self, replies: Sequence[Reply], aim: float = 0) -> Floats:
        """`margin`, or how far the wrong answer's headroom is under the aim, if that is more."""
        shortfall = [min(aim - reply.headroom, FAR) for reply in replies]
        distance: Floats = np.maximum(self.margin(logits_of(replies)), shortfall)
        return distance

    @property
    def _judged(self) -> list[int]:
        task = self.policy.task
        named = [label for label in (self.source, self.target) if label is not None]
        return named if named and task.multi_label else list(range(len(task.labels)))

    @property
    def _aimed(self) -> list[int]:
        if self.policy.task.multi_label:
            return self._judged
        return list(self.truth) if self.target is None else [self.target]


def marks(label_sets: Sequence[Sequence[int]], task: Task) -> Marks:
    """[texts, labels], true where a text has the label."""
    marked = np.zeros((len(label_sets), len(task.labels)), dtype=bool)
    for row, labels in enumerate(label_sets):
        marked[row, list(labels)] = True
    return marked
