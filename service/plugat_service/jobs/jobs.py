"""All the jobs in a store: adding, listing and deleting them, and finding those that need a worker."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from plugat_service.errors import ConflictError, DamagedError, NotFoundError, StoreError
from plugat_service.jobs.job import OPEN_JOBS, RESULT, SPEC, TOPIC, Job, Summary
from plugat_service.jobs.records import JobSpec
from plugat_service.storage.registry import Registry
from plugat_service.storage.revisions import Version
from plugat_service.storage.store import ID, Store, Watch, new_id, now

_ALL_JOBS = "all-jobs/"  # an empty key TIME-ID for each job, so that one listing puts them in order
_NEVER = datetime.max.replace(tzinfo=UTC)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class _KeyUse(BaseModel):
    """The job that took an Idempotency-Key. With its spec, any process can finish adding that job."""

    job_id: str
    spec: JobSpec | None = None


@dataclass
class _OpenJobs:
    ids: list[str] = field(default_factory=list)  # oldest first
    # When each is worth reading again. This is forgotten whenever the list is read again.
    next_look: dict[str, datetime] = field(default_factory=dict)


class Jobs:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store, self._registry = store, registry
        self._open, self._open_watch = _OpenJobs(), Watch(store, TOPIC, self._list_open)
        self._all_watch = Watch(store, TOPIC, self._list_all)
        self._finished: dict[str, Summary] = {}  # these no longer change
        self._outage_at = _LONG_AGO

    def get(self, job_id: str) -> Job:
        spec = self._store.read(f"jobs/{job_id}/{SPEC}", JobSpec) if re.fullmatch(ID, job_id) else None
        if spec is None:
            raise NotFoundError(f"There is no job {job_id}.")
        return Job(self._store, self._registry, job_id, spec)

    def spec_of(self, name: str, version: Version) -> JobSpec | None:
        """What a version was trained on. The version keeps this record when its job is deleted."""
        if version.job_id is None:
            return None
        with suppress(NotFoundError):
            return self.get(version.job_id).spec
        return self._store.read(_kept_spec_key(name, version.job_id), JobSpec)

    def add(self, spec: JobSpec, inputs: Path) -> Job:
        """`inputs` is a folder of the job's files. If its key has a job already, that one is returned."""
        job_id = new_id()
        for path in inputs.iterdir():
            self._store.keys.put(f"jobs/{job_id}/inputs/{path.name}", path)
        use = _KeyUse(job_id=job_id, spec=spec)
        while spec.key and not self._store.claim(f"idempotency/{spec.key}", use):
            if earlier := self.by_key(spec.key):
                self._store.remove(f"jobs/{job_id}/")
                return earlier
        return self._open_job(job_id, spec)

    def by_key(self, key: str) -> Job | None:
        if (use := self._store.read(f"idempotency/{key}", _KeyUse)) is None:
            return None
        with suppress(NotFoundError):
            return self.get(use.job_id)
        if use.spec and self._store.keys.list(f"jobs/{use.job_id}/inputs/"):
            return self._open_job(use.job_id, use.spec)  # the request that took the key has not got this far
        self._store.keys.delete(f"idempotency/{key}")  # its job is gone
        return None

    def delete(self, job_id: str) -> None:
        try:
            job = self.get(job_id)
        except DamagedError:  # such a job can only be deleted
            keys = [key for key, listed in self._list_all().items() if listed == job_id]
        else:
            if (result := job.state().result) is None:
                raise ConflictError(f"The job {job_id} has not finished. Cancel it first.")
            if job.spec.name and result.plugin_id:
                self._store.write(_kept_spec_key(job.spec.name, job_id), job.spec)
            keys = [_list_key(job), *([f"idempotency/{job.spec.key}"] if job.spec.key else [])]
        for key in (*keys, OPEN_JOBS + job_id, f"jobs/{job_id}/{SPEC}"):
            self._store.keys.delete(key)
        self._store.remove(f"jobs/{job_id}/")
        self._store.announce(TOPIC)

    def ids(self) -> list[str]:
        """Newest first."""
        return list(reversed(self._all_watch.poll().values()))

    def summary(self, job_id: str) -> Summary | None:
        """For a list of jobs: it has no loss curve, and a finished job that is sound is read only once."""
        if (summary := self._finished.get(job_id)) is None:
            try:
                job, state, progress = self.get(job_id).summary()
            except (NotFoundError, DamagedError):  # asked for by its id, a damaged one says so
                return None
            summary = job, state, progress and progress.model_copy(update={"losses": []})
            if state.result and not job.met_damage:
                self._finished[job_id] = summary
        return summary

    @property
    def open_ids(self) -> list[str]:
        """The jobs that were queued or running at the last `refresh`, oldest first."""
        return self._open.ids

    def refresh(self) -> None:
        """When nothing has changed, this is one request to the store."""
        try:
            self._open = self._open_watch.poll()
        except StoreError:
            self._outage_at = now()
            raise

    def waiting(self, *, skip: Container[str] = (), base: str | None = None) -> Iterator[Job]:
        """The open jobs that need a worker, oldest first. With `base`, only those for that base model."""
        known = self._open
        for job_id in known.ids:
            if job_id in skip or known.next_look.get(job_id, _LONG_AGO) > now():
                continue
            try:
                job = self.get(job_id)
            except (NotFoundError, DamagedError):
                known.next_look[job_id] = _NEVER
                continue
            next_look = self._next_look(job) if base in (None, job.spec.fingerprint) else _NEVER
            if next_look > now():
                known.next_look[job_id] = next_look
            else:
                yield job

    def tidy(self, *, keep_days: float | None) -> None:
        """Delete the jobs that finished over `keep_days` ago, and repair what killed processes left."""
        opened, listed = set(self._list_open().ids), set(self._list_all().values())
        jobs = self._store.sweep("jobs/", described_by=SPEC)
        oldest_kept = _LONG_AGO if keep_days is None else now() - timedelta(days=keep_days)
        for job_id, files in jobs.items():
            with suppress(NotFoundError, DamagedError):
                if RESULT in files and files[RESULT].written_at < oldest_kept:
                    self.delete(job_id)
                elif job_id not in listed or (RESULT not in files and job_id not in opened):
                    self._index(self.get(job_id))
                elif RESULT in files and any(name.startswith(("inputs/", "checkpoints/")) for name in files):
                    self.get(job_id).close()
        self._store.remove_abandoned(OPEN_JOBS, but={OPEN_JOBS + job_id for job_id in jobs})

    def _next_look(self, job: Job) -> datetime:
        """A time in the past if the job needs a worker now."""
        state = job.state()
        if state.result:
            job.close()  # whoever finished it has not yet done so
            return _NEVER
        if state.leased_until:
            # No worker could renew its lease during an outage of the store, so each gets time to do so.
            grace = timedelta(seconds=state.attempts[-1].lease_s)
            if (expiry := max(state.leased_until, self._outage_at + grace)) > now():
                return expiry
        return _LONG_AGO if job.finish_if_over().status == "queued" else now() + timedelta(seconds=1)

    def _open_job(self, job_id: str, spec: JobSpec) -> Job:
        self._index(job := Job(self._store, self._registry, job_id, spec))
        self._store.claim(f"jobs/{job_id}/{SPEC}", spec)
        with suppress(StoreError):  # the job exists, and would be found within a minute anyway
            self._store.announce(TOPIC)
            self.refresh()
        return job

    def _index(self, job: Job) -> None:
        for key in (OPEN_JOBS + job.id, _list_key(job)):
            self._store.keys.put(key, b"")

    def _list_open(self) -> _OpenJobs:
        return _OpenJobs([entry.key.removeprefix(OPEN_JOBS) for entry in self._store.keys.list(OPEN_JOBS)])

    def _list_all(self) -> dict[str, str]:
        """Each job's id by its key in the index, oldest first."""
        ids = {entry.key: entry.key.rpartition("-")[2] for entry in self._store.keys.list(_ALL_JOBS)}
        for deleted in self._finished.copy().keys() - ids.values():
            self._finished.pop(deleted, None)
        return ids


def _kept_spec_key(name: str, job_id: str) -> str:
    return f"plugins/{name}/jobs/{job_id}.json"


def _list_key(job: Job) -> str:
    return f"{_ALL_JOBS}{job.spec.created_at:%Y%m%dT%H%M%S%f}-{job.id}"
