"""Services for tests to talk to: in a thread, which is quick, or as the real processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest import mock

import cachetools
import fastapi
import httpx
import psutil
import pytest
import redis
import uvicorn

from plugat.source import ModelSource
from plugat_service.api.app import create_app
from plugat_service.config import Config, WorkerConfig
from plugat_service.service import Service, open_service

KEY = "admin-key-of-the-tests"
# Jobs keep their priority, or on a busy machine they would wait for every other test.
QUICK = WorkerConfig(job_nice=0, job_lease_s=4, job_checkpoint_s=0.1)
QUICK_FLAGS = ("--job-nice", 0, "--job-lease-s", 4, "--job-checkpoint-s", 0.1)
# A module trained for a moment, with no guard to build and no attack to run.
BRIEF = {
    "method": "fat",
    "epochs": 0.5,
    "repairs": [],
    "attack_samples": 0,
    "max_clean_drop": 100,
    "min_fixed": 0,
}


def until(condition, *, seconds=120):
    """The first true value of `condition`. The time is generous: it only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], sys.prefix + "/bin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status):
    """A problem document's detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


class Api(httpx.Client):
    def __init__(self, url, key=KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)
        self.url, self.port = url, self.base_url.port

    def predict(self, text="the film was great", **fields):
        return ok(self.post("/predict", json={"text": text, **fields}))

    def answers(self, name, **fields):
        return self.predict(plugin_id=name, **fields)["plugin_id"]

    def upload(self, name, plugin, **params):
        return ok(self.post(f"/plugins/{name}", content=plugin.to_bytes(), params=params), 201)["plugin_id"]

    def roll_out(self, name, **rollout):
        return ok(self.put(f"/plugins/{name}/rollout", json=rollout))

    def dataset(self, content, **params):
        return ok(self.post("/datasets", content=content, params=params), 201)["dataset_id"]

    def submit(self, route, **body):
        return ok(self.post(route, json=body), 202)["job_id"]

    def job(self, job_id):
        return ok(self.get(f"/jobs/{job_id}"))

    def finished(self, job_id, status="succeeded"):
        job = until(lambda: (job := self.job(job_id))["finished_at"] and job, seconds=240)
        assert job["status"] == status, job
        return job

    def versions(self, name):
        return [version["version"] for version in ok(self.get(f"/plugins/{name}"))["versions"]]

    def metric(self, sample):
        lines = self.get("/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(sample + " ")), 0.0)


# It is the same for every service, and working it out takes most of a service's start.
_get_openapi_once = cachetools.cached({}, key=lambda **_: "schema")(fastapi.applications.get_openapi)


@contextmanager
def _open_and_tidied(config):
    """A new service tidies its store in the background. No test should race that."""
    tidy, tidied = Service.tidy, threading.Event()

    def tidy_and_tell(service):
        try:
            tidy(service)
        finally:
            tidied.set()

    with ExitStack() as stack:
        with mock.patch.object(Service, "tidy", tidy_and_tell):
            service = stack.enter_context(open_service(config))
        assert tidied.wait(120)
        yield service


@contextmanager
def hosted(model_dir, *, device="cpu", **settings):
    """An Api for a service in this process. Its `.service` is there for tests that must hold the model up."""
    source, usual = ModelSource(str(model_dir), device=device), {"admin_key": KEY, "worker": QUICK}
    with (
        tempfile.TemporaryDirectory() as store,
        socket.create_server(("127.0.0.1", 0)) as listener,
        _open_and_tidied(Config(source, **{**usual, "store": store, **settings})) as service,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with mock.patch("fastapi.applications.get_openapi", _get_openapi_once):
            app = create_app(service)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with Api(f"http://127.0.0.1:{listener.getsockname()[1]}") as api:
                api.service = service
                yield api
        finally:
            server.should_exit = True
            thread.join(30)


def review_if(api, condition, reasons=("tampered", "ambiguous")):
    """Make a hosted model hold a text when `condition(its plugin, its number of tokens)` is true."""
    scheduler = api.service.scheduler
    continue_defense = scheduler._continue_defense

    def held(decision):
        window = decision.case.reading.windows[0]
        if not condition(window.plugin, len(window)):
            return decision
        prediction = replace(decision.prediction, review=True, tamper=3.0, reasons=list(reasons))
        return replace(decision, prediction=prediction)

    scheduler._continue_defense = lambda *step: [held(each) for each in continue_defense(*step) or ()]


class Process(subprocess.Popen):
    """A process that a test started, and the lines that it has logged."""

    def __init__(self, command, env=None):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PLUGAT_")}
        super().__init__(
            [str(part) for part in command],
            env={**inherited, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.stdout:
            for line in self.stdout:
                self.lines.append(line)

    def events(self, event):
        logged = [json.loads(line) for line in self.lines if line.startswith("{")]
        return [line for line in logged if line["event"] == event]

    def logged(self, event, **fields):
        def find():
            alive = self._reader.is_alive()
            found = [line for line in self.events(event) if fields.items() <= line.items()]
            assert found or alive, f"It exited with {self.wait(10)}, after:\n" + "".join(self.lines)
            return found

        return until(find)[0]

    def stop(self):
        self.terminate()
        return self.ended()

    def ended(self):
        code = self.wait(300)
        self._reader.join(10)
        return code


def is_dead(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


class Cluster:
    """Real processes around one store. All that it started end with it."""

    def __init__(self, folder, model_dir, store=None):
        self.folder, self.store, self._model_dir = folder, store or folder / "store", model_dir
        self.launcher = ("-m", "plugat_cli")
        self.redis_port = free_port()
        self.redis_url = f"redis://:hunter2@127.0.0.1:{self.redis_port}/0"
        self._processes = []

    def start(self, *command, env=None):
        self._processes.append(Process(command, env))
        return self._processes[-1]

    def plugat(self, command, *flags, env=None):
        shared = ("--model", self._model_dir, "--store", self.store, "--device", "cpu")
        env = {"PLUGAT_ADMIN_KEY": KEY, **(env or {})}
        return self.start(sys.executable, *self.launcher, command, *shared, *flags, env=env)

    def serve(self, *flags, redis=False, timing=QUICK_FLAGS, env=None):
        queue = ("--redis-url", self.redis_url) if redis else ()
        process = self.plugat("serve", "--port", 0, *queue, *timing, *flags, env=env)
        api = Api(process.logged("listening")["url"])
        api.process, api.store = process, self.store
        return api

    def worker(self, *flags, timing=QUICK_FLAGS, env=None):
        return self.plugat("worker", "--redis-url", self.redis_url, *timing, *flags, env=env)

    def redis(self, *flags, server="redis-server"):
        process = self.start(
            *(program(server), "--bind", "127.0.0.1", "--port", self.redis_port, "--dir", self.folder),
            *("--appendonly", "yes", "--appendfsync", "always", "--requirepass", "hunter2", *flags),
        )
        until(lambda: any("Ready to accept" in line for line in process.lines))
        process.client = redis.Redis.from_url(self.redis_url)
        return process

    def events(self, event):
        return [line for process in self._processes for line in process.events(event)]

    def close(self):
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(process.pid).children() if process.poll() is None else []
                process.kill()
                for child in children:
                    child.send_signal(signal.SIGKILL)  # one that a test froze would never see its pipe close
            process.ended()
            print(f"--- {' '.join(process.args[:4])}", "".join(process.lines[-25:]), sep="\n")
