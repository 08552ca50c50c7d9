"""How long a caller waits through each interface, as a multiple of the library's time for the same texts.

python -m benchmarks.speed.interfaces MODEL PLUGIN TRAFFIC.jsonl
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.speed.bench import Bench, describe, from_any_folder
from benchmarks.speed.race import Contender, timed
from benchmarks.speed.servers import Connection, Server
from benchmarks.speed.serving import serve

Body = Callable[[list[str]], dict[str, Any]]

NAME = "timed"
ROUNDS = 5
# For each size of input: its number of texts, and the number of comments that are joined into each text.
SIZES = {"One comment": (1, 1), "A page": (1, 20), "32 comments": (32, 1)}
LONGEST_COMMENT = 600  # characters, so that the console can explain any


def chat(texts: list[str]) -> dict[str, Any]:
    messages = [{"role": "user", "content": text} for text in texts]
    return {"input_type": "request", "texts": texts, "structured_messages": messages}


def comment(texts: list[str]) -> dict[str, Any]:
    return {"comment": {"text": texts[0]}, "requestedAttributes": {"TOXICITY": {}}}


# Each route's path and body, and the sizes that it takes.
ROUTES: dict[str, tuple[str, Body, int]] = {
    "`/predict`": ("/predict", lambda texts: {"texts": texts}, 3),
    "OpenAI": ("/v1/moderations", lambda texts: {"input": texts}, 3),
    "LiteLLM": ("/beta/litellm_basic_guardrail_api", chat, 3),
    "TEI": (f"/tei/{NAME}/predict", lambda texts: {"inputs": [[text] for text in texts]}, 3),
    "Hugging Face": (f"/hf/{NAME}", lambda texts: {"inputs": texts}, 3),
    "Perspective": ("/v1alpha1/comments:analyze", comment, 2),
    "The console's answer": ("/explain", lambda texts: {"text": texts[0], "weigh": False}, 1),
    "The console's word weights": ("/explain", lambda texts: {"text": texts[0]}, 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("plugin", type=Path, help="a filter's")
    parser.add_argument("traffic", type=Path, help="at least 2,500 comments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        bench = Bench(
            data=arguments.traffic.parent,
            model_name=from_any_folder(arguments.model),
            plugin_file=arguments.plugin,
            peers=None,
            infinity=None,
            scratch=Path(scratch),
            rounds=ROUNDS,
            quick=False,
            clock="wall",
        )
        texts = [row["text"] for row in bench.rows(arguments.traffic.name)]
        texts = [text for text in texts if len(text) <= LONGEST_COMMENT]
        server = serve(bench, stack, bench.plugin, NAME)
        print(f"{describe(bench)}\n\n| | {' | '.join(SIZES)} |\n|---|{'---|' * len(SIZES)}")
        for row in table(bench, server, iter(Random(0).sample(texts, len(texts)))):
            print(row, flush=True)


def table(bench: Bench, server: Server, comments: Iterator[str]) -> Iterator[str]:
    """No text is used twice, so nothing is answered from a cache."""
    model = bench.model("auto")
    library = timed(lambda texts: model.predict(texts, plugin=bench.plugin))
    server.wait_until_ready()
    key = (bench.scratch / NAME / "admin-key").read_text().strip()
    warm_up = list(islice(comments, 200))
    library(warm_up)
    server.ask(warm_up, clients=8)

    def cell(contender: Contender, count: int, joined: int) -> str:
        pairs = []
        for _ in range(ROUNDS):
            texts = ["\n\n".join(islice(comments, joined)) for _ in range(count)]
            pairs.append([after_a_rest(each, texts) for each in (contender, library)])
        milliseconds = 1000 * statistics.median(theirs for theirs, _ in pairs)
        return f"{statistics.median(theirs / ours for theirs, ours in pairs):.2f}× ({milliseconds:,.0f} ms)"

    for name, (path, body, sizes) in ROUTES.items():
        cells = [cell(partial(post, server, key, path, body), *size) for size in list(SIZES.values())[:sizes]]
        yield f"| {name} | {' | '.join(cells + [''] * (len(SIZES) - sizes))} |"

    many = list(islice(comments, 500))
    start, whole = command(bench, many[:1]), command(bench, many)
    yield (
        f"\n`plugat predict` takes {start:.1f} s for one comment. "
        f"For {len(many)} it then takes {(whole - start) / library(many):.2f}× the library's time."
    )


def after_a_rest(contender: Contender, texts: list[str]) -> float:
    time.sleep(0.15)  # the last one's threads spin for a while before they sleep
    return contender(texts)


def post(server: Server, key: str, path: str, body: Body, texts: list[str]) -> float:
    async def ask() -> float:
        with await Connection.to(server.port) as connection:
            seconds, _ = await connection.post(path, body(texts), key=key)
            return seconds

    return asyncio.run(ask())


def command(bench: Bench, texts: list[str]) -> float:
    file = bench.scratch / "texts.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    options = [
        "--model",
        bench.model_name,
        "--precision",
        "auto",
        "--plugin",
        bench.plugin_file,
        "--data",
        file,
    ]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "plugat_cli", "predict", *options], capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
