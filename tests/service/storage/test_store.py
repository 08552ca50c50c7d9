"""The store's promises where they need an exact order of events, which real processes cannot give."""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from plugat_service.errors import NotFoundError, UnavailableError
from plugat_service.rollout import Rollout
from plugat_service.storage import store as store_module
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import FORMAT, Store, Watch, new_id


@pytest.fixture
def store(location):
    return Store(location)


@pytest.fixture
def replica(store, model):
    """Makes a registry that remembers nothing, as a new process would have."""
    return lambda: Registry(store, model.fingerprint)


@pytest.fixture
def publish(replica, plugins):
    return lambda **options: replica().publish("p", plugins[0].to_bytes(), **options)[0].number


def at_once(action, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: action(), range(count)))


def going_live(version):
    return lambda history: history.roll_out(Rollout(live=version), force=False, note=None)


def test_attempts_that_publish_at_once_make_one_version(store, publish):
    assert at_once(lambda: publish(job_id="j")) == [1] * 8
    assert len(store.keys.list("plugins/p/files/")) == 1


def test_a_retry_does_not_bring_back_a_version_that_was_deleted(replica, publish):
    publish()
    publish(job_id="j")
    replica().delete("p", 2)

    assert publish(job_id="j") == 2
    assert replica().read("p").published.keys() == {1, 2}


def test_a_rollout_that_loses_to_a_deletion_decides_again(replica, publish):
    publish()
    publish()

    def roll_out_as_another_replica_deletes(history):
        revision = going_live(2)(history)
        replica().delete("p", 2)
        return revision

    with pytest.raises(NotFoundError, match="deleted"):
        replica().change("p", roll_out_as_another_replica_deletes)
    assert replica().read("p").rollout == Rollout(live=1)


def test_a_change_whose_writer_died_before_announcing_it_is_followed_by_all(replica, publish, monkeypatch):
    publish()
    publish()
    first, second, dying = replica(), replica(), replica()
    first.follow()
    second.follow()
    monkeypatch.setattr(dying, "_announce", lambda name: None)
    dying.change("p", going_live(2))

    first.follow()
    second.follow()

    assert first.known("p").rollout == second.known("p").rollout == Rollout(live=2)


def test_a_replica_that_looked_just_before_such_a_change_follows_it_too(store, replica, publish, monkeypatch):
    publish()
    publish()
    follower, dying, claim = replica(), replica(), store.claim
    monkeypatch.setattr(dying, "_announce", lambda name: None)
    monkeypatch.setattr(store, "claim", lambda *args, **options: follower.follow() or claim(*args, **options))
    dying.change("p", going_live(2))

    follower.follow()

    assert follower.known("p").rollout == Rollout(live=2)
    assert store.keys.list("changing/") == []


def test_a_watch_loads_again_only_after_an_announcement_or_a_long_time(store, monkeypatch):
    watch = Watch(store, "topic", iter(range(9)).__next__)
    store.announce("another")
    assert [watch.poll(), watch.poll()] == [0, 0]

    store.announce("topic")
    assert [watch.poll(), watch.poll()] == [1, 1]

    monkeypatch.setattr(store_module, "RELOAD_S", 0)
    assert watch.poll() == 2


def test_replicas_agree_on_one_admin_key(location):
    [(key, _)] = set(at_once(lambda: ((store := Store(location)).admin_key(), store.id), count=4))

    assert len(key) >= 32


def test_a_file_that_is_copied_into_a_folder_is_private(tmp_path):
    (downloaded := tmp_path / "downloaded").write_text("secret")
    downloaded.chmod(0o644)

    Store(tmp_path).keys.put("admin-key", downloaded)

    assert stat.S_IMODE((tmp_path / "admin-key").stat().st_mode) == 0o600


def test_a_folder_is_private(tmp_path):
    Store(tmp_path / "new").admin_key()

    modes = [stat.S_IMODE((tmp_path / "new" / name).stat().st_mode) for name in ("", "admin-key")]
    assert modes == [0o700, 0o600]


def test_a_store_from_a_later_release_is_refused(store):
    store.keys.put("store.json", json.dumps({"format": FORMAT + 1}).encode())

    with pytest.raises(UnavailableError, match=f"format {FORMAT + 1}"):
        Store(store.location)


def test_tidying_takes_only_the_drafts_that_were_abandoned(tmp_path):
    store = Store(tmp_path)
    with store.scratch() as old, store.scratch() as new:
        (theirs := old.with_name("notes")).mkdir()
        for folder in (old, theirs):
            os.utime(folder, (0, 0))

        store.tidy()

        assert (old.exists(), new.exists(), theirs.exists()) == (False, True, True)


def test_sweeping_takes_only_what_was_never_described_and_is_old(store, monkeypatch):
    whole, half = new_id(), new_id()
    kept = [f"things/{whole}/about", f"things/{whole}/file", "things/theirs/file"]
    for key in (*kept, f"things/{half}/file"):
        store.keys.put(key, b"x")
    assert store.sweep("things/", described_by="about").keys() == {whole}
    assert len(store.keys.list("things/")) == 4

    monkeypatch.setattr(store_module, "ABANDONED", timedelta(minutes=-1))
    store.sweep("things/", described_by="about")

    assert [entry.key for entry in store.keys.list("things/")] == kept
