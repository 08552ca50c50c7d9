"""Clients of Text Embeddings Inference and of Hugging Face's inference API."""

import pytest
from huggingface_hub import InferenceClient, constants
from huggingface_hub.errors import HfHubHTTPError

from tests.service.harness import ok

GOOD, BAD, LONG = "the film was great", "the film was awful", "the film was great . " * 40


def ranked(prediction, values=None):
    pairs = zip(prediction.scores, values or prediction.scores.values(), strict=True)
    return [
        {"label": label, "score": pytest.approx(score, abs=1e-4)}
        for label, score in sorted(pairs, key=lambda pair: -pair[1])
    ]


@pytest.fixture
def tei(api, name, plugins):
    api.upload(name, plugins[0])
    return lambda inputs, **more: api.post(f"/tei/{name}/predict", json={"inputs": inputs, **more})


def test_tei_tells_a_text_a_pair_and_a_batch_apart(tei, model, plugins):
    good, bad, pair = model.predict([GOOD, BAD, GOOD], text_pairs=[None, None, BAD], plugin=plugins[0])

    assert ok(tei(GOOD)) == ok(tei([GOOD])) == ranked(good)
    assert ok(tei([GOOD, BAD])) == ranked(pair)
    assert ok(tei([[GOOD]])) == [ranked(good)]
    assert ok(tei([[GOOD], [BAD], [GOOD, BAD]])) == [ranked(good), ranked(bad), ranked(pair)]
    assert ok(tei(BAD, raw_scores=True)) == ranked(bad, bad.logits)


def test_tei_reads_a_long_text_whole_unless_asked_not_to(tei, name, model, plugins):
    whole, cut = tei(LONG, truncate=None), tei(LONG, truncate=True, truncation_direction="Right")

    assert ok(whole) == ranked(*model.predict([LONG], plugin=plugins[0]))
    assert ok(cut) == ranked(*model.predict([LONG], plugin=plugins[0], truncate=True))
    assert (whole.headers["x-truncated"], cut.headers["x-truncated"]) == ("false", "true")
    assert cut.headers["x-plugin-id"] == f"{name}@1"


def test_tei_answers_under_each_of_its_paths(tei, api, name):
    for path in ("", "/", "/invocations"):
        assert ok(api.post(f"/tei/{name}{path}", json={"inputs": GOOD})) == ok(tei(GOOD))
    assert [api.get(f"/tei/{name}{path}").status_code for path in ("", "/", "/ping")] == [200] * 3


def test_tei_info_has_the_labels_and_says_that_nothing_is_truncated(api):
    info = ok(api.get("/tei/base/info"))

    assert info["model_type"] == {
        "classifier": {
            "id2label": {"0": "NEGATIVE", "1": "POSITIVE"},
            "label2id": {"NEGATIVE": 0, "POSITIVE": 1},
        }
    }
    assert (info["max_input_length"], info["max_client_batch_size"], info["auto_truncate"]) == (
        64,
        256,
        False,
    )
    ok(api.get("/tei/absent/info"), 404)


def test_tei_errors_have_its_body(tei, api, name):
    for response, status in (
        (tei(["a", "b", "c"]), 422),
        (tei([]), 422),
        (tei([["a"], "b"]), 422),
        (tei("a", truncate=True, truncation_direction="Left"), 422),
        (tei([["a"]] * 257), 413),
        (api.post("/tei/absent/predict", json={"inputs": "a"}), 404),
        (api.get("/tei/absent/health"), 404),
    ):
        assert ok(response, status).keys() == {"error", "error_type"}
        assert response.json()["error_type"] == "Validation"
    assert api.get(f"/tei/{name}/health").status_code == 200


def test_the_label_that_a_threshold_gives_comes_first(api, name, guarded):
    api.upload(name, guarded.replace(thresholds={"NEGATIVE": 1e-9}))

    first, second = ok(api.post(f"/tei/{name}/predict", json={"inputs": GOOD}))

    assert first["label"] == api.predict(GOOD, plugin_id=name)["predictions"][0]["label"] == "NEGATIVE"
    assert first["score"] > 0.5 > second["score"]


def test_the_real_inference_client_needs_only_the_url(api, name, model, plugins, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # offline, it refuses even loopback
    api.upload(name, plugins[0])
    [expected] = model.predict([BAD], plugin=plugins[0])

    def classify(plugin_id, **options):
        client = InferenceClient(f"{api.url}/hf/{plugin_id}", token="unused")
        return [{"label": e.label, "score": e.score} for e in client.text_classification(BAD, **options)]

    assert classify(name) == ranked(expected)
    assert classify(f"{name}@1", function_to_apply="softmax") == ranked(expected)
    assert classify(name, top_k=1) == ranked(expected)[:1]
    assert classify(name, function_to_apply="none") == ranked(expected, expected.logits)
    with pytest.raises(HfHubHTTPError, match="There is no plugin named absent"):
        classify("absent")


def test_hf_takes_a_batch_and_pairs(api, model):
    inputs = [GOOD, {"text": GOOD, "text_pair": BAD}]

    answer = ok(api.post("/hf/base", json={"inputs": inputs, "options": {"wait_for_model": True}}))

    assert answer == [ranked(each) for each in model.predict([GOOD, GOOD], text_pairs=[None, BAD])]
