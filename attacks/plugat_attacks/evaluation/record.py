"""All that an evaluation observed of one victim."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from plugat.example import Example
from plugat.task import Floats
from plugat_attacks.evaluation.trial import Outcome
from plugat_attacks.report.results import CLEAN, UNATTACKED, WORST
from plugat_attacks.victims.victim import Victim


@dataclass(frozen=True)
class Record:
    victim: Victim
    clean: Sequence[Example]
    logits: Floats  # of the clean examples
    slack: Floats  # of their labels
    attacked: Sequence[Example]
    wrong_slacks: Sequence[float]  # of the attacked examples as they came; −∞ where the label is right
    outcomes: Mapping[str, Sequence[Outcome]]

    @cached_property
    def answers(self) -> list[tuple[int, ...]]:
        return self.victim.task.decide(self.logits)

    @cached_property
    def passed(self) -> dict[str, Sequence[bool]]:
        """For each test, which of its texts the victim got right.

        Under attack, being reviewed counts as right.
        """
        clean = [set(given) == set(e.labels or ()) for given, e in zip(self.answers, self.clean, strict=True)]
        held = {attack: [outcome.held for outcome in found] for attack, found in self.outcomes.items()}
        worst = [all(each) for each in zip(*held.values(), strict=True)]
        right = [slack == -math.inf or slack < self.victim.bar for slack in self.wrong_slacks]
        return {CLEAN: clean, UNATTACKED: right, **held, WORST: worst} if held else {CLEAN: clean}
