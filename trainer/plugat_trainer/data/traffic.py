"""Making a picked file's honest rows like traffic, which is 99% honest.

A file that is half harmful was picked for being hard. Many of its other rows are borderline too, or harmful
and missed by the model. Taken for traffic, they would push every bar out of reach and fail every plugin. So
they are thinned out, by as much as the harmful rows exceed their share of traffic.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

BORDERLINE = -4.0  # a harmful label's margin, at a score of 2%
HARMFUL_IN_TRAFFIC = 0.02  # at most


def likeness_to_traffic(*, honest: int, harmful: int) -> float:
    """From 0 to 1, given the numbers of rows."""
    return min(1.0, HARMFUL_IN_TRAFFIC * honest / harmful) if harmful else 1.0


def as_traffic(honest: Sequence[T], harms: Sequence[float], *, harmful: int) -> list[T]:
    """The honest rows with fewer borderline ones. `harms` say how far each is past being flagged."""
    borderline = [row for row, harm in enumerate(harms) if harm > BORDERLINE]
    kept = math.ceil(len(borderline) * likeness_to_traffic(honest=len(honest), harmful=harmful))
    left_out = set(borderline[kept:])
    return [each for row, each in enumerate(honest) if row not in left_out]
