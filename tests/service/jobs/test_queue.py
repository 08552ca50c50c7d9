"""What RQ shows, what a worker makes of Redis's contents, and servers that cannot carry jobs."""

import pickle
import re
import socket
import subprocess

import pytest
from click.testing import CliRunner
from redis import Redis
from rq import Callback, Queue
from rq.cli import main as rq_command
from rq.job import JobStatus
from rq.serializers import resolve_serializer
from rq.suspension import suspend

from plugat.errors import InputError
from plugat_service.jobs.queue import QueueEntry
from tests.service.harness import free_port, ok, program, refused, until
from tests.service.jobs.stand_in import add_job
from tests.tiny import build_model, review_rows


@pytest.fixture
def fleet(make_fleet, tmp_path):
    return make_fleet(tmp_path / "store")


def rq_info(fleet):
    """By RQ's own command: (queued, executing, finished, failed), and each worker's state."""
    shown = CliRunner().invoke(rq_command, ["info", "--raw", "--url", fleet.redis_url]).stdout
    counts = re.search(r"queue \S+ (\d+), (\d+) executing, (\d+) finished, (\d+) failed", shown)
    return counts and tuple(map(int, counts.groups())), re.findall(r"(?m)^worker .*\) (\w+) plugat-", shown)


@pytest.mark.parametrize("server", ["redis-server", "valkey-server"])
def test_rq_info_shows_what_is_so(fleet, server):
    def shows(*expected):
        until(lambda: rq_info(fleet) == expected)

    redis, api = fleet.redis(server=server), fleet.api()
    good, cancelled, bad, last = (fleet.train(api, name) for name in ("good", "cancelled", "bad", "last"))
    shows((4, 0, 0, 0), [])
    assert redis.client.llen(f"rq:queue:{ok(api.get('/info'))['queue']}") == 4  # what an autoscaler reads
    worker = fleet.worker()
    shows((3, 1, 0, 0), ["busy"])

    redis.client.flushall()
    shows((3, 1, 0, 0), ["busy"])
    ok(api.post(f"/jobs/{cancelled}/cancel"))
    shows((2, 1, 0, 0), ["busy"])
    (fleet.folder / "crash-bad").touch()
    fleet.let_finish("good")
    shows((0, 1, 1, 1), ["busy"])

    worker.logged("job started", job_id=last)
    worker.kill()
    shows((1, 0, 1, 1), [])
    fleet.let_finish("last")
    worker = fleet.worker()
    shows((0, 0, 2, 1), ["idle"])
    suspend(redis.client)
    fleet.train(api, "held")
    shows((1, 0, 2, 1), ["suspended"])

    for job in (good, bad):
        ok(api.delete(f"/jobs/{job}"), 204)
    assert worker.stop() == 0
    assert rq_info(fleet) == ((1, 0, 1, 0), [])


SERIALIZED = ("data", "meta", "result")


class Planted:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return type(self.marker).mkdir, (self.marker,)


def test_a_worker_runs_nothing_that_redis_names(fleet, tmp_path, monkeypatch):
    redis, marker = fleet.redis(), tmp_path / "ran"
    (tmp_path / "planted.py").write_text(f"import os\nos.mkdir({str(marker)!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    worker = fleet.worker()
    queue = Queue(worker.logged("redis connected")["queue"], connection=redis.client, serializer="json")
    callbacks = {f"on_{event}": Callback("planted.run") for event in ("success", "failure", "stopped")}

    with redis.client.pipeline() as pipeline:
        for job_id in ("waiting", "abandoned", "ready", "0" * 24):
            job = queue.enqueue("planted.run", job_id=job_id, pipeline=pipeline, **callbacks)
            pipeline.hset(job.key, mapping=dict.fromkeys(SERIALIZED, pickle.dumps(Planted(marker))))
        pipeline.lrem(queue.key, 0, "ready")
        pipeline.hset("rq:job:ready", "status", JobStatus.READY_TO_ENQUEUE)
        pipeline.zadd(queue.ready_job_registry.key, {"ready": 1})
        pipeline.lrem(queue.key, 0, "abandoned")
        pipeline.hset("rq:job:abandoned", "status", "started")
        pipeline.zadd(queue.started_job_registry.key, {"abandoned:1": 1})
        pipeline.execute()

    until(lambda: not redis.client.keys("rq:job:*"))
    assert not marker.exists()
    assert worker.stop() == 0


def test_an_entry_unpickles_nothing_though_rq_keeps_its_default_serializer(tmp_path):
    entry = QueueEntry("planted", Redis())  # it is never connected

    entry.restore({field.encode(): pickle.dumps(Planted(tmp_path / "ran")) for field in SERIALIZED})

    assert resolve_serializer(None).loads is entry.serializer.loads is pickle.loads
    assert (entry.args, entry.meta, (tmp_path / "ran").exists()) == ([], {}, False)
    with pytest.raises(InputError, match="plugat worker"):
        entry.func()


def test_after_a_failover_the_api_leaves_the_old_primary(fleet, tmp_path, monkeypatch):
    old, new_port = fleet.redis("--masterauth", "hunter2"), free_port()
    fleet.redis("--port", new_port, "--appendonly", "no", "--dir", tmp_path)
    api = fleet.api()
    until(lambda: ok(api.get("/info"))["redis_up"])

    old.client.replicaof("127.0.0.1", new_port)
    until(lambda: not ok(api.get("/info"))["redis_up"])

    # The address now leads to the new primary. Connections that are open stay with the old one.
    resolve, moved = socket.getaddrinfo, {fleet.redis_port: new_port}
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, port, *a: resolve(host, moved.get(port, port), *a)
    )
    until(lambda: ok(api.get("/info"))["redis_up"])
    job = fleet.train(api)
    with Redis("127.0.0.1", new_port, password="hunter2") as new:
        until(lambda: Queue(api.service.queue.rq.name, new).job_ids == [job])


def test_a_job_that_one_worker_declines_goes_to_another(fleet):
    fleet.redis()
    api, able = fleet.api(), fleet.worker()
    able.logged("job started", job_id=fleet.train(api, "first"))
    unable, job = fleet.worker(env={"STAND_IN_DECLINES": "1"}), fleet.train(api)
    unable.logged("job ended", how="declined")
    assert (api.job(job)["status"], api.job(job)["error"]) == ("queued", "It is not for this worker.")

    fleet.let_finish("first", "p")

    assert api.finished(job)["attempts"] == 2


def test_a_job_fails_with_the_cause_when_no_worker_knows_its_options_or_has_its_model(fleet, tmp_path):
    fleet.real_training()
    fleet.redis()
    api = fleet.api()
    jobs = {
        "does not know the option later": add_job(api.service.jobs, options={"seed": 1, "later": 1}).id,
        "does not know the option later_field": add_job(api.service.jobs, later_field=1).id,
        "another base model": fleet.train(api),
    }

    fleet.worker("--model", build_model(tmp_path / "other"))

    for cause, job in jobs.items():
        failed = api.finished(job, "failed")
        assert (failed["attempts"], cause in failed["error"]) == (1, True)


def cluster_mode(fleet):
    redis = fleet.redis("--cluster-enabled", "yes", "--cluster-port", free_port())
    redis.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
    until(lambda: any("Cluster state changed: ok" in line for line in redis.lines))


def without_blmove(fleet):
    fleet.redis("--rename-command", "BLMOVE", "")


@pytest.mark.parametrize(("start", "cause"), [(cluster_mode, "cluster mode"), (without_blmove, "Redis 6.2")])
def test_a_redis_that_cannot_carry_jobs_is_refused_whenever_it_appears(fleet, start, cause):
    api, worker = fleet.api(), fleet.worker()
    worker.logged("redis unreachable")

    start(fleet)

    assert (worker.ended(), cause in worker.lines[-1]) == (2, True)
    until(lambda: api.service.queue.refusal)
    assert ok(api.get("/info"))["redis_up"] is False
    assert cause in refused(api.post("/evaluate", json={"examples": review_rows(2)}), 503)
    with pytest.raises(InputError, match=cause):
        fleet.api()


def test_one_node_in_cluster_mode_carries_jobs_once_the_keys_share_a_slot(fleet):
    job = fleet.train(api := fleet.api())
    fleet.let_finish("p")
    cluster_mode(fleet)

    fleet.worker(env={"RQ_KEY_PREFIX": "{rq}"})

    api.finished(job)


def test_jobs_go_over_tls(fleet, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis -addext"
    made = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *made], check=True, capture_output=True)
    files = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    fleet.redis("--port", 0, "--tls-port", fleet.redis_port, *files)
    fleet.redis_url = f"{fleet.redis_url.replace('redis:', 'rediss:')}?ssl_ca_certs={certificate}"
    fleet.let_finish("p")

    fleet.worker()

    (api := fleet.api()).finished(fleet.train(api))
