"""Real servers, workers and Redis, killed, frozen and emptied in the middle of jobs."""

import os
import signal
import time
import zipfile

import psutil
import pytest

from plugat_service.config import WorkerConfig
from plugat_service.storage.store import open_keys
from tests.service.harness import QUICK, is_dead, ok, until

# For faults of Redis or of a process. The other tests, and test_job_records.py, do their writes on S3 too.
in_a_folder = pytest.mark.parametrize("location", ["folder"], indirect=True)


def checkpointed(fleet, job, holding="step"):
    keys, path = open_keys(fleet.store), fleet.folder / "checkpoint.zip"

    def names():
        path.unlink(missing_ok=True)
        if not keys.fetch_to(f"jobs/{job}/checkpoints/1.zip", path):
            return []
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()

    until(lambda: any(name.endswith(holding) for name in names()))


def assert_published_once(api, job, name="p", *, attempts):
    done = api.finished(job)
    assert (done["attempts"], done["plugin_id"], done["error"]) == (attempts, f"{name}@1", None)
    assert api.versions(name) == [1]
    assert api.answers(name) == f"{name}@1"


@in_a_folder
def test_a_real_training_resumes_when_its_worker_is_killed(fleet):
    fleet.real_training()
    fleet.redis()
    worker, api = fleet.worker("--job-checkpoint-s", 0.4), fleet.api()
    job = fleet.train(api, epochs=None, minutes=0.12)
    orphan = worker.logged("job started")["pid"]
    if psutil.LINUX:  # a worker itself holds no model, and no CUDA context
        assert not any("torch" in mapped.path for mapped in psutil.Process(worker.pid).memory_maps())
    checkpointed(fleet, job, ".safetensors")

    worker.kill()
    fleet.worker("--job-checkpoint-s", 60)

    fleet.resumed(job)
    assert is_dead(orphan)
    assert_published_once(api, job, attempts=2)


@in_a_folder
def test_with_the_default_lease_a_killed_workers_job_resumes_within_a_minute(fleet):
    timing = ("--job-nice", 0, "--job-checkpoint-s", 0.1)  # neither has a part in noticing a death
    fleet.redis()
    worker = fleet.worker(timing=timing)
    job = fleet.train(fleet.api(worker=WorkerConfig()))
    checkpointed(fleet, job)

    worker.kill()
    killed_at = time.monotonic()
    fleet.worker(timing=timing)

    fleet.resumed(job)
    assert time.monotonic() - killed_at < 60


@in_a_folder
def test_a_job_outlives_the_kill_of_its_process_and_the_end_of_the_api(fleet):
    fleet.redis()
    worker = fleet.worker()
    job = fleet.train(fleet.api())
    checkpointed(fleet, job)

    fleet.stack.close()
    os.kill(worker.logged("job started")["pid"], signal.SIGKILL)

    fleet.resumed(job)
    fleet.let_finish("p")
    assert_published_once(fleet.api(), job, attempts=2)


def test_with_no_redis_a_killed_api_picks_up_its_jobs_when_it_starts(fleet):
    api = fleet.serve()
    job = fleet.train(api)
    orphan = api.process.logged("job started")["pid"]
    checkpointed(fleet, job)

    api.process.kill()
    until(lambda: is_dead(orphan))
    api = fleet.serve()

    fleet.resumed(job)
    fleet.let_finish("p")
    assert_published_once(api, job, attempts=2)


def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_thaws(fleet):
    fleet.redis()
    first, api = fleet.worker(), fleet.api()
    job = fleet.train(api)
    frozen = (first.pid, first.logged("job started")["pid"])
    checkpointed(fleet, job)

    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    fleet.worker()
    fleet.resumed(job)
    for pid in reversed(frozen):
        os.kill(pid, signal.SIGCONT)

    first.logged("job ended")
    assert is_dead(frozen[1])
    fleet.let_finish("p")
    assert_published_once(api, job, attempts=2)


@in_a_folder
def test_a_job_that_always_crashes_fails_after_three_attempts_and_the_next_runs(fleet):
    fleet.redis()
    worker, api = fleet.worker(), fleet.api()
    doomed, following = fleet.train(api, "doomed"), fleet.train(api)
    fleet.let_finish("p")

    os.kill(worker.logged("job started", job_id=doomed, attempt=1)["pid"], signal.SIGKILL)
    worker.logged("job stage", job_id=doomed, attempt=2)
    assert "memory" in api.job(doomed)["error"]
    (fleet.folder / "crash-doomed").touch()
    os.kill(worker.logged("job started", job_id=doomed, attempt=2)["pid"], signal.SIGKILL)

    failed = api.finished(doomed, "failed")
    assert failed["attempts"] == 3
    assert failed["error"].startswith("Gave up after 3 attempts. The last: RuntimeError")
    assert worker.logged("job crashed")["error"] == "RuntimeError"
    assert_published_once(api, following, attempts=1)


def test_sigterm_hands_a_job_back_at_no_cost(fleet):
    fleet.redis()
    api = fleet.api()
    job = fleet.train(api)

    for _ in range(3):
        worker = fleet.worker()
        child = worker.logged("job started")["pid"]
        assert worker.stop() == 0
        assert is_dead(child)
        assert api.job(job)["status"] == "queued"

    fleet.let_finish("p")
    fleet.worker()
    assert_published_once(api, job, attempts=4)


@in_a_folder
def test_redis_down_at_the_start_then_for_longer_than_a_lease_then_emptied(fleet):
    worker, api = fleet.worker(), fleet.api()
    expected = api.predict(plugin_id="base")
    assert ok(api.get("/ready")) == {"status": "ok"}
    first = fleet.train(api, "first")
    assert (ok(api.get("/info"))["redis_up"], api.job(first)["status"]) == (False, "queued")

    redis = fleet.redis()
    worker.logged("job started", job_id=first)
    redis.kill()
    down_at = time.monotonic()
    second, third = fleet.train(api, "second"), fleet.train(api, "third")
    while time.monotonic() - down_at < 2 * QUICK.job_lease_s:
        assert api.predict(plugin_id="base") == expected
        time.sleep(0.2)
    fleet.let_finish("first")
    assert_published_once(api, first, "first", attempts=1)

    redis = fleet.redis()
    worker.logged("job started", job_id=second)
    until(lambda: redis.client.exists(f"rq:job:{third}"))
    redis.client.flushall()

    assert api.predict(plugin_id="base") == expected
    fleet.let_finish("second", "third")
    assert_published_once(api, second, "second", attempts=1)
    assert_published_once(api, third, "third", attempts=1)
    assert "hunter2" not in "".join(worker.lines)
    assert all(line.startswith("{") for line in worker.lines)
    redis.kill()
    assert worker.stop() == 0


def test_a_job_outlasts_an_outage_of_s3_that_is_longer_than_its_lease(proxy, bucket, make_fleet):
    fleet = make_fleet(bucket)
    fleet.redis()
    api, _ = fleet.api(), [fleet.worker(), fleet.worker()]
    job = fleet.train(api)
    checkpointed(fleet, job)
    until(lambda: len(fleet.events("worker started")) == 2)

    proxy.fail("drop")
    fleet.let_finish("p")
    time.sleep(QUICK.job_lease_s + 2)
    proxy.fault = None

    until(lambda: api.get(f"/jobs/{job}").is_success)
    assert_published_once(api, job, attempts=1)
