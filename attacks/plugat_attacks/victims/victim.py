"""Whatever is attacked: a function from texts to logits, and the rule that turns them into answers."""

import hashlib
import json
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from plugat.example import Example
from plugat.task import Floats, Task

if TYPE_CHECKING:
    from plugat.classifier import Classifier
    from plugat.plugin.file import Plugin
    from plugat.reading.texts import Reading
    from plugat.reading.windows import Window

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
    watch: int | None = None  # texts that get this label are never sent to review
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
    from plugat.reading.texts import by_text
    from plugat.review.verdict import judge

    task = model.task_for(plugin)

    def run_windows(windows: Sequence["Window"]) -> list[tuple[Floats, Any]]:
        return [(row, window.suspicion) for row, window in zip(model.score(windows), windows, strict=True)]

    # Only what the model makes of a window is kept, so all the edits that a guard undoes cost one pass, and
    # tie exactly. A verdict is never kept: it depends on the disguise, which the window no longer shows.
    recall = remembered(run_windows, key=lambda window: _hash(window.ids.tobytes() + window.types.tobytes()))

    def score(windows: Sequence["Window"]) -> Floats:
        found = recall(windows)
        for window, (_, suspicion) in zip(windows, found, strict=True):
            window.suspicion = suspicion
        return np.stack([row for row, _ in found])

    def scored(queries: Sequence[Query]) -> list[tuple["Reading", Floats]]:
        texts, pairs = zip(*queries, strict=True)
        readings = model.read(texts, plugin=plugin, text_pairs=pairs, watch=watch)
        return list(by_text(readings, score([window for reading in readings for window in reading.windows])))

    def run(queries: Sequence[Query]) -> Floats:
        return np.stack([reading.combine(own) for reading, own in scored(queries)])

    def run_with_review(queries: Sequence[Query], task: Task, truths: Sequence[Labels] | None) -> Replies:
        found = [(replace(reading, task=task), own) for reading, own in scored(queries)]
        logits = np.stack([reading.combine(own) for reading, own in found])
        given = truths and wrong_answers(task, logits, truths, watch=found[0][0].watch)
        verdicts = judge(found, model.tokenizer, score, given=given)
        return Replies(logits, *np.array([(verdict.slack, verdict.tamper) for verdict in verdicts]).T)

    description = f"{model.name} ({model.fingerprint[:12]}) in {model.precision} on {model.device.type}"
    content = "" if plugin is None else hashlib.sha256(plugin.to_bytes()).hexdigest()
    if plugin is not None and plugin.parts:
        description += f", with {' + '.join(plugin.parts)} (sha256 {content[:12]})"
    if watched := watch or (plugin and plugin.manifest.watch):
        description += f", watching {watched}"
    if plugin is not None and plugin.manifest.window_tokens:
        description += f", in windows of {plugin.manifest.window_tokens} tokens"
    identity = digest([model.fingerprint, model.precision, content, watch])
    review = Review(run_with_review, plugin.review.settings.bar) if plugin and plugin.review else None
    index = model.read([""], plugin=plugin, watch=watch)[0].watch
    has_guard = bool(plugin and plugin.guard)
    return Victim(task, run, description, identity, model.max_tokens, model, plugin, review, index, has_guard)


def wrong_answers(task: Task, logits: Floats, truths: Sequence[Labels], *, watch: int | None) -> list[Labels]:
    """The labels that each text is given, or the nearest wrong answer if those are its true ones."""
    answers = task.decide(logits)
    for row, (margins, truth) in enumerate(zip(task.margins(logits), truths, strict=True)):
        if not task.multi_label and answers[row] == truth:
            margins[truth[0]] = -np.inf
            answers[row] = (int(margins.argmax()),)
        elif task.multi_label and watch is not None and watch in truth:
            answers[row] = tuple(label for label in answers[row] if label != watch)
        elif task.multi_label and set(answers[row]) == set(truth):
            answers[row] = tuple(sorted(set(truth) ^ {int(np.abs(margins).argmin())}))
    return answers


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
