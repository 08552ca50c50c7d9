"""Training for a model that has harmful labels."""

import numpy as np
import pytest

from plugat import Classifier, Example, InputError, Plugin
from plugat.manifest import Manifest
from plugat.task import logit
from plugat_trainer import Recipe, refit, train
from tests.tiny import build_model, review_rows, reviewing_plugin

BARE = {"method": "none", "attack_samples": 0, "repairs": (), "review_rate": 0}
TEXTS = [(row["text"], row["label"] == "POSITIVE") for row in review_rows(600)]
ROWS = [Example(text, (int(is_good),)) for text, is_good in TEXTS]


@pytest.fixture(scope="module")
def spam_filter(model_dir):
    return Classifier.load(model_dir, labels=["spam", "ham"], device="cpu")


@pytest.mark.parametrize(
    ("labels", "watch", "stored", "harmful"),
    [
        (["spam", "ham"], None, ("spam",), (0,)),
        (["spam", "ham"], "None", (), ()),
        (["bad", "good"], None, None, ()),
        (["bad", "good"], "BAD", ("bad",), (0,)),
    ],
)
def test_harmful_labels_are_found_unless_they_are_given(model_dir, labels, watch, stored, harmful):
    model = Classifier.load(model_dir, labels=labels, device="cpu")

    first = train(model, ROWS, recipe=Recipe(**BARE, watch=watch))
    second = train(model, ROWS, recipe=Recipe(**BARE), start_from=Plugin.from_bytes(first.to_bytes()))

    for plugin in (first, second):
        assert (plugin.manifest.watch, model.policy(plugin).harmful) == (stored, harmful)
        metrics = plugin.manifest.metrics
        assert ("filter" in metrics, "clean" in metrics) == (bool(harmful), not harmful)


def test_only_a_plugin_with_no_harmful_label_gets_a_temperature(spam_filter):
    def temperature(watch):
        recipe = Recipe(epochs=0.1, strength=1, attack_samples=0, repairs=(), review_rate=0, watch=watch)
        return train(spam_filter, ROWS, recipe=recipe).manifest.temperature

    assert temperature(None) == 1 != temperature("none")


def test_one_threshold_limits_the_false_alarms_of_several_harmful_labels(tmp_path):
    model = Classifier.load(build_model(tmp_path, labels=("spam", "phishing", "ham"), fit=True))
    rows = [Example(text, (2 if is_good else len(text) % 2,)) for text, is_good in TEXTS]

    manifest = train(model, rows, recipe=Recipe(**BARE, target_fpr=0.2)).manifest

    assert (manifest.watch, list(manifest.thresholds)) == (("spam", "phishing"), ["ham"])
    flagged = manifest.metrics["filter"]["honest"]["your data"]["flagged"]
    assert flagged["before"] == 0 < flagged["after"] <= 0.2
    honest = sorted({text for text, is_good in TEXTS if is_good})
    odds = model.task.log_odds(model.logits(honest))[:, 2]
    assert np.quantile(odds, 0.05) - 0.01 < logit(manifest.thresholds["ham"]) < np.quantile(odds, 0.35)
    assert manifest.metrics["filter"]["passing"]["plain"]["after"] == 0


def test_any_harmful_label_stops_an_evasion(tmp_path):
    head = {"labels": ("insult", "threat", "clean"), "problem_type": "multi_label_classification"}
    model = Classifier.load(build_model(tmp_path, fit=True, **head))
    rows = [Example(text, (2,) if is_good else (0,)) for text, is_good in TEXTS]
    evasions = [Example("the film was awful", (1,)), Example("we thought the story dull")]

    manifest = train(model, rows, recipe=Recipe(**BARE), evasions=evasions).manifest

    assert manifest.watch == ("insult", "threat")
    assert (manifest.metrics["evasions"]["after"], manifest.metrics["evasions"]["missed"]) == (1, 0)
    assert not manifest.failed


def test_a_new_wave_that_is_stopped_does_not_hide_an_earlier_one_that_is_not(spam_filter):
    live = Plugin(Manifest(spam_filter.base, spam_filter.labels, thresholds={"spam": 1e-9}))
    earlier = [Example(text, (0,)) for text, is_good in TEXTS[:6] if is_good]
    recipe = Recipe(**BARE, max_clean_drop=100)

    manifest = train(
        spam_filter, ROWS, recipe=recipe, live=live, evasions=ROWS[:80:2], earlier_evasions=earlier
    ).manifest

    assert manifest.metrics["failures"] == [
        "It is worse than the plugin that it replaces (earlier evasions): 0% of 3 texts are right, "
        "where 100% were. Go on from that plugin, with the rows that it was trained on."
    ]


def test_a_review_rule_is_not_lost_in_silence(model, tmp_path):
    live, rows = reviewing_plugin(model), ROWS[:200]
    retrained = Classifier.load(build_model(tmp_path, seed=1, fit=True))
    quick = {"method": "none", "attack_samples": 0}

    continued = train(model, rows, recipe=Recipe(**quick), start_from=live)
    refitted = refit(retrained, live, rows, changes=quick)

    for plugin in (continued, refitted):
        [failure] = plugin.manifest.metrics["failures"]
        assert "has a review rule, and it has none" in failure
    assert not refit(retrained, live, rows, changes=quick | {"review_rate": 0}).manifest.failed


def test_a_stored_recipe_is_read_without_what_its_method_ignored():
    stored = {"method": "edit", "epsilon": 0.5, "epochs": 2, "watch": "spam", "seed": 3, "window_tokens": 32}

    assert Recipe.read(stored) == Recipe(method="edit", epochs=2, watch=["spam"], seed=3)
    assert Recipe.read(stored, method="none", minutes=1) == Recipe(
        method="none", minutes=1, watch="spam", seed=3
    )


@pytest.mark.parametrize(
    "stored", [{"epochs": "2"}, {"method": 3}, {"protect": [1]}, {"watch": {}}, {"later": 1}]
)
def test_a_malformed_stored_recipe_is_named(stored):
    with pytest.raises(InputError, match=next(iter(stored))):
        Recipe.read(stored)
