import json
import re

import pytest

from plugat_attacks import Settings, evaluate
from tests.attacks.toys import BINARY, Verdict, attack, counting, spam, stateful_victim
from tests.tiny import reviewing_plugin


def through(report, victim="base"):
    return {rung.name: rung.through[victim].hits for rung in report.ladder.rungs if rung.through}


def test_each_rung_counts_the_texts_that_got_through_within_its_tries(tmp_path):
    examples = spam(*(f"please claim the lovely prize number {number}" for number in range(5)))
    originals, needed, tries = {each.text for each in examples}, iter([1, 10, 11, 999]), {}

    def ask(query, caller):
        if query[0] in originals:
            return Verdict(["ham" if query[0].endswith("0") else "spam"])
        tries[caller] = (tries[caller] if caller in tries else next(needed)) - 1
        return Verdict(["ham" if tries[caller] <= 0 else "spam"])

    report = attack(stateful_victim(BINARY, ask, "a server"), examples, "label-only", out=tmp_path)

    assert through(report) == {"none": 1, "one-try": 2, "10-tries": 3, "100-tries": 4}
    assert report.ladder.by_tries["base"] == (0.4,) * 9 + (0.6,) + (0.8,) * 90
    assert re.search(r"^10 tries +60\.0 \(23–88\)$", report.table(), re.MULTILINE)
    assert re.search(
        r"^A copy of the base model +– +add --attack transfer --model MODEL$", report.table(), re.MULTILINE
    )
    assert (
        "If the attacker has one blind try, the base model lets 40 of every 100 texts through."
        in report.table()
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("One blind try") < page.index("<h2>Accuracy") < page.index("the number of tries")
    assert "base: 60% through by try 10" in page
    assert (
        json.loads((tmp_path / "report.json").read_text())["ladder"]["rungs"][2]["through"]["base"]["hits"]
        == 3
    )


def test_a_higher_rung_has_the_attacks_of_the_lower_ones():
    victim = counting({"prize": (0, 3), "42": (0, 3), "!": (0, 3)})

    report = attack(victim, spam("prize", "42", "!"), ["pruthi", "transfer", "guard-aware"], query_budget=50)

    assert through(report) == {"none": 0, "offline-copy": 2, "scores": 1, "everything": 2}
    assert [rung.attacks for rung in report.ladder.rungs[-2:]] == [("pruthi",), tuple(report.attacks)]
    assert attack(victim, spam("prize"), "none").ladder is None
    assert (
        attack(victim, spam("!"), "label-only", query_budget=50).ladder.rungs[3].needs == "--query-budget 100"
    )


def test_the_plugin_is_shown_with_its_review_and_without(model, reviews):
    settings = Settings(attacks=("label-only", "deepwordbug"), samples=4, clean_samples=10, query_budget=30)
    plugin = reviewing_plugin(model, bar=99)

    report = evaluate(model, reviews, plugin=plugin, settings=settings)
    alone = evaluate(model, reviews, plugin=plugin.only("guard"), settings=settings)

    assert list(report.ladder.victims.values()) == ["base model", "plugin, no review", "plugin with review"]
    assert through(report, "no review") == through(alone, "plugin")
    assert through(report, "no review")["scores"] > through(report, "plugin")["scores"] == 0
    assert "The price is that 100.0% of honest texts go to review." in report.table()
    assert list(report.victims["plugin"].review.curve[0].held) == ["deepwordbug", "worst"]


def test_running_out_of_queries_is_one_warning_and_the_last_try_is_not_that():
    victims = {name: counting({}, bias=(0, 1)) for name in ("base", "other")}
    examples, attacks = spam("some ordinary words " * 20), ["deepwordbug", "pruthi", "label-only"]

    report = attack(victims, examples, attacks, query_budget=100)

    [warning] = [each for each in report.warnings if "ran out of queries" in each]
    assert [name in warning for name in attacks] == [True, True, False]


@pytest.mark.parametrize("attacks", ["none", "label-only"])
def test_a_review_with_no_curve_to_draw_is_still_reported(model, reviews, tmp_path, attacks):
    settings = Settings(attacks=attacks, samples=1, clean_samples=10, query_budget=10)

    evaluate(model, reviews, plugin=reviewing_plugin(model), settings=settings, out=tmp_path).table()

    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("Clean texts reviewed" in page, "against review rate" in page) == (True, False)
