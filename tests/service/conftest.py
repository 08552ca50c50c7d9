import os
import secrets

import pytest

from plugat import Plugin
from plugat.guard import Guard
from tests.service import s3
from tests.service.harness import Cluster, hosted, program
from tests.tiny import random_plugin


@pytest.fixture(scope="module")
def api(model_dir):
    """Tests share it, so none of their plugins becomes its default."""
    with hosted(model_dir, default_plugin="base") as api:
        yield api


@pytest.fixture
def name():
    """A plugin name of the test's own, so that tests can share a service."""
    return f"p{secrets.token_hex(4)}"


@pytest.fixture(scope="session")
def plugins(model):
    """Each gives its own logits."""
    return [random_plugin(model, seed=seed, guard=False) for seed in range(4)]


@pytest.fixture(scope="session")
def guarded(plugins):
    return Plugin(plugins[0].manifest, guard=Guard.build(repairs=("invisible", "homoglyph")))


@pytest.fixture
def cluster(tmp_path, model_dir):
    cluster = Cluster(tmp_path, model_dir)
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def s3_port():
    if shared := os.environ.get(s3.SHARED_PORT):
        yield int(shared)
    else:
        with s3.seaweedfs(program("weed")) as port:
            yield port


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """The URL of an empty place in S3. This process, and those that it starts, can reach it."""
    s3.use(monkeypatch, s3_port)
    return f"s3://{s3.BUCKET}/{secrets.token_hex(8)}/store"


@pytest.fixture
def proxy(bucket, s3_port, monkeypatch):
    """It stands between the bucket and every client that is made from now on."""
    proxy = s3.Proxy(s3_port)
    s3.use(monkeypatch, proxy.port)
    yield proxy
    proxy.close()


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    """Where to make a store, on each back end in turn."""
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "store")
