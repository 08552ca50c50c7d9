"""Speed of each precision on one thread, and how far it moves the answers from float32's.

python benchmarks/precision.py DATA
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from plugat import Classifier
from plugat.data import read_examples

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with sst2/dev.jsonl")
    parser.add_argument("--precision", nargs="*", default=["bfloat16", "int8"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| Precision | Texts a second | Accuracy | Same label as float32 | Largest change with the batch |")
    reference = None
    for precision in ("float32", *arguments.precision):
        model = Classifier.load(MODEL, device="cpu", precision=precision)
        examples = list(read_examples(arguments.data / "sst2/dev.jsonl", model.task))
        texts = [example.text for example in examples]
        started = time.process_time()
        logits = model.logits(texts)
        rate = len(texts) / (time.process_time() - started)
        labels = logits.argmax(axis=1)
        reference = labels if reference is None else reference
        accuracy = np.mean([e.labels == (label,) for e, label in zip(examples, labels, strict=True)])
        moved = np.abs(np.concatenate([model.logits([text]) for text in texts[:100]]) - logits[:100]).max()
        same = (labels == reference).mean()
        print(f"| {precision} | {rate:.0f} | {accuracy:.1%} | {same:.1%} | {moved:.0e} |")


if __name__ == "__main__":
    main()
