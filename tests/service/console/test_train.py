"""The view "Train"."""

import re
import threading

import pytest
from playwright.sync_api import expect

from plugat import Plugin
from plugat.manifest import Manifest
from plugat_service.jobs.job import Job
from plugat_trainer.recipe import Recipe
from tests.service.console.visitor import (
    alert,
    assert_accessible,
    choice,
    downloaded,
    go_to,
    hold,
    picker,
    press,
    reviews_csv,
    sign_in,
    upload,
    values,
)
from tests.service.harness import BRIEF, free_port, ok, until
from tests.service.jobs.stand_in import add_job
from tests.tiny import FRAMES, THINGS, review_rows

# Nothing listens there, so jobs stay as they are.
without_workers = pytest.mark.parametrize(
    "api", [{"redis_url": f"redis://127.0.0.1:{free_port()}"}], indirect=True, ids=["idle"]
)


@pytest.fixture
def go_on(api, monkeypatch):
    """A job stays at its first estimate of the time left until this is called, so that no poll misses it."""
    save, seen = Job.save_progress, threading.Event()

    def save_and_wait(job, attempt, progress):
        save(job, attempt, progress)
        if progress.seconds_left:
            seen.wait(120)

    monkeypatch.setattr(Job, "save_progress", save_and_wait)
    yield seen.set
    seen.set()


def test_a_file_becomes_a_plugin(page, api):
    # The form has no field for these. So few rows would fail the gate.
    brief = {"epochs": 2, "repairs": [], "attack_samples": 2, "max_clean_drop": 100}
    page.route("**/train-plugin", lambda r: r.continue_(post_data=r.request.post_data_json | brief))
    sign_in(page, "train")
    for method in filter(None, values(choice(page, "Method"))):
        assert Recipe(method=method).method == method
    upload(page, reviews_csv())
    expect(picker(page).locator(".meters div")).to_have_text(["NEGATIVE30", "POSITIVE30"])

    page.get_by_label("Name", exact=True).fill("reviews")
    page.get_by_role("spinbutton", name="Minutes in all").fill("3")
    choice(page, "Method").select_option("fat")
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
    expect(page.locator(".role")).to_have_text("reviews@1 is live, and answers callers.")
    expect(page.locator(".inputs")).to_contain_text("Method fat, 3 min")
    expect(page.locator(".results b")).to_have_text(shown)
    assert_accessible(page)

    go_to(page, "See its reports")
    dialog = page.get_by_role("dialog", name="Reports of reviews@1")
    name, report = downloaded(page, dialog.get_by_role("button", name="Full report (HTML)"))
    assert name.endswith(".html")
    assert b"<h1>Training of reviews@1" in report
    assert b"Examples: reviews.csv" in report


def test_a_files_columns_are_chosen_from_its_headings_and_kept_for_the_next_file(page, api):
    examples = picker(page)
    sign_in(page, "train")
    upload(page, b"\x89PNG\r\n\x1a\n", "cat.png")
    expect(alert(page)).to_contain_text("cat.png: It is a picture")

    upload(page, "review,stars\nfine,positive\ngood,POSITIVE\nhm,\ndull,negativ\n")
    expect(examples).to_contain_text("Choose the column that holds the texts")
    expect(alert(page)).to_have_count(0)
    assert values(choice(examples, "Text column")) == ["", "review", "stars"]
    expect(examples.get_by_role("row").nth(1)).to_have_text("2finepositive")
    assert_accessible(page)
    choice(examples, "Text column").select_option("review")
    expect(examples).to_contain_text("No row has a label")
    choice(examples, "Label column").select_option("stars")
    expect(examples.locator(".meters div")).to_have_text(["POSITIVE2", "NEGATIVE0"])
    expect(examples.get_by_role("list", name="Unknown labels")).to_have_text("negativ in row 5")
    expect(examples).to_contain_text("No label in row 4")
    assert_accessible(page)

    upload(page, reviews_csv("review,stars"))  # corrected, so it takes the faulty upload's place
    expect(examples.locator(".meters div")).to_have_text(["NEGATIVE30", "POSITIVE30"])
    upload(page, reviews_csv(rows=10), "usual.csv")
    expect(examples.locator(".meters div")).to_have_text(["NEGATIVE5", "POSITIVE5"])
    assert [each["rows"] for each in ok(api.get("/datasets"))["datasets"]] == [10, 60]

    page.once("dialog", lambda dialog: dialog.accept())
    examples.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("status")).to_have_text("Deleted.")
    assert [each["rows"] for each in ok(api.get("/datasets"))["datasets"]] == [60]
    expect(choice(examples, "Uploaded file")).to_have_value("")


@without_workers
def test_each_role_has_its_own_file_and_the_job_names_both(page, api):
    sign_in(page, "train")
    page.get_by_label("Name", exact=True).fill("reviews")
    with page.expect_event("dialog") as asked:  # it is dismissed, so no job is made
        page.once("dialog", lambda dialog: dialog.dismiss())
        press(page, "Start training")
    assert asked.value.message == "No examples are chosen. Train with no data?"

    upload(page, reviews_csv())
    expect(picker(page)).to_contain_text("60 rows")
    expect(alert(page)).to_have_count(0)
    upload(page, reviews_csv(rows=8), "caught.csv", role="Caught evasions")
    expect(picker(page, "Caught evasions")).to_contain_text("8 rows")
    upload(page, b"\x89PNG\r\n\x1a\n", "cat.png", role="Must-pass rows")
    expect(alert(page)).to_contain_text("It is a picture")
    choice(page, "Method").select_option("none")
    page.reload()
    expect(picker(page)).to_contain_text("60 rows")
    press(page, "Start training")
    expect(alert(page)).to_contain_text("The service does not have “cat.png”.")
    assert_accessible(page)

    press(page, "Go without it")
    page.route("**/train-plugin", lambda route: (route.fetch(), route.abort()), times=1)  # its answer is lost
    press(page, "Start training")
    expect(alert(page)).to_contain_text("does not answer")
    expect(page.get_by_role("heading", name="Training of reviews")).to_be_visible()  # by the next poll
    expect(alert(page)).to_contain_text("does not answer")
    with page.expect_response("**/train-plugin"):
        press(page, "Start training")

    facts = page.locator("#jobs").get_by_role("definition")
    expect(facts).to_have_text(["reviews.csv", "caught.csv", "Method none"])
    [job] = ok(api.get("/jobs"))["jobs"]
    assert Recipe.read(job["options"]) == Recipe(method="none")  # the rest are the command line's defaults


@without_workers
def test_a_training_waits_for_a_slow_list_of_files(page):
    sign_in(page, "train")
    upload(page, reviews_csv())
    expect(page.get_by_role("status")).to_have_text("Read 60 rows.")
    page.get_by_label("Name", exact=True).fill("reviews")
    held = hold(page, "**/datasets")
    page.reload()

    press(page, "Start training")
    until(lambda: page.evaluate("1") and held)
    held[0].continue_()

    expect(page.locator(".inputs")).to_contain_text("reviews.csv")


@without_workers
def test_the_address_keeps_the_job_through_reload_and_back(page, api):
    def title(name):
        return page.get_by_role("heading", name=f"Training of {name}")

    for name in ("one", "two"):
        add_job(api.service.jobs, name=name)
    sign_in(page, "train")
    expect(title("two")).to_be_visible()
    add_job(api.service.jobs, name="three")
    page.reload()
    expect(title("two")).to_be_visible()

    page.get_by_role("link", name="Training of one").click()
    expect(title("one")).to_be_focused()
    page.reload()
    expect(title("one")).to_be_visible()
    page.go_back()
    expect(title("two")).to_be_visible()
    page.goto(f"/#train/{'0' * 24}")
    expect(page.get_by_text("There is no such job")).to_be_visible()


def test_a_version_that_fails_its_gate_says_so_everywhere_and_answers_only_by_force(page, api):
    ruinous = BRIEF | {"epochs": 3, "learning_rate": 1.0, "strength": 1.0, "max_clean_drop": 0}
    api.submit("/train-plugin", name="bad", examples=review_rows(200), **ruinous)
    sign_in(page, "train")
    expect(page.locator("#jobs .badge")).to_have_text("failed its gate")
    assert ok(api.get("/plugins/bad@1"))["failed"]
    expect(page.locator("#jobs")).to_contain_text("It failed its gate")

    go_to(page, "Plugins")
    expect(page.get_by_text("Nothing is live")).to_be_visible()
    expect(page.get_by_role("row", name="Version 1")).to_contain_text("failed its gate")
    press(page, "Roll out bad")
    choice(page, "Live").select_option("1")
    press(page, "Roll out")
    expect(alert(page)).to_contain_text("gate")
    page.get_by_role("checkbox", name="Let a version").check()
    press(page, "Roll out")
    expect(page.locator(".shares li")).to_have_text(["Live 100% version 1"])
    assert api.answers("bad") == "bad@1"


@without_workers
def test_a_training_goes_on_from_the_live_version_with_the_harmful_labels_that_are_chosen(page, api, plugins):
    api.upload("reviews", plugins[0])
    sign_in(page, "train")
    upload(page, reviews_csv())
    expect(picker(page)).to_contain_text("60 rows")
    page.get_by_label("Name", exact=True).fill("reviews")
    choice(page, "Harmful labels").select_option("chosen")
    press(page, "Start training")
    expect(alert(page)).to_have_text("Choose at least one harmful label.")
    page.get_by_role("checkbox", name="NEGATIVE").check()
    choice(page, "Early exit, for a filter").select_option("yes")
    page.reload()
    expect(page.get_by_role("checkbox", name="NEGATIVE")).to_be_checked()
    assert_accessible(page)

    press(page, "Start training")

    facts = page.locator("#jobs").get_by_role("definition")
    expect(facts).to_contain_text(["reviews@1", "reviews.csv", "harmful labels: NEGATIVE, early exit"])
    options = ok(api.get("/jobs"))["jobs"][0]["options"]
    assert (options["watch"], options["early_exit"]) == (["NEGATIVE"], True)


def test_false_alarms_from_a_file_and_from_a_verdict_are_taught_with_no_other_data(page, api, model, go_on):
    *alarms, overturned = (frame.format(thing, "dull") for frame in FRAMES for thing in THINGS)
    # The live version was made from a verdict, so the next one gets the verdicts too.
    live = add_job(api.service.jobs, name="reviews", files={"verdicts": "1"})
    live.publish(Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",))).to_bytes())
    live.finish("succeeded")
    ok(api.post("/feedback", json={"text": overturned, "label": "POSITIVE"}), 201)
    brief = {"epochs": 5, "strength": 1, "repairs": [], "review_rate": 0, "attack_samples": 0}
    page.route("**/train-plugin", lambda r: r.continue_(post_data=r.request.post_data_json | brief))
    page.on("dialog", lambda dialog: dialog.accept())  # no examples are chosen
    sign_in(page, "train")

    upload(page, "\n".join(["text", *(f'"{text}"' for text in alarms)]), "flagged.csv", role="False alarms")
    page.get_by_label("Name", exact=True).fill("reviews")
    press(page, "Start training")

    expect(page.locator(".progress .hint")).to_have_text(re.compile(r"^\d+%, \d+ (s|min) left$"))
    go_on()
    expect(page.locator(".role")).to_have_text("reviews@2 is not in the rollout. It answers nobody.")
    expect(page.locator(".inputs")).to_contain_text(re.compile("flagged.csv.*false alarms: 1,"))
    metrics = ok(api.get("/plugins/reviews@2"))["manifest"]["metrics"]
    taught, new = (metrics["false_alarms"][side] for side in ("taught", "new"))
    assert taught["texts"] + new["texts"] == len(alarms) + 1
    assert metrics["live"]["earlier false alarms"]["texts"] == 1
    row = page.get_by_role("row", name="Held-out ones, flagged or held").get_by_role("cell")
    expect(row).to_have_text([str(new["texts"]), "100.0%", f"{new['after']:.1%}"])
    assert_accessible(page)
