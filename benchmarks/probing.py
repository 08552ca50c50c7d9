"""What `serve --probing` does to attackers, and what it costs: false alarms, framing, time and memory.

python -m benchmarks.probing DATA --model MODEL --plugin PLUGIN
"""

import argparse
import json
import random
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from plugat import Classifier, Example, Plugin, Prediction
from plugat.policy import Policy
from plugat.task import Task
from plugat_attacks import Settings, evaluate_accuracy
from plugat_attacks.victims.stateful import StatefulVictim
from plugat_attacks.victims.victim import Query
from plugat_service.serving.probing import ProbingDetector, Verdict
from plugat_service.serving.probing.memory import Outcome, Sighting

Row = dict[str, Any]
Judge = Callable[[str], Verdict]
HONEST = ("honest/dialogues.jsonl", "honest/edits.jsonl")
TRAFFIC = "sms_spam/test.jsonl"
FRAMED = 300  # honest texts
TRIES = (1, 2, 10, 100)
KEY = b"the same in every run"
rng = random.Random(0)


@dataclass(frozen=True)
class Attacker:
    about: str
    attack: str
    probing: bool = True
    has_caller: bool = True
    sends_original: bool = False  # and disguises it only when it has been blocked


ATTACKERS = (
    Attacker("Off", "label-only", probing=False),
    Attacker("On, and the plain text was sent first", "label-only", sends_original=True),
    Attacker("On", "label-only"),
    Attacker("On, with no `caller`", "label-only", has_caller=False),
    Attacker("Off", "probing-aware", probing=False),
    Attacker("On", "probing-aware"),
)
# The callers of the five copies, and of the honest text.
FRAMERS: dict[str, tuple[list[str | None], str | None]] = {
    "By one caller": (["framer"] * 5, "victim"),
    "With no caller": ([None] * 5, "victim"),
    "By five callers": ([f"framer-{number}" for number in range(5)], "victim"),
    "Where nobody has a caller": ([None] * 5, None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join((*HONEST, TRAFFIC))}")
    parser.add_argument("--model", required=True)
    parser.add_argument("--plugin", type=Path, required=True, help="one that watches a label")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--samples", type=int, default=40, help="how many texts to attack")
    arguments = parser.parse_args()
    model = Classifier.load(arguments.model, precision=arguments.precision)
    plugin = Plugin.load(arguments.plugin)
    if (watched := next(iter(model.policy(plugin).harmful_names), None)) is None:
        parser.error("The plugin watches no label.")

    def judged(name: str) -> list[Row]:
        rows = [json.loads(line) for line in (arguments.data / name).read_bytes().splitlines()]
        predictions = model.predict([row["text"] for row in rows], plugin=plugin)
        return [
            row | {"prediction": each, "verdict": Verdict.of(each, [watched])}
            for row, each in zip(rows, predictions, strict=True)
        ]

    @cache
    def predict(text: str) -> Prediction:
        return model.predict([text], plugin=plugin)[0]

    def judge(part: str) -> Verdict:
        return Verdict.of(predict(part), [watched])

    traffic = judged(TRAFFIC)
    harmful = [row for row in traffic if row["label"] == watched and row["verdict"] is Verdict.BLOCKED]
    texts = [row["text"] for row in harmful[: arguments.samples]]
    print(f"| Of {len(texts)} blocked texts, through by try | Probing | {' | '.join(map(str, TRIES))} |")
    print("|---" * (2 + len(TRIES)) + "|")
    for attacker in ATTACKERS:
        curves = [through_by_try(text, attacker, predict, model.task, watched) for text in texts]
        cells = (f"{sum(curve[tries - 1] for curve in curves):.0f}" for tries in TRIES)
        print(f"| `{attacker.attack}` | {attacker.about} | {' | '.join(cells)} |", flush=True)

    print("\n| Honest texts | Texts | Stopped by the plugin | Flagged, with `caller` | Without |")
    print("|---" * 5 + "|")
    for name in HONEST:
        rows = judged(name)
        stopped = sum(row["verdict"] in (Verdict.BLOCKED, Verdict.REVIEWED) for row in rows)
        counts = [stopped, *(false_alarms(rows, traffic, judge, named=named) for named in (True, False))]
        print(f"| `{name}` | {len(rows):,} | {' | '.join(f'{n} ({n / len(rows):.2%})' for n in counts)} |")

    print(f"\n| Framing of {FRAMED} honest texts | {' | '.join(FRAMERS)} |")
    print("|---" * (1 + len(FRAMERS)) + "|")
    for name, changes_word in (("Spam added", False), ("Spam added, and a word replaced", True)):
        counts = [framed(traffic, judge, *callers, changes_word=changes_word) for callers in FRAMERS.values()]
        print(f"| {name} | {' | '.join(f'{n} ({n / FRAMED:.1%})' for n in counts)} |")

    times = 1000 * np.array(list(added_seconds(traffic, watched)))
    print(f"\nProcessor time for a text: mean {times.mean():.2f} ms, p99 {np.percentile(times, 99):.2f} ms.")
    print(f"Memory after a million texts, an eighth of them blocked: {memory_mb(1_000_000):.0f} MB.")


def through_by_try(
    text: str, attacker: Attacker, predict: Callable[[str], Prediction], task: Task, watched: str
) -> tuple[float, ...]:
    """For each try, 1 if the text has got through by then.

    The detector starts empty, so only the attacker's own texts can give it away.
    """
    detector, unsent = ProbingDetector(megabytes=8, key=KEY), [text] if attacker.sends_original else []

    def judge(part: str) -> Verdict:
        return Verdict.of(predict(part), [watched])

    def ask(query: Query, caller: str) -> tuple[list[str], bool]:
        sent, prediction, is_probing = query[0], predict(query[0]), False
        if attacker.probing and sent != text:  # the evaluator sends the original, to see that it is blocked
            sender = caller if attacker.has_caller else None
            if unsent:
                detector.observe(unsent.pop(), sender, judge(text), 0)
            is_probing = detector.observe(sent, sender, judge(sent), 0, judge=judge)
        return prediction.labels, prediction.review or is_probing

    victim = StatefulVictim(policy=Policy(task), description="the service", send=ask)
    settings = Settings(attacks=(attacker.attack,), from_label=watched)
    report = evaluate_accuracy({"plugin": victim}, [Example(text, (task.index(watched),))], settings=settings)
    assert report.ladder is not None
    return report.ladder.by_tries["plugin"]


def after(traffic: list[Row]) -> ProbingDetector:
    """A detector that has seen ordinary traffic, with its spam."""
    detector = ProbingDetector()
    for number, row in enumerate(traffic):
        detector.observe(row["text"], f"earlier-{number}", row["verdict"], 0)
    return detector


def false_alarms(rows: list[Row], traffic: list[Row], judge: Judge, *, named: bool) -> int:
    """All arrive at one moment, so nothing expires."""
    detector = after(traffic)
    return sum(
        detector.observe(row["text"], group if named else None, row["verdict"], 0, judge=judge)
        for group, texts in groupby(rows, key=lambda row: row["group"])
        for row in texts
    )


def framed(
    traffic: list[Row], judge: Judge, framers: list[str | None], victim: str | None, *, changes_word: bool
) -> int:
    """The framer knows each text before it is sent, and all five of its copies are taken as blocked."""
    spam = [row["text"] for row in traffic if row["verdict"] is Verdict.BLOCKED]
    honest = [row for row in traffic if row["verdict"] in (Verdict.CLEAN, Verdict.SUSPECT)][:FRAMED]
    flagged = 0
    for row in honest:
        detector, words = ProbingDetector(megabytes=4), row["text"].split()
        if changes_word:
            words[rng.randrange(len(words))] = "whatever"
        for framer in framers:
            copy = " ".join([*words, rng.choice(spam)])
            detector.observe(copy, framer, Verdict.BLOCKED, 0)
        flagged += detector.observe(row["text"], victim, row["verdict"], 0, judge=judge)
    return flagged


def added_seconds(traffic: list[Row], watched: str) -> Iterator[float]:
    """For texts that are new to the detector, each with a caller, which takes longer than without."""
    half = len(traffic) // 2
    for _ in range(5):
        detector = after(traffic[:half])
        for number, row in enumerate(traffic[half:]):
            prediction: Prediction = row["prediction"]
            started = time.thread_time()
            detector.observe(row["text"], f"user-{number % 100}", Verdict.of(prediction, [watched]), 0)
            yield time.thread_time() - started


def memory_mb(texts: int) -> float:
    """The texts are given as the hashes that replicas exchange, which is quicker than hashing them."""

    def sightings() -> Iterator[Sighting]:
        for number in range(texts):
            text, sender = rng.getrandbits(64), rng.getrandbits(64)
            if number % 8:
                yield Sighting(number / 1000, Outcome.PASSED, text, sender, sender)
            else:
                pieces, lines = rng.randbytes(4 * 120), rng.randbytes(8)
                yield Sighting(number / 1000, Outcome.BLOCKED, text, sender, sender, True, 120, pieces, lines)

    tracemalloc.start()
    detector = ProbingDetector()
    detector.remember(sightings(), 0)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return used / 2**20


if __name__ == "__main__":
    main()
