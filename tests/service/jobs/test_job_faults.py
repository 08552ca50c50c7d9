"""Real servers, workers and a real redis-server, killed, frozen and emptied in the middle of jobs."""

import os
import signal
import time

import psutil
from rq import Callback, Queue

from tests.service.harness import BRIEF, is_dead, ok, until
from tests.tiny import build_model, review_rows

ROWS = review_rows(60)


def train(api, name="p", *, steps=120):
    return api.submit("/train-plugin", name=name, examples=ROWS, **{**BRIEF, "epochs": steps / 3})


def checkpointed(cluster, job):
    until(lambda: list((cluster.store / "jobs" / job).glob("checkpoints/1/*.safetensors")))


def resumed(cluster, job):
    """By the log: in the job's progress, the next stage could overwrite this one unseen."""

    def stages():
        return [e["stage"] for e in cluster.events("job stage") if (e["job_id"], e["attempt"]) == (job, 2)]

    until(lambda: any("resumed at step" in stage for stage in stages()))


def assert_published_once(api, job, name="p", *, attempts):
    done = api.finished(job)
    assert (done["attempts"], done["plugin_id"], done["error"]) == (attempts, f"{name}@1", None)
    assert api.versions(name) == [1]
    assert api.answers(name) == f"{name}@1"


def test_with_the_default_lease_a_killed_workers_job_resumes_within_a_minute(cluster):
    timing = ("--job-nice", 0, "--job-checkpoint-s", 0.1)  # neither has a part in noticing a death
    cluster.redis()
    worker = cluster.worker(timing=timing)
    api = cluster.serve(redis=True, timing=())
    job = train(api)
    orphan = worker.logged("job started")["pid"]
    if psutil.LINUX:  # an idle worker holds no model, and no CUDA context
        assert not any("torch" in mapped.path for mapped in psutil.Process(worker.pid).memory_maps())
    checkpointed(cluster, job)

    worker.kill()
    killed_at = time.monotonic()
    cluster.worker(timing=timing)

    resumed(cluster, job)
    assert time.monotonic() - killed_at < 60
    assert is_dead(orphan)
    assert_published_once(api, job, attempts=2)


def test_a_job_outlives_the_kill_of_its_process_and_of_the_api(cluster):
    cluster.redis()
    worker = cluster.worker()
    api = cluster.serve(redis=True)
    job = train(api)
    checkpointed(cluster, job)

    api.process.kill()
    os.kill(worker.logged("job started")["pid"], signal.SIGKILL)

    resumed(cluster, job)
    assert_published_once(cluster.serve(redis=True), job, attempts=2)


def test_with_no_redis_a_killed_api_picks_up_its_jobs_when_it_starts(cluster):
    api = cluster.serve()
    job = train(api)
    orphan = api.process.logged("job started")["pid"]
    checkpointed(cluster, job)

    api.process.kill()
    until(lambda: is_dead(orphan))
    api = cluster.serve()

    resumed(cluster, job)
    assert_published_once(api, job, attempts=2)


def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_thaws(cluster):
    cluster.redis()
    first = cluster.worker()
    api = cluster.serve(redis=True)
    job = train(api)
    frozen = (first.pid, first.logged("job started")["pid"])
    checkpointed(cluster, job)

    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    cluster.worker()
    resumed(cluster, job)
    for pid in reversed(frozen):
        os.kill(pid, signal.SIGCONT)

    first.logged("job ended")
    assert_published_once(api, job, attempts=2)


def test_a_job_that_always_crashes_fails_after_three_attempts_and_the_next_runs(cluster):
    cluster.redis()
    worker = cluster.worker()
    api = cluster.serve(redis=True)
    doomed = train(api, "doomed", steps=10**6)

    (cluster.store / "jobs" / doomed / "checkpoints").touch()  # a file, where the trainer needs a folder

    for attempt in (1, 2):
        os.kill(worker.logged("job started", job_id=doomed, attempt=attempt)["pid"], signal.SIGKILL)
    worker.logged("job started", job_id=doomed, attempt=3)
    assert "memory" in api.job(doomed)["error"]
    following = train(api, steps=1)

    failed = api.finished(doomed, "failed")
    assert failed["attempts"] == 3
    assert failed["error"].startswith("Gave up after 3 attempts. The last: FileExistsError")
    assert worker.logged("job crashed")["error"] == "FileExistsError"
    assert_published_once(api, following, attempts=1)


def test_sigterm_hands_a_job_back_at_no_cost_and_a_worker_with_another_model_says_so(cluster, tmp_path):
    cluster.redis()
    api = cluster.serve(redis=True)
    job = train(api, steps=10**6)

    for _ in range(3):
        worker = cluster.worker()
        child = worker.logged("job started")["pid"]
        assert worker.stop() == 0
        assert is_dead(child)
    assert api.job(job)["status"] == "queued"

    worker = cluster.worker("--model", build_model(tmp_path / "other"))
    failed = api.finished(job, "failed")
    assert (failed["attempts"], "another base model" in failed["error"]) == (4, True)
    assert worker.stop() == 0


def test_redis_down_at_the_start_then_for_half_a_minute_then_emptied(cluster):
    worker = cluster.worker()
    api = cluster.serve(redis=True)
    expected = api.predict()
    assert ok(api.get("/ready")) == {"status": "ok"}
    first = train(api, "first", steps=1)
    assert (ok(api.get("/info"))["redis_up"], api.job(first)["status"]) == (False, "queued")

    redis = cluster.redis()
    worker.logged("job started", job_id=first)
    redis.kill()
    down_at = time.monotonic()
    second, third = train(api, "second", steps=1), train(api, "third", steps=1)
    while time.monotonic() - down_at < 30:
        assert api.predict() == expected
        time.sleep(0.2)
    assert_published_once(api, first, "first", attempts=1)

    redis = cluster.redis()
    worker.logged("job started", job_id=second)
    until(lambda: redis.client.exists(f"rq:job:{third}"))
    redis.client.flushall()

    assert api.predict() == expected
    assert_published_once(api, second, "second", attempts=1)
    assert_published_once(api, third, "third", attempts=1)
    assert "hunter2" not in "".join(worker.lines + api.process.lines)


def test_a_worker_runs_nothing_that_redis_names(cluster, tmp_path):
    redis, worker, marker = cluster.redis(), cluster.worker(), tmp_path / "ran"
    queue = Queue(worker.logged("redis connected")["queue"], connection=redis.client, serializer="json")

    queue.enqueue("os.mkdir", str(marker), on_failure=Callback("sys.exit"), on_success=Callback("sys.exit"))

    until(lambda: not redis.client.keys("rq:job:*"))
    assert not marker.exists()
    assert worker.poll() is None
    redis.kill()
    assert worker.stop() == 0
