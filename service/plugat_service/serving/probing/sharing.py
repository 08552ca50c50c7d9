"""Sharing what each replica sees, through a Redis stream.

Each replica decides from its own memory, and a thread copies sightings between them. So a request never
waits for Redis, and while Redis is away each replica goes on with what it has seen itself.
"""

import hashlib
import logging
import secrets
import struct
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from plugat.near_copies import HASH_BYTES
from plugat_service.config import Protection
from plugat_service.logs import log
from plugat_service.serving.probing.detector import ProbingDetector
from plugat_service.serving.probing.memory import MAX_LINES, MAX_PIECES, Outcome, Sighting
from plugat_service.threads import repeating

_EXCHANGE_EVERY_S = 0.05
_RETRY_AFTER_S = 1
_MAX_UNSENT = 5000  # sightings. Past it, the oldest are never shared.
_MESSAGE_BYTES = 16 * 1024
_MAX_MESSAGES = 2000  # in the stream, which therefore stays under about 40 MB
_READ_AT_ONCE = 100  # messages
# The fields of a Sighting, and the lengths of its pieces and lines, which follow.
_HEAD = struct.Struct("<dBQQQ?IHH")


@contextmanager
def open_detector(
    protection: Protection, *, redis_url: str | None, admin_key: str, store_id: str
) -> Iterator[ProbingDetector]:
    """A service's detector. With Redis, it also knows what the other replicas of that store have seen."""
    if redis_url is None:
        detector = ProbingDetector(minutes=protection.probing_minutes, megabytes=protection.probing_mb)
        with repeating(lambda: detector.remember([], time.time()), every_s=10):  # hashes expire when idle too
            yield detector
        return
    # Every replica has the admin key, and Redis does not. The derivation is slow, to hinder guessing it.
    key = hashlib.pbkdf2_hmac("sha256", admin_key.encode(), f"probing {store_id}".encode(), 100_000)
    redis = Redis.from_url(redis_url, socket_timeout=2, socket_connect_timeout=2, retry=Retry(NoBackoff(), 0))
    # Replicas with different admin keys make different hashes, so they get different streams.
    stream = _Stream(redis, f"plugat:probing:{hashlib.sha256(key).hexdigest()[:16]}", protection, key)
    with redis, repeating(stream.exchange, every_s=_EXCHANGE_EVERY_S):
        yield stream.detector


class _Stream:
    def __init__(self, redis: Redis, name: str, protection: Protection, key: bytes) -> None:
        self._redis, self._name, self._keep_ms = redis, name, int(60_000 * protection.probing_minutes)
        self._replica = secrets.token_bytes(8)
        self._unsent: deque[Sighting] = deque(maxlen=_MAX_UNSENT)
        self._last_read = b"0"  # so a new replica starts with all that the stream still has
        self._retry_at = 0.0
        self.detector = ProbingDetector(
            minutes=protection.probing_minutes,
            megabytes=protection.probing_mb,
            key=key,
            on_sighting=self._unsent.append,
        )

    def exchange(self) -> None:
        self.detector.remember([], time.time())
        if time.monotonic() < self._retry_at:
            return
        try:
            self._send()
            self._receive()
        except RedisError as error:
            if not self._retry_at:
                log("probing is not shared", level=logging.WARNING, cause=type(error).__name__)
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
        else:
            if self._retry_at:
                log("probing is shared again")
            self._retry_at = 0

    def _send(self) -> None:
        if not self._unsent:
            return
        self._redis.ping()  # so that the sightings stay here while Redis is away
        messages = [bytearray()]
        for _ in range(len(self._unsent)):
            if len(messages[-1]) > _MESSAGE_BYTES:
                messages.append(bytearray())
            messages[-1] += _pack(self._unsent.popleft())
        with self._redis.pipeline(transaction=False) as pipeline:
            for message in messages:
                pipeline.xadd(self._name, {self._replica: bytes(message)}, maxlen=_MAX_MESSAGES)
            pipeline.xtrim(self._name, minid=int(1000 * time.time()) - self._keep_ms, approximate=False)
            pipeline.pexpire(self._name, self._keep_ms)
            pipeline.execute()

    def _receive(self) -> None:
        messages: Any = self._redis.xrange(self._name, min=b"(" + self._last_read, count=_READ_AT_ONCE)
        for self._last_read, fields in messages:
            for replica, message in fields.items():
                if replica != self._replica:
                    self.detector.remember(_unpack(message), time.time())


def _pack(seen: Sighting) -> bytes:
    fields = (seen.time, seen.outcome, seen.text, seen.sender, seen.conversation, seen.in_chain, seen.size)
    return _HEAD.pack(*fields, len(seen.pieces), len(seen.lines)) + seen.pieces + seen.lines


def _unpack(message: bytes) -> Iterator[Sighting]:
    """The sightings of a message, up to the first that is malformed."""
    at, now = 0, time.time()
    with suppress(struct.error, ValueError):
        while at < len(message):
            when, outcome, text, sender, conversation, in_chain, size, *lengths = _HEAD.unpack_from(
                message, at
            )
            pieces, lines = struct.unpack_from("{}s{}s".format(*lengths), message, at + _HEAD.size)
            if len(pieces) not in (0, 4 * min(size, MAX_PIECES)) or len(lines) > HASH_BYTES * MAX_LINES:
                return
            at += _HEAD.size + sum(lengths)
            when = min(now, when)  # a time in the future would never expire
            yield Sighting(when, Outcome(outcome), text, sender, conversation, in_chain, size, pieces, lines)
