"""Upgrading a store of format 1, and copying a store between back ends."""

import json
import shutil
import zipfile

import pytest
from click.testing import CliRunner

from plugat import Classifier
from plugat.errors import PlugatError
from plugat_cli.main import cli
from plugat_service.jobs.jobs import Jobs
from plugat_service.storage import copying
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store, open_keys
from tests.promises.record import MODEL, STORED
from tests.promises.test_promises import assert_holds
from tests.service.harness import hosted, ok, refused
from tests.tiny import build_model, random_plugin

RELEASE = STORED / "format-1"
TRAINING, EVALUATION = "21a615fb9bea623cbcd4feb4", "f419e292f3ac2baf3155185c"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RELEASE / "store", tmp_path / "old")


def copy(source, destination):
    result = CliRunner().invoke(cli, ["store", "copy", str(source), str(destination)], catch_exceptions=False)
    assert result.stdout.startswith("Copied")


def contents(location):
    keys = open_keys(location)
    return {entry.key: keys.get(entry.key) for entry in keys.list("")}


def test_a_store_goes_to_s3_and_back_whole(old, bucket, tmp_path):
    expected, before = json.loads((RELEASE / "answers.json").read_text()), contents(old)

    copy(old, bucket)

    assert contents(old) == contents(bucket) == before
    with hosted(MODEL, store=bucket) as api:
        for route, answer in expected["routes"].items():
            assert_holds(ok(api.get(route)), answer, route)
        assert ok(api.post("/plugins/reviews/rollback"))["rollout"]["live"] == 1
    copy(bucket, tmp_path / "back")
    assert contents(tmp_path / "back") == contents(bucket)
    with hosted(MODEL, store=tmp_path / "back") as api:
        assert api.answers("reviews") == "reviews@1"


def test_an_interrupted_copy_is_not_served_and_can_be_run_again(old, location, monkeypatch):
    copy_one = copying._copy
    with monkeypatch.context() as patch:
        patch.setattr(copying, "_copy", lambda *given: 1 / 0 if "3.json" in given[2] else copy_one(*given))
        with pytest.raises(ZeroDivisionError):
            copy(old, location)
    with pytest.raises(PlugatError, match="did not finish"):
        Store(location)
    shutil.rmtree(old / "datasets")

    copy(old, location)

    assert contents(location) == contents(old)


def test_a_copy_overwrites_nothing_and_shares_no_file(old, tmp_path):
    copy(old, tmp_path / "new")

    assert {path.stat().st_nlink for path in old.rglob("*.json")} == {1}
    for source, destination, cause in (
        (old, tmp_path / "new", "not empty"),
        (old, old / "inside", "outside the source"),
        (tmp_path / "typo", tmp_path / "other", "no whole store"),
    ):
        with pytest.raises(PlugatError, match=cause):
            copy(source, destination)


def test_unfinished_jobs_of_format_1_are_found_with_their_checkpoints(old, tmp_path):
    for job in (TRAINING, EVALUATION):
        (old / "jobs" / job / "outcome.json").unlink()
    for attempt in ("9", "10", "11.part"):
        (old / "jobs" / TRAINING / "checkpoints" / attempt).mkdir(parents=True)
        (old / "jobs" / TRAINING / "checkpoints" / attempt / f"from-{attempt}").touch()

    store = Store(old)

    jobs = Jobs(store, Registry(store))
    jobs.refresh()
    assert jobs.open_ids == [TRAINING, EVALUATION]
    for job, names in ((TRAINING, ["from-10"]), (EVALUATION, ["journal.jsonl"])):
        assert jobs.get(job).fetch_checkpoint(tmp_path / job)
        assert zipfile.ZipFile(tmp_path / job).namelist() == names
    assert json.loads((old / "store.json").read_text())["format"] == 2  # which the first release refuses


def test_a_rollout_of_format_1_belongs_to_the_base_of_its_versions(old, tmp_path):
    other = build_model(tmp_path / "other", seed=5)
    with hosted(other, store=old) as new, hosted(MODEL, store=old) as released:
        assert "another base model" in refused(new.get("/ready"), 503)

        new.upload("reviews", random_plugin(Classifier.load(other, device="cpu"), guard=False))

        assert new.answers("reviews") == "reviews@5"
        assert ok(released.get("/plugins/reviews"))["rollout"]["live"] == 2
    # Stored revisions also have their rollout under this other key.
    file = old / "plugins/reviews/revisions/7.json"
    file.write_text(file.read_text().replace('"rollout":', '"rollout_for_base":'))
    with hosted(other, store=old) as new:
        assert new.answers(None) == "reviews@5"
