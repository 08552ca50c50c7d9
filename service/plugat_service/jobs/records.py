"""A job as the store holds it. Its status is never written down: it follows from which files exist.

To run a job, a process claims its next attempt, and then keeps touching that attempt's file. This is
its lease. Redis only tells workers where to look, so losing Redis or hearing from it twice is harmless.
"""

import re
import shutil
import socket
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from plugat.data import Columns
from plugat_service.errors import ConflictError, NotFoundError, UnavailableError
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import ID, Store, new_id, now

MAX_ATTEMPTS = 3
Kind = Literal["train", "evaluate"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Order(BaseModel, frozen=True):
    """What was asked for. The files that go with it are in the job's `inputs/`."""

    kind: Kind
    created_at: datetime
    digest: str  # of the request's body, to tell a retry from another use of its Idempotency-Key
    key: str | None = None  # that key's hash
    fingerprint: str  # of the base model that it was checked against
    options: dict[str, Any]  # the fields of a Recipe, or of Settings
    columns: dict[str, Columns]  # for each file of examples
    wordnet: bool = False
    name: str | None = None  # to publish under
    plugin_id: str | None = None  # to evaluate, or to start from
    dataset_id: str | None = None
    note: str | None = None


class Attempt(BaseModel, frozen=True):
    number: int
    started_at: datetime
    host: str
    lease_s: float
    ended: Literal["crashed", "interrupted"] | None = None  # interrupted: its worker was asked to stop
    error: str | None = None


class Progress(BaseModel, frozen=True):
    stage: str
    fraction: float = Field(description="Of this stage, from 0 to 1.")
    seconds_left: float | None = Field(None, description="In this stage.")
    losses: list[tuple[float, float]] = Field([], description="The loss curve: [fraction, loss] points.")


class Outcome(BaseModel, frozen=True):
    status: Literal["succeeded", "failed", "cancelled"]
    at: datetime
    error: str | None = None
    plugin_id: str | None = None  # the version that it published


class Job:
    def __init__(self, store: Store, registry: Registry, job_id: str) -> None:
        self._store, self._registry = store, registry
        self.id = job_id
        self.folder = store.jobs / job_id
        self.inputs, self.checkpoints = self.folder / "inputs", self.folder / "checkpoints"
        self.report = self.folder / "report"
        order = store.read(self.folder / "order.json", Order) if re.fullmatch(ID, job_id) else None
        if order is None:
            raise NotFoundError(f"There is no job {job_id}.")
        self.order = order

    def outcome(self) -> Outcome | None:
        return self._store.read(self.folder / "outcome.json", Outcome)

    def attempts(self) -> list[Attempt]:
        attempts: list[Attempt] = []
        while attempt := self._store.read(self._attempt(len(attempts) + 1), Attempt):
            attempts.append(attempt)
        return attempts

    def progress(self) -> Progress | None:
        """The latest that any attempt reported."""
        numbers = range(len(self.attempts()), 0, -1)
        return next(filter(None, (self._store.read(self._progress(n), Progress) for n in numbers)), None)

    def running(self) -> bool:
        return self._leased(self.attempts())

    def status(self) -> Status:
        running = self.running()  # first, or a job that ends between the two reads would seem queued
        return outcome.status if (outcome := self.outcome()) else "running" if running else "queued"

    def cancel_requested(self) -> bool:
        return (self.folder / "cancel").exists()

    def cancel(self) -> None:
        if (outcome := self.outcome()) and outcome.status != "cancelled":
            raise ConflictError(f"The job {self.id} has already {outcome.status}.")
        (self.folder / "cancel").touch()
        self.due()

    def delete(self) -> None:
        if self.outcome() is None:
            raise ConflictError(f"The job {self.id} has not finished. Cancel it first.")
        if self.order.key:
            (self._store.keys / self.order.key).unlink(missing_ok=True)
        self._store.remove_folder(self.folder)

    def due(self) -> int | None:
        """The number of the attempt that should start now, if any. A job that needs none is finished."""
        attempts = self.attempts()
        if self._leased(attempts) or self.outcome():
            return None
        failures = [attempt for attempt in attempts if attempt.ended != "interrupted"]
        if self._published():
            self.finish("succeeded")
        elif self.cancel_requested():
            self.finish("cancelled")
        elif len(failures) >= MAX_ATTEMPTS:
            last = failures[-1].error or "Its worker was killed, or lost the store."
            self.finish("failed", f"Gave up after {len(failures)} attempts. The last: {last}")
        else:
            return len(attempts) + 1
        return None

    def start(self, *, lease_s: float) -> Attempt | None:
        """Claim the next attempt. None if the job needs none, or another process was quicker."""
        if (number := self.due()) is None:
            return None
        attempt = Attempt(number=number, started_at=now(), host=socket.gethostname(), lease_s=lease_s)
        return attempt if self._store.claim(self._attempt(number), attempt) else None

    def renew(self, attempt: Attempt) -> None:
        self._attempt(attempt.number).touch()  # unlike a write, this works on a full disk

    def wanted(self, number: int) -> bool:
        """Whether an attempt should go on: not if it was cancelled, or given up for dead."""
        ended = self.cancel_requested() or self.outcome() or not self.folder.exists()
        return not (ended or self._attempt(number + 1).exists())

    def take_checkpoints(self, number: int) -> Path:
        """A folder of this attempt's own, which starts as a copy of the last one's.

        That attempt may be frozen and not dead, with a lock on one of its files that it never gives up.
        """
        self.checkpoints.mkdir(exist_ok=True)
        own = self.checkpoints / str(number)
        earlier = [path for n in range(1, number) if (path := self.checkpoints / str(n)).exists()]
        if earlier:
            shutil.copytree(earlier[-1], own.with_suffix(".part")).rename(own)
        for path in earlier:
            shutil.rmtree(path, ignore_errors=True)
        return own

    def tell(self, number: int, progress: Progress) -> None:
        self._store.replace(self._progress(number), progress)

    def end(self, attempt: Attempt, how: Literal["crashed", "interrupted"], error: str | None = None) -> None:
        """Give up the lease, so that the next attempt need not wait for it to run out."""
        self._store.replace(
            self._attempt(attempt.number), attempt.model_copy(update={"ended": how, "error": error})
        )
        self.due()

    def finish(self, status: Literal["succeeded", "failed", "cancelled"], error: str | None = None) -> None:
        """The first outcome stands. A job that published has succeeded, whatever befell it afterwards."""
        if plugin_id := self._published():
            status, error = "succeeded", None
        shutil.rmtree(self.checkpoints, ignore_errors=True)  # first: on a full disk, it makes room
        outcome = Outcome(status=status, at=now(), error=error, plugin_id=plugin_id)
        self._store.claim(self.folder / "outcome.json", outcome)
        self.tidy()

    def tidy(self) -> None:
        """Remove what only an unfinished job needs."""
        for folder in (self.inputs, self.checkpoints):
            shutil.rmtree(folder, ignore_errors=True)

    def _published(self) -> str | None:
        name = self.order.name
        version = name and self._registry.read(name).made_by(self.id)
        return f"{name}@{version.number}" if version else None

    def _leased(self, attempts: list[Attempt]) -> bool:
        if not attempts or (last := attempts[-1]).ended:
            return False
        return time.time() - self._attempt(last.number).stat().st_mtime < last.lease_s

    def _attempt(self, number: int) -> Path:
        return self.folder / f"attempt-{number}.json"

    def _progress(self, number: int) -> Path:
        return self.folder / f"progress-{number}.json"


class _Key(BaseModel):
    job_id: str


class Jobs:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store, self._registry = store, registry

    def get(self, job_id: str) -> Job:
        return Job(self._store, self._registry, job_id)

    def by_key(self, key: str) -> Job | None:
        taken = self._store.read(self._store.keys / key, _Key)
        return self.get(taken.job_id) if taken and (self._store.jobs / taken.job_id).exists() else None

    def add(self, draft: Path, order: Order) -> Job:
        """`draft` is a scratch folder that holds `inputs/`. A job with the same key is returned instead."""
        job_id = new_id()
        if order.key and not self._store.claim(self._store.keys / order.key, _Key(job_id=job_id)):
            taken = self._store.read(self._store.keys / order.key, _Key)
            job_id = taken.job_id if taken else job_id
        (draft / "order.json").write_text(order.model_dump_json(), encoding="utf-8")
        self._store.claim_folder(draft, self._store.jobs / job_id)
        return self.get(job_id)

    def all(self, *, unfinished: bool = False) -> list[Job]:
        """Oldest first."""

        def readable() -> Iterator[Job]:
            for folder in self._store.jobs.iterdir():
                try:
                    if not (unfinished and (folder / "outcome.json").exists()):
                        yield self.get(folder.name)
                except (NotFoundError, UnavailableError):  # just deleted, or damaged: not the others' fault
                    continue

        return sorted(readable(), key=lambda job: job.order.created_at)

    def due(self) -> Iterator[Job]:
        for job in self.all(unfinished=True):
            try:
                if job.due():
                    yield job
            except (FileNotFoundError, UnavailableError):
                continue
