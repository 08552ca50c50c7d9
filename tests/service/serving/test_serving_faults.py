"""Real `plugat serve` processes under load, bad input, damage and SIGTERM."""

import http.client
import json
import resource
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psutil
import pytest

from plugat import Classifier
from tests.service.harness import BRIEF, KEY, Api, Cluster, ok, refused, until
from tests.tiny import build_model, random_plugin, review_rows

TEXTS = [row["text"] for row in review_rows(20)]
LONG = "the story was dull . " * 4000


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, model_dir):
    cluster = Cluster(tmp_path_factory.mktemp("replicas"), model_dir)
    try:
        with ThreadPoolExecutor(2) as pool:
            yield list(pool.map(lambda _: cluster.serve(), range(2)))
    finally:
        cluster.close()


@pytest.fixture
def api(replicas):
    return replicas[0]


def raw(api, method, path, body=None):
    """Sent as it is written: httpx would tidy the path, and is too slow to make a crowd."""
    connection = http.client.HTTPConnection("127.0.0.1", api.port, timeout=120)
    try:
        connection.request(method, path, body, {"Authorization": f"Bearer {KEY}"})
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def test_every_answer_is_that_of_the_version_it_names_while_rollouts_churn(replicas, name, model):
    names, made, done = [f"{name}-{n}" for n in range(3)], {None: None}, threading.Event()
    seeds = count()

    def upload(api, name):
        plugin = random_plugin(model, seed=(seed := next(seeds)), prefixes=1 + seed % 4, guard=False)
        made[plugin_id := api.upload(name, plugin)] = plugin
        return int(plugin_id.split("@")[1])

    def churn():
        for turn in count():
            api, name = replicas[turn % 2], names[turn % 3]
            new = upload(api, name)
            api.roll_out(name, live=new, canary={"version": new - 1, "percent": 40}, shadow=1)
            api.roll_out(name, live="base", canary={"version": new, "percent": 70})
            ok(api.post(f"/plugins/{name}/rollback"))
            if done.wait(0.05):
                break
        return turn

    def predict(number):
        body = {"text": TEXTS[number % 20], "plugin_id": names[number % 3]}
        status, answer = raw(replicas[number % 2], "POST", "/predict", json.dumps(body))
        assert status == 200, answer
        assert answer["plugin_id"] is None or answer["plugin_id"].startswith(body["plugin_id"] + "@")
        return answer["plugin_id"], body["text"], answer["predictions"][0]["logits"]

    for each in names:
        upload(replicas[0], each)
    with ThreadPoolExecutor(1) as admin, ThreadPoolExecutor(64) as callers:
        turns = admin.submit(churn)
        try:
            answers = list(callers.map(predict, range(2000)))
        finally:
            done.set()

    assert turns.result() >= 2
    alone = {(p, text): model.logits([text], plugin=made[p])[0] for p, text in {a[:2] for a in answers}}
    assert len({plugin_id for plugin_id, _ in alone}) > 4
    for plugin_id, text, logits in answers:
        assert logits == pytest.approx(alone[plugin_id, text], abs=1e-4)
    batches = sum(api.metric("plugat_batch_windows_count") for api in replicas)
    assert batches < sum(api.metric("plugat_batch_windows_sum") for api in replicas)


def test_a_bad_plugin_is_refused_and_what_was_live_stays_live(api, name, plugins, tmp_path):
    api.upload(name, plugins[0])
    before, whole = api.predict(plugin_id=name), plugins[1].to_bytes()
    other = Classifier.load(build_model(tmp_path / "other", family="distilbert"), device="cpu")
    foreign = random_plugin(other, guard=False).to_bytes()

    for content, query, status, cause in (
        (whole[:-100], "", 422, "cut short"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "", 422, "checksum"),
        (b"text,label\n", "", 422, "not a plugat plugin"),
        (foreign, "", 409, "made for 'other'"),
        (foreign, "?transfer=true", 409, "architectures"),
    ):
        assert cause in refused(api.post(f"/plugins/{name}{query}", content=content), status)
    with socket.create_connection(("127.0.0.1", api.port)) as client:
        head = f"POST /plugins/{name} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
        client.sendall(f"{head}Content-Length: {len(whole)}\r\n\r\n".encode() + whole[:500])
        until(lambda: list(api.store.glob("scratch/*/upload")))
    api.process.logged("request", route="/plugins/{id}", status=499)

    assert not list(api.store.glob("scratch/*/upload"))
    assert (api.versions(name), api.predict(plugin_id=name)) == ([1], before)


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_on_a_full_disk_writes_fail_clearly_and_predictions_go_on(cluster, plugins):
    """A limit on the size of the process's files stands in for the disk: filling a real one needs root."""
    api, rows = cluster.serve(), review_rows(40)
    api.upload("p", plugins[0])
    api.upload("p", plugins[1])

    def room(size):
        resource.prlimit(api.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    room(0)
    for response in (
        api.post("/plugins/p", content=plugins[2].to_bytes()),
        api.put("/plugins/p/rollout", json={"live": 2}),
        api.post("/datasets", content="text\na\n"),
        api.post("/evaluate", json={"examples": rows}),
    ):
        assert "no room" in refused(response, 507)
    assert (api.answers("p"), api.answers("p@2")) == ("p@1", "p@2")
    assert not list(cluster.store.glob("scratch/*"))

    room(100_000)  # enough for a job's request, not for its checkpoint
    job = api.finished(api.submit("/train-plugin", name="p", examples=rows, **BRIEF), "failed")
    assert ("no room" in job["error"], job["attempts"]) == (True, 1)

    room(resource.RLIM_INFINITY)
    assert api.upload("p", plugins[2]) == "p@3"


BAD_INPUT = [
    ("POST", "/predict", '{"text": ""}', 200),
    ("POST", "/predict", '{"text": "", "text_pair": ""}', 200),
    ("POST", "/predict", r'{"text": "a\u0000b \u0000"}', 200),
    ("POST", "/predict", r'{"text": "half an emoji \ud83d"}', 422),
    ("POST", "/predict", b'{"text": "\xff\xfe"}', 422),
    ("POST", "/predict", "[" * 100_000, 422),
    ("POST", "/predict", '{"texts": ' + "[" * 150 + "]" * 150 + "}", 422),
    ("POST", "/predict", '{"text": ' + "9" * 10_000 + "}", 422),
    ("POST", "/predict", json.dumps(dict.fromkeys(map(str, range(50_000)))), 422),
    ("POST", "/predict", "", 422),
    ("POST", "/predict", '{"text": "a", "plugin_id": "../../store"}', 422),
    ("POST", "/predict", r'{"text": "a", "plugin_id": "a\u0000"}', 422),
    ("POST", "/predict", r'{"text": "a", "plugin_id": "a\n"}', 422),
    ("POST", "/predict", json.dumps({"text": "a" * 2**21}), 413),
    ("POST", "/predict", json.dumps({"text": "a" * 100_001}), 413),
    ("POST", "/tei/..%2F..%2Fstore/predict", '{"inputs": "a"}', 404),
    ("POST", "/hf/..", '{"inputs": "a"}', 422),
    ("POST", "/plugins/..", "x", 422),
    ("POST", "/plugins/..%2Fescape", "x", 404),
    ("POST", "/plugins/a%00", "x", 422),
    ("POST", "/plugins/a%0A", "x", 422),
    ("PUT", "/plugins/a/rollout", r'{"live": "base", "note": "\udc00"}', 422),
    ("PUT", "/plugins/a/rollout", '{"live": 1, "canary": {"version": 1, "percent": NaN}}', 422),
    ("POST", "/evaluate", '{"examples": [{"text": "a", "label": 1e999}]}', 422),
    ("GET", "/plugins/../file", None, 422),
    ("GET", "/jobs/..", None, 404),
    ("GET", "/jobs/%00", None, 404),
    ("GET", "/jobs/" + "a" * 1000, None, 404),
    ("DELETE", "/datasets/..", None, 404),
    ("PATCH", "/predict", None, 405),
]


def test_bad_input_gets_a_4xx_or_an_answer_and_harms_no_neighbour(api, name, guarded):
    api.upload(name, guarded)
    expected = api.predict(TEXTS[0], plugin_id=name)["predictions"][0]["logits"]

    def send_both(case):
        method, path, body, _ = case
        if isinstance(body, str) and body.startswith('{"text": "') and "plugin_id" not in body:
            body = f'{{"plugin_id": "{name}", {body[1:]}'
        neighbour = pool.submit(api.predict, TEXTS[0], plugin_id=name)
        return raw(api, method, path, body)[0], neighbour

    with ThreadPoolExecutor(2 * len(BAD_INPUT)) as pool:
        results = list(pool.map(send_both, BAD_INPUT))

    for (_, path, body, status), (got, neighbour) in zip(BAD_INPUT, results, strict=True):
        assert got == status, (path, str(body)[:60])
        assert neighbour.result()["predictions"][0]["logits"] == pytest.approx(expected, abs=1e-4)


def test_logs_are_json_with_a_request_id_and_no_text(api):
    secret = "tell-nobody"
    api.post("/predict", json={"text": secret, "watch": secret})
    api.post("/predict", json={"text": secret, "plugin_id": secret})
    api.post("/evaluate", json={"examples": [{"text": secret, "label": secret}]})
    rows = [{**row, "text": f"{row['text']} {secret}"} for row in review_rows(20)]
    for job in (
        api.submit("/train-plugin", name="logged", examples=rows, note=secret, **BRIEF),
        api.submit("/evaluate", examples=rows, attacks=["homoglyph"], samples=2),
    ):
        api.finished(job)
    api.get(f"/{secret}?q={secret}")
    response = api.post(
        "/predict", json={"text": secret, "routing_key": secret}, headers={"X-Request-ID": "trace-1234"}
    )

    line = api.process.logged("request", request_id="trace-1234")

    assert response.headers["x-request-id"] == "trace-1234"
    assert (line["route"], line["status"], line["texts"]) == ("/predict", 200, 1)
    assert api.process.events("job stage")  # so the jobs' own output is among these lines
    assert all(json.loads(line)["time"] for line in api.process.lines)
    assert secret not in "".join(api.process.lines) + api.get("/metrics").text


def test_overload_gets_429s_in_bounded_memory_and_sigterm_drains(cluster):
    flags = ("--max-queue-tokens", 20_000, "--threads", 1, "--drain-s", 300)
    api = cluster.serve(*flags, env={"PLUGAT_ADMIN_KEY": "", "OMP_NUM_THREADS": "2"})
    assert ok(api.get("/info"))["threads"] == 1
    server, body = psutil.Process(api.process.pid), json.dumps({"texts": [LONG] * 5})
    assert raw(api, "POST", "/predict", body)[0] == 200
    before = server.memory_info().rss

    def flood(_):
        status = raw(api, "POST", "/predict", body)[0]
        return status, server.memory_info().rss

    with ThreadPoolExecutor(100) as pool:
        results = pool.map(flood, range(500))  # 200 MB, and 50 million tokens
        small = [api.post("/predict", json={"text": "a film"}).status_code for _ in range(10)]
        statuses, sizes = zip(*results, strict=True)

    assert set(statuses) == {200, 429}
    assert statuses.count(429) > statuses.count(200)
    assert small == [200] * 10
    assert max(sizes) - before < 150 * 2**20
    assert api.metric("plugat_queue_tokens") == 0
    admin = Api(api.url, (cluster.store / "admin-key").read_text().strip())
    assert ok(admin.get("/plugins"))["plugins"] == []

    with ThreadPoolExecutor(1) as pool:
        in_progress = pool.submit(raw, api, "POST", "/predict", json.dumps({"texts": [LONG] * 10}))
        until(lambda: api.metric("plugat_queue_tokens"))
        assert api.process.stop() == 0
    assert in_progress.result()[0] == 200


def test_sigterm_ends_the_service_after_the_drain_however_slow_the_guard(cluster, model_dir):
    endless_guard = (
        "import time, plugat_cli.main; from plugat.reading.texts import Reader; read = Reader.read\n"
        "Reader.read = lambda *a, **k: time.sleep(9999 * (('slow',) in a[1])) or read(*a, **k)\n"
        "plugat_cli.main.main()"
    )
    flags = ("--model", model_dir, "--port", 0, "--drain-s", 1)
    process = cluster.start(sys.executable, "-c", endless_guard, "serve", *flags)
    api = Api(process.logged("listening")["url"])

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(api.post, "/predict", json={"text": "slow"})
        until(lambda: api.metric("plugat_queue_tokens"))
        assert process.stop() == 0

    assert "shutting down" in refused(slow.result(), 503)
