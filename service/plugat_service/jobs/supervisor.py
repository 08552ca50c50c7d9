"""Runs attempts at jobs, each in a child process. It is the same inside `serve` and in a worker.

An outage of the store does not stop an attempt. The work goes on in a local folder, and its result is
stored when the store is back.
"""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from pydantic import TypeAdapter

from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import DISK_FULL, StoreError, is_disk_full
from plugat_service.jobs.job import Job, this_worker
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.records import JobAttempt, JobProgress
from plugat_service.jobs.workspace import REPORTS, Assignment, Ending, Workspace
from plugat_service.logs import log
from plugat_service.storage.store import Store
from plugat_service.threads import repeating

Result = TypeVar("Result")

# -P: a module in the working folder must not stand in for a library.
COMMAND = (sys.executable, "-P", "-m", "plugat_service.jobs.process")
_INTERRUPTED = Ending("interrupted")


class Supervisor:
    def __init__(self, store: Store, source: ModelSource, config: WorkerConfig) -> None:
        self._store, self._source, self._config = store, source, config
        self.stopping = threading.Event()  # once set, the job is handed back at no cost to its attempts

    def start(self, job: Job, *, workers: Callable[[], set[str]] = set) -> JobAttempt | None:
        """Claim the job's next attempt, if it needs one and this worker has not declined it before.

        `workers` names all that could run it. When every one of them has declined, the job fails.
        """
        if self.stopping.is_set():
            return None
        if this_worker() in (declined := (state := job.state()).declined):
            if state.status == "queued" and workers() <= declined.keys():
                job.finish("failed", declined[this_worker()])
            return None
        try:
            return job.start(lease_s=self._config.job_lease_s)
        except StoreError as error:
            if not is_disk_full(error):
                raise
            job.finish("failed", DISK_FULL)
            return None

    def run(self, job: Job, attempt: JobAttempt) -> None:
        _Run(job, attempt, self._source, self._config, self.stopping).to_its_end(self._store)

    @contextmanager
    def running_jobs(self, jobs: Jobs, *, base: str) -> Iterator[None]:
        """Run the store's jobs for this base model in the background, one at a time, oldest first."""

        def run_next_job() -> None:
            for job in jobs.waiting(base=base):
                if attempt := self.start(job):
                    self.run(job, attempt)
                    return

        with repeating(run_next_job, every_s=self._config.beat_s, stop=self.stopping):
            yield


@dataclass
class _Run:
    """One attempt at a job."""

    job: Job
    attempt: JobAttempt
    source: ModelSource
    config: WorkerConfig
    stopping: threading.Event
    must_end: Ending | None = None  # set when the lease is lost
    stored_progress: bytes = b""

    def to_its_end(self, store: Store) -> None:
        # In a thread of its own, so that a long upload cannot let the lease run out.
        with repeating(self._renew_lease, every_s=self.config.beat_s):
            try:
                with store.scratch() as folder:
                    workspace = Workspace(folder)
                    self._until_stored(lambda: self._prepare(workspace))
                    ending = self._run_process(workspace)
                    if ending.how == "succeeded":
                        ending = self._until_stored(lambda: self._store_products(workspace))
            except Exception as error:
                ending = _INTERRUPTED if self.stopping.is_set() else Ending.of(error)
                if ending.how == "crashed":
                    log("job crashed", level=logging.ERROR, error=error, job_id=self.job.id)
        self._until_stored(lambda: self._record(ending))
        log("job ended", job_id=self.job.id, attempt=self.attempt.number, how=ending.how)

    def _until_stored(self, step: Callable[[], Result]) -> Result:
        """Try again while the store is down, unless this worker is stopping."""
        while True:
            try:
                return step()
            except StoreError as error:
                if is_disk_full(error) or self.stopping.wait(self.config.beat_s):
                    raise

    def _renew_lease(self) -> None:
        try:
            if self.job.wanted(self.attempt):
                self.job.renew(self.attempt)
            else:
                self.must_end = _INTERRUPTED
        except StoreError as error:
            if not is_disk_full(error):
                raise
            self.must_end = Ending.of(error)

    def _prepare(self, workspace: Workspace) -> None:
        job = self.job
        for folder in (workspace.inputs, workspace.work):
            shutil.rmtree(folder, ignore_errors=True)  # what an outage left half fetched
            folder.mkdir()
        workspace.checkpoint.unlink(missing_ok=True)
        job.fetch_inputs(workspace.inputs)
        if progress := job.progress(self.attempt.number - 1):
            workspace.progress.write_bytes(content := progress.model_dump_json().encode())
            self.stored_progress = content
        if job.fetch_checkpoint(workspace.checkpoint):
            try:
                with zipfile.ZipFile(workspace.checkpoint) as archive:
                    archive.extractall(workspace.work)
            except zipfile.BadZipFile:
                log(
                    "the checkpoint is damaged, so the job starts again", level=logging.WARNING, job_id=job.id
                )
                shutil.rmtree(workspace.work)
                workspace.work.mkdir()
            workspace.checkpoint.unlink()

    def _run_process(self, workspace: Workspace) -> Ending:
        job, number = self.job, self.attempt.number
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        assignment = Assignment(job.id, number, job.spec, workspace, self.source, self.config, writing)
        with (
            os.fdopen(reading, "rb", buffering=0) as replies,
            os.fdopen(writing, "wb"),
            # Its own process group: Ctrl-C is for the supervisor, and a kill takes the job's helpers too.
            subprocess.Popen(
                COMMAND, stdin=subprocess.PIPE, bufsize=0, process_group=0, pass_fds=[writing]
            ) as child,
        ):
            log("job started", job_id=job.id, attempt=number, pid=child.pid)
            try:
                assert child.stdin is not None
                with suppress(BrokenPipeError):
                    child.stdin.write(pickle.dumps(assignment))
                while child.poll() is None:
                    if ending := _INTERRUPTED if self.stopping.is_set() else self.must_end:
                        return ending
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(self.config.beat_s)
                    self._forward(workspace)
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
            if reply := replies.read():
                return TypeAdapter(Ending).validate_json(reply)
            return _INTERRUPTED if self.stopping.is_set() else Ending("crashed", _cause(child.returncode))

    def _forward(self, workspace: Workspace) -> None:
        """Store the process's latest progress and checkpoint. In an outage they wait for the next call."""
        workspace.root.touch()  # or after a quiet day it would be tidied away
        progress = workspace.progress.read_bytes() if workspace.progress.exists() else b""
        try:
            if progress != self.stored_progress:
                self.job.save_progress(self.attempt, JobProgress.model_validate_json(progress))
                self.stored_progress = progress
            if workspace.checkpoint.exists():
                self.job.save_checkpoint(self.attempt, workspace.checkpoint)
                workspace.checkpoint.unlink()
        except StoreError as error:
            if is_disk_full(error):
                raise

    def _store_products(self, workspace: Workspace) -> Ending:
        if not self.job.wanted(self.attempt):
            return _INTERRUPTED
        if self.job.spec.kind != "evaluate":
            if workspace.must_pass_report.exists():  # first, since a job that has published has succeeded
                self.job.save_report(workspace.must_pass_report)
            self.job.publish(workspace.plugin.read_bytes())
        else:
            for name in REPORTS.values():
                self.job.save_report(workspace.work / name)
        self.job.finish("succeeded")
        return Ending("succeeded")

    def _record(self, ending: Ending) -> None:
        state = self.job.state()
        if state.result or len(state.attempts) != self.attempt.number:
            return  # it is over, deleted, or another worker's
        if ending.how == "succeeded" or ending.how == "failed":
            self.job.finish(ending.how, ending.error)
        else:
            self.job.end(self.attempt, ending.how, ending.error)


def _cause(code: int) -> str:
    if code == -signal.SIGKILL:
        return "Its process was killed (SIGKILL), which usually means that memory ran out."
    if code < 0:
        return f"Its process died of signal {-code} ({signal.strsignal(-code)})."
    return f"Its process exited with code {code}."
