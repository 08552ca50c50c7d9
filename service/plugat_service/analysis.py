"""A close look at one text: which of its words matter, and what an attack makes of it.

Both need many queries, so they get only the time that predictions leave over.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import regex

from plugat.example import Example
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.search import engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import build_recipe
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Query, ScoringVictim, Victim, editable, query
from plugat_service.errors import OverloadedError, ServiceError
from plugat_service.service import Service
from plugat_service.serving.inputs import Inputs

if TYPE_CHECKING:
    from plugat import Plugin
    from plugat.defense import Decision

LIGHT_ATTACKS = tuple(name for name, attack in ATTACKS.items() if not attack.loads_a_model)
MAX_WEIGHTS = 64  # in one explanation. In a longer text, neighbouring words share one.
_CHARS_AT_ONCE = 1000  # shadows use the same lane, so this work must not fill it
_POLL_S = 0.05  # between looks at the deadline and the client
# Unlike an attack's words, these keep a disguise such as "t3rr!ble" in one piece.
_WORD = regex.compile(r"\p{Han}|[^\s\p{Han}]+")

Outcome = Literal["fooled", "held", "untried", "out_of_queries", "out_of_time"]


class OutOfTimeError(ServiceError):
    status = 429


class SpareTimeModel:
    """The model with one plugin, run only when no prediction waits, until a deadline. Use it in a thread.

    `check_client` is called before each wait. It raises if the client has gone, which ends the work.
    """

    def __init__(
        self, service: Service, plugin: "Plugin | None", *, check_client: Callable[[], None]
    ) -> None:
        self._scheduler, self._check_client = service.scheduler, check_client
        self._seconds = service.config.limits.analysis_s
        self._deadline = time.monotonic() + self._seconds
        self._window_tokens = service.model.max_tokens
        self.plugin, self.policy = plugin, service.policy(plugin)
        self.queries = 0

    @property
    def victim(self) -> Victim:
        return ScoringVictim(
            policy=self.policy,
            can_hold=bool(self.plugin and self.plugin.suspecting),
            window_tokens=self._window_tokens,
            plugin=self.plugin,
            score=lambda texts: [(each.case.logits, each.verdict.headroom) for each in self.decide(texts)],
        )

    def decide(self, texts: Sequence[Query]) -> list["Decision"]:
        return [decision for part in _parts(texts) for decision in self._answer(part)]

    def _answer(self, part: Sequence[Query]) -> list["Decision"]:
        texts, pairs = zip(*part, strict=True)
        while True:
            self._stop_if_due()
            try:
                decisions = self._wait_for(
                    self._scheduler.submit(Inputs(texts, pairs), self.plugin, self.policy, spare=True)
                )
            except OverloadedError:  # callers are queueing
                time.sleep(_POLL_S)
            else:
                self.queries += len(part)
                return decisions

    def _wait_for(self, answer: "Future[list[Decision]]") -> list["Decision"]:
        try:
            while not wait([answer], _POLL_S).done:
                self._stop_if_due()
            return answer.result()
        finally:
            answer.cancel()

    def _stop_if_due(self) -> None:
        self._check_client()
        if time.monotonic() > self._deadline:
            raise OutOfTimeError(
                f"The model had too little time to spare in {self._seconds:g} seconds (--analysis-s). "
                "Try again, or with a shorter text."
            )


@dataclass(frozen=True)
class Piece:
    text: str
    weight: float | None  # None for the space between words


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    queries: int
    text: str | None = None  # the edited text that changed the answer
    decision: "Decision | None" = None  # for that text


def weigh_words(model: SpareTimeModel, example: Example, given: "Decision") -> list[Piece]:
    """The text in pieces. A word's weight is the log-odds that the given label loses without it.

    If no label is given, the nearest stands in.
    A weight is not the score, because a confident model's score hardly moves.
    """
    text = editable(example)
    words = [match.span() for match in _WORD.finditer(text)]
    if not words:
        return [Piece(text, None)] if text else []
    size = math.ceil(len(words) / MAX_WEIGHTS)
    spans = [(words[i][0], words[i : i + size][-1][1]) for i in range(0, len(words), size)]
    without = [
        text[:start].removesuffix(" ") + text[end:] if start else text[end:].removeprefix(" ")
        for start, end in spans
    ]
    decisions = [given, *model.decide([query(example, each) for each in without])]
    task, logits = model.policy.task, np.stack([each.case.logits for each in decisions])
    whole, *rest = task.log_odds(logits)[:, task.margins(logits)[0].argmax()].tolist()
    pieces, done = [], 0
    for (start, end), odds in zip(spans, rest, strict=True):
        pieces += [Piece(text[done:start], None), Piece(text[start:end], whole - odds)]
        done = end
    return [piece for piece in (*pieces, Piece(text[done:], None)) if piece.text]


def attack(model: SpareTimeModel, example: Example, given: "Decision", name: str) -> Attempt:
    """Search for an edit that changes the answer and is not held. What it finds is checked."""
    settings = Settings(attacks=(name,), similarity="off")  # checking it would need a second model
    labelled = Example(example.text, given.case.labels, example.text_pair)
    goal = Goal.of(labelled.labels, model.policy, settings)
    before = model.queries
    try:
        recipe = build_recipe(name, settings, Sources(copy=model.victim))
        steps = engine.run(model.victim, [labelled], recipe, settings)
        [proposal] = filter(None, steps)
        if proposal.text is not None:
            [after] = model.decide([query(example, proposal.text)])
            if (
                goal.is_reached(after.case.labels)
                and not after.verdict.review
                and ATTACKS[name].keeps_harm(editable(example), proposal.text)
            ):
                return Attempt("fooled", proposal.queries, proposal.text, after)
    except OutOfTimeError:
        return Attempt("out_of_time", model.queries - before)
    if proposal.queries >= settings.query_budget:
        return Attempt("out_of_queries", proposal.queries)
    was_edited = proposal.queries > (1 if recipe.sees_scores else 0)  # it scores the text as it is first
    return Attempt("held" if was_edited else "untried", proposal.queries)


def _parts(texts: Sequence[Query]) -> Iterator[Sequence[Query]]:
    longest = max(len(text) + len(pair or "") for text, pair in texts)
    size = max(1, _CHARS_AT_ONCE // max(longest, 1))
    return (texts[start : start + size] for start in range(0, len(texts), size))
