"""Input far past each limit is refused by a process that has no room to hold it."""

import http.client
import resource
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tests.service.harness import KEY, refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")

MB = 2**20
ROOM = 200 * MB


def flood(api, route, *, declared):
    """Send a gigabyte, or until the service stops listening. Returns its answer."""
    headers = {"Authorization": f"Bearer {KEY}"} | ({"Content-Length": str(1024 * MB)} if declared else {})
    with closing(http.client.HTTPConnection("127.0.0.1", api.port, timeout=120)) as connection:
        with suppress(ConnectionError):
            connection.request("POST", route, (b"a" * MB for _ in range(1024)), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_the_service_refuses_each_limit_under_a_memory_cap(cluster):
    api = cluster.serve("--max-dataset-mb", 8, "--max-plugin-mb", 8)
    api.predict()
    cap = psutil.Process(api.process.pid).memory_info().data + ROOM
    resource.prlimit(api.process.pid, resource.RLIMIT_DATA, (cap, cap))

    for route, flag in {
        "/predict": "--max-body-mb",
        "/explain": "--max-body-mb",
        "/train-plugin": "--max-body-mb",
        "/datasets": "--max-dataset-mb",
        "/plugins/large": "--max-plugin-mb",
    }.items():
        for declared in (True, False):
            status, answer = flood(api, route, declared=declared)
            assert (status, flag in answer) == (413, True), route
    assert "256" in refused(api.post("/predict", json={"texts": [""] * 400_000}), 413)
    assert "100,000" in refused(api.post("/predict", json={"text": "a " * 900_000}), 413)
    assert "1,000" in refused(api.post("/attack", json={"text": "a " * 900_000}), 413)
    assert api.predict()["predictions"][0]["label"] == "POSITIVE"


@pytest.mark.parametrize("start", [b"text,label\n", b'text,label\n"', b'{"text": "'])
def test_a_row_with_no_end_is_refused_under_a_memory_cap(tmp_path, start):
    with (file := tmp_path / "endless").open("wb") as content:
        content.write(start + b"a" * 8 * MB)
        content.truncate(4096 * MB)  # sparse, so it takes no disk
    code = f"""
import resource, psutil, sys
from pathlib import Path
from plugat import DataError
from plugat.data import describe
cap = psutil.Process().memory_info().data + {ROOM}
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    describe(Path(sys.argv[1]))
except DataError as error:
    print(error)
"""

    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True, check=True)

    assert "characters" in done.stdout
