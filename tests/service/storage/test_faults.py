"""Races between replicas, damage in the store, and a full disk."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from plugat import InputError
from plugat_service.jobs.records import JobProgress
from plugat_service.storage.store import Store
from tests.service.harness import BRIEF, free_port, hosted, ok, refused, until
from tests.tiny import review_rows

ROWS = review_rows(20)


@pytest.fixture
def start(model_dir, location):
    """Starts a replica whose jobs stay queued."""
    return lambda: hosted(model_dir, store=location, redis_url=f"redis://127.0.0.1:{free_port()}")


@pytest.fixture
def api(start):
    with start() as api:
        api.keys = api.service.store.keys
        yield api


def predict(api, plugin_id):
    return api.post("/predict", json={"text": "a", "plugin_id": plugin_id})


def test_two_replicas_that_publish_and_roll_out_at_once_are_both_recorded(api, start, plugins):
    def publish_and_roll_out(turn):
        replica = (api, other)[turn % 2]
        number = int(replica.upload("p", plugins[turn % 4], note=f"upload {turn}").split("@")[1])
        replica.roll_out("p", live=number, note=f"rollout {turn}")
        return number

    with start() as other, ThreadPoolExecutor(10) as pool:
        numbers = list(pool.map(publish_and_roll_out, range(10)))
        histories = [ok(replica.get("/plugins/p/history"))["revisions"] for replica in (api, other)]

    assert sorted(numbers) == list(range(1, 11))
    assert histories[0] == histories[1]
    notes = {f"{action} {turn}" for action in ("upload", "rollout") for turn in range(10)}
    assert sorted(revision["note"] for revision in histories[0]) == sorted(notes)
    for turn, number in enumerate(numbers):
        assert api.get(f"/plugins/p@{number}/file").content == plugins[turn % 4].to_bytes()


def test_a_second_replica_follows_within_two_seconds(api, start, plugins):
    with start() as other:
        api.upload("p", plugins[0])
        assert other.answers("p") == "p@1"
        assert other.answers(api.upload("p", plugins[1])) == "p@2"

        api.roll_out("p", live=2)
        time.sleep(2)

        assert other.answers("p") == "p@2"


def test_a_revision_that_is_lost_or_altered_is_named_and_never_written_over(api, start, plugins):
    """Each name has its own fault. Its revisions are two uploads, and the rollout of the second."""
    faults = {"first": 1, "middle": 2, "last": 3, "garbled": 2, "swapped": 2}
    for name in (*faults, "healthy"):
        api.upload(name, plugins[0])
        api.upload(name, plugins[1])
        api.roll_out(name, live=2)
    for name, number in faults.items():
        api.keys.delete(f"plugins/{name}/revisions/{number}.json")
    api.keys.put("plugins/garbled/revisions/2.json", b'{"revi')
    api.keys.put("plugins/swapped/revisions/2.json", api.keys.get("plugins/swapped/revisions/1.json"))
    api.keys.put("plugins/reviews.safetensors", b"copied here by hand")
    before = api.keys.list("plugins/")

    with start() as restarted:
        listed = ok(restarted.get("/plugins"))
        for name, number in faults.items():
            key = f"plugins/{name}/revisions/{number}.json"
            assert key in refused(predict(restarted, name), 503)
            assert key in refused(restarted.post(f"/plugins/{name}", content=plugins[2].to_bytes()), 503)
            assert key in listed["damaged"][name]
            assert api.answers(name) == f"{name}@2"  # it read the name while that was whole
        assert [plugin["name"] for plugin in listed["plugins"]] == ["healthy"]
        assert restarted.answers("healthy") == "healthy@2"
        assert [replica.get("/ready").status_code for replica in (api, restarted)] == [200, 503]
    assert api.keys.list("plugins/") == before


def test_a_file_that_is_not_what_was_published_is_never_served_or_handed_out(api, start, plugins):
    whole = plugins[1].to_bytes()
    faults = {
        2: (plugins[2].replace(watch="NEGATIVE").to_bytes(), "does not match its checksum"),
        3: (whole[:-1] + bytes([whole[-1] ^ 1]), "does not match its checksum"),
        4: (whole[:-100], "is cut short"),
        5: (None, "is missing"),
    }
    for _ in range(5):
        api.upload("p", plugins[1])
    for number, (content, _) in faults.items():
        key = f"plugins/p/files/{api.service.registry.known('p').version(number).file}.safetensors"
        api.keys.put(key, content) if content else api.keys.delete(key)

    with start() as other:
        for number, (_, cause) in faults.items():
            version = f"p@{number}"
            assert f"The file of {version} {cause}" in refused(predict(other, version), 503)
            assert cause in refused(other.get(f"/plugins/{version}/file"), 503)
            assert cause in refused(other.put("/plugins/p/rollout", json={"live": number}), 409)
            assert cause in refused(
                other.post("/evaluate", json={"examples": ROWS, "plugin_id": version}), 503
            )
        assert ok(other.get("/plugins/p@2"))["manifest"] is None
        assert other.answers("p") == "p@1"
        ok(other.delete("/plugins/p@5"), 204)


def test_a_failed_load_waits_before_it_is_tried_again_and_keeps_a_replica_unready(api, start, plugins):
    api.upload("p", plugins[0])
    [file] = api.keys.list("plugins/p/files/")
    api.keys.put(file.key, b"damaged")

    with start() as other:
        reads, registry = [], other.service.registry
        content = registry.content
        registry.content = lambda *arguments: reads.append(time.monotonic()) or content(*arguments)
        started = time.monotonic()
        for _ in range(50):
            refused(predict(other, "p"), 503)
        assert len(reads) <= time.monotonic() - started + 1
        assert "p@1 is cut short" in refused(other.get("/ready"), 503)

        api.keys.put(file.key, plugins[0].to_bytes())

        until(lambda: other.get("/ready").is_success)
        assert other.answers("p") == "p@1"


def test_a_damaged_data_set_is_passed_over_and_can_be_deleted(api):
    damaged, healthy = (api.dataset("text,label\ngreat,POSITIVE\n") for _ in range(2))
    api.keys.put(f"datasets/{damaged}/dataset.json", b"{")

    assert [each["dataset_id"] for each in ok(api.get("/datasets"))["datasets"]] == [healthy]
    ok(api.delete(f"/datasets/{damaged}"), 204)
    assert {entry.key.split("/")[1] for entry in api.keys.list("datasets/")} == {healthy}


def test_a_job_with_any_file_damaged_can_be_seen_cancelled_and_deleted(api):
    files = ("outcome.json", "attempt-1.json", "progress-1.json", "order.json")
    jobs = {file: api.submit("/evaluate", examples=ROWS) for file in files}
    api.service.jobs.get(jobs["progress-1.json"]).start(lease_s=0)
    for file, job in jobs.items():
        api.keys.put(f"jobs/{job}/{file}", b"{")

    listed = {job["job_id"]: job for job in ok(api.get("/jobs"))["jobs"]}

    assert [listed[jobs[file]]["status"] for file in files[:3]] == ["failed", "queued", "queued"]
    assert all(f"{file} is damaged" in listed[jobs[file]]["error"] for file in files[:2])
    assert "order.json is damaged" in refused(api.get(f"/jobs/{jobs['order.json']}"), 503)
    for job in jobs.values():
        api.post(f"/jobs/{job}/cancel")
        ok(api.delete(f"/jobs/{job}"), 204)
    assert api.keys.list("jobs/") == api.keys.list("open-jobs/") == api.keys.list("all-jobs/") == []


@pytest.mark.parametrize("file", ["outcome.json", "attempt-1.json", "progress-1.json"])
def test_a_finished_job_is_listed_whole_as_soon_as_its_damaged_file_is_restored(api, file):
    job = api.service.jobs.get(api.submit("/evaluate", examples=ROWS))
    job.save_progress(job.start(lease_s=60), JobProgress(stage="attacking", fraction=1))
    job.finish("succeeded")
    whole, content = api.job(job.id), api.keys.get(key := f"jobs/{job.id}/{file}")
    api.keys.put(key, b"{")
    assert ok(api.get("/jobs"))["jobs"] != [whole]

    api.keys.put(key, content)

    assert ok(api.get("/jobs"))["jobs"] == [whole]


def test_the_stores_admin_key_cannot_be_the_predict_key(model_dir, tmp_path):
    key = Store(tmp_path).admin_key()

    with (
        pytest.raises(InputError, match="must differ"),
        hosted(model_dir, store=tmp_path, admin_key=None, predict_key=key),
    ):
        pass


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_a_full_disk_a_rollback_a_cancellation_and_deletions_work(small_disk, model_dir, plugins):
    def fill():
        """Again before each step, as another program would take any room that appears."""
        with (small_disk / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(4096))
        assert os.statvfs(small_disk).f_bavail == 0

    with hosted(model_dir, store=small_disk / "store") as api:
        for plugin in plugins[:2]:
            api.upload("p", plugin)
        api.roll_out("p", live=2)
        dataset = api.dataset("text\na\n")
        endless = {**BRIEF, "name": "p", "examples": ROWS, "epochs": 10**5}
        running, queued, cancelled = (api.submit("/train-plugin", **endless) for _ in range(3))
        until(lambda: api.job(running)["progress"])
        fill()
        assert ok(api.post(f"/jobs/{cancelled}/cancel"))["status"] == "cancelled"

        for job in (running, queued):
            until(lambda: fill() or api.job(job)["finished_at"])  # noqa: B023
            assert "no room" in api.finished(job, "failed")["error"]
        for method, route, body, status in (
            ("POST", "/plugins/p", plugins[2].to_bytes(), 507),
            ("POST", "/plugins/p/rollback", '{"note": "%s"}' % (r"\u0001" * 1000), 200),
            ("DELETE", "/plugins/p@2", None, 204),
            ("DELETE", f"/jobs/{running}", None, 204),
            ("DELETE", f"/datasets/{dataset}", None, 204),
        ):
            fill()
            assert api.request(method, route, content=body).status_code == status, route

    fill()
    with hosted(model_dir, store=small_disk / "store") as api:
        assert (api.answers("p"), api.versions("p")) == ("p@1", [1])
