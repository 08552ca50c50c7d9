"""Each victim under each attack.

The engine only proposes a text, and the victim's answer to it is checked here. A stateless victim is asked
again. A stateful one might answer differently the second time, so its first answer is looked up instead.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.evaluation.feasibility import check_victim
from plugat_attacks.evaluation.journal import Journal
from plugat_attacks.evaluation.record import Outcome, Record
from plugat_attacks.search import engine
from plugat_attacks.search.engine import Proposal
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import Recipe, build_recipe
from plugat_attacks.settings import Settings
from plugat_attacks.textattack import Referee
from plugat_attacks.victims.stateful import StatefulVictim
from plugat_attacks.victims.victim import Reply, Victim, batches, digest, editable, query

# Raise it when a change to an attack makes its earlier results unfit to resume from.
ATTACKS_VERSION = 6
_SEARCH_SETTINGS = ("engine", "seed", "query_budget", "max_words_changed", "from_label", "to_label")


@dataclass(frozen=True)
class Setup:
    """What all the trials of an evaluation share."""

    settings: Settings
    sources: Sources
    journal: Path | None
    progress: OnProgress


def observe(
    victims: Mapping[str, Victim],
    clean: Sequence[Example],
    attacked: Sequence[Example],
    setup: Setup,
    *,
    aim_of: Callable[[Victim, Sequence[Reply]], float] = lambda victim, replies: 0,
) -> dict[str, Record]:
    """Ask each victim about the examples as they came, and then attack it.

    `aim_of` gives the headroom that searches go on to, from a victim's replies to the clean examples.
    """
    settings, journal, records = setup.settings, Journal(setup.journal), {}
    with Referee() if settings.engine == "textattack" else nullcontext() as referee:
        build = referee.build_recipe if referee else build_recipe
        for name, victim in victims.items():
            check_victim(victim, settings)
            # Each victim gets its own, since a search may keep what it learns of its victim.
            recipes = {attack: build(attack, settings, setup.sources) for attack in settings.attacks}
            replies = ask_with_progress(victim, [*clean, *attacked], f"clean texts on {name}", setup.progress)
            replies, plain = replies[: len(clean)], replies[len(clean) :]
            before = [_unattacked(victim, *each, settings) for each in zip(attacked, plain, strict=True)]
            aim = aim_of(victim, replies)
            outcomes = {
                attack: _Trial(setup, journal, name, victim, attack, recipe, aim).run(attacked, before)
                for attack, recipe in recipes.items()
            }
            records[name] = Record(victim, clean, replies, attacked, plain, before, outcomes, recipes)
    return records


def ask_with_progress(
    victim: Victim, examples: Sequence[Example], stage: str, progress: OnProgress
) -> list[Reply]:
    """The victim's replies to examples as they came."""
    replies: list[Reply] = []
    for batch in batches([query(example) for example in examples]):
        progress(Progress(stage, len(replies) / len(examples)))
        replies += victim.ask(batch)
    return replies


def _unattacked(victim: Victim, example: Example, reply: Reply, settings: Settings) -> Outcome:
    if Goal.of(example.labels, victim.policy, settings).is_right(reply.labels):
        return Outcome(held=True)
    return Outcome(held=reply.is_held, labels=reply.labels, headroom=reply.headroom)


@dataclass(frozen=True)
class _Trial:
    """One victim under one attack."""

    setup: Setup
    journal: Journal
    name: str
    victim: Victim
    attack: str
    recipe: Recipe
    aim: float

    def run(self, examples: Sequence[Example], before: Sequence[Outcome]) -> list[Outcome]:
        """Attack the examples that are not lost already."""
        outcomes, rows = list(before), [row for row, outcome in enumerate(before) if outcome.held]
        searcher = self
        if self.attack == "transfer":
            assert self.setup.sources.copy is not None
            searcher = replace(self, victim=self.setup.sources.copy, aim=0)  # so all victims share its search
        elif isinstance(self.victim, StatefulVictim):
            # What it did depends on all that it had been sent, so that is neither saved nor resumed.
            searcher = replace(self, victim=replace(self.victim, transcript={}), journal=Journal(None))
        for row, proposal in zip(rows, searcher.search([examples[row] for row in rows]), strict=True):
            outcomes[row] = self._judge(examples[row], proposal, searcher.victim)
        return outcomes

    def search(self, examples: Sequence[Example]) -> list[Proposal]:
        """Each example's proposal, from the journal if it is there."""
        settings, progress, recipe = self.setup.settings, self.setup.progress, self.recipe
        rule = [asdict(self.victim.policy), round(self.aim, 3)]
        search = [self.attack, recipe.about, recipe.kinds, recipe.stand_ins]
        chosen = [getattr(settings, name) for name in _SEARCH_SETTINGS]
        trial = digest([ATTACKS_VERSION, self.victim.identity, rule, search, chosen])
        keys = [digest([trial, query(example), example.labels]) for example in examples]
        new = {key: example for key, example in zip(keys, examples, strict=True) if key not in self.journal}
        stage, new_keys, done, started = f"{self.attack} on {self.name}", list(new), 0, time.monotonic()
        progress(Progress(stage, 0))
        for proposal in engine.run(self.victim, list(new.values()), recipe, settings, self.aim):
            if proposal is not None:
                self.journal.add(new_keys[proposal.index], proposal)
                done += 1
            left = (time.monotonic() - started) * (len(new) - done) / done if done else None
            progress(Progress(stage, done / len(new), left))
        return [self.journal[key] for key in keys]

    def _judge(self, example: Example, proposal: Proposal, searched: Victim) -> Outcome:
        text, queries = proposal.text, proposal.queries
        if text is None:
            return Outcome(held=True, queries=queries)
        settings, original, sent = self.setup.settings, editable(example), query(example, text)
        if isinstance(searched, StatefulVictim):
            reply = searched.transcript.get(sent)  # None if the text was never sent
        else:
            [reply] = self.victim.ask([sent])
        if not (
            reply is not None
            and Goal.of(example.labels, self.victim.policy, settings).is_reached(reply.labels)
            and queries <= settings.query_budget
            and words_changed(original, text) <= engine.word_limit(original, settings)
            and ATTACKS[self.attack].keeps_harm(original, text)
        ):
            # `transfer` only hopes that its text works, so a miss is no false claim.
            return Outcome(held=True, queries=queries, rejected=self.attack != "transfer")
        if reply.is_held:
            return Outcome(held=True, queries=queries, headroom=reply.headroom)
        encoder = self.setup.sources.encoder if self.recipe.measures_similarity else None
        return Outcome(
            held=False,
            queries=queries,
            text=text,
            labels=reply.labels,
            similarity=float(encoder.similarity(original, [text])[0]) if encoder else None,
            headroom=reply.headroom,
            first_win=proposal.first_win,
        )
