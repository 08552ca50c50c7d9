"""The view "Try it"."""

import pytest
from playwright.sync_api import expect

from plugat_service.analysis import LIGHT_ATTACKS
from plugat_service.config import Limits
from tests.service.console.visitor import (
    PHONE,
    alert,
    assert_accessible,
    choice,
    compare,
    go_to,
    hold,
    press,
    sign_in,
    values,
)
from tests.service.harness import ok, until

DISGUISED = "the film was t3rr\u200bible"


def test_try_it_shows_both_answers_the_repairs_the_words_and_an_attack(page, api, guarded):
    api.upload("reviews", guarded)
    sign_in(page, "try")
    expect(page.get_by_text("Type a text to begin")).to_be_visible()
    expect(page.get_by_role("combobox", name="Attack")).to_have_value("deepwordbug")
    assert sorted(values(page.get_by_role("combobox", name="Attack"))) == sorted(LIGHT_ATTACKS)

    base, plugin = compare(page, DISGUISED)
    expect(page.get_by_role("status")).to_have_text("The base model says POSITIVE. reviews@1 says NEGATIVE.")
    expect(plugin).to_contain_text("Differs from the base model")
    expect(plugin.locator(".quote mark.for").last).to_have_text("t3rrU+200Bible")
    expect(plugin.locator("ins")).to_have_text("now: terrible")
    expect(plugin.locator(".badges .badge")).to_have_text(["invisible", "leetspeak"])

    page.get_by_role("combobox", name="Attack").select_option("homoglyph")
    compare(page, "the film was terrible", "Attack this text")
    expect(page.get_by_role("status")).to_have_text("The base model: Fooled. reviews@1: Held.")
    expect(base.locator("del")).to_have_text("was: terrible")
    expect(page.locator("#attack-line")).to_be_in_viewport()
    assert_accessible(page)

    press(page, "Compare on this text")
    expect(page.get_by_role("status")).to_have_text("The base model says POSITIVE. reviews@1 says NEGATIVE.")
    expect(plugin.locator(".badges .badge")).to_have_text(["homoglyph"])

    compare(page, "the film was terr\u0456ble")
    expect(plugin.locator("del")).to_have_text("was: terr\u0456bleU+0456")
    expect(plugin.locator(".differs")).to_have_text(["\u0456", "i"])
    assert_accessible(page)


@pytest.mark.parametrize("api", [{"limits": Limits(max_analysis_chars=30, max_text_chars=99)}], indirect=True)
def test_try_it_copes_with_no_plugin_long_texts_a_stop_and_a_lost_service(page):
    sign_in(page, "try")
    base, _ = compare(page, "the film was terrible " * 2)
    expect(base).to_contain_text("Not weighed. The text has 44 characters")
    expect(base.locator(".label")).to_have_text("NEGATIVE")
    expect(page.get_by_role("button", name="Train one with no data")).to_be_visible()
    press(page, "Attack this text")
    expect(alert(page)).to_contain_text("the limit here is 30")
    compare(page, "long " * 20)
    expect(alert(page)).to_contain_text("the limit is 99")

    unanswered = hold(page, "**/attack")
    compare(page, "the film was great", "Attack this text")
    expect(base).to_contain_text("Attacking…")
    press(page, "Stop")
    expect(base).not_to_contain_text("Attacking")
    expect(page.get_by_role("button", name="Attack this text")).to_be_focused()
    for route in unanswered:
        route.abort()

    page.context.set_offline(True)
    go_to(page, "Plugins")
    expect(alert(page)).to_contain_text("The service does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("heading", name="No plugins yet")).to_be_visible()
    expect(alert(page)).to_have_count(0)


def test_both_answers_show_before_the_words_are_weighed(page, api, guarded):
    def hold_weighing(route):
        if route.request.post_data_json.get("weigh", True):
            weighing.append(route)
        else:
            route.continue_()

    weighing = []
    api.upload("reviews", guarded)
    sign_in(page, "try")
    page.route("**/explain", hold_weighing)

    base, plugin = compare(page, DISGUISED, "Attack this text")

    expect(base.locator(".label")).to_have_text("POSITIVE")
    expect(plugin.locator("ins")).to_have_text("now: terrible")
    expect(plugin).to_contain_text("Weighing…")
    press(page, "Stop")
    expect(plugin).to_contain_text("Not weighed.")
    for route in weighing:
        route.abort()


def test_a_text_is_laid_out_as_its_reader_sees_it(page):
    sign_in(page, "try")
    quote = page.locator(".side.base .quote")
    for text, direction, codes in (
        ("\u200fשלום עולם", "rtl", ["U+200F"]),
        ("\u200fJohn אמר שלום", "rtl", ["U+200F"]),
        ("\u200bمرحبا", "rtl", ["U+200B"]),
        ("\u200eשלום is a word", "ltr", ["U+200E"]),
        ("fine ❤\ufe0f 👩\u200d👩\u200d👧 1\ufe0f\u20e3 fi\u200dlm\ufe0f", "ltr", ["U+200D", "U+FE0F"]),
    ):
        compare(page, text)
        expect(quote).to_contain_text(text[1:4])
        expect(quote.locator(".code")).to_have_text(codes)
        expect(quote).to_have_css("direction", direction)
    # A text field turns a Windows line end into a plain one, but a captured text keeps it.
    spelled = "async text => (await import('./console/text.js')).spelledPlainly(text)"
    assert page.evaluate(spelled, "a\r\nb\u200b\r\nc\rd") == "a\r\nb⟨U+200B⟩\r\nc⟨U+000D⟩d"


def test_compare_always_asks_and_sends_only_what_is_shown(page):
    def sent():
        with page.expect_request(lambda each: '"weigh"' in (each.post_data or "")) as request:
            press(page, "Compare")
        expect(page.locator(".side.base .label")).to_be_visible()
        return request.value.post_data_json

    sign_in(page, "try")
    page.get_by_label("Text", exact=True).fill("the film")
    page.locator("summary", has_text="Second text").click()
    page.get_by_label("Second text", exact=True).fill("was great")

    assert sent()["text_pair"] == sent()["text_pair"] == "was great"
    page.locator("summary", has_text="Second text").click()
    assert sent()["text_pair"] is None


def test_a_link_to_a_missing_version_chooses_no_other(page, api, guarded):
    api.upload("reviews", guarded)
    sign_in(page, "try/reviews@9")
    expect(page.get_by_text("There is no plugin reviews@9")).to_be_visible()
    expect(choice(page, "Plugin")).to_have_value("")
    assert_accessible(page)

    choice(page, "Plugin").select_option("reviews@1")
    expect(page.get_by_text("There is no plugin")).to_have_count(0)
    page.goto("/#try/reviews")
    expect(choice(page, "Plugin")).to_have_value("reviews@1")
    page.goto("/#plugins/reviews@9")
    expect(alert(page)).to_contain_text("There is no version reviews@9")


def test_another_model_changes_the_header_and_takes_the_old_answers_down(page, api):
    page.clock.install()
    sign_in(page, "try")
    base, _ = compare(page, "the film was great")
    expect(base.locator(".label")).to_be_visible()

    page.route(
        "**/info", lambda r: r.fulfill(json=ok(api.get("/info")) | {"model": "new", "fingerprint": "f"})
    )
    page.clock.fast_forward(6000)

    expect(page.locator("#model")).to_have_text("new")
    expect(base).to_have_count(0)


@pytest.mark.parametrize("size", [None, PHONE], ids=["wide", "phone"])
def test_a_double_click_does_not_stop_an_attack_and_one_with_no_answer_times_out(page, size):
    page.clock.install()
    page.set_viewport_size(size or page.viewport_size)
    sign_in(page, "try")
    page.get_by_label("Text", exact=True).fill("the film was great")
    hold(page, "**/attack")

    with page.expect_request("**/attack"):
        page.get_by_role("button", name="Attack this text").dblclick(delay=50)
    expect(page.get_by_role("button", name="Stop")).to_be_visible()

    def timed_out():
        page.clock.fast_forward(40_000)
        return alert(page).count()

    until(timed_out)
    expect(alert(page)).to_contain_text("gave no answer in")
    page.get_by_label("Text", exact=True).fill("another film")
    expect(alert(page)).to_have_count(0)
