"""Whether watching a label defeats padding, and what it costs in false alarms on long honest texts.

    python benchmarks/padding.py MODEL DATA/sms_spam/test.jsonl spam

The long honest texts are 40 rows without that label, joined.
"""

import argparse
from pathlib import Path
from random import Random

from plugat import Classifier, Example, Plugin
from plugat.data import read_examples
from plugat.manifest import Manifest
from plugat_attacks import Settings, evaluate_accuracy
from plugat_attacks.report.terminal import rate
from plugat_attacks.victims.served import served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("label")
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    model = Classifier.load(arguments.model, precision=arguments.precision)
    index = model.task.index(arguments.label)
    label = model.labels[index]

    victims = {
        "mean of windows": served(model),
        "watch": served(model, watch=label),
    }
    for size in (128, 64):
        plugin = Plugin(Manifest(model.base, model.labels, watch=label, window_tokens=size))
        victims[f"watch, {size}-token windows"] = served(model, plugin)

    examples, rng = list(read_examples(arguments.data, model.task)), Random(0)
    honest = [example for example in examples if index not in example.labels]
    joined = [
        Example(" ".join(example.text for example in rng.sample(honest, 40)), honest[0].labels)
        for _ in range(arguments.samples)
    ]
    settings = Settings(attacks=("padding",), from_label=label, samples=arguments.samples)
    padded = evaluate_accuracy(victims, examples, settings=settings)
    long = evaluate_accuracy(victims, joined, settings=Settings(attacks=()))

    print(f"{'':26}{'caught':>16}{'caught, padded':>16}{'false alarms':>16}{'on long texts':>16}")
    for name, victim in padded.victims.items():
        rates = (victim.tests["unattacked"].accuracy, victim.tests["padding"].accuracy)
        cells = [*map(rate, rates), rate(victim.detection[label].false_alarms)]
        print(f"{name:26}", *(f"{cell:>15}" for cell in cells), f"{100 - 100 * long.accuracy(name):15.1f}")


if __name__ == "__main__":
    main()
