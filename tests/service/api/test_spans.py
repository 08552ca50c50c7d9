"""A filter's spans and its one sentence, on each route that shows them."""

import pytest

from plugat_service.config import Protection, Retention
from plugat_service.moderation.capturing import MAX_MARKED_CHARS
from tests.service.harness import Api, hosted, ok, until
from tests.tiny import filter_plugin

KIND = "the film was great . what a story , so lovely . " * 3
BURIED = f"👍 {KIND}so awful . {KIND}"
MASKED = "the film was a***l"


@pytest.fixture(scope="module")
def plugin(model):
    return filter_plugin(model)


@pytest.fixture(scope="module")
def api(model_dir, plugin):
    protection = Protection(label_map=("NEGATIVE=toxicity",))
    with hosted(
        model_dir, retention=Retention(capture_days=1), protection=protection, hide_scores=True
    ) as api:
        api.upload("filter", plugin)
        yield api


def in_queue(api, text):
    def items():
        return [
            each
            for each in ok(api.get("/reviews?moderator=ann&limit=100"))["reviews"]
            if each["text"] == text
        ]

    return until(items)[0]


def test_predict_explain_and_the_queue_show_the_same_span_and_sentence(api):
    [answer] = api.predict(BURIED)["predictions"]
    explained, item = ok(api.post("/explain", json={"text": BURIED})), in_queue(api, BURIED)

    [span] = answer["spans"]
    assert "awful" in BURIED[span["start"] : span["end"]]
    assert (
        explained["prediction"]["spans"] == item["spans"] == [span | {"score": pytest.approx(span["score"])}]
    )
    assert explained["explanation"] == item["explanation"]
    assert "awful" in item["explanation"]


def test_a_long_text_keeps_its_span_for_the_moderator(api):
    text = "so lovely a story . " * (MAX_MARKED_CHARS // 20) + BURIED
    api.predict(text)

    [span] = (item := in_queue(api, text))["spans"]
    assert "awful" in text[span["start"] : span["end"]]
    assert "awful" in item["explanation"]


def test_a_filters_review_has_a_reading_and_its_score_but_no_bar(api):
    explained = ok(api.post("/explain", json={"text": f"{KIND}{MASKED}"}))

    review = explained["review"]
    assert [(word["text"], word["readings"]) for word in review["doubtful"]] == [("a***l", ["awful"])]
    assert (review["slack"], review["bar"]) == (None, None)
    assert f"NEGATIVE {review['worst_reading']['score']:.2f}" in explained["explanation"]


def test_a_plugin_with_only_spans_has_details_too(api, plugin):
    plugin_id = api.upload("spans", plugin.only("spans"))

    explained = ok(api.post("/explain", json={"text": BURIED, "plugin_id": plugin_id}))

    assert explained["review"] == {"doubtful": [], "worst_reading": None, "slack": None, "bar": None}
    assert "awful" in explained["explanation"]


def test_perspective_gives_spans_in_utf_16_if_asked_and_hidden_scores_hide_them(api):
    def spans(client, **flags):
        body = {"comment": {"text": BURIED}, "requestedAttributes": {"TOXICITY": {}}, "doNotStore": True}
        scores = ok(client.post("/v1alpha1/comments:analyze", json=body | flags))["attributeScores"]
        return [(span["begin"], span["end"]) for span in scores["TOXICITY"]["spanScores"]]

    [span] = api.predict(BURIED, do_not_store=True)["predictions"][0]["spans"]
    assert spans(api, spanAnnotations=True) == [(span["start"] + 1, span["end"] + 1)]  # the emoji takes two
    with Api(api.url, None) as caller:
        assert spans(api) == spans(caller, spanAnnotations=True) == [(0, len(BURIED) + 1)]
        assert "spans" not in caller.predict(BURIED, do_not_store=True)["predictions"][0]


def test_a_text_with_a_thousand_repairs_is_listed_with_its_marks(api):
    text = "s\u043erry i " * 1000 + BURIED
    api.predict(text)

    changes = in_queue(api, text)["repaired"]["changes"]
    assert sum(run["kind"] == "added" for run in changes) >= 1000
