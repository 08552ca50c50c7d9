"""Whatever is attacked: a function from texts to logits, and the rule that turns them into answers."""

import hashlib
import json
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from plugat.example import Example
from plugat.policy import Policy
from plugat.task import Floats, Task

if TYPE_CHECKING:
    from plugat.case import Case
    from plugat.classifier import Classifier
    from plugat.defense import Score
    from plugat.plugin import Plugin

T = TypeVar("T")
R = TypeVar("R")
Labels = tuple[int, ...]
Query = tuple[str, str | None]  # a text, and its second text for a pair model

CACHED_ANSWERS = 100_000
# One call to a model holds no more than this, which also keeps a request within the service's limits.
BATCH_TEXTS = 256
BATCH_CHARS = 100_000


@dataclass(frozen=True)
class Replies:
    """What a victim answers to some queries."""

    logits: Floats  # [queries, outputs]
    slack: Floats  # [queries]: a label is sent to review if this is under the bar. Infinite if it never is.
    tamper: Floats  # [queries]: the tamper score that is counted in the slack

    @classmethod
    def unreviewed(cls, logits: Floats) -> "Replies":
        return cls(logits, np.full(len(logits), np.inf), np.zeros(len(logits)))

    def __getitem__(self, rows: slice) -> "Replies":
        return Replies(self.logits[rows], self.slack[rows], self.tamper[rows])

    @classmethod
    def join(cls, parts: Sequence["Replies"]) -> "Replies":
        logits = np.concatenate([part.logits for part in parts]).astype(np.float64)
        return cls(
            logits,
            np.concatenate([part.slack for part in parts]),
            np.concatenate([part.tamper for part in parts]),
        )


@dataclass(frozen=True)
class Review:
    """How a victim sends texts to review.

    `run` takes one batch of queries, the task, and perhaps each query's true labels. With those, a text that
    still has its true labels gets the slack that the nearest wrong answer would have, for an attack to climb.
    """

    run: Callable[[Sequence[Query], Task, Sequence[Labels] | None], Replies]
    bar: float
    aim: float | None = None  # a higher bar that attacks go on to, so that a report can show other rates
    is_exact: bool = True  # else the slack is only a guess, though always on the right side of the bar


@dataclass(frozen=True)
class Victim:
    task: Task
    run: Callable[[Sequence[Query]], Floats]  # one batch of queries to [queries, outputs]
    description: str
    identity: str  # differs whenever the logits may: results are resumed under it
    max_tokens: int = 512
    model: "Classifier | None" = None  # for white-box attacks
    plugin: "Plugin | None" = None
    review: Review | None = None
    harmful: Labels = ()  # texts that get one of these are never sent to review
    has_guard: bool = False  # as far as is known, since a server does not show its plugin
    # Only a stateful victim has this: it takes queries and each one's caller. See stateful.py.
    send: Callable[[Sequence[Query], Sequence[str]], Replies] | None = None

    @property
    def is_stateful(self) -> bool:
        return self.send is not None

    @property
    def bar(self) -> float:
        return self.review.bar if self.review else -math.inf

    def answer(self, queries: Sequence[Query], truths: Sequence[Labels] | None = None) -> Replies:
        """`truths` are for an attack: see `Review`."""
        if self.review is None:
            return Replies.unreviewed(self.logits(queries))
        parts, done = [], 0
        for batch in batches(queries):
            parts.append(self.review.run(batch, self.task, truths and truths[done : done + len(batch)]))
            done += len(batch)
        return Replies.join(parts)

    def logits(self, queries: Sequence[Query]) -> Floats:
        return np.concatenate([self.run(batch) for batch in batches(queries)]).astype(np.float64)


def served(model: "Classifier", plugin: "Plugin | None" = None, *, watch: str | None = None) -> Victim:
    """A model as plugat serves it: guard, plugin, windows and thresholds together."""
    from plugat.defense import defend, drive, read_once

    policy = model.policy(plugin, watch=watch)
    reader = model.reader(plugin, policy)
    score = remembered_scores(model)

    def inputs(queries: Sequence[Query]) -> list[tuple[str, ...]]:
        return [(text,) if pair is None else (text, pair) for text, pair in queries]

    def run(queries: Sequence[Query]) -> Floats:
        return np.stack([case.logits for case in drive([read_once(inputs(queries), reader, policy)], score)])

    def run_with_review(queries: Sequence[Query], task: Task, truths: Sequence[Labels] | None) -> Replies:
        own = replace(policy, task=task)

        def as_if_wrong(row: int, case: "Case") -> "Case":
            if truths is None:
                return case
            return replace(case, labels=wrong_answers(own, case.logits[None], [truths[row]])[0])

        decisions = drive([defend(inputs(queries), reader, own, assume=as_if_wrong)], score)
        logits = np.stack([each.case.logits for each in decisions])
        return Replies(logits, *np.array([(each.verdict.slack, each.verdict.tamper) for each in decisions]).T)

    description = f"{model.name} ({model.fingerprint[:12]}) in {model.precision} on {model.device.type}"
    content = "" if plugin is None else hashlib.sha256(plugin.to_bytes()).hexdigest()
    if plugin is not None and plugin.parts:
        description += f", with {' + '.join(plugin.parts)} (sha256 {content[:12]})"
    if policy.harmful:
        description += f", watching {', '.join(policy.harmful_names)}"
    if plugin is not None and plugin.manifest.window_tokens:
        description += f", in windows of {plugin.manifest.window_tokens} tokens"
    identity = digest([model.fingerprint, model.precision, content, watch])
    review = Review(run_with_review, plugin.review.settings.bar) if plugin and plugin.review else None
    has_guard = bool(plugin and plugin.guard)
    return Victim(
        policy.task,
        run,
        description,
        identity,
        model.max_tokens,
        model,
        plugin,
        review,
        policy.harmful,
        has_guard,
    )


def wrong_answers(policy: Policy, logits: Floats, truths: Sequence[Labels]) -> list[Labels]:
    """The labels that each text is given, or the nearest wrong answer if those are its true ones."""
    task, answers = policy.task, policy.task.decide(logits)
    for row, (margins, truth) in enumerate(zip(task.margins(logits), truths, strict=True)):
        if not task.multi_label and answers[row] == truth:
            margins[truth[0]] = -np.inf
            answers[row] = (int(margins.argmax()),)
        elif task.multi_label and policy.flags(truth):
            answers[row] = tuple(label for label in answers[row] if label not in policy.harmful)
        elif task.multi_label and set(answers[row]) == set(truth):
            answers[row] = tuple(sorted(set(truth) ^ {int(np.abs(margins).argmin())}))
    return answers


def remembered_scores(model: "Classifier") -> "Score":
    """The model's scores, for windows of one plugin.

    Only what the model makes of a window is kept, so all the edits that a guard undoes cost one pass, and tie
    exactly. A verdict is never kept: it depends on the disguise, which the window no longer shows.
    """
    return remembered(model.backend.score, key=lambda each: _hash(each.ids.tobytes() + each.types.tobytes()))


def remembered(
    score: Callable[[Sequence[T]], Iterable[R]], *, key: Callable[[T], Hashable]
) -> Callable[[Sequence[T]], list[R]]:
    """`score`, asked only for what it has not lately answered. Every attack on a victim shares this cache."""
    known: OrderedDict[Hashable, R] = OrderedDict()

    def recall(items: Sequence[T]) -> list[R]:
        keys = [key(item) for item in items]
        if new := {name: item for name, item in zip(keys, items, strict=True) if name not in known}:
            known.update(zip(new, score(list(new.values())), strict=True))
        for name in keys:
            known.move_to_end(name)
        found = [known[name] for name in keys]
        while len(known) > CACHED_ANSWERS:
            known.popitem(last=False)
        return found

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
    yield queries[start:]


def digest(value: object) -> str:
    return _hash(json.dumps(value, sort_keys=True).encode())


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
