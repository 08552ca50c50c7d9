"""Replicas with an old and a new base model share one store, as they do in a rolling update."""

import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugat import Classifier
from tests.service.harness import Api, hosted, ok, refused, until
from tests.tiny import build_model, random_plugin, review_rows


@pytest.fixture(scope="module")
def new_dir(tmp_path_factory):
    return build_model(tmp_path_factory.mktemp("models") / "retrained", seed=5)


@pytest.fixture(scope="module")
def refitted(new_dir):
    return random_plugin(Classifier.load(new_dir, device="cpu"), guard=False)


@pytest.fixture
def old(model_dir, tmp_path, plugins):
    with hosted(model_dir, store=tmp_path) as api:
        api.upload("p", plugins[0])
        yield api


@pytest.fixture
def new(old, new_dir, tmp_path):
    with hosted(new_dir, store=tmp_path, default_plugin="p") as api:
        yield api


def is_ready(api):
    api.service.registry.follow()
    return api.get("/ready").is_success


def test_a_new_base_is_ready_once_it_has_a_version_and_each_base_serves_its_own(old, new, refitted, caplog):
    assert "p is live only for another base model" in refused(new.get("/ready"), 503)
    assert "p is" not in refused(Api(new.url, key=None).get("/ready"), 503)
    assert "another base model" in refused(new.post("/predict", json={"text": "a"}), 503)
    [logged] = [record for record in caplog.get_records("setup") if record.levelno == logging.ERROR]
    assert (logged.message, "another base model" in logged.fields["reason"]) == ("not ready", True)
    new.upload("p", refitted.replace(failed=True))
    assert not is_ready(new)

    new.upload("p", refitted)

    assert is_ready(new)
    assert is_ready(old)
    assert (old.answers("p"), new.answers("p")) == ("p@1", "p@3")
    assert ok(old.get("/plugins/p"))["other_bases"] == {
        refitted.manifest.base.fingerprint: {"live": 3, "canary": None, "shadow": None}
    }


def test_no_request_fails_in_a_rolling_update_that_trusts_ready(
    location, model_dir, new_dir, plugins, refitted
):
    answers, done = Counter(), threading.Event()

    def call(base, api):
        """As a load balancer would, with no pause between the probe and the request, and no retry."""
        while not done.wait(0.01):
            if api.get("/ready").is_success:
                for name in ("p", "q"):
                    response = api.post("/predict", json={"text": "a great film", "plugin_id": name})
                    answers[base, response.status_code, response.json().get("plugin_id")] += 1
            else:
                answers[base, "not ready"] += 1

    def wait_for_more(*outcome):
        seen = answers[outcome]
        until(lambda: answers[outcome] > seen + 1)

    with hosted(model_dir, store=location) as old:
        for name in ("p", "q"):
            old.upload(name, plugins[0])
        with hosted(new_dir, store=location) as new, ThreadPoolExecutor(2) as pool:
            callers = [pool.submit(call, "old", old), pool.submit(call, "new", new)]
            try:
                new.upload("p", refitted)
                wait_for_more("new", "not ready")  # q still has no version for it
                new.upload("q", refitted)
                wait_for_more("new", 200, "q@2")
                old.upload("p", plugins[1])  # a fix for the old base, in the middle of the update
                old.roll_out("p", live=3)
                new.service.registry.follow()
                wait_for_more("old", 200, "p@3")
                wait_for_more("new", 200, "p@2")
            finally:
                done.set()
            for caller in callers:
                caller.result()

    assert set(answers) == {
        ("new", "not ready"),
        *(("new", 200, version) for version in ("p@2", "q@2")),
        *(("old", 200, version) for version in ("p@1", "p@3", "q@1")),
    }


def test_a_rollout_or_rollback_changes_only_its_own_base(old, new, refitted, plugins):
    new.upload("p", refitted)
    old.upload("p", plugins[1])
    old.roll_out("p", live=3)
    assert "made for" in refused(new.put("/plugins/p/rollout", json={"live": 3}), 409)

    assert ok(new.post("/plugins/p/rollback"))["rollout"]["live"] == "base"
    assert ok(old.post("/plugins/p/rollback"))["rollout"]["live"] == 1

    assert (is_ready(old), is_ready(new)) == (True, True)
    assert (old.answers("p"), new.answers("p")) == ("p@1", None)


def test_a_version_that_another_base_serves_is_deleted_only_by_force(old, new, refitted):
    new.upload("p", refitted)

    assert "another base model" in refused(new.delete("/plugins/p@1"), 409)
    ok(new.delete("/plugins/p@1", params={"force": True}), 204)

    assert (is_ready(old), is_ready(new)) == (False, True)
    assert ok(new.get("/plugins/p"))["other_bases"] == {}


def test_a_name_that_is_switched_off_needs_no_new_version(old, new):
    old.roll_out("p", live="base", shadow=1)

    assert is_ready(new)
    assert new.answers("p") is None


def test_a_name_that_only_an_unready_base_has_does_not_take_the_other_down(old, new, refitted):
    new.upload("later", refitted)
    assert (is_ready(old), is_ready(new)) == (True, False)

    new.upload("p", refitted)

    assert (is_ready(old), is_ready(new)) == (False, True)


def test_a_job_takes_a_version_for_another_base_only_as_a_transfer(old, new):
    new.service.jobs.waiting = lambda **_: []  # so that nothing runs
    rows = {"examples": review_rows(20)}

    assert "made for" in refused(
        new.post("/train-plugin", json={**rows, "name": "p", "start_from": "p@1"}), 409
    )
    assert "made for" in refused(new.post("/evaluate", json={**rows, "plugin_id": "p@1"}), 409)
    new.submit("/evaluate", **rows, plugin_id="p@1", transfer=True)


def test_a_replica_leaves_a_job_to_those_with_its_base(old, new):
    new.service.jobs.waiting = lambda **_: []  # as if it were busy
    job = new.submit("/evaluate", examples=review_rows(4), attacks=["none"])
    until(lambda: old.service.jobs.open_ids)

    assert list(old.service.jobs.waiting(base=old.service.model.fingerprint)) == []
    assert "waits for a replica" in old.job(job)["error"]

    del new.service.jobs.waiting
    assert old.finished(job)["attempts"] == 1
