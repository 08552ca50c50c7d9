"""What is trained on and what is held out, and the order of each epoch."""

import dataclasses
import hashlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from plugat.classifier import Classifier
from plugat.errors import DataError
from plugat.example import Example
from plugat.task import Floats
from plugat_trainer.data.reading import whole_text

Rows = NDArray[np.int64]

MIN_TEXTS = 10
MAX_HELD_OUT_SHARE = 0.2  # of each class
RARE_CLASS_RATIO = 3  # a class is repeated until the largest is at most this many times its size
MAX_REPEATS = 20  # the most times that one row appears in an epoch
REPEAT_ROWS = 16_000  # a run seldom finishes a larger epoch, so there the limit is for each this many rows
POOL_BATCHES = 32  # texts of similar length are sought among this many batches

# Vowel signs and other marks are part of a word, though Python's own `\w` leaves them out.
NOT_IN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}_]|\p{Variation_Selector}")

UNLABELLED = -1  # the class of a row whose label is missing
NO_LABELS = -2  # the class of a multi-label row to which no label applies


class DataSplit:
    """Splits `examples` by class. It keeps a few numbers a row, and reads the rows only when asked.

    Copies of a held-out text, or of one in `banned`, are never trained on. `evasions` are trained on
    as a class of their own, and follow the examples in the numbering of rows. If there is time to read only
    `measured` of the held-out rows, the others are still not trained on.

    The model is wrong about the texts in `misjudged`. A copy that has no label would get that wrong answer as
    its label, so it is neither held out nor trained on.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        *,
        holdout: int,
        seed: int,
        evasions: Sequence[Example] = (),
        banned: Sequence[Example] = (),
        misjudged: Sequence[Example] = (),
        held_per_class: int = 0,
        has_data: bool = True,
        measured: int | None = None,
    ) -> None:
        self._examples, self._evasions, self._seed = examples, evasions, seed
        keys, classes = np.empty(len(examples), np.int64), np.empty(len(examples), np.int64)
        for row, example in enumerate(examples):
            keys[row], classes[row] = text_key(example), class_of(example)
        self.unlabelled = int((classes == UNLABELLED).sum())
        usable = (classes != UNLABELLED) | ~np.isin(keys, _keys(misjudged))

        distinct = np.unique(keys, return_index=True)[1]
        if has_data:
            require_enough_texts(len(distinct))
        # The rows are in the order of their keys, which depends on no seed. So when a file grows, it holds
        # out no row that an earlier plugin was trained on.
        shuffled = distinct[usable[distinct] & ~np.isin(keys[distinct], _keys(evasions))]
        names, sizes = np.unique(classes, return_counts=True)
        members = [shuffled[classes[shuffled] == name] for name in names]

        def first(total: int) -> list[Rows]:
            counts = (
                held_out_sizes([len(rows) for rows in members], total, held_per_class) if has_data else []
            )
            return [rows[:count] for rows, count in zip(members, counts, strict=True)]

        held = np.array([row for rows in first(holdout) for row in rows], np.int64)
        chosen = first(min(holdout, measured or holdout))
        self.held_out = [examples[row] for rows in chosen for row in rows.tolist()]
        # Rare classes are over-represented: each held-out row stands for this many rows of the data.
        self.weights = np.array([n / len(c) for c, n in zip(chosen, sizes, strict=True) for _ in c])

        kept = usable & ~np.isin(keys, np.concatenate([keys[held], _keys(banned)]))
        self.rows: Rows = np.flatnonzero(kept)  # of the examples that are trained on
        groups = [
            *(np.flatnonzero(kept & (classes == name)) for name in names),
            len(keys) + np.arange(len(evasions)),
        ]
        self._classes = [rows for rows in groups if len(rows)]

    def __len__(self) -> int:
        return len(self.rows) + len(self._evasions)

    def __getitem__(self, row: int) -> Example:
        return self._examples[row] if row < len(self._examples) else self._evasions[row - len(self._examples)]

    def is_evasion(self, row: int) -> bool:
        return row >= len(self._examples)

    def order(self, epoch: int) -> Rows:
        """An epoch's rows, shuffled. Repeats of rare classes take the places of some common rows."""
        rng = np.random.default_rng([self._seed, epoch])
        largest = max(map(len, self._classes))
        repeats = MAX_REPEATS * max(1, len(self) // REPEAT_ROWS)
        draws = [
            np.resize(
                rng.permutation(rows), np.clip(largest // RARE_CLASS_RATIO, len(rows), repeats * len(rows))
            )
            for rows in self._classes
        ]
        return rng.permutation(np.concatenate(draws))[: len(self)]

    def batches(self, size: int, *, start: int, by_length: bool) -> Iterator[Rows]:
        """Each step's rows, from step `start` on. `by_length` regroups them to need little padding."""
        epoch, skip = divmod(start, math.ceil(len(self) / size))
        while True:
            order = self.order(epoch)
            for first in range(skip - skip % POOL_BATCHES, math.ceil(len(order) / size), POOL_BATCHES):
                pool = order[first * size :][: POOL_BATCHES * size]
                if by_length:
                    batches = self._by_length(
                        pool, size, np.random.default_rng([self._seed, epoch, first, 1])
                    )
                else:
                    batches = np.split(pool, range(size, len(pool), size))
                yield from batches[max(skip - first, 0) :]
            epoch, skip = epoch + 1, 0

    def _by_length(self, rows: Rows, size: int, rng: np.random.Generator) -> list[Rows]:
        lengths = [len(e.text) + len(e.text_pair or "") for e in map(self.__getitem__, rows.tolist())]
        # The noise keeps a batch from being all of one class, in data where length gives the class away.
        rows = rows[np.argsort(lengths * rng.uniform(0.8, 1.2, len(rows)))]
        batches = np.split(rows, range(size, len(rows), size))
        return [batches[index] for index in rng.permutation(len(batches))]


def require_enough_texts(count: int) -> None:
    if count < MIN_TEXTS:
        raise DataError(f"Training needs at least {MIN_TEXTS} different texts, but the data has {count}.")


def held_out_sizes(class_sizes: Sequence[int], holdout: int, held_per_class: int) -> list[int]:
    """How many texts to hold out of each class."""
    quota = max(holdout // len(class_sizes), held_per_class, 1)
    sizes = [min(quota, round(MAX_HELD_OUT_SHARE * size)) for size in class_sizes]
    if not any(sizes):
        raise DataError("No class has the three different texts that are needed to hold one out.")
    return sizes


def class_of(example: Example) -> int:
    return class_of_labels(example.labels)


def class_of_labels(labels: tuple[int, ...] | None) -> int:
    """A multi-label row counts under its last label."""
    return UNLABELLED if labels is None else max(labels, default=NO_LABELS)


def labelled(
    model: Classifier, examples: Sequence[Example], *, logits: Floats | None = None
) -> list[Example]:
    """The examples, with the base model's answer wherever a label is missing. Give its `logits` if known."""
    rows = [row for row, example in enumerate(examples) if example.labels is None]
    if logits is None:
        logits = model.logits(
            [examples[r].text for r in rows], text_pairs=[examples[r].text_pair for r in rows]
        )
    else:
        logits = logits[rows]
    answers = dict(zip(rows, model.task.decide(logits), strict=True))
    return [dataclasses.replace(e, labels=answers.get(row, e.labels)) for row, e in enumerate(examples)]


def _keys(examples: Sequence[Example]) -> Rows:
    return np.array([text_key(example) for example in examples], np.int64)


def text_key(example: Example) -> int:
    """Equal for texts that differ only in letter case, spaces and punctuation."""
    whole = whole_text(example).casefold()
    letters = NOT_IN_WORDS.sub("", whole) or whole
    return int.from_bytes(hashlib.sha256(letters.encode(errors="replace")).digest()[:8], signed=True)
