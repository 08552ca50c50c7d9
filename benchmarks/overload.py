"""What one hostile caller costs the others: their latency and refusals, the server's memory, and its exit.

python -m benchmarks.overload TEXTS.jsonl --model MODEL --plugin PLUGIN
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed.bench import PeerError, child, from_any_folder
from benchmarks.speed.servers import PLUGAT, Connection, Server, free_port

HONEST_CLIENTS = 4
DRAIN_S = 2
_RARE_LETTERS = b"qxzjkvwyqxzjk   " * 16  # for each value of a random byte
rng = random.Random(0)


def rare_letters(chars: int) -> str:
    """Short words that are in no dictionary. They are slow to guard, and make a token for most letters."""
    return rng.randbytes(chars).translate(_RARE_LETTERS).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("texts", type=Path, help="short honest texts")
    parser.add_argument("--model", required=True)
    parser.add_argument("--plugin", type=Path, required=True, help="one with a guard")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="the loads take turns, this many times")
    parser.add_argument("--seconds", type=float, default=4, help="for one load in one round")
    arguments = parser.parse_args()
    texts = [json.loads(line)["text"] for line in arguments.texts.read_bytes().splitlines()]
    model = from_any_folder(arguments.model)
    port = free_port()
    command = (
        *(*PLUGAT, "--model", model, "--port", port, "--threads", arguments.threads, "--drain-s", DRAIN_S),
        *("--plugin", arguments.plugin.resolve(), "--default-plugin", arguments.plugin.stem),
    )
    loads: dict[str, list[Callable[[], str]]] = {
        "Nobody else": [],
        "4 connections, 2,000 rare letters": [lambda: rare_letters(2000)] * 4,
        "4 connections, 2,000 characters of English": [lambda: " ".join(rng.sample(texts, 60))[:2000]] * 4,
        "130 connections, 2,000 rare letters": [lambda: rare_letters(2000)] * 130,
        "12 connections, 200 to 30,000 rare letters": [
            lambda chars=chars: rare_letters(chars) for chars in (200, 2000, 30_000) * 4
        ],
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        child(command, log=Path(folder, "plugat.log"), env={}) as process,
    ):
        server = Server(process, port)
        server.wait_until_ready()
        server.ask(texts[-100:], clients=HONEST_CLIENTS)
        # Each load meets the same honest texts.
        streams = {name: cycle(texts) for name in loads}
        seconds: dict[str, list[float]] = {name: [] for name in loads}
        for _ in range(arguments.rounds):
            for name, hostile in loads.items():
                seconds[name] += asyncio.run(under_load(port, streams[name], hostile, arguments.seconds))
                time.sleep(1)  # the last hostile step ends
        report(seconds)

        before, most = asyncio.run(hang_up_flood(port, psutil.Process(process.pid)))
        print(f"\n12 s of 2 MB requests that hang up: resident memory from {before:.0f} to {most:.0f} MB.")
        asyncio.run(send_and_hang_up(port, [rare_letters(5900) for _ in range(32)], wait_s=0.5))
        started = time.monotonic()
        process.terminate()
        code = process.wait()
        print(f"SIGTERM after 32 slow texts: exit {code} in {time.monotonic() - started:.1f} s.")


async def under_load(
    port: int, texts: Iterator[str], hostile: list[Callable[[], str]], seconds: float
) -> list[float]:
    """The time of each honest request, or NaN if it was refused."""
    times: list[float] = []

    async def attack(make_text: Callable[[], str]) -> None:
        with await Connection.to(port) as connection:
            while True:
                try:
                    await connection.post("/predict", {"text": make_text()})
                except PeerError:
                    await asyncio.sleep(1)  # as Retry-After asks

    async def ask(until: float) -> None:
        with await Connection.to(port) as connection:
            while time.monotonic() < until:
                times.append(np.nan)
                at = len(times) - 1
                with suppress(PeerError):
                    times[at], _ = await connection.post("/predict", {"text": next(texts)})

    attackers = [asyncio.create_task(attack(make_text)) for make_text in hostile]
    await asyncio.gather(*(ask(time.monotonic() + seconds) for _ in range(HONEST_CLIENTS)))
    for task in attackers:
        task.cancel()
    await asyncio.gather(*attackers, return_exceptions=True)
    return times


def report(seconds: dict[str, list[float]]) -> None:
    print("| Beside the honest clients | Requests | Refused | Median | p99 |\n|---|---|---|---|---|")
    quiet = np.nanpercentile(next(iter(seconds.values())), [50, 99])
    for name, times in seconds.items():
        found = np.nanpercentile(times, [50, 99])
        cells = [
            f"{1000 * value:.0f} ms ({value / base:.1f}×)" for value, base in zip(found, quiet, strict=True)
        ]
        print(f"| {name} | {len(times):,} | {np.isnan(times).sum()} | {' | '.join(cells)} |")


async def send_and_hang_up(port: int, texts: list[str], *, wait_s: float) -> None:
    with await Connection.to(port) as connection, suppress(TimeoutError, PeerError):
        await asyncio.wait_for(connection.post("/predict", {"texts": texts}), wait_s)


async def hang_up_flood(port: int, process: psutil.Process) -> tuple[float, float]:
    """The server's resident megabytes before, and at their most."""
    sizes, large = [process.memory_info().rss], [rare_letters(5900)] * 16
    await send_and_hang_up(port, [rare_letters(5900) for _ in range(16)], wait_s=0.2)
    until = time.monotonic() + 12
    while time.monotonic() < until:
        await send_and_hang_up(port, [" ".join(large)] * 21, wait_s=0.03)
        sizes.append(process.memory_info().rss)
    return sizes[0] / 2**20, max(sizes) / 2**20


if __name__ == "__main__":
    main()
