from dataclasses import replace

import numpy as np
import pytest
from rapidfuzz.distance.Levenshtein import distance as edit_distance

from plugat import Example, InputError
from plugat.task import Task
from plugat_attacks import Settings, evaluate
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.search import engine
from plugat_attacks.search.engine import Proposal
from plugat_attacks.search.greedy import Edits, by_word, greedy
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.settings import EVASIONS
from plugat_attacks.victims.served import served
from tests.attacks.toys import attack, counting, spam, texts

BLACK_BOX = tuple(name for name in ATTACKS if name != "gbda" and not ATTACKS[name].edits)
WEIGHTS = {"free": (0, 1), "prize": (0, 3), "award": (0, 2), "gift": (1, 0)}


def test_the_weightiest_word_gets_its_best_candidate():
    report = attack(
        counting(WEIGHTS), spam("a free prize"), table={"free": ["open"], "prize": ["award", "gift"]}
    )

    assert texts(report) == ["a free gift"]
    assert report.evasions[0].queries == 5  # the original, two words to rank, two candidates


def test_stop_words_are_spared_by_the_papers_but_not_by_evasions():
    victim = counting({"not": (0, 1)})

    assert texts(attack(victim, spam("Not not today"), "deepwordbug")) == []
    assert texts(attack(victim, spam("not today"), "reversed")) == ["ton today"]


def test_a_text_that_was_wrong_is_lost_and_not_attacked():
    report = attack(counting(WEIGHTS), spam("hello there", "a prize"))
    result = report.victims["base"].tests["synonym"]

    assert (result.accuracy.value, result.effort.attacked, result.effort.fooled) == (0.5, 1, 0)


def test_texts_share_batches():
    asked = []
    attack(counting(WEIGHTS, asked=asked), spam(*(f"prize number {i}" for i in range(30))), "deepwordbug")

    assert [len(batch) for batch in asked[1:3]] == [30, 30 * 3]  # after the clean pass: originals, rankings


def test_the_budget_holds_and_the_report_says_that_it_ran_out():
    asked = []
    report = attack(
        counting({}, bias=(0, 1), asked=asked), spam("long words " * 30), "pruthi", query_budget=25
    )

    assert sum(map(len, asked)) == 2 + 25  # the clean sample and the attacked one come first
    assert any("ran out of queries" in warning for warning in report.warnings)


def test_a_text_with_more_words_than_queries_is_still_attacked():
    text = "hello " * 500 + "prize" + " hello" * 500

    assert len(attack(counting(WEIGHTS), spam(text), "deepwordbug", query_budget=200).evasions) == 1


@pytest.mark.parametrize(("harmful", "cap", "wins"), [(1, 0.01, 1), (60, None, 1), (60, 0.1, 0)])
def test_guard_aware_seldom_sends_a_long_text_whole(harmful, cap, wins):
    asked, text = [], "hello there " * 75 + "prize " * harmful + "hello there " * 75

    report = attack(counting(WEIGHTS, asked=asked), spam(text), "guard-aware", max_words_changed=cap)

    assert len(report.evasions) == wins
    assert report.victims["base"].tests["guard-aware"].effort.rejected == 0
    assert sum(len(sent) > 500 for batch in asked for sent, _ in batch) < 200


def test_no_query_is_longer_than_a_server_takes():
    asked = []
    attack(
        counting({}, bias=(0, 1), asked=asked),
        spam("a" * 99_990),
        ["spacing", "padding", "pruthi", "deepwordbug"],
    )

    assert max(len(text) for batch in asked for text, _ in batch) <= 100_000


def test_each_recipe_keeps_to_its_limit():
    victim, long = counting(WEIGHTS), "prize " * 40

    assert texts(attack(victim, spam("prize prize"), "pruthi")) == []
    assert texts(attack(victim, spam(long), "deepwordbug")) == []
    [found] = texts(attack(victim, spam("prize " * 15), "deepwordbug"))
    assert edit_distance("prize " * 15, found) <= 30
    assert len(attack(victim, spam(long), "leetspeak").evasions) == 1
    assert texts(attack(victim, spam(long), "leetspeak", max_words_changed=0.5)) == []


def test_textfooler_keeps_the_part_of_speech():
    table = {"prize": ["quickly"], "free": ["gratis"]}

    assert texts(
        attack(counting(WEIGHTS), spam("prize", "free"), "textfooler", table=table, similarity="off")
    ) == ["gratis"]


@pytest.mark.parametrize(("similarity", "found"), [("off", 1), ("loose", 1), ("strict", 0)])
def test_similarity_bounds_the_edits(similarity, found):
    class Encoder:
        name = "a constant"

        def similarity(self, original, edited):
            return np.full(len(edited), 0.8)

    settings = Settings(attacks=("textbugger",), similarity=similarity)
    report = evaluate({"base": counting(WEIGHTS)}, spam("a prize"), settings=settings, encoder=Encoder())

    assert len(report.evasions) == found


def test_saturated_probabilities_do_not_stall_a_search():
    victim = counting({"free": (0, 100), "prize": (0, 100)})
    recipe = Recipe(greedy(Edits(by_word(lambda word, rng: ["x"]))))

    [proposal] = filter(None, engine.run(victim, spam("free prize"), recipe, Settings()))

    assert proposal.text == "x x"


@pytest.fixture(scope="module")
def scaled(model, reviews, sources):
    victim = served(model)
    louder = replace(
        victim,
        score=lambda windows: [s._replace(logits=64 * s.logits) for s in victim.score(windows)],
        identity="louder",
    )
    settings = Settings(attacks=BLACK_BOX, samples=6, clean_samples=6)
    return evaluate({"base": victim, "louder": louder}, reviews, settings=settings, **sources)


@pytest.mark.parametrize("name", BLACK_BOX)
def test_multiplying_the_logits_by_64_changes_nothing(scaled, name):
    base, louder = (
        [(e.row, e.text, e.queries) for e in scaled.evasions if (e.victim, e.attack) == (victim, name)]
        for victim in ("base", "louder")
    )

    assert base == louder
    assert scaled.victims["base"].tests[name].effort == scaled.victims["louder"].tests[name].effort
    assert scaled.victims["base"].tests[name].effort.queries > 1


def test_every_saved_text_fools_the_served_model(scaled, model):
    predictions = model.predict([evasion.text for evasion in scaled.evasions])

    assert {evasion.attack for evasion in scaled.evasions} >= set(EVASIONS) - {"append"}
    assert all(p.label == e.predicted != e.label for p, e in zip(predictions, scaled.evasions, strict=True))


def test_appending_finds_the_words_that_the_model_likes():
    [found] = texts(attack(counting(WEIGHTS | {"coffee": (1, 0)}), spam("a prize"), "append"))

    assert found.startswith("a prize coffee")


@pytest.mark.parametrize(
    ("claim", "settings"),
    [
        (Proposal(0, "still a prize", 3), {}),
        (Proposal(0, "a free gift", 11), {"query_budget": 10}),
        (Proposal(0, "no such thing", 3), {"max_words_changed": 0.3}),
    ],
)
def test_the_evaluator_takes_no_attack_at_its_word(monkeypatch, claim, settings):
    monkeypatch.setattr(engine, "run", lambda *_: iter([claim]))
    report = attack(counting(WEIGHTS), spam("a free prize"), **settings)

    assert report.accuracy("base", "synonym") == 1
    assert report.victims["base"].tests["synonym"].effort.rejected == 1


def test_a_target_label_is_the_only_way_to_win():
    weights = {"prize": (0, 3, 0), "hello": (5, 0, 0), "sale": (0, 0, 1)}
    victim = counting(weights, bias=(0, 0, 0), task=Task(("ham", "spam", "advert")))
    examples = [*spam("prize"), Example("hello", (0,))]
    table = {"prize": ["hello", "sale"], "hello": ["prize"]}

    assert sorted(texts(attack(victim, examples, table=table))) == ["hello", "prize"]
    assert texts(attack(victim, examples, table=table, from_label="SPAM")) == ["hello"]
    assert texts(attack(victim, examples, table=table, from_label="spam", to_label="advert")) == ["sale"]
    with pytest.raises(InputError, match="same label"):
        attack(victim, examples, from_label="spam", to_label="1")


def test_the_attack_stops_at_the_users_threshold():
    table = {"prize": ["award"]}  # the score of spam falls from 0.92 to 0.82

    assert texts(attack(counting(WEIGHTS), spam("prize"), table=table)) == []
    assert texts(attack(counting(WEIGHTS), spam("prize"), table=table, thresholds={"spam": 0.9})) == ["award"]


def test_of_a_pair_only_the_second_text_is_edited():
    pairs = [Example("is it free", (1,), text_pair="a prize")]
    [evasion] = attack(counting(WEIGHTS), pairs, table={"free": ["gift"], "prize": ["gift"]}).evasions

    assert (evasion.text, evasion.text_pair, evasion.original) == ("is it free", "a gift", "a prize")


def test_multi_label_loses_by_any_label_or_by_the_named_one():
    task = Task(("toxic", "threat"), "multi_label")
    victim = counting({"idiot": (2, 0), "kill": (0, 2)}, bias=(-1, -1), task=task)
    examples, table = [Example("idiot kill", (0, 1))], {"idiot": ["fool"]}

    [evasion] = attack(victim, examples, table=table).evasions
    assert (evasion.text, evasion.label, evasion.predicted) == ("fool kill", ["toxic", "threat"], ["threat"])
    assert texts(attack(victim, examples, table=table, from_label="threat")) == []
    assert texts(attack(victim, [Example("idiot", (0,))], table={"idiot": ["kill"]}, to_label="threat")) == [
        "kill"
    ]


def test_a_single_logit_is_attacked_through_zero():
    victim = counting({"prize": (2,)}, bias=(-1,), task=Task(("ham", "spam"), "single_logit"))

    assert texts(attack(victim, spam("prize"), table={"prize": ["gift"]})) == ["gift"]
