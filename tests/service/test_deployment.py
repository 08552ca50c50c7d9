"""The Docker files, with no Docker engine: linted, cross-checked, and run as plain processes."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from plugat_service.config import Protection, Retention
from tests.service.harness import BRIEF, Api, free_port, hosted, program, until
from tests.service.jobs import stand_in
from tests.tiny import review_rows

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()


def compose(*files, **variables):
    flags = [part for file in ("docker-compose.yml", *files) for part in ("-f", ROOT / file)]
    command = [program("docker-compose"), "--env-file", os.devnull, *flags, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env={"PATH": os.environ["PATH"], **variables}))


def test_the_dockerfile_passes_hadolint():
    linted = subprocess.run([program("hadolint"), "-"], input=DOCKERFILE, text=True, capture_output=True)

    assert (linted.returncode, linted.stdout) == (0, "")


def test_the_image_copies_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "LICENSE", project["project"]["readme"], *(p.split("/")[0] for p in packages)}
    copied = {
        source for line in re.findall(r"(?m)^COPY (?!--)(.*)", DOCKERFILE) for source in line.split()[:-1]
    }

    assert copied == needed == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / source).exists() for source in copied)


def test_compose_needs_no_editing_and_exposes_only_the_api():
    config = compose()
    api, worker, redis = (config["services"][name] for name in ("api", "worker", "redis"))

    assert all(service["healthcheck"]["test"] and service["volumes"] for service in (api, worker, redis))
    assert [port["host_ip"] for port in api["ports"]] == ["127.0.0.1"]
    assert "ports" not in worker | redis
    assert all(config["networks"][network]["internal"] for network in redis["networks"])
    assert (redis["user"], re.findall(r"(?m)^USER (.*)", DOCKERFILE)) == ("redis", ["10001"])
    assert Path(api["build"]["context"], api["build"]["dockerfile"]) == ROOT / "docker/Dockerfile"
    assert api["volumes"] == worker["volumes"]
    owned = re.search(r"install -d -o plugat .*", DOCKERFILE)[0].split()
    assert all(volume["target"] in owned for volume in api["volumes"])


def test_compose_passes_on_every_option_of_policy_and_retention():
    fields = (field for options in (Protection, Retention) for field in dataclasses.fields(options))
    given = {f"PLUGAT_{name.upper()}": "1" for name in ("moderator_key", *(field.name for field in fields))}

    assert given.items() <= compose(**given)["services"]["api"]["environment"].items()


def test_the_documented_acl_is_enough_for_jobs_and_probing(cluster, model_dir, plugins):
    [rule] = re.findall(r"`(ACL SETUSER .*?)`", (ROOT / "docs/operating.md").read_text())
    client = cluster.redis().client
    client.execute_command(*rule.split())
    cluster.redis_url = cluster.redis_url.replace(":hunter2@", "plugat:PASSWORD@")
    cluster.launcher, variables = ("-P", stand_in.__file__), {stand_in.FOLDER: str(cluster.folder)}
    plugins[0].save(cluster.folder / "plugin")
    (cluster.folder / "finish-p").touch()
    worker, protection = cluster.worker(env=variables), Protection(probing=True, label_map=("NEGATIVE",))

    with hosted(model_dir, store=cluster.store, redis_url=cluster.redis_url, protection=protection) as api:
        api.finished(api.submit("/train-plugin", name="p", examples=review_rows(40), **BRIEF))
        api.predict("the film was awful", caller="someone")
        until(lambda: client.keys("plugat:probing:*"))

    assert worker.stop() == 0
    assert client.acl_log() == []


@pytest.mark.parametrize("name", ["api", "worker"])
def test_the_override_adds_a_gpu(name):
    service = compose("docker-compose.gpu.yml")["services"][name]

    assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert service["environment"]["PLUGAT_DEVICE"] == "cuda"
    assert all(f"ARG {argument}=" in DOCKERFILE for argument in service["build"]["args"])


def test_composes_own_commands_train_and_serve_a_plugin(cluster, model_dir, tmp_path):
    services = compose(PLUGAT_MODEL=str(model_dir))["services"]
    port = free_port()
    (tmp_path / "data").mkdir()
    # What containers would keep apart: hosts, ports and folders.
    local = {
        "@redis:": "@127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "6379": str(free_port()),
        "8000": str(port),
        "/tmp/alive": f"{tmp_path}/alive",
        "/store": f"{tmp_path}/store",
        "/data": f"{tmp_path}/data",
    }
    path = os.pathsep.join(
        [f"{sys.prefix}/bin", str(Path(program("redis-server")).parent), os.environ["PATH"]]
    )

    def here(value):
        return (
            value
            if value == str(model_dir)
            else re.sub("|".join(map(re.escape, local)), lambda m: local[m[0]], value)
        )

    def environment(service):
        given = {name: here(value) for name, value in services[service]["environment"].items() if value}
        return {**given, "PATH": path, "PLUGAT_JOB_NICE": "0", "no_proxy": "*"}

    def healthy(service):
        form, *test = map(here, services[service]["healthcheck"]["test"])
        command = ["sh", "-c", *test] if form == "CMD-SHELL" else test
        return subprocess.run(command, env=environment(service), capture_output=True).returncode == 0

    assert not any(map(healthy, services))
    started = {}
    for service, extra in (("redis", ["--bind", "127.0.0.1"]), ("worker", []), ("api", [])):
        command = [*map(here, services[service]["command"]), *extra]
        started[service] = cluster.start(*command, env=environment(service))
    started["api"].logged("listening")
    until(lambda: all(map(healthy, services)))

    api = Api(f"http://127.0.0.1:{port}", (tmp_path / "store/admin-key").read_text().strip())
    api.finished(api.submit("/train-plugin", name="reviews", examples=review_rows(40), **BRIEF))

    assert api.answers("reviews") == "reviews@1"
    assert started["worker"].events("job started")
    assert (tmp_path / "data/appendonlydir").is_dir()
    assert [started[service].stop() for service in ("api", "worker", "redis")] == [0, 0, 0]
