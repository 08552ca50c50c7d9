"""The model is held at a gate, so that what each batch holds is certain and nothing is timed."""

import gc
import json
import socket
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat.reading.texts import Reader
from plugat_service.config import Limits
from plugat_service.errors import OverloadedError
from plugat_service.metrics import Metrics
from plugat_service.serving import scheduler as scheduling
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.scheduler import Scheduler
from tests.service.harness import hosted, ok, refused, until
from tests.tiny import filter_plugin, review_rows, reviewing_plugin, with_early_exit

TEXT = "the film was great"  # 6 tokens
MEDIUM = "the story was dull . " * 40  # 200 tokens
HUGE = "the story was dull . " * 1500  # about 160 windows
DOUBTFUL = "the great film was `drdeaful`"  # a review rule reads it twice


class Gate:
    """Holds each batch for which `holds(windows)` is true, until it is opened."""

    def __init__(self, api):
        self.api, self.batches, self._open = api, [], threading.Event()
        self.holds = lambda windows: True
        self._score, self.scheduler = api.service.model.backend.score, api.service.scheduler
        api.service.model.backend.score = self.score

    def score(self, windows):
        self.batches.append([len(window) for window in windows])
        if self.holds(windows):
            self._open.wait(120)
        if any(len(window) == 3 for window in windows):  # the text "!"
            raise RuntimeError("a fault that one request sets off")
        return self._score(windows)

    def block(self, text=TEXT):
        """Give that text's lane a batch to be busy with."""
        before = len(self.batches)
        answer = self.scheduler.submit(Inputs([text]), None)
        until(lambda: len(self.batches) > before)
        return answer

    def queued(self, requests):
        until(lambda: sum(len(lane.ready) for lane in self.scheduler.lanes.by_size) == requests)

    def open(self):
        self._open.set()


@contextmanager
def reading_held(is_slow):
    """The guard stops on each text for which `is_slow` is true, until the block ends. Yields those texts."""
    go, held = threading.Event(), []

    def slowly(reader, inputs, **options):
        texts = [text for text, *_ in inputs]
        if any(map(is_slow, texts)):
            held.extend(texts)
            go.wait(120)
        return read(reader, inputs, **options)

    read = Reader.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Reader, "read", slowly)
        try:
            yield held
        finally:
            go.set()


@contextmanager
def scheduler_for(model, *, max_batch_tokens=256):
    scheduler = Scheduler(model, Metrics(), max_batch_tokens=max_batch_tokens, max_queue_tokens=65_536)
    try:
        yield scheduler
    finally:
        scheduler.close()


@pytest.fixture
def gate(model_dir):
    with hosted(
        model_dir,
        default_plugin="base",
        limits=Limits(max_batch_tokens=256, max_queue_tokens=4096, stall_s=1),
    ) as api:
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


def test_texts_that_pass_an_early_exit_go_on_together_whatever_their_requests(gate, send, model):
    texts = [row["text"] for row in review_rows(12)]
    plugin = with_early_exit(filter_plugin(model).only("guard"), model, texts=texts)
    plugin_id, passes = gate.api.upload("p", plugin), []
    gate.block()
    answers = [send(text=text, plugin_id=plugin_id) for text in texts]
    gate.queued(12)

    with gate.api.service.model.encoder.layers[-1].register_forward_hook(lambda *_: passes.append(1)):
        gate.open()
        served = [ok(answer.result())["predictions"][0] for answer in answers]

    alone = [model.predict([text], plugin=plugin)[0] for text in texts]
    assert [each["stopped_early"] for each in served] == [each.stopped_early for each in alone]
    np.testing.assert_allclose(
        [each["logits"] for each in served], [each.logits for each in alone], atol=1e-4
    )
    assert 2 < sum(each.stopped_early for each in alone) < 10
    assert len(passes) == 2  # for the request that blocked the lane, and for all that went on


def test_a_small_request_is_answered_while_larger_ones_hold_the_model(gate, send, model):
    gate.holds = lambda windows: len(windows[0]) > 6
    larger = [send(text=text) for text in (HUGE, MEDIUM)]
    until(lambda: len(gate.batches) == 2)

    ok(send(text=TEXT).result(60))

    assert len(gate.batches) == 3
    gate.open()
    for answer, alone in zip(larger, model.predict([HUGE, MEDIUM]), strict=True):
        assert ok(answer.result())["predictions"][0]["logits"] == pytest.approx(alone.logits, abs=1e-4)
    assert max(map(sum, gate.batches)) <= 256


def test_small_requests_that_never_let_up_do_not_starve_a_large_one(gate, send):
    gate.holds = lambda windows: len(windows[0]) == 6
    gate.block()
    send(text=TEXT)
    gate.queued(1)

    ok(send(text=HUGE).result(60))

    assert max(map(sum, gate.batches)) <= 256 // 4  # so that it gives way soon


def test_a_larger_lanes_guard_does_not_run_far_ahead_of_the_model(gate, monkeypatch):
    gate.holds = lambda windows: len(windows[0]) == 6
    gate.block()
    lane, most_ready = gate.scheduler.lanes.by_size[1], []
    gate.holds = lambda windows: most_ready.append(len(lane.ready))
    read = Reader.read
    monkeypatch.setattr(Reader, "read", lambda *given, **options: time.sleep(0.03) or read(*given, **options))

    for answer in [gate.scheduler.submit(Inputs([MEDIUM]), None) for _ in range(8)]:
        answer.result(60)

    assert max(most_ready) <= 3


def test_requests_in_one_lane_take_turns(gate, send):
    gate.block(HUGE[:7000])
    send(texts=[TEXT] * 200)
    gate.queued(2)

    gate.open()

    until(lambda: gate.api.metric("plugat_queue_tokens") == 0)
    assert {6, 64} == set(gate.batches[1])


def test_a_full_lane_refuses_at_once_and_leaves_room_in_the_others(gate, send):
    gate.block(HUGE)
    response = gate.api.post("/predict", json={"text": HUGE})
    assert "4,096 tokens" in refused(response, 429)
    assert response.headers["retry-after"] == "1"
    assert ok(gate.api.post("/tei/base/predict", json={"inputs": HUGE}), 429)["error_type"] == "Overloaded"

    accepted = []
    with pytest.raises(OverloadedError):  # noqa: PT012
        for _ in range(130):
            accepted.append(gate.scheduler.submit(Inputs([MEDIUM]), None))
    small = send(text=TEXT)
    until(lambda: [6] in gate.batches)

    gate.open()
    ok(small.result())
    assert len([answer.result(120) for answer in accepted]) > 10
    until(lambda: gate.api.metric("plugat_queue_tokens") == 0)


def test_a_text_of_far_more_tokens_than_its_length_suggests_moves_to_their_lane(gate, send):
    dense = "!" * 3900  # taken for 977 tokens, just under a quarter of the queue
    gate.block(dense)

    refused(gate.api.post("/predict", json={"text": dense}), 429)

    assert [lane.tokens > 0 for lane in gate.scheduler.lanes.by_size] == [False, False, True]


@pytest.mark.parametrize("slow", ["qxz " * 50, "qxz " * 500, MEDIUM, HUGE], ids=len)
def test_a_text_that_is_slow_to_read_stalls_no_short_one(model, slow):
    with scheduler_for(model) as scheduler:
        with reading_held(slow.__eq__) as held:
            answer = scheduler.submit(Inputs([slow]), None)
            until(lambda: held)

            assert scheduler.submit(Inputs([TEXT]), None).result(60)[0].prediction.label == "POSITIVE"
        answer.result(60)


def test_the_work_of_a_client_that_hangs_up_is_dropped(gate, send):
    gate.block(HUGE[:7000])
    waiting = gate.api.metric("plugat_queue_tokens")
    body = json.dumps({"texts": [TEXT] * 200}).encode()
    with socket.create_connection(("127.0.0.1", gate.api.port)) as client:
        client.sendall(
            b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        gate.queued(2)
    until(lambda: gate.api.metric("plugat_queue_tokens") == waiting)

    gate.open()

    until(lambda: gate.api.metric("plugat_queue_tokens") == 0)
    assert not any(6 in batch for batch in gate.batches)


def test_a_cancelled_request_is_freed_at_once_and_no_more_of_it_is_read(model):
    slow = "qxz " * 1500
    with scheduler_for(model) as scheduler:
        with reading_held(slow.__eq__) as held:
            first = scheduler.submit(Inputs([slow] * 16), None)
            until(lambda: held)
            first.cancel()
            gc.disable()
            try:
                for _ in range(3):
                    inputs = Inputs([slow] * 200)
                    kept = weakref.ref(inputs)
                    scheduler.submit(inputs, None).cancel()
                    del inputs
                    assert kept() is None
            finally:
                gc.enable()
        scheduler.submit(Inputs([HUGE] * 3), None).result(60)

    assert (len(held), scheduler.lanes.waiting_tokens) == (1, 0)


def test_a_cancelled_request_leaves_its_lane_even_if_its_reader_notices_first(model):
    with scheduler_for(model) as scheduler:
        with reading_held(DOUBTFUL.__eq__) as held:
            answer = scheduler.submit(Inputs([DOUBTFUL]), None)
            until(lambda: held)
            # A future counts as done a moment before it runs its callbacks.
            run_callbacks, answer._invoke_callbacks = answer._invoke_callbacks, lambda: None
            answer.cancel()
        scheduler.submit(Inputs([TEXT]), None).result(60)
        run_callbacks()

        until(lambda: scheduler.lanes.waiting_tokens == 0, seconds=10)


def test_an_answer_and_its_plugin_are_freed_with_no_garbage_collection(model):
    plugin = reviewing_plugin(model)
    with scheduler_for(model) as scheduler:
        gc.disable()
        try:
            answer = scheduler.submit(Inputs([DOUBTFUL]), plugin)
            answer.result(60)
            kept = [weakref.ref(answer), weakref.ref(plugin)]
            del answer, plugin
            scheduler.submit(Inputs([TEXT]), None).result(60)
            until(lambda: not any(each() for each in kept), seconds=10)
        finally:
            gc.enable()


def test_bodies_are_freed_at_once_when_their_clients_hang_up_or_are_refused(gate):
    body = json.dumps({"texts": ["a" * 100_000] * 10}).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
    gone = 'plugat_request_seconds_count{method="POST",route="/predict",status="499"}'
    gc.disable()  # a collection may be a long way off
    tracemalloc.start()
    try:
        with reading_held(bool):
            for count in range(1, 9):
                with socket.create_connection(("127.0.0.1", gate.api.port)) as client:
                    client.sendall(head + body)
                    until(lambda: gate.scheduler.lanes.waiting_tokens)
                    refused(gate.api.post("/predict", content=body), 429)
                until(lambda count=count: gate.api.metric(gone) == count)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()

    assert kept < 4 * len(body)


def test_closing_does_not_wait_for_a_slow_guard(model):
    with reading_held(bool) as held:
        with scheduler_for(model) as scheduler:
            scheduler.submit(Inputs([TEXT]), None)
            until(lambda: held)
            started = time.monotonic()

        assert time.monotonic() - started < 60
        assert all(thread.daemon for thread in threading.enumerate() if thread.name == "reader")


REQUESTS = st.lists(st.sampled_from([TEXT, "", MEDIUM, "!" * 200, DOUBTFUL]), min_size=1, max_size=7)


@pytest.fixture(scope="module")
def reviewing(model):
    return reviewing_plugin(model)


@settings(max_examples=20)
@given(st.lists(st.tuples(REQUESTS, st.booleans()), max_size=8), st.booleans())
def test_any_mix_of_requests_and_cancellations_gets_the_librarys_answers(model, reviewing, requests, reviews):
    plugin = reviewing if reviews else None
    with scheduler_for(model) as scheduler:
        answers = [scheduler.submit(Inputs(texts), plugin) for texts, _ in requests]
        for answer, (_, hangs_up) in zip(answers, requests, strict=True):
            if hangs_up:
                answer.cancel()

        for answer, (texts, _) in zip(answers, requests, strict=True):
            if not answer.cancelled():
                served = [decision.prediction for decision in answer.result(60)]
                expected = model.predict(texts, plugin=plugin)
                np.testing.assert_allclose(
                    [p.logits for p in served], [p.logits for p in expected], atol=1e-4
                )
                assert [p.reasons for p in served] == [p.reasons for p in expected]
        lanes = scheduler.lanes.by_size
        until(
            lambda: not any(lane.tokens or lane.ready_tokens or lane.ready or lane.unread for lane in lanes)
        )


def test_a_second_reading_holds_up_no_other_answer_of_its_batch(gate, model, reviewing):
    gate.block()
    doubtful, honest = (gate.scheduler.submit(Inputs([text]), reviewing) for text in (DOUBTFUL, TEXT))
    gate.queued(2)
    go_on = threading.Event()

    def hold_the_third_batch(windows):
        if len(gate.batches) == 2:
            go_on.wait(120)
        return gate.score(windows)

    gate.api.service.model.backend.score = hold_the_third_batch
    gate.open()

    assert not honest.result(60)[0].prediction.review
    assert len(gate.batches[1]) == 2
    assert not doubtful.done()
    go_on.set()
    assert doubtful.result(60)[0].prediction.reasons == model.predict([DOUBTFUL], plugin=reviewing)[0].reasons


def test_the_second_readings_of_a_long_text_keep_to_the_size_of_a_batch(gate, model, reviewing):
    text = f"{DOUBTFUL} . " * 150
    gate.open()

    answer = gate.scheduler.submit(Inputs([text]), reviewing).result(60)[0].prediction

    assert sum(map(len, gate.batches)) > answer.windows + 4  # more second windows than one batch holds
    assert max(map(sum, gate.batches)) <= 256
    assert answer.reasons == model.predict([text], plugin=reviewing)[0].reasons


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
    ok(gate.api.get("/health"))


def test_a_failure_that_ruins_the_device_fails_the_probes_until_the_model_works_again(gate):
    api, model = gate.api, gate.api.service.model

    def ruined(windows):
        raise RuntimeError("CUDA error: device-side assert triggered")

    model.backend.score = ruined
    assert "Restart" in refused(api.post("/predict", json={"text": TEXT}), 503)
    assert [api.get(path).status_code for path in ("/health", "/ready", "/tei/base/health")] == [503] * 3

    del model.backend.score
    api.predict()
    ok(api.get("/health"))


def test_logits_that_are_not_finite_fail_their_own_request_only(gate, send):
    def overflow(windows):
        pairs = zip(windows, gate.score(windows), strict=True)
        return [each._replace(logits=each.logits * np.nan) if len(w) == 4 else each for w, each in pairs]

    gate.api.service.model.backend.score = overflow
    gate.block()
    overflowing, other = send(text="a film"), send(text=TEXT)
    gate.queued(2)

    gate.open()

    assert "finite" in refused(overflowing.result(), 500)
    ok(other.result())
    ok(gate.api.get("/health"))


def test_the_caller_has_its_answer_while_the_shadows_batch_is_held(gate, send, plugins):
    api = gate.api
    shadow = api.upload("p", plugins[0])
    api.roll_out("p", live="base", shadow=1)
    gate.holds = lambda windows: windows[0].plugin

    def shadowed():
        return ok(api.get(f"/plugins/{shadow}"))["traffic"]["shadow_predictions"]

    answer = send(text=TEXT, plugin_id="p")
    until(lambda: len(gate.batches) == 2)

    assert ok(answer.result(60))["plugin_id"] is None
    assert shadowed() == 0
    gate.open()
    assert until(shadowed) == 1


def test_the_shadow_is_dropped_under_load(gate, send, plugins):
    api = gate.api
    shadow = api.upload("p", plugins[0])
    api.roll_out("p", live="base", shadow=1)
    gate.holds = lambda windows: len(windows[0]) > 6
    gate.block(HUGE)

    assert api.predict(TEXT, plugin_id="p")["plugin_id"] is None

    traffic = until(lambda: (t := ok(api.get(f"/plugins/{shadow}"))["traffic"])["shadow_dropped"] and t)
    assert (traffic["shadow_dropped"], traffic["shadow_predictions"]) == (1, 0)


def test_loading_one_plugin_stalls_no_other_request(gate, send, plugins):
    api, started, go = gate.api, threading.Event(), threading.Event()
    gate.open()
    warm, cold = (api.upload("p", plugin) for plugin in plugins[:2])  # only the live one is loaded unasked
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
    assert loads == ["p"]


@pytest.mark.usefixtures("two_threads")
def test_overlapping_requests_run_side_by_side_and_windows_keep_their_order(model_dir, model):
    texts = ["the film was great"] * 60 + ["the story was dull"] * 60
    with hosted(model_dir, limits=Limits(max_batch_tokens=256)) as api:
        scheduler, score, threads = api.service.scheduler, api.service.model.backend.score, []
        overtaken = threading.Event()

        def first_batch_ends_last(windows):
            threads.append(threading.current_thread())
            if len(threads) == 1:
                assert overtaken.wait(60)
            elif len(threads) == 4:
                overtaken.set()
            return score(windows)

        api.service.model.backend.score = first_batch_ends_last
        scheduler._crowded_until = float("inf")
        predictions = [each.prediction for each in scheduler.submit(Inputs(texts), None).result(120)]

    assert all(thread.name.startswith("batch") for thread in threads)  # those that have one core each
    assert [each.label for each in predictions] == [each.label for each in model.predict(texts)]
    assert len({each.label for each in predictions}) == 2


@pytest.mark.usefixtures("two_threads")
def test_a_large_request_gets_both_cores_only_while_no_small_one_needs_one(gate, send, monkeypatch):
    monkeypatch.setattr(scheduling, "_IN_USE_S", 1.0)
    gate.holds = lambda windows: len(windows[0]) > 6
    gate.scheduler._crowded_until = float("inf")
    started = time.monotonic()
    gate.api.predict(TEXT)

    send(text=HUGE)

    until(lambda: len(gate.batches) == 3)
    assert time.monotonic() - started > 1.0
