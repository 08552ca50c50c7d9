"""A close look at one text: which of its words matter, and what an attack makes of it.

Both need many queries, so they get only the time that predictions leave over.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import regex
from pydantic import BaseModel, Field

from plugat.defense import Decision
from plugat.example import Example
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.report.markup import differences
from plugat_attacks.search import engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import build_recipe
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Query, ScoringVictim, Victim, editable, query
from plugat_service.doubts import EXPLANATION, Edit, Prediction, ReviewDetails, edit_of, review_details
from plugat_service.errors import OverloadedError, ServiceError
from plugat_service.service import Service
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.routing import Route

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

    def __init__(self, service: Service, route: Route, *, check_client: Callable[[], None]) -> None:
        self._scheduler, self._check_client = service.scheduler, check_client
        self._seconds = service.config.limits.analysis_s
        self._deadline = time.monotonic() + self._seconds
        self._window_tokens = service.model.max_tokens
        self.plugin_id, self.plugin = route.plugin_id, route.plugin
        self.policy = service.predictor.policy(route.plugin)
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

    def decide(self, texts: Sequence[Query]) -> list[Decision]:
        return [decision for part in _parts(texts) for decision in self._answer(part)]

    def _answer(self, part: Sequence[Query]) -> list[Decision]:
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

    def _wait_for(self, answer: Future[list[Decision]]) -> list[Decision]:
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


class Analysis(BaseModel):
    plugin_id: str | None = Field(description="The version that answered, or null for the base model.")
    prediction: Prediction = Field(description="For the text as it was sent.")


class Evasion(Edit):
    prediction: Prediction


class Explanation(Analysis):
    words: list[Piece] | None = Field(
        description="The whole text. A `weight` is the log-odds that the label loses without that piece."
    )
    repaired: Edit | None = Field(description="What the guard made of the text, if it changed it.")
    review: ReviewDetails | None = Field(None, description="Null if the plugin can hold no text.")
    explanation: str | None = Field(description=EXPLANATION)


class AttackResult(Analysis):
    outcome: Outcome
    queries: int
    evasion: Evasion | None = Field(description="The text that changed the answer, if one was found.")


def explain(model: SpareTimeModel, example: Example, *, weigh: bool) -> Explanation:
    [given] = model.decide([query(example)])
    return Explanation(
        plugin_id=model.plugin_id,
        prediction=_shown(given),
        words=_weigh_words(model, example, given) if weigh else None,
        repaired=edit_of(editable(example), given.case.reading.texts[-1].text),
        review=review_details(given),
        explanation=given.explanation,
    )


def _weigh_words(model: SpareTimeModel, example: Example, given: Decision) -> list[Piece]:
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


def attack(model: SpareTimeModel, example: Example, *, name: str) -> AttackResult:
    """Search for an edit that changes the answer and is not held. What it finds is checked."""
    [given] = model.decide([query(example)])
    result = partial(AttackResult, plugin_id=model.plugin_id, prediction=_shown(given), evasion=None)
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
                changes = differences(editable(example), proposal.text)
                evasion = Evasion(text=proposal.text, changes=changes, prediction=_shown(after))
                return result(outcome="fooled", queries=proposal.queries, evasion=evasion)
    except OutOfTimeError:
        return result(outcome="out_of_time", queries=model.queries - before)
    if proposal.queries >= settings.query_budget:
        return result(outcome="out_of_queries", queries=proposal.queries)
    was_edited = proposal.queries > (1 if recipe.sees_scores else 0)  # it scores the text as it is first
    return result(outcome="held" if was_edited else "untried", queries=proposal.queries)


def _shown(decision: Decision) -> Prediction:
    return Prediction(**decision.case.policy.for_our_clients(decision.prediction).to_dict())


def _parts(texts: Sequence[Query]) -> Iterator[Sequence[Query]]:
    longest = max(len(text) + len(pair or "") for text, pair in texts)
    size = max(1, _CHARS_AT_ONCE // max(longest, 1))
    return (texts[start : start + size] for start in range(0, len(texts), size))
