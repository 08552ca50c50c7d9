"""One victim under one attack. The engine only proposes: each text is put to the victim again here."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat.task import Floats
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.evaluation.journal import Journal
from plugat_attacks.search.engine import Description, Engine, word_limit
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Victim, digest, editable, query

if TYPE_CHECKING:
    from plugat_attacks.textattack import Referee

# Raise it when a change to an attack makes its earlier results unfit to resume from.
ATTACKS_VERSION = 2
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


@dataclass(frozen=True)
class Trials:
    """What all the trials of an evaluation share."""

    examples: Sequence[Example]
    engine: "Engine | Referee"
    settings: Settings
    sources: Sources
    journal: Journal
    progress: OnProgress

    def run(self, name: str, victim: Victim, attack: str, slacks: Sequence[float]) -> list[Outcome]:
        """Attack the examples that are not lost already. `slacks` are those of their wrong labels, or −∞."""
        right = [slack == -math.inf or slack < victim.bar for slack in slacks]
        description = self.engine.describe(attack, self.settings, self.sources)
        trial = self._identity(victim, attack, description)
        keys = [digest([trial, query(example), example.labels]) for example in self.examples]
        rows = {keys[i]: i for i, ok in enumerate(right) if ok and keys[i] not in self.journal}
        self._propose(
            f"{attack} on {name}", victim, attack, list(rows), [self.examples[i] for i in rows.values()]
        )
        return [
            self._judge(victim, example, *self.journal[key], description)
            if ok
            else Outcome(held=False, slack=slack)
            for example, key, ok, slack in zip(self.examples, keys, right, slacks, strict=True)
        ]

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

    def _propose(
        self, stage: str, victim: Victim, attack: str, keys: list[str], examples: list[Example]
    ) -> None:
        if not examples:
            return
        done, started = 0, time.monotonic()
        self.progress(Progress(stage, 0))
        for proposal in self.engine.attack(victim, examples, attack, self.settings, self.sources):
            if proposal is not None:
                self.journal.add(keys[proposal.index], proposal.text, proposal.queries)
                done += 1
            left = (time.monotonic() - started) * (len(keys) - done) / done if done else None
            self.progress(Progress(stage, done / len(keys), left))

    def _judge(
        self, victim: Victim, example: Example, text: str | None, queries: int, description: Description
    ) -> Outcome:
        if text is None:
            return Outcome(held=True, queries=queries)
        original, replies = editable(example), victim.answer([query(example, text)])
        logits, slack = replies.logits, float(replies.slack[0])
        if not (
            Goal.of(example, victim.task, self.settings).reached(logits)[0]
            and queries <= self.settings.query_budget
            and words_changed(original, text) <= word_limit(original, self.settings)
        ):
            return Outcome(held=True, queries=queries, rejected=True)
        if slack < victim.bar:
            return Outcome(held=True, queries=queries, slack=slack)
        measure = description.measures_similarity
        similarity = float(self.sources.encoder.similarity(original, [text])[0]) if measure else None
        return Outcome(
            held=False, queries=queries, text=text, logits=logits[0], similarity=similarity, slack=slack
        )
