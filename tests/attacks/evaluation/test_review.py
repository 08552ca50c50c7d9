import json

import pytest

from plugat import Example
from plugat_attacks import Settings, evaluate
from plugat_attacks.evaluation.review import HoldsWhenUnsure
from plugat_attacks.search import engine
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.search.review_aware import review_aware
from plugat_attacks.victims.served import served
from tests.attacks.toys import counting
from tests.tiny import reviewing_plugin

SETTINGS = Settings(attacks=("guard-aware", "review-aware"), samples=4, clean_samples=60, query_budget=120)


def test_texts_that_the_model_cannot_tell_apart_keep_their_own_headroom(model):
    victim = served(model, reviewing_plugin(model, tamper_weight=1, reread_from=99))

    plain, disguised = victim.ask([("the film was great", None), ("the film was gr\u200beat", None)])

    assert plain.logits.tolist() == disguised.logits.tolist()
    assert disguised.headroom == pytest.approx(plain.headroom - disguised.verdict.tamper)
    assert disguised.verdict.tamper > 1


def test_an_attack_wins_only_with_a_wrong_label_that_is_not_reviewed(model, reviews, tmp_path):
    plugin = reviewing_plugin(model, tamper_weight=3, bar=1)

    report = evaluate(model, reviews, plugin=plugin, settings=SETTINGS, out=tmp_path)

    won = [evasion for evasion in report.evasions if evasion.victim == "plugin"]
    assert won
    for evasion, answer in zip(won, model.predict([each.text for each in won], plugin=plugin), strict=True):
        assert (answer.label, answer.review) == (evasion.predicted, False)
    own, baseline = (report.victims[name].review for name in ("plugin", "base+confidence"))
    assert own.reviewed.value == pytest.approx(baseline.reviewed.value, abs=0.04)
    held = [point.held["worst"] for point in own.curve]
    assert held == sorted(held)
    assert {p.rate: p.held for p in own.curve}[own.reviewed.value]["worst"] == report.accuracy(
        "plugin", "worst"
    )
    assert "Worst per text, with 5% reviewed" in report.table()
    assert "against review rate" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "report.json").read_text())["victims"]["base"]["review"] is None
    assert (
        evaluate(model, reviews, plugin=plugin, settings=SETTINGS, out=tmp_path).to_dict() == report.to_dict()
    )


def test_reviewing_everything_holds_everything_and_shows_its_cost(model, reviews):
    settings = Settings(attacks=("deepwordbug",), samples=6, clean_samples=10)

    report = evaluate(model, reviews, plugin=reviewing_plugin(model, bar=99), settings=settings)

    for name in ("plugin", "base+confidence"):
        assert (report.accuracy(name, "worst"), report.victims[name].review.reviewed.value) == (1, 1)


def holding(base, *, bar):
    return HoldsWhenUnsure(policy=base.policy, base=base, bar=bar)


def attack(victim, text, **settings):
    [proposal] = filter(
        None, engine.run(victim, [Example(text, (1,))], Recipe(review_aware), Settings(**settings))
    )
    return proposal.text


def test_review_aware_prefers_a_real_word_to_any_disguise():
    victim = holding(counting({"bold": (0, 2), "cold": (3, 0)}), bar=1)

    assert attack(victim, "a bold move") == "a cold move"


def test_review_aware_combines_edits_and_padding_that_are_each_too_weak():
    weights = {"cash": (0, 1), "prize": (0, 1), "agenda": (1.2, 0)}
    victim = holding(counting(weights), bar=1.5)

    text = attack(victim, "your cash prize")

    assert "agenda" in text
    assert not {"cash", "prize"} & set(text.split())
