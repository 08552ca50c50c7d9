"""Keeping the texts that were sent to review, and those on which a shadow disagreed.

A request only puts its texts in a queue in memory. A thread writes them to the store, at a limited rate.
Whatever does not fit is dropped and counted, so a flood or an outage costs callers nothing.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from plugat.defense import Decision
from plugat.prediction import Prediction
from plugat_service.doubts import review_details
from plugat_service.errors import StoreError
from plugat_service.metrics import Metrics
from plugat_service.moderation.records import NearCopies, Records
from plugat_service.storage.kept_texts import Capture, ModeratorVerdict, Side, Tag, size_of
from plugat_service.threads import repeating

MAX_QUEUED_TEXTS = 1000
MAX_QUEUED_CHARS = 4_000_000
MAX_NEAR_COPIES = 25  # that wait. More would teach a moderator nothing, and would crowd out other texts.
MAX_MARKED_CHARS = 10_000  # a longer text is kept without its doubtful words and its repair
_CALLERS_SHARE = 0.25  # of the room, at most, for one caller
_UNNAMED_SHARE = 0.75  # and for all the texts that have no caller
_WRITE_EVERY_S = 0.25
_TEXTS_IN_A_WRITE = 25
_FOLLOW_EVERY_S = 5.0
_LAST_WRITES_S = 3.0  # at a shutdown, for what is still queued


@dataclass(frozen=True)
class Outcome:
    """What one version made of a text."""

    traffic_id: str
    prediction: Prediction  # as a caller of /predict is told it
    decision: Decision

    @property
    def texts(self) -> tuple[str, ...]:
        """The text as it was typed, and any second text."""
        return tuple(each.typed for each in self.decision.case.reading.texts)

    def side(self) -> Side:
        return Side(plugin_id=self.traffic_id, **self.prediction.to_dict())

    def capture(self, at: datetime, *, keep_for: timedelta, shadow: "Outcome | None" = None) -> Capture:
        text, *pair = self.texts
        return Capture(
            text=text,
            text_pair=pair[0] if pair else None,
            at=at,
            expires_at=at + keep_for,
            served=self.side(),
            shadow=shadow.side() if shadow else None,
        )


class Capturer:
    def __init__(self, records: Records, metrics: Metrics, *, days: float) -> None:
        self._records, self._metrics, self._keep_for = records, metrics, timedelta(days=days)
        self._queue: deque[tuple[Capture, str | None]] = deque()  # each with its caller
        # Two totals, so that each has one thread that changes it.
        self._chars_queued = self._chars_taken = 0
        waiting = records.waiting.known
        metrics.show("waiting_reviews", "Texts that wait for a verdict.", lambda: len(waiting()))
        metrics.show(
            "waiting_reviews_fill",
            "The share of --capture-mb that they take.",
            lambda: sum(tag.bytes for tag in waiting()) / records.max_bytes,
        )

    def offer(self, served: Outcome, shadow: Outcome | None, *, caller: str | None, at: datetime) -> None:
        """For the event loop. It never waits. `at` is when the request came."""
        chars, waiting_chars = sum(map(len, served.texts)), self._chars_queued - self._chars_taken
        if len(self._queue) >= MAX_QUEUED_TEXTS or waiting_chars + chars > MAX_QUEUED_CHARS:
            self._metrics.captures.labels("overloaded").inc()
            return
        capture = served.capture(at, keep_for=self._keep_for, shadow=shadow)
        # Where the base model answered, it is the shadow that has a guard and a review rule.
        has_plugin = served.decision.case.reader.plugin is not None
        capture = _marked(capture, served if has_plugin else shadow or served)
        self._chars_queued += chars
        self._queue.append((capture, caller))

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            repeating(self._write_some, every_s=_WRITE_EVERY_S),
            repeating(self._records.follow, every_s=_FOLLOW_EVERY_S),
        ):
            yield
        deadline = time.monotonic() + _LAST_WRITES_S
        with suppress(StoreError):
            while self._queue and time.monotonic() < deadline:
                self._write_some()

    def _write_some(self) -> None:
        batch = [self._queue.popleft() for _ in range(min(len(self._queue), _TEXTS_IN_A_WRITE))]
        self._chars_taken += sum(len(capture.text) + len(capture.text_pair or "") for capture, _ in batch)
        outcomes = Counter(failed=len(batch))
        try:
            outcomes = self._write(batch) if batch else outcomes
        finally:
            for outcome, count in outcomes.items():
                self._metrics.captures.labels(outcome).inc(count)

    def _write(self, batch: list[tuple[Capture, str | None]]) -> Counter[str]:
        records, outcomes = self._records, Counter[str]()
        room = _Room(records.waiting.recent(), records.max_bytes)
        verdicts = records.verdicts.recent()
        judged = {(tag.name, tag.text): tag for tag in verdicts}
        compared = {(tag.text, tag.versions) for tag in verdicts}
        has_room_for_repeats = sum(tag.bytes for tag in verdicts) < records.max_bytes / 2
        captures, repeats = {}, {}
        for capture, caller in batch:
            tag = replace(records.tag(capture, caller), bytes=size_of(capture))
            if earlier := judged.get((tag.name, tag.text)):
                outcomes["duplicate"] += 1
                if tag.versions and (tag.text, tag.versions) not in compared and has_room_for_repeats:
                    compared.add((tag.text, tag.versions))
                    repeats[replace(tag, expires=earlier.expires, caller=earlier.caller)] = _repeat(capture)
            elif refusal := room.take(tag):
                outcomes[refusal] += 1
            else:
                captures[tag] = capture
        records.waiting.add(captures)
        records.verdicts.add(repeats)
        return outcomes + Counter(kept=len(captures))


class _Room:
    """What may still be added to the texts that wait."""

    def __init__(self, waiting: list[Tag], max_bytes: int) -> None:
        self._max_bytes, self._earlier = max_bytes, NearCopies(waiting)
        self._taken: list[Tag] = []
        self._bytes = Counter[str]()  # by caller
        for tag in waiting:
            self._bytes[tag.caller] += tag.bytes

    def take(self, tag: Tag) -> str | None:
        """Returns why there is no room for it, if there is none."""
        copies = [*self._earlier.of(tag), *NearCopies(self._taken).of(tag)]
        same = (tag.text, tag.caller, tag.versions)
        if len(copies) >= MAX_NEAR_COPIES or same in ((c.text, c.caller, c.versions) for c in copies):
            return "duplicate"
        if self._bytes.total() + tag.bytes > self._max_bytes:
            return "full"
        if not tag.caller and self._bytes[""] + tag.bytes > _UNNAMED_SHARE * self._max_bytes:
            return "full"  # not "caller_full": they may be all the traffic, and then an alert must fire
        if tag.caller and self._bytes[tag.caller] + tag.bytes > _CALLERS_SHARE * self._max_bytes:
            return "caller_full"
        self._bytes[tag.caller] += tag.bytes
        self._taken.append(tag)
        return None


def _marked(capture: Capture, outcome: Outcome) -> Capture:
    decision = outcome.decision
    marks: dict[str, object] = {"spans": decision.prediction.spans, "explanation": decision.explanation}
    if sum(map(len, outcome.texts)) <= MAX_MARKED_CHARS:
        repaired = tuple(each.text for each in decision.case.reading.texts)
        marks |= {
            "repaired": repaired if repaired != outcome.texts else (),
            "review": review_details(decision),
        }
    return capture.model_copy(update=marks)


def _repeat(own: Capture) -> ModeratorVerdict:
    """It is built from nothing, so that no field which quotes the text is kept."""
    capture = Capture(text="", at=own.at, expires_at=own.expires_at, served=own.served, shadow=own.shadow)
    return ModeratorVerdict(capture=capture, labels=None, at=own.at, source="repeat")
