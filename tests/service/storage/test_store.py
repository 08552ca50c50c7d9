"""The store's promises where they need an exact order of events, which real processes cannot give."""

import json
import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from plugat_service.errors import ConflictError, NotFoundError, UnavailableError
from plugat_service.jobs.records import Jobs, Order
from plugat_service.rollout import Rollout
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store, now


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def publish(store, **options):
    """As a process of its own would, with nothing remembered."""
    with store.scratch() as folder:
        (folder / "file").write_bytes(b"plugin")
        return Registry(store).publish("p", folder / "file", failed=False, **options)[0].number


def add_job(store, key=None):
    order = Order(
        kind="train", name="p", created_at=now(), digest="", key=key, fingerprint="", options={}, columns={}
    )
    with store.scratch() as draft:
        return Jobs(store, Registry(store)).add(draft, order)


def at_once(action, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: action(), range(count)))


def test_attempts_that_publish_at_once_make_one_version(store):
    assert at_once(lambda: publish(store, job_id="j")) == [1] * 8
    assert len(list((store.plugins / "p" / "files").iterdir())) == 1


def test_a_retry_does_not_bring_back_a_version_that_was_deleted(store):
    publish(store)
    publish(store, job_id="j")
    Registry(store).delete("p", 2)

    assert publish(store, job_id="j") == 2
    assert Registry(store).read("p").published.keys() == {1, 2}


def test_a_rollout_that_loses_to_a_deletion_decides_again(store):
    publish(store)
    publish(store)

    def roll_out_as_another_replica_deletes(history):
        revision = history.roll_out(Rollout(live=2), force=False, note=None)
        Registry(store).delete("p", 2)
        return revision

    with pytest.raises(NotFoundError, match="deleted"):
        Registry(store).change("p", roll_out_as_another_replica_deletes)
    assert Registry(store).read("p").rollout == Rollout(live=1)


def test_a_damaged_revision_freezes_only_its_own_name(store):
    follower, writer = Registry(store), Registry(store)
    for name in "ab":
        follower.change(name, lambda history: history.roll_out(Rollout(live="base"), force=False, note=None))
    (store.plugins / "a" / "revisions" / "2.json").write_text('{"revi')
    writer.change("b", lambda history: history.roll_out(Rollout(live="base"), force=False, note="later"))

    with pytest.raises(UnavailableError, match=r"plugins/a/revisions/2\.json is damaged"):
        follower.follow()
    assert follower.known("a").rollout == Rollout(live="base")
    assert follower.known("b").revisions[-1].note == "later"


def test_of_many_workers_one_gets_an_attempt(store):
    job = add_job(store)

    assert len(list(filter(None, at_once(lambda: job.start(lease_s=60))))) == 1
    assert job.status() == "running"


def test_an_attempt_that_was_given_up_for_dead_is_told_to_stop(store):
    job = add_job(store)
    job.start(lease_s=0)

    assert job.start(lease_s=60).number == 2
    assert (job.wanted(1), job.wanted(2)) == (False, True)


def test_a_frozen_attempts_lock_does_not_hold_up_the_next(store):
    job = add_job(store)
    (first := job.take_checkpoints(1)).mkdir()
    with closing(sqlite3.connect(first / "history")) as frozen:
        frozen.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1); BEGIN EXCLUSIVE; DELETE FROM t")

        with closing(sqlite3.connect(job.take_checkpoints(3) / "history", timeout=0)) as successor:
            assert successor.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_a_job_killed_just_after_it_published_has_succeeded_even_if_cancelled(store):
    job = add_job(store)
    job.start(lease_s=0)
    publish(store, job_id=job.id)

    job.cancel()

    assert (job.outcome().status, job.outcome().plugin_id) == ("succeeded", "p@1")
    with pytest.raises(ConflictError, match="already succeeded"):
        job.cancel()


def test_only_crashes_and_silence_use_up_attempts(store):
    job = add_job(store)
    for _ in range(5):
        job.end(job.start(lease_s=60), "interrupted")
    job.start(lease_s=0)
    job.end(job.start(lease_s=60), "crashed", "first")
    assert job.status() == "queued"

    job.end(job.start(lease_s=60), "crashed", "second")

    assert (job.status(), job.outcome().error) == ("failed", "Gave up after 3 attempts. The last: second")


def test_one_key_makes_one_job_until_that_is_deleted(store):
    [job_id] = {job.id for job in at_once(lambda: add_job(store, key="k"))}
    job = Jobs(store, Registry(store)).get(job_id)
    job.cancel()
    job.delete()

    assert add_job(store, key="k").id != job_id


def test_replicas_agree_on_one_private_admin_key(tmp_path):
    [(key, _)] = set(at_once(lambda: ((store := Store(tmp_path / "new")).admin_key(), store.id)))

    assert len(key) >= 32
    assert stat.S_IMODE((tmp_path / "new" / "admin-key").stat().st_mode) == 0o600


def test_a_store_from_a_later_release_is_refused(store):
    (store.root / "store.json").write_text(json.dumps({"format": 2}))

    with pytest.raises(UnavailableError, match="format 2"):
        Store(store.root)


def test_tidying_takes_only_what_was_abandoned(store):
    with store.scratch() as old, store.scratch() as new:
        (theirs := old.with_name("notes")).mkdir()
        for folder in (old, theirs):
            os.utime(folder, (0, 0))

        store.tidy()

        assert (old.exists(), new.exists(), theirs.exists()) == (False, True, True)
