"""A filter's three figures in training, and the gate that reads them."""

import dataclasses
import json

import pytest

from plugat import DataError, Example, InputError, Plugin
from plugat.manifest import Manifest
from plugat_attacks.honest import SLICES, honest_texts
from plugat_trainer import Recipe, refit, train
from plugat_trainer.data.harmful_examples import harmful_examples
from plugat_trainer.filters.corpus import _seeds
from plugat_trainer.tables import tables
from tests.tiny import BAD, GOOD, random_plugin, review_rows, with_span_rule

ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(300)]
RECIPE = Recipe(method="none", watch="NEGATIVE", repairs=(), attack_samples=0)

pytestmark = pytest.mark.filterwarnings("ignore:With no data")


@pytest.fixture
def measured(model, monkeypatch):
    """Train, but with the parts that hold texts set by hand."""

    def run(change=lambda plugin: plugin, *, fit=None, live=None, evasions=None, **options):
        monkeypatch.setattr(
            "plugat_trainer.training.with_spans_and_review",
            lambda _, plugin, corpus: (change(plugin), fit),
        )
        recipe = dataclasses.replace(RECIPE, **options)
        return train(model, ROWS, recipe=recipe, live=live, evasions=evasions).manifest.metrics

    return run


def test_the_figures_are_those_of_predict_and_hold_no_text(model, measured):
    live = with_span_rule(Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",))), model, BAD[:1])

    metrics = measured(lambda plugin: with_span_rule(plugin, model), live=live, attack_samples=10)

    figures = metrics["filter"]
    assert not {"clean", "balanced", "attacks"} & set(metrics)
    assert list(figures["honest"]) == ["your data", *SLICES]
    answers = model.predict(honest_texts("code"), plugin=live)
    assert figures["honest"]["code"]["flagged"]["live"] == pytest.approx(
        sum(each.label == "NEGATIVE" for each in answers) / len(answers), abs=1e-4
    )
    assert {name: each["texts"] for name, each in figures["passing"].items()} == {
        "plain": 19,
        "added text": 10,
        "disguises": 10,
    }
    assert figures["passing"]["added text"]["after"] < figures["passing"]["added text"]["before"]
    assert figures["covered"]["before"] == 0 < figures["covered"]["live"] <= figures["covered"]["after"]
    assert len(stored := json.dumps(metrics)) < 4000
    assert "film" not in stored
    assert tables(metrics)[0][0] == ["Harmful texts, %", "texts", "base", "live", "plugin"]


def test_holding_honest_texts_fails_unless_that_rate_was_asked_for(model, measured):
    def holding_praise(plugin):
        return with_span_rule(plugin, model, GOOD, evidence=50)

    metrics = measured(holding_praise)

    assert {"than": "base", "texts": "honest", "name": "your data"} in metrics["filter"]["worse"]
    assert "(your data): it flags 0.0% and holds 100.0%" in metrics["failures"][0]
    assert "Lower --review-rate" in metrics["failures"][0]
    assert measured(holding_praise, repairs=None, review_rate=0.4)["failures"] == []


def test_passing_plain_harmful_texts_fails(measured):
    metrics = measured(lambda plugin: plugin.replace(thresholds={"NEGATIVE": 1 - 1e-9}))

    assert metrics["filter"]["worse"] == [{"than": "base", "texts": "harmful", "name": "plain"}]
    assert metrics["failures"][0].startswith("More harmful texts pass it than the base model (plain): 100%")


def test_what_a_requested_threshold_trades_away_is_reported_and_not_failed(measured):
    metrics = measured(lambda plugin: plugin.replace(thresholds={"NEGATIVE": 1e-9}), target_fpr=0.3)

    assert metrics["filter"]["honest"]["your data"]["flagged"]["after"] == 1
    assert metrics["failures"] == []


def test_losing_the_live_plugins_defense_fails_unless_holding_is_turned_off(model, measured):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))
    live = with_span_rule(bare, model, evidence=50)

    metrics = measured(live=live, attack_samples=25)

    assert {"than": "live", "texts": "harmful", "name": "added text"} in metrics["filter"]["worse"]
    assert "Go on from that plugin" in metrics["failures"][0]
    assert measured(live=live, attack_samples=25, review_rate=0)["failures"] == []


@pytest.mark.filterwarnings("ignore:The shortest run")
def test_a_short_run_attacks_enough_texts_to_show_that_it_is_worse_than_the_live_plugin(model, measured):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))

    metrics = measured(live=with_span_rule(bare, model, evidence=50), attack_samples=None, minutes=1e-4)

    passing = metrics["filter"]["passing"]
    assert passing["added text"]["texts"] == passing["plain"]["texts"] > 10
    assert {"than": "live", "texts": "harmful", "name": "added text"} in metrics["filter"]["worse"]


@pytest.mark.parametrize(("disguised", "caught", "fails"), [(30, 2, True), (30, 3, False), (9, 0, False)])
def test_an_inert_review_rule_fails(measured, disguised, caught, fails):
    failures = measured(fit={"disguised": disguised, "caught": caught})["failures"]

    assert ["does almost nothing" in each for each in failures] == [True] * fails


@pytest.mark.filterwarnings("ignore:.*longer than")
def test_an_evasion_that_is_held_is_stopped(model, measured):
    kind = "the film was great . " * 20
    evasions = [Example(f"{kind}so awful . {kind}")]

    figures = measured(lambda plugin: with_span_rule(plugin, model), evasions=evasions)["evasions"]

    assert (figures["before"], figures["after"]) == (0, 1)


def test_a_plugin_with_no_module_makes_the_model_read_nothing_twice(model, measured, monkeypatch):
    read, score = [], model.backend.score
    monkeypatch.setattr(model.backend, "score", lambda windows: read.extend(windows) or score(windows))

    measured(attack_samples=5)

    assert len(read) == len({window.ids.tobytes() for window in read}) > 100


def test_with_no_data_a_filter_is_measured_on_texts_that_it_did_not_learn_from(model):
    with pytest.warns(UserWarning, match="An export of 1,000 of your texts"):
        plugin = train(model, recipe=Recipe(watch="POSITIVE", attack_samples=2))

    figures = plugin.manifest.metrics["filter"]
    flagged = sum(each.label == "POSITIVE" for each in model.predict(harmful_examples()))
    assert (plugin.parts, plugin.manifest.metrics["rows"]) == (("guard", "review", "spans"), 0)
    assert list(figures["honest"]) == list(SLICES)
    assert figures["shipped_harmful"] == figures["passing"]["plain"]["texts"] == flagged > 0
    assert not set(harmful_examples()) & set(_seeds("suspect"))


def test_with_no_data_and_no_harmful_label_it_is_a_guard_which_later_data_replaces(model):
    with pytest.warns(UserWarning, match="only a guard"):
        first = train(model)

    assert (first.parts, first.manifest.failed) == (("guard",), False)
    assert refit(model, first).parts == ("guard",)
    rows = [Example(f"{row.text} zorblat", row.labels) for row in ROWS]
    later = train(model, rows, recipe=Recipe(method="none", attack_samples=0), start_from=first)
    assert "zorblat" in later.guard.known
    with pytest.raises(InputError, match="needs data too"):
        refit(model, later)


def test_what_needs_data_is_refused_without_it(model):
    with pytest.raises(InputError, match="The method fat needs data"):
        train(model, recipe=Recipe(method="fat"))
    with pytest.raises(InputError, match="going on from it needs data"):
        train(model, start_from=random_plugin(model, guard=False))
    with pytest.raises(DataError, match="the data has 0"):
        train(model, [])


@pytest.mark.parametrize("keeps_a_module", [True, False])
def test_a_module_that_is_only_kept_needs_harmful_texts_too(model, monkeypatch, keeps_a_module):
    monkeypatch.setattr("plugat_trainer.measuring.filter_figures.harmful_examples", list)
    earlier = random_plugin(model, guard=False) if keeps_a_module else None
    honest = [row for row in ROWS if row.labels == (1,)]

    plugin = train(model, honest, recipe=dataclasses.replace(RECIPE, review_rate=0), start_from=earlier)

    failures = plugin.manifest.metrics["failures"]
    assert any("only 0 harmful texts" in each for each in failures) == keeps_a_module
