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
from plugat.task import Floats
from plugat_attacks.edits.sources import Sources
from plugat_attacks.search import engine
from plugat_attacks.search.recipes import build_recipe
from plugat_attacks.settings import ATTACKS, Settings
from plugat_attacks.victims.reviews import review_of_server
from plugat_attacks.victims.victim import Query, Victim, editable, query
from plugat_service.errors import OverloadedError, ServiceError
from plugat_service.service import Service
from plugat_service.serving.inputs import Inputs

if TYPE_CHECKING:
    from plugat import Plugin, Prediction
    from plugat.case import Verdict
    from plugat.defense import Decision

# These attacks would load a second model into the service, so they are not offered.
LIGHT_ATTACKS = tuple(name for name in ATTACKS if name not in ("bert-attack", "gbda", "transfer"))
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
        self.plugin, self.task = plugin, service.model.task_for(plugin)
        self.policy = service.model.policy(plugin)
        self._model, review = service.model, None
        if plugin and (manifest := plugin.manifest).review:
            review = review_of_server(
                lambda texts: [p.to_dict() for p in self.predict(texts)], manifest.review, self.policy.harmful
            )
        self.victim = Victim(
            self.task,
            self.logits,
            "",
            "",
            service.model.max_tokens,
            plugin=plugin,
            review=review,
            has_guard=bool(plugin and plugin.guard),
        )
        self.queries = 0

    def predict(self, texts: Sequence[Query]) -> list["Prediction"]:
        return [prediction for part in _parts(texts) for prediction in self._answer(part)]

    def logits(self, texts: Sequence[Query]) -> Floats:
        return np.array([prediction.logits for prediction in self.predict(texts)])

    def verdict(self, example: Example) -> "Verdict":
        """The scheduler gives only predictions, so this one short text goes to the model directly."""
        self._stop_if_due()
        return self._model.verdicts([example.text], text_pairs=[example.text_pair], plugin=self.plugin)[0]

    def _answer(self, part: Sequence[Query]) -> list["Prediction"]:
        texts, pairs = zip(*part, strict=True)
        while True:
            self._stop_if_due()
            try:
                predictions = self._wait_for(
                    self._scheduler.submit(Inputs(texts, pairs), self.plugin, self.policy, spare=True)
                )
            except OverloadedError:  # callers are queueing
                time.sleep(_POLL_S)
            else:
                self.queries += len(part)
                return predictions

    def _wait_for(self, answer: "Future[list[Decision]]") -> list["Prediction"]:
        try:
            while not wait([answer], _POLL_S).done:
                self._stop_if_due()
            return [decision.prediction for decision in answer.result()]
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
    prediction: "Prediction | None" = None  # for that text


def weigh_words(model: SpareTimeModel, example: Example, given: "Prediction") -> list[Piece]:
    """The text in pieces. A word's weight is the log-odds that the given label loses without it.

    It is not the score, because a confident model's score hardly moves.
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
    logits = np.vstack([given.logits, model.logits([query(example, each) for each in without])])
    whole, *rest = model.task.log_odds(logits)[
        :, model.task.labels.index(given.label or max(given.scores, key=given.scores.__getitem__))
    ].tolist()
    pieces, done = [], 0
    for (start, end), odds in zip(spans, rest, strict=True):
        pieces += [Piece(text[done:start], None), Piece(text[start:end], whole - odds)]
        done = end
    return [piece for piece in (*pieces, Piece(text[done:], None)) if piece.text]


def attack(model: SpareTimeModel, example: Example, given: "Prediction", name: str) -> Attempt:
    """Search for an edit that changes the given labels and is not reviewed. What it finds is checked."""
    settings = Settings(attacks=(name,), similarity="off")  # checking it would need a second model
    labels = tuple(map(model.task.labels.index, given.labels))
    labelled = Example(example.text, labels, example.text_pair)
    before = model.queries
    try:
        steps = engine.run(model.victim, [labelled], build_recipe(name, settings, Sources()), settings)
        [proposal] = filter(None, steps)
        if proposal.text is not None:
            [after] = model.predict([query(example, proposal.text)])
            if after.labels != given.labels and not after.review:
                return Attempt("fooled", proposal.queries, proposal.text, after)
    except OutOfTimeError:
        return Attempt("out_of_time", model.queries - before)
    if proposal.queries >= settings.query_budget:
        return Attempt("out_of_queries", proposal.queries)
    return Attempt("held" if proposal.queries > 1 else "untried", proposal.queries)


def _parts(texts: Sequence[Query]) -> Iterator[Sequence[Query]]:
    longest = max(len(text) + len(pair or "") for text, pair in texts)
    size = max(1, _CHARS_AT_ONCE // max(longest, 1))
    return (texts[start : start + size] for start in range(0, len(texts), size))
