"""From evasions to a plugin that reads their trick, and is measured on both sides of it."""

import dataclasses
import string
from collections import Counter
from random import Random

import pytest

from benchmarks.wave_tricks import DEVELOPMENT, each_word
from plugat import Classifier, Example, Plugin
from plugat.guard.tricks.trick import Change, Trick
from plugat_cli.training_output import summary
from plugat_service.jobs.training_report import render
from plugat_trainer import Recipe, refit, train
from plugat_trainer.filters import steady
from plugat_trainer.measuring.tricks import DisguisedRate, trick_failures
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import PRESETS, Preset
from plugat_trainer.tricks.description import describe
from plugat_trainer.tricks.learning import learn_tricks
from tests.tiny import BAD, build_model, review_rows

ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(300)]
COMPLAINTS = [
    "the story was {} from start to end",
    "we thought the music was really {}",
    "this movie is so {} that people left",
    "what a {} way to spend the night",
    "the acting was {} in every scene",
    "such a {} ending to a long film",
    "my friends also said it was {}",
    "too {} to watch a second time",
    "they made another {} story today",
    "the first hour was just {}",
    "it is {} and costs too much",
    "most of the songs are {}",
]
PLAIN = [Example(frame.format(BAD[at % 6]), (0,)) for at, frame in enumerate(COMPLAINTS)]
GUARD_ONLY = Recipe(method="none", attack_samples=0, review_rate=0)


def disguised(examples):
    return [dataclasses.replace(e, text=DEVELOPMENT["letters"](e.text, Random(0))) for e in examples]


@pytest.fixture(scope="module")
def fixed(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "fix", Preset(epochs=3, max_steps=4, attack_samples=0))
        patch.setitem(steady.STEPS, "fix", (4, 4))
        patch.setattr(steady, "FEWEST_STEPS", 1)
        patch.setattr(steady, "worth_of", lambda model: 1.0)
        plugin = train(model, ROWS, recipe=Recipe(review_rate=0, watch="negative"), evasions=disguised(PLAIN))
    return Plugin.from_bytes(plugin.to_bytes())


def test_the_trick_is_learned_from_the_evasions_alone_and_said_in_words(fixed):
    [trick] = fixed.manifest.metrics["tricks"]

    assert trick["changes"] == ["'a' is written as 'q', 'e' as 'ii', 'o' as '%', 's' as 'zh', 't' as 'k'"]
    assert f"Trick 1, learned from the evasions:\n  {trick['changes'][0]}" in summary(fixed.manifest)
    assert (fixed.manifest.failed, fixed.manifest.metrics["warnings"]) == (False, [])


def test_a_jobs_report_shows_it(fixed):
    page = " ".join(render(fixed.manifest.to_dict() | {"files": {}, "losses": []}).split())

    assert "<h2>Trick 1, learned from the evasions</h2> <ul><li>&#39;a&#39; is written as &#39;q&#39;" in page
    assert "Honest texts flagged: 0.0% of the rows that wear it, and 0.0% undisguised" in page


def test_random_typos_are_no_trick(fixed):
    def mistyped(word, rng):
        at = rng.randrange(len(word))
        return word[:at] + rng.choice(string.ascii_lowercase) + word[at + 1 :] if len(word) > 3 else word

    texts = [each_word(mistyped)(example.text, Random(at)) for at, example in enumerate(PLAIN[:8])]

    assert learn_tricks(texts, fixed.guard) == []


def test_rival_changes_are_described_by_their_shares_of_all_words():
    trick = Trick((Change("", "ly", "end", 0.4), Change("", "osh", "end", 1.0)))

    assert describe(trick) == ["'ly' (40% of the time) or 'osh' (60% of the time) is added after a word"]


def test_fresh_texts_that_wear_it_keep_their_labels(model, fixed):
    answers = model.predict([e.text for e in disguised(ROWS[:40])], plugin=fixed)

    assert [answer.label for answer in answers] == ["NEGATIVE", "POSITIVE"] * 20


def test_both_sides_are_measured(fixed):
    [trick] = fixed.manifest.metrics["tricks"]
    caught, flagged = trick["caught"], trick["flagged"]

    assert (trick["label"], caught["after"], flagged["after"]) == ("NEGATIVE", 1, 0)
    assert caught["before"] - flagged["before"] < 0.8  # the base model cannot tell the sides apart


def test_a_new_trick_gets_the_short_budget_but_a_refit_will_not(fixed):
    assert (fixed.manifest.metrics["training"]["steps"], fixed.manifest.recipe["preset"]) == (4, None)


@pytest.mark.parametrize("watch", ["none", "negative"])
def test_rows_of_every_label_wear_it_in_training(model, fixed, monkeypatch, watch):
    seen, read = Counter(), TrainingBatch.read

    def watching(batch, examples):
        labels = (
            [e.labels for e in examples] if batch.drawn is None else model.task.decide(batch.drawn.logits)
        )
        seen.update((own, "ii" in example.text) for own, example in zip(labels, examples, strict=True))
        return read(batch, examples)

    monkeypatch.setattr(TrainingBatch, "read", watching)
    recipe = Recipe(method="plain", epochs=1, strength=1, attack_samples=0, watch=watch, review_rate=0)
    # With no labels, they must be the base model's answers for the texts without the disguise.
    with pytest.warns(UserWarning, match="no label"):
        train(model, [Example(row.text) for row in ROWS], recipe=recipe, start_from=fixed)

    for label in (0,), (1,):
        assert 0.25 < seen[label, True] / (seen[label, True] + seen[label, False]) < 0.5


def test_a_rebuilt_guard_keeps_the_trick_and_does_not_learn_it_twice(model, fixed):
    recipe = dataclasses.replace(GUARD_ONLY, protect=("zorg",))

    new = train(model, ROWS, recipe=recipe, start_from=fixed, evasions=disguised(PLAIN))

    assert new.guard != fixed.guard
    assert new.guard.tricks == fixed.guard.tricks
    assert "Trick 1, kept from before" in summary(new.manifest)


def test_a_refit_carries_it_to_another_architecture(fixed, tmp_path):
    other = Classifier.load(build_model(tmp_path, family="distilbert", n_layers=1, fit=True))

    new = refit(other, fixed, ROWS, changes={"method": "none", "attack_samples": 0})

    assert new.guard.tricks == fixed.guard.tricks
    assert new.manifest.metrics["refit"]["figures"]["trick 1, caught"] == {"old": 1, "new": 1}


def test_a_trick_that_the_plugin_cannot_read_fails_the_gate(model, fixed):
    """With all its letters gone, no word can be told from another."""
    lossy = Trick(tuple(Change(letter, "q", "anywhere", 1.0) for letter in "abcdefghilmnoprstuvwxy"))
    earlier = dataclasses.replace(fixed, guard=fixed.guard.with_tricks([lossy]))

    manifest = train(model, ROWS, recipe=GUARD_ONLY, start_from=earlier).manifest

    assert manifest.failed
    assert all("wear trick 1" in reason for reason in manifest.metrics["failures"])


@pytest.mark.parametrize(
    ("caught", "flagged", "reason"),
    [
        ((0.72, 0.8), (0.05, 0.0), None),
        ((0.71, 0.8), (0.0, 0.0), "The fix did not work: it catches 71% of the spam texts"),
        ((1.0, 0.8), (0.06, 0.01), "Honest users would pay for the fix: it stops 6.0%"),
        ((0.8, 0.8), (0.12, 0.1), None),
        ((0.8, 0.8), (0.14, 0.1), "Honest users would pay"),
    ],
)
def test_the_gate_compares_each_side_with_the_same_texts_undisguised(caught, flagged, reason):
    sides = DisguisedRate(100, 0, *caught), DisguisedRate(100, 0, *flagged)

    found = list(trick_failures(1, "spam", *sides, Recipe()))

    assert [each.startswith(reason) for each in found] == [True] * bool(reason)


def test_with_no_trick_rows_of_one_label_get_a_warning(model):
    recipe = Recipe(epochs=0.1, strength=1, attack_samples=0, review_rate=0)

    with pytest.warns(UserWarning, match=r"No trick was learned .* all have one label \(NEGATIVE\)"):
        plugin = train(model, ROWS, recipe=recipe, evasions=PLAIN)
    mixed = train(model, ROWS, recipe=recipe, evasions=PLAIN + ROWS[1:12:2])

    assert (plugin.guard.tricks, plugin.manifest.metrics["evasions"]["trained_on"]) == ((), 9)
    assert mixed.manifest.metrics["warnings"] == []
