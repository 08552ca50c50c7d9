"""The routes that the console needs, without a browser."""

import logging
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from plugat_service.analysis import LIGHT_ATTACKS, MAX_WEIGHTS
from plugat_service.config import Limits
from tests.service.harness import Api, ok, refused, until
from tests.tiny import random_plugin

ROOT = Path(__file__).parents[3]
FILES = sorted((ROOT / "service/plugat_service/console").iterdir())
TEXT = "the film was terrible"


def log_odds(prediction, label):
    negative, positive = prediction["logits"]
    return negative - positive if label == "NEGATIVE" else positive - negative


@contextmanager
def model_held(api, monkeypatch):
    """The model stops in its next batch until the block ends. Yields the lengths of each batch's windows."""
    model, go, batches = api.service.model.backend, threading.Event(), []
    score = model.score

    def held(windows):
        batches.append([len(window) for window in windows])
        go.wait(120)
        return score(windows)

    monkeypatch.setattr(model, "score", held)
    try:
        yield batches
    finally:
        go.set()


def test_the_files_need_no_key_and_the_routes_do(api):
    with Api(api.url, key=None) as stranger:
        for path in ("/", *(f"/console/{file.name}" for file in FILES)):
            policy = stranger.get(path).raise_for_status().headers["content-security-policy"]
            assert policy.startswith("default-src 'none'; script-src 'self';")
            assert "unsafe" not in policy
        for path in ("/docs", "/console/absent.js", "/console/..%2Fconfig.py"):
            refused(stranger.get(path), 404)
        for path in ("/explain", "/attack"):
            refused(stranger.post(path, json={"text": TEXT}), 401)


def test_the_wheel_holds_every_file(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"plugat_service/console/{file.name}" for file in FILES} <= set(wheel.namelist())


def test_a_word_weighs_what_the_label_loses_without_it(api, guarded):
    api.upload("reviews", guarded)
    typed = "the film was t3rrible"

    found = ok(api.post("/explain", json={"text": typed, "plugin_id": "reviews"}))

    assert ok(api.get("/plugins/reviews@1"))["traffic"]["predictions"] == 0
    assert (found["plugin_id"], found["repaired"]["text"]) == ("reviews@1", TEXT)
    without = ["film was t3rrible", "the was t3rrible", "the film t3rrible", "the film was"]
    whole, *rest = (
        log_odds(api.predict(text, plugin_id="reviews")["predictions"][0], "NEGATIVE")
        for text in (typed, *without)
    )
    assert [word["weight"] for word in found["words"][::2]] == pytest.approx(
        [whole - r for r in rest], abs=1e-3
    )


def test_the_pieces_are_always_the_whole_text(api):
    for text, words in (
        ("", 0),
        (" \n", 0),
        ("great", 1),
        (" a\n\nb\u200b c ", 3),
        ("很好 ok", 3),
        ("a " * 500, 63),
    ):
        for body in ({"text": text}, {"text": "", "text_pair": text}):
            pieces = ok(api.post("/explain", json=body))["words"]

            assert "".join(piece["text"] for piece in pieces) == text
            assert sum(piece["weight"] is not None for piece in pieces) == words <= MAX_WEIGHTS


def test_the_list_of_attacks_has_the_defaults_for_a_plugin(api, model, name):
    plugin_id = api.upload(name, random_plugin(model, guard=False).replace(watch=("NEGATIVE",)))

    base, filtering = ok(api.get("/attacks")), ok(api.get("/attacks", params={"plugin_id": plugin_id}))

    assert [each["name"] for each in base["attacks"] if each["is_light"]] == list(LIGHT_ATTACKS)
    assert (base["default"][0], base["samples"]) == ("deepwordbug", 100)
    assert (filtering["default"][0], filtering["samples"]) == ("added-once", 50)


def test_every_attack_runs_and_what_it_finds_fools_predict(api, caplog):
    caplog.set_level(logging.INFO, "plugat")
    found = {name: ok(api.post("/attack", json={"text": TEXT, "attack": name})) for name in LIGHT_ATTACKS}

    assert {found[name]["outcome"] for name in ("deepwordbug", "homoglyph", "pwws")} == {"fooled"}
    for result in found.values():
        assert (result["outcome"] == "fooled") == (result["evasion"] is not None)
        if result["evasion"]:
            assert api.predict(result["evasion"]["text"])["predictions"][0]["label"] == "POSITIVE"
    assert ok(api.post("/attack", json={"text": ""}))["outcome"] == "untried"
    until(lambda: "/attack" in str([vars(record) for record in caplog.records]))
    assert "terrible" not in str([vars(record) for record in caplog.records])


@pytest.mark.parametrize("route", ["/explain", "/attack"])
def test_a_mistake_is_refused(api, route):
    assert "1,000 (--max-analysis-chars)" in refused(
        api.post(route, json={"text": "a" * 999, "text_pair": "bb"}), 413
    )
    refused(api.post(route, json={"text": TEXT, "plugin_id": "absent"}), 404)
    refused(api.post(route, json={"text": TEXT, "plugin": "reviews"}), 422)
    refused(api.post(route, json={"text": TEXT, "attack": "gbda"}), 422)


def test_a_prediction_goes_before_the_rest_of_an_analysis(api, monkeypatch):
    with ThreadPoolExecutor(2) as pool:
        with model_held(api, monkeypatch) as batches:
            analysis = pool.submit(api.post, "/explain", json={"text": "great " * 40})
            until(lambda: batches)
            prediction = pool.submit(api.predict, "awful")
            assert "Another text" in refused(api.post("/attack", json={"text": TEXT}), 429)
        prediction.result(), ok(analysis.result())

    assert batches[:2] == [[42], [3]]
    assert max(map(sum, batches)) <= api.service.max_batch_tokens // 4


@pytest.mark.parametrize("api", [{"limits": Limits(analysis_s=0.3)}], indirect=True)
def test_an_explanation_that_gets_no_time_is_refused(api, monkeypatch):
    with model_held(api, monkeypatch):
        assert "0.3 seconds (--analysis-s)" in refused(api.post("/explain", json={"text": TEXT}), 429)


@pytest.mark.parametrize("api", [{"limits": Limits(analysis_s=2)}], indirect=True)
def test_an_attack_that_runs_out_of_time_does_not_claim_that_the_model_held(api, monkeypatch):
    score, go = api.service.model.backend.score, threading.Event()
    monkeypatch.setattr(
        api.service.model.backend, "score", lambda w: (len(w) == 1 or go.wait(120)) and score(w)
    )
    try:
        result = ok(api.post("/attack", json={"text": TEXT}))
    finally:
        go.set()

    assert (result["outcome"], result["evasion"]) == ("out_of_time", None)


def test_a_client_that_hangs_up_ends_its_analysis(api, monkeypatch):
    with model_held(api, monkeypatch) as batches:
        with pytest.raises(httpx.ReadTimeout):
            api.post("/attack", json={"text": TEXT}, timeout=0.3)
        until(lambda: api.metric('plugat_request_seconds_count{method="POST",route="/attack",status="499"}'))

    ok(api.post("/explain", json={"text": ""}))
    assert batches in ([[6], [2]], [[2]])


def test_a_change_that_was_decided_on_an_older_revision_is_refused(api, guarded):
    api.upload("reviews", guarded)
    seen = api.roll_out("reviews", live=1, shadow="base", revision=1)
    assert seen["rollback_to"] == {"live": 1, "canary": None, "shadow": None}

    refused(api.put("/plugins/reviews/rollout", json={"live": "base", "revision": 1}), 409)
    refused(api.post("/plugins/reviews/rollback", json={"revision": 1}), 409)

    assert ok(api.post("/plugins/reviews/rollback", json={"revision": 2}))["rollout"] == seen["rollback_to"]
    assert ok(api.post("/plugins/reviews/rollback"))["rollback_to"] is None
