"""Time and peak memory of the commands as a text, and a file, grow tenfold.

python benchmarks/scaling.py DATA texts --model MODEL
python benchmarks/scaling.py DATA rows --model MODEL
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import plugat


def measure(*arguments: object) -> str:
    """Run a command on one thread. Returns table cells: processor seconds, and peak megabytes."""
    command = [sys.executable, "-m", "plugat_cli", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f}"


def seconds_for(model_name: str, plugin_file: str | None, texts: list[str]) -> list[tuple[int, float]]:
    """Each text's windows and processor seconds, on one thread and with the model already loaded."""
    import torch  # not earlier, since a child's peak memory starts from its parent's

    torch.set_num_threads(1)
    model = plugat.Classifier.load(model_name, device="cpu")
    plugin = plugat.Plugin.load(plugin_file) if plugin_file else None
    model.predict([texts[-1][-3000:]], plugin=plugin)  # the first windows also compile kernels
    results = []
    for text in texts:
        start = time.process_time()
        [answer] = model.predict([text], plugin=plugin)
        results.append((answer.windows, time.process_time() - start))
    return results


def write(path: Path, texts: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with imdb/test.jsonl")
    parser.add_argument("what", choices=["texts", "rows"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--plugin", help="for texts")
    arguments = parser.parse_args()
    with (arguments.data / "imdb/test.jsonl").open() as lines:
        prose = " ".join(json.loads(line)["text"] for line in lines)
    model = ["--model", arguments.model]

    with tempfile.TemporaryDirectory() as name:
        data, out = Path(name, "data.jsonl"), Path(name, "plugin.safetensors")
        if arguments.what == "texts":
            print("| Characters | Command: seconds | Peak MB | Windows | Loaded model: seconds |")
            plugin = ["--plugin", arguments.plugin] if arguments.plugin else []
            texts = [prose[:size] for size in (10, 10_000, 100_000)]
            commands = [measure("predict", *model, *plugin, "--data", write(data, [t])) for t in texts]
            loaded = seconds_for(arguments.model, arguments.plugin, texts)
            for text, command, (windows, seconds) in zip(texts, commands, loaded, strict=True):
                print(f"| {len(text):,} | {command} | {windows} | {seconds:.2f} |")
            return
        print("| Rows | Train: seconds | MB | Predict: seconds | MB |")
        words = prose.split()
        for size in (100_000, 1_000_000):
            starts = zip(range(size), itertools.cycle(range(len(words))))
            write(data, (f"{' '.join(words[start : start + 4])} {row}" for row, start in starts))
            trained = measure(
                "train", *model, "--data", data, "--out", out, "--minutes", 0.1, "--max-clean-drop", 100
            )
            print(f"| {size:,} | {trained} | {measure('predict', *model, '--data', data)} |", flush=True)


if __name__ == "__main__":
    main()
