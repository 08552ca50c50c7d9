"""The Helm chart, with no cluster: linted, checked against the schemas, and run as plain processes."""

import base64
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.service import s3
from tests.service.harness import BRIEF, KEY, Api, free_port, program, until
from tests.tiny import review_rows

CHART = Path(__file__).parents[2] / "helm/plugat"
LEAST = {
    "image": {"repository": "registry.example/plugat"},
    "model": "some/model",
    "store": "s3://bucket/prefix",
    "secrets": {"PLUGAT_ADMIN_KEY": KEY, "PLUGAT_REDIS_URL": "rediss://:a b@redis:6379/0"},
}
PART = {
    "gpus": 1,
    "autoscaling": {"enabled": True},
    "nodeSelector": {"pool": "gpu"},
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    "podAnnotations": {"prometheus.io/scrape": True},
}
MOST = LEAST | {
    "existingSecret": "mine",
    "secrets": {},
    "env": {"PLUGAT_LABELS": 'a: "b",c', "PLUGAT_MAX_QUEUE_TOKENS": 2_000_000, "PLUGAT_HIDE_SCORES": True},
    "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "role"}},
    "modelCache": {"existingClaim": "models"},
    "api": PART,
    "worker": PART,
}


def helm(*arguments, values):
    command = [program("helm"), *arguments, CHART, "--values", "-"]
    with tempfile.TemporaryDirectory() as home:  # so that it finds no cluster and no registry
        return subprocess.run(
            command, input=json.dumps(values), env={"HOME": home}, capture_output=True, text=True
        )


def render(values):
    """Each object, by its kind and name."""
    done = helm("template", "plugat", values=values)
    assert done.returncode == 0, done.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each
    }


def container_of(objects, part):
    return objects["Deployment", f"plugat-{part}"]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_passes_helms_lint_and_kubernetes_schemas(values):
    linted = helm("lint", "--strict", values=values)

    assert linted.returncode == 0, linted.stdout
    for each in render(values).values():
        for version in ("1.28", "1.34"):
            kubernetes_validate.validate(each, version, strict=True)


def test_the_options_reach_the_objects():
    objects = render(MOST)

    assert ("Secret", "plugat") not in objects
    for part in ("api", "worker"):
        deployment, container = objects["Deployment", f"plugat-{part}"]["spec"], container_of(objects, part)
        env = {each["name"]: each.get("value", each.get("valueFrom")) for each in container["env"]}
        assert "replicas" not in deployment  # or each upgrade would undo the autoscaler's work
        assert objects["HorizontalPodAutoscaler", f"plugat-{part}"]["spec"]["scaleTargetRef"]["name"] == (
            f"plugat-{part}"
        )
        assert (container["resources"]["limits"]["nvidia.com/gpu"], env["PLUGAT_DEVICE"]) == (1, "cuda")
        assert [env[name] for name in MOST["env"]] == ['a: "b",c', "2000000", "true"]
        assert env["PLUGAT_REDIS_URL"]["secretKeyRef"]["name"] == "mine"
        assert ("PLUGAT_ADMIN_KEY" in env) == (part == "api")
        assert {"claimName": "models"} in [
            volume.get("persistentVolumeClaim") for volume in deployment["template"]["spec"]["volumes"]
        ]
    labels = objects["Deployment", "plugat-api"]["spec"]["template"]["metadata"]["labels"]
    assert objects["Service", "plugat-api"]["spec"]["selector"] == labels
    assert objects["PodDisruptionBudget", "plugat-api"]["spec"]["selector"]["matchLabels"] == labels


def test_the_moderator_key_reaches_only_the_api_and_the_alerts_are_the_files():
    objects = render(LEAST | {"alerts": {"enabled": True, "labels": {"release": "mine"}}})

    names = {
        part: {each["name"] for each in container_of(objects, part)["env"]} for part in ("api", "worker")
    }
    assert "PLUGAT_MODERATOR_KEY" in names["api"] - names["worker"]
    rule = objects["PrometheusRule", "plugat"]
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yml").read_text())
    assert rule["metadata"]["labels"] == {"release": "mine"}


def test_the_chart_makes_a_predict_key_unless_it_has_one_or_is_told_not_to():
    def made_key(values):
        objects = render(values)
        secret = objects.get(("Secret", "plugat-predict-key"))
        assert "envFrom" not in container_of(objects, "worker")
        assert container_of(objects, "api").get("envFrom") == (
            secret and [{"secretRef": {"name": "plugat-predict-key"}}]
        )
        return secret and base64.b64decode(secret["data"]["PLUGAT_PREDICT_KEY"])

    first, second = made_key(LEAST), made_key(MOST)

    assert (len(first), len(second), first == second) == (48, 48, False)
    assert made_key(LEAST | {"openPredictions": True}) is None
    assert made_key(LEAST | {"secrets": LEAST["secrets"] | {"PLUGAT_PREDICT_KEY": "mine"}}) is None


@pytest.mark.parametrize("missing", LEAST)
def test_a_missing_value_is_named(missing):
    done = helm("template", "plugat", values={key: LEAST[key] for key in LEAST if key != missing})

    assert (done.returncode, f"Set {missing}" in done.stderr) == (1, True)


class Pod:
    """A container's command, variables and readiness probe, with its own port and /tmp."""

    def __init__(self, cluster, objects, part):
        self._container, self.port = container_of(objects, part), free_port()
        (tmp := cluster.folder / f"pod-{self.port}").mkdir()
        self._local = {"0.0.0.0": "127.0.0.1", "8000": str(self.port), "/tmp/alive": f"{tmp}/alive"}
        secret = {k: base64.b64decode(v).decode() for k, v in objects["Secret", "plugat"]["data"].items()}
        env = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp)}
        for source in self._container.get("envFrom", ()):
            data = objects["Secret", source["secretRef"]["name"]]["data"]
            env |= {name: base64.b64decode(value).decode() for name, value in data.items()}
        self.predict_key = env.get("PLUGAT_PREDICT_KEY")
        for each in self._container["env"]:
            if "value" in each:
                env[each["name"]] = each["value"]
            elif reference := each["valueFrom"].get("secretKeyRef"):
                assert reference["key"] in secret or reference["optional"]
                env |= {each["name"]: secret[reference["key"]]} if reference["key"] in secret else {}
            else:
                env[each["name"]] = str(self._container["resources"]["requests"]["cpu"])
        words = [*self._container["command"], *self._container.get("args", ())]
        self.process = cluster.start(*map(self._here, words), env=env | {"HOME": str(tmp)})

    def _here(self, word):
        return re.sub("|".join(map(re.escape, self._local)), lambda found: self._local[found[0]], word)

    def wait_until_ready(self):
        probe = self._container["readinessProbe"]
        if "exec" in probe:
            command = list(map(self._here, probe["exec"]["command"]))
            until(lambda: subprocess.run(command, capture_output=True).returncode == 0)
        else:
            self.api = Api(self.process.logged("listening")["url"])
            until(lambda: self.api.get(probe["httpGet"]["path"]).is_success)
        return self


def test_two_replicas_and_two_workers_restart_under_load_with_no_failed_request(
    cluster, bucket, s3_port, model_dir, plugins, monkeypatch
):
    variables = s3.variables(s3_port)
    credentials = {name: variables.pop(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    part = {"resources": {"requests": {"cpu": 1}}}
    objects = render(
        {
            **LEAST,
            **{
                "model": str(model_dir),
                "store": bucket,
                "api": part | {"leaveSeconds": 3, "env": {"PLUGAT_DEFAULT_PLUGIN": "p"}},
                "worker": part,
            },
            "env": variables | {"PLUGAT_JOB_NICE": 0, "PLUGAT_JOB_CHECKPOINT_S": 1},
            "secrets": credentials | {"PLUGAT_ADMIN_KEY": KEY, "PLUGAT_REDIS_URL": cluster.redis_url},
        }
    )
    for name in (*credentials, "AWS_ENDPOINT_URL"):  # so that only the chart can have given them
        monkeypatch.setenv(name, "http://127.0.0.1:1" if "URL" in name else "wrong")
    cluster.redis()
    pods = {part: [Pod(cluster, objects, part) for _ in range(2)] for part in ("api", "worker")}
    endpoints = [pod.wait_until_ready() for pod in pods["api"]]
    endpoints[0].api.upload("p", plugins[0])
    until(lambda: endpoints[1].api.post("/predict", json={"text": "a"}).is_success)
    answers, done = Counter(), threading.Event()
    headers = {"Authorization": f"Bearer {endpoints[0].predict_key}"}
    assert Api(endpoints[0].api.url, None).post("/predict", json={"text": "a"}).status_code == 401

    def call(client):
        """A connection is kept until the server ends it, and no request is ever tried again."""
        for turn in count(client):
            serving = list(endpoints)
            with closing(http.client.HTTPConnection("127.0.0.1", serving[turn % len(serving)].port)) as link:
                while not done.wait(0.04):
                    link.request("POST", "/predict", '{"text": "a great film"}', headers)
                    response = link.getresponse()
                    answers[client, response.status, json.loads(response.read()).get("plugin_id")] += 1
                    if response.will_close:
                        break
                else:
                    return

    def replace(old, part):
        new = Pod(cluster, objects, part).wait_until_ready()
        if part == "api":
            endpoints.append(new)
        old.process.terminate()
        if part == "api":
            time.sleep(1)  # a cluster goes on sending to a pod for a moment after SIGTERM
            endpoints.remove(old)
        assert old.process.ended() == 0

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call, client) for client in range(4)]
        try:
            job = endpoints[0].api.submit("/train-plugin", name="p", examples=review_rows(40), **BRIEF)
            until(lambda: cluster.events("job started"))
            busy_first = sorted(pods["worker"], key=lambda pod: not pod.process.events("job started"))
            with ThreadPoolExecutor(1) as other:
                workers = other.map(replace, busy_first, ["worker"] * 2)
                replace(pods["api"][0], "api")
                endpoints[-1].api.finished(job)
                endpoints[-1].api.roll_out("p", live=2)
                replace(pods["api"][1], "api")
                list(workers)
        finally:
            done.set()
        for caller in callers:
            caller.result()

    print(f"{answers.total()} requests; the job took {endpoints[0].api.job(job)['attempts']} attempts")
    assert set(answers) == {(client, 200, version) for client in range(4) for version in ("p@1", "p@2")}
    assert endpoints[0].api.versions("p") == [1, 2]
