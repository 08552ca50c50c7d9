"""A job's promises where they need an exact order of events, which real processes cannot give."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from plugat.progress import Progress
from plugat.source import ModelSource
from plugat_service.config import WorkerConfig
from plugat_service.errors import ConflictError, StoreError
from plugat_service.jobs.jobs import Jobs
from plugat_service.jobs.records import JobProgress
from plugat_service.jobs.reporting import ProgressWriter
from plugat_service.jobs.workspace import Assignment, Workspace
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store
from tests.service.jobs.stand_in import add_job


@pytest.fixture
def store(location):
    return Store(location)


@pytest.fixture
def jobs(store):
    return Jobs(store, Registry(store))


def at_once(action, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: action(), range(count)))


def waiting(jobs):
    jobs.refresh()
    return [job.id for job in jobs.waiting()]


def out_of_order(*_, **__):
    raise StoreError("down")


def test_of_many_workers_one_gets_an_attempt(jobs):
    job = add_job(jobs)

    assert len(list(filter(None, at_once(lambda: job.start(lease_s=60))))) == 1
    assert job.state().status == "running"


def test_an_attempt_that_was_given_up_for_dead_is_told_to_stop_and_spoils_no_checkpoint(jobs, tmp_path):
    job = add_job(jobs)
    first, second = job.start(lease_s=0), job.start(lease_s=60)
    for attempt in (second, first):
        (path := tmp_path / str(attempt.number)).write_text(f"from {attempt.number}")
        job.save_checkpoint(attempt, path)

    assert (job.wanted(first), job.wanted(second)) == (False, True)
    assert job.fetch_checkpoint(tmp_path / "latest")
    assert (tmp_path / "latest").read_text() == "from 2"


def test_a_job_killed_just_after_it_published_has_succeeded_even_if_cancelled(jobs, plugins):
    job = add_job(jobs)
    job.start(lease_s=0)
    job.publish(plugins[0].to_bytes())

    job.cancel()

    assert (job.state().status, job.state().result.plugin_id) == ("succeeded", "p@1")
    with pytest.raises(ConflictError, match="already succeeded"):
        job.cancel()


def test_only_crashes_and_silence_use_up_attempts(jobs):
    job = add_job(jobs)
    for how in ("interrupted", "declined") * 3:
        job.end(job.start(lease_s=60), how)
    job.start(lease_s=0)
    job.end(job.start(lease_s=60), "crashed", "first")
    assert job.state().status == "queued"

    job.end(job.start(lease_s=60), "crashed", "second")

    result = job.state().result
    assert (result.status, result.error) == ("failed", "Gave up after 3 attempts. The last: second")


def test_jobs_wait_oldest_first_and_only_while_nobody_holds_them(jobs):
    handed_back, running, finished, *rest = (add_job(jobs) for _ in range(6))
    attempt = handed_back.start(lease_s=60)
    running.start(lease_s=60)
    finished.cancel()
    assert waiting(jobs) == [job.id for job in rest]

    handed_back.end(attempt, "interrupted")

    assert waiting(jobs) == [job.id for job in (handed_back, *rest)]


def test_after_an_outage_a_worker_gets_time_to_renew_its_lease(jobs, store, monkeypatch):
    job = add_job(jobs)
    attempt = job.start(lease_s=60)
    expired = attempt.model_copy(update={"started_at": attempt.started_at.replace(year=2020)})
    store.write(f"jobs/{job.id}/attempt-1.json", expired)
    assert waiting(jobs) == [job.id]

    with monkeypatch.context() as patch, pytest.raises(StoreError):  # noqa: PT012
        patch.setattr(store.keys, "get", out_of_order)
        jobs.refresh()

    assert waiting(jobs) == []


def test_one_key_makes_one_job_until_that_is_deleted(jobs, store):
    [job_id] = {job.id for job in at_once(lambda: add_job(jobs, key="k"))}
    assert {entry.key.split("/")[1] for entry in store.keys.list("jobs/")} == {job_id}
    jobs.get(job_id).cancel()
    jobs.delete(job_id)

    assert add_job(jobs, key="k").id != job_id


def test_a_retry_completes_the_job_of_a_request_that_died_after_taking_its_key(jobs, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):  # noqa: PT012
        patch.setattr(jobs, "_open_job", out_of_order)
        add_job(jobs, key="k", note="first")

    job = add_job(jobs, key="k", note="retry")

    assert (job.spec.note, waiting(jobs)) == ("first", [job.id])


def test_only_finished_jobs_are_deleted_with_age_and_only_if_asked(jobs, store):
    queued, finished = add_job(jobs), add_job(jobs, key="k")
    finished.cancel()
    for index in ("open-jobs/", "all-jobs/"):  # which a replica of the first release does not keep
        store.remove(index)
    for days in (None, 1):
        jobs.tidy(keep_days=days)
        assert jobs.ids() == [finished.id, queued.id]

    jobs.tidy(keep_days=0)

    assert jobs.ids() == waiting(jobs) == [queued.id]
    assert store.keys.list(f"jobs/{finished.id}") == store.keys.list("idempotency/") == []


def test_a_training_that_resumes_goes_on_with_its_bar_and_its_curve(jobs, tmp_path):
    workspace = Workspace(tmp_path)
    assignment = Assignment("id", 1, add_job(jobs).spec, workspace, ModelSource("m"), WorkerConfig(), 0)

    for attempt in ("first", "second"):
        write = ProgressWriter(assignment)
        write(Progress("training", 0.25, loss=2.0))
        write(Progress(attempt, 0.5, loss=1.0))

    progress = JobProgress.model_validate_json(workspace.progress.read_bytes())
    assert (progress.fraction, progress.losses) == (0.75, [(0.25, 2), (0.5, 1), (0.625, 2), (0.75, 1)])
