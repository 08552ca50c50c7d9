import dataclasses
from contextlib import ExitStack

import pytest

from plugat import Classifier, Example, InputError, Plugin
from plugat_trainer import Recipe, train
from plugat_trainer.filters.early_exit import (
    count_lost_flags,
    with_early_exit,
)
from plugat_trainer.filters.holding import study
from plugat_trainer.measuring.gate import exit_failures
from plugat_trainer.metrics import ExitFigures
from plugat_trainer.parts.assembly import complete_recipe
from plugat_trainer.run import TrainingRun
from plugat_trainer.tables import exit_lines, notes
from tests import tiny

RECIPE = Recipe(method="none", watch="NEGATIVE", attack_samples=0)
FRESH = tiny.review_rows(200, seed=7)


def fitted(model, plugin, rows):
    data = rows and [Example(row["text"], labels=(int(row["label"] == "POSITIVE"),)) for row in rows]
    recipe = complete_recipe(RECIPE, model, None)
    with ExitStack() as files:
        run = TrainingRun(files, model, data, recipe=recipe)
        return with_early_exit(run, plugin, study(run, plugin)[1])


@pytest.fixture(scope="module")
def bare(model):
    """With no guard and no spans, so only the head keeps a text from stopping. It has adapters."""
    plugin = tiny.random_plugin(model, tokens=0, prefixes=0, guard=False)
    return plugin.replace(watch="NEGATIVE", thresholds={"NEGATIVE": 0.16})


@pytest.fixture(scope="module")
def with_data(model, bare):
    return fitted(model, bare, tiny.review_rows(300))


def test_the_head_stops_harmless_texts_and_no_harmful_one(model, with_data):
    plugin, figures = with_data

    answers = model.predict([row["text"] for row in FRESH], plugin=Plugin.from_bytes(plugin.to_bytes()))
    assert not any(each.stopped_early for each in answers[0::2])
    assert sum(each.stopped_early for each in answers[1::2]) > 50
    assert [each.label for each in answers] == [row["label"] for row in FRESH]
    assert plugin.early_exit.ceiling == 0.08
    assert all(each.scores["NEGATIVE"] < 0.08 for each in answers if each.stopped_early)
    assert 0.25 < figures.work_saved <= 0.5 < figures.stopping_share  # it skips one layer of two
    assert "stop after layer 1" in exit_lines(figures)[0]


def test_good_words_do_not_calm_the_head(model, with_data):
    good = " ".join(tiny.GOOD[:5])

    answers = model.predict([f"{good} {row['text']}" for row in FRESH[0::2]], plugin=with_data[0])

    assert not any(each.stopped_early for each in answers)


def test_training_adds_an_exit_only_to_a_filter_and_says_what_it_saves(model):
    rows = [Example(row["text"], labels=(int(row["label"] == "POSITIVE"),)) for row in tiny.review_rows(300)]

    plugin = train(model, rows, recipe=dataclasses.replace(RECIPE, review_rate=0, early_exit=True))

    assert plugin.parts == ("guard", "early_exit")
    assert any("stop after layer 1" in line for line in notes(plugin.manifest.metrics))
    with pytest.warns(UserWarning, match="has an early exit"):
        train(model, rows, recipe=dataclasses.replace(RECIPE, review_rate=0), start_from=plugin)
    with pytest.raises(InputError, match="for a filter"):
        train(model, rows, recipe=Recipe(early_exit=True))


def test_it_needs_no_data(model, bare, monkeypatch):
    # The toy model knows none of the words in the texts that ship with plugat.
    texts = [row["text"] for row in tiny.review_rows(3200)]
    seeds = {"suspect": texts[0::2], "honest": texts[1::2]}
    monkeypatch.setattr("plugat_trainer.filters.corpus._seeds", seeds.get)

    with pytest.warns(UserWarning, match="no data"):
        plugin, figures = fitted(model, bare, None)

    assert plugin.early_exit
    assert min(figures.honest_texts, figures.flagged) > 0


def test_a_model_in_transformers_gets_no_exit_and_is_told_why(model_dir, bare):
    model = Classifier.load(model_dir, device="cpu", with_transformers=True)

    plugin, figures = fitted(model, bare.without("module"), tiny.review_rows(100))

    assert (plugin.early_exit, exit_failures(figures)) == (None, [])
    assert "own encoder" in exit_lines(figures)[0]


def test_the_gate_fails_an_exit_that_loses_flags_or_could_not_be_checked(model, bare):
    careless = tiny.with_early_exit(bare, model, bar=1e9)

    flagged, lost = count_lost_flags(model, careless, [row["text"] for row in FRESH])

    assert (flagged, lost) == (100, 100)
    figures = ExitFigures(layers=1, flagged=flagged, lost=lost)
    assert "passes 100 of 100" in exit_failures(figures)[0]
    assert not exit_failures(dataclasses.replace(figures, lost=1))
    assert exit_failures(dataclasses.replace(figures, lost=2))
    assert "could not be checked" in exit_failures(ExitFigures(layers=1))[0]
