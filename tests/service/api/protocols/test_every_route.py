"""One decision, as the clients of each protocol are told it."""

from contextlib import contextmanager

import pytest

from plugat import Classifier, Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat_service.config import Protection
from tests.service.harness import Api, hosted, ok, review_if

GOOD, BAD, HELD = "the film was great", "the film was awful", "we thought the film was great"
PADDED = "the story was great . " * 40 + f"{BAD} . " * 14


@pytest.fixture
def serve(toxicity):
    """Yields a caller with no key. The only plugin has a guard, and holds HELD."""
    model = Classifier.load(toxicity, device="cpu")
    plugin = Plugin(Manifest(model.base, model.labels), guard=Guard.build(repairs=("homoglyph",)))

    @contextmanager
    def serve(*, reasons=("tampered",), thresholds=None, **settings):
        with hosted(toxicity, **settings) as admin, Api(admin.url, None) as caller:
            admin.upload("mine", plugin.replace(thresholds=thresholds or {}))
            review_if(admin, lambda plugin, tokens: tokens == 8, reasons)
            yield caller

    return serve


def told(api, text):
    """Whether the text is stopped, and its score. Every protocol must give the same."""
    [openai] = ok(api.post("/v1/moderations", json={"input": text}))["results"]
    guardrail = {"input_type": "request", "texts": [text]}
    litellm = ok(api.post("/beta/litellm_basic_guardrail_api", json=guardrail))
    comment = {"comment": {"text": text}, "requestedAttributes": {"TOXICITY": {}, "THREAT": {}}}
    perspective = ok(api.post("/v1alpha1/comments:analyze", json=comment))["attributeScores"]
    tei = ok(api.post("/tei/mine/predict", json={"inputs": text, "truncate": True}))
    [hf] = ok(api.post("/hf/mine", json={"inputs": text, "parameters": {"truncation": True}}))

    flagged, score = openai["flagged"], perspective["TOXICITY"]["summaryScore"]["value"]
    assert flagged == openai["categories"]["harassment"] == (litellm["action"] == "BLOCKED") == (score > 0.5)
    others = [openai["category_scores"]["harassment"], tei[0]["score"], hf[0]["score"]]
    assert others == pytest.approx([score] * 3, abs=1e-4)
    return flagged, score


def test_a_multi_label_model_is_defended_on_every_route(serve):
    with serve() as api:
        for text in (BAD, "the film was \u0430wful", PADDED):
            assert told(api, text)[0]
            assert api.predict(text, truncate=True, watch="threat")["predictions"][0]["label"] == "toxic"
        assert not told(api, GOOD)[0]
        assert told(api, HELD) == (True, pytest.approx(0.6, abs=1e-4))
        for text, review in ((GOOD, False), (HELD, True)):
            [ours] = api.predict(text)["predictions"]
            assert (ours["label"], ours["labels"], ours["review"]) == (None, [], review)


@pytest.mark.parametrize(
    ("reasons", "protection", "flagged"),
    [
        (("uncertain",), Protection(), False),
        (("uncertain",), Protection(review_as_watched=True), True),
        (("tampered",), Protection(review_passes=True), False),
    ],
)
def test_which_held_texts_are_flagged(serve, reasons, protection, flagged):
    with serve(reasons=reasons, protection=protection) as api:
        assert told(api, HELD)[0] == flagged
        assert told(api, BAD)[0]


def test_a_score_shows_the_plugins_threshold_and_hidden_scores_keep_their_band(serve):
    with serve() as api:
        _, usual = told(api, GOOD)
    odds = usual / (1 - usual) / (0.64 / 0.36)
    thresholds = {"toxic": odds / (1 + odds)}  # under which that text scores 0.64

    with serve(thresholds=thresholds) as api:
        assert told(api, GOOD) == (True, pytest.approx(0.64, abs=1e-3))
    with serve(thresholds=thresholds, hide_scores=True) as api:
        assert (told(api, GOOD), told(api, BAD)) == ((True, 0.6), (True, 0.95))
