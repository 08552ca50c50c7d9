"""A multi-label filter on every screen, from a service with no plugin. It often gives no label at all."""

import pytest
from playwright.sync_api import expect

from plugat_service.config import Retention
from tests.service.console.visitor import (
    alert,
    assert_accessible,
    assert_report_fits,
    choice,
    compare,
    go_to,
    picker,
    press,
    sign_in,
    upload,
)
from tests.service.harness import ok, review_if, until
from tests.tiny import build_model, random_plugin

LABELS = ("toxic", "insult", "threat")


@pytest.fixture
def model_dir(tmp_path):
    return build_model(tmp_path / "model", labels=LABELS, problem_type="multi_label_classification")


@pytest.mark.parametrize("api", [{"retention": Retention(capture_days=1)}], indirect=True, ids=["capturing"])
def test_every_screen_shows_it(page, api):
    def assert_sound():
        for word in ("null", "undefined", "NaN", "accuracy"):
            expect(page.locator("main")).not_to_contain_text(word, use_inner_text=True)
        expect(alert(page)).to_have_count(0)
        assert_accessible(page)

    sign_in(page, "try")
    press(page, "Train one with no data")
    expect(page.locator(".role")).to_have_text("main@1 is live, and answers callers.")
    expect(page.locator(".inputs")).to_contain_text("spans")
    figures = ok(api.get("/plugins/main@1"))["manifest"]["metrics"]["filter"]
    for how in ("flagged", "held"):
        result = page.locator(".results div", has_text=f"Honest texts {how}").locator("b")
        expect(result).to_have_text(f"{figures['honest']['everyday'][how]['after']:.1%}")
    upload(page, "text,text_pair,label\na,b,toxic; insult\nc,d,Toxic\ne,f,\n")
    expect(picker(page).locator(".meters div")).to_have_text(["toxic2", "insult1", "threat0"])
    expect(choice(picker(page), "Second text column")).to_have_value("text_pair")
    page.get_by_text("Every kind of text").click()
    assert_sound()

    # The live version gives no label, and its shadow gives them all.
    for threshold in (1 - 1e-9, 1e-9):
        plugin = random_plugin(api.service.model, guard=False)
        api.upload("main", plugin.replace(thresholds=dict.fromkeys(LABELS, threshold)))
    api.roll_out("main", live=2, shadow=3)
    pair = {"text": "what a story", "text_pair": "the film was terrible and the music dull"}
    go_to(page, "Try it")
    expect(choice(page, "Plugin")).to_have_value("main@2")
    page.locator("summary", has_text="Second text").click()
    page.get_by_label("Second text", exact=True).fill(pair["text_pair"])
    sides = compare(page, pair["text"], "Attack this text")
    expect(page.locator(".outcome")).to_have_count(2)
    for side, plugin_id in zip(sides, ("base", "main@2"), strict=True):
        [answer] = api.predict(**pair, plugin_id=plugin_id)["predictions"]
        expect(side.locator(".label")).to_have_text(", ".join(answer["labels"]) or "No label")
        scores = sorted(answer["scores"].values(), reverse=True)
        expect(side.locator(".meters dd")).to_have_text([f"{score:.1%}" for score in scores])
        expect(side.locator("[data-key='Words that mattered'] .quote")).to_have_text(pair["text_pair"])
    assert answer["label"] is None
    assert_sound()

    # A repaired text is scored twice, which must not be shown as if it were long.
    assert api.predict(text="t3rrible", plugin_id="main@1")["predictions"][0]["windows"] == 2
    page.locator("summary", has_text="Second text").click()
    choice(page, "Plugin").select_option("main@1")
    _, repaired = compare(page, "t3rrible")
    expect(repaired.locator("ins")).to_have_text("now: terrible")
    expect(repaired).not_to_contain_text("windows")

    review_if(api, lambda *_: True)
    ok(api.post("/predict", json={"texts": ["one film", "two stories"]}))
    until(lambda: ok(api.get("/reviews?limit=0"))["waiting"] == 2)
    go_to(page, "Review")
    expect(page.locator(".answers .label")).to_have_text(["No label", "toxic, insult, threat"])
    expect(page.locator(".last")).to_have_text("If a text is harmless, confirm with no label.")
    assert_sound()
    for key in ("3", "2", "1", "2", "Enter", "u", "Enter", "Enter"):  # an undo keeps the labels chosen
        page.keyboard.press(key)
    expected = {"two stories": ["toxic", "threat"], "one film": []}
    until(lambda: {row["text"]: row["labels"] for row in ok(api.get("/feedback"))["verdicts"]} == expected)

    page.get_by_role("navigation").get_by_role("link", name="Plugins").click()
    threat = page.get_by_role("row", name="Only the shadow says threat").get_by_role("cell")
    expect(threat).to_have_text(["2", "1", "1"])
    assert_sound()
    press(page, "Reports of main@1")
    expect(page.get_by_role("columnheader", name="Honest texts, flagged + held")).to_be_visible()
    assert_report_fits(page, page.get_by_role("button", name="Full report"))
    assert_sound()
