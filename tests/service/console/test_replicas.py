"""The console on one of two replicas, whose jobs go through Redis to workers."""

import pytest
from playwright.sync_api import expect

from tests.service.console.visitor import assert_accessible, press, sign_in
from tests.service.harness import ok, until
from tests.service.jobs.conftest import make_fleet  # noqa: F401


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
