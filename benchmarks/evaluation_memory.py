"""Peak memory of `plugat evaluate` on a small file and on a million rows.

python benchmarks/evaluation_memory.py MODEL DATA/sst2/train.jsonl
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, help="JSON Lines, repeated to the number of rows")
    arguments = parser.parse_args()
    lines = [line + b"\n" for line in arguments.data.read_bytes().splitlines()]
    for rows in (1_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.jsonl"
            with path.open("wb") as file:
                file.writelines(itertools.islice(itertools.cycle(lines), rows))
            command = [sys.executable, "-m", "plugat_cli", "evaluate", "--model", arguments.model]
            options = ["--data", str(path), "--out", folder, "--attack", "deepwordbug", "--samples", "10"]
            process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("plugat evaluate failed")
            print(f"{rows:>9,} rows: peak {usage.ru_maxrss / 1024:.0f} MB, {usage.ru_utime:.0f} CPU seconds")


if __name__ == "__main__":
    main()
