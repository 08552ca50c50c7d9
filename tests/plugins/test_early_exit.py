import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat import Classifier, Plugin, PluginError
from plugat.encoder import backend
from tests.tiny import (
    FAMILIES,
    build_model,
    filter_plugin,
    first_windows,
    random_plugin,
    review_rows,
    reviewing_plugin,
    with_early_exit,
)

PLAIN = "the film was great"
TEXTS = [row["text"] for row in review_rows(40)]


def answers(model, texts, plugin, **options):
    return [each.to_dict() for each in model.predict(texts, plugin=plugin, **options)]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one["logits"] == pytest.approx(other["logits"], abs=1e-4)
        for name in ("labels", "review", "reasons", "held_for", "windows", "stopped_early"):
            assert one[name] == other[name]


@pytest.fixture(scope="module")
def eager(model):
    """Its head would stop every text."""
    return with_early_exit(filter_plugin(model), model, bar=1e9)


def test_a_plain_text_runs_only_the_first_layers_and_gets_the_exits_scores(model, eager):
    ran = []
    with model.encoder.layers[1].register_forward_hook(lambda *_: ran.append(True)):
        [answer] = model.predict([PLAIN], plugin=eager)

    assert (answer.stopped_early, answer.label, answer.review, ran) == (True, "POSITIVE", False, [])
    assert answer.logits == eager.early_exit.logits.tolist()
    np.testing.assert_allclose(model.logits([PLAIN], plugin=eager), model.logits([PLAIN]), atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "the film was awful",
        f"{PLAIN} . so awful . we thought the story was lovely today",
        "the film was gr\u200beat",
        "the <b>film</b> was great",
        "the film was xqzvk",
        "the film was `drdeaful`",
        f"{PLAIN} . " * 40,
        PLAIN + " lovely" * 20,
    ],
    ids=["span", "buried span", "repair", "markup", "doubt", "other reading", "several windows", "repeats"],
)
def test_an_odd_or_suspect_text_gets_the_whole_models_answer_whatever_the_head_says(model, eager, text):
    assert_same(answers(model, [text], eager), answers(model, [text], eager.without("early_exit")))


def test_review_is_not_asked_in_advance_about_a_text_with_a_suspect_span(model, eager, monkeypatch):
    """Its search is the dearer one, and a flagged text needs none."""
    monkeypatch.setattr(type(eager.review), "questions", lambda *_: pytest.fail("Review searched the text."))

    assert model.predict(["the film was awful"], plugin=eager)[0].label == "NEGATIVE"


def test_no_text_stops_if_the_policy_acts_on_a_score_that_the_exit_may_hide(model, eager):
    def stops(plugin, **options):
        return model.predict([PLAIN], plugin=plugin, **options)[0].stopped_early

    assert stops(eager.replace(thresholds={"NEGATIVE": 0.2}))
    assert not stops(eager.replace(thresholds={"NEGATIVE": 0.05}))
    assert not stops(eager.replace(thresholds={"POSITIVE": 0.95}))
    assert not stops(eager, watch="POSITIVE")
    assert not stops(eager.replace(watch=()))


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_going_on_in_another_batch_gives_the_logits_of_one_pass(tmp_path, family, at_once):
    convolution = {"conv_kernel_size": 3} if family == "deberta-v2" else {}
    model = Classifier.load(build_model(tmp_path, family=family, **convolution), device="cpu")
    encoder, plugin = model.encoder, random_plugin(model, guard=False)
    encoder.attend_at_once = at_once
    blended = dataclasses.replace(plugin, module=dataclasses.replace(plugin.module, blend=0.5))
    windows = first_windows(model, TEXTS[:6], [plugin, None, blended] * 2)

    states = encoder.begin(windows, model.embed(windows), layers=1)
    logits = encoder.finish(windows[:1:-1], states[:1:-1], after=1)

    torch.testing.assert_close(logits.flip(0), model.backend.run(windows)[2:], atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A model of three layers, and plugins with modules and exits at different depths."""
    folder = build_model(tmp_path_factory.mktemp("deeper"), num_hidden_layers=3)
    model = Classifier.load(folder, device="cpu")
    plugins = [random_plugin(model, seed=seed, guard=False).replace(watch="NEGATIVE") for seed in range(3)]
    exits = [
        with_early_exit(each, model, layers=n, texts=TEXTS)
        for each, n in zip(plugins, (1, 1, 2), strict=True)
    ]
    return model, [*exits, plugins[0], None]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(TEXTS), st.integers(0, 4)), min_size=1, max_size=20))
def test_an_answer_does_not_depend_on_its_batch(mixed, rows):
    model, plugins = mixed
    texts, own = [text for text, _ in rows], [plugins[number] for _, number in rows]

    alone = [answers(model, [text], plugin)[0] for text, plugin in zip(texts, own, strict=True)]

    assert_same(answers(model, texts, own), alone)


@pytest.mark.parametrize("paused_tokens", [backend.PAUSED_TOKENS, 500])
def test_texts_that_go_on_are_packed_again_and_few_wait_at_once(mixed, monkeypatch, paused_tokens):
    (model, [plugin, *_]), passes = mixed, []
    monkeypatch.setattr(backend, "PAUSED_TOKENS", paused_tokens)
    first, last = (
        model.encoder.layers[depth].register_forward_hook(lambda *_, depth=depth: passes.append(depth))
        for depth in (0, 2)
    )
    with first, last:
        found = answers(model, TEXTS * 3, plugin)

    assert passes == [0, 0, 2] if paused_tokens > 500 else passes[:4] == [0, 2, 0, 2]
    going_on = [row for row, each in enumerate(found[:40]) if not each["stopped_early"]]
    assert 10 < len(going_on) < 30
    whole = answers(model, TEXTS, plugin.without("early_exit"))
    assert_same([found[row] for row in going_on], [whole[row] for row in going_on])


def test_in_transformers_every_text_goes_all_the_way(model_dir, eager):
    model = Classifier.load(model_dir, device="cpu", with_transformers=True)

    assert not model.predict([PLAIN], plugin=eager)[0].stopped_early


def test_the_exit_is_saved_and_is_dropped_with_anything_that_it_was_fitted_to(model, eager, tmp_path):
    other = Classifier.load(build_model(tmp_path, seed=1), device="cpu")

    loaded = Plugin.from_bytes(eager.to_bytes())

    assert answers(model, TEXTS, loaded) == answers(model, TEXTS, eager)
    assert loaded.only("guard", "review", "spans").parts == ("guard", "review", "spans")
    assert loaded.without("module").early_exit
    assert not loaded.without("spans").early_exit
    assert not loaded.only("early_exit").parts
    assert not other.transfer(with_early_exit(loaded.only("guard"), model)).early_exit


@pytest.mark.parametrize(
    "fault",
    [{"layers": 0}, {"layers": 2}, {"ceiling": 0.7}, {"bar": np.nan}, {"logits": np.zeros(3, np.float32)}],
)
def test_a_malformed_exit_is_refused(eager, fault):
    with pytest.raises(PluginError, match=r"early.exit"):
        dataclasses.replace(eager, early_exit=dataclasses.replace(eager.early_exit, **fault)).to_bytes()


def test_a_review_rule_that_needs_the_models_scores_cannot_have_an_exit(model):
    with pytest.raises(PluginError, match="review rule"):
        with_early_exit(reviewing_plugin(model), model)
