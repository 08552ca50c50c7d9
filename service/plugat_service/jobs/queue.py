"""The RQ queue that carries jobs to workers.

An entry in it is no more than a job's id. The store says what each job is and whether it needs a worker,
and every API and worker keeps the queue in line with the store. So losing Redis loses nothing.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import rq
import rq.serializers
from redis import Redis, RedisError, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.job import JobStatus as EntryStatus
from rq.registry import BaseRegistry

from plugat.errors import InputError
from plugat_service.errors import DamagedError, NotFoundError, StoreError
from plugat_service.jobs.jobs import Jobs
from plugat_service.logs import log
from plugat_service.storage.store import RELOAD_S, Store
from plugat_service.threads import repeating

# In some places RQ reads with its default serializer whatever it was told, and that would unpickle.
rq.serializers.PickleSerializer = rq.serializers.JSONSerializer  # type: ignore[assignment]

TIMEOUT_S = 3
_SHOWN_S = 7 * 24 * 3600  # how long RQ lists a finished job
# RQ then queues a dead worker's job again, and does not call it failed. The store limits the attempts.
_RETRIES = 1_000_000
_FUNCTION = "plugat.job"  # RQ needs a function's name. There is no such function, and none is ever called.
_PLAIN_FIELDS = {b"status", b"origin", b"worker_name", b"created_at", b"enqueued_at", b"started_at"}


class QueueEntry(rq.job.Job):
    """RQ would run the function, callbacks and webhooks that Redis names. This class never reads them."""

    def restore(self, raw_data: Any) -> None:
        kept = {name: value for name, value in raw_data.items() if name in _PLAIN_FIELDS}
        data = self.serializer.dumps([_FUNCTION, None, [], {}])
        super().restore({**kept, b"data": data, b"retries_left": _RETRIES, b"timeout": -1})


class JobQueue:
    def __init__(self, url: str, store: Store, jobs: Jobs) -> None:
        """Raises InputError if Redis answers and cannot carry jobs. It is no error if Redis is down."""
        try:
            self.redis = Redis.from_url(
                url, socket_timeout=TIMEOUT_S, socket_connect_timeout=2, retry=Retry(NoBackoff(), 0)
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

    @contextmanager
    def kept_in_line(self, *, every_s: float) -> Iterator[None]:
        with repeating(self._follow_store, every_s=every_s):
            yield

    def entry(self, job_id: str) -> rq.job.Job:
        """A new entry, which is not yet in Redis."""
        return self.rq.create_job(_FUNCTION, job_id=job_id, timeout=-1, retry=rq.Retry(_RETRIES))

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
                pipeline.expire(entry.key, _SHOWN_S)
                BaseRegistry.add(registry, entry, _SHOWN_S, pipeline)
            pipeline.execute()

    def forget(self, job_id: str) -> None:
        """For a job that was deleted. If Redis is down, the entry expires by itself."""
        with suppress(RedisError):
            self.update(job_id)

    def _take_out(self, job_id: str, pipeline: Any) -> None:
        pipeline.delete(QueueEntry.key_for(job_id))
        for key in (self.rq.key, self.rq.intermediate_queue_key):
            pipeline.lrem(key, 0, job_id)
        for _, registry in self._finished_registries().values():
            pipeline.zrem(registry.key, job_id)
        for member, _ in self._started():
            if member.partition(":")[0] == job_id:
                pipeline.zrem(self.rq.started_job_registry.key, member)

    def _finished_registries(self) -> dict[str, tuple[EntryStatus, BaseRegistry]]:
        return {
            "succeeded": (EntryStatus.FINISHED, self.rq.finished_job_registry),
            "failed": (EntryStatus.FAILED, self.rq.failed_job_registry),
            "cancelled": (EntryStatus.CANCELED, self.rq.canceled_job_registry),
        }

    def _started(self) -> list[tuple[str, float]]:
        """RQ's running jobs, as `JOB:EXECUTION`, each with the time at which its worker counts as dead."""
        found: Any = self.redis.zrange(self.rq.started_job_registry.key, 0, -1, withscores=True)
        return [(member.decode(errors="replace"), expires) for member, expires in found]

    def _follow_store(self) -> None:
        try:
            if not self.connected:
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
        started = [(member.partition(":")[0], expires) for member, expires in self._started()]
        running = {job_id for job_id, expires in started if expires > time.time()}
        if time.monotonic() - self._running_checked_at > RELOAD_S:
            # A worker may reach Redis and not the store, so now and then the leases are read as well.
            running, self._running_checked_at = set(), time.monotonic()
        for job in self._jobs.waiting(skip=waiting | running):
            self.enqueue(job.id, at_front=bool(job.state().attempts))
        for job_id in {*waiting, *dict(started)} - set(self._jobs.open_ids):
            self.update(job_id)

    def _check_server(self) -> None:
        """Try the command with which a worker takes a job, on lists that are always empty."""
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
