"""The RQ queue that hands job ids to workers.

A queued id is only a ticket. Leases, attempts and results are in the store, so a lost ticket is sent
again, a second one is ignored, and a running job does not notice when Redis is away. That leaves nothing
for RQ's own worker to do, and it would run any function that Redis names, so it is not used.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import rq
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.exceptions import DequeueTimeout

from plugat.errors import InputError
from plugat_service.jobs.records import Jobs
from plugat_service.logs import log
from plugat_service.storage.store import Store
from plugat_service.threads import repeating


class Tickets:
    def __init__(self, url: str, store: Store, jobs: Jobs) -> None:
        try:
            redis = Redis.from_url(
                url, socket_timeout=3, socket_connect_timeout=2, retry=Retry(NoBackoff(), 0)
            )
        except ValueError:  # not shown, since the URL may hold a password
            raise InputError("The Redis URL must look like redis://:PASSWORD@HOST:6379/0.") from None
        # Named for the store, so that several deployments can share one Redis.
        self._queue = rq.Queue(f"plugat-{store.id}", connection=redis, serializer="json")
        self._jobs = jobs
        self.connected: bool | None = None

    @contextmanager
    def issuing(self, *, every_s: float) -> Iterator[None]:
        """Keep a ticket in Redis for each job that is due. Every API and every worker does this."""
        with repeating(self._issue, every_s=every_s):
            yield

    def take(self) -> str | None:
        """A job's id, or None if none came within a second. Raises RedisError."""
        queue = self._queue
        try:
            taken = rq.Queue.dequeue_any([queue], 1, connection=queue.connection, serializer="json")
        except DequeueTimeout:
            return None
        if taken is None:
            return None
        ticket, _ = taken
        queue.connection.delete(ticket.key, queue.intermediate_queue_key)
        return ticket.id

    def _issue(self) -> None:
        try:
            waiting = set(self._queue.get_job_ids())
            for job in self._jobs.due():
                if job.id not in waiting:
                    self._queue.enqueue("plugat.job", job_id=job.id)
        except RedisError as error:
            if self.connected is not False:
                log("redis unreachable", level=logging.WARNING, cause=type(error).__name__)
            self.connected = False
        else:
            if not self.connected:
                log("redis connected", queue=self._queue.name)
            self.connected = True
