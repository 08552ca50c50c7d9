"""What our sentence encoder makes of texts that passed the Universal Sentence Encoder's check.

    python benchmarks/similarity_thresholds.py DATA

The published thresholds belong to that other encoder. `--similarity` takes its own from these percentiles.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from plugat_attacks.edits.similarity import SentenceEncoder

PERCENTILES = (1, 5, 25, 50, 75)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with wild/sst2_*.jsonl: text and original")
    folder, encoder = parser.parse_args().data, SentenceEncoder()
    print(f"{'cosine at percentile':28}", *(f"{p:5}" for p in PERCENTILES))
    for name in ("sst2_dev_textfooler", "sst2_test_textbugger"):
        rows = [json.loads(line) for line in (folder / "wild" / f"{name}.jsonl").read_bytes().splitlines()]
        before, after = (encoder.encode([row[column] for row in rows]) for column in ("original", "text"))
        cosines = np.percentile((before * after).sum(axis=1), PERCENTILES)
        print(f"{f'{name} ({len(rows)})':28}", *(f"{cosine:5.2f}" for cosine in cosines))


if __name__ == "__main__":
    main()
