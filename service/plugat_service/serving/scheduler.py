"""Scheduling: which request is read next, and which windows make the next batch.

A *step* reads some texts (the guard and the tokenizer) or scores one batch. A step cannot be interrupted,
so the rules are about which steps may start:

- Every lane may always run one step. No request waits behind a larger lane's, and none is starved.
- The smallest lane in use reads while its batches run, and has the first claim on free cores.
- A larger lane runs more than one step only on cores that no smaller lane has needed lately.
- The spare lane runs only on a free core, while no caller's request waits.

Whichever thread changes the state also starts the steps that the change allows, under one lock.
"""

import math
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from plugat.defense import Decision, Lockstep, defend
from plugat.policy import Policy
from plugat.reading.texts import as_inputs
from plugat_service.errors import OverloadedError, UnavailableError
from plugat_service.metrics import Metrics
from plugat_service.serving.cores import Cores, ReadingThread
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.isolation import DEVICE_FAILED, IsolatedModel
from plugat_service.serving.lanes import Batch, Lane, Lanes, Work

if TYPE_CHECKING:
    from plugat import Classifier, Plugin
    from plugat.reading.windows import Scored

_READ_CHARS = 1000  # of one request, before the next request has its turn
_READ_S = 0.02  # a reading step takes further requests for this long
_IN_USE_S = 0.05  # how long a lane counts as in use after its last answer: its clients tend to come back
_CROWDED_S = 0.1  # after requests last overlapped, one that seems alone is more likely the first of many


@dataclass(eq=False)
class _Activity:
    """What one lane is doing."""

    lane: Lane
    reader: ReadingThread = field(default_factory=ReadingThread)
    reading: bool = False
    batches: int = 0  # that are running
    read_last: bool = False  # where only one step may run, reading and scoring take turns
    in_use_until: float = 0

    @property
    def steps(self) -> int:
        return self.batches + self.reading


class Scheduler:
    def __init__(
        self, model: "Classifier", metrics: Metrics, *, max_batch_tokens: int, max_queue_tokens: int
    ) -> None:
        self._model, self._isolated = model, IsolatedModel(model, metrics)
        self._max_batch_tokens = max_batch_tokens
        self.lanes = Lanes(max_queue_tokens)
        self._activity = {lane: _Activity(lane) for lane in (*self.lanes.by_size, self.lanes.spare)}
        self._cores = Cores(model.device, extra=len(self.lanes.by_size))
        self._lock = threading.Condition()  # notified when the alarm moves, and while closing
        self._batches = 0
        self._crowded_until, self._alarm = 0.0, math.inf
        self._closed = False
        threading.Thread(target=self._keep_alarm, name="scheduler", daemon=True).start()

    @property
    def device_failed(self) -> bool:
        return self._isolated.device_failed

    def check_device(self) -> None:
        if self.device_failed:
            raise UnavailableError(DEVICE_FAILED)

    def submit(
        self, inputs: Inputs, plugin: "Plugin | None", policy: Policy | None = None, *, spare: bool = False
    ) -> Future[list[Decision]]:
        """Queue at least one text, or raise OverloadedError. Cancel the future to drop the remaining work.

        The future raises that error too, if the texts prove to belong in a lane that is full.
        `spare` work is refused while callers are queueing. The policy is by default the plugin's own.
        """
        policy = policy or self._model.policy(plugin, watch=inputs.watch)
        with self._lock:
            waiting = self.lanes.waiting_tokens
            if spare and waiting > self._max_batch_tokens:
                raise OverloadedError("Predictions are waiting, so there is no time to spare. Try again.")
            if waiting or self.lanes.spare.tokens:
                self._crowded_until = time.monotonic() + _CROWDED_S
            work = self.lanes.admit(inputs, plugin, policy, spare=spare)
            # A future keeps its callbacks, so this one lets go of the request when it runs. Otherwise the
            # two would form a cycle, and the answer's texts would stay until the next garbage collection.
            unfinished = [work]
            work.answer.add_done_callback(lambda _: self._remove(unfinished.pop()))
            self._start_steps()
        return work.answer

    def close(self) -> None:
        """Wait for the batches that are running, and start no more."""
        with self._lock:
            self._closed = True
            self._lock.notify_all()
            self._lock.wait_for(lambda: not self._batches)
        for activity in self._activity.values():
            activity.reader.close()
        self._cores.close()

    # The rules. Call these with the lock held.

    def _start_steps(self) -> None:
        if self._closed:
            self._lock.notify_all()
            return
        now, kept, is_smallest = time.monotonic(), 0, True
        for lane in self.lanes.by_size:
            activity = self._activity[lane]
            if lane.unread or lane.ready:
                if is_smallest:
                    self._start_freely(activity, now)
                else:
                    self._start_sparingly(activity, now, kept=kept)
            if lane.tokens or now < activity.in_use_until:
                is_smallest = False
                kept += not activity.batches
        spare = self._activity[self.lanes.spare]
        if spare.lane.tokens and not spare.steps and self._has_spare_time():
            self._start_next(spare, now)

    def _has_spare_time(self) -> bool:
        waiting = any(lane.unread or lane.ready for lane in self.lanes.by_size)
        return self._batches < self._cores.count and not waiting

    def _start_freely(self, activity: _Activity, now: float) -> None:
        lane = activity.lane
        if lane.unread and not activity.reading:
            self._start_reading(activity)
        while lane.ready and (not activity.batches or self._batches < self._cores.count):
            alone = self._is_alone(now)
            # On one core a batch is smaller, so that it takes about as long as on all of them.
            budget = self._max_batch_tokens // (1 if alone else self._cores.count)
            if not alone:  # idle cores share what is waiting
                budget = min(budget, lane.ready_tokens // max(self._cores.count - self._batches, 1))
            self._start_batch(activity, budget, alone=alone)

    def _start_sparingly(self, activity: _Activity, now: float, *, kept: int) -> None:
        """`kept` cores stay free for smaller lanes that are between two batches."""
        while not activity.steps or self._batches + activity.reading + kept < self._cores.count:
            if not self._start_next(activity, now):
                return
        if kept:  # look again, in case the smaller lanes' clients do not come back
            self._set_alarm(now + _IN_USE_S)

    def _start_next(self, activity: _Activity, now: float) -> bool:
        """Start one short step, if the lane has one to start."""
        lane = activity.lane
        # A guard competes for the GIL with every other thread, so it does not run far ahead of the model.
        is_ahead = len(lane.ready) > 1 and lane.ready_tokens > self._max_batch_tokens
        scores_next = bool(lane.ready) and (activity.read_last or is_ahead)
        if lane.unread and not activity.reading and not scores_next:
            self._start_reading(activity)
        elif lane.ready:
            self._start_batch(activity, self._max_batch_tokens // 4, alone=self._is_alone(now))
        else:
            return False
        return True

    def _is_alone(self, now: float) -> bool:
        return not self._batches and now >= self._crowded_until

    def _start_reading(self, activity: _Activity) -> None:
        activity.reading = activity.read_last = True
        activity.reader.start(partial(self._read, activity))

    def _start_batch(self, activity: _Activity, budget: int, *, alone: bool) -> None:
        activity.batches += 1
        self._batches += 1
        activity.read_last = False
        self._cores.start(partial(self._run, activity, activity.lane.take_batch(budget)), alone=alone)

    def _set_alarm(self, when: float) -> None:
        if when < self._alarm:
            self._alarm = when
            self._lock.notify_all()

    # What the threads run. A request can be cancelled, and so emptied, whenever the lock is not held.

    def _keep_alarm(self) -> None:
        with self._lock:
            while not self._closed:
                if (left := self._alarm - time.monotonic()) > 0:
                    self._lock.wait(left if left < math.inf else None)
                else:
                    self._alarm = math.inf
                    self._start_steps()

    def _remove(self, work: Work) -> None:
        with self._lock:
            work.lane.remove(work)
            self._activity[work.lane].in_use_until = time.monotonic() + _IN_USE_S

    def _read(self, activity: _Activity) -> None:
        deadline = time.monotonic() + _READ_S
        while True:
            with self._lock:
                if not activity.lane.unread or self._closed or time.monotonic() > deadline:
                    activity.reading = False
                    self._start_steps()
                    return
                work = activity.lane.unread.popleft()
                inputs = work.inputs
            try:
                if work.may_outgrow_lane:
                    self._count(work, inputs.strings())
                else:
                    self._read_part(work, inputs.part(work.texts_read, chars=_READ_CHARS))
            except Exception as error:
                _settle(work, error)

    def _count(self, work: Work, texts: list[str]) -> None:
        tokens = sum(map(len, self._model.tokenizer.encode(texts)))
        with self._lock:
            if not work.answer.done():
                self.lanes.resize(work, tokens)
                self._start_steps()

    def _read_part(self, work: Work, part: Inputs) -> None:
        reader = self._model.reader(work.plugin, work.policy, truncate=part.truncate)
        defense = work.defense or Lockstep()
        defense.start(defend(as_inputs(part.texts, part.text_pairs), reader, work.policy))
        with self._lock:
            if work.answer.done():
                return
            work.defense, work.texts_read = defense, work.texts_read + len(part.texts)
            if work.texts_read < len(work.inputs.texts):
                work.lane.unread.append(work)
            else:
                work.lane.add_windows(work, defense.windows)
            self._start_steps()

    def _run(self, activity: _Activity, batch: Batch) -> None:
        try:
            answers = self._answer(batch)
        except Exception as error:
            answers = dict.fromkeys(batch, error)
        with self._lock:
            activity.batches -= 1
            self._batches -= 1
            self._start_steps()
        for work, answer in answers.items():
            _settle(work, answer)

    def _answer(self, batch: Batch) -> dict[Work, list[Decision] | Exception]:
        """Score a batch. Returns the answer or the error of each request that ends with it."""
        with self._lock:
            windows = {w: w.windows[at.start : at.stop] for w, at in batch.items() if not w.answer.done()}
        answers: dict[Work, list[Decision] | Exception] = {}
        for work, scored in zip(windows, self._isolated.score(list(windows.values())), strict=True):
            try:
                if isinstance(scored, Exception):
                    raise scored
                if decisions := self._continue_defense(work, batch[work], scored):
                    answers[work] = decisions
            except Exception as error:
                answers[work] = error
        return answers

    def _continue_defense(self, work: Work, windows: range, scored: "list[Scored]") -> list[Decision] | None:
        """The request's decisions, if these were the last windows that it needed."""
        with self._lock:
            defense = work.defense
            if defense is None or (whole := work.add_scored(windows, scored)) is None:
                return None
        defense.send(whole)
        if not (second_readings := defense.windows):
            return defense.results
        # They go in a later batch. One of their own would be small, and would hold up this one's answers.
        with self._lock:
            if not work.answer.done():
                work.lane.add_windows(work, second_readings)
        return None


def _settle(work: Work, answer: list[Decision] | Exception) -> None:
    with suppress(InvalidStateError):  # it was cancelled meanwhile
        if isinstance(answer, Exception):
            work.answer.set_exception(answer)
        else:
            work.answer.set_result(answer)
