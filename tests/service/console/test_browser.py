"""The console in Chromium, against a real service: signing in, the keyboard, and markup."""

import re

import pytest
from playwright.sync_api import Error, expect

from tests.service.console.visitor import (
    FIGURES,
    PHONE,
    alert,
    assert_accessible,
    assert_fits,
    compare,
    go_to,
    picker,
    press,
    reviews_csv,
    sign_in,
    sign_out,
    tab_to,
    upload,
)
from tests.service.harness import KEY
from tests.tiny import build_model, random_plugin

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>&amp;"


@pytest.mark.parametrize("api", [{"admin_key": "clé ключ", "predict_key": KEY}], indirect=True)
def test_only_the_admin_key_opens_it_and_only_while_the_service_takes_it(page, api):
    page.goto("/#plugins")
    expect(page.get_by_label("Admin key")).to_be_focused()
    expect(page.get_by_label("Admin key")).to_have_accessible_description(re.compile("log .* admin_key_file"))
    page.keyboard.type(f"{KEY}\n")
    expect(alert(page)).to_have_text("That is not the admin key, nor the moderator key.")
    expect(page.get_by_role("navigation")).to_be_hidden()
    assert_accessible(page)

    page.keyboard.insert_text("clé ключ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No plugins yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No plugins yet")).to_be_visible()

    api.service.api_keys["admin key"] = "another"
    page.goto("/#train")  # not by its link, which goes as soon as a poll is refused
    expect(alert(page)).to_contain_text("no longer accepts your key")
    page.keyboard.type("another\n")
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    sign_out(page)
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0


def test_signing_out_empties_the_page_though_the_service_hangs(page):
    sign_in(page, "try")
    base, _ = compare(page, "a private film")
    expect(base).to_contain_text("private")

    # All in one step, so this is the page as it stays for as long as the reload takes.
    with page.expect_event("load"):  # see sign_out
        left = page.evaluate("""() => {
            document.querySelector("#sign-out").click();
            return [document.body.textContent, document.querySelector("textarea").value, document.title];
        }""")

    assert "private" not in left[0]
    assert left[1:] == ["", "Sign in · plugat"]


def test_all_of_it_works_by_keyboard_on_a_phone(page, api, guarded, tmp_path):
    def use(role, name, keys="Enter"):
        tab_to(page, page.get_by_role(role, name=name, exact=isinstance(name, str)))
        page.keyboard.press(keys)
        assert_fits(page)

    for _ in range(2):
        api.upload("reviews", guarded)
    page.set_viewport_size(PHONE)
    page.goto("/")
    expect(page.get_by_label("Admin key")).to_be_focused()
    page.keyboard.type(f"{KEY}\n")
    expect(page.get_by_role("heading", name="Try it")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.type("the film was awful")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("reviews@1 says NEGATIVE")
    use("button", "Attack this text")
    expect(page.get_by_role("status")).to_contain_text("The base model: Fooled")

    use("link", "Train")
    (tmp_path / "reviews.csv").write_text(reviews_csv())
    with page.expect_file_chooser() as chooser:
        tab_to(page, picker(page).get_by_label("Choose a file"))
        page.keyboard.press("Space")
    chooser.value.set_files(tmp_path / "reviews.csv")
    expect(page.get_by_role("status")).to_have_text("Read 60 rows.")
    tab_to(page, page.get_by_label("Name", exact=True))
    page.keyboard.type("spam\n")
    use("button", "Cancel job")
    expect(page.get_by_role("status")).to_have_text("Training of spam: cancelled.")
    expect(page.get_by_role("heading", name="Training of spam")).to_be_focused()

    use("link", "Plugins")
    use("button", "Roll out reviews")
    use("combobox", "Live", "ArrowUp")
    use("button", "Roll out")
    expect(page.get_by_role("status")).to_have_text("reviews: version 2 is live.")
    expect(page.get_by_label("Roll out reviews").first).to_be_focused()  # though the list was drawn again
    use("button", "Roll back reviews")
    use("button", "Roll back")
    expect(page.get_by_role("status")).to_have_text("reviews: version 1 is live.")
    use("button", "Reports of reviews@1")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Reports of reviews@1")).to_be_focused()


class TestMarkup:
    @pytest.fixture
    def model_dir(self, tmp_path):
        return build_model(tmp_path / "<b>model", labels=(MARKUP, "w" * 80))

    def test_it_stays_text_wherever_it_comes_from(self, page, api):
        def shown(locator, text=MARKUP):
            expect(locator).to_contain_text(text)
            expect(page.locator("main img, .model b, b:text-is('bold')")).to_have_count(0)
            assert_fits(page)

        metrics = {"clean": MARKUP, "attacks": {MARKUP: FIGURES["clean"]}, "warnings": [MARKUP]}
        api.upload("reviews", random_plugin(api.service.model).replace(metrics=metrics), note=MARKUP)
        page.set_viewport_size(PHONE)
        sign_in(page, "try")
        _, plugin = compare(page, f"{MARKUP} gr\u200beat \u202eabc {'x' * 90}", "Attack this text")
        expect(plugin.locator(".outcome")).to_be_visible()
        shown(plugin.locator(".meters"))
        shown(plugin.locator(".quote").first, f"{MARKUP} grU+200Beat U+202Eabc")
        shown(plugin.locator(".quote").nth(1))

        go_to(page, "Train")
        upload(page, " ", name=f"{MARKUP}$&")
        shown(alert(page), f"{MARKUP}$&: It is empty")
        upload(page, f"text,label,{MARKUP}\na film,{MARKUP}?,1\n", name=f"{MARKUP}\u202evsc.exe")
        shown(page.get_by_role("group", name="First rows"))
        shown(page.get_by_role("list", name="Unknown labels"))
        shown(picker(page).get_by_label("Uploaded file"), f"{MARKUP}⟨U+202E⟩vsc.exe")

        go_to(page, "Plugins")
        shown(page.locator(".note"))
        page.get_by_text("History", exact=True).click()
        shown(page.locator(".history"))
        press(page, "Reports of reviews@1")
        shown(page.locator("#report-list .notice"))
        shown(page.locator("#report-list tbody"))


def test_the_browser_would_refuse_markup_and_inline_scripts(browser, api):
    with browser.new_page() as page:
        page.goto(api.url)
        for script in ("document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"):
            with pytest.raises(Error, match="requires 'Trusted"):
                page.evaluate(f"() => {{ {script} }}")
