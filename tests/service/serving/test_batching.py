"""The model is held at a gate, so that what each batch holds is certain and nothing is timed."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugat_service.config import Limits
from plugat_service.serving.batcher import Query
from tests.service.harness import hosted, ok, refused, until

TEXT = "the film was great"  # 6 tokens
HUGE = "the story was dull . " * 1500  # about 160 windows


class Gate:
    def __init__(self, api):
        self.api, self.batches, self._open = api, [], threading.Event()
        self._score, self._batcher = api.service.model.score, api.service.batcher
        api.service.model.score = self.score

    def score(self, windows):
        self.batches.append([len(window) for window in windows])
        self._open.wait(120)
        if any(len(window) == 3 for window in windows):  # the text "!"
            raise RuntimeError("a fault that one request sets off")
        return self._score(windows)

    def block(self):
        """Give the model a batch to be busy with."""
        self._batcher.submit(Query([TEXT]), None)
        until(lambda: self.batches)

    def queued(self, requests):
        until(lambda: len(self._batcher._turns) == requests)

    def open(self):
        self._open.set()


@pytest.fixture
def gate(model_dir):
    with hosted(model_dir, limits=Limits(max_batch_tokens=256, max_queue_tokens=4096, stall_s=1)) as api:
        gate = Gate(api)
        yield gate
        gate.open()


@pytest.fixture
def send(gate):
    with ThreadPoolExecutor(16) as pool:
        yield lambda **body: pool.submit(gate.api.post, "/predict", json=body)
        gate.open()


def test_requests_that_arrive_during_a_batch_share_the_next(gate, send, model, plugins):
    ids = [gate.api.upload(f"p{n}", plugin) for n, plugin in enumerate(plugins)]
    gate.block()
    answers = [send(text=TEXT, plugin_id=plugin_id) for plugin_id in ids]
    gate.queued(4)

    gate.open()

    for answer, plugin in zip(answers, plugins, strict=True):
        [alone] = model.predict([TEXT], plugin=plugin)
        assert ok(answer.result())["predictions"][0]["logits"] == pytest.approx(alone.logits, abs=1e-4)
    assert gate.batches == [[6], [6, 6, 6, 6]]


def test_a_small_request_gets_into_the_next_batch_behind_a_huge_one(gate, send, model):
    gate.block()
    huge = send(text=HUGE)
    gate.queued(1)
    small = send(text=TEXT)
    gate.queued(2)

    gate.open()

    ok(small.result())
    assert ok(huge.result())["predictions"][0]["logits"] == pytest.approx(
        model.predict([HUGE])[0].logits, abs=1e-4
    )
    assert 6 in gate.batches[1]
    assert len(gate.batches) > 30
    assert max(map(sum, gate.batches)) <= 256


def test_a_full_queue_refuses_at_once_and_large_requests_leave_room_for_small(gate, send):
    gate.block()
    accepted = [send(text=HUGE)]
    gate.queued(1)

    response = gate.api.post("/predict", json={"text": HUGE})
    assert "4,096 tokens" in refused(response, 429)
    assert response.headers["retry-after"] == "1"
    assert ok(gate.api.post("/tei/base/predict", json={"inputs": HUGE}), 429)["error_type"] == "Overloaded"

    for count in range(2, 7):  # 976 tokens each: small, by a little
        accepted.append(send(texts=["great"] * 160, text_pairs=["a film"] * 160))
        gate.queued(count)
    refused(gate.api.post("/predict", json={"text": TEXT}), 429)

    gate.open()
    assert [answer.result().status_code for answer in accepted] == [200] * 6
    assert gate.api.metric("plugat_queue_tokens") == 0


def test_a_text_of_far_more_tokens_than_its_length_suggests_counts_as_large(gate, send):
    dense = "!" * 3900  # taken for 993 tokens, just under a quarter of the queue
    gate.block()
    accepted = [send(text=dense)]
    gate.queued(1)

    refused(gate.api.post("/predict", json={"text": dense}), 429)
    accepted.append(send(text=TEXT))
    until(lambda: accepted[1].done() or len(gate.api.service.batcher._turns) == 2)

    gate.open()
    assert [answer.result().status_code for answer in accepted] == [200, 200]
    assert gate.api.metric("plugat_queue_tokens") == 0


def test_a_text_that_is_slow_to_read_stalls_no_short_one(gate, send):
    model, started, go = gate.api.service.model, threading.Event(), threading.Event()
    read, long = model.read, "a film " * 286  # 2,002 characters

    def slowly(texts, **options):
        if long in texts:
            started.set()
            go.wait(120)
        return read(texts, **options)

    model.read = slowly
    gate.open()
    slow = send(text=long)
    assert started.wait(120)

    ok(send(text=TEXT).result(60))
    assert not slow.done()
    go.set()
    ok(slow.result())


def test_the_work_of_a_client_that_hangs_up_is_dropped(gate, send):
    gate.block()
    body = json.dumps({"text": HUGE}).encode()
    with socket.create_connection(("127.0.0.1", gate.api.port)) as client:
        client.sendall(
            b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        gate.queued(1)
        other = send(text=TEXT)
        gate.queued(2)
    until(lambda: gate.api.metric("plugat_queue_tokens") < 100)

    gate.open()

    ok(other.result())
    assert gate.batches == [[6], [6]]


def test_a_body_that_stalls_is_given_up(gate):
    with socket.create_connection(("127.0.0.1", gate.api.port), timeout=60) as client:
        client.sendall(b'POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"te')

        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_a_request_that_breaks_its_batch_harms_no_other(gate, send):
    gate.block()
    answers = [send(text=text) for text in (TEXT, "!", TEXT)]
    gate.queued(3)

    gate.open()

    assert [answer.result().status_code for answer in answers] == [200, 500, 200]
    assert sorted(gate.batches[1]) == [3, 6, 6]
    assert "sets off" not in answers[1].result().text


def test_the_caller_has_its_answer_while_the_shadows_batch_is_held(gate, send, plugins):
    api, model = gate.api, gate.api.service.model
    shadow = api.upload("p", plugins[0])
    api.roll_out("p", live="base", shadow=1)
    model.score = lambda windows: (gate.score if windows[0].plugin else gate._score)(windows)

    def shadowed():
        return ok(api.get(f"/plugins/{shadow}"))["traffic"]["shadow_predictions"]

    answer = send(text=TEXT, plugin_id="p")
    until(lambda: gate.batches)

    assert ok(answer.result(60))["plugin_id"] is None
    assert shadowed() == 0
    gate.open()
    assert until(shadowed) == 1


def test_the_shadow_is_dropped_under_load(gate, send, plugins):
    api = gate.api
    shadow = api.upload("p", plugins[0])
    api.roll_out("p", live="base", shadow=1)
    gate.block()
    small = send(text=TEXT, plugin_id="p")
    gate.queued(1)
    send(texts=[HUGE] * 8)
    gate.queued(2)

    gate.open()

    assert ok(small.result())["plugin_id"] is None
    traffic = until(lambda: (t := ok(api.get(f"/plugins/{shadow}"))["traffic"])["shadow_dropped"] and t)
    assert (traffic["shadow_dropped"], traffic["shadow_predictions"]) == (1, 0)


def test_loading_one_plugin_stalls_no_other_request(gate, send, plugins):
    api, started, go = gate.api, threading.Event(), threading.Event()
    gate.open()
    warm, cold = api.upload("warm", plugins[0]), api.upload("cold", plugins[1])
    api.answers(warm)
    load, loads = api.service.cache.load, []

    def slowly(name, version):
        loads.append(name)
        started.set()
        go.wait(120)
        return load(name, version)

    api.service.cache.load = slowly
    waiting = [send(text=TEXT, plugin_id=cold) for _ in range(3)]
    started.wait(120)

    assert api.answers(warm) == warm
    go.set()
    assert [ok(answer.result())["plugin_id"] for answer in waiting] == [cold] * 3
    assert loads == ["cold"]


@pytest.mark.usefixtures("two_threads")
def test_overlapping_requests_run_side_by_side_and_windows_keep_their_order(model_dir, model):
    texts = ["the film was great"] * 60 + ["the story was dull"] * 60
    with hosted(model_dir, limits=Limits(max_batch_tokens=256)) as api:
        batcher, score, threads = api.service.batcher, api.service.model.score, []
        overtaken = threading.Event()

        def first_batch_ends_last(windows):
            threads.append(threading.current_thread())
            if len(threads) == 1:
                assert overtaken.wait(60)
            elif len(threads) == 4:
                overtaken.set()
            return score(windows)

        api.service.model.score = first_batch_ends_last
        batcher._crowded_until = float("inf")
        predictions = batcher.submit(Query(texts), None).result(120)

    assert len(set(threads)) == 2
    assert [each.label for each in predictions] == [each.label for each in model.predict(texts)]
    assert len({each.label for each in predictions}) == 2
