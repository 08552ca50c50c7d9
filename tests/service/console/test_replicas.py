"""The console on one of two replicas: jobs through Redis, moderators on S3, and a new base model."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from plugat import Classifier, Plugin
from plugat.manifest import Manifest
from plugat_service.config import Retention
from tests.service.console.visitor import assert_accessible, choice, press, reviews_csv, sign_in, sign_out
from tests.service.harness import hosted, ok, review_if, until
from tests.service.jobs.conftest import make_fleet  # noqa: F401
from tests.tiny import build_model


@pytest.fixture
def fleet(make_fleet, tmp_path):  # noqa: F811
    fleet = make_fleet(tmp_path / "store")
    fleet.redis()
    return fleet


@pytest.fixture
def api(fleet):
    return fleet.api()


def test_a_job_from_the_other_replica_shows_its_progress_its_resumption_and_its_cancellation(
    page, api, fleet
):
    other, worker = fleet.api(), fleet.worker()
    job = fleet.train(other, "first")
    until(lambda: other.job(job)["status"] == "running")
    for number in range(8):
        fleet.train(other, f"waiting{number}")
    sign_in(page, "train")
    card = page.get_by_role("article", name="Training of first")

    expect(card.get_by_role("progressbar", name="Training")).to_have_attribute("value", "0.5")
    expect(page.locator(".job-list .badge")).to_have_text(["running", *["queued"] * 8])
    assert_accessible(page)

    for each in ok(other.get("/jobs", params={"status": "queued"}))["jobs"]:
        ok(other.post(f"/jobs/{each['job_id']}/cancel"))
    worker.stop()
    expect(card).to_contain_text("Waiting for a worker")
    fleet.worker()
    expect(card).to_contain_text("Training, resumed at step")

    press(page, "Cancel job")
    expect(page.get_by_role("status")).to_have_text("Training of first: cancelled.")
    assert other.job(job)["status"] == "cancelled"


def test_each_replica_follows_a_rollout_made_on_the_other(page, api, fleet, plugins):
    other = fleet.api()
    sign_in(page, "plugins")
    expect(page.get_by_text("No plugins yet")).to_be_visible()

    for plugin in plugins[:2]:
        other.upload("reviews", plugin)
    other.roll_out("reviews", live=2)
    expect(page.locator(".shares li")).to_have_text(["Live 100% version 2"])

    press(page, "Roll back reviews")
    press(page, "Roll back")
    until(lambda: other.answers("reviews") == "reviews@1")


def test_a_name_is_refitted_by_a_worker_with_the_new_base_model(page, api, fleet, tmp_path):
    old_model = Classifier.load(build_model(tmp_path / "old", seed=1), device="cpu")
    recipe = {"method": "none", "repairs": [], "attack_samples": 0, "max_clean_drop": 100}
    plugin = Plugin(Manifest(old_model.base, old_model.labels, recipe=recipe))
    api.service.registry.publish("reviews", plugin.to_bytes())
    dataset = api.dataset(reviews_csv())
    fleet.real_training()
    fleet.worker()
    sign_in(page, "plugins")
    expect(page.get_by_text("Nothing is live for this base model")).to_be_visible()
    assert api.get("/ready").status_code == 503

    press(page, "Refit reviews")
    choice(page.get_by_role("dialog"), "Examples").select_option(dataset)
    press(page, "Start training")

    expect(page.locator(".role")).to_have_text("reviews@2 is live, and answers callers.")
    expect(page.get_by_role("heading", name="Each on its own base model")).to_be_visible()
    assert_accessible(page)
    until(lambda: api.get("/ready").status_code == 200)


def test_moderators_on_two_replicas_on_s3_never_see_the_same_text(browser, bucket, model_dir, plugins):
    def open_review(replica):
        page = stack.enter_context(browser.new_context(base_url=replica.url)).new_page()
        sign_in(page, "review")
        return page

    settings = {"store": bucket, "retention": Retention(capture_days=1)}
    with hosted(model_dir, **settings) as one, hosted(model_dir, **settings) as other, ExitStack() as stack:
        one.upload("p", plugins[0])
        review_if(one, lambda *_: True)
        ok(one.post("/predict", json={"texts": ["one film", "two stories"]}))
        until(lambda: ok(other.get("/reviews?limit=0"))["waiting"] == 2)
        first = open_review(one)
        expect(first.locator(".typed .quote")).to_have_text("two stories")

        second = open_review(other)
        expect(second.locator("#review-counts")).to_contain_text("2 of them with other moderators")
        expect(second.locator(".typed")).to_have_count(0)

        first.keyboard.press("1")
        until(lambda: ok(other.get("/feedback"))["verdicts"])
        sign_out(first)
        expect(second.locator(".typed .quote")).to_have_text("one film")
