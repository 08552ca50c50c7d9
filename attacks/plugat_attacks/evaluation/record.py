"""All that an evaluation observed of one victim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from plugat.example import Example
from plugat.task import Labels
from plugat_attacks.evaluation.trial import Outcome
from plugat_attacks.report.results import CLEAN, UNATTACKED, WORST
from plugat_attacks.victims.victim import Reply, Victim


@dataclass(frozen=True)
class Record:
    victim: Victim
    clean: Sequence[Example]
    replies: Sequence[Reply]  # to the clean examples
    attacked: Sequence[Example]
    before: Sequence[Outcome]  # of the attacked examples as they came
    outcomes: Mapping[str, Sequence[Outcome]]

    @cached_property
    def answers(self) -> list[Labels]:
        return [reply.labels for reply in self.replies]

    @cached_property
    def passed(self) -> dict[str, Sequence[bool]]:
        """For each test, which of its texts the victim got right.

        Under attack, being reviewed counts as right.
        """
        clean = [set(given) == set(e.labels or ()) for given, e in zip(self.answers, self.clean, strict=True)]
        held = {attack: [outcome.held for outcome in found] for attack, found in self.outcomes.items()}
        worst = [all(each) for each in zip(*held.values(), strict=True)]
        right = [outcome.held for outcome in self.before]
        return {CLEAN: clean, UNATTACKED: right, **held, WORST: worst} if held else {CLEAN: clean}
