"""Runs one attack on many texts in lockstep, so that their queries share batches."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from plugat.example import Example
from plugat_attacks.edits.text import Text
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.search.target import Asking, Target
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Reply, Sender, Victim, batches, digest, editable, query

# Long texts fill a batch alone, and in lockstep none would finish, or be saved, until late.
LOCKSTEP_CHARS = 4000


@dataclass(frozen=True)
class Proposal:
    """What an attack claims for one example. The evaluator checks it."""

    index: int  # among the examples that the engine was given
    text: str | None  # in place of `editable(example)`; None if the attack got no wrong label
    queries: int
    first_win: int | None = None  # for an attack that sees only verdicts, the number of its first winning try


def run(
    victim: Victim, examples: Sequence[Example], recipe: Recipe, settings: Settings, aim: float = 0
) -> Iterator[Proposal | None]:
    """Given labelled examples that the victim gets right, yield one proposal for each, in any order.

    None means only progress, and gives the caller a chance to cancel. See `Target` for `aim`.
    """
    waiting = deque(enumerate(examples))
    active: list[_Running] = []
    while waiting or active:
        while waiting and len(active) < recipe.lockstep and _chars(active) < LOCKSTEP_CHARS:
            index, example = waiting.popleft()
            target = _target(example, victim, recipe, settings, aim)
            started = _Running(index, target, _begin_and_search(target, recipe))
            if proposal := started.advance(None):
                yield proposal
            else:
                active.append(started)
        if not active:
            return

        queries = [query(one.target.example, text) for one in active for text in one.asks]
        senders = [one.sender(recipe) for one in active for _ in one.asks]
        replies: list[Reply] = []
        for batch in batches(queries):
            replies += victim.reply(batch, senders[len(replies) : len(replies) + len(batch)])
            yield None
        if not queries:  # a search that waits for another process asks for nothing
            yield None

        answered, active, start = active, [], 0
        for one in answered:
            if proposal := one.advance(replies[start : (start := start + len(one.asks))]):
                yield proposal
            else:
                active.append(one)


def word_limit(text: str, settings: Settings) -> int:
    """How many words the user lets an attack change."""
    words = max(len(Text.split(text).words), len(text.split()))
    return math.ceil((settings.max_words_changed or 1) * words)


@dataclass
class _Running:
    index: int
    target: Target
    search: Asking[str | None]
    asks: Sequence[str] = ()

    def sender(self, recipe: Recipe) -> Sender:
        return Sender(self.target.caller, self.target.goal.truth if recipe.sees_scores else None)

    def advance(self, replies: Sequence[Reply] | None) -> Proposal | None:
        """Run the search until it asks again, or give its proposal if it has ended."""
        try:
            self.asks = next(self.search) if replies is None else self.search.send(replies)
        except StopIteration as finished:
            target = self.target
            text = finished.value or target.closest
            return Proposal(self.index, text, target.queries, target.first_win)
        return None


def _chars(active: list[_Running]) -> int:
    return sum(len(editable(one.target.example)) for one in active)


def _target(example: Example, victim: Victim, recipe: Recipe, settings: Settings, aim: float) -> Target:
    text = editable(example)
    return Target(
        example,
        Text.split(text),
        Goal.of(example.labels, victim.policy, settings),
        victim,
        seed=digest([settings.seed, text]),
        budget=settings.query_budget,
        max_words=word_limit(text, settings),
        caller=digest([recipe.kinds, query(example)]),
        aim=aim,
    )


def _begin_and_search(target: Target, recipe: Recipe) -> Asking[str | None]:
    if recipe.sees_scores:
        yield from target.begin()
    return (yield from recipe.search(target))
