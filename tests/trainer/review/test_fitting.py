import random
from contextlib import ExitStack

import numpy as np
import pytest

from plugat import Classifier, DataError, Example, InputError, Plugin
from plugat_attacks import Settings, evaluate
from plugat_trainer import Recipe, train
from plugat_trainer.review.bar import HonestTexts, least_threat
from plugat_trainer.review.words import usual_shapes
from plugat_trainer.run import TrainingRun
from tests.tiny import BAD, FRAMES, GOOD, THINGS, build_model

EXTRAS = [
    "today",
    "really",
    "we thought",
    "so",
    "this",
    "what a",
    "on tuesday",
    "for kalvert",
    "2 of 10",
    "tbh",
]
QUICK = {"method": "none", "attack_samples": 0}


def varied(count, seed, *, last=1):
    """Reviews that differ enough to have different margins, and some odd words."""
    rng = random.Random(seed)
    return [
        Example(
            " ".join(
                [
                    rng.choice(FRAMES).format(rng.choice(THINGS), rng.choice(GOOD if row % 2 else BAD)),
                    *rng.sample(EXTRAS, 3),
                ]
            ),
            (last * (row % 2),),
        )
        for row in range(count)
    ]


@pytest.fixture(scope="module")
def plugin(model):
    rows = [*varied(1500, 0), *[Example(f"the film was great {n} zorblatt", (1,)) for n in range(4)]]
    return train(model, rows, recipe=Recipe(**QUICK, review_rate=0.1))


def test_the_rate_holds_on_new_texts(model, plugin):
    answers = model.predict(
        [example.text for example in varied(1000, 1)], plugin=Plugin.from_bytes(plugin.to_bytes())
    )

    assert 0.05 < np.mean([answer.review for answer in answers]) < 0.14
    assert plugin.manifest.review.rate == 0.1
    assert plugin.manifest.metrics["review"]["reviewed"] <= 0.1


def test_a_shape_is_usual_only_if_several_rows_have_it(plugin):
    texts = ["see you", "what a film", "nobody came", "lunch is early", "trains are late"]
    rows = [Example(f"{text} 2day") for text in texts] + [Example(f"{text} <b> <i>") for text in texts[:4]]
    rows += [Example("one message, sent again and again: fr&e")] * 9

    assert usual_shapes(rows, plugin.guard.speller) == {"0a"}


@pytest.mark.parametrize("word", ["<great>", "great()"])
def test_a_common_word_among_unusual_symbols_is_tampering(model, plugin, word):
    plain, dressed = model.predict([f"the film was {each}" for each in ("great", word)], plugin=plugin)

    assert dressed.tamper > plain.tamper + 1


def test_it_holds_no_rare_word(plugin):
    assert "kalvert" in plugin.review.words
    assert b"zorblatt" not in plugin.to_bytes()


def test_it_beats_the_guard_alone_against_an_attacker_who_has_the_plugin(model, plugin):
    settings = Settings(attacks=("guard-aware",), samples=20, clean_samples=200, query_budget=100)

    with_rule, without = (
        evaluate(model, varied(200, 2), plugin=each, settings=settings)
        for each in (plugin, plugin.only("guard"))
    )

    assert with_rule.accuracy("plugin", "worst") >= without.accuracy("plugin", "worst") + 0.3


def test_the_default_is_two_in_a_hundred_and_changes_no_other_part(model, brief_review):
    default, none = (
        train(model, varied(900, 0), recipe=Recipe(**QUICK, **rate)) for rate in ({}, {"review_rate": 0})
    )

    assert (default.manifest.review.rate, none.review) == (0.02, None)
    assert default.guard == none.guard
    assert default.manifest.metrics["clean"] == none.manifest.metrics["clean"]


def test_with_too_few_rows_it_says_why_or_refuses_a_rate_that_was_asked_for(model):
    plugin = train(model, varied(100, 0), recipe=Recipe(**QUICK))

    assert plugin.review is None
    assert "needs 150 held-out texts" in plugin.manifest.metrics["review"]["why_not"]
    with pytest.raises(DataError, match="needs 99 held-out texts"):
        train(model, varied(300, 0), recipe=Recipe(**QUICK, review_rate=0.01))
    with pytest.raises(InputError, match="guard's doubts"):
        Recipe(review_rate=0.1, repairs=("none",))


def test_a_short_run_keeps_the_held_out_rows_that_its_review_rate_needs(model):
    rows = [Example(f"film {row}", (row % 2,)) for row in range(2000)]

    with ExitStack() as files:
        run = TrainingRun(files, model, rows, recipe=Recipe(**QUICK, review_rate=0.003, minutes=1e-4))

    assert len(run.held_out.examples) == 400


@pytest.mark.parametrize("kind", ["classes", "multi-label", "single logit", "pairs", "no labels"])
def test_it_is_fitted_for_every_kind_of_task(model, tmp_path, kind, brief_review):
    heads = {
        "classes": {"labels": "abc"},
        "multi-label": {"labels": "abc", "problem_type": "multi_label_classification"},
        "single logit": {"labels": ["good"]},
    }
    if kind in heads:
        model = Classifier.load(build_model(tmp_path, fit=True, **heads[kind]), device="cpu")
    rows = [
        Example(
            *(
                ("the film", e.labels, e.text)
                if kind == "pairs"
                else (e.text, None if kind == "no labels" else e.labels)
            )
        )
        for e in varied(150, 0, last=len(model.labels) - 1)
    ]

    plugin = train(model, rows, recipe=Recipe(**QUICK, review_rate=0.2, watch="none"))

    texts = ["the film was great today", "the f\u200bilm w4s gr\u200beat t0day"]
    pairs = {"texts": ["the film"] * 2, "text_pairs": texts} if kind == "pairs" else {"texts": texts}
    honest, disguised = model.predict(**pairs, plugin=plugin)
    assert disguised.tamper > honest.tamper + 2


def test_a_model_that_has_seen_the_rows_gets_a_lower_bar():
    margins = np.linspace(6, 8, 500)
    fresh, seen = (HonestTexts(margins, np.zeros(500), np.ones(500), share) for share in (0.0, 0.2))

    assert fresh.bar(1, 0.05) == pytest.approx(6.1, abs=0.02)
    assert 1 < seen.bar(1, 0.05) < 2


def test_honest_labels_that_a_second_reading_changes_take_at_most_half_of_the_rate():
    threats, is_flipped = np.array([*[9] * 960, *range(1, 41)]), np.arange(1000) >= 960

    least = least_threat(threats, is_flipped, np.ones(1000), 0.02)

    assert 8 <= (threats[is_flipped] >= least).sum() <= 10
    assert least_threat(threats, is_flipped, np.ones(1000), 0.1) == -np.inf
