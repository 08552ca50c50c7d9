"""A server that meets 200 plugins for the first time, while another client keeps it busy."""

import asyncio
import statistics
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

from benchmarks.speed.bench import Bench, Row, variant
from benchmarks.speed.servers import PLUGAT, Connection, Server, free_port
from plugat_service.rollout import Rollout
from plugat_service.storage.registry import Registry
from plugat_service.storage.store import Store

ROWS = ("plugins",)
TEXT = "A warm and funny film, with a cast that makes the most of a slight story."


def measure(bench: Bench, wanted: Collection[str]) -> Iterator[tuple[str, Row]]:
    names, folder, port = [f"t{i}" for i in range(bench.size(200, 4))], bench.scratch / "tenants", free_port()
    files = _publish(bench, folder, names)
    flags = ("--model", bench.model_name, "--precision", "auto", "--store", folder, "--port", port)
    with bench.child("plugat", *PLUGAT, *flags, "--plugin-cache-mb", 2 * files // 2**20 + 1) as process:
        server = Server(process, port)
        server.wait_until_ready()
        server.ask([TEXT] * 20, clients=2)
        before = psutil.Process(process.pid).memory_info().rss
        first, beside_first = asyncio.run(_use_each(port, names))
        grown = psutil.Process(process.pid).memory_info().rss - before
        later, beside_later = asyncio.run(_use_each(port, names))

    detail = (
        f"the server's very first {first[0]:.0f} ms; the slowest other {max(first[1:]):.0f} ms; "
        f"median {statistics.median(first):.0f} ms; once loaded {statistics.median(later):.0f} ms"
    )
    yield "plugins", Row("First use of a new plugin: the slowest", max(first), " ms", detail)
    detail = (
        f"its slowest answer: {max(beside_first):.0f} ms during loads, {max(beside_later):.0f} ms without"
    )
    stall = max(beside_first) - max(beside_later)
    yield (
        "plugins",
        Row("Meanwhile, the longest stall of another client", stall, " ms", detail),
    )
    detail = f"{len(names)} plugins: {grown / 1e6:.0f} MB of memory for {files / 1e6:.0f} MB of files"
    yield "plugins", Row("Plugins in memory, against their files' bytes", grown / files, "×", detail)


def _publish(bench: Bench, folder: Path, names: list[str]) -> int:
    """Straight into the store, and not live, or the server would load them early. Returns their bytes."""
    registry, total = Registry(Store(folder)), 0
    for seed, name in enumerate(names):
        registry.change(name, lambda history: history.roll_out(Rollout(live="base"), force=False, note=None))
        total += registry.publish(name, variant(bench.plugin, seed).to_bytes())[0].bytes
    return total


async def _use_each(port: int, names: list[str]) -> tuple[list[float], list[float]]:
    """Milliseconds for a request to each plugin in turn, and for a second client's requests meanwhile."""
    ours: list[float] = []
    others: list[float] = []

    async def other() -> None:
        with await Connection.to(port) as connection:
            while len(ours) < len(names):
                others.append(1000 * (await connection.post("/predict", {"text": TEXT}))[0])
                await asyncio.sleep(0.01)

    background = asyncio.create_task(other())
    with await Connection.to(port) as connection:
        for name in names:
            ours.append(
                1000 * (await connection.post("/predict", {"text": TEXT, "plugin_id": f"{name}@1"}))[0]
            )
    await background
    return ours, others
