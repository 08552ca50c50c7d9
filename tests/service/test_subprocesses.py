"""The limits on reading an upload, whatever is in it."""

import os
import socket
import sys
from pathlib import Path

import anyio
import pytest

from plugat_service.config import Config, Limits, WorkerConfig
from plugat_service.errors import TooLargeError
from plugat_service.subprocesses import FileReaders
from tests.service import bad_readers
from tests.service.harness import KEY, is_dead, until


def outcomes(path, *functions, **limits):
    """Of each function in turn, as one server would run them."""
    readers = FileReaders(Config(None, limits=Limits(**limits), worker=WorkerConfig(job_nice=1)))

    async def outcome(function):
        try:
            return await readers.run_in_subprocess(function, path)
        except TooLargeError as error:
            return str(error)

    async def in_turn():
        return [await outcome(function) for function in functions]

    path.touch()
    return anyio.run(in_turn)


def test_files_are_read_at_a_jobs_priority_however_often(tmp_path):
    assert outcomes(tmp_path / "file", *[bad_readers.priority] * 2) == [min(os.nice(0) + 1, 19)] * 2


def test_a_reader_that_never_ends_is_stopped_and_the_next_file_is_read(tmp_path):
    stopped, following = outcomes(tmp_path / "file", bad_readers.endless, Path.exists, read_s=0.5)

    assert ("0.5 seconds of processor time (--read-s)" in stopped, following) == (True, True)


def test_a_reader_that_python_cannot_interrupt_is_ended_by_the_kernel(tmp_path):
    stopped, following = outcomes(tmp_path / "file", bad_readers.stuck, Path.exists, read_s=0.1)

    assert ("--read-s" in stopped, following) == (True, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_reader_gets_only_so_much_memory(tmp_path):
    stopped, following = outcomes(tmp_path / "file", bad_readers.greedy, Path.exists, max_read_mb=100)

    assert ("100 MB of memory (--max-read-mb). Save" in stopped, following) == (True, True)


@pytest.mark.parametrize(
    ("route", "body", "reader"),
    [
        ("/datasets", "text\na\n", "plugat_service.api.datasets.inspect_upload"),
        ("/evaluate", '{"examples": [{"text": "a"}]}', "plugat_service.jobs.submission.count_labels"),
    ],
)
def test_a_client_that_hangs_up_ends_its_reader(api, route, body, reader, monkeypatch):
    monkeypatch.setattr(reader, bad_readers.idle)
    scratch = api.service.store.keys.scratch_folder

    with socket.create_connection(("127.0.0.1", api.port)) as client:
        head = f"POST {route} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        pid = int(until(lambda: list(scratch.glob("*/*.pid")))[0].stem)

    until(lambda: is_dead(pid) and not list(scratch.iterdir()))


def test_a_reader_dies_with_its_server(cluster, tmp_path):
    code = f"""
import anyio, pathlib, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from plugat_service.config import Config
from plugat_service.subprocesses import FileReaders
from tests.service.bad_readers import idle
anyio.run(FileReaders(Config(None)).run_in_subprocess, idle, pathlib.Path({str(tmp_path / "file")!r}))
"""
    (tmp_path / "file").touch()
    server = cluster.start(sys.executable, "-c", code)
    pid = int(until(lambda: list(tmp_path.glob("*.pid")))[0].stem)

    server.kill()

    until(lambda: is_dead(pid))
