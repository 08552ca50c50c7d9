"""One victim under one attack.

The engine only proposes a text, and the victim's answer to it is checked here. A stateless victim is asked
again. A stateful one might answer differently the second time, so its first answer is looked up instead.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat.task import Floats
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.evaluation.journal import Claim, Journal
from plugat_attacks.search.engine import Description, Engine, word_limit
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.stateful import with_transcript
from plugat_attacks.victims.victim import Replies, Victim, digest, editable, query

if TYPE_CHECKING:
    from plugat_attacks.textattack import Referee

# Raise it when a change to an attack makes its earlier results unfit to resume from.
ATTACKS_VERSION = 3
_SEARCH_SETTINGS = ("engine", "seed", "query_budget", "max_words_changed", "from_label", "to_label")


@dataclass(frozen=True)
class Outcome:
    held: bool  # right before the attack, and the attack failed
    queries: int = 0  # none on a text that was wrong to begin with
    text: str | None = None  # that fooled the victim
    logits: Floats | None = None  # for that text
    similarity: float | None = None
    slack: float = -math.inf  # the most that a wrong label had. The attack won if that reached the bar.
    rejected: bool = False  # the attack claimed a success that did not stand
    first_win: int | None = None  # for an attack that sees only verdicts, the number of its first winning try


@dataclass(frozen=True)
class Trials:
    """What all the trials of an evaluation share."""

    examples: Sequence[Example]
    engine: "Engine | Referee"
    settings: Settings
    sources: Sources
    journal: Journal
    progress: OnProgress
    offline_copy: Victim | None = None  # the model that `transfer` searches on

    def run(self, name: str, victim: Victim, attack: str, slacks: Sequence[float]) -> list[Outcome]:
        """Attack the examples that are not lost already. `slacks` are those of their wrong labels, or −∞."""
        outcomes = [Outcome(held=False, slack=slack) for slack in slacks]
        rows = [row for row, slack in enumerate(slacks) if slack == -math.inf or slack < victim.bar]
        examples = [self.examples[row] for row in rows]
        description = self.engine.describe(attack, self.settings, self.sources)
        searched, transcript = victim, None
        if attack == "transfer":
            assert self.offline_copy is not None
            searched = self.offline_copy  # its journal entries serve every victim, so it is searched once
        elif victim.is_stateful:
            searched, transcript = with_transcript(victim)
        claims = self._search(f"{attack} on {name}", searched, attack, description, examples)
        for row, example, claim in zip(rows, examples, claims, strict=True):
            if claim.text is None:
                outcomes[row] = Outcome(held=True, queries=claim.queries)
                continue
            sent = query(example, claim.text)
            replies = victim.answer([sent]) if transcript is None else transcript.get(sent)
            outcome = self._judge(victim, example, claim, replies, description)
            # `transfer` only hopes that its text works, so a miss is no false claim.
            outcomes[row] = replace(outcome, rejected=False) if attack == "transfer" else outcome
        return outcomes

    def _search(
        self, stage: str, victim: Victim, attack: str, description: Description, examples: Sequence[Example]
    ) -> list[Claim]:
        # What a stateful victim did depends on all that it had been sent, so it is neither saved nor resumed.
        journal = Journal(None) if victim.is_stateful else self.journal
        trial = self._identity(victim, attack, description)
        keys = [digest([trial, query(example), example.labels]) for example in examples]
        new = {key: example for key, example in zip(keys, examples, strict=True) if key not in journal}
        new_keys = list(new)
        for index, claim in self._claims(stage, victim, attack, list(new.values())):
            journal.add(new_keys[index], claim)
        return [journal[key] for key in keys]

    def _identity(self, victim: Victim, attack: str, description: Description) -> str:
        settings = [getattr(self.settings, name) for name in _SEARCH_SETTINGS]
        bars = victim.review and [round(bar or 0, 3) for bar in (victim.review.bar, victim.review.aim)]
        return digest(
            [
                ATTACKS_VERSION,
                victim.identity,
                asdict(victim.task),
                bars,
                attack,
                asdict(description),
                settings,
            ]
        )

    def _claims(
        self, stage: str, victim: Victim, attack: str, examples: list[Example]
    ) -> Iterator[tuple[int, Claim]]:
        """Each example's index and claim, as its search ends."""
        if not examples:
            return
        done, started = 0, time.monotonic()
        self.progress(Progress(stage, 0))
        for proposal in self.engine.attack(victim, examples, attack, self.settings, self.sources):
            if proposal is not None:
                yield proposal.index, Claim(proposal.text, proposal.queries, proposal.first_win)
                done += 1
            left = (time.monotonic() - started) * (len(examples) - done) / done if done else None
            self.progress(Progress(stage, done / len(examples), left))

    def _judge(
        self,
        victim: Victim,
        example: Example,
        claim: Claim,
        replies: Replies | None,
        description: Description,
    ) -> Outcome:
        """`replies` is the victim's answer to the claimed text, or None if that was never sent."""
        original, (text, queries, first_win) = editable(example), claim
        assert text is not None
        if not (
            replies is not None
            and Goal.of(example, victim.task, self.settings).reached(replies.logits)[0]
            and queries <= self.settings.query_budget
            and words_changed(original, text) <= word_limit(original, self.settings)
        ):
            return Outcome(held=True, queries=queries, rejected=True)
        if (slack := float(replies.slack[0])) < victim.bar:
            return Outcome(held=True, queries=queries, slack=slack)
        measure = description.measures_similarity
        return Outcome(
            held=False,
            queries=queries,
            text=text,
            logits=replies.logits[0],
            similarity=float(self.sources.encoder.similarity(original, [text])[0]) if measure else None,
            slack=slack,
            first_win=first_win,
        )
