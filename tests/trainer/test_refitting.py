import dataclasses

import pytest

from plugat import Classifier, Example, IncompatiblePluginError, InputError, Plugin
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer import Recipe, refit, train
from tests.tiny import SYNONYMS, build_model, random_plugin, review_rows

ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(300)]
TABLE = Synonyms.from_table(SYNONYMS)
RATES = {"watch": "negative", "target_fpr": 0.1, "review_rate": 0}
RECIPE = Recipe(epochs=0.2, rank=2, strength=1, attack_samples=0, repairs=("homoglyph",), **RATES)


@pytest.fixture(scope="module")
def old(model):
    return Plugin.from_bytes(train(model, ROWS, recipe=RECIPE, synonyms=TABLE).to_bytes())


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    return Classifier.load(build_model(tmp_path_factory.mktemp("retrained"), seed=1, fit=True))


def decision_rule(plugin):
    manifest = plugin.manifest
    return manifest.watch, manifest.recipe["target_fpr"], list(manifest.thresholds)


def test_a_transfer_keeps_the_watched_label_and_the_rate(old, retrained):
    recipe = Recipe(method="none", attack_samples=0)

    new = train(retrained, ROWS, recipe=recipe, start_from=retrained.transfer(old))

    assert decision_rule(new) == (("NEGATIVE",), 0.1, ["NEGATIVE"])


@pytest.mark.parametrize(
    ("labels", "watch"),
    [
        (("POSITIVE", "NEGATIVE"), "NEGATIVE"),
        (("positive", "negative"), "negative"),
        (("bad", "good"), "bad"),
    ],
)
def test_the_watched_label_is_found_by_name_and_else_by_place(old, labels, watch):
    assert old.manifest.moved_to(old.manifest.base, labels).watch == (watch,)


def test_a_watched_label_that_is_gone_is_not_dropped_in_silence(old, tmp_path):
    other = Classifier.load(build_model(tmp_path, labels=("MIXED", "POSITIVE")))

    with pytest.raises(InputError, match="watches negative, which this model does not have"):
        refit(other, old, ROWS)


@pytest.mark.parametrize("has_old_model", [False, True])
def test_a_refit_keeps_the_recipe_and_compares_with_the_old(model, old, retrained, has_old_model):
    figures = old.manifest.metrics["filter"]
    passing = {"plain": {"texts": 9, "before": 1, "after": 0.25}}
    recorded = old.replace(metrics={**old.manifest.metrics, "filter": {**figures, "passing": passing}})

    new = refit(retrained, recorded, ROWS, old_model=model if has_old_model else None, changes={"seed": 3})

    retrained.check(new)
    assert (new.guard, new.parts) == (old.guard, old.parts)
    assert decision_rule(new) == (("NEGATIVE",), 0.1, ["NEGATIVE"])
    assert (new.manifest.recipe["epochs"], new.manifest.recipe["seed"]) == (0.2, 3)
    metrics = new.manifest.metrics
    assert metrics["refit"]["same_rows"] == has_old_model
    assert metrics["refit"]["figures"]["harmful passing, plain"] == {
        "old": figures["passing"]["plain"]["after"] if has_old_model else 0.25,
        "new": metrics["filter"]["passing"]["plain"]["after"],
    }


def test_another_architecture_keeps_the_guard_and_gets_the_rest_afresh(old, tmp_path):
    other = Classifier.load(build_model(tmp_path, family="distilbert", n_layers=1, fit=True))

    with pytest.raises(InputError, match="Give the synonyms"):
        refit(other, old, ROWS)
    new = refit(other, old, ROWS, synonyms=TABLE)

    assert (new.guard, new.parts, len(new.module.adapters)) == (old.guard, old.parts, 1)
    assert other.predict(["the film was dull"], plugin=new)[0].label == "NEGATIVE"


def test_a_module_that_harms_the_new_model_is_left_behind(model, retrained):
    noisy = random_plugin(model, guard=False)
    noisy = dataclasses.replace(noisy, module=noisy.module.map(lambda tensor: 30 * tensor))

    with pytest.warns(UserWarning, match="not carried over"):
        new = refit(retrained, noisy, ROWS, changes={"method": "none", "attack_samples": 0})

    assert (new.parts, new.manifest.failed) == ((), False)


def test_the_old_model_must_be_the_plugins_own(old, retrained):
    with pytest.raises(IncompatiblePluginError):
        refit(retrained, old, ROWS, old_model=retrained)


@pytest.mark.filterwarnings("ignore:With no data")
def test_a_module_that_was_trained_with_no_data_is_refitted_with_none(model, retrained):
    recipe = Recipe(method="steady", watch="negative", epochs=1, strength=1, attack_samples=0, review_rate=0)
    first = train(model, recipe=dataclasses.replace(recipe, repairs=()))

    assert refit(retrained, first).parts == ("module",)
