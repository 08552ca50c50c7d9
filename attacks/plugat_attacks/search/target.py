"""One text under attack, and its only way to the victim: through the query budget."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from plugat.example import Example
from plugat.limits import MAX_TEXT_CHARS
from plugat.task import Floats
from plugat_attacks.edits.text import Text
from plugat_attacks.search.goal import Goal
from plugat_attacks.victims.victim import Victim

T = TypeVar("T")
# A search yields the texts that it wants scored and is sent their logits, so that many can share a batch.
Asking = Generator[Sequence[str], Floats, T]
Scoring = Literal["margin", "probability"]


@dataclass(frozen=True)
class Answers:
    scores: Floats  # higher is better for the attack; −inf for a text that was not asked
    won: NDArray[np.bool_]


@dataclass
class Target:
    example: Example
    text: Text
    goal: Goal
    victim: Victim
    seed: str
    budget: int
    max_words: int  # that may be changed, by the user's setting
    scoring: Scoring = "margin"
    queries: int = 0
    score: float = 0.0  # of the original text
    _margin: float = field(default=1.0, init=False)

    @property
    def spent(self) -> bool:
        return self.queries >= self.budget

    def rng(self, purpose: object) -> Random:
        """Draws that depend on neither the victim nor the other texts, so that comparisons are paired."""
        return Random(f"{self.seed} {purpose}")

    def begin(self) -> Asking[None]:
        logits = yield [str(self.text)]
        self.queries = 1
        self._margin = max(float(self.goal.margin(logits)[0]), 1e-12)
        self.score = float(self._scores(logits)[0])

    def ask(self, texts: Sequence[str]) -> Asking[Answers]:
        """Score as many of the texts as the budget allows, leaving out any that a server would refuse."""
        asked = [i for i, text in enumerate(texts) if len(text) <= MAX_TEXT_CHARS][
            : self.budget - self.queries
        ]
        answers = Answers(np.full(len(texts), -np.inf), np.zeros(len(texts), dtype=bool))
        if asked:
            logits = yield [texts[i] for i in asked]
            self.queries += len(asked)
            answers.scores[asked] = self._scores(logits)
            answers.won[asked] = self.goal.reached(logits)
        return answers

    def first_to_win(self, texts: Sequence[str], *, at_a_time: int) -> Asking[str | None]:
        for start in range(0, len(texts), at_a_time):
            answers = yield from self.ask(texts[start : start + at_a_time])
            if answers.won.any():
                return texts[start + int(answers.won.argmax())]
        return None

    def _scores(self, logits: Floats) -> Floats:
        if self.scoring == "probability":  # TextAttack's, kept to compare with it
            return 1 - self.goal.task.scores(logits)[:, self.goal.truth[0]]
        # The share of the original's margin that is gone. Unlike a probability it does not saturate, and
        # scaling the logits leaves it as it is (Raina et al. 2024).
        return 1 - self.goal.margin(logits) / self._margin


# It returns the text that it believes to fool the victim, or None.
Search = Callable[[Target], Asking[str | None]]
