"""The view "Review", and the whole loop from a wave to a new live version."""

import json
import random

import pytest
from playwright.sync_api import expect

from plugat_service.config import Retention
from tests.service.console.visitor import (
    alert,
    assert_accessible,
    choice,
    compare,
    go_to,
    hold,
    press,
    sign_in,
    sign_out,
)
from tests.service.harness import hosted, ok, review_if, until
from tests.tiny import THINGS, build_model, random_plugin, review_rows, reviewing_plugin

MODERATOR = "moderator-key-of-the-tests"
CAPTURING = {"retention": Retention(capture_days=1), "moderator_key": MODERATOR, "predict_key": "closed"}
capturing = pytest.mark.parametrize("api", [CAPTURING], indirect=True, ids=["capturing"])
SCAM = "we thought the film was great, so claim your free ticket at the door before the {} closes"


def send(api, texts, name="p"):
    return ok(api.post("/predict", json={"texts": texts, "plugin_id": name}))["predictions"]


def waiting(api):
    return ok(api.get("/reviews?peek=true&limit=0"))["waiting"]


def verdicts(api):
    return {row["text"]: row["labels"] for row in ok(api.get("/feedback"))["verdicts"]}


@capturing
def test_a_moderator_works_the_queue_by_keyboard(page, api, model):
    api.upload("p", reviewing_plugin(model, bar=1e3))  # it sends every text
    disguised = "👍 the film was gr3at, `terirble` <img src=x>"
    send(api, ["what a story , so dull", SCAM.format("gate"), SCAM.format("office"), disguised])
    until(lambda: waiting(api) == 4)
    sign_in(page, "plugins", MODERATOR)
    typed = page.locator(".typed .quote")

    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Review"])
    expect(typed).to_have_text(disguised)
    expect(typed.locator("mark").first).to_have_text("gr3at")
    expect(page.locator("[data-key='As the guard read it']")).to_contain_text("the film was great")
    page.keyboard.press("2")
    expect(typed).to_have_text(SCAM.format("office"))
    expect(page.locator(".copies ins")).to_contain_text("gate")
    assert_accessible(page)
    for key in "u1":  # with no wait between them
        page.keyboard.press(key)
    page.keyboard.down("1")
    page.keyboard.down("1")  # held down: it repeats, and must not reach the next text
    page.keyboard.up("1")
    expect(typed).to_have_text("what a story , so dull")
    until(lambda: waiting(api) == 1)
    assert verdicts(api) == {
        text: ["NEGATIVE"] for text in (disguised, SCAM.format("gate"), SCAM.format("office"))
    }

    for key in "uc2s":
        page.keyboard.press(key)
    expect(typed).to_have_text(SCAM.format("gate"))  # it was left out of that verdict, and comes back
    assert verdicts(api) == {disguised: ["NEGATIVE"], SCAM.format("office"): ["POSITIVE"]}

    page.route("**/reviews/*", lambda route: route.abort(), times=1)
    page.keyboard.press("1")
    expect(alert(page)).to_contain_text("was not saved")
    expect(typed).to_have_text(SCAM.format("gate"))
    assert ok(api.get("/reviews"))["reviews"] == []
    sign_out(page)
    until(lambda: ok(api.get("/reviews"))["reviews"])


@capturing
def test_the_next_text_does_not_wait_for_the_service(page, api, plugins):
    api.upload("p", plugins[0])
    review_if(api, lambda *_: True)
    send(api, ["one film", "two stories", "three endings"])
    until(lambda: waiting(api) == 3)
    sign_in(page, "review")
    expect(page.locator(".typed .quote")).to_have_text("three endings")
    held = hold(page, "**/reviews/*")

    for key in "12":
        page.keyboard.press(key)

    expect(page.locator(".typed .quote")).to_have_text("one film")
    for sent in range(2):
        until(lambda: page.evaluate("1") and len(held) > sent)  # noqa: B023
        held[sent].continue_()
    until(lambda: verdicts(api) == {"three endings": ["NEGATIVE"], "two stories": ["POSITIVE"]})


def test_a_multi_label_verdict_is_confirmed_with_enter(browser, tmp_path):
    folder = build_model(tmp_path, labels=("a", "b", "c"), problem_type="multi_label_classification")
    with hosted(folder, **CAPTURING) as api, browser.new_context(base_url=api.url) as context:
        api.upload("p", random_plugin(api.service.model, guard=False))
        review_if(api, lambda *_: True)
        send(api, ["one film", "two stories"])
        until(lambda: waiting(api) == 2)
        sign_in(page := context.new_page(), "review", MODERATOR)
        expect(page.locator(".typed .quote")).to_have_text("two stories")

        for key in ("3", "2", "1", "2", "Enter", "Enter"):
            page.keyboard.press(key)

        until(lambda: verdicts(api) == {"two stories": ["a", "c"], "one film": []})


def test_try_it_shows_why_a_text_is_sent_to_review(page, api, model):
    api.upload("p", reviewing_plugin(model, tamper_weight=3))
    text = "👍 the film was gr3at, `terirble`"
    explained = ok(api.post("/explain", json={"text": text, "plugin_id": "p"}))
    sign_in(page, "try")

    base, plugin = (side.locator("[data-key=Review]") for side in compare(page, text))

    expect(plugin.locator(".quote mark")).to_have_text(["gr3at", "`terirble`"])
    expect(plugin.locator(".reasons b")).to_have_text(explained["prediction"]["reasons"])
    expect(plugin.locator(".reading .quote")).to_have_text(explained["review"]["worst_reading"]["text"])
    expect(plugin).to_contain_text(f"Tamper score {explained['prediction']['tamper']:.3g}")
    expect(base).to_contain_text("sends nothing to review")
    expect(page.get_by_role("status")).to_contain_text("and sends it to review")
    assert_accessible(page)


@capturing
def test_a_wave_is_reviewed_trained_on_shadowed_and_fixed(page, api, model):
    """The wave is complaints in a word that the model has never seen, and takes for praise."""
    word = next(
        w
        for w in ("lousy", "dismal", "splendid")
        if send(api, [f"the film was {w}"], "base")[0]["label"] == "POSITIVE"
    )
    # The word stands in every position, or so small a model would learn the position.
    rng, neutral = (
        random.Random(0),
        [*THINGS, *["the", "was", "this", "is", "really", "today", "we", "thought", "what", "so"]],
    )
    *wave, fresh, latest = (" ".join(rng.sample([*rng.sample(neutral, 4), word], 5)) for _ in range(18))
    module = {"method": "plain", "tokens": 0, "prefixes": 0, "rank": 8, "strength": 1}
    recipe = module | {"epochs": 15, "learning_rate": 0.02, "repairs": [], "attack_samples": 0}
    sends_all = reviewing_plugin(model, bar=1e3)
    api.upload("p", sends_all.replace(watch="NEGATIVE", recipe=recipe))
    api.dataset("".join(json.dumps(row) + "\n" for row in review_rows(200)), filename="reviews.jsonl")
    answers = send(api, [*wave, "we thought the music was lovely ."])
    until(lambda: waiting(api) == sum(answer["review"] for answer in answers))
    sign_in(page, "review")
    card, judged = page.get_by_role("article", name="The text to review"), 0

    while judged < sum(answer["review"] for answer in answers):
        text = card.locator(".typed .quote").inner_text()
        judged += 1 + card.locator(".copies li").count()
        page.keyboard.press("1" if word in text else "2")
    expect(page.get_by_text("Nothing waits for a verdict")).to_be_visible()

    page.get_by_role("navigation").get_by_role("link", name="Plugins").click()
    press(page, "Train the next version of p")
    examples = choice(page.get_by_role("dialog"), "Examples")
    expect(examples.locator("option:checked")).to_have_text("Choose a file")  # since p@1 was uploaded
    assert_accessible(page)
    examples.select_option(index=1)
    press(page, "Start training")
    expect(page.get_by_role("status")).to_have_text("Training of p@2: succeeded.")
    expect(page.locator(".inputs")).to_contain_text(f"{judged} (evasions: {judged - 1}, must pass: 0")
    expect(page.locator(".results div", has_text="Held-out evasions")).to_contain_text("100.0%")

    press(page, "Shadow it")
    shadow = page.get_by_role("region", name="Shadow p@2")
    expect(shadow).to_contain_text("No texts read yet")
    assert send(api, [fresh])[0]["label"] == "POSITIVE"
    go_to(page, "1 waiting")
    expect(card.locator(".answers .label")).to_have_text(["POSITIVE", "NEGATIVE"])
    page.keyboard.press("1")
    page.get_by_role("navigation").get_by_role("link", name="Plugins").click()
    right = shadow.get_by_role("row", name="Only the shadow says NEGATIVE").get_by_role("cell")
    expect(right).to_have_text(["1", "1", "0"])
    assert_accessible(page)

    press(page, "Roll out p")
    choice(page.get_by_role("dialog"), "Live").select_option("2")
    press(page, "Roll out")
    expect(page.locator(".shares li")).to_have_text(["Live 100% version 2"])
    assert [answer["label"] for answer in send(api, [latest, "the film was great"])] == [
        "NEGATIVE",
        "POSITIVE",
    ]
