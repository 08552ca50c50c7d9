"""`plugat worker`: an RQ worker that runs jobs until SIGTERM or Ctrl-C, and waits out any absence of Redis.

RQ hands out the jobs, and lists the workers and what they run. The job itself comes from the store and runs
under a Supervisor, which does not depend on Redis.
"""

import logging
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import rq
from redis import RedisError
from rq import worker_registration
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.suspension import is_suspended
from rq.worker import BaseWorker, WorkerStatus

from plugat.errors import InputError
from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import DamagedError, NotFoundError, StoreError
from plugat_service.jobs.job import Job
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.queue import TIMEOUT_S, JobQueue, QueueEntry
from plugat_service.jobs.records import JobAttempt
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log, start_logging
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store
from plugat_service.threads import limit_threads, repeating


def work(
    source: ModelSource, location: str, url: str, config: WorkerConfig, *, alive_file: Path | None
) -> None:
    start_logging()
    for name in ("rq.worker", "rq.registry"):
        logging.getLogger(name).addFilter(_is_unexpected)
    limit_threads(config.threads)
    store = Store(location)
    jobs = Jobs(store, Registry(store))
    queue, supervisor = JobQueue(url, store, jobs), Supervisor(store, source, config)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: supervisor.stopping.set())

    log("worker started", store=store.location)
    with (
        repeating(jobs.refresh, every_s=config.beat_s),
        repeating(store.tidy, every_s=3600),
        repeating(queue.follow_store, every_s=config.beat_s),
    ):
        while not supervisor.stopping.is_set():
            if queue.refusal:
                raise InputError(queue.refusal)
            with suppress(RedisError):
                _Worker(
                    queue, jobs, supervisor, config, alive_file.touch if alive_file else lambda: None
                ).work()
            supervisor.stopping.wait(config.beat_s)
    log("stopped")


def _is_unexpected(record: logging.LogRecord) -> bool:
    """RQ's other lines would repeat ours, and in an outage would come once a second."""
    error = record.exc_info[1] if record.exc_info else None
    return error is not None and not isinstance(error, RedisError)


class _Worker(BaseWorker):
    """`work` returns when the supervisor is stopping, and after most errors from Redis."""

    dequeue_timeout = 1  # so that a signal is noticed soon
    connection_timeout = TIMEOUT_S
    exponential_backoff_factor = 1  # try Redis again each second

    def __init__(
        self,
        queue: JobQueue,
        jobs: Jobs,
        supervisor: Supervisor,
        config: WorkerConfig,
        alive: Callable[[], None],
    ) -> None:
        self._queue, self._jobs, self._supervisor, self._config = queue, jobs, supervisor, config
        self._alive = alive
        self._ttl_s = math.ceil(config.job_lease_s) + self.dequeue_timeout
        super().__init__(
            [queue.rq],
            connection=queue.redis,
            job_class=QueueEntry,
            serializer="json",
            maintenance_interval=5,
        )

    def _install_signal_handlers(self) -> None:
        """RQ's would wait for the job to end. Ours hand it back."""

    def subscribe(self) -> None:
        """A worker takes no commands from Redis. Jobs are cancelled through the store."""

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """RQ calls this before each wait for a job. If Redis was emptied, it registers the worker again."""
        if self._supervisor.stopping.is_set() or self._queue.refusal:
            raise StopRequested
        with self.connection.pipeline() as own:
            self._register(own)
            own.execute()
        self._alive()

    def execute_job(self, entry: rq.job.Job, queue: rq.Queue) -> None:
        if is_suspended(self.connection):  # RQ itself looks only after a job, and would run this one
            self._queue.enqueue(entry.id, at_front=True)
            return
        queue.intermediate_queue.remove(entry.id)
        try:
            job = self._jobs.get(entry.id)
            if attempt := self._supervisor.start(job, workers=self._workers):
                self._run(job, attempt)
            if (status := job.state().status) == "queued":
                # A job that this worker declines goes behind the others, and to another worker.
                self._queue.enqueue(job.id, at_front=attempt is not None)
                self._supervisor.stopping.wait(0 if attempt else self._config.beat_s)
            elif attempt and status == "succeeded":
                self.increment_successful_job_count()
            elif attempt and status == "failed":
                self.increment_failed_job_count()
            self._queue.update(job.id)
        except (NotFoundError, DamagedError):
            self._queue.update(entry.id)
        except StoreError:
            self._queue.enqueue(entry.id, at_front=True)
            self._supervisor.stopping.wait(self._config.beat_s)
        except RedisError:
            raise
        except Exception as error:
            log("worker could not run a job", level=logging.ERROR, error=error, job_id=entry.id)

    def _run(self, job: Job, attempt: JobAttempt) -> None:
        entry = self._queue.entry(job.id)
        execution = Execution(str(attempt.number), job.id, self.connection, worker_name=self.name)

        def show_running() -> None:
            """All of it is written each time, so that it comes back after Redis has lost it.

            RQ's own heartbeats only renew what is there.
            """
            self._alive()
            with suppress(RedisError), self.connection.pipeline() as pipeline:
                self._register(pipeline)
                pipeline.lrem(self._queue.rq.key, 0, job.id)
                entry.prepare_for_execution(self.name, pipeline)
                entry.save(pipeline)
                execution.save(self._ttl_s, pipeline)
                entry.started_job_registry.add_execution(execution, pipeline, self._ttl_s)
                pipeline.sadd(self.executions_key, execution.composite_key)
                pipeline.execute()

        self._state = WorkerStatus.BUSY
        try:
            with repeating(show_running, every_s=self._config.beat_s):
                self._supervisor.run(job, attempt)
        finally:
            self._state = WorkerStatus.IDLE
            with suppress(RedisError), self.connection.pipeline() as pipeline:
                execution.delete(entry, pipeline)
                pipeline.execute()

    def _register(self, pipeline: Any) -> None:
        super().heartbeat(self._ttl_s, pipeline)
        pipeline.hset(self.key, mapping=self.serialize() | {"state": self._state})
        pipeline.sadd(self._queue.rq.redis_queues_keys, self._queue.rq.key)
        worker_registration.register(self, pipeline)

    def _workers(self) -> set[str]:
        found: list[Any] = [
            self.connection.hmget(key, ["hostname", "pid"]) for key in self.all_keys(queue=self._queue.rq)
        ]
        return {b":".join(fields).decode() for fields in found if all(fields)}
