"""One job in the store.

To run a job, a worker claims its next attempt and keeps renewing that attempt's lease. A worker that finds
a later attempt than its own stops. So it is harmless if Redis loses a job, or hands it out twice.
"""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from plugat_service.errors import ConflictError, DamagedError
from plugat_service.jobs.records import (
    EarlyEnd,
    FinalStatus,
    JobAttempt,
    JobProgress,
    JobResult,
    JobSpec,
    JobState,
)
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store, now

MAX_ATTEMPTS = 3
SPEC, RESULT = "order.json", "outcome.json"
OPEN_JOBS = "open-jobs/"  # an empty key for each job that has not finished
TOPIC = "jobs"  # announced when a job is added, handed back, finished or deleted
_CANCEL = "cancel"


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Job:
    def __init__(self, store: Store, registry: Registry, job_id: str, spec: JobSpec) -> None:
        self._store, self._registry = store, registry
        self.id, self.spec = job_id, spec
        self._prefix = f"jobs/{job_id}/"
        self.met_damage = False  # a file could not be read, so what was read may change when it is restored

    def state(self) -> JobState:
        files = self._files()
        attempts = tuple(map(self._read_attempt, range(1, _last_attempt(files) + 1)))
        return JobState(attempts, self._read_result() if RESULT in files else None, _CANCEL in files)

    def progress(self, attempts: int) -> JobProgress | None:
        """The latest that any of so many attempts reported."""
        for number in range(attempts, 0, -1):
            try:
                if progress := self._store.read(f"{self._prefix}progress-{number}.json", JobProgress):
                    return progress
            except DamagedError:
                self.met_damage = True
        return None

    def summary(self) -> "Summary":
        state = self.state()
        return self, state, self.progress(len(state.attempts))

    def report(self, name: str) -> bytes | None:
        return self._store.keys.get(f"{self._prefix}report/{name}")

    def cancel(self) -> None:
        if (result := self.state().result) and result.status != "cancelled":
            raise ConflictError(f"The job {self.id} has already {result.status}.")
        self._store.keys.put(self._prefix + _CANCEL, b"", urgent=True)
        self.finish_if_over()

    def finish_if_over(self) -> JobState:
        """Record the result of a job that nobody runs and that needs no further attempt."""
        if (state := self.state()).status != "queued":
            return state
        failures = [attempt for attempt in state.attempts if attempt.ended in (None, "crashed")]
        if state.attempts and self._published():
            self.finish("succeeded")
        elif state.cancel_requested:
            self.finish("cancelled")
        elif len(failures) >= MAX_ATTEMPTS:
            last = failures[-1].error or "Its worker was killed, or lost the store."
            self.finish("failed", f"Gave up after {len(failures)} attempts. The last: {last}")
        else:
            return state
        return self.state()

    def finish(self, status: FinalStatus, error: str | None = None) -> None:
        """The first result stands. A job that published has succeeded, whatever happened afterwards."""
        if plugin_id := self._published():
            status, error = "succeeded", None
        result = JobResult(status=status, at=now(), error=error, plugin_id=plugin_id)
        self._store.claim(self._prefix + RESULT, result, urgent=True)
        self.close()

    def close(self) -> None:
        """Remove what only an unfinished job needs."""
        for folder in ("inputs/", "checkpoints/"):
            self._store.remove(self._prefix + folder)
        self._store.keys.delete(OPEN_JOBS + self.id)
        self._store.announce(TOPIC)

    # The rest is for the worker that runs the job.

    def start(self, *, lease_s: float) -> JobAttempt | None:
        """Claim the next attempt. None if the job needs none, or another worker was quicker."""
        if (state := self.finish_if_over()).status != "queued":
            return None
        attempt = JobAttempt(
            number=len(state.attempts) + 1, started_at=now(), host=this_worker(), lease_s=lease_s
        )
        return attempt if self._store.claim(self._attempt_key(attempt.number), attempt) else None

    def wanted(self, attempt: JobAttempt) -> bool:
        """Whether an attempt should go on: not if the job is over, or another worker has taken it."""
        files = self._files()
        return SPEC in files and not files & {_CANCEL, RESULT} and _last_attempt(files) <= attempt.number

    def renew(self, attempt: JobAttempt) -> None:
        self._store.write(self._attempt_key(attempt.number), attempt.model_copy(update={"renewed_at": now()}))

    def end(self, attempt: JobAttempt, how: EarlyEnd, error: str | None = None) -> None:
        """Give up the lease, so that the next attempt need not wait for it to run out."""
        ended = attempt.model_copy(update={"ended": how, "error": error})
        self._store.write(self._attempt_key(attempt.number), ended, urgent=True)
        self.finish_if_over()
        self._store.announce(TOPIC)

    def fetch_inputs(self, folder: Path) -> None:
        for entry in self._store.keys.list(f"{self._prefix}inputs/"):
            self._store.keys.fetch_to(entry.key, folder / Path(entry.key).name)

    def fetch_checkpoint(self, path: Path) -> bool:
        """That of the latest attempt that saved one. False if none did."""
        return any(self._store.keys.fetch_to(key, path) for _, key in reversed(self._checkpoints()))

    def save_checkpoint(self, attempt: JobAttempt, path: Path) -> None:
        """Each attempt has its own key, since a worker that was thought dead may still write one."""
        self._store.keys.put(f"{self._prefix}checkpoints/{attempt.number}.zip", path)
        for number, key in self._checkpoints():
            if number < attempt.number:
                self._store.keys.delete(key)

    def save_progress(self, attempt: JobAttempt, progress: JobProgress) -> None:
        self._store.write(f"{self._prefix}progress-{attempt.number}.json", progress)

    def save_report(self, path: Path) -> None:
        self._store.keys.put(f"{self._prefix}report/{path.name}", path)

    def publish(self, plugin: bytes) -> None:
        assert self.spec.name is not None
        self._registry.publish(self.spec.name, plugin, note=self.spec.note, job_id=self.id)

    def _files(self) -> set[str]:
        return {entry.key.removeprefix(self._prefix) for entry in self._store.keys.list(self._prefix)}

    def _checkpoints(self) -> list[tuple[int, str]]:
        """Each one's attempt and key, oldest first."""
        entries = self._store.keys.list(f"{self._prefix}checkpoints/")
        found = (re.fullmatch(r".*/checkpoints/([0-9]+)\.zip", entry.key) for entry in entries)
        return sorted((int(match[1]), match[0]) for match in found if match)

    def _read_attempt(self, number: int) -> JobAttempt:
        """One that is missing or damaged counts as a crash, so that the job can go on."""
        key = self._attempt_key(number)
        try:
            attempt, error = self._store.read(key, JobAttempt), f"The store's file {key} is missing."
        except DamagedError as damage:
            attempt, error = None, str(damage)
        self.met_damage |= attempt is None
        return attempt or JobAttempt(
            number=number, started_at=self.spec.created_at, host="", lease_s=0, ended="crashed", error=error
        )

    def _read_result(self) -> JobResult | None:
        """A job whose result is damaged has still finished, so it is listed and can be deleted."""
        try:
            return self._store.read(self._prefix + RESULT, JobResult)
        except DamagedError as damage:
            self.met_damage, plugin_id = True, self._published()
            status: FinalStatus = "succeeded" if plugin_id else "failed"
            return JobResult(status=status, at=self.spec.created_at, error=str(damage), plugin_id=plugin_id)

    def _published(self) -> str | None:
        with suppress(DamagedError):  # the job could not publish under a damaged name either
            if (name := self.spec.name) and (version := self._registry.read(name).made_by(self.id)):
                return f"{name}@{version.number}"
        return None

    def _attempt_key(self, number: int) -> str:
        return f"{self._prefix}attempt-{number}.json"


Summary = tuple[Job, JobState, JobProgress | None]


def _last_attempt(files: set[str]) -> int:
    found = (re.fullmatch(r"attempt-([0-9]{1,6})\.json", name) for name in files)
    return max((int(match[1]) for match in found if match), default=0)
