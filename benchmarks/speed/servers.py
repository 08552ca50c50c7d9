"""Servers on loopback. `wrk` puts them under load, and a small client of our own reads single answers."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from benchmarks.speed.bench import HERE, PeerError

TIMEOUT_S = 300
PLUGAT = (sys.executable, "-m", "plugat_cli", "serve", "--device", "cpu", "--host", "127.0.0.1")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    port: int
    path: str = "/predict"
    body: Callable[[str], dict[str, Any]] = lambda text: {"text": text}

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(PeerError):
                self.ask(["warm up"], clients=1)
                return
            time.sleep(0.5)
        raise PeerError("it did not come up")

    def pause(self) -> None:
        """Some servers poll while they are idle, which would slow whichever is being timed."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGSTOP)

    @contextmanager
    def awake(self) -> Iterator[None]:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGCONT)
        try:
            yield
        finally:
            self.pause()

    def processor_seconds(self) -> float:
        """So far, of the server and the processes that it started."""
        parent = psutil.Process(self.process.pid)
        times = [each.cpu_times() for each in (parent, *parent.children(recursive=True))]
        return float(sum(each.user + each.system for each in times))

    def load(self, texts: list[str], *, clients: int) -> float:
        """The seconds that `wrk` takes to have each text answered, in a request of its own."""
        with tempfile.NamedTemporaryFile("w") as bodies:
            print(*(json.dumps(self.body(text)) for text in texts), sep="\n", file=bodies, flush=True)
            command = [
                *("wrk", "-t1", f"-c{clients}", f"-d{TIMEOUT_S}s", "-s", str(HERE / "each_once.lua")),
                *(f"http://127.0.0.1:{self.port}{self.path}", "--", bodies.name),
            ]
            try:
                wrk = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            except FileNotFoundError:
                raise PeerError("wrk is not installed") from None
            with wrk:
                assert wrk.stdout
                times = {line.strip(): time.perf_counter() for line in wrk.stdout}
        if "done" not in times:
            raise PeerError(f"wrk did not finish: {' '.join(times)[-200:]}")
        return times["done"] - times["started"]

    def ask(self, texts: list[str], *, clients: int) -> list[tuple[float, Any]]:
        """Each text's seconds and answer. A client sends one text, and its next when it has the answer."""
        answers: dict[int, tuple[float, Any]] = {}
        waiting = enumerate(texts)

        async def client() -> None:
            with await Connection.to(self.port) as connection:
                for row, text in waiting:
                    answers[row] = await connection.post(self.path, self.body(text))

        async def together() -> None:
            await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), TIMEOUT_S)

        try:
            asyncio.run(together())
        except (OSError, EOFError) as error:
            raise PeerError(f"a request failed: {error!r}") from None
        return [answers[row] for row in range(len(texts))]


@dataclass(frozen=True)
class Connection:
    """Just enough of HTTP/1.1. httpx would take more time for a request than the server does."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def to(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()

    async def post(self, path: str, document: dict[str, Any], *, key: str = "") -> tuple[float, Any]:
        body = json.dumps(document).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
        if key:
            head += f"Authorization: Bearer {key}\r\n"
        started = time.perf_counter()
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        content = await self.reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
        seconds = time.perf_counter() - started
        if (status := int(reply.split()[1])) != 200:
            raise PeerError(f"it answered {status}: {content[:200]!r}")
        return seconds, json.loads(content)
