"""The time of a whole training run: one progress bar, one estimate, and `minutes` shared among its stages."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from plugat.classifier import Classifier
from plugat.progress import OnProgress, Progress
from plugat_attacks.honest import filler_texts

MODULE = "module"  # the stage that takes whatever time the others leave
LEAST_EFFORT = 0.1
# The shares of the time left that the other stages plan to use, while the module is to come and after it.
SHARE_BESIDE_A_MODULE, SHARE_ALONE = 0.5, 0.85
TRUSTED_SECONDS = 20.0  # the estimates count as so much of a run that went exactly as they said


@dataclass(frozen=True)
class Work:
    """Roughly what a stage costs at full effort."""

    tokens: float = 0  # that the model reads. One that is trained on counts as several.
    seconds: float = 0  # of other work
    least_effort: float = LEAST_EFFORT  # the share of it that is done however short the time is


class Schedule:
    """Each stage is estimated from the model's speed. The stages that have ended correct the others'."""

    def __init__(
        self, model: Classifier, minutes: float | None, progress: OnProgress, clock: Callable[[], float]
    ) -> None:
        self.clock, self._progress = clock, progress
        self._started = self._stage_started = clock()
        self._deadline = self._started + 60 * minutes if minutes else math.inf
        self._earliest_end = self._started  # past the deadline, if the stages cannot fit
        self._tokens_per_second = _speed(model, clock)
        self._later: dict[str, float] = {}  # each stage's seconds at full effort
        self._planned = 0.0  # the present stage's seconds, at its effort
        self._expected = self._taken = TRUSTED_SECONDS  # of the stages that have ended
        self._stage, self._stage_deadline, self._shown = "", math.inf, 0.0
        self.effort = 1.0  # the share of its usual work that the present stage has time for

    @property
    def affordable_tokens(self) -> float:
        """What the model could read in all the time that is left."""
        return (self._deadline - self.clock()) * self._tokens_per_second

    @property
    def seconds_for_stage(self) -> float:
        """That the present stage has left. It is infinite if the run has no limit."""
        return self._stage_deadline - self.clock()

    def plan(self, stages: Iterable[str], costs: Mapping[str, Work], *, warn: Callable[[str], None]) -> None:
        """`stages` are those that are to come. `warn` is called if the minutes are too few for them."""
        self._later = {
            name: costs[name].seconds + costs[name].tokens / self._tokens_per_second for name in stages
        }
        # The module needs only one step.
        least = sum(costs[name].least_effort * full for name, full in self._later.items() if name != MODULE)
        if (end := self.clock() + least) > self._deadline:
            warn(
                f"The shortest run on this machine takes about {end - self._started:.0f} seconds, which is "
                "more than you gave. Its figures come from few texts, and a module gets few steps."
            )
            self._earliest_end = end

    def start(self, stage: str) -> None:
        now = self.clock()
        if self._planned and self._stage != MODULE:
            self._expected, self._taken = (
                self._expected + self._planned,
                self._taken + now - self._stage_started,
            )
        own, left = self._later.pop(stage, 0.0), max(self._deadline - now, 0.0)
        has_module = stage == MODULE or MODULE in self._later
        others = self._pace * (self._later_but_the_module + (own if stage != MODULE else 0))
        allowed = left * (SHARE_BESIDE_A_MODULE if has_module else SHARE_ALONE)
        self.effort = max(allowed / others, LEAST_EFFORT) if others > allowed else 1.0
        self._stage, self._stage_started, self._planned = stage, now, own * self.effort
        if self._deadline < math.inf:
            later = self._pace * self.effort * self._later_but_the_module / SHARE_ALONE
            self._stage_deadline = now + (left - later if stage == MODULE else self._pace * self._planned)

    def report(self, progress: Progress) -> None:
        """Pass on a stage's progress as that of the whole run."""
        now, pace = self.clock(), self._pace
        in_stage = progress.seconds_left
        if in_stage is None or self._stage != MODULE:
            in_stage = max(pace * self._planned - (now - self._stage_started), 0.1 * self._planned)
        left = in_stage + pace * (self.effort * self._later_but_the_module + self._later.get(MODULE, 0))
        if MODULE in self._later and self._deadline < math.inf:
            left = max(self._deadline - now, 0.0)
        left = max(left, self._earliest_end - now)
        spent = now - self._started
        self._shown = max(self._shown, spent / (spent + left) if left else 0.0)  # a bar never goes back
        estimate = left if self._stage else None
        self._progress(dataclasses.replace(progress, fraction=self._shown, seconds_left=estimate))

    def end(self) -> None:
        self._progress(Progress("done", 1.0, 0.0))

    @property
    def _pace(self) -> float:
        return self._taken / self._expected

    @property
    def _later_but_the_module(self) -> float:
        return sum(seconds for name, seconds in self._later.items() if name != MODULE)


def _speed(model: Classifier, clock: Callable[[], float]) -> float:
    """Tokens a second."""
    texts = [f"So {text}" for text in filler_texts("sentence")[:48]]  # which no later stage reads
    started = clock()
    model.logits(texts)
    return sum(map(len, model.tokenizer.encode(texts))) / max(clock() - started, 1e-3)
