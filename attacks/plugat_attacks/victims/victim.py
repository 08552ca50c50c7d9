"""Whatever is attacked: it is asked about texts, and replies with verdicts and perhaps scores."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from cachetools import LRUCache

from plugat.errors import InputError
from plugat.example import Example
from plugat.policy import Policy
from plugat.task import Floats, Labels, Task

if TYPE_CHECKING:
    from plugat.case import Verdict
    from plugat.guard import Guard
    from plugat.plugin import Plugin

T = TypeVar("T")
R = TypeVar("R")
Query = tuple[str, str | None]  # a text, and its second text for a pair model
Shown = Literal["verdicts", "scores", "headroom"]  # each includes those before it

CACHED_ANSWERS = 100_000
# One call to a model holds no more than this, which also keeps a request within the service's limits.
BATCH_TEXTS = 256
BATCH_CHARS = 100_000


@dataclass(frozen=True)
class Sender:
    """Who sends a query."""

    caller: str | None = None  # for a server that remembers its callers. None is a stranger.
    # The text's true labels, from an attacker who sees scores. While the text still has them, its headroom
    # is the one that the nearest wrong answer would have, so that the attacker has something to climb.
    truth: Labels | None = None


@dataclass(frozen=True)
class Reply:
    labels: Labels
    # How far the text is from being held, and negative if it is held. It is infinite if that is not shown.
    headroom: float = math.inf
    logits: Floats | None = None  # None if the victim shows only verdicts
    verdict: "Verdict | None" = None  # the evidence, from a plugin in this process
    explanation: str | None = None  # why that plugin holds the text, for a moderator

    @property
    def is_held(self) -> bool:
        return bool(self.headroom < 0)


@dataclass(frozen=True, kw_only=True)
class Victim(ABC):
    """Each kind of victim says what it shows, and replies to one batch."""

    shows: ClassVar[Shown] = "scores"

    policy: Policy
    description: str = ""
    identity: str = ""  # differs whenever the replies may: results are resumed under it
    can_hold: bool = False
    window_tokens: int = 512
    plugin: "Plugin | None" = None  # for attackers who have it

    @abstractmethod
    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]: ...

    def ask(self, queries: Sequence[Query], senders: Iterable[Sender] | None = None) -> list[Reply]:
        """Any number of queries, in batches."""
        senders = iter(senders or repeat(Sender()))
        parts = (self.reply(batch, list(islice(senders, len(batch)))) for batch in batches(queries))
        return [reply for part in parts for reply in part]

    def with_policy(self, **changes: Any) -> Self:
        return replace(self, policy=replace(self.policy, **changes))

    @property
    def task(self) -> Task:
        return self.policy.task

    @property
    def guard(self) -> "Guard | None":
        return self.plugin.guard if self.plugin else None


@dataclass(frozen=True, kw_only=True)
class ScoringVictim(Victim):
    """Any function that gives each query's logits and headroom."""

    score: Callable[[Sequence[Query]], Iterable[tuple[Floats, float]]]

    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]:
        logits, headrooms = zip(*self.score(batch), strict=True)
        rows = zip(self.task.decide(np.array(logits)), headrooms, logits, senders, strict=True)
        # It cannot say what a wrong answer's headroom would be.
        return [
            Reply(labels, math.inf if labels == sender.truth else headroom, np.array(own))
            for labels, headroom, own, sender in rows
        ]


def logits_of(replies: Sequence[Reply]) -> Floats:
    """[replies, outputs]"""
    if any(reply.logits is None for reply in replies):
        raise InputError("The server hides its scores. Give its admin key.")
    return np.array([reply.logits for reply in replies], dtype=np.float64)


def remembered(
    score: Callable[[Sequence[T]], Iterable[R]], *, key: Callable[[T], Hashable]
) -> Callable[[Sequence[T]], list[R]]:
    """`score`, asked only for what it has not lately answered. Every attack on a victim shares this cache."""
    cache: LRUCache[Hashable, R] = LRUCache(CACHED_ANSWERS)

    def recall(items: Sequence[T]) -> list[R]:
        keys = [key(item) for item in items]
        found = {name: cache[name] for name in keys if name in cache}
        if new := {name: item for name, item in zip(keys, items, strict=True) if name not in found}:
            found.update(zip(new, score(list(new.values())), strict=True))
            cache.update(found)
        return [found[name] for name in keys]

    return recall


def editable(example: Example) -> str:
    """The text that an attack may change: of a pair, only the second."""
    return example.text if example.text_pair is None else example.text_pair


def query(example: Example, edited: str | None = None) -> Query:
    if edited is None:
        return example.text, example.text_pair
    return (edited, None) if example.text_pair is None else (example.text, edited)


def batches(queries: Sequence[Query]) -> Iterator[Sequence[Query]]:
    start = chars = 0
    for end, (text, pair) in enumerate(queries):
        size = len(text) + len(pair or "")
        if end > start and (end - start == BATCH_TEXTS or chars + size > BATCH_CHARS):
            yield queries[start:end]
            start, chars = end, 0
        chars += size
    if queries:
        yield queries[start:]


def digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=12).hexdigest()
