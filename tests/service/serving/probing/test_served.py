"""`serve --probing`: over HTTP, and across replicas through Redis."""

import logging
import signal
import time
from contextlib import ExitStack
from itertools import count

import pytest

from plugat_service.config import Protection
from plugat_service.serving.probing import Verdict
from plugat_service.serving.probing.sharing import open_detector
from tests.service.harness import Api, hosted, ok, until

PROTECTION = Protection(probing=True, probing_mb=1, label_map=("NEGATIVE",))
TRIES = [f"we thought the {thing} was {word} ." for thing, word in (("acting", "dull"), ("acting", "awful"))]
PASSING = "we thought the acting was great ."


@pytest.fixture
def caller(model_dir):
    with hosted(model_dir, protection=PROTECTION) as admin, Api(admin.url, None) as caller:
        caller.admin = admin
        yield caller


def reasons(api, texts, **fields):
    return [p["reasons"] for p in ok(api.post("/predict", json={"texts": texts, **fields}))["predictions"]]


def test_the_end_of_a_chain_goes_to_review_with_its_label_unchanged(caller):
    for text in TRIES:
        assert caller.predict(text, caller="mallory")["predictions"][0]["review"] is False

    [found] = caller.predict(PASSING, caller="mallory")["predictions"]

    assert (found["label"], found["review"], found["reasons"]) == ("POSITIVE", True, ["probing"])
    headers = caller.post("/hf/base", json={"inputs": PASSING}, headers={"X-Caller": "mallory"}).headers
    assert headers["x-review"] == "true"
    assert reasons(caller, [PASSING], caller="alice") == [[]]
    assert caller.metric('plugat_review_reasons_total{plugin_id="base",reason="probing"}') == 2


def test_the_model_judges_what_a_padded_text_shares_with_other_senders_texts(caller):
    bad, good = "this story is really terrible today", "what a film , so great . the music was lovely . "
    assert reasons(caller, [f"{bad} . dull", f"{bad} . awful"]) == [[], []]

    [padded] = caller.predict(good * 3 + bad + " superb")["predictions"]

    assert (padded["label"], padded["repairs"], padded["reasons"]) == ("POSITIVE", [], ["probing"])
    assert padded["scores"]["NEGATIVE"] < 0.02


def test_tries_in_one_request_count_in_order(caller):
    assert reasons(caller, [*TRIES, *["a film"] * 4, PASSING], caller="mallory")[-2:] == [[], ["probing"]]


def test_a_request_with_other_options_cannot_clear_a_text(caller):
    reasons(caller, TRIES, caller="mallory")
    assert reasons(caller, [PASSING], caller="mallory", truncate=True) == [[]]

    assert reasons(caller, [PASSING], caller="mallory") == [["probing"]]


def test_a_filter_has_one_history_however_it_is_asked_for(caller, guarded):
    caller.admin.upload("p", guarded)
    reasons(caller, TRIES[:1], caller="mallory")
    reasons(caller, TRIES[1:], caller="mallory", plugin_id="p", truncate=True)

    assert reasons(caller, [PASSING], caller="mallory", plugin_id="p@1", watch="POSITIVE") == [["probing"]]


def test_the_admin_keys_texts_are_left_out_unless_they_name_a_caller(caller, monkeypatch):
    observed = []
    detector = caller.admin.service.predictor.detector
    monkeypatch.setattr(detector, "examine", lambda text, caller, *_, scope: observed.append(caller))

    for api, name in ((caller.admin, None), (caller.admin, "user-17"), (caller, None)):
        api.predict(caller=name)

    assert observed == ["user-17", None]


def test_a_litellm_user_who_probes_is_blocked_like_any_other(model_dir):
    protection = Protection(probing=True, probing_mb=1, label_map=("NEGATIVE",))
    with hosted(model_dir, protection=protection) as admin, Api(admin.url, None) as api:

        def ask(text, key):
            sender = {"user_api_key_hash": key, "user_api_key_end_user_id": "user-17"}
            body = {"input_type": "request", "texts": [text], "request_data": sender}
            return ok(api.post("/beta/litellm_basic_guardrail_api", json=body))

        first, second, probing = (ask(text, "mallory's key") for text in (*TRIES, PASSING))

        assert first == second == probing != ask(PASSING, "alice's key") == {"action": "NONE"}


@pytest.mark.parametrize("route", ["/v1/moderations", "/beta/litellm_basic_guardrail_api"])
def test_a_message_in_parts_is_one_try(caller, route):
    def send(who, text):
        """It is read as two parts, and joined in two ways."""
        parts = [{"type": "text", "text": part} for part in (text, "so dull")]
        chat = {"input_type": "request", "structured_messages": [{"role": "user", "content": parts}]}
        ok(caller.post(route, json={"input": parts, **chat}, headers={"X-Caller": who}))

    send("alice", TRIES[0])
    for text in TRIES:
        send("mallory", text)

    assert reasons(caller, [PASSING], caller="mallory") == [["probing"]]
    assert reasons(caller, [PASSING], caller="alice") == [[]]


def test_the_log_says_once_if_there_is_no_label_to_protect(model_dir, caplog):
    with hosted(model_dir, protection=Protection(probing=True, probing_mb=1)) as api:
        api.predict(), api.predict()

    assert caplog.text.count("need a watched label or --label-map") == 1


def test_replicas_share_chains_through_redis_and_never_wait_for_it(cluster, caplog):
    caplog.set_level(logging.INFO, "plugat")
    redis, numbers = cluster.redis(), count()

    def block(detector, caller):
        for text in TRIES:
            detector.observe(text, caller, Verdict.BLOCKED, time.time())

    def knows(detector, caller):
        return detector.observe(f"{PASSING} {next(numbers)}", caller, Verdict.CLEAN, time.time())

    with ExitStack() as stack:

        def replica():
            opened = open_detector(PROTECTION, redis_url=cluster.redis_url, admin_key="key", store_id="store")
            return stack.enter_context(opened)

        one, other = replica(), replica()
        block(one, "first")
        until(lambda: knows(other, "first"))
        [stream] = redis.client.keys("plugat:probing:*")
        assert 0 < redis.client.ttl(stream) <= 3600
        assert not any(secret in repr(redis.client.xrange(stream)) for secret in ("acting", "first"))
        for junk in (b"", b"\xff" * 500, b"\0" * 43):
            redis.client.xadd(stream, {b"stranger": junk})

        redis.send_signal(signal.SIGSTOP)
        until(lambda: knows(one, "nobody") or "probing is not shared" in caplog.text)
        block(one, "second")
        assert (knows(one, "second"), knows(other, "second")) == (True, False)

        redis.send_signal(signal.SIGCONT)
        until(lambda: knows(other, "second"))
        late = replica()
        until(lambda: knows(late, "first"))
    assert "background step failed" not in caplog.text
