"""A defended filter on `jigsaw/traffic`, with and without its early exit, beside undefended peers.

python -m benchmarks.speed.filters DATA --peers VENV --exports FOLDER --filter toxic MODEL PLUGIN
"""

import argparse
import dataclasses
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import torch

from benchmarks.speed.bench import ONNX_INT8, OPENVINO, Bench, PeerError, Row, describe, from_any_folder, say
from benchmarks.speed.library import Peer, with_own_caches
from benchmarks.speed.race import Contender, Race, check_labels, timed
from benchmarks.speed.results import HEADER, line
from benchmarks.speed.serving import litserve, serve, tune, under_load
from plugat import Plugin
from plugat.cpus import available_cpus
from plugat_trainer.filters.early_exit import count_lost_flags

TRAFFIC = "jigsaw/traffic.jsonl"
# For each kind of filter, the files in which its flags are counted.
HARMFUL = {
    "toxic": ("jigsaw/test", "languages/hatecheck_en", "dynahate/test"),
    "spam": ("sms_spam/test", "sms_spam/hard"),
    "injection": ("injection/test", "injection/tensor_trust"),
}
ROWS = ("library", "http", "lost")
PEERS = (ONNX_INT8, OPENVINO)
WITH_EXIT, NO_EXIT, NONE_STOPS, BARE = "with exit", "without exit", "nothing stops", "no plugin"
LONG_WORDS = 150


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, help="a folder with jigsaw/, and the files of each filter's kind")
    add(
        "--filter",
        nargs=3,
        action="append",
        required=True,
        metavar=("KIND", "MODEL", "PLUGIN"),
        help=f"KIND is one of {', '.join(HARMFUL)}. The plugin needs an early exit.",
    )
    add("--peers", type=Path, required=True, help="the environment of requirements-peers.txt")
    add("--exports", type=Path, required=True, help="keeps the peers' models between runs")
    add("--only", nargs="+", choices=ROWS, default=ROWS)
    add("--threads", type=int, default=available_cpus())
    add("--rounds", type=int, default=4)
    add("--clock", choices=["wall", "cpu"], default="wall", help="cpu: for one thread on a busy machine")
    add("--quick", action="store_true", help="tiny samples, to see that it runs")
    arguments = parser.parse_args()
    for kind, _, plugin in arguments.filter:
        if kind not in HARMFUL or not Plugin.load(plugin).early_exit:
            parser.error(f"--filter needs one of {', '.join(HARMFUL)}, and a plugin with an early exit")
    torch.set_num_threads(arguments.threads)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children end too

    failed, started = False, time.monotonic()
    for kind, model, plugin in arguments.filter:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(
                data=arguments.data,
                model_name=from_any_folder(model),
                plugin_file=Path(plugin),
                peers=arguments.peers.absolute(),
                infinity=None,
                scratch=Path(scratch),
                rounds=1 if arguments.quick else arguments.rounds,
                quick=arguments.quick,
                clock=arguments.clock,
                exports=arguments.exports.absolute(),
                calibration=TRAFFIC,
            )
            print(f"\n{describe(bench)}\n\n{HEADER}")
            with closing(measure(bench, kind, arguments.only)) as rows:
                for row in rows:
                    print(line(row), flush=True)
                    failed |= row.value is None
    say(f"It took {time.monotonic() - started:.0f} s.")
    return int(failed)


def measure(bench: Bench, kind: str, wanted: list[str]) -> Iterator[Row]:
    traffic = _samples(_texts(bench, TRAFFIC), bench.size(400, 24), count=bench.rounds + 1)
    race, batch = Race(), 4
    if "library" in wanted:
        with ExitStack() as stack:
            peers = _start_peers(bench, stack, race)
            yield from _short_texts(bench, race, peers, traffic)
            fastest = max(peers, key=lambda name: race.medians().get(name, 0), default=None)
            batch = peers[fastest].batch if fastest else batch
            yield _long_texts(bench, Race(failures=dict(race.failures)), peers)
    if "http" in wanted:
        runtime = max(PEERS, key=lambda name: race.medians().get(name, 0))
        yield from _http(bench, runtime, batch, traffic)
    if "lost" in wanted:
        for file in HARMFUL[kind]:
            texts = _texts(bench, f"{file}.jsonl")[: bench.size(1200, 40)]
            flagged, lost = count_lost_flags(bench.model("auto"), bench.plugin, texts)
            share = 100 * lost / flagged if flagged else None
            yield Row(f"Flags and holds that are lost: `{file}`", share, "%", f"{lost} of {flagged}")


def _short_texts(
    bench: Bench, race: Race, peers: Mapping[str, Peer], samples: list[list[str]]
) -> Iterator[Row]:
    ours = {name: _predicting(bench, name) for name in (WITH_EXIT, NO_EXIT, NONE_STOPS, BARE)}
    _run(bench, race, ours, peers, samples, batches=(1, 4, 8, 16))
    yield race.versus("Library with the exit, against the faster undefended peer", [WITH_EXIT], PEERS)
    yield race.versus("Library without the exit, against that peer: short", [NO_EXIT], PEERS)
    yield race.versus("Library with no plugin, against that peer", [BARE], PEERS)
    yield race.versus("With the exit, against without it", [WITH_EXIT], [NO_EXIT])
    yield race.versus("The head runs and stops nothing, against no exit", [NONE_STOPS], [NO_EXIT])
    texts = [text for sample in samples[1:] for text in sample]
    stopped = sum(each.stopped_early for each in bench.model("auto").predict(texts, plugin=bench.plugin))
    yield Row("Traffic that stops", 100 * stopped / len(texts), "%", f"{stopped} of {len(texts)}")


def _long_texts(bench: Bench, race: Race, peers: Mapping[str, Peer]) -> Row:
    """Honest comments that fit in one window, since a peer would cut a longer one short."""
    model = bench.model("auto")
    honest = [row["text"] for row in bench.rows("jigsaw/train.jsonl") if not row["label"]]
    long = [text for text in honest if len(text.split()) >= LONG_WORDS]
    texts = [text for text, each in zip(long, model.first_windows(long), strict=True) if not each.truncated]
    samples = _samples(texts, bench.size(16, 2), count=bench.rounds + 1)
    _run(bench, race, {NO_EXIT: _predicting(bench, NO_EXIT)}, peers, samples, batches=(1, 2))
    return race.versus("Library without the exit, against that peer: long", [NO_EXIT], PEERS)


def _http(bench: Bench, runtime: str, batch: int, samples: list[list[str]]) -> Iterator[Row]:
    race, peer, (warm_up, *rounds) = Race(), f"LitServe, {runtime}", samples
    with ExitStack() as stack:
        plugins = {WITH_EXIT: bench.plugin, NO_EXIT: bench.plugin.without("early_exit")}
        servers = {name: serve(bench, stack, each, name.split()[0]) for name, each in plugins.items()}
        try:
            # A server's batches hold fewer texts of any one length, so smaller ones may suit it.
            started = {size: litserve(bench, stack, size, runtime) for size in {batch, max(1, batch // 2)}}
            servers[peer] = started[tune(started, warm_up, _labels(bench, warm_up))][0]
        except PeerError as error:
            race.drop(peer, error)
        for name in plugins:
            servers[name].wait_until_ready()
            under_load(servers[name])(warm_up)
        race.run({name: under_load(server) for name, server in servers.items()}, rounds)
    for name in plugins:
        yield race.versus(f"HTTP {name}, against LitServe on that runtime", [name], [peer])


def _start_peers(bench: Bench, stack: ExitStack, race: Race) -> dict[str, Peer]:
    peers = {}
    for name in PEERS:
        try:
            peer = Peer(bench, stack, name)
            peer(["warm up"])
            peers[name] = peer
        except PeerError as error:
            race.drop(name, error)
    return peers


def _run(
    bench: Bench,
    race: Race,
    ours: Mapping[str, Contender],
    peers: Mapping[str, Peer],
    samples: list[list[str]],
    *,
    batches: tuple[int, ...],
) -> None:
    """The first sample warms everyone up, and each peer tries its batch sizes on it."""
    tuning, *rounds = samples
    expected = _labels(bench, tuning)
    for name, peer in peers.items():
        try:
            peer.tune(tuning, batches)
            check_labels(peer.labels, expected)
        except PeerError as error:
            race.drop(name, error)
    for contender in ours.values():
        contender(tuning)
    race.run({**ours, **peers}, rounds)
    say(", ".join(f"{name}: {rate:.3g}/s" for name, rate in race.medians().items()))


def _predicting(bench: Bench, name: str) -> Contender:
    """Each contender has a plugin of its own, since the parts remember the words that they have met."""
    plugin = with_own_caches(Plugin.load(bench.plugin_file))
    assert plugin.early_exit is not None
    never = dataclasses.replace(plugin.early_exit, bar=-float("inf"))
    chosen = {
        WITH_EXIT: plugin,
        NO_EXIT: plugin.without("early_exit"),
        NONE_STOPS: dataclasses.replace(plugin, early_exit=never),
        BARE: None,
    }[name]
    return timed(lambda texts: bench.model("auto").predict(texts, plugin=chosen), bench.clock)


def _labels(bench: Bench, texts: list[str]) -> list[int]:
    """The base model's, as the peers give them."""
    model = bench.model("auto")
    given = model.task.decide(model.logits(texts, truncate=True))
    return [int(bool(labels)) if model.task.multi_label else labels[0] for labels in given]


def _texts(bench: Bench, file: str) -> list[str]:
    texts = [row["text"] for row in bench.rows(file)]
    return Random(0).sample(texts, len(texts))


def _samples(texts: list[str], size: int, *, count: int) -> list[list[str]]:
    if len(texts) < size * count:
        raise SystemExit("There are too few texts for so many rounds.")
    return [texts[start : start + size] for start in range(0, size * count, size)]


if __name__ == "__main__":
    sys.exit(main())
