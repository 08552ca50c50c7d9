"""The console in Chromium, against a real service."""

import json
import re

import pytest
from playwright.sync_api import Error, expect

from plugat_service.analysis import LIGHT_ATTACKS
from plugat_service.config import Limits
from plugat_trainer.recipe import Recipe
from tests.service.console.visitor import (
    FIGURES,
    PHONE,
    alert,
    assert_accessible,
    assert_fits,
    compare,
    downloaded,
    go_to,
    press,
    reviews_csv,
    sign_in,
    tab_to,
    upload,
)
from tests.service.harness import KEY, ok
from tests.tiny import build_model, random_plugin

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>&amp;"
DISGUISED = "the film was t3rr\u200bible"


def values(select):
    return select.locator("option").evaluate_all("options => options.map(option => option.value)")


@pytest.mark.parametrize("api", [{"admin_key": "clé ключ", "predict_key": KEY}], indirect=True)
def test_only_the_admin_key_opens_it_and_only_while_the_service_takes_it(page, api):
    page.goto("/#plugins")
    expect(page.get_by_label("Admin key")).to_be_focused()
    page.keyboard.type(f"{KEY}\n")
    expect(alert(page)).to_have_text("That is not the admin key.")
    expect(page.get_by_role("navigation")).to_be_hidden()
    assert_accessible(page)

    page.keyboard.insert_text("clé ключ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No plugins yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No plugins yet")).to_be_visible()

    api.service.admin_key = "another"
    go_to(page, "Train")
    expect(alert(page)).to_contain_text("no longer accepts your key")
    page.keyboard.type("another\n")
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    press(page, "Sign out")
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0


def test_try_it_shows_both_answers_the_repairs_the_words_and_an_attack(page, api, guarded):
    api.upload("reviews", guarded)
    sign_in(page, "try")
    expect(page.get_by_text("Type a text to begin")).to_be_visible()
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
    assert_accessible(page)

    press(page, "Compare on this text")
    expect(page.get_by_role("status")).to_have_text("The base model says POSITIVE. reviews@1 says NEGATIVE.")
    expect(plugin.locator(".badges .badge")).to_have_text(["homoglyph"])


@pytest.mark.parametrize("api", [{"limits": Limits(max_analysis_chars=30, max_text_chars=99)}], indirect=True)
def test_try_it_copes_with_no_plugin_long_texts_a_stop_and_a_lost_service(page):
    sign_in(page, "try")
    base, _ = compare(page, "the film was terrible " * 2)
    expect(base).to_contain_text("Not weighed. The text has 44 characters")
    expect(base.locator(".label")).to_have_text("NEGATIVE")
    expect(page.get_by_text("No plugin to compare with")).to_be_visible()
    press(page, "Attack this text")
    expect(alert(page)).to_contain_text("the limit here is 30")
    compare(page, "long " * 20)
    expect(alert(page)).to_contain_text("the limit is 99")

    unanswered = []
    page.route("**/attack", lambda route: unanswered.append(route))
    compare(page, "the film was great", "Attack this text")
    expect(base).to_contain_text("Attacking with deepwordbug…")
    press(page, "Stop")
    expect(base).not_to_contain_text("Attacking")
    expect(page.get_by_role("button", name="Attack this text")).to_be_focused()
    for route in unanswered:
        route.abort()

    page.context.set_offline(True)
    go_to(page, "Plugins")
    expect(alert(page)).to_contain_text("The service does not answer")
    page.context.set_offline(False)
    expect(page.get_by_text("No plugins yet")).to_be_visible()
    expect(alert(page)).to_have_count(0)


def test_a_file_becomes_a_plugin(page, api):
    brief = {"epochs": 2, "repairs": [], "attack_samples": 2}  # the form has no field for these
    page.route("**/train-plugin", lambda r: r.continue_(post_data=r.request.post_data_json | brief))
    sign_in(page, "train")
    for method in filter(None, values(page.get_by_label("Method"))):
        assert Recipe(method=method).method == method
    upload(page, reviews_csv("review,stars"))
    expect(alert(page)).to_contain_text("reviews.csv: There is no column 'text' (found review, stars)")
    page.get_by_label("Text column", exact=True).fill("review")
    press(page, "Read the file again")
    expect(page.get_by_text("No labels were found")).to_be_visible()
    page.get_by_label("Label column").fill("stars")
    press(page, "Read the file again")
    expect(page.locator("#dataset .meters div")).to_have_text(["NEGATIVE30", "POSITIVE30"])
    expect(page.get_by_role("list", name="Columns").get_by_role("listitem")).to_have_text(["review", "stars"])
    assert len(ok(api.get("/datasets"))["datasets"]) == 1

    page.get_by_label("Name", exact=True).fill("reviews")
    page.get_by_label("Minutes of training").fill("3")
    page.get_by_label("Method").select_option("fat")
    press(page, "Start training")
    expect(page.get_by_role("heading", name="Training of reviews")).to_be_focused()
    expect(page.locator("#jobs").get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("Training of reviews@1: succeeded.")
    [job] = ok(api.get("/jobs"))["jobs"]
    assert (job["options"]["method"], job["options"]["minutes"]) == ("fat", 3)
    losses = api.job(job["job_id"])["progress"]["losses"]
    curve = page.get_by_role("img", name="Loss curve").locator(".line")
    assert len(curve.get_attribute("d").split()) == len(losses) > 1
    metrics = ok(api.get("/plugins/reviews@1"))["manifest"]["metrics"]
    shown = [f"{figures['after']:.1%}" for figures in (metrics["clean"], metrics["attacks"]["worst"])]
    expect(page.locator(".results b")).to_have_text(shown)
    assert_accessible(page)

    go_to(page, "See its reports")
    dialog = page.get_by_role("dialog", name="Reports of reviews@1")
    name, report = downloaded(page, dialog.get_by_role("button", name="Full report (HTML)"))
    assert name.endswith(".html")
    assert b"<h1>Training of reviews@1" in report


def test_an_evaluation_gives_a_version_its_attacked_accuracy(page, api, guarded):
    api.upload("reviews", guarded)
    api.dataset(reviews_csv(), filename="reviews.csv")
    sign_in(page, "plugins")
    attacked = page.locator("[data-column='Under attack']")
    expect(attacked).to_have_text("Not measured")

    press(page, "Reports of reviews@1")
    expect(page.get_by_role("dialog")).to_contain_text("Its file holds no figures")
    page.get_by_label("Texts to attack").fill("4")
    for attack in ("deepwordbug", "synonym", "guard-aware"):
        page.get_by_role("checkbox", name=attack).uncheck()
    press(page, "Start evaluation")
    go_to(page, "See its reports")

    [job] = ok(api.get("/jobs"))["jobs"]
    victims = ok(api.get(f"/jobs/{job['job_id']}/report"))["victims"]
    before, after = (f"{victims[v]['tests']['worst']['accuracy']['value']:.1%}" for v in ("base", "plugin"))
    assert before != after
    row = page.get_by_role("row", name="Held under every attack")
    expect(row.get_by_role("cell")).to_contain_text(["4", before, after])
    expect(attacked).to_contain_text(re.compile(f"^{after}.*base {before}, 4 texts"))
    _, evasions = downloaded(page, page.get_by_role("button", name="Evasions (JSON Lines)"))
    assert json.loads(evasions.splitlines()[0])["attack"] == "homoglyph"
    assert_accessible(page)


def test_plugins_shows_figures_and_traffic_and_changes_a_rollout(page, api, model):
    first = random_plugin(model, guard=False).replace(metrics=FIGURES)
    api.upload("reviews", first)
    api.upload("reviews", random_plugin(model, seed=1, guard=False).replace(failed=True))
    api.roll_out("reviews", live=1, shadow=2)
    sign_in(page, "plugins")
    one, two = (page.get_by_role("row", name=f"Version {number}") for number in (1, 2))
    expect(one.get_by_role("cell")).to_contain_text(["90.7% −0.4", "42.0% +31.0"])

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
        "reviews.safetensors",
        first.to_bytes(),
    )
    assert_accessible(page)

    press(page, "Roll out reviews")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox", name="Canary").select_option("2")
    dialog.get_by_role("combobox", name="Shadow").select_option("base")
    press(page, "Roll out")
    expect(alert(dialog)).to_contain_text("failed its clean-accuracy gate")
    assert_accessible(page)
    dialog.get_by_role("checkbox").check()
    press(page, "Roll out")
    expect(page.locator(".shares li")).to_have_text(
        ["Live 95% version 1", "Canary 5% version 2", "Shadow the base model"]
    )

    press(page, "Roll back reviews")
    expect(dialog.get_by_role("definition").last).to_have_text("version 1 is live, version 2 shadows")
    api.roll_out("reviews", live="base")  # by someone else, meanwhile
    press(page, "Roll back")
    expect(alert(dialog)).to_contain_text("reviews has changed")
    assert ok(api.get("/plugins/reviews"))["rollout"]["live"] == "base"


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
        use("button", re.compile("Choose a file"), "Space")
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
        upload(page, f"text,label,{MARKUP}\na film,{MARKUP},1\n", name=f"{MARKUP}\u202evsc.exe")
        shown(page.get_by_role("list", name="Columns"))
        shown(page.locator("#dataset .meters"))
        shown(page.get_by_label("Uploaded file"), f"{MARKUP}⟨U+202E⟩vsc.exe")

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
