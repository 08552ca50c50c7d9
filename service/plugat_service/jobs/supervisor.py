"""Runs attempts at jobs, each in a child process. It is the same inside `serve` and in a worker."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter

from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.jobs.process import Assignment
from plugat_service.jobs.records import Attempt, Job, Jobs
from plugat_service.logs import log
from plugat_service.storage.store import Store
from plugat_service.threads import repeating

# -P: a module in the working folder must not stand in for a library.
_COMMAND = (sys.executable, "-P", "-m", "plugat_service.jobs.process")


class Supervisor:
    def __init__(
        self,
        store: Store,
        source: ModelSource,
        running: WorkerConfig,
        *,
        alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._source, self._running, self._alive = store, source, running, alive
        self.stopping = threading.Event()  # once set, the job is handed back at no cost to its attempts

    def run(self, job: Job) -> None:
        """Make one attempt, if the job needs one."""
        if self.stopping.is_set() or (attempt := job.start(lease_s=self._running.job_lease_s)) is None:
            return
        assignment = Assignment(self._store.root, job.id, attempt, self._source, self._running)
        # Its own process group: Ctrl-C is for the supervisor, and a kill takes the job's helpers too.
        with subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, bufsize=0, process_group=0) as child:
            log("job started", job_id=job.id, attempt=attempt.number, pid=child.pid)
            try:
                assert child.stdin is not None
                with suppress(BrokenPipeError):
                    child.stdin.write(TypeAdapter(Assignment).dump_json(assignment) + b"\n")
                self._watch(job, attempt, child)
            finally:
                if stopped := child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if job.outcome():
            job.tidy()  # the child may have been stopped before it could
        elif job.folder.exists() and not job.attempts()[attempt.number - 1].ended:
            if self.stopping.is_set() or (stopped and job.cancel_requested()):
                job.end(attempt, "interrupted")
            else:
                job.end(attempt, "crashed", _cause(child.returncode))
        log("job ended", job_id=job.id, attempt=attempt.number, status=job.status())

    @contextmanager
    def taking_turns(self, jobs: Jobs) -> Iterator[None]:
        """Run the store's jobs in the background, one at a time, oldest first."""

        def run_next_job() -> None:
            if job := next(jobs.due(), None):
                self.run(job)

        with repeating(run_next_job, every_s=self._running.beat_s, stop=self.stopping):
            yield

    def _watch(self, job: Job, attempt: Attempt, child: "subprocess.Popen[bytes]") -> None:
        while not self.stopping.is_set() and job.wanted(attempt.number):
            job.renew(attempt)
            self._alive()
            with suppress(subprocess.TimeoutExpired):
                child.wait(self._running.beat_s)
                return


def _cause(code: int) -> str:
    if code == -signal.SIGKILL:
        return "Its process was killed (SIGKILL), which usually means that memory ran out."
    if code < 0:
        return f"Its process died of signal {-code} ({signal.strsignal(-code)})."
    return f"Its process exited with code {code}."
