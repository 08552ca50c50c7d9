"""The bar that keeps to the review rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plugat.case import Verdict
from plugat.task import Floats
from plugat_attacks.report.statistics import upper_quantile

FLIPPED_SHARE = 0.5  # of the review rate may go to honest texts whose label a second reading changes
SHRINKS = np.linspace(0.05, 0.95, 10)  # what is left of the margin of a text that the model is unsure of


@dataclass(frozen=True)
class HonestTexts:
    """Those that could be reviewed, each with the number of rows that it stands for."""

    margins: Floats  # of the least favourable reading
    tampers: Floats
    weights: Floats
    unsure_share: float  # of new texts, on top of those here; see `fitting.unsure_share`

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], weights: Floats, unsure_share: float) -> "HonestTexts":
        rows = [row for row, verdict in enumerate(verdicts) if verdict.margin < np.inf]
        margins = [_worst_margin(verdicts[row]) for row in rows]
        return cls(
            np.array(margins), np.array([verdicts[row].tamper for row in rows]), weights[rows], unsure_share
        )

    @property
    def usual_margin(self) -> float:
        return max(float(np.median(self.margins)), 1e-3)

    def bar(self, tamper_weight: float, rate: float) -> float:
        """The slack that a new honest text falls under with probability at most `rate`."""
        shrunk = [np.where(self.margins > 0, shrink * self.margins, self.margins) for shrink in SHRINKS]
        slack = np.array([self.margins, *shrunk]) - tamper_weight * self.tampers
        if not self.unsure_share:
            bar = -upper_quantile(-slack[0], rate, self.weights)
        else:
            shares = [1 - self.unsure_share, *[self.unsure_share / len(SHRINKS)] * len(SHRINKS)]
            # There are no more texts than before, so the allowance for a small sample is made here.
            allowed = rate - (1 - rate) / len(self.margins)
            bar = -upper_quantile(-slack.ravel(), allowed, np.outer(shares, self.weights).ravel())
        # A little lower, so that texts which tie with the one at the bar stand, however their batch rounds.
        return max(bar, -1e6) - 1e-3


def least_threat(threats: Floats, is_flipped: NDArray[np.bool_], weights: Floats, rate: float) -> float:
    """The threat from which texts may be read again, so that few honest labels are changed by it.

    If such texts took up the whole review rate, the bar would have to let changed labels stand.
    """
    return upper_quantile(np.where(is_flipped, threats, -np.inf), FLIPPED_SHARE * rate, weights) + 1e-3


def _worst_margin(verdict: Verdict) -> float:
    return -np.inf if "unread" in verdict.reasons else verdict.worst_margin
