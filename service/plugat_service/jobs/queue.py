"""The RQ queue that hands job ids to workers.

A queued id is only a ticket. Leases, attempts and results are in the store, so a lost ticket is sent
again, a second one is ignored, and a running job does not notice when Redis is away.
"""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import rq
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.exceptions import StopRequested
from rq.job import Job as Ticket

from plugat.errors import InputError
from plugat.source import ModelSource
from plugat_service.config import Running
from plugat_service.errors import NotFoundError
from plugat_service.jobs.records import Jobs
from plugat_service.jobs.supervisor import Supervisor
from plugat_service.logs import log, start_logging
from plugat_service.registry import Registry
from plugat_service.store import Store
from plugat_service.threads import limit_threads, repeating


def _queue(url: str, store: Store) -> rq.Queue:
    try:
        redis = Redis.from_url(url, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 0))
    except ValueError:  # not shown, since the URL may hold a password
        raise InputError("The Redis URL must look like redis://:PASSWORD@HOST:6379/0.") from None
    # Named for the store, so that several deployments can share one Redis.
    return rq.Queue(f"plugat-{store.id}", connection=redis, serializer="json")


class Dispatcher:
    """Keeps a ticket in Redis for each job that is due. Every API and every worker runs one."""

    def __init__(self, url: str, store: Store, jobs: Jobs) -> None:
        self._queue, self._jobs = _queue(url, store), jobs
        self.connected: bool | None = None

    def dispatch(self) -> None:
        try:
            waiting = set(self._queue.get_job_ids())
            for job in self._jobs.due():
                if job.id not in waiting:
                    self._queue.enqueue("plugat.job", job_id=job.id)  # no function: see _Worker.execute_job
        except RedisError as error:
            if self.connected is not False:
                log("redis unreachable", level=logging.WARNING, cause=type(error).__name__)
            self.connected = False
        else:
            if not self.connected:
                log("redis connected", queue=self._queue.name)
            self.connected = True

    @contextmanager
    def dispatching(self, running: Running) -> Iterator[None]:
        with repeating(self.dispatch, every_s=running.beat_s):
            yield


class _Worker(rq.SimpleWorker):
    """Takes only the id from a ticket. Stock RQ would run any function or callback that Redis names."""

    max_connection_wait_time = 2.0

    def __init__(
        self, queue: rq.Queue, jobs: Jobs, supervisor: Supervisor, alive: Callable[[], None]
    ) -> None:
        # An idle worker wakes 15 s before its TTL: here, every 5 s.
        super().__init__([queue], serializer="json", worker_ttl=20, maintenance_interval=0)
        self._jobs, self._supervisor, self._alive = jobs, supervisor, alive
        self._busy = False

    def execute_job(self, job: Ticket, queue: rq.Queue) -> None:
        self.connection.delete(job.key, queue.intermediate_queue_key)
        self._busy = True
        try:
            with suppress(NotFoundError):
                self._supervisor.run(self._jobs.get(job.id))
        except Exception as error:
            log("job could not be supervised", level=logging.ERROR, error=error, job_id=job.id)
        finally:
            self._busy = False
        if self._supervisor.stopping.is_set():
            raise StopRequested

    def run_maintenance_tasks(self) -> None:
        """RQ's own look after registries, which stay empty here."""
        self._alive()

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Stock RQ waits for the job to end, which can take hours. Ours goes on from its checkpoint."""
        self._supervisor.stopping.set()
        if not self._busy:
            raise StopRequested


def work(source: ModelSource, root: Path, url: str, running: Running, *, alive_file: Path | None) -> None:
    """Run jobs until SIGTERM or Ctrl-C, waiting out any absence of Redis."""
    start_logging()
    limit_threads(running.threads)
    store = Store(root)
    jobs = Jobs(store, Registry(store))
    alive: Callable[[], None] = alive_file.touch if alive_file else lambda: None
    supervisor = Supervisor(store, source, running, alive=alive)
    dispatcher = Dispatcher(url, store, jobs)
    log("worker started", store=store.root)
    with dispatcher.dispatching(running), suppress(StopRequested, KeyboardInterrupt):
        while not supervisor.stopping.is_set():
            for number in (signal.SIGINT, signal.SIGTERM):  # RQ takes these over while it is connected
                signal.signal(number, signal.default_int_handler)
            with suppress(RedisError):
                _Worker(_queue(url, store), jobs, supervisor, alive).work(logging_level="WARNING")
            if not supervisor.stopping.is_set():
                time.sleep(running.beat_s)
