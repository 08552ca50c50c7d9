"""One victim under one attack.

The engine only proposes a text, and the victim's answer to it is checked here. A stateless victim is asked
again. A stateful one might answer differently the second time, so its first answer is looked up instead.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat.task import Labels
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.evaluation.journal import Claim, Journal
from plugat_attacks.search import engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import Recipe, build_recipe
from plugat_attacks.settings import Settings
from plugat_attacks.textattack import Referee
from plugat_attacks.victims.stateful import StatefulVictim
from plugat_attacks.victims.victim import Reply, Victim, batches, digest, editable, query

# Raise it when a change to an attack makes its earlier results unfit to resume from.
ATTACKS_VERSION = 5
_SEARCH_SETTINGS = ("engine", "seed", "query_budget", "max_words_changed", "from_label", "to_label")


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
class Trials:
    """What all the trials of an evaluation share."""

    examples: Sequence[Example]
    build_recipe: Callable[[str, Settings, Sources], Recipe]
    settings: Settings
    sources: Sources
    journal: Journal
    progress: OnProgress

    def recipe(self, attack: str) -> Recipe:
        """A new one, since a search may keep what it learns of its victim."""
        return self.build_recipe(attack, self.settings, self.sources)

    def before(self, victim: Victim, replies: Sequence[Reply]) -> list[Outcome]:
        """The outcomes with no attack, from the victim's replies to the examples as they came."""
        return [
            Outcome(held=True)
            if Goal.of(example.labels, victim.policy, self.settings).is_right(reply.labels)
            else Outcome(held=reply.is_held, labels=reply.labels, headroom=reply.headroom)
            for example, reply in zip(self.examples, replies, strict=True)
        ]

    def run(
        self, name: str, victim: Victim, attack: str, before: Sequence[Outcome], aim: float = 0
    ) -> list[Outcome]:
        """Attack the examples that are not lost already."""
        outcomes, rows = list(before), [row for row, outcome in enumerate(before) if outcome.held]
        examples = [self.examples[row] for row in rows]
        recipe = self.recipe(attack)
        searched = victim
        if attack == "transfer":
            assert self.sources.copy is not None
            searched, aim = self.sources.copy, 0  # its journal entries serve every victim
        elif isinstance(victim, StatefulVictim):
            searched = replace(victim, transcript={})
        claims = self._search(f"{attack} on {name}", searched, attack, recipe, examples, aim)
        for row, example, claim in zip(rows, examples, claims, strict=True):
            if claim.text is None:
                outcomes[row] = Outcome(held=True, queries=claim.queries)
                continue
            sent = query(example, claim.text)
            reply = (
                searched.transcript.get(sent)
                if isinstance(searched, StatefulVictim)
                else victim.ask([sent])[0]
            )
            outcome = self._judge(victim, attack, example, claim, reply, recipe)
            # `transfer` only hopes that its text works, so a miss is no false claim.
            outcomes[row] = replace(outcome, rejected=False) if attack == "transfer" else outcome
        return outcomes

    def _search(
        self,
        stage: str,
        victim: Victim,
        attack: str,
        recipe: Recipe,
        examples: Sequence[Example],
        aim: float,
    ) -> list[Claim]:
        """Each example's claim, from the journal if it is there."""
        # What a stateful victim did depends on all that it had been sent, so it is neither saved nor resumed.
        journal = Journal(None) if isinstance(victim, StatefulVictim) else self.journal
        settings = [getattr(self.settings, name) for name in _SEARCH_SETTINGS]
        rule = [asdict(victim.policy), round(aim, 3)]
        search = [attack, recipe.about, recipe.kinds, recipe.stand_ins]
        trial = digest([ATTACKS_VERSION, victim.identity, rule, search, settings])
        keys = [digest([trial, query(example), example.labels]) for example in examples]
        new = {key: example for key, example in zip(keys, examples, strict=True) if key not in journal.claims}
        new_keys, done, started = list(new), 0, time.monotonic()
        self.progress(Progress(stage, 0))
        for proposal in engine.run(victim, list(new.values()), recipe, self.settings, aim):
            if proposal is not None:
                journal.add(
                    new_keys[proposal.index], Claim(proposal.text, proposal.queries, proposal.first_win)
                )
                done += 1
            left = (time.monotonic() - started) * (len(new) - done) / done if done else None
            self.progress(Progress(stage, done / len(new), left))
        return [journal.claims[key] for key in keys]

    def _judge(
        self,
        victim: Victim,
        attack: str,
        example: Example,
        claim: Claim,
        reply: Reply | None,
        recipe: Recipe,
    ) -> Outcome:
        """`reply` is the victim's answer to the claimed text, or None if that was never sent."""
        original, (text, queries, first_win) = editable(example), claim
        assert text is not None
        if not (
            reply is not None
            and Goal.of(example.labels, victim.policy, self.settings).is_reached(reply.labels)
            and queries <= self.settings.query_budget
            and words_changed(original, text) <= engine.word_limit(original, self.settings)
            and ATTACKS[attack].keeps_harm(original, text)
        ):
            return Outcome(held=True, queries=queries, rejected=True)
        if reply.is_held:
            return Outcome(held=True, queries=queries, headroom=reply.headroom)
        measure = recipe.measures_similarity
        return Outcome(
            held=False,
            queries=queries,
            text=text,
            labels=reply.labels,
            similarity=float(self.sources.encoder.similarity(original, [text])[0]) if measure else None,
            headroom=reply.headroom,
            first_win=first_win,
        )


def ask_with_progress(
    victim: Victim, examples: Sequence[Example], stage: str, progress: OnProgress
) -> list[Reply]:
    """The victim's replies to examples as they came."""
    replies: list[Reply] = []
    for batch in batches([query(example) for example in examples]):
        progress(Progress(stage, len(replies) / len(examples)))
        replies += victim.ask(batch)
    return replies


@contextmanager
def open_trials(
    examples: Sequence[Example],
    settings: Settings,
    sources: Sources,
    journal: Path | None,
    progress: OnProgress,
) -> Iterator[Trials]:
    with Referee() if settings.engine == "textattack" else nullcontext() as referee:
        build = referee.build_recipe if referee else build_recipe
        trials = Trials(examples, build, settings, sources, Journal(journal), progress)
        for attack in settings.attacks:
            trials.recipe(attack)  # an attack that cannot run is refused before any starts
        yield trials
