"""What the measurements share: settings, texts, models, plugins and child processes."""

import dataclasses
import functools
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from plugat import Classifier, Plugin
from plugat.encoder.precision import gradient_precision

HERE = Path(__file__).parent
FILES = {"short": "sst2/test.jsonl", "long": "imdb/test.jsonl"}
ONNX_INT8, OPENVINO = "ONNX Runtime, int8", "OpenVINO, int8"
CALIBRATION_TEXTS = 64


@dataclass(frozen=True)
class Row:
    """A line of the table. It has no `value` if it could not be measured, and `detail` then says why."""

    title: str
    value: float | None
    unit: str  # "×", "%", " ms" or " points"
    detail: str
    rates: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)  # panel → name → texts/s


class PeerError(Exception):
    """A peer is not installed, died, or gave wrong answers."""


@dataclass(eq=False)
class Bench:
    data: Path
    model_name: str
    plugin_file: Path
    peers: Path | None  # environments
    infinity: Path | None
    scratch: Path
    rounds: int
    quick: bool
    clock: str  # "wall", or "cpu" on a machine that has other work
    exports: Path | None = None  # where the peers' models are kept between runs
    calibration: str = "sst2/train.jsonl"  # whose texts set OpenVINO's int8 scales

    def __post_init__(self) -> None:
        self.model = functools.cache(
            lambda precision: Classifier.load(self.model_name, device="cpu", precision=precision)
        )

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @functools.cached_property
    def plugin(self) -> Plugin:
        return Plugin.load(self.plugin_file)

    def rows(self, name: str) -> list[dict[str, str]]:
        with (self.data / name).open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def by_length(self, kind: str) -> list[str]:
        texts = [row["text"] for row in self.rows(FILES[kind])]
        sizes = [len(reading.windows[0]) for reading in self.model("auto").first_windows(texts)]
        return [text for _, text in sorted(zip(sizes, texts, strict=True))]

    def peer_python(self) -> Path:
        if self.peers is None:
            raise PeerError("no --peers environment was given")
        return self.peers / "bin/python"

    def exported(self, runtime: str) -> Path:
        """The folder of the model as that peer reads it. Every runtime needs the first export's tokenizer."""
        folder = (self.exports or self.scratch) / self.model("auto").fingerprint[:16]
        folder.mkdir(parents=True, exist_ok=True)
        texts = [row["text"] for row in self.rows(self.calibration)[-CALIBRATION_TEXTS:]]
        (folder / "calibration.json").write_text(json.dumps(texts))
        for step in ("export", "openvino") if runtime == OPENVINO else ("export",):
            if (done := folder / f"{step}.done").exists():
                continue
            with self.child(
                step, self.peer_python(), HERE / "peers.py", step, self.model_name, folder
            ) as process:
                if process.wait():
                    raise PeerError(f"the export for {runtime} failed")
            done.touch()
        return folder

    @contextmanager
    def child(self, name: str, *command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
        """As `child`, with the same threads as ours, and no telemetry."""
        threads = str(torch.get_num_threads())
        env = {"OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads, "DO_NOT_TRACK": "1"}
        with child(command, log=self.scratch / f"{name}.log", env=env, **options) as process:
            yield process


@contextmanager
def child(
    command: tuple[object, ...], *, log: Path, env: dict[str, str], **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """A process in a group of its own, which ends with the block. If it fails, its log's end is shown."""
    with log.open("w") as file:
        try:
            process = subprocess.Popen(
                [str(part) for part in command],
                **{"stdout": file, "stderr": file, **options},
                env=os.environ | env,
                cwd=log.parent,
                text=True,
                start_new_session=True,
            )
        except OSError as error:
            raise PeerError(f"{Path(str(command[0])).name} did not start: {error.strerror}") from None
    try:
        yield process
    finally:
        if process.poll():
            say(f"{log.stem} failed:\n{log.read_text()[-1500:]}")
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def from_any_folder(model: str) -> str:
    """A model's hub name, or its folder's whole path, since a child runs in another folder."""
    return str(Path(model).resolve()) if Path(model).exists() else model


def variant(plugin: Plugin, seed: int) -> Plugin:
    """Another tenant's plugin: the same parts, sizes and word lists, with tensors of its own."""
    generator = torch.Generator().manual_seed(seed)
    lexicon, module = plugin.lexicon, plugin.module
    if lexicon:
        lexicon = dataclasses.replace(lexicon, tokens=lexicon.tokens.clone(), weights=lexicon.weights.clone())
    if module:
        module = module.map(lambda part: part + 1e-3 * torch.randn(part.shape, generator=generator))
    return dataclasses.replace(plugin, lexicon=lexicon, module=module)


def describe(bench: Bench) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    processor = next(iter(re.findall(r"model name\s*: (.*)", cpuinfo)), "unknown processor")
    packages = {
        bench.peers: ("transformers", "onnxruntime", "openvino", "peft", "litserve"),
        bench.infinity: ("infinity_emb",),
    }
    versions = [f"torch {torch.__version__}"] + [
        f"{each.name} {each.version}"
        for environment, names in packages.items()
        if environment
        for name in names
        for each in distributions(name=name, path=list(map(str, environment.glob("lib/*/site-packages"))))
    ]
    module = bench.plugin.module
    shape = ""
    if module:
        shape = f" ({len(module.tokens)} tokens, {module.prefixes.shape[1]} prefixes, rank {module.rank})"
    return (
        f"`{bench.model('auto').name}`, where `auto` is {bench.model('auto').precision}. "
        f"Plugin: {', '.join(bench.plugin.parts)}{shape}. "
        f"{processor}, {torch.backends.cpu.get_cpu_capability()}, threads: {torch.get_num_threads()}, "
        f"{bench.clock} time{', tiny samples' * bench.quick}. {', '.join(versions)}."
    )


def has_bfloat16() -> bool:
    return gradient_precision("int8", torch.device("cpu")) == "bfloat16"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
