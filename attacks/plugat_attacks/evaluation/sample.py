"""A seeded, class-balanced sample of a file of any size, in one pass and bounded memory."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from random import Random

from plugat.errors import DataError
from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat_attacks.evaluation.trial import ask_with_progress
from plugat_attacks.victims.victim import Victim


class BalancedSample:
    """Give each example a random ticket; each class keeps its highest, and the classes take turns.

    So with one seed, a smaller sample is the start of a larger one. Without `by_class`, all are one class.
    """

    def __init__(self, size: int, *, seed: int, by_class: bool = True) -> None:
        self.offered, self._by_class = 0, by_class
        self._size = self._depth = size
        self._rng = Random(seed)
        self._classes: dict[Hashable, list[tuple[float, int, Example]]] = defaultdict(list)

    def offer(self, example: Example) -> None:
        self.offered += 1
        # Sets of labels are too many to balance: a multi-label text counts under its last.
        heap = self._classes[example.labels[-1:] if self._by_class and example.labels is not None else None]
        heapq.heappush(heap, (self._rng.random(), self.offered, example))
        while len(heap) > self._depth:
            heapq.heappop(heap)
        if self.offered % (4 * self._size) == 0:
            self._narrow()

    def examples(self) -> list[Example]:
        ranked = [sorted(heap, reverse=True) for heap in self._classes.values()]
        turns = (sorted(filter(None, turn), reverse=True) for turn in zip_longest(*ranked))
        return [example for turn in turns for _, _, example in turn][: self._size]

    def _narrow(self) -> None:
        """With many classes, few of each can be drawn, and more rows only make it fewer."""
        sizes = [len(heap) for heap in self._classes.values()]
        while self._depth > 1 and sum(min(size, self._depth // 2) for size in sizes) >= self._size:
            self._depth //= 2
        for heap in self._classes.values():
            while len(heap) > self._depth:
                heapq.heappop(heap)


def balanced(examples: Iterable[Example], size: int, *, seed: int) -> list[Example]:
    sample = BalancedSample(size, seed=seed)
    for example in examples:
        sample.offer(example)
    return sample.examples()


def read_all(data: Iterable[Example], offer: Callable[[Example], None], progress: OnProgress) -> int:
    """Offer every row. Returns how many there are."""
    rows = 0
    for rows, example in enumerate(data, 1):
        if rows % 50_000 == 1:
            progress(Progress("reading the data", 0))
        offer(example)
    if not rows:
        raise DataError("There are no texts to evaluate.")
    return rows


def labelled(examples: Sequence[Example], base: Victim, progress: OnProgress) -> list[Example]:
    """The base model's answer stands in for a missing label."""
    blank = [example for example in examples if example.labels is None]
    answers = (reply.labels for reply in ask_with_progress(base, blank, "labelling", progress))
    return [replace(e, labels=next(answers)) if e.labels is None else e for e in examples]
