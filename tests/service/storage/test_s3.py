"""What only S3 can do wrong: lose replies, go away, slow down, and ignore a condition."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from plugat.errors import PlugatError
from plugat_service.config import WorkerConfig
from plugat_service.errors import StoreError
from plugat_service.jobs.jobs import Jobs
from plugat_service.rollout import Rollout
from plugat_service.storage import s3
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store, open_keys
from tests.service.harness import hosted, ok, refused, until
from tests.service.jobs.stand_in import add_job


@pytest.fixture
def keys(proxy, bucket):
    return open_keys(bucket)


@pytest.mark.parametrize("fault", ["lose reply", "drop", 409, 500, 503])
def test_a_claim_that_is_retried_still_knows_whether_it_won(keys, proxy, fault):
    verdicts = []
    for _ in range(2):
        proxy.fail(fault, times=1, method="PUT")
        verdicts.append(keys.put_if_absent("key", b"the same content"))

    assert verdicts == [True, False]


def error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>".encode()


def test_a_request_timeout_is_retried_and_a_429_only_after_a_second(keys, proxy):
    proxy.fail(error(400, "RequestTimeout"), times=1)
    keys.put("key", b"first")
    proxy.fail(429, times=1)
    started = time.monotonic()
    keys.put("key", b"second")

    assert time.monotonic() - started >= 1
    assert keys.get("key") == b"second"


def test_a_missing_permission_is_named(keys, proxy):
    proxy.fail(error(403, "AccessDenied"))

    for request, cause in (
        (lambda: keys.put("key", b""), "PutObject.*kms:GenerateDataKey"),
        (lambda: keys.get("key"), "GetObject.*kms:Decrypt"),
        (lambda: keys.list(""), "s3:ListBucket"),
        (lambda: keys.delete("key"), "s3:DeleteObject"),
    ):
        with pytest.raises(StoreError, match=cause):
            request()


def test_a_server_that_lists_nothing_is_down_and_not_empty(proxy, bucket):
    keys = Store(bucket).keys
    assert keys.list("captures/") == keys.folders("plugins/") == []
    proxy.fail(
        (200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"), path="list-type"
    )

    for listing in (keys.list, keys.folders):
        with pytest.raises(StoreError, match="S3 is down"):
            listing("captures/")


def test_a_reply_that_is_cut_short_is_never_taken_for_the_content(keys, proxy, tmp_path):
    keys.put("key", content := bytes(range(256)) * 100)

    proxy.fail("cut reply", times=1)
    assert keys.get("key") == content
    proxy.fail("cut reply", times=1)
    assert keys.fetch_to("key", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == content
    proxy.fail("cut reply")
    with pytest.raises(StoreError, match="S3 is down"):
        keys.get("key")


@pytest.mark.parametrize("answer", [200, 501])
def test_a_server_that_ignores_or_rejects_conditional_writes_is_refused(proxy, bucket, answer):
    proxy.fault = lambda method, path, headers: answer if "If-None-Match" in headers else None

    with pytest.raises(StoreError, match="does not honour conditional writes"):
        Store(bucket)
    assert open_keys(bucket).list("") == []


def test_a_mistake_in_the_settings_is_named_and_shows_no_secret(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")

    for url, cause in (
        (bucket, "SignatureDoesNotMatch"),
        ("s3://me:hunter2@bucket/store", "looks like s3://BUCKET/PREFIX"),
        ("s3://", "looks like"),
        ("s3:/bucket/store", "looks like"),
    ):
        with pytest.raises(PlugatError, match=cause) as refusal:
            Store(url)
        assert "hunter2" not in str(refusal.value)


def test_a_publication_whose_replies_are_all_lost_keeps_its_file_and_is_announced(proxy, bucket, plugins):
    writer, follower = (Registry(Store(bucket), plugins[0].manifest.base.fingerprint) for _ in range(2))
    writer.publish("p", plugins[0].to_bytes())
    follower.follow()
    proxy.fail("lose reply", method="PUT", path="revisions")

    with pytest.raises(StoreError, match="may or may not have been made"):
        writer.publish("p", plugins[1].to_bytes())

    proxy.fault = None
    writer.follow()
    follower.follow()
    assert follower.content("p", follower.known("p").version(2)) == plugins[1].to_bytes()


@pytest.mark.parametrize("fault", ["drop", "hang"])
def test_in_an_outage_plugins_go_on_answering_and_writes_fail_clearly(
    proxy, bucket, model_dir, plugins, fault, monkeypatch
):
    monkeypatch.setattr(s3, "TIMEOUT_S", 1)
    with hosted(model_dir, store=bucket) as api:
        api.upload("p", plugins[0])
        api.upload("p", plugins[1])
        until(lambda: api.metric("plugat_cached_plugins") == 1)  # though nobody has asked for it
        proxy.fail(fault)

        with ThreadPoolExecutor(45) as pool:  # more than the server has threads
            writes = [pool.submit(api.put, "/plugins/p/rollout", json={"live": 2}) for _ in range(43)]
            writes.append(pool.submit(api.post, "/datasets", content="text\na\n"))
            writes.append(pool.submit(api.post, "/predict", json={"text": "a", "plugin_id": "p@2"}))
            while not all(write.done() for write in writes):
                assert (api.answers("p"), ok(api.get("/ready"))) == ("p@1", {"status": "ok"})
                time.sleep(0.1)
        assert all("S3 is down or too slow" in refused(write.result(), 503) for write in writes)
        assert api.metric("plugat_cached_plugins") == 1

        proxy.fault = None
        until(lambda: api.put("/plugins/p/rollout", json={"live": 2}).is_success)
        assert api.answers("p") == "p@2"


def test_an_idle_replica_makes_few_requests_however_much_the_store_holds(
    bucket, model_dir, model, plugins, cluster, request
):
    store = Store(bucket)
    registry, names = Registry(store, model.fingerprint), [f"p{n}" for n in range(20)]
    # One at a time: in SeaweedFS, parallel writes to one key can time out and still land later.
    for name in [*names, "p0"]:
        registry.publish(name, plugins[0].to_bytes())
    jobs = [add_job(Jobs(store, registry), fingerprint=model.fingerprint) for _ in range(30)]
    for job in jobs[:10]:
        job.cancel()
    redis, proxy = cluster.redis(), request.getfixturevalue("proxy")

    with hosted(model_dir, store=bucket, redis_url=cluster.redis_url, worker=WorkerConfig()) as api:
        until(lambda: redis.client.llen(api.service.queue.rq.key) == 20)
        started, before = time.monotonic(), len(proxy.requests)
        for _ in range(6):
            assert (api.metric("plugat_unfinished_jobs"), api.answers("p7")) == (20, "p7@1")
            ok(api.get("/ready"))
            time.sleep(1)
        made = proxy.requests[before:]

        assert len(made) <= 3.2 * (time.monotonic() - started) + 3
        assert not [path for method, path in made if method != "GET" or "list-type" in path]

        registry.change("p0", lambda history: history.roll_out(Rollout(live=2), force=False, note=None))
        time.sleep(2)
        assert api.answers("p0") == "p0@2"
