"""`plugat serve` beside our own library, Infinity and LitServe."""

import dataclasses
import random
import statistics
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import Any

from benchmarks.speed.bench import HERE, ONNX_INT8, Bench, PeerError, Row, has_bfloat16, say
from benchmarks.speed.race import Contender, Race, check_labels, timed
from benchmarks.speed.servers import PLUGAT, Server, free_port
from plugat import Plugin

ROWS = ("http", "latency")
CLIENTS = 32
INFINITY, LITSERVE = "Infinity", "LitServe, ONNX Runtime int8"
Started = tuple[Server, Callable[[Any], int]]  # and how to read the label in its answer

LIBRARY, SERVED = "library, full plugin", "plugat serve, full plugin"
BARE = "plugat serve, no plugin"


def measure(bench: Bench, wanted: Collection[str]) -> Iterator[tuple[str, Row]]:
    # Other rows have run the test texts in this process, whose guard would remember their words.
    texts = [row["text"] for row in bench.rows("sst2/train.jsonl")]
    random.Random(0).shuffle(texts)
    with ExitStack() as stack:
        defended = serve(bench, stack, bench.plugin, "full")
        bare = dataclasses.replace(defended, body=lambda text: {"text": text, "plugin_id": "base"})
        bare.wait_until_ready()
        if "latency" in wanted:
            yield "latency", _latency(bench, defended, texts[-bench.size(200, 10) :])
        if "http" in wanted:
            yield from (("http", row) for row in _throughput(bench, stack, bare, defended, texts))


def serve(bench: Bench, stack: ExitStack, plugin: Plugin, name: str) -> Server:
    port, file = free_port(), bench.scratch / f"{name}.safetensors"
    plugin.save(file)
    flags = ("--model", bench.model_name, "--precision", "auto", "--plugin", file, "--force")
    store = ("--store", bench.scratch / name, "--port", port, "--allow-any-version")
    process = stack.enter_context(bench.child(name, *PLUGAT, *flags, *store))
    return Server(process, port, body=lambda text: {"text": text, "plugin_id": name})


def _latency(bench: Bench, server: Server, texts: list[str]) -> Row:
    model = bench.model("auto")
    alone = timed(lambda one: model.predict(one, plugin=bench.plugin))
    pairs: list[tuple[float, float]] = []
    for _ in range(2):  # the first pass warms both
        pairs = []
        for start in range(0, len(texts), 20):
            part = texts[start : start + 20]
            here = [alone([text]) for text in part]
            time.sleep(0.05)
            pairs += zip(here, (seconds for seconds, _ in server.ask(part, clients=1)), strict=True)
            time.sleep(0.05)
    library, served = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    added = 1000 * statistics.median(b - a for a, b in pairs)
    detail = f"medians: library {library:.1f} ms, HTTP {served:.1f} ms"
    return Row("One client: latency above the library's own", added, " ms", detail)


def _throughput(
    bench: Bench, stack: ExitStack, bare: Server, defended: Server, texts: list[str]
) -> Iterator[Row]:
    model, race, size = bench.model("auto"), Race(), bench.size(384, 32)
    warm_up = texts[-bench.size(128, 32) :]
    expected = model.logits(warm_up).argmax(axis=1).tolist()
    dtypes = ["int8", "float32", *["bfloat16"] * has_bfloat16()]
    batches = [8, 32][: bench.size(2, 1)]
    peers = {
        INFINITY: (_infinity, [(dtype, batch) for dtype in dtypes for batch in batches]),
        LITSERVE: (litserve, [(batch,) for batch in (4, 8)[: len(batches)]]),
    }
    library = timed(lambda part: model.predict(part, plugin=bench.plugin))
    contenders = {
        LIBRARY: _Metered(library, time.process_time),
        SERVED: under_load(defended),
        BARE: under_load(bare),
    }
    for name, (start, settings) in peers.items():
        with ExitStack() as servers:  # if it fails, they end at once
            try:
                started = {setting: start(bench, servers, *setting) for setting in settings}
                best = tune(started, warm_up, expected)
            except PeerError as error:
                race.drop(name, error)
            else:
                say(f"{name} is best with {best}")
                contenders[name] = under_load(started[best][0])
                stack.enter_context(servers.pop_all())
    for name in (LIBRARY, SERVED, BARE):
        contenders[name](warm_up)
    for contender in contenders.values():
        contender.milliseconds.clear()
    race.run(contenders, ((texts * bench.rounds)[i * size :][:size] for i in range(bench.rounds)))

    rates = {f"HTTP, {CLIENTS} clients, short texts": race.medians()}
    for row in (
        race.versus("HTTP, against our own library", [SERVED], [LIBRARY]),
        race.versus("HTTP with no plugin, against the best peer server", [BARE], list(peers)),
        race.versus("HTTP with the full plugin, against that undefended server", [SERVED], list(peers)),
    ):
        yield dataclasses.replace(row, rates=rates)
    for name in race.rates:
        each = contenders[name].milliseconds
        detail = f"rounds {min(each):.1f} to {max(each):.1f} ms"
        yield Row(f"Processor time for a text: {name}", statistics.median(each), " ms", detail)


def tune(started: dict[Any, Started], texts: list[str], expected: list[int]) -> Any:
    """The setting whose server is fastest. All are left paused."""
    for server, _ in started.values():
        server.wait_until_ready()
        server.pause()
    seconds = {}
    for setting, (server, label_of) in started.items():
        with server.awake():
            answers = server.ask(texts[:CLIENTS], clients=CLIENTS)
        check_labels([label_of(answer) for _, answer in answers], expected[:CLIENTS])
        seconds[setting] = under_load(server)(texts)
    return min(seconds, key=seconds.__getitem__)


@dataclasses.dataclass
class _Metered:
    """A contender that also notes its processor time for a text, in each round."""

    contender: Contender
    processor_seconds: Callable[[], float]
    milliseconds: list[float] = dataclasses.field(default_factory=list)

    def __call__(self, texts: list[str]) -> float:
        before = self.processor_seconds()
        seconds = self.contender(texts)
        self.milliseconds.append(1000 * (self.processor_seconds() - before) / len(texts))
        return seconds


def under_load(server: Server) -> _Metered:
    def contender(texts: list[str]) -> float:
        with server.awake():
            return server.load(texts, clients=CLIENTS)

    return _Metered(contender, server.processor_seconds)


def _infinity(bench: Bench, stack: ExitStack, dtype: str, batch: int) -> Started:
    if bench.infinity is None:
        raise PeerError("no --infinity environment was given")
    port, name = free_port(), f"Infinity, {dtype}, {batch}"
    command = (
        *(bench.infinity / "bin/infinity_emb", "v2", "--model-id", bench.model_name, "--device", "cpu"),
        *("--engine", "torch", "--dtype", dtype, "--batch-size", batch, "--no-model-warmup"),
        *("--host", "127.0.0.1", "--port", port, "--log-level", "warning"),
    )
    process = stack.enter_context(bench.child(name, *command))
    labels = bench.model("auto").labels
    return (
        Server(process, port, "/classify", lambda text: {"input": [text]}),
        lambda answer: labels.index(max(answer["data"][0], key=lambda each: each["score"])["label"]),
    )


def litserve(bench: Bench, stack: ExitStack, batch: int, runtime: str = ONNX_INT8) -> Started:
    port, name = free_port(), f"LitServe, {batch}"
    command = (bench.peer_python(), HERE / "litserve_peer.py", runtime, bench.exported(runtime), port, batch)
    return Server(stack.enter_context(bench.child(name, *command)), port), lambda answer: answer["label"]
