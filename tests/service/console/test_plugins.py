"""The view "Plugins"."""

import json
import re

from playwright.sync_api import expect

from plugat import Plugin
from plugat.manifest import Manifest
from plugat_attacks.catalogue import ATTACKS
from plugat_trainer.metrics import ExitFigures
from tests.service.console.visitor import (
    FIGURES,
    alert,
    assert_accessible,
    assert_report_fits,
    choice,
    compare,
    downloaded,
    go_to,
    hold,
    press,
    reviews_csv,
    sign_in,
)
from tests.service.harness import ok, until
from tests.tiny import random_plugin, with_early_exit


def test_plugins_shows_figures_and_traffic_and_changes_a_rollout(page, api, model):
    first = random_plugin(model, guard=False).replace(metrics=FIGURES)
    api.upload("reviews", first)
    api.upload("reviews", random_plugin(model, seed=1, guard=False).replace(failed=True))
    api.roll_out("reviews", live=1, shadow=2)
    sign_in(page, "plugins")
    one, two = (page.get_by_role("row", name=f"Version {number}") for number in (1, 2))
    expect(one.get_by_role("cell")).to_contain_text(["90.7% −0.4", "42.0% +31.0"])
    expect(page.get_by_text("Requests with no plugin_id go to reviews, the default plugin.")).to_be_visible()

    texts = ["the film was great", "the film was awful", "what a story"]
    live, shadow = (
        [
            p["label"]
            for p in ok(api.post("/predict", json={"texts": texts, "plugin_id": name}))["predictions"]
        ]
        for name in ("reviews", "reviews@2")
    )
    expect(one.locator("[data-column='Texts answered'] b")).to_have_text("3")
    expect(two).to_contain_text(f"{sum(map(str.__ne__, live, shadow))} of 3")
    assert downloaded(page, page.get_by_label("Download reviews@1")) == (
        "reviews-v1.safetensors",
        first.to_bytes(),
    )
    assert_accessible(page)

    press(page, "Roll out reviews")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox", name="Canary").select_option("2")
    dialog.get_by_role("combobox", name="Shadow").select_option("base")
    press(page, "Roll out")
    expect(alert(dialog)).to_contain_text("gate")
    assert_accessible(page)
    dialog.get_by_role("checkbox").check()
    press(page, "Roll out")
    expect(page.locator(".shares li")).to_have_text(
        ["Live 95% version 1", "Canary 5% version 2", "Shadow the base model"]
    )

    press(page, "Roll back reviews")
    expect(dialog.get_by_role("definition").last).to_have_text("Version 1 is live, version 2 shadows")
    api.roll_out("reviews", live="base")  # by someone else, meanwhile
    press(page, "Roll back")
    expect(alert(dialog)).to_contain_text("reviews has changed")
    assert ok(api.get("/plugins/reviews"))["rollout"]["live"] == "base"


def test_a_failure_stays_in_sight_until_it_is_dismissed(page, api, plugins):
    for plugin in plugins[:2]:
        api.upload("reviews", plugin)
    api.roll_out("reviews", live=2)
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 640})
    sign_in(page, "plugins")
    held = hold(page, "**/rollback")

    def fail_and_poll():
        until(lambda: page.evaluate("1") and held)
        held.pop().abort()
        expect(alert(page)).to_contain_text("does not answer")
        with page.expect_response("**/verdicts"):
            page.clock.fast_forward(4000)
        expect(alert(page)).to_be_in_viewport()

    press(page, "Roll back reviews")
    press(page, "Roll back")
    fail_and_poll()
    press(page, "Roll back")
    press(page, "Cancel")  # before the answer
    fail_and_poll()

    press(page, "Reports of reviews@1")
    expect(alert(page.get_by_role("dialog"))).to_contain_text("The rollback failed.")
    expect(alert(page)).to_be_in_viewport()
    assert_accessible(page)
    press(page, "Close")
    go_to(page, "Train")
    press(page, "Dismiss")
    expect(alert(page)).to_have_count(0)


def test_promoting_a_canary_ends_its_other_roles_and_a_rollback_can_take_it_out(page, api, plugins):
    api.upload("reviews", plugins[0])
    api.upload("reviews", plugins[1].replace(failed=True))
    api.roll_out("reviews", live=1, canary={"version": 2, "percent": 10}, shadow=2, force=True)
    sign_in(page, "plugins")
    dialog = page.get_by_role("dialog")

    press(page, "Roll out reviews")
    choice(dialog, "Live").select_option("2")
    for role in ("Canary", "Shadow"):
        expect(choice(dialog, role)).to_have_value("")
    dialog.get_by_role("checkbox").check()
    press(page, "Roll out")
    expect(page.locator(".shares li")).to_have_text(["Live 100% version 2"])

    press(page, "Roll back reviews")
    expect(dialog).to_contain_text("Version 2 failed its gate, and would answer callers")
    assert_accessible(page)
    dialog.get_by_label("Take version 2 out").check()
    expect(dialog.get_by_role("definition").last).to_have_text("Version 1 is live")
    expect(dialog).not_to_contain_text("failed its gate")
    press(page, "Roll back")
    expect(page.locator(".shares li")).to_have_text(["Live 100% version 1"])


def test_only_figures_from_the_same_texts_and_attacks_stand_side_by_side(page, api, plugins):
    def figures(after, *attacks):
        tests = {name: {"texts": 100, "before": 0.1, "after": after} for name in (*attacks, "worst")}
        return FIGURES | {"attacks": tests}

    for metrics in (
        figures(0.6, "homoglyph", "synonym"),
        figures(0.5, "synonym", "homoglyph"),
        figures(0.7, "homoglyph"),
    ):
        api.upload("reviews", plugins[0].replace(metrics=metrics))
    sign_in(page, "plugins")
    attacked = page.locator("[data-column='Under attack']")

    expect(attacked).to_contain_text(["Not measured this way", "50.0%", "60.0%"])
    expect(page.locator(".source .hint")).to_contain_text("under synonym, homoglyph.")
    assert_accessible(page)
    choice(page, "Compare by").select_option(index=1)
    expect(attacked).to_contain_text(["70.0%", "Not measured this way", "Not measured this way"])
    expect(page.locator(".source .hint")).to_contain_text("under homoglyph.")


def test_an_evaluation_gives_a_version_its_attacked_accuracy_and_can_be_repeated_on_another(
    page, api, guarded
):
    for _ in range(2):
        api.upload("reviews", guarded)
    dataset = api.dataset(reviews_csv(), filename="reviews.csv")
    sign_in(page, "plugins")
    two, one = (page.locator("[data-column='Under attack']").nth(at) for at in (0, 1))
    expect(one).to_have_text("Not measured")

    asked = hold(page, re.compile(r"/attacks\?plugin_id=reviews%401$"))
    press(page, "Reports of reviews@1")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Its file holds no figures")
    expect(page.get_by_label("Texts to attack")).to_be_hidden()  # the answer would overwrite it
    until(lambda: page.evaluate("1") and asked)
    asked[0].continue_()
    expect(dialog.get_by_role("checkbox")).to_have_count(len(ATTACKS))
    offered = dialog.get_by_role("checkbox").evaluate_all("boxes => boxes.map(box => box.value)")
    assert sorted(offered) == sorted(ATTACKS)
    choice(dialog, "Examples").select_option(dataset)
    page.get_by_label("Texts to attack").fill("4")
    for attack in ("deepwordbug", "synonym", "guard-aware", "label-only", "transfer"):
        page.get_by_role("checkbox", name=attack).uncheck()
    press(page, "Start evaluation")
    expect(dialog.get_by_role("heading", name="Evaluation in progress")).to_be_focused()
    expect(dialog).to_contain_text("homoglyph on reviews.csv")

    job = api.finished(ok(api.get("/jobs"))["jobs"][0]["job_id"])
    victims = ok(api.get(f"/jobs/{job['job_id']}/report"))["victims"]
    before, after = (f"{victims[v]['tests']['worst']['accuracy']['value']:.1%}" for v in ("base", "plugin"))
    assert before != after
    row = page.get_by_role("row", name="Held under every attack")
    expect(row.get_by_role("cell")).to_contain_text(["4", before, after])
    expect(one).to_contain_text(re.compile(f"^{after}.*base {before}, 4 texts"))
    _, evasions = downloaded(page, page.get_by_role("button", name="Evasions (JSON Lines)"))
    assert json.loads(evasions.splitlines()[0])["attack"] == "homoglyph"
    assert b"on reviews.csv" in assert_report_fits(page, page.get_by_role("button", name="Full report"))
    assert_accessible(page)

    press(page, "Close")
    press(page, "Evaluate reviews@2 the same way")
    expect(two).to_contain_text(after)
    expect(one).to_contain_text(after)

    press(page, "Close")
    api.upload("reviews", guarded)
    ok(api.delete(f"/datasets/{dataset}"), 204)
    press(page, "Evaluate reviews@3 the same way")
    expect(alert(page)).to_contain_text("There is no data set “reviews.csv”.")
    go_to(page, "Train")
    expect(page.get_by_role("heading", name="Evaluation of reviews@2")).to_be_visible()


def test_a_learned_trick_is_shown_with_both_of_its_sides(page, api, plugins):
    caught = {"texts": 120, "before": 0.05, "after": 0.925, "undisguised": 0.975}
    flagged = {"texts": 400, "before": 0.0, "after": 0.02, "undisguised": 0.005}
    trick = {"changes": ["Drops <vowels>."], "is_new": True, "label": "NEGATIVE"}
    tricks = [trick | {"caught": caught, "flagged": flagged}, trick | {"is_new": False}]
    api.upload("reviews", plugins[0].replace(metrics=FIGURES | {"tricks": tricks}))

    sign_in(page, "plugins/reviews@1")

    new, kept = page.locator(".trick").nth(0), page.locator(".trick").nth(1)
    expect(new.get_by_role("listitem")).to_have_text(["Drops <vowels>."])
    expect(new.get_by_role("row", name="NEGATIVE that is caught").get_by_role("cell")).to_have_text(
        ["120", "5.0%", "92.5%", "97.5%"]
    )
    expect(new.get_by_role("row", name="Other texts that are flagged or held")).to_contain_text("2.0%")
    expect(kept.get_by_role("heading")).to_have_text("Trick 2, kept from before")
    assert_accessible(page)


def test_an_early_exit_shows_what_it_saves_and_loses_and_when_a_text_stopped(page, api, model):
    figures = ExitFigures(layers=1, honest_texts=150, stopping_share=0.8, work_saved=0.4, flagged=90, lost=2)
    plugin = Plugin(
        Manifest(model.base, model.labels, watch=("NEGATIVE",), metrics={"early_exit": vars(figures)})
    )
    api.upload("reviews", with_early_exit(plugin, model, bar=1e3))  # every text stops

    sign_in(page, "plugins/reviews@1")

    expect(page.locator(".early-exit")).to_contain_text(
        re.compile("80.0% of 150 .* saves 40.0% .* 2 of 90 flags")
    )
    press(page, "Close")
    go_to(page, "Try it")
    expect(choice(page, "Plugin")).to_have_value("reviews@1")
    expect(compare(page, "the film was great")[1]).to_contain_text("It stopped early")


def test_the_evaluation_of_a_filter_has_its_own_defaults_and_figures(page, api, model):
    api.upload("abuse", random_plugin(model, guard=False).replace(watch=("NEGATIVE",)))
    dataset = api.dataset(reviews_csv(), filename="reviews.csv")
    sign_in(page, "plugins")
    press(page, "Reports of abuse@1")
    dialog = page.get_by_role("dialog")
    expect(page.get_by_label("Texts to attack")).to_have_value("50")
    choice(dialog, "Examples").select_option(dataset)
    page.get_by_label("Texts to attack").fill("2")
    for attack in ("added-tries", "added-search", "disguise-search", "both-tries"):
        page.get_by_role("checkbox", name=attack).uncheck()
    press(page, "Start evaluation")
    expect(dialog.get_by_role("heading", name="Evaluation in progress")).to_be_visible()

    job = api.finished(ok(api.get("/jobs"))["jobs"][0]["job_id"])
    report = ok(api.get(f"/jobs/{job['job_id']}/report"))
    assert (report["attacks"], report["plugin_name"]) == (
        ["added-once", "disguise-once", "disguise-tries"],
        "abuse@1",
    )
    expect(dialog).to_contain_text(report["advice"])
    row = report["tables"][0]["rows"][1]
    expect(page.get_by_role("row", name=row["title"]).get_by_role("cell")).to_have_text(row["cells"])
    assert_report_fits(page, page.get_by_role("button", name="Full report"))
    assert_accessible(page)

    press(page, "Close")
    passing = report["victims"]["plugin"]["passing"]["plain"]["rate"]["value"]
    expect(page.locator("[data-column='Harmful texts that pass'] b").first).to_have_text(f"{passing:.1%}")
    expect(page.locator("#plugin-list")).not_to_contain_text("accuracy")


def test_figures_that_come_from_no_attack_say_so(page, api, plugins):
    figures = {"passing": {"plain": {"texts": 40, "before": 0.1, "after": 0.05}}, "attacks": [], "honest": {}}
    api.upload("abuse", plugins[0].replace(watch=("NEGATIVE",), metrics={"filter": figures}))
    sign_in(page, "plugins")

    expect(page.locator(".source .hint")).to_contain_text("rows held out in training, under no attack.")


def test_a_filters_figures_stand_beside_an_older_versions_stored_accuracy(page, api, plugins):
    def share(before, after):
        return {"texts": 40, "before": before, "after": after, "live": before}

    honest = {"flagged": share(0.025, 0.025), "held": share(0, 0.1)}
    figures = {
        "passing": {"added text": share(0.9, 0.15), "plain": share(0.1, 0.05)},
        "attacks": ["added-once"],
        "honest": {"code": honest, "your data": honest | {"held": share(0, 0.005)}},
        "worse": [{"than": "base", "texts": "honest", "name": "code"}],
    }
    for metrics in (FIGURES, FIGURES, {"filter": figures, "failures": ["It stops more honest code."]}):
        api.upload(
            "abuse", plugins[0].replace(watch=("NEGATIVE",), metrics=metrics, failed="filter" in metrics)
        )
    sign_in(page, "plugins")
    new, old = (page.get_by_role("row", name=f"Version {number}") for number in (3, 2))

    expect(new.locator("[data-column^=Harmful] b")).to_have_text(["5.0%", "15.0%"])
    expect(new.locator(".better")).to_contain_text(["−5.0", "−75.0"])
    expect(new.locator("[data-column^=Honest] b")).to_have_text(["2.5%", "0.5%"])
    expect(old).to_contain_text("90.7%")
    assert_accessible(page)
    press(page, "Reports of abuse@3")
    code = page.get_by_role("row", name="Code worse").get_by_role("cell")
    expect(code).to_have_text(["40", "2.5% + 0.0%", "2.5% + 0.0%", "2.5% + 10.0%"])
    assert_accessible(page)
