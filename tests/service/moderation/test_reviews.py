"""Capturing texts, sharing them among moderators, and verdicts."""

import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from plugat.errors import InputError
from plugat_service.config import Protection, Retention, WorkerConfig
from plugat_service.errors import StoreError
from plugat_service.moderation import capturing
from plugat_service.storage import holds
from plugat_service.storage.store import open_keys
from tests.service.harness import KEY, Api, hosted, ok, refused, review_if, until
from tests.tiny import build_model, random_plugin, reviewing_plugin

MODERATOR = "moderator-key-of-the-tests"
SCAM = "we thought the film was great, so claim your free ticket at the door before the {} closes"


def unlike(count, seed=0):
    """Texts of which none is a near-copy of another."""
    rng = random.Random(seed)
    return [f"the film was great {rng.getrandbits(160):x}" for _ in range(count)]


@pytest.fixture
def serve(model_dir, plugins, tmp_path):
    """Starts a replica whose plugin `p` sends every text to review."""
    with ExitStack() as stack:

        def start(store=tmp_path / "store", *, reviewing=True, **settings):
            usual = {"retention": Retention(capture_days=1), "moderator_key": MODERATOR}
            api = stack.enter_context(hosted(model_dir, store=store, **usual | settings))
            if not ok(api.get("/plugins"))["plugins"]:
                api.upload("p", plugins[0])
            review_if(api, lambda *_: reviewing)
            return api

        yield start


def outcomes(api):
    lines = (
        line for line in api.get("/metrics").text.splitlines() if line.startswith("plugat_captures_total")
    )
    counts = {line.split('"')[1]: float(line.split()[-1]) for line in lines}
    return {outcome: count for outcome, count in counts.items() if count}


def send(api, texts, **fields):
    """Returns once each text has been kept or dropped."""
    before = sum(outcomes(api).values())
    ok(api.post("/predict", json={"texts": texts, "plugin_id": "p", **fields}))
    until(lambda: sum(outcomes(api).values()) == before + len(texts))


def take(api, moderator="ann", **params):
    return ok(api.get("/reviews", params={"moderator": moderator, **params}))


def texts_in(batch):
    return [each["text"] for item in batch["reviews"] for each in (item, *item["copies"])]


def stored(api):
    """All of the store's keys and contents, but for plugins."""
    keys = open_keys(api.service.store.location)
    entries = (entry for entry in keys.list("") if not entry.key.startswith("plugins/"))
    return b"".join(entry.key.encode() + (keys.get(entry.key) or b"") for entry in entries).decode()


def verdicts(api):
    return {row["text"]: row["labels"] for row in ok(api.get("/feedback"))["verdicts"]}


def test_nothing_is_kept_unless_asked(serve):
    api = serve(retention=Retention())
    assert api.predict("a secret film", plugin_id="p")["predictions"][0]["review"]
    time.sleep(0.5)

    assert take(api) == take(api) | {"reviews": [], "waiting": 0, "capturing": False}
    assert "secret" not in stored(api)


def test_a_caller_can_ask_that_a_text_is_not_kept(serve):
    api = serve(protection=Protection(label_map=("NEGATIVE=toxicity",)))
    comment = {"comment": {"text": "secret one"}, "requestedAttributes": {"TOXICITY": {}}}
    ok(api.post("/v1alpha1/comments:analyze", json=comment | {"doNotStore": True}))
    ok(api.post("/v1alpha1/comments:analyze", json=comment | {"do_not_store": True}))
    ok(api.post("/v1/moderations", json={"input": "secret two"}, headers={"X-Do-Not-Store": "true"}))
    api.predict("secret three", do_not_store=True)
    ok(api.post("/v1alpha1/comments:analyze", json=comment | {"comment": {"text": "a kept comment"}}))

    assert texts_in(until(lambda: (batch := take(api))["reviews"] and batch)) == ["a kept comment"]
    assert "secret" not in stored(api)


def test_a_real_rules_doubts_reach_the_moderator_and_no_log(serve, model, caplog):
    caplog.set_level(logging.INFO, "plugat")
    api, text = serve(reviewing=False), "👍 the film was gr3at, `terirble`"
    api.upload("real", reviewing_plugin(model, tamper_weight=3))
    ok(
        api.post(
            "/predict", json={"texts": ["the film was great", text], "plugin_id": "real", "caller": "u-17"}
        )
    )

    [item] = until(lambda: take(api)["reviews"])

    explained = ok(api.post("/explain", json={"text": text, "plugin_id": "real"}))
    assert (item["review"], item["repaired"]) == (explained["review"], explained["repaired"])
    assert [word["text"] for word in item["review"]["doubtful"]] == ["gr3at", "`terirble`"]
    assert item["served"] == {
        "plugin_id": "real@1",
        **{key: explained["prediction"][key] for key in ("labels", "review", "reasons", "tamper")},
    }
    ok(api.post(f"/reviews/{item['id']}", json={"label": "negative"}))
    assert "u-17" not in stored(api)
    ok(api.delete("/reviews", params={"caller": "u-17"}))
    logged = str([vars(record) for record in caplog.records if record.name == "plugat"])
    assert "/reviews/{id}" in logged
    assert "gr3at" not in logged
    assert "u-17" not in logged


def test_the_moderator_key_opens_reviews_and_nothing_else(serve):
    api = serve(predict_key="predict-key")
    paths = ok(api.get("/openapi.json"))["paths"]
    opened = set()
    with Api(api.url, MODERATOR) as moderator, Api(api.url, "predict-key") as caller:
        for path, methods in paths.items():
            for method in methods:
                url = path.replace("{id}", "0" * 24)
                if moderator.request(method, url).status_code not in (401, 403):
                    opened.add(f"{method} {path}")
                if path.startswith(("/reviews", "/feedback")):
                    refused(caller.request(method, url), 401)
        refused(moderator.get("/reviews?peek=true"), 403)

    reviews = {"get /reviews", "post /reviews/{id}", "post /reviews/{id}/undo", "post /feedback"}
    perspective = {f"post /v1alpha1/comments:{method}" for method in ("analyze", "suggestscore")}
    assert opened == {"get /health", "get /ready", *reviews, *perspective}
    with pytest.raises(InputError, match="moderator key must differ"):
        serve(moderator_key=f"{KEY}\n")


def test_moderators_on_two_replicas_never_share_a_text(serve, location):
    replicas, texts = [serve(location), serve(location)], unlike(48)
    send(replicas[0], texts[:24])
    send(replicas[1], texts[24:])
    start = threading.Barrier(4)

    def moderate(number):
        seen = []
        with Api(replicas[number % 2].url, MODERATOR) as api:
            start.wait()
            while (batch := take(api, f"m{number}", limit=5))["waiting"]:
                for item in batch["reviews"]:
                    seen.append(item["text"])
                    ok(api.post(f"/reviews/{item['id']}", json={"label": "POSITIVE"}))
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(moderate, range(4)))

    assert sorted(text for each in seen for text in each) == sorted(texts)
    assert sum(map(bool, seen)) > 1
    assert verdicts(replicas[0]) == verdicts(replicas[1]) == {text: ["POSITIVE"] for text in texts}


def test_texts_are_held_until_they_are_let_go_or_the_time_runs_out(serve, monkeypatch):
    api, texts = serve(), unlike(3)
    send(api, texts)

    assert texts_in(take(api, limit=2)) == [texts[2], texts[1]]
    send(api, newer := unlike(1, seed=1))
    assert texts_in(take(api, limit=2)) == [texts[2], texts[1]]
    bobs = take(api, "bob")
    assert (texts_in(bobs), bobs["waiting"], bobs["held_by_others"]) == ([*newer, texts[0]], 4, 2)
    assert ok(api.get("/reviews"))["reviews"] == []
    assert len(take(api, "boss", peek=True)["reviews"]) == 4

    take(api, "bob", limit=0)
    monkeypatch.setattr(holds, "HOLD_S", 0.05)
    take(api, limit=2)
    monkeypatch.undo()
    time.sleep(0.1)
    assert len(take(api, "cy")["reviews"]) == 4


def test_a_shutdown_keeps_the_texts_that_were_not_written_yet(
    model_dir, plugins, serve, tmp_path, monkeypatch
):
    monkeypatch.setattr(capturing, "_WRITE_EVERY_S", 3600)
    monkeypatch.setattr(capturing, "_TEXTS_IN_A_WRITE", 2)
    with hosted(model_dir, store=tmp_path / "store", retention=Retention(capture_days=1)) as api:
        api.upload("p", plugins[0])
        review_if(api, lambda *_: True)
        ok(api.post("/predict", json={"texts": unlike(7), "plugin_id": "p"}))

    assert take(serve())["waiting"] == 7


def test_near_copies_are_one_group_and_a_verdict_covers_only_what_was_seen(serve):
    api = serve()
    disguised = SCAM.format("box").replace("free", "fr33").replace("ticket", "tіcket")
    send(api, [SCAM.format("office"), *unlike(1), disguised], caller="one")
    send(api, [SCAM.format("gate")], caller="two")
    send(api, [SCAM.format("gate")], caller="three")

    group, other = take(api)["reviews"]
    assert [copy["text"] for copy in group["copies"]] == [
        SCAM.format("gate"),
        disguised,
        SCAM.format("office"),
    ]
    assert other["copies"] == []
    send(api, [SCAM.format("hall")])
    assert take(api, "bob")["reviews"] == []

    exact, seen, _ = (copy["id"] for copy in group["copies"])
    given = ok(api.post(f"/reviews/{group['id']}", json={"label": "negative", "copies": [seen]}))
    assert given == {"id": group["id"], "labels": ["NEGATIVE"], "copies": [seen, exact]}
    assert verdicts(api) == {SCAM.format("gate"): ["NEGATIVE"], disguised: ["NEGATIVE"]}
    assert take(api)["waiting"] == 3


def test_the_first_verdict_stands_until_it_is_undone(serve, location):
    first, second = serve(location), serve(location)
    send(first, texts := unlike(1))
    path = f"/reviews/{take(first)['reviews'][0]['id']}"

    for api in (first, second):  # as a retry would
        ok(api.post(path, json={"label": "POSITIVE"}))
    assert verdicts(second) == {texts[0]: ["POSITIVE"]}
    assert "another verdict" in refused(second.post(path, json={"label": "NEGATIVE"}), 409)
    send(first, texts, caller="someone else")
    assert take(first)["waiting"] == 0

    ok(first.post(f"{path}/undo", json={"moderator": "ann"}), 204)
    assert (texts_in(take(second, "bob")), texts_in(take(second))) == ([], texts)
    ok(first.post(path, json={"label": "NEGATIVE"}))
    assert verdicts(second) == {texts[0]: ["NEGATIVE"]}  # not what it had cached

    ok(second.post(f"{path}/undo"), 204)
    ok(second.post(path, json={"skip": True}))
    assert (verdicts(first), take(first)["waiting"]) == ({}, 0)


def fail_once(monkeypatch, api, method, prefix):
    keys = api.service.store.keys
    works, failed = getattr(keys, method), []

    def fails(key, *rest, **options):
        if key.startswith(prefix) and not failed:
            failed.append(key)
            raise StoreError("S3 is down.")
        return works(key, *rest, **options)

    monkeypatch.setattr(keys, method, fails)


def test_after_any_write_fails_a_text_has_one_verdict_and_undo_takes_that_back(serve, monkeypatch):
    api = serve()
    writes = [
        (how, where) for how in ("put_if_absent", "delete") for where in ("captures/", "verdicts/", "first-")
    ]
    for (method, prefix), text in zip(writes, unlike(len(writes)), strict=True):
        send(api, [text])
        path = f"/reviews/{take(api)['reviews'][0]['id']}"
        fail_once(monkeypatch, api, method, prefix)
        statuses = [
            api.post(path, json={"label": "POSITIVE"}).status_code,
            api.post(f"{path}/undo").status_code,
        ]
        assert 503 in statuses
        if api.post(path, json={"label": "NEGATIVE"}).status_code == 409:  # the first verdict stood
            ok(api.post(f"{path}/undo"), 204)
            ok(api.post(path, json={"label": "NEGATIVE"}))
        assert (verdicts(api), len(api.service.records.verdicts.current())) == ({text: ["NEGATIVE"]}, 1)

        ok(api.post(f"{path}/undo"), 204)
        assert (verdicts(api), texts_in(take(api))) == ({}, [text])
        ok(api.delete("/reviews?every=waiting"))


def test_two_replicas_never_accept_opposite_verdicts_on_copies_of_a_text(serve, location, monkeypatch):
    replicas, [text] = [serve(location), serve(location)], unlike(1)
    for api, caller in zip(replicas, ("one", "two"), strict=True):
        send(api, [text], caller=caller)
    tags = replicas[0].service.records.waiting.current()
    for api, own in zip(replicas, tags, strict=True):  # neither has listed the other's copy yet
        monkeypatch.setattr(api.service.records.waiting, "recent", lambda own=own: [own])
    labels = ("POSITIVE", "NEGATIVE")

    def give(api, tag, label):
        return api.post(f"/reviews/{tag.id}", json={"label": label}).status_code

    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(give, replicas, tags, labels))

    assert sorted(statuses) == [200, 409]
    assert verdicts(replicas[0]) == {text: [labels[statuses.index(200)]]}
    loser = statuses.index(409)
    ok(replicas[loser].post(f"/reviews/{tags[loser].id}/undo"), 204)
    assert give(replicas[loser], tags[loser], labels[loser]) == 200
    assert verdicts(replicas[0]) == {text: [labels[loser]]}
    ok(replicas[0].delete("/reviews?every=text"))
    assert "first-verdicts" not in stored(replicas[0])


def test_feedback_needs_no_capturing_and_the_last_counts(serve, plugins):
    api = serve(retention=Retention())
    [label] = api.predict("a fine film", plugin_id="p")["predictions"][0]["labels"]
    other = ({"POSITIVE", "NEGATIVE"} - {label}).pop()

    ok(api.post("/feedback", json={"text": "a fine film", "label": label}), 201)
    last = ok(api.post("/feedback", json={"text": "a fine film", "label": other}), 201)

    assert verdicts(api) == {"a fine film": [other]}
    assert api.metric('plugat_verdicts_total{name="p",outcome="overturned"}') == 1
    assert ok(api.get("/plugins/p@1"))["traffic"]["predictions"] == 1
    ok(api.post(f"/reviews/{last['id']}/undo"), 204)
    assert "fine film" not in stored(api)

    for body, status, cause in (
        ({}, 422, "either label or labels"),
        ({"label": "spam"}, 422, "NEGATIVE, POSITIVE"),
        ({"labels": []}, 422, "one label a text"),
        ({"label": label, "plugin_id": "absent"}, 404, "absent"),
        ({"label": label, "plugin_id": "base"}, 422, "plugin_id"),
        ({"label": label, "text": "a" * 100_001}, 413, "--max-text-chars"),
    ):
        assert cause in refused(api.post("/feedback", json={"text": "a", **body}), status)
    api.upload("q", plugins[1])
    ok(api.post("/feedback", json={"text": "a", "label": label}), 201)
    assert [row["name"] for row in ok(api.get("/feedback"))["verdicts"]] == ["p"]
    refused(api.post(f"/reviews/{last['id']}", json={"label": label}), 404)


def test_a_multi_label_verdict_may_have_any_number_of_labels(tmp_path):
    folder = build_model(tmp_path, labels=("a", "b", "c"), problem_type="multi_label_classification")
    with hosted(folder) as api:
        api.upload("p", random_plugin(api.service.model, guard=False))
        for text, labels in (("one", []), ("two", ["C", "a"])):
            ok(api.post("/feedback", json={"text": text, "labels": labels}), 201)

        assert verdicts(api) == {"one": [], "two": ["a", "c"]}


def test_erasing_a_caller_leaves_nothing_of_theirs_even_on_its_way_to_the_store(serve, location, monkeypatch):
    first, second = serve(location), serve(location)
    send(first, ["secret judged", "a hidden secret that waits"], caller="leaver")
    send(first, ["another's text"], caller="stayer")
    judged = take(first)["reviews"][-1]
    ok(first.post(f"/reviews/{judged['id']}", json={"label": "POSITIVE"}))
    ok(first.post("/feedback", json={"text": "secret fed", "label": "POSITIVE", "caller": "leaver"}), 201)
    writing, go, claim = threading.Event(), threading.Event(), first.service.store.claim
    monkeypatch.setattr(first.service.store, "claim", lambda *a: (writing.set(), go.wait(60), claim(*a))[2])
    first.predict("the last of the secrets", plugin_id="p", caller="leaver")
    writing.wait(60)

    assert ok(second.delete("/reviews", params={"caller": "leaver"})) == {"waiting": 1, "verdicts": 2}
    go.set()
    until(lambda: outcomes(first)["kept"] == 4)

    assert "secret" not in stored(first)
    assert (texts_in(take(first)), verdicts(first)) == (["another's text"], {})
    send(first, ["what they write afterwards"], caller="leaver")
    assert ok(second.delete("/reviews?every=waiting")) == {"waiting": 2, "verdicts": 0}
    refused(second.delete("/reviews"), 422)


@pytest.mark.parametrize("erasure", [{"caller": "leaver"}, {"every": "waiting"}, {"every": "text"}], ids=str)
def test_an_erasure_covers_a_text_that_the_shadow_is_still_reading(serve, plugins, monkeypatch, erasure):
    api = serve()
    api.upload("p", plugins[1])
    api.predict(do_not_store=True)  # so that only the shadow has yet to load
    api.roll_out("p", live=1, shadow=2)
    go, load = threading.Event(), api.service.cache.load
    monkeypatch.setattr(api.service.cache, "load", lambda *version: go.wait(60) and load(*version))
    api.predict("a secret film", caller="leaver")

    ok(api.delete("/reviews", params=erasure))
    go.set()

    until(lambda: outcomes(api))
    assert "secret" not in stored(api)


def test_a_verdict_can_be_undone_after_the_waiting_texts_were_erased(serve):
    api = serve()
    send(api, texts := unlike(1))
    path = f"/reviews/{take(api)['reviews'][0]['id']}"
    ok(api.post(path, json={"label": "POSITIVE"}))
    ok(api.delete("/reviews?every=waiting"))

    ok(api.post(f"{path}/undo"), 204)

    assert texts_in(take(api)) == texts


def test_a_caller_can_be_erased_however_it_was_sent(serve):
    api = serve(protection=Protection(label_map=("NEGATIVE",)))
    litellm = "/beta/litellm_basic_guardrail_api"

    def chat(kind, user):
        sender = {"user_api_key_hash": "key", "user_api_key_end_user_id": user}
        return {"input_type": kind, "texts": ["secret"], "request_data": sender}

    for count, (caller, route, body, header) in enumerate(
        (
            ("Zoë 李", "/v1/moderations", {"input": "secret"}, "Zoë 李".encode()),
            ("Zoë", "/hf/p", {"inputs": "secret"}, "Zoë".encode("latin-1")),
            ("Ünal", "/predict", {"text": "secret"}, "Ünal".encode()),
            ("key/" + "u" * 256, litellm, chat("request", "u" * 256), b""),
            ("key/" + "v" * 5000, litellm, chat("request", "v" * 5000), b""),
            ("key/ann", litellm, chat("response", "ann"), b""),
        ),
        start=1,
    ):
        ok(api.post(route, json=body, headers={b"X-Caller": header}))
        until(lambda count=count: outcomes(api).get("kept") == count)

        assert ok(api.delete("/reviews", params={"caller": caller})) == {"waiting": 1, "verdicts": 0}
    assert "secret" not in stored(api)
    refused(api.post("/predict", json={"text": "a", "caller": "one"}, headers={"X-Caller": "other"}), 422)


def test_feedback_heeds_the_headers(serve):
    api, verdict = serve(), {"text": "secret", "label": "POSITIVE"}

    refused(api.post("/feedback", json=verdict, headers={"X-Do-Not-Store": "true"}), 422)
    assert "secret" not in stored(api)
    ok(api.post("/feedback", json=verdict, headers={"X-Caller": "leaver"}), 201)

    assert ok(api.delete("/reviews?caller=leaver")) == {"waiting": 0, "verdicts": 1}


def test_an_erasure_covers_a_request_whose_body_is_still_coming(serve):
    api = serve()

    def body():
        yield b'{"caller": "leaver", '
        with Api(api.url) as admin:
            ok(admin.get("/health"))  # by now the service has begun the first request
            ok(admin.delete("/reviews?caller=leaver"))
        yield b'"text": "a secret film"}'

    ok(api.post("/predict", content=body()))

    until(lambda: outcomes(api))
    assert "secret" not in stored(api)


def test_texts_expire_by_themselves_even_after_capturing_is_switched_off(serve, model_dir, tmp_path):
    brief = Retention(capture_days=1 / 86_400)
    api = serve(retention=brief)
    send(api, ["secret one"])
    ok(api.post("/feedback", json={"text": "secret two", "label": "POSITIVE"}), 201)
    until(lambda: "secret" not in stored(api))

    with hosted(model_dir, store=tmp_path / "other", retention=Retention(verdict_days=1)) as earlier:
        earlier.upload("p", random_plugin(earlier.service.model, guard=False))
        ok(earlier.post("/feedback", json={"text": "secret three", "label": "POSITIVE"}), 201)
        assert "secret" in stored(earlier)
    # The verdict's day is made to pass while no replica runs.
    keys, [tag] = earlier.service.store.keys, earlier.service.records.verdicts.current()
    keys.put(f"verdicts/{replace(tag, expires=tag.expires - 86_400)}", keys.get(f"verdicts/{tag}"))
    keys.delete(f"verdicts/{tag}")
    later = serve(tmp_path / "other", retention=Retention())
    until(lambda: "secret" not in stored(later))


def test_the_room_is_bounded_for_a_text_a_caller_and_all(serve):
    api = serve(retention=Retention(capture_days=1, capture_mb=1))  # 256 short texts
    send(api, [SCAM.format(n) for n in range(40)])
    assert outcomes(api) == {"kept": 25, "duplicate": 15}
    send(api, unlike(70), caller="flooder")
    assert outcomes(api) == {"kept": 25 + 64, "duplicate": 15, "caller_full": 6}
    send(api, unlike(170, seed=1))

    assert outcomes(api) == {"kept": 256, "duplicate": 15, "caller_full": 6, "full": 3}
    assert (api.metric("plugat_waiting_reviews"), api.metric("plugat_waiting_reviews_fill")) == (256, 1)


def test_texts_with_no_caller_leave_room_for_those_with_one(serve):
    api = serve(retention=Retention(capture_days=1, capture_mb=1))
    send(api, unlike(200))
    send(api, unlike(1, seed=1), caller="ann")

    assert outcomes(api) == {"kept": 192 + 1, "full": 8}


def test_skipped_texts_give_way_to_labels_and_a_skip_always_clears_the_queue(serve):
    api = serve()
    send(api, texts := unlike(4))
    ids = {item["text"]: item["id"] for item in take(api)["reviews"]}
    api.service.records.max_bytes = 4096  # one verdict

    def give(text, **verdict):
        return api.post(f"/reviews/{ids[text]}", json=verdict)

    ok(give(texts[0], skip=True))
    ok(give(texts[1], label="POSITIVE"))
    assert "--capture-mb" in refused(give(texts[2], label="POSITIVE"), 409)
    ok(give(texts[2], skip=True))

    assert (verdicts(api), texts_in(take(api))) == ({texts[1]: ["POSITIVE"]}, [texts[3]])


def test_a_store_that_hangs_costs_callers_nothing(serve, bucket, proxy, monkeypatch):
    monkeypatch.setattr(capturing, "MAX_QUEUED_TEXTS", 10)
    api = serve(bucket)
    api.predict(plugin_id="p", do_not_store=True)  # so that the plugin is in memory
    proxy.fail("hang")
    for seed in range(3):
        assert len(ok(api.post("/predict", json={"texts": unlike(20, seed), "plugin_id": "p"}))) == 2
    assert outcomes(api)["overloaded"] >= 40

    proxy.fault = None
    until(lambda: sum(outcomes(api).values()) == 60)
    send(api, ["afterwards"])
    assert "afterwards" in texts_in(take(api))


def test_an_idle_replica_that_captures_makes_few_requests(serve, bucket, proxy):
    api = serve(bucket, worker=WorkerConfig())
    send(api, unlike(30))
    take(api, limit=0)
    started, before = time.monotonic(), len(proxy.requests)
    time.sleep(3)

    assert len(proxy.requests) - before <= 3.6 * (time.monotonic() - started) + 5


def test_a_shadow_is_judged_by_direction(serve, guarded):
    api = serve(reviewing=False)
    for _ in range(2):
        api.upload("s", guarded.replace(thresholds={"NEGATIVE": 1e-9}))  # always NEGATIVE
    api.roll_out("s", live="base", shadow=1)
    texts = ["the film was great", "what a story , so lovely", "this music is really superb today"]
    ok(api.post("/predict", json={"texts": [*texts, "the film was dull"], "plugin_id": "s"}))
    items = until(lambda: len(items := take(api, name="s")["reviews"]) == 3 and items)
    assert [(side["plugin_id"], side["labels"]) for side in (items[0]["served"], items[0]["shadow"])] == [
        ("s@base", ["POSITIVE"]),
        ("s@1", ["NEGATIVE"]),
    ]
    for item, label in zip(items, ("NEGATIVE", "POSITIVE"), strict=False):
        ok(api.post(f"/reviews/{item['id']}", json={"label": label}))

    def shadow():
        return ok(api.get("/plugins/s/verdicts"))["shadow"]

    even = {"shadow_right": 1, "served_right": 1, "neither_right": 0}
    directions = [
        {"change": "added", "label": "NEGATIVE"} | even,
        {"change": "removed", "label": "POSITIVE"} | even,
    ]
    assert shadow() == {
        "plugin_id": "s@1",
        "waiting": 1,
        "judged": 2,
        "judged_before": 0,
        "directions": directions,
    }

    ok(api.post("/feedback", json={"text": texts[0], "label": "POSITIVE", "plugin_id": "s"}), 201)
    assert (shadow()["waiting"], shadow()["directions"][0]["served_right"]) == (0, 2)

    api.roll_out("s", live="base", shadow=2)
    assert shadow()["judged"] == 0
    ok(api.post("/predict", json={"texts": texts, "plugin_id": "s"}))
    assert until(lambda: (now := shadow())["judged"] == 3 and now)["judged_before"] == 3
    assert take(api)["waiting"] == 0  # nobody is asked twice


def test_a_text_that_a_shadow_disputed_is_captured_again_once_its_verdict_is_undone(serve, guarded):
    api, text = serve(reviewing=False), "the film was great"
    api.upload("p", guarded.replace(thresholds={"NEGATIVE": 1e-9}))  # always NEGATIVE
    api.roll_out("p", live="base", shadow=2)
    verdict = ok(api.post("/feedback", json={"text": text, "label": "POSITIVE"}), 201)
    send(api, [text])

    ok(api.post(f"/reviews/{verdict['id']}/undo"), 204)

    assert ok(api.get("/plugins/p/verdicts"))["verdicts"] == 0
    send(api, [text])
    assert texts_in(take(api)) == [text]
