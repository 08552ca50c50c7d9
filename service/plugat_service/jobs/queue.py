"""The RQ queue that carries jobs to workers.

An entry in it is no more than a job's id. The store says what each job is and whether it needs a worker,
and every API and worker keeps the queue in line with the store. So losing Redis loses nothing.
"""

import logging
import time
from contextlib import suppress
from typing import Any

import rq
from redis import Redis, RedisError, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.exceptions import InvalidJobOperation
from rq.executions import Execution
from rq.job import JobStatus as EntryStatus
from rq.registry import BaseRegistry

from plugat.errors import InputError
from plugat_service.errors import DamagedError, NotFoundError, StoreError
from plugat_service.jobs.jobs import Jobs
from plugat_service.logs import log
from plugat_service.storage.store import RELOAD_S, Store

TIMEOUT_S = 3
_SHOWN_S = 7 * 24 * 3600  # how long RQ lists a finished job
# RQ then queues a dead worker's job again, and does not call it failed. The store limits the attempts.
_RETRIES = 1_000_000
_PLAIN_FIELDS = {b"status", b"origin", b"worker_name", b"created_at", b"enqueued_at", b"started_at"}


def needs_plugat_worker() -> None:
    """The function that every entry names. Only RQ's own worker would call it."""
    raise InputError("This job must be run by `plugat worker`, not by `rq worker`.")


class QueueEntry(rq.job.Job):
    """RQ would unpickle an entry's fields, and run the callbacks and webhooks that they name.

    This class reads only the plain fields, whichever serializer RQ gives it.
    """

    def restore(self, raw_data: Any) -> None:
        kept = {name: value for name, value in raw_data.items() if name in _PLAIN_FIELDS}
        data = self.serializer.dumps([f"{__name__}.{needs_plugat_worker.__name__}", None, [], {}])
        super().restore({**kept, b"data": data, b"retries_left": _RETRIES, b"timeout": -1})
        self.description = self.id  # RQ's worker logs it


class JobQueue:
    def __init__(self, url: str, store: Store, jobs: Jobs) -> None:
        """Raises InputError if Redis answers and cannot carry jobs. It is no error if Redis is down."""
        try:
            self.redis = Redis.from_url(
                url,
                socket_timeout=TIMEOUT_S,
                socket_connect_timeout=2,
                retry=Retry(NoBackoff(), 0),
                # After a failover the old primary is a replica, and refuses writes. This closes the
                # connection then, so that the next one goes to wherever the address now leads.
                retry_on_error=[exceptions.ReadOnlyError],
            )
        except ValueError:  # not shown, since the URL may hold a password
            raise InputError("The Redis URL must look like redis://:PASSWORD@HOST:6379/0.") from None
        # Named for the store, so that several deployments can share one Redis.
        self.rq = rq.Queue(f"plugat-{store.id}", self.redis, job_class=QueueEntry, serializer="json")
        self._jobs = jobs
        self._running_checked_at = time.monotonic()
        self.connected: bool | None = None
        self.refusal: str | None = None  # why this Redis can never carry jobs
        with suppress(RedisError):
            self._check_server()
        if self.refusal:
            raise InputError(self.refusal)

    def entry(self, job_id: str) -> rq.job.Job:
        """A new entry, which is not yet in Redis."""
        return self.rq.create_job(needs_plugat_worker, job_id=job_id, timeout=-1, retry=rq.Retry(_RETRIES))

    def enqueue(self, job_id: str, *, at_front: bool) -> None:
        with self.redis.pipeline() as pipeline:
            pipeline.multi()
            self._take_out(job_id, pipeline)
            self.rq.enqueue_job(self.entry(job_id), pipeline, at_front=at_front)
            pipeline.execute()

    def update(self, job_id: str) -> None:
        """If the job has finished or is gone, show it so."""
        try:
            if (result := self._jobs.get(job_id).state().result) is None:
                return
        except (NotFoundError, DamagedError):
            result = None
        entry = self.entry(job_id)
        with self.redis.pipeline() as pipeline:
            self._take_out(job_id, pipeline)
            if result:
                status, registry = self._finished_registries()[result.status]
                entry.ended_at = result.at
                entry.set_status(status, pipeline)
                entry.save(pipeline)
                entry.cleanup(_SHOWN_S, pipeline)
                registry.add(entry, _SHOWN_S, pipeline=pipeline)
            pipeline.execute()

    def forget(self, job_id: str) -> None:
        """For a job that was deleted. If Redis is down, the entry expires by itself."""
        with suppress(RedisError):
            self.update(job_id)

    def _take_out(self, job_id: str, pipeline: Any) -> None:
        with suppress(InvalidJobOperation):  # Redis has no such entry
            self.entry(job_id).delete(pipeline, remove_from_queue=False)
        # `delete` looks only where the entry's status says, and Redis may have lost that.
        self.rq.remove(job_id, pipeline)
        self.rq.intermediate_queue.remove(job_id)
        for _, registry in self._finished_registries().values():
            registry.remove(job_id, pipeline)
        started = self.rq.started_job_registry
        for started_id, execution_id in started.get_job_and_execution_ids(cleanup=False):
            if started_id == job_id:
                started.remove_execution(Execution(execution_id, job_id, self.redis), pipeline=pipeline)

    def _finished_registries(self) -> dict[str, tuple[EntryStatus, BaseRegistry]]:
        return {
            "succeeded": (EntryStatus.FINISHED, self.rq.finished_job_registry),
            "failed": (EntryStatus.FAILED, self.rq.failed_job_registry),
            "cancelled": (EntryStatus.CANCELED, self.rq.canceled_job_registry),
        }

    def follow_store(self) -> None:
        """Bring the queue in line with the store. Call it every beat."""
        try:
            self._check_server()
            with suppress(StoreError):  # it says nothing of Redis, and is logged where jobs are refreshed
                self._bring_in_line()
        except RedisError as error:
            if self.connected is not False:
                log("redis unreachable", level=logging.WARNING, cause=self.refusal or type(error).__name__)
            self.connected = False
        else:
            if not self.connected:
                log("redis connected", queue=self.rq.name)
            self.connected = True

    def _bring_in_line(self) -> None:
        waiting = set(self.rq.get_job_ids())
        started = set(self.rq.started_job_registry.get_job_ids(cleanup=False))
        running = started - set(self.rq.started_job_registry.get_expired_job_ids())
        if time.monotonic() - self._running_checked_at > RELOAD_S:
            # A worker may reach Redis and not the store, so now and then the leases are read as well.
            running, self._running_checked_at = set(), time.monotonic()
        for job in self._jobs.waiting(skip=waiting | running):
            self.enqueue(job.id, at_front=bool(job.state().attempts))
        for job_id in (waiting | started) - set(self._jobs.open_ids):
            self.update(job_id)

    def _check_server(self) -> None:
        """Try the command with which a worker takes a job, on empty lists. A replica refuses it too."""
        try:
            self.redis.blmove(f"{self.rq.key}:check", f"{self.rq.key}:check:moved", 0.01)  # type: ignore[arg-type]
        except exceptions.ResponseError as error:
            self.refusal = _lasting_cause(error)
            raise
        self.refusal = None


def _lasting_cause(error: exceptions.ResponseError) -> str | None:
    """None if waiting may help. Redis's own message is not shown, since it can quote the password."""
    if isinstance(
        error, exceptions.ClusterError | exceptions.ClusterCrossSlotError | exceptions.AskError
    ) or ("cluster" in str(error).lower()):
        return (
            "Redis is in cluster mode, and RQ needs all its keys on one node. Use a Redis without it. If one "
            "address serves every slot, database 0 with the variable RQ_KEY_PREFIX={rq} works too."
        )
    if "unknown command" in str(error):
        return "This Redis lacks a command that RQ needs, such as BLMOVE. Use Redis 6.2 or later, or Valkey."
    if isinstance(error, exceptions.NoPermissionError):
        return "The user in the Redis URL may not use RQ's keys or commands. Allow it rq:* and BLMOVE."
    return None
