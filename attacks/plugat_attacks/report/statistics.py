"""Rates, paired differences, recall and calibration. Every interval is at 95%."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from plugat.task import Floats

Z = 1.959964
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Rate:
    """A share from 0 to 1, with Wilson's interval."""

    value: float
    low: float
    high: float
    hits: int
    total: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        flags = [bool(flag) for flag in outcomes]
        hits, n = sum(flags), len(flags)
        centre = (hits + Z**2 / 2) / (n + Z**2)
        half = Z * math.sqrt(hits * (n - hits) / n + Z**2 / 4) / (n + Z**2)
        return cls(hits / n, centre - half if hits else 0.0, centre + half if hits < n else 1.0, hits, n)


@dataclass(frozen=True)
class Difference:
    """Between two victims on the same texts, with the interval of Agresti and Min (2005)."""

    value: float
    low: float
    high: float
    gained: int
    lost: int

    @classmethod
    def of(cls, before: Sequence[bool], after: Sequence[bool]) -> Self:
        changes = [int(new) - int(old) for old, new in zip(before, after, strict=True)]
        gained, lost = changes.count(1), changes.count(-1)
        n = len(changes) + 2  # half a text in each of the four cells
        centre = (gained - lost) / n
        half = Z * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / n) / n
        value = (gained - lost) / len(changes)
        low, high = max(-1, min(value, centre - half)), min(1, max(value, centre + half))
        return cls(value, low, high, gained, lost)


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    total: int


@dataclass(frozen=True)
class Calibration:
    error: float  # expected calibration error: the mean gap between confidence and accuracy
    bins: tuple[Bin, ...]

    @classmethod
    def of(cls, confidence: Floats, right: NDArray[np.bool_]) -> Self:
        index = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        bins = tuple(
            Bin(
                float(confidence[index == i].mean()), float(right[index == i].mean()), int((index == i).sum())
            )
            for i in np.unique(index)
        )
        return cls(sum(abs(b.confidence - b.accuracy) * b.total for b in bins) / index.size, bins)


def upper_quantile(values: Floats, share: float, weights: Floats | None = None) -> float:
    """The value that a new draw, from where `values` came, exceeds with probability at most `share`.

    A new draw exceeds the k-th highest of n with probability k / (n + 1), so k is the largest that keeps this
    within `share`. Each value counts by its weight. With fewer than `draws_needed(share)` values there is no
    such k, and the highest value is returned.
    """
    weights = np.ones(len(values)) if weights is None else weights
    order = np.argsort(-values)
    allowed = share * (weights.sum() + weights.mean()) + 1e-9
    k = np.searchsorted(weights[order].cumsum(), allowed, side="right")
    return float(values[order[max(k, 1) - 1]])


def draws_needed(share: float) -> int:
    """The fewest values from which `upper_quantile` can keep to `share`."""
    return math.ceil(1 / share - 1 - 1e-9)
