"""The code that a GPU runs, on a device that stands in for one. Give pytest this file, and no other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from plugat import Classifier, Example, Plugin
from plugat.parts.lexicon import Lexicon
from plugat_attacks import Settings, evaluate
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_trainer import Recipe, WeightsRecipe, finetune, train
from plugat_trainer.recipe import PLUGIN_METHODS, WEIGHTS_METHODS
from tests.attacks.conftest import lm_dir  # noqa: F401 (a fixture)
from tests.attacks.toys import TABLE
from tests.second_device.device import DEVICE, Generator, OnDevice
from tests.service.harness import hosted, ok
from tests.tiny import (
    FAMILIES,
    build_model,
    filter_plugin,
    random_plugin,
    review_rows,
    reviewing_plugin,
    with_early_exit,
    with_review_rule,
)
from tests.trainer.review.test_fitting import varied

KIND = "the film was great . what a story , so lovely . "
TEXTS = ["the film was great", "", "so du11", f"{KIND * 9}the film was awful . {KIND * 9}", "it was drdeaful"]
TEXTS += [row["text"] for row in review_rows(8)]
ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(200)]
ONE_STEP = {"epochs": 0.01, "batch_size": 4}


@pytest.fixture(scope="module", autouse=True)
def device_is_chosen(model):
    """From here on, whatever is loaded goes to the second device. `model` stays on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("plugat.device", "plugat.pretrained.model"):
            patch.setattr(
                f"{module}.choose_device", lambda name: torch.device(name) if name == "cpu" else DEVICE
            )
        patch.setattr(torch, "Generator", Generator)
        yield


@pytest.fixture(autouse=True)
def device_is_used():
    before = OnDevice.operators_run
    yield
    assert OnDevice.operators_run > before


@pytest.fixture(scope="module")
def on_device(model_dir, device_is_chosen):
    return Classifier.load(model_dir)


def every_part(model):
    lexicon = Lexicon(("great",), torch.tensor([[5, 6]], dtype=torch.int32), torch.tensor([[0.5, 0.5]]))
    module = random_plugin(model)
    with_lexicon = Plugin(module.manifest, guard=module.guard, lexicon=lexicon, module=module.module)
    stopping = with_early_exit(filter_plugin(model).only("guard"), model, texts=[row.text for row in ROWS])
    return [None, module, with_lexicon, reviewing_plugin(model), filter_plugin(model), stopping]


def assert_same(answers, expected):
    np.testing.assert_allclose([a["logits"] for a in answers], [e.logits for e in expected], atol=1e-3)
    for field in ("labels", "reasons", "stopped_early"):
        assert [a[field] for a in answers] == [getattr(e, field) for e in expected]


def test_the_device_refuses_what_cuda_does():
    there, here = torch.ones(3, device=DEVICE), torch.ones(3)

    for mistake in (
        lambda: there + here,
        lambda: here[there > 0],
        lambda: torch.cat([there, here]),
        there.numpy,
    ):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    assert (there[here > 0] + here.sum()).tolist() == [4, 4, 4]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_cpus_logits(tmp_path, family):
    here, there = (
        Classifier.load(build_model(tmp_path, family=family), device=name) for name in ("cpu", "auto")
    )
    plugins = [
        random_plugin(here, seed=seed, rank=seed % 4, guard=False) for seed in range(1, len(TEXTS))
    ] + [None]

    np.testing.assert_allclose(
        there.logits(TEXTS, plugin=plugins), here.logits(TEXTS, plugin=plugins), atol=1e-3
    )


@pytest.mark.parametrize("with_transformers", [False, True])
def test_each_part_decides_as_on_the_cpu(model, model_dir, with_transformers):
    there = Classifier.load(model_dir, with_transformers=with_transformers)

    for plugin in every_part(model):
        if there.runs_modules or not (plugin and (plugin.module or plugin.early_exit)):
            answers = [answer.to_dict() for answer in there.predict(TEXTS, plugin=plugin)]
            assert_same(answers, model.predict(TEXTS, plugin=plugin))


def test_the_services_threads_batch_many_plugins(model, model_dir):
    plugins = every_part(model)
    with hosted(model_dir, device="auto") as api, ThreadPoolExecutor(4) as clients:
        ids = [api.upload(f"p{at}", plugin) if plugin else "base" for at, plugin in enumerate(plugins)]
        api.roll_out("p1", live=1, shadow="base")

        replies = clients.map(
            lambda id: ok(api.post("/predict", json={"texts": TEXTS, "plugin_id": id})), ids * 2
        )

        for reply, plugin in zip(replies, plugins * 2, strict=True):
            assert_same(reply["predictions"], model.predict(TEXTS, plugin=plugin))
        assert ok(api.post("/explain", json={"text": TEXTS[0], "plugin_id": "p1"}))["words"][-1]["weight"]
        assert ok(api.get("/info"))["device"] == str(DEVICE)


@pytest.mark.parametrize("method", [name for name in PLUGIN_METHODS if name not in ("none", "steady")])
def test_each_method_trains_a_module_that_the_cpu_can_serve(model, on_device, method):
    bare = {"strength": 1, "repairs": (), "review_rate": 0, "attack_samples": 0}

    plugin = train(on_device, ROWS, recipe=Recipe(method=method, **ONE_STEP, **bare), synonyms=TABLE)

    logits = model.logits(TEXTS, plugin=Plugin.from_bytes(plugin.to_bytes()))
    np.testing.assert_allclose(on_device.logits(TEXTS, plugin=plugin), logits, atol=1e-3)
    assert "module" in plugin.parts


@pytest.mark.parametrize("method", WEIGHTS_METHODS)
def test_each_method_trains_all_weights(model, model_dir, tmp_path, method):
    finetune(model_dir, ROWS, tmp_path / "new", recipe=WeightsRecipe(method=method, **ONE_STEP))

    change = Classifier.load(tmp_path / "new", device="cpu").logits(TEXTS) - model.logits(TEXTS)
    assert 0 < np.abs(change).max() < 1


def test_a_filter_gets_every_part(model, on_device):
    recipe = Recipe(watch="NEGATIVE", strength=1, attack_samples=2, early_exit=True, **ONE_STEP)

    plugin = train(on_device, ROWS, false_alarms=[Example("the story was dull")], recipe=recipe)

    assert {"guard", "module", "review", "spans", "early_exit"} <= set(plugin.parts)
    texts = [f"so {text}" for text in TEXTS]  # a training text may lie exactly on one of the plugin's bars
    answers = [answer.to_dict() for answer in on_device.predict(texts, plugin=plugin)]
    assert_same(answers, model.predict(texts, plugin=Plugin.from_bytes(plugin.to_bytes())))
    assert {answer["stopped_early"] for answer in answers} == {True, False}


@pytest.mark.usefixtures("brief_review")
def test_another_model_gets_a_review_rule(on_device):
    plugin = train(
        on_device, varied(1500, 0), recipe=Recipe(method="none", attack_samples=0, review_rate=0.1)
    )

    assert "review" in plugin.parts


def test_attacks_that_use_gradients_or_other_models(model, on_device, lm_dir, monkeypatch):  # noqa: F811
    for name in ("STEPS", "DRAW_EVERY", "FINAL_DRAWS"):
        monkeypatch.setattr(f"plugat_attacks.search.gbda.{name}", 2)
    settings = Settings(
        attacks=("gbda", "bert-attack", "review-aware"), samples=1, clean_samples=4, query_budget=20
    )
    sources = {"synonyms": TABLE, "masked_lm": MaskedLM(lm_dir), "encoder": SentenceEncoder(lm_dir)}
    plugin = with_review_rule(every_part(model)[2], model)

    report = evaluate(on_device, ROWS, plugin=plugin, settings=settings, **sources)

    assert set(settings.attacks) <= set(report.victims["plugin"].tests)
