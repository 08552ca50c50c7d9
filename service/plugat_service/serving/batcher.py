"""Batching across requests.

One thread makes the batches. It never waits for one to fill: it takes what has arrived, one window
from each request in turn, up to a budget of tokens. So a lone request is not delayed, and a small one
waits for at most one window from each of the others.

A lone request gets all of a CPU's cores. While requests overlap, each core runs batches of its own.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from plugat_service.errors import OverloadedError, TooLargeError
from plugat_service.logs import log
from plugat_service.metrics import Metrics

if TYPE_CHECKING:
    from plugat import Classifier, Plugin, Prediction

_TOO_LARGE_FOR_IDLE_TIME = (
    "That is over a quarter of --max-queue-tokens, too much to run between predictions."
)
_CHARS_PER_TOKEN = 4  # a guess that stands until the texts are tokenised
_TOKENS_PER_REQUEST = 16  # so that the bound on tokens also bounds a flood of empty texts
_TEXTS_PER_READ = 32  # between two looks at whether the client is still there
_CROWD_S = 0.1  # after requests last overlapped, one that seems alone is more likely the first of many
_SHORT_CHARS = 2000  # a guard can take 70 ms for each 1,000 characters of unknown words


@dataclass(frozen=True)
class Query:
    texts: Sequence[str]
    text_pairs: Sequence[str | None] | None = None
    watch: str | None = None
    truncate: bool = False

    @property
    def lengths(self) -> list[int]:
        return [len(text) for text in (*self.texts, *(self.text_pairs or ())) if text]


@dataclass
class _Lane:
    """A class of work, with its own reader and its own bound, so that no class can shut out another."""

    limit: int
    tokens: int = 0
    reader: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "reader"))

    def refusal(self) -> OverloadedError:
        return OverloadedError(
            f"The queue is full: {self.limit:,} tokens are waiting (--max-queue-tokens). Try again."
        )


@dataclass(eq=False)
class _Work:
    lane: _Lane
    tokens: int  # its present claim on the lane
    answer: "Future[list[Prediction]]" = field(default_factory=Future)
    readings: list[Any] = field(default_factory=list)
    waiting: deque[tuple[int, Any]] = field(default_factory=deque)  # windows, and their numbers
    windows: int = 0
    logits: dict[int, Any] = field(default_factory=dict)  # a row for each window scored, by its number


_Batch = dict[_Work, list[tuple[int, Any]]]


class Batcher:
    def __init__(
        self, model: "Classifier", metrics: Metrics, *, max_batch_tokens: int, max_queue_tokens: int
    ) -> None:
        from plugat.encoder import threads

        self._model, self._metrics, self._budget = model, metrics, max_batch_tokens
        self._workers = threads.worker_count(model.device)
        self._pool = threads.pool(self._workers) if self._workers > 1 else None
        self._running, self._crowded_until = 0, 0.0
        self._small, self._large = _Lane(max_queue_tokens), _Lane(max_queue_tokens)
        self._shadow = _Lane(max_queue_tokens // 4)
        self._short_reader = ThreadPoolExecutor(1, "reader")
        self._turns: deque[_Work] = deque()
        self._shadow_turns: deque[_Work] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="model", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def waiting_tokens(self) -> int:
        return self._small.tokens + self._large.tokens

    def submit(
        self, query: Query, plugin: "Plugin | None", *, shadow: bool = False
    ) -> "Future[list[Prediction]]":
        """Returns at once, or raises OverloadedError. Cancel the future to drop what is left of the work.

        The future raises it too, if the texts prove large and there is no room for large ones.
        Shadow work runs only while nothing else is ready, and is refused while callers are queueing.
        """
        chars = sum(query.lengths)
        tokens = chars // _CHARS_PER_TOKEN + 2 * len(query.texts) + _TOKENS_PER_REQUEST
        large = self._is_large(tokens)
        if shadow and large:
            raise TooLargeError(_TOO_LARGE_FOR_IDLE_TIME)
        lane = self._shadow if shadow else self._large if large else self._small
        with self._changed:
            # What is already there is judged, not the newcomer: any request within the limits can get in.
            if lane.tokens >= lane.limit or (shadow and self.waiting_tokens > self._budget):
                raise lane.refusal()
            if self.waiting_tokens or self._shadow.tokens:
                self._crowded_until = time.monotonic() + _CROWD_S
            lane.tokens += tokens
        work = _Work(lane, tokens)
        work.answer.add_done_callback(lambda _: self._release(work))
        reader = self._short_reader if lane is self._small and chars <= _SHORT_CHARS else lane.reader
        reader.submit(self._read, work, query, plugin)
        return work.answer

    def close(self) -> None:
        for reader in (self._short_reader, self._small.reader, self._large.reader, self._shadow.reader):
            reader.shutdown(cancel_futures=True)
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _is_large(self, tokens: int) -> bool:
        return tokens > self._small.limit // 4

    def _read(self, work: _Work, query: Query, plugin: "Plugin | None") -> None:
        try:
            for start in range(0, len(query.texts), _TEXTS_PER_READ):
                if work.answer.done():
                    return
                part = slice(start, start + _TEXTS_PER_READ)
                work.readings += self._model.read(
                    query.texts[part],
                    plugin=plugin,
                    text_pairs=query.text_pairs and query.text_pairs[part],
                    watch=query.watch,
                    truncate=query.truncate,
                )
            self._enqueue(work)
        except Exception as error:
            _fail(work, error)

    def _enqueue(self, work: _Work) -> None:
        """Now that its tokens are counted, work that was taken for small must get into the large lane."""
        windows = [window for reading in work.readings for window in reading.windows]
        tokens = sum(map(len, windows)) + _TOKENS_PER_REQUEST
        with self._changed:
            if work.answer.done():
                return
            if self._is_large(tokens) and work.lane is not self._large:
                if work.lane is self._shadow:
                    raise TooLargeError(_TOO_LARGE_FOR_IDLE_TIME)
                if self._large.tokens >= self._large.limit:
                    raise self._large.refusal()
                self._claim(work, 0)
                work.lane = self._large
            self._claim(work, tokens)
            work.waiting.extend(enumerate(windows))
            work.windows = len(windows)
            (self._shadow_turns if work.lane is self._shadow else self._turns).append(work)
            self._changed.notify()

    def _claim(self, work: _Work, tokens: int) -> None:
        work.lane.tokens += tokens - work.tokens
        work.tokens = tokens

    def _release(self, work: _Work) -> None:
        with self._changed:
            self._claim(work, 0)
            # The future refers back to its work, which would keep all this until a full collection.
            work.waiting.clear()
            work.readings, work.logits = [], {}

    def _run(self) -> None:
        while self._step():
            pass

    def _step(self) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._closed or (self._running < self._workers and (self._turns or self._shadow_turns))
                )
            )
            if self._closed:
                self._changed.wait_for(lambda: not self._running)
                return False
            pool = self._pool if self._running or time.monotonic() < self._crowded_until else None
            budget = share = self._budget // self._workers if pool else self._budget  # so it takes as long
            if pool:  # idle cores share what is waiting
                share = min(budget, self.waiting_tokens // (self._workers - self._running))
            # A caller who arrives during a shadow batch waits for it, so those are kept short.
            batch = self._take(self._turns, share) or self._take(self._shadow_turns, budget // 4)
            self._running += 1
        if pool:
            pool.submit(self._finish, batch)
        else:
            self._finish(batch)
        return True

    def _take(self, turns: deque[_Work], budget: int) -> _Batch:
        batch: _Batch = {}
        while turns:
            work = turns[0]
            if work.waiting:
                size = len(work.waiting[0][1])
                if batch and size > budget:
                    break
                batch.setdefault(work, []).append(work.waiting.popleft())
                budget -= size
                self._claim(work, work.tokens - size)
            turns.popleft()
            if work.waiting:
                turns.append(work)
        return batch

    def _finish(self, batch: _Batch) -> None:
        try:
            if batch:
                self._score(batch)
            self._conclude(list(batch))
        except Exception as error:
            for work in batch:
                _fail(work, error)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify()

    def _score(self, batch: _Batch) -> None:
        windows = [window for part in batch.values() for _, window in part]
        try:
            with self._metrics.batch_seconds.time():
                rows = iter(self._model.score(windows))
        except Exception as error:
            if len(batch) == 1:
                _fail(next(iter(batch)), error)
                return
            log("batch failed; running its requests one by one", level=logging.WARNING, error=error)
            for work, part in batch.items():
                self._score({work: part})
            return
        self._metrics.batch_windows.observe(len(windows))
        self._metrics.batch_tokens.observe(sum(map(len, windows)))
        with self._changed:
            for work, part in batch.items():
                work.logits |= {number: next(rows) for number, _ in part}

    def _conclude(self, batch: list[_Work]) -> None:
        with self._changed:  # a cancellation empties its work
            whole = [w for w in batch if len(w.logits) == w.windows and not w.answer.done()]
            ready = {w: (w.readings, [w.logits[number] for number in range(w.windows)]) for w in whole}
        try:
            scored = [each for readings, logits in ready.values() for each in _split(readings, logits)]
            predictions = iter(self._model.conclude_all(scored))
        except Exception as error:
            for work in ready:
                if len(ready) == 1:
                    _fail(work, error)
                else:
                    self._conclude([work])
            return
        for work, (readings, _) in ready.items():
            with suppress(InvalidStateError):  # cancelled meanwhile
                work.answer.set_result([next(predictions) for _ in readings])


def _split(readings: list[Any], logits: list[Any]) -> list[tuple[Any, Any]]:
    """Each text's reading, with its own windows' logits."""
    spans = pairwise(accumulate((len(reading.windows) for reading in readings), initial=0))
    return [(reading, np.array(logits[a:b])) for reading, (a, b) in zip(readings, spans, strict=True)]


def _fail(work: _Work, error: Exception) -> None:
    with suppress(InvalidStateError):
        work.answer.set_exception(error)
