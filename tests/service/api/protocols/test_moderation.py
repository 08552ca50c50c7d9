"""OpenAI's moderation, LiteLLM's guardrail and Perspective."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from plugat import Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat_service.api.protocols.openai import CATEGORIES
from plugat_service.config import Protection
from tests.service.harness import KEY, Api, hosted, ok, refused, review_if
from tests.tiny import build_model

GOOD, BAD, DOUBTFUL = "the film was great", "the film was awful", "we thought the film was great"
OPENAI, LITELLM, PERSPECTIVE = (
    "/v1/moderations",
    "/beta/litellm_basic_guardrail_api",
    "/v1alpha1/comments:analyze",
)
LABEL_MAP = ("negative=harassment,TOXICITY",)
# So that the clients download nothing and report to nobody. real_clients.py also refuses any other host.
OFFLINE = {
    "LITELLM_MODE": "PRODUCTION",  # reads no .env file
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}


def serving(model_dir, *, review_as_watched=False, **settings):
    protection = Protection(label_map=LABEL_MAP, review_as_watched=review_as_watched)
    return hosted(model_dir, protection=protection, **settings)


@pytest.fixture(scope="module")
def api(model_dir):
    with serving(model_dir, default_plugin="base") as api:
        review_if(api, lambda plugin, tokens: tokens == 8)
        yield api


@pytest.fixture(scope="module")
def strict(model_dir):
    """A caller of a service that has a key, hides its scores and counts review as harmful."""
    with (
        serving(model_dir, review_as_watched=True, hide_scores=True, predict_key="caller") as admin,
        Api(admin.url, None) as caller,
    ):
        review_if(admin, lambda plugin, tokens: tokens == 8)
        yield caller


def comment(text, **attributes):
    return {"comment": {"text": text}, "requestedAttributes": attributes or {"TOXICITY": {}}}


def test_the_real_clients_need_only_the_url(strict, tmp_path):
    if not (python := os.environ.get("CLIENTS_PYTHON")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "see requirements.txt in this folder"
        )
    script = Path(__file__).with_name("real_clients.py")
    command = [python, "-I", script, strict.url, "caller", GOOD, BAD, DOUBTFUL]

    done = subprocess.run(
        command, env=OFFLINE | {"HOME": str(tmp_path)}, capture_output=True, text=True, timeout=600
    )

    assert done.returncode == 0, done.stderr
    openai, litellm, google = json.loads(done.stdout.splitlines()[-1]).values()
    assert openai["list"] == [[False, False, 0, False], [True, True, 0.95, False], [True, True, 0.6, True]]
    assert openai["parts"] == [[True, True, 0.95, False]]
    assert (openai["image"][0], openai["wrong key"][0]) == ("BadRequestError", "AuthenticationError")
    assert "only text" in openai["image"][1]
    assert (litellm["good"], litellm["none"]) == ([GOOD], [])
    assert (
        litellm["bad"] == litellm["doubtful"] == "blocked: The content was blocked by the moderation policy."
    )
    assert litellm["old"] == [f"{BAD} .", [{"type": "text", "text": "[removed]"}], GOOD, GOOD]
    assert (litellm["tool call"], litellm["tool result"], litellm["picture"]) == ("blocked", "blocked", 2)
    assert (google["suggested"][0], "moderator key" in google["suggested"][1]) == (401, True)
    assert litellm["wrong key"].startswith("failed")
    assert "401" in litellm["wrong key"]
    assert google["scores"] == [{"value": value, "type": "PROBABILITY"} for value in (0, 0.95, 0.6)]
    assert (google["unknown"][0], "--label-map" in google["unknown"][1]) == (400, True)


def test_openai_has_every_category_and_the_models_scores(api, model):
    response = api.post(OPENAI, json={"input": [BAD, DOUBTFUL]})

    bad, doubtful = ok(response)["results"]
    assert (bad["flagged"], doubtful["flagged"], doubtful["review"]) == (True, True, True)
    assert response.headers["x-review"] == "false,true"
    assert bad["categories"] == {name: name == "harassment" for name in CATEGORIES}
    score = pytest.approx(model.predict([BAD])[0].scores["NEGATIVE"], abs=1e-4)
    assert bad["category_scores"] == dict.fromkeys(CATEGORIES, 0) | {"harassment": score}
    assert [name for name, types in bad["category_applied_input_types"].items() if types] == ["harassment"]


def test_openais_model_field_names_a_plugin_and_never_falls_back(api, name, plugins):
    version = api.upload(name, plugins[0])

    assert ok(api.post(OPENAI, json={"input": GOOD, "model": name}))["model"] == version
    assert ok(api.post(OPENAI, json={"input": GOOD, "model": "text-moderation-stable"}))["model"] == "base"
    assert "absent" in ok(api.post(OPENAI, json={"input": GOOD, "model": "absent"}), 404)["error"]["message"]


def test_litellm_blocks_a_held_text_and_lets_no_sender_choose_the_plugin(api):
    body = {"input_type": "request", "additional_provider_specific_params": {"plugin_id": "absent"}, "new": 1}

    response = api.post(LITELLM, json={**body, "texts": [DOUBTFUL]})

    assert (ok(response)["action"], response.headers["x-review"]) == ("BLOCKED", "true")
    assert ok(api.post(LITELLM, json={**body, "texts": None})) == {"action": "NONE"}


def test_perspective_takes_either_spelling_and_honours_its_options(api, model):
    text = f"{BAD} 😀"
    value = pytest.approx(model.predict([text])[0].scores["NEGATIVE"], abs=1e-4)
    score = {"value": value, "type": "PROBABILITY"}
    body = {
        "comment": {"text": text},
        "requested_attributes": {"TOXICITY": None, "HARASSMENT": {"score_threshold": 1}, "THREAT": {}},
        "drop_unsupported_attributes": True,
        "client_token": "token",
        "languages": ["en"],
    }

    assert ok(api.post(PERSPECTIVE, json=body)) == {
        "attributeScores": {
            "TOXICITY": {"summaryScore": score, "spanScores": [{"begin": 0, "end": 21, "score": score}]}
        },
        "languages": ["en"],
        "clientToken": "token",
    }
    assert ok(api.post(PERSPECTIVE, json={"comment": {}}), 400)["error"]["status"] == "INVALID_ARGUMENT"


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_suggested_score_is_a_verdict(model_dir, toxicity, multi_label):
    harmful, harmless = (["toxic"], []) if multi_label else (["NEGATIVE"], ["POSITIVE"])
    protection = Protection(label_map=() if multi_label else LABEL_MAP)
    with (
        hosted(toxicity if multi_label else model_dir, protection=protection, moderator_key="mod") as api,
        Api(api.url, None) as client,
    ):
        model = api.service.model
        api.upload("p", Plugin(Manifest(model.base, model.labels), guard=Guard.build(repairs=("homoglyph",))))

        def suggest(text, key="mod", **values):
            scores = {name: {"summaryScore": {"value": value}} for name, value in values.items()}
            body = {"comment": {"text": text}, "attributeScores": scores, "clientToken": "t"}
            return client.post("/v1alpha1/comments:suggestscore", params={"key": key}, json=body)

        def verdict(text, **values):
            assert ok(suggest(text, **values)) == {"clientToken": "t"}
            return {row["text"]: row["labels"] for row in ok(api.get("/feedback"))["verdicts"]}.get(text)

        assert verdict(GOOD, DELETED=1) is None  # it passed, so it may have been off topic
        assert verdict(BAD, TOXICITY=0) == verdict(GOOD, APPROVED=1) == harmless
        assert verdict(GOOD, TOXICITY=1, FLIRTATION=0) == verdict(BAD, DELETED=1) == harmful
        if multi_label:
            assert verdict(BAD, THREAT=1) == ["toxic", "threat"]
        assert "TOXICITY" in ok(suggest(BAD, FLIRTATION=1), 400)["error"]["message"]
        ok(suggest(BAD, key="", TOXICITY=0), 401)


def test_a_score_threshold_is_no_way_round_hidden_scores(strict):
    def is_returned(threshold):
        body = comment(GOOD, TOXICITY={"scoreThreshold": threshold})
        return bool(ok(strict.post(PERSPECTIVE, params={"key": "caller"}, json=body))["attributeScores"])

    assert (is_returned(0), is_returned(1e-30)) == (True, False)


def test_each_protocols_own_place_for_a_key_opens_only_its_own_route(strict):
    guardrail = {"input_type": "request", "texts": [GOOD]}

    ok(strict.post(LITELLM, json=guardrail, headers={"x-api-key": "caller"}))
    ok(strict.post(PERSPECTIVE, json=comment(GOOD), headers={"x-goog-api-key": "caller"}))
    refused(strict.post(LITELLM, json=guardrail), 401)
    assert ok(strict.post(PERSPECTIVE, json=comment(GOOD)), 401)["error"]["status"] == "UNAUTHENTICATED"
    refused(strict.get("/plugins", params={"key": KEY}, headers={"x-api-key": KEY}), 401)


def test_discovery_keeps_https_behind_a_proxy(api):
    headers = {"Host": "plugat.example", "X-Forwarded-Proto": "https"}

    assert ok(api.get("/$discovery/rest", headers=headers))["rootUrl"] == "https://plugat.example/"


def test_with_no_label_map_the_watched_label_is_harmful_and_with_neither_nothing_passes(model_dir, guarded):
    with hosted(model_dir, default_plugin="base") as api:
        api.upload("p", guarded.replace(watch="NEGATIVE"))

        results = ok(api.post(OPENAI, json={"input": [GOOD, BAD], "model": "p"}))["results"]

        assert [result["flagged"] for result in results] == [False, True]
        assert "--label-map" in ok(api.post(OPENAI, json={"input": BAD}), 400)["error"]["message"]
        refused(api.post(LITELLM, json={"input_type": "request", "texts": [BAD]}), 422)


def test_single_labels_that_share_a_name_are_added(tmp_path):
    folder = build_model(tmp_path / "model", labels=("a", "b", "c"))

    with hosted(folder, protection=Protection(label_map=("a=hate", "b=hate"))) as api:
        [result] = ok(api.post(OPENAI, json={"input": GOOD}))["results"]
        scores = {each["label"]: each["score"] for each in ok(api.post("/tei/base", json={"inputs": GOOD}))}

    assert result["category_scores"]["hate"] == pytest.approx(scores["a"] + scores["b"], abs=1e-4)
    assert result["flagged"] == result["categories"]["hate"] == (result["category_scores"]["hate"] > 0.5)
