"""All that an evaluation observed of one victim. Both kinds of report are made from these."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from plugat.example import Example
from plugat.task import Labels
from plugat_attacks.catalogue import BY_VERDICT
from plugat_attacks.edits.text import words_changed
from plugat_attacks.report.results import Effort
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.victims.victim import Reply, Victim, editable


@dataclass(frozen=True)
class Outcome:
    held: bool  # right before the attack, and the attack failed
    queries: int = 0  # none on a text that was wrong to begin with
    text: str | None = None  # that fooled the victim
    labels: Labels = ()  # that it was given
    similarity: float | None = None
    headroom: float = -math.inf  # the most that a wrong label had. The attack won if that reached 0.
    rejected: bool = False  # the attack claimed a success that did not stand
    first_win: int | None = None  # for an attack that sees only verdicts, the number of its first winning try


@dataclass(frozen=True)
class Record:
    victim: Victim
    clean: Sequence[Example]
    replies: Sequence[Reply]  # to the clean examples
    attacked: Sequence[Example]
    plain_replies: Sequence[Reply]  # to the attacked examples as they came
    before: Sequence[Outcome]  # of the same
    outcomes: Mapping[str, Sequence[Outcome]]  # by attack
    recipes: Mapping[str, Recipe]

    @property
    def is_right(self) -> list[bool]:
        """For each clean example, whether it got exactly its labels."""
        answered = zip(self.replies, self.clean, strict=True)
        return [set(reply.labels) == set(example.labels or ()) for reply, example in answered]

    def lost_to(self, attacks: Iterable[str]) -> list[bool]:
        """For each attacked example, whether it got through as it came or under any of these attacks."""
        by_text = zip(self.before, *(self.outcomes[attack] for attack in attacks), strict=True)
        return [not all(outcome.held for outcome in own) for own in by_text]

    def effort(self, attack: str, query_budget: int) -> Effort:
        outcomes = self.outcomes[attack]
        tried = [outcome for outcome in outcomes if outcome.held or outcome.text is not None]
        shares = [
            words_changed(editable(example), outcome.text) / max(1, len(editable(example).split()))
            for outcome, example in zip(outcomes, self.attacked, strict=True)
            if outcome.text is not None
        ]
        # An attacker who sees scores spends its first query on the text as it is.
        before_any_edit = 0 if attack in BY_VERDICT else 1
        return Effort(
            attacked=len(tried),
            fooled=len(shares),
            queries=_mean([outcome.queries for outcome in tried]),
            words_changed=_mean(shares),
            similarity=_mean([outcome.similarity for outcome in tried if outcome.similarity is not None]),
            out_of_budget=sum(outcome.held and outcome.queries >= query_budget for outcome in tried),
            untried=sum(outcome.held and outcome.queries <= before_any_edit for outcome in tried),
            rejected=sum(outcome.rejected for outcome in tried),
        )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
