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
from tests.service.harness import ok, review_if, until
from tests.tiny import THINGS, filter_plugin, review_rows, reviewing_plugin

MODERATOR = "moderator-key-of-the-tests"
CAPTURING = {"retention": Retention(capture_days=1), "moderator_key": MODERATOR, "predict_key": "closed"}
capturing = pytest.mark.parametrize("api", [CAPTURING], indirect=True, ids=["capturing"])
SCAM = "we thought the film was great, so claim your free ticket at the door before the {} closes"


def send(api, texts, name="p"):
    return ok(api.post("/predict", json={"texts": texts, "plugin_id": name}))["predictions"]


def waiting(api):
    return ok(api.get("/reviews?limit=0"))["waiting"]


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
    expect(page.locator("[data-key='As the guard read it'] ins").first).to_contain_text("great")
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

    until(lambda: waiting(api) == 1)  # or the call that fails could be the skip
    page.route("**/reviews/*", lambda route: route.abort(), times=1)
    page.keyboard.press("1")
    expect(alert(page)).to_contain_text("was not saved")
    expect(typed).to_have_text(SCAM.format("gate"))
    assert ok(api.get("/reviews"))["reviews"] == []
    sign_out(page)
    until(lambda: ok(api.get("/reviews"))["reviews"])


@capturing
def test_signing_out_lets_go_of_the_texts_of_a_call_that_is_still_under_way(page, api, plugins):
    api.upload("p", plugins[0])
    review_if(api, lambda *_: True)
    send(api, ["one film"])
    until(lambda: waiting(api) == 1)
    asked = hold(page, "**/reviews?moderator=*")
    sign_in(page, "review")
    until(lambda: page.evaluate("1") and asked)

    press(page, "Sign out")
    expect(page.locator("#saving")).to_be_visible()
    page.wait_for_timeout(200)

    assert len(asked) == 1  # a release that overtook the first call would be undone by it
    asked[0].continue_()
    until(lambda: page.evaluate("1") and len(asked) == 2)
    assert "one film" not in page.content()
    with page.expect_event("load"):
        asked[1].continue_()
    assert len(ok(api.get("/reviews"))["reviews"]) == 1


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


@capturing
def test_a_copy_that_is_judged_with_its_text_after_an_undo_is_not_shown_again(page, api, plugins):
    api.upload("p", plugins[0])
    review_if(api, lambda *_: True)
    send(api, [SCAM.format("gate"), SCAM.format("office")])
    until(lambda: waiting(api) == 2)
    sign_in(page, "review")
    typed = page.locator(".typed .quote")
    expect(typed).to_have_text(SCAM.format("office"))
    for key in "cs":
        page.keyboard.press(key)
    expect(typed).to_have_text(SCAM.format("gate"))
    hold(page, "**/undo")  # so that no refresh can put the queue right

    for key in "uc1":
        page.keyboard.press(key)

    expect(page.locator(".last")).to_contain_text("Marked NEGATIVE, with 1 copy")
    expect(typed).to_have_count(0)


@capturing
def test_nothing_that_a_moderator_does_is_lost_or_hidden(page, api, plugins):
    api.upload("p", plugins[0])
    review_if(api, lambda *_: True)
    scam = " ".join(f"prize{number}" for number in range(300))
    added = " ".join(f"extra{number}" for number in range(40))
    send(api, ["one film", "two stories", "three endings", f"{scam} {added}", scam])
    until(lambda: waiting(api) == 5)
    page.set_viewport_size({"width": 360, "height": 740})
    page.clock.set_fixed_time("2027-01-01")  # so that every key comes at once, however slow the machine is
    typed, skip = page.locator(".typed .quote"), page.get_by_role("button", name="Skip")

    # The service holds the texts, but its answer never arrives. A reload gets them all the same.
    page.route("**/reviews?*", lambda route: route.fetch(), times=1)
    sign_in(page, "review")
    until(lambda: page.evaluate("1") and ok(api.get("/reviews?limit=0"))["held_by_others"])
    page.reload()
    expect(typed).to_have_text(scam)
    expect(page.locator(".copies ins")).to_contain_text(added)

    place = skip.bounding_box()
    for key, code in (("с", "KeyC"), ("ы", "KeyS")):  # on a Russian keyboard
        page.dispatch_event("h1:focus", "keydown", {"key": key, "code": code})
    expect(page.locator(".last")).to_have_text("1 verdict given. Last: Skipped")
    assert skip.bounding_box() == place

    page.route("**/undo", lambda route: route.abort(), times=1)
    page.keyboard.press("u")
    expect(alert(page)).to_contain_text("was not undone")
    expect(page.get_by_role("status")).not_to_contain_text("Undone")
    expect(typed).not_to_have_text(scam)
    page.keyboard.press("2")  # meant for the text that has just gone
    expect(alert(page)).to_contain_text("so your verdict was not taken")
    expect(page.locator(".last")).to_have_text("1 verdict given. Last: Skipped")
    page.get_by_role("button", name="Dismiss").first.click()
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_contain_text("Undone")
    expect(page.get_by_role("button", name="Judge them together")).to_be_visible()
    expect(alert(page)).to_be_in_viewport()
    assert_accessible(page)
    press(page, "Dismiss")
    expect(alert(page)).to_have_count(0)

    page.keyboard.press("c")
    page.get_by_role("button", name="NEGATIVE").focus()
    for _ in range(4):
        page.keyboard.down("Enter")  # held down
    page.keyboard.up("Enter")
    expect(typed).to_have_text("three endings")
    until(lambda: len(verdicts(api)) == 2)

    held = hold(page, "**/reviews/*")
    for key in "122":
        page.keyboard.press(key)
    press(page, "Sign out")
    expect(page.get_by_text("Saving your last verdicts")).to_be_visible()
    assert "stories" not in page.content()
    for sent, answer in enumerate(("continue_", "continue_", "abort")):
        until(lambda: page.evaluate("1") and len(held) > sent)  # noqa: B023
        getattr(held[sent], answer)()
    expect(alert(page)).to_contain_text("1 verdict or undo could not be saved")
    assert verdicts(api).items() >= {"three endings": ["NEGATIVE"], "two stories": ["POSITIVE"]}.items()
    until(lambda: ok(api.get("/reviews"))["reviews"])  # the third is free for others


@capturing
def test_a_filters_spans_and_its_sentence_are_shown_at_their_place(page, api, model):
    kind = "👍 the film was great . what a story , so lovely . "
    buried, masked = (
        f"{kind * 16}so awful . {kind * 3}",
        "we thought the m\u043evie was superb today , charming music , a***l ending",
    )
    api.upload("p", filter_plugin(model))
    answers = send(api, [masked, buried])
    [span] = answers[1]["spans"]
    sentences = [ok(api.post("/explain", json={"text": text}))["explanation"] for text in (masked, buried)]
    until(lambda: waiting(api) == 2)

    def shows_the_span(scope):
        expect(scope.locator(".quote mark.harmful")).to_have_text(buried[span["start"] : span["end"]])
        expect(scope.locator(".explanation")).to_have_text(sentences[1])
        expect(scope).not_to_contain_text("Tamper")
        box, mark = (scope.locator(each).bounding_box() for each in (".long", ".quote mark.harmful"))
        assert box["y"] < mark["y"] < box["y"] + box["height"]
        assert scope.locator(".long").evaluate("box => box.scrollTop") > 0
        assert_accessible(page)

    page.set_viewport_size({"width": 360, "height": 640})
    sign_in(page, "review")
    card = page.get_by_role("article", name="The text to review")
    shows_the_span(card)
    page.keyboard.press("1")
    expect(card.locator(".explanation")).to_have_text(sentences[0])
    expect(card.locator(".quote mark.doubtful")).to_contain_text(["a***l"])
    expect(card.locator("del .differs")).to_have_text("\u043e")
    assert_accessible(page)

    go_to(page, "Try it")
    _, plugin = compare(page, buried)
    expect(page.get_by_role("status")).to_contain_text("p@1 says")  # until then, the side above it grows
    shows_the_span(plugin.locator("[data-key=Review]"))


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
    recipe["max_clean_drop"] = (
        100  # so small a model knows no word of the honest slices, and flags them at random
    )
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
    until(lambda: waiting(api) == 0)  # the page says so before the verdicts are saved

    page.get_by_role("navigation").get_by_role("link", name="Plugins").click()
    press(page, "Train the next version of p")
    examples = choice(page.get_by_role("dialog"), "Examples")
    expect(examples.locator("option:checked")).to_have_text("Choose a file")  # since p@1 was uploaded
    assert_accessible(page)
    examples.select_option(index=1)
    press(page, "Start training")
    expect(page.get_by_role("status")).to_have_text("Training of p@2: succeeded.")
    expect(page.locator(".role")).to_have_text("p@2 is not in the rollout. It answers nobody.")
    expect(page.locator(".inputs")).to_contain_text(f"{judged} (evasions: {judged - 1}, must pass: 0")
    expect(page.locator(".results div", has_text="Held-out evasions")).to_contain_text("100.0%")

    api.roll_out("p", live=1, shadow=int(api.upload("p", sends_all)[-1]))
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    press(page, "Shadow it")
    shadow = page.get_by_role("region", name="Shadow p@2")
    expect(shadow).to_contain_text("No texts read yet")
    assert asked == ["p@3 is the shadow now. Stop it, and shadow p@2 instead?"]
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
