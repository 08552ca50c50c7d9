import os

import pytest

# Python runs this at start-up: it notes and refuses any use of the network.
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        with open({log!r}, "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network")

sys.addaudithook(refuse)
"""


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    """Child processes get an empty home, and fail the tests if they try to download anything."""
    home = tmp_path_factory.mktemp("home")
    log = home / "network.log"
    log.touch()
    (home / "sitecustomize.py").write_text(NO_NETWORK.format(log=str(log)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
        patch.setenv("HOME", str(home))
        patch.delenv("NLTK_DATA", raising=False)
        yield
    assert log.read_text() == ""
