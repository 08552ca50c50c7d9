"""The bar that only so many honest texts reach."""

import numpy as np

from plugat.task import Floats

IGNORED = 2  # of the highest scores
FEWEST_FITTED, FITTED_TO_GO_BEYOND = 8, 20  # scores, for a bar among them and for one above them all
MOST_BEYOND = 1.0  # above the highest score. A model's margins level off, where the line does not.


def bar_for(scores: Floats, allowed: float) -> float:
    """The score that `allowed` of these texts are expected to reach. It may be a fraction of one text.

    The few highest scores may be of harmful texts that the model missed, or just odd. So they never set the
    bar. It is read off a line through the next ones, as far tails fall off about exponentially.
    A score of minus infinity is that of a text in which nothing was suspected.
    """
    ranked = np.sort(scores[np.isfinite(scores)])[::-1]
    last = max(FEWEST_FITTED if allowed > IGNORED else FITTED_TO_GO_BEYOND, int(2 * allowed))
    ranks = np.arange(IGNORED, min(len(ranked), last))
    if len(ranks) < 3 or allowed >= len(ranked):
        return float(ranked[int(allowed)]) if IGNORED <= allowed < len(ranked) else -np.inf
    slope, intercept = np.polyfit(np.log(ranks + 0.5), ranked[ranks], 1)
    return float(min(intercept + slope * np.log(allowed), ranked[0] + MOST_BEYOND))


def bar_if_needed(scores: Floats, allowed: float) -> float:
    """For a rule that seldom has a false alarm. It is high only if clearly too many texts score high."""
    ranked = np.sort(scores)[::-1]
    return float(ranked[rank]) + 1e-3 if (rank := int(allowed) + IGNORED) < len(ranked) else -np.inf
