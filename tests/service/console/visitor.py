"""What a visitor does on the page, and what must hold wherever they are."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.service.harness import KEY
from tests.tiny import review_rows

PHONE = {"width": 320, "height": 640}
FIGURES = {
    "clean": {"texts": 872, "before": 0.911, "after": 0.907},
    "attacks": {"worst": {"texts": 100, "before": 0.11, "after": 0.42}},
}


def sign_in(page, view, key=KEY):
    page.goto(f"/#{view}")
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation")).to_be_visible()


def sign_out(page):
    """It waits for the reload, since closing a page in the middle of one can hang Playwright."""
    with page.expect_event("load"):
        press(page, "Sign out")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go_to(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def alert(scope):
    return scope.get_by_role("alert").filter(has_text=re.compile(r"\S"))


def compare(page, text, button="Compare"):
    page.get_by_label("Text", exact=True).fill(text)
    press(page, button)
    return page.locator(".side.base"), page.locator(".side.plugin")


def reviews_csv(header="text,label", rows=60):
    return "\n".join([header, *(f'"{row["text"]}",{row["label"]}' for row in review_rows(rows))])


def picker(page, role="Examples"):
    return page.get_by_role("form", name=role)


def upload(page, content, name="reviews.csv", role="Examples"):
    buffer = content if isinstance(content, bytes) else content.encode()
    picker(page, role).get_by_label("Choose a file").set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": buffer}
    )


def choice(scope, name):
    return scope.get_by_role("combobox", name=name, exact=True)


def values(select):
    return select.locator("option").evaluate_all("options => options.map(option => option.value)")


def hold(page, pattern):
    """From now on these requests get no answer. Returns them as they come."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def tab_to(page, control):
    """Reach a control with the Tab key alone, and see that it shows its focus."""
    expect(control).to_be_attached()
    for _ in range(40):
        if control.evaluate("node => node === document.activeElement"):
            ringed = "node => getComputedStyle(node.closest('.drop') ?? node).outlineStyle"
            assert control.evaluate(ringed) == "solid"
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {control}")


def assert_fits(page):
    """Nothing reaches past the screen's edge, or scrolls sideways in a dialog."""
    boxes = "[document.documentElement, ...document.querySelectorAll('dialog[open], .card')]"
    too_wide = page.evaluate(
        f"{boxes}.filter(b => b.scrollWidth > b.clientWidth).map(b => b.id || b.className)"
    )
    assert too_wide == [], too_wide


def assert_report_fits(page, button):
    """The report that this button saves does not reach past a phone's edge. Returns it."""
    _, report = downloaded(page, button)
    with page.context.new_page() as opened:
        opened.set_viewport_size(PHONE)
        opened.set_content(report.decode())
        assert_fits(opened)
    return report


def assert_accessible(page):
    """By axe's rules, contrast among them: light on a wide screen, then dark on a phone's."""
    wide = page.viewport_size
    for scheme, size in (("light", wide), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        assert_fits(page)
        axe = Axe("0") if page.evaluate("'axe' in window") else Axe()  # its script is loaded once
        results = axe.run(page, options={"resultTypes": ["violations"], "preload": False})
        assert results.violations_count == 0, results.generate_report()
    page.set_viewport_size(wide)
