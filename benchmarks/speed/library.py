"""Texts a second from Python, beside the `transformers` pipeline, ONNX Runtime, OpenVINO and PEFT."""

import dataclasses
import json
import statistics
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress

import torch

from benchmarks.speed.bench import (
    HERE,
    ONNX_INT8,
    OPENVINO,
    Bench,
    PeerError,
    Row,
    has_bfloat16,
    say,
    variant,
)
from benchmarks.speed.race import Contender, Race, check_labels, timed
from plugat import Classifier, Plugin
from plugat.encoder.linear import BLOCK_ROWS, Linear
from plugat.encoder.precision import integer_product, make_kernel
from plugat.guard.tables import Tables
from plugat.threads import side_by_side, worker_count

ROWS = ("float32", "fastest", "defended", "cost", "mixed", "share")
TENANTS = 64
# Groups of neighbours by length, texts in each, and the batch sizes that each peer tries.
SAMPLES = {"short": (5, 32, (8, 16, 32)), "long": (3, 4, (1, 2, 4))}
QUICK_SAMPLES = {"short": (2, 4, (2, 4)), "long": (1, 1, (1,))}

PIPELINE, ONE_LORA, MANY_LORAS = "pipeline, float32", "PEFT, 1 adapter", "PEFT, 64 adapters"
FLOAT32_PEERS = (PIPELINE, "ONNX Runtime, float32")
DEFENDED, NO_REVIEW = "plugat, auto, full plugin", "plugat, auto, no review"
ONE, MANY = "plugat, auto, 1 plugin", "plugat, auto, 64 plugins"
PLUGINS = {NO_REVIEW: "Plugin without review", DEFENDED: "Plugin with review"}


class Peer:
    """A process in the peers' environment, which times itself."""

    def __init__(self, bench: Bench, stack: ExitStack, name: str) -> None:
        folder = bench.exported(name) if name.startswith(("ONNX", OPENVINO)) else bench.scratch
        command = (bench.peer_python(), HERE / "peers.py", "answer", name, bench.model_name, folder)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(bench.child(name, *command, **pipes))
        self._clock, self.batch = bench.clock, 1
        self.labels: list[int] = []

    def __call__(self, texts: list[str]) -> float:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps({"texts": texts, "batch": self.batch}), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise PeerError(f"its process ended with code {self._process.wait()}")
        reply = json.loads(line)
        self.labels = reply["labels"]
        return float(reply["seconds"][self._clock])

    def tune(self, texts: list[str], batches: tuple[int, ...]) -> None:
        seconds = {}
        for self.batch in batches:
            self(texts[-self.batch :])  # its buffers grow to their size
            seconds[self.batch] = self(texts)
        self.batch = min(seconds, key=seconds.__getitem__)


def measure(bench: Bench, wanted: Collection[str]) -> Iterator[tuple[str, Row]]:
    auto = bench.model("auto").precision
    half = ["bfloat16"] if has_bfloat16() else []
    ours = {f"plugat, {name}": name for name in dict.fromkeys(["float32", *half, auto])}
    all_peers = (*FLOAT32_PEERS, *(f"pipeline, {name}" for name in half), ONNX_INT8, OPENVINO)
    needs = {
        "float32": ("plugat, float32", *FLOAT32_PEERS),
        "fastest": (*ours, *all_peers),
        "defended": (DEFENDED, NO_REVIEW, PIPELINE),
        "cost": (DEFENDED, NO_REVIEW, f"plugat, {auto}"),
        "mixed": (ONE, MANY, ONE_LORA, MANY_LORAS),
        "share": (*ours, *ours.values()),
    }
    needed = {name for row in wanted for name in needs[row]}

    contenders: dict[str, Contender] = {}
    for name, precision in ours.items():
        if name in needed:
            contenders[name] = _predicting(bench, precision, lambda row: None)
        if precision in needed:
            contenders[precision] = _bare_products(bench, precision)
    # The guard remembers words, so the contenders whose cost is reported meet each text first.
    no_review = with_own_caches(dataclasses.replace(bench.plugin, review=None))
    contenders[DEFENDED] = _predicting(bench, "auto", lambda row: bench.plugin)
    contenders[NO_REVIEW] = _predicting(bench, "auto", lambda row: no_review)
    if "mixed" in wanted:
        tenants = [variant(bench.plugin, seed) for seed in range(TENANTS)]
        bench.model("auto").predict(["warm up"] * TENANTS, plugin=tenants)
        contenders[ONE] = _predicting(bench, "auto", lambda row: tenants[0])
        contenders[MANY] = _predicting(bench, "auto", lambda row: tenants[row % TENANTS])

    with ExitStack() as stack:
        peers, absent = {}, Race()
        for name in (name for name in (*all_peers, ONE_LORA, MANY_LORAS) if name in needed):
            try:
                peers[name] = Peer(bench, stack, name)
            except PeerError as error:
                absent.drop(name, error)
        for peer in peers.values():  # no timing starts until all have loaded
            with suppress(PeerError):  # tuning meets it again, and records it
                peer(["warm up"])

        for kind, (groups, size, batches) in (QUICK_SAMPLES if bench.quick else SAMPLES).items():
            tuning, *rounds = _samples(bench.by_length(kind), groups, size, count=bench.rounds + 1)
            if kind == "long":  # a batch holds only two or three such texts
                needed -= set(needs["mixed"])
            race = Race(failures=dict(absent.failures))
            entered = {name: each for name, each in (contenders | peers).items() if name in needed}
            expected = bench.model("auto").logits(tuning, truncate=True).argmax(axis=1).tolist()
            for name, each in entered.items():
                try:
                    if isinstance(each, Peer):
                        each.tune(tuning, batches)
                        check_labels(each.labels, expected)
                        say(f"{kind} texts: {name} is best in batches of {each.batch}")
                    else:
                        each(tuning)
                except PeerError as error:
                    race.drop(name, error)
            race.run(entered, rounds)

            rates = {name: rate for name, rate in race.medians().items() if name not in (*ours.values(), ONE)}
            for name, row in _rows(bench, race, kind, rounds, ours, all_peers, wanted):
                yield name, dataclasses.replace(row, rates={f"Library, {kind} texts": rates})


def _rows(
    bench: Bench,
    race: Race,
    kind: str,
    rounds: list[list[str]],
    ours: dict[str, str],
    all_peers: tuple[str, ...],
    wanted: Collection[str],
) -> Iterator[tuple[str, Row]]:
    if "float32" in wanted:
        title = f"No plugin, float32, against the fastest float32 peer: {kind}"
        yield "float32", race.versus(title, ["plugat, float32"], FLOAT32_PEERS)
    if "fastest" in wanted:
        title = f"No plugin, our fastest precision, against the fastest peer: {kind}"
        yield "fastest", race.versus(title, list(ours), all_peers)
    if "defended" in wanted:
        for name, parts in PLUGINS.items():
            title = f"{parts}, against the pipeline with no defense: {kind}"
            yield "defended", race.versus(title, [name], [PIPELINE])
    if "cost" in wanted:
        for name, parts in PLUGINS.items():
            row = race.versus("", [f"plugat, {bench.model('auto').precision}"], [name])
            assert row.value is not None
            title = f"{parts}, time above our own base's: {kind}"
            yield "cost", Row(title, 100 * (row.value - 1), "%", row.detail)
    if "mixed" in wanted and kind == "short":
        row = race.versus("64 plugins mixed in the batches, against one: short", [MANY], [ONE])
        theirs = race.versus("", [MANY_LORAS], [ONE_LORA])
        beside = "PEFT was not measured" if theirs.value is None else f"PEFT: {theirs.value:.2f}×"
        yield "mixed", dataclasses.replace(row, detail=f"{row.detail}; {beside}")
    if "share" in wanted:
        for name, precision in ours.items():
            per_text = [_operations(bench.model("auto"), texts) / len(texts) for texts in rounds]
            done = [rate * each for rate, each in zip(race.rates[name], per_text, strict=True)]
            # Each round of bare products stands for as many operations as it has texts, times 10⁹.
            peak = max(race.rates[precision]) * 1e9
            detail = f"{statistics.median(done) / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s"
            title = f"Share of the machine's matrix-product rate, {precision}: {kind}"
            yield "share", Row(title, 100 * statistics.median(done) / peak, "%", detail)


def with_own_caches(plugin: Plugin) -> Plugin:
    """Guards with the same tables share them, and so share the words that they remember."""
    if plugin.guard is None:
        return plugin
    shared = plugin.guard._tables
    guard = dataclasses.replace(plugin.guard, _tables=Tables(shared.blob))
    return dataclasses.replace(plugin, guard=guard)


def _samples(texts: list[str], groups: int, size: int, *, count: int) -> Iterator[list[str]]:
    """Groups of neighbours from across the sorted texts: as little padding as in the whole file, sorted.

    Each sample takes the next neighbours, as long as there are new ones.
    """
    stride = len(texts) // groups
    for number in range(count):
        offset = (max(stride - count * size, 0) // 2 + number * size) % (stride - size + 1)
        yield [text for group in range(groups) for text in texts[group * stride + offset :][:size]]


def _predicting(bench: Bench, precision: str, plugin_of: Callable[[int], Plugin | None]) -> Contender:
    model = bench.model("auto")
    model = model if precision in ("auto", model.precision) else bench.model(precision)
    return timed(
        lambda texts: model.predict(texts, plugin=list(map(plugin_of, range(len(texts)))), truncate=True),
        bench.clock,
    )


def _bare_products(bench: Bench, precision: str) -> Contender:
    """The feed-forward layers' two products alone. Returns the seconds for 10⁹ operations a text."""
    hidden, repeats = bench.model("auto").base.hidden_size, bench.size(10, 1)
    products = []
    for shape in ((4 * hidden, hidden), (hidden, 4 * hidden)):
        weight, x = torch.randn(shape), torch.rand(BLOCK_ROWS, shape[1])
        if precision == "int8":
            kernel = integer_product((10 * weight).to(torch.int8), torch.ones(len(weight)))
            products.append((kernel, (255 * x).to(torch.uint8)))
        else:
            products.append((make_kernel(weight, None, precision), x.to(getattr(torch, precision))))

    def multiply(_: int) -> None:
        for kernel, x in products:
            kernel(x)

    def way(workers: int) -> Contender:
        return timed(lambda texts: side_by_side(multiply, range(repeats), workers=workers), bench.clock)

    ways = [way(workers) for workers in {1, worker_count(torch.device("cpu"))}]
    operations = repeats * 2 * 2 * BLOCK_ROWS * 4 * hidden**2
    return lambda texts: min(seconds(texts) for seconds in ways) * len(texts) * 1e9 / operations


def _operations(model: Classifier, texts: list[str]) -> int:
    """Multiplications and additions in the products that we do compute: none for padding or skipped rows."""
    layer, depth = model.encoder.layers[0], model.base.layers
    weights = sum(each.weight.numel() for each in layer.modules() if isinstance(each, Linear))
    keys_and_values = 2 * model.base.hidden_size**2
    total = 0
    for reading in model.first_windows(texts):
        tokens = len(reading.windows[0])
        queries = (depth - 1) * tokens + 1
        total += queries * (weights - keys_and_values + 2 * tokens * model.base.hidden_size)
        total += depth * tokens * keys_and_values
    return 2 * total
