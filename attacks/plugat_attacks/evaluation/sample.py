"""A seeded, class-balanced sample of a file of any size, in one pass and bounded memory."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import zip_longest
from random import Random

from plugat.example import Example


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
