"""The records that the store keeps of a job."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, Field

from plugat.data import Columns
from plugat_service.storage.store import now

JobKind = Literal["train", "evaluate", "refit"]
FinalStatus = Literal["succeeded", "failed", "cancelled"]
JobStatus = Literal["queued", "running", FinalStatus]
# interrupted: its worker was asked to stop. declined: the job needs another base model or a later plugat.
EarlyEnd = Literal["crashed", "interrupted", "declined"]


class JobSpec(BaseModel, frozen=True, extra="allow"):
    """What was asked for. Fields that a later plugat adds are kept, so that a worker can refuse them."""

    kind: JobKind
    created_at: datetime
    digest: str  # of the request's body, to tell a retry from another use of its Idempotency-Key
    key: str | None = None  # that key's hash
    fingerprint: str  # of the base model that it was checked against
    options: dict[str, Any]  # the fields of a Recipe, or of Settings
    columns: dict[str, Columns]  # for each file of rows, by its name: see inputs.py
    wordnet: bool = False
    name: str | None = None  # to publish under
    plugin_id: str | None = None  # to evaluate, or to start from
    live_id: str | None = None  # the version that the result is compared with
    dataset_id: str | None = None
    datasets: dict[str, str] = {}  # the id of each input that is a data set, by its name
    files: dict[str, str] = {}  # what to call its input in each role
    note: str | None = None


class JobAttempt(BaseModel, frozen=True):
    """One worker's turn at a job. It is also that worker's lease, which it must keep renewing."""

    number: int
    started_at: datetime
    host: str  # HOST:PID of the worker
    lease_s: float
    renewed_at: datetime | None = None
    ended: EarlyEnd | None = None
    error: str | None = None

    @property
    def expires_at(self) -> datetime:
        return (self.renewed_at or self.started_at) + timedelta(seconds=self.lease_s)


class JobProgress(BaseModel, frozen=True):
    stage: str
    fraction: float = Field(description="From 0 to 1: of a whole training, or of an evaluation's stage.")
    seconds_left: float | None = Field(None, description="The time that the same still needs.")
    losses: list[tuple[float, float]] = Field([], description="The loss curve: [fraction, loss] points.")


class JobResult(BaseModel, frozen=True):
    status: FinalStatus
    at: datetime
    error: str | None = None
    plugin_id: str | None = None  # the version that it published


@dataclass(frozen=True)
class JobState:
    """A job at one moment. Its status is never stored: it follows from these."""

    attempts: tuple[JobAttempt, ...]
    result: JobResult | None
    cancel_requested: bool

    @property
    def leased_until(self) -> datetime | None:
        """When the last attempt's lease runs out, or ran out. None if it was given up."""
        return self.attempts[-1].expires_at if self.attempts and not self.attempts[-1].ended else None

    @property
    def status(self) -> JobStatus:
        if self.result:
            return self.result.status
        return "running" if self.leased_until and self.leased_until > now() else "queued"

    @property
    def declined(self) -> dict[str, str | None]:
        """The workers that cannot run the job, each with its reason."""
        return {attempt.host: attempt.error for attempt in self.attempts if attempt.ended == "declined"}
