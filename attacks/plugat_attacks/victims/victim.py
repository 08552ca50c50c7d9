"""Whatever is attacked: a function from texts to logits, and the rule that turns them into answers."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from plugat.example import Example
from plugat.task import Floats, Task

if TYPE_CHECKING:
    from plugat.classifier import Classifier
    from plugat.plugin.file import Plugin

T = TypeVar("T")
Query = tuple[str, str | None]  # a text, and its second text for a pair model

CACHED_ANSWERS = 100_000
# One call to a model holds no more than this, which also keeps a request within the service's limits.
BATCH_TEXTS = 256
BATCH_CHARS = 100_000


@dataclass(frozen=True)
class Victim:
    task: Task
    run: Callable[[Sequence[Query]], Floats]  # one batch of queries to [queries, outputs]
    description: str
    identity: str  # differs whenever the logits may: results are resumed under it
    max_tokens: int = 512
    model: "Classifier | None" = None  # for white-box attacks
    plugin: "Plugin | None" = None

    def logits(self, queries: Sequence[Query]) -> Floats:
        return np.concatenate([self.run(batch) for batch in batches(queries)]).astype(np.float64)


def served(model: "Classifier", plugin: "Plugin | None" = None, *, watch: str | None = None) -> Victim:
    """A model as plugat serves it: guard, plugin, windows and thresholds together."""
    from plugat.reading.texts import by_text

    task = model.task_for(plugin)
    # The cache is of windows, not texts: all the edits that a guard undoes cost one pass, and tie exactly.
    score = remembered(model.score, key=lambda window: _hash(window.ids.tobytes() + window.types.tobytes()))

    def run(queries: Sequence[Query]) -> Floats:
        texts, pairs = zip(*queries, strict=True)
        readings = model.read(texts, plugin=plugin, text_pairs=pairs, watch=watch)
        logits = score([window for reading in readings for window in reading.windows])
        return np.stack([reading.combine(own) for reading, own in by_text(readings, logits)])

    description = f"{model.name} ({model.fingerprint[:12]}) in {model.precision} on {model.device.type}"
    content = "" if plugin is None else hashlib.sha256(plugin.to_bytes()).hexdigest()
    if plugin is not None and plugin.parts:
        description += f", with {' + '.join(plugin.parts)} (sha256 {content[:12]})"
    if watched := watch or (plugin and plugin.manifest.watch):
        description += f", watching {watched}"
    if plugin is not None and plugin.manifest.window_tokens:
        description += f", in windows of {plugin.manifest.window_tokens} tokens"
    identity = digest([model.fingerprint, model.precision, content, watch])
    return Victim(task, run, description, identity, model.max_tokens, model, plugin)


def remembered(
    score: Callable[[Sequence[T]], Floats], *, key: Callable[[T], Hashable]
) -> Callable[[Sequence[T]], Floats]:
    """`score`, asked only for what it has not lately answered. Every attack on a victim shares this cache."""
    known: OrderedDict[Hashable, Floats] = OrderedDict()

    def recall(items: Sequence[T]) -> Floats:
        keys = [key(item) for item in items]
        if new := {name: item for name, item in zip(keys, items, strict=True) if name not in known}:
            known.update(zip(new, score(list(new.values())), strict=True))
        for name in keys:
            known.move_to_end(name)
        logits = np.stack([known[name] for name in keys])
        while len(known) > CACHED_ANSWERS:
            known.popitem(last=False)
        return logits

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
