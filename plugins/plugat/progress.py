"""How long-running work tells a progress bar or a job record where it is."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str  # for people: "training", "deepwordbug on base"
    fraction: float  # 0 to 1: of the whole run in training, and elsewhere of this stage
    seconds_left: float | None = None  # of the same
    loss: float | None = None


# An exception raised by the callback stops the work, which is how a job is cancelled.
OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default callback."""
