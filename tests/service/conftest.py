import secrets

import pytest

from plugat import Plugin
from plugat.guard import Guard
from tests.service.harness import Cluster, hosted
from tests.tiny import random_plugin


@pytest.fixture(scope="module")
def api(model_dir):
    with hosted(model_dir) as api:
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
