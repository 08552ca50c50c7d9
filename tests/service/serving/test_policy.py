"""Review, --review-as-watched, --hide-scores and --pin-plugin, as callers of each protocol meet them."""

from contextlib import contextmanager

import pytest

from plugat import InputError
from plugat.task import Task
from plugat_service.config import Protection
from plugat_service.serving.label_map import labels_by_name, read_label_map
from tests.service.harness import Api, hosted, ok, refused, review_if

PLAIN, DOUBTFUL = "the film was great", "we thought the film was great"  # the second is sent to review


@pytest.fixture
def serve(model_dir, guarded, tmp_path):
    """Yields an admin and a caller with no key. The plugin `reviews` watches NEGATIVE."""
    guarded.replace(watch="NEGATIVE").save(file := tmp_path / "reviews.safetensors")

    @contextmanager
    def serve(**settings):
        with hosted(model_dir, **{"plugins": (file,), **settings}) as admin:
            review_if(admin, lambda plugin, tokens: tokens == 8)
            with Api(admin.url, None) as caller:
                yield admin, caller

    return serve


def test_review_reaches_the_answer_the_headers_and_the_metrics(serve):
    with serve() as (admin, caller):
        plain, doubtful = ok(caller.post("/predict", json={"texts": [PLAIN, DOUBTFUL]}))["predictions"]
        tei = caller.post("/tei/reviews/predict", json={"inputs": [[DOUBTFUL], [PLAIN]]})
        hf = caller.post("/hf/reviews", json={"inputs": PLAIN}, headers={"X-Caller": "user-17"})

        assert (plain["review"], plain["tamper"], plain["reasons"]) == (False, 0, [])
        assert (doubtful["label"], doubtful["review"], doubtful["tamper"]) == ("POSITIVE", True, 3)
        assert doubtful["reasons"] == ["tampered", "ambiguous"]
        assert (tei.headers["x-review"], hf.headers["x-review"]) == ("true,false", "false")
        for sample, count in {
            'reviews_total{plugin_id="reviews@1"}': 2,
            'review_reasons_total{plugin_id="reviews@1",reason="ambiguous"}': 2,
            'tamper_bucket{le="2.0",plugin_id="reviews@1"}': 3,
            'tamper_bucket{le="4.0",plugin_id="reviews@1"}': 5,
            'tamper_sum{plugin_id="reviews@1"}': 6,
        }.items():
            assert admin.metric(f"plugat_{sample}") == count
        traffic = ok(admin.get("/plugins/reviews@1"))["traffic"]
        assert (traffic["reviews"], traffic["reasons"]) == (2, {"tampered": 2, "ambiguous": 2})


def test_review_can_count_as_the_watched_label(serve):
    with serve(protection=Protection(review_as_watched=True, allow_any_version=True)) as (_, caller):
        plain, doubtful = ok(caller.post("/predict", json={"texts": [PLAIN, DOUBTFUL]}))["predictions"]

        assert (plain["labels"], doubtful["labels"]) == (["POSITIVE"], ["NEGATIVE"])
        assert (doubtful["label"], doubtful["review"]) == ("NEGATIVE", True)
        assert ok(caller.post("/tei/reviews/predict", json={"inputs": DOUBTFUL}))[0]["label"] == "NEGATIVE"
        # The base model watches nothing, unless the request says so.
        assert caller.predict(DOUBTFUL, plugin_id="base")["predictions"][0]["label"] == "POSITIVE"
        watched = caller.predict(DOUBTFUL, plugin_id="base", watch="negative")
        assert watched["predictions"][0]["label"] == "NEGATIVE"


def test_with_hidden_scores_a_caller_learns_the_verdict_and_nothing_else(serve):
    verdict = {"label": "POSITIVE", "labels": ["POSITIVE"], "windows": 1, "repairs": [], "truncated": False}
    disguised = "the film was gr\u0435at"
    with serve(hide_scores=True) as (admin, caller):
        answer = ok(caller.post("/predict", json={"texts": [PLAIN, disguised, DOUBTFUL]}))
        [seen_by_admin] = admin.predict(disguised)["predictions"]

        assert answer["predictions"] == [verdict | {"review": review} for review in (False, False, True)]
        assert (seen_by_admin["repairs"], seen_by_admin["windows"]) == (["homoglyph"], 2)
        assert caller.post("/hf/reviews", json={"inputs": DOUBTFUL}).headers["x-review"] == "true"
        for revealing in ("homoglyph", "tamper", "ambiguous"):
            assert revealing in admin.get("/metrics").text
            assert revealing not in caller.get("/metrics").text
        assert caller.metric('plugat_reviews_total{plugin_id="reviews@1"}') == 2


@pytest.mark.parametrize("default", ["reviews", None])
def test_a_pinned_plugin_cannot_be_avoided_without_the_admin_key(serve, default):
    with serve(protection=Protection(pin_plugin=True), default_plugin=default) as (admin, caller):
        for choice in (
            {"plugin_id": "base"},
            {"plugin_id": "reviews@1"},
            {"plugin_id": "other" if default else "other@1"},
            {"plugin_id": "reviews", "truncate": True},
            {"plugin_id": "reviews", "watch": "POSITIVE"},
        ):
            assert "--pin-plugin" in refused(caller.post("/predict", json={"text": PLAIN, **choice}), 403)
        ok(caller.post("/tei/base/predict", json={"inputs": PLAIN}), 403)
        ok(caller.post("/hf/reviews", json={"inputs": PLAIN, "parameters": {"truncation": True}}), 403)

        assert caller.answers("reviews", truncate=False) == caller.answers(None) == "reviews@1"
        assert admin.answers("base", truncate=True) is None


def test_by_default_only_the_admin_key_steps_round_a_live_filter(serve, guarded):
    with serve() as (admin, caller):
        admin.upload("reviews", guarded)

        for plugin_id in ("base", "reviews@2"):
            body = {"text": PLAIN, "plugin_id": plugin_id}
            assert "--allow-any-version" in refused(caller.post("/predict", json=body), 403)
            ok(caller.post("/v1/moderations", json={"input": PLAIN, "model": plugin_id}), 403)
            ok(caller.post(f"/tei/{plugin_id}/predict", json={"inputs": PLAIN}), 403)
            ok(admin.post("/predict", json=body))
        assert caller.answers("reviews@1") == "reviews@1"

        admin.roll_out("reviews", live=2)  # it has no harmful label, so it is no filter
        assert caller.answers("base") is None


def test_the_usual_labels_have_names_in_the_protocols_unless_the_map_gives_those_to_another():
    detoxify = ("toxicity", "identity_attack", "sexual_explicit")

    names = labels_by_name(detoxify, {})

    assert names["toxicity"] == list(detoxify)
    assert (names["hate"], names["sexually_explicit"]) == (["identity_attack"], ["sexual_explicit"])
    assert labels_by_name(["Hate"], {}).keys() == {"hate", "identity_attack", "toxicity"}
    assert labels_by_name(["toxic", "insult"], {"toxic": ("toxicity",)}) == {
        "toxicity": ["toxic"],
        "insult": ["insult"],
        "harassment": ["insult"],
    }


def test_the_label_map_gathers_each_labels_names():
    task = Task(("ok", "Toxic", "spam"))

    names = read_label_map(["toxic=TOXICITY, hate", "spam", "1=insult"], task)

    assert names == {"Toxic": ("toxicity", "hate", "insult"), "spam": ()}
    for entry, cause in (("rude=hate", "ok, Toxic, spam"), ("toxic=", "name is missing")):
        with pytest.raises(InputError, match=cause):
            read_label_map([entry], task)
