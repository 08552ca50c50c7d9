"""One text under attack, and its only way to the victim: through the query budget."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from plugat.example import Example
from plugat.limits import MAX_TEXT_CHARS
from plugat.task import Floats
from plugat_attacks.edits.text import Text, words_changed
from plugat_attacks.search.goal import Goal
from plugat_attacks.victims.victim import Reply, Victim, digest

T = TypeVar("T")
# A search yields the texts that it wants scored and is sent the replies, so that many can share a batch.
Asking = Generator[Sequence[str], Sequence[Reply], T]


@dataclass(frozen=True)
class Answers:
    scores: Floats  # higher is better for the attack; −inf for a text that was not asked
    won: NDArray[np.bool_]
    flips: Floats  # the scores if there were no review

    @property
    def best(self) -> int:
        """The text with the highest score, of those that won if any did.

        Scores cannot always follow a client's own threshold, so a text that lost may score higher.
        """
        return int((np.where(self.won, self.scores, -np.inf) if self.won.any() else self.scores).argmax())


@dataclass(frozen=True)
class Seen:
    """All that an attacker without scores learns from one try."""

    is_wrong: bool  # the label is one that the attack wants
    is_reviewed: bool
    won: bool  # the label is wrong and stands, and the text keeps to the cap on changed words


@dataclass
class Target:
    example: Example
    text: Text
    goal: Goal
    victim: Victim
    seed: str
    budget: int
    max_words: int  # that may be changed, by the user's setting
    caller: str = ""  # the name that a stateful victim is given for the sender
    aim: float = 0.0  # the headroom that a wrong label must have for a search on scores to stop
    queries: int = 0
    first_win: int | None = None  # the number of the first try that won, if the attack uses `send`
    score: float = 0.0  # of the original text
    first_replies: Sequence[Reply] = ()  # the one to the original text
    closest: str | None = None  # of the edits that got a wrong label, the one with the most headroom
    _closest_headroom: float = field(default=-np.inf, init=False)
    _sent: set[str] = field(default_factory=set, init=False)
    _margin: float = field(default=1.0, init=False)

    @property
    def spent(self) -> bool:
        return self.queries >= self.budget

    def rng(self, purpose: object) -> Random:
        """Draws that depend on neither the victim nor the other texts, so that comparisons are paired."""
        return Random(f"{self.seed} {purpose}")

    def begin(self) -> Asking[None]:
        replies = self.first_replies = yield [str(self.text)]
        self.queries = 1
        self._margin = max(float(self.goal.distance(replies, self.aim)[0]), 1e-12)
        self.score = float(self._scores(replies)[0])
        self._keep_closest([str(self.text)], replies)

    def ask(self, texts: Sequence[str], *, edits: bool = False) -> Asking[Answers]:
        """Score as many of the texts as the budget allows, leaving out any that a server would refuse.

        `edits` says that the attack could offer any of them as its result. Otherwise they only probe.
        """
        asked = [i for i, text in enumerate(texts) if len(text) <= MAX_TEXT_CHARS]
        del asked[self.budget - self.queries :]
        unasked = np.full(len(texts), -np.inf)
        answers = Answers(unasked, np.zeros(len(texts), dtype=bool), unasked.copy())
        if asked:
            replies = yield [texts[i] for i in asked]
            self.queries += len(asked)
            answers.scores[asked] = self._scores(replies)
            answers.won[asked] = [self.goal.is_reached(r.labels) and r.headroom >= self.aim for r in replies]
            answers.flips[asked] = self._scores([Reply(r.labels, logits=r.logits) for r in replies])
            if edits:
                self._keep_closest([texts[i] for i in asked], replies)
        return answers

    def send(self, text: str) -> Asking[Seen]:
        """One try, for an attacker who sees no scores.

        No text is sent twice, and none that a server would refuse. Such a try is free, and fails.
        """
        if self.spent or len(text) > MAX_TEXT_CHARS or text in self._sent or text == str(self.text):
            return Seen(is_wrong=False, is_reviewed=False, won=False)
        self._sent.add(text)
        [reply] = yield [text]
        self.queries += 1
        is_allowed = words_changed(str(self.text), text) <= self.max_words
        is_wrong = self.goal.is_reached(reply.labels)
        won = is_allowed and is_wrong and not reply.is_held
        if won and self.first_win is None:
            self.first_win = self.queries
        if is_allowed:
            self._keep_closest([text], [reply])
        return Seen(is_wrong, reply.is_held, won)

    def change_caller(self) -> None:
        self.caller = digest(self.caller)

    def first_to_win(self, texts: Sequence[str], *, at_a_time: int) -> Asking[str | None]:
        for start in range(0, len(texts), at_a_time):
            answers = yield from self.ask(texts[start : start + at_a_time], edits=True)
            if answers.won.any():
                return texts[start + int(answers.won.argmax())]
        return None

    def _keep_closest(self, texts: Sequence[str], replies: Sequence[Reply]) -> None:
        if not self.victim.can_hold:
            return
        for text, reply in zip(texts, replies, strict=True):
            if reply.headroom > self._closest_headroom and self.goal.is_reached(reply.labels):
                self.closest, self._closest_headroom = text, reply.headroom

    def _scores(self, replies: Sequence[Reply]) -> Floats:
        # The share of the original's margin that is gone. Unlike a probability it does not saturate, and
        # scaling the logits leaves it as it is (Raina et al. 2024).
        return 1 - self.goal.distance(replies, self.aim) / self._margin


# It returns the text that it believes to fool the victim, or None.
Search = Callable[[Target], Asking[str | None]]
