"""Measure every speed figure, and print the table.

python -m benchmarks.speed DATA --plugin PLUGIN --peers VENV --infinity VENV --out FOLDER
"""

import argparse
import signal
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path

import torch

from benchmarks.speed import agreement, library, serving, steps, tenants
from benchmarks.speed.bench import Bench, describe, from_any_folder, say
from benchmarks.speed.results import Results, line
from plugat.cpus import available_cpus

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SECTIONS = (library, serving, tenants, steps, agreement)
ROWS = tuple(name for section in SECTIONS for name in section.ROWS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, help="a folder with sst2/{train,dev,test}.jsonl and imdb/test.jsonl")
    add("--plugin", type=Path, required=True, help="one with a guard, a lexicon, a module and a review rule")
    add("--out", type=Path, required=True, help="gets speed.json, speed.md and speed.svg, row by row")
    add("--peers", type=Path, help="the environment of requirements-peers.txt")
    add("--infinity", type=Path, help="the environment of requirements-infinity.txt")
    add("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--page", type=Path, help="benchmarks/speed.md, to put the table and the plot there")
    add("--model", default=MODEL)
    add("--threads", type=int, default=available_cpus())
    add("--rounds", type=int, default=5)
    add("--clock", choices=["wall", "cpu"], default="wall", help="cpu: for one thread on a busy machine")
    add("--quick", action="store_true", help="tiny samples, to see that it runs")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children end too

    failed, started = False, time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            data=arguments.data,
            model_name=from_any_folder(arguments.model),
            plugin_file=arguments.plugin,
            peers=arguments.peers and arguments.peers.absolute(),
            infinity=arguments.infinity and arguments.infinity.absolute(),
            scratch=Path(scratch),
            rounds=1 if arguments.quick else arguments.rounds,
            quick=arguments.quick,
            clock=arguments.clock,
        )
        results = Results(arguments.out, describe(bench), ROWS)
        for section in SECTIONS:
            if not (wanted := [name for name in section.ROWS if name in arguments.only]):
                continue
            try:
                with closing(section.measure(bench, wanted)) as rows:
                    for name, row in rows:
                        results.add(name, row)
                        say(f"{time.monotonic() - started:4.0f} s {line(row)}")
                        failed |= row.value is None
            except Exception:
                failed = True
                say(f"Could not measure {', '.join(wanted)}:\n{traceback.format_exc()}")
            except KeyboardInterrupt:
                failed = True
                break
    print(results.markdown())
    if arguments.page:
        results.fill(arguments.page)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
