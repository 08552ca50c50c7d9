import asyncio
import json

import httpx
import pytest

from plugat import Classifier
from plugat_service.api.app import create_app
from plugat_service.config import Limits
from tests.service.harness import KEY, Api, hosted, ok, refused
from tests.tiny import build_model

PADDED = "the film was awful . " + "the story was great . " * 60


def assert_same(answer, expected):
    assert len(answer["predictions"]) == len(expected)
    for got, prediction in zip(answer["predictions"], expected, strict=True):
        assert got == {
            name: pytest.approx(value, abs=1e-4) if name in ("score", "scores", "logits") else value
            for name, value in prediction.to_dict().items()
        }


def test_with_no_plugin_id_the_base_model_answers(api, model):
    texts = ["the film was great", "the film was awful", PADDED]

    answer = ok(api.post("/predict", json={"texts": texts}))

    assert answer["plugin_id"] is None
    assert_same(answer, model.predict(texts))


def test_an_answer_is_the_librarys_and_names_its_version(api, model, name, plugins):
    api.upload(name, plugins[0])
    api.upload(name, plugins[1])

    for plugin_id, number in ((name, 1), (f"{name}@1", 1), (f"{name}@2", 2)):
        answer = api.predict("a dull film", plugin_id=plugin_id)
        assert answer["plugin_id"] == f"{name}@{number}"
        assert_same(answer, model.predict(["a dull film"], plugin=plugins[number - 1]))


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"plugin_id": "absent"}, 404),
        ({"plugin_id": "absent@1"}, 404),
        ({"plugin_id": "base@1"}, 404),
        ({"plugin_id": ""}, 422),
        ({"plugin": "misspelt"}, 422),
    ],
)
def test_a_plugin_that_is_not_there_never_falls_back_to_the_base_model(api, fields, status):
    refused(api.post("/predict", json={"text": "a", **fields}), status)


def test_pairs_watch_and_truncate_reach_the_model(api, model):
    texts, pairs = ["the film", "the music"], ["was awful", None]
    assert_same(
        ok(api.post("/predict", json={"texts": texts, "text_pairs": pairs})),
        model.predict(texts, text_pairs=pairs),
    )
    assert_same(api.predict(texts[0], text_pair=pairs[0]), model.predict(texts[:1], text_pairs=pairs[:1]))

    watched, cut = api.predict(PADDED, watch="negative"), api.predict(PADDED, truncate=True)
    assert_same(watched, model.predict([PADDED], watch="NEGATIVE"))
    assert watched["predictions"][0]["logits"] != api.predict(PADDED)["predictions"][0]["logits"]
    assert (cut["predictions"][0]["truncated"], cut["predictions"][0]["windows"]) == (True, 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either text or texts"),
        ({"text": "a", "texts": ["b"]}, "either text or texts"),
        (["a film"], "must be a JSON object"),
        (None, "must be a JSON object"),
        ({"texts": []}, "at least 1"),
        ({"text": 7}, "text: Input should be a valid string"),
        ({"texts": ["a"], "text_pair": "b"}, "text_pairs with texts"),
        ({"texts": ["a"], "text_pairs": []}, "1 texts but 0 text_pairs"),
        ({"text": "a", "watch": "SPAM"}, "NEGATIVE, POSITIVE"),
    ],
)
def test_a_mistake_is_named(api, body, cause):
    assert cause in refused(api.post("/predict", json=body), 422)


def test_a_body_is_json_whatever_its_content_type_or_byte_order_mark(api):
    body = json.dumps({"text": "a great film"}).encode("utf-8-sig")
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl -d` sends

    assert ok(api.post("/predict", content=body, headers=form)) == api.predict("a great film")


@pytest.mark.parametrize(
    "head",
    [{"labels": ("a", "b", "c"), "problem_type": "multi_label_classification"}, {"labels": ("spam",)}],
    ids=["multi-label", "single-logit"],
)
def test_other_heads_answer_as_the_library_does(tmp_path, head):
    folder = build_model(tmp_path / "model", **head)
    model, texts = Classifier.load(folder, device="cpu"), ["a great film", PADDED]

    with hosted(folder) as api:
        assert_same(ok(api.post("/predict", json={"texts": texts})), model.predict(texts))
        assert ok(api.get("/info"))["task"] == model.task.kind
        tei = ok(api.post("/tei/base/predict", json={"inputs": texts[0]}))

    [shown] = map(model.policy(None).for_two_answers, model.predict(texts[:1]))
    assert {each["label"]: each["score"] for each in tei} == pytest.approx(
        {label: shown.scores[label] for label in head["labels"]}, abs=1e-4
    )


def test_each_limit_is_refused_with_its_figure(model_dir):
    limits = Limits(max_body_mb=1, max_texts=2, max_text_chars=10, max_dataset_mb=1, max_plugin_mb=1)
    large = b" " * (2**20 + 1)

    with hosted(model_dir, limits=limits) as api:
        ok(api.post("/predict", json={"texts": ["a" * 10] * 2}))
        assert "limit is 2 " in refused(api.post("/predict", json={"texts": ["a"] * 3}), 413)
        assert "limit is 10 " in refused(api.post("/predict", json={"text": "a", "text_pair": "b" * 11}), 413)
        for route, flag in (("/predict", "body"), ("/datasets", "dataset"), ("/plugins/p", "plugin")):
            for content in (large, iter([large])):  # with a Content-Length, and chunked
                assert f"1 MB (--max-{flag}-mb)" in refused(api.post(route, content=content), 413)
        assert not list(api.service.store.keys.scratch_folder.iterdir())


def test_predict_goes_through_fastapis_middleware(api):
    outer, seen = create_app(api.service), []

    @outer.app.middleware("http")
    async def note(request, call_next):
        seen.append(request.url.path)
        return await call_next(request)

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(outer), base_url=api.url) as client:
            return await client.post("/predict", json={"text": "a film"})

    ok(asyncio.run(post()))
    assert seen == ["/predict"]


def test_only_the_probes_and_predictions_are_open(api):
    routes = [
        (method, path) for path, item in ok(api.get("/openapi.json"))["paths"].items() for method in item
    ]

    for key in (None, "wrong", KEY[:-1]):
        with Api(api.url, key) as stranger:
            statuses = {path: set() for _, path in routes}
            for method, path in routes:
                statuses[path].add(
                    stranger.request(method, path.replace("{", "").replace("}", "")).status_code
                )
        assert {path for path, seen in statuses.items() if seen != {401}} == {
            *("/predict", "/tei/{plugin_id}/predict", "/tei/{plugin_id}/health", "/hf/{plugin_id}"),
            "/tei/{plugin_id}/info",
            *("/v1/moderations", "/beta/litellm_basic_guardrail_api", "/v1alpha1/comments:analyze"),
            *("/health", "/ready", "/info", "/metrics"),
        }


def test_the_predict_key_gets_labels_and_nothing_more(model_dir):
    with hosted(model_dir, predict_key="caller\n", hide_scores=True) as admin:
        caller, stranger = Api(admin.url, "caller"), Api(admin.url, None)
        body = {"inputs": "the film was great", "raw_scores": True}
        only_label = [{"label": "POSITIVE", "score": 0.95}, {"label": "NEGATIVE", "score": 0.0}]

        assert "predict key" in refused(stranger.post("/predict", json={"text": "a"}), 401)
        assert [
            stranger.post(route, json=body).status_code for route in ("/hf/base", "/tei/base/predict")
        ] == [401] * 2
        assert [stranger.get(route).status_code for route in ("/metrics", "/info", "/ready")] == [
            401,
            401,
            200,
        ]
        assert "admin key" in refused(caller.put("/plugins/p/rollout", json={"live": "base"}), 401)

        assert caller.predict()["predictions"][0]["label"] == "POSITIVE"
        assert ok(caller.post("/tei/base/predict", json=body)) == only_label
        assert ok(caller.post("/hf/base", json=body)) == [only_label]
        assert "logits" in admin.predict()["predictions"][0]


def test_metrics_count_by_version(api, name, guarded):
    version = api.upload(name, guarded)
    batches = api.metric("plugat_batch_windows_count")

    ok(
        api.post(
            "/predict", json={"plugin_id": name, "texts": ["the film was gr\u200beat", "the film was dull"]}
        )
    )

    assert api.metric(f'plugat_predictions_total{{plugin_id="{version}"}}') == 2
    assert api.metric(f'plugat_labels_total{{label="POSITIVE",plugin_id="{version}"}}') == 1
    assert api.metric(f'plugat_repairs_total{{plugin_id="{version}",repair="invisible"}}') == 1
    assert api.metric("plugat_batch_windows_count") == batches + 1
    assert api.metric('plugat_request_seconds_count{method="POST",route="/predict",status="200"}') > 0
    traffic = ok(api.get(f"/plugins/{version}"))["traffic"]
    assert (traffic["labels"], traffic["repairs"]) == ({"POSITIVE": 1, "NEGATIVE": 1}, {"invisible": 1})
