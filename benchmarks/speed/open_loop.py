"""The scheduler's latency when requests arrive at random, however slow its answers are.

python -m benchmarks.speed.open_loop MODEL PLUGIN TRAFFIC

Run it on a quiet machine. It drives the scheduler itself, so HTTP's cost is not counted.
"""

import argparse
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.speed.exit_attacks import texts_in
from plugat import Classifier, Plugin
from plugat.defense import Decision
from plugat_service.metrics import Metrics
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.scheduler import Scheduler

CLIENTS, LOADS = 32, (0.5, 0.9)


def closed_loop(scheduler: Scheduler, plugin: Plugin | None, texts: list[str], *, clients: int) -> float:
    """Texts a second, from clients that each ask again as soon as they are answered."""
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda text: scheduler.submit(Inputs([text]), plugin).result(), texts))
    return len(texts) / (time.perf_counter() - started)


def open_loop(scheduler: Scheduler, plugin: Plugin | None, texts: list[str], *, rate: float) -> list[float]:
    """Each text's seconds, from when it was due. So a sender that falls behind hides no waiting."""
    rng, due, answered = Random(0), time.perf_counter(), threading.Semaphore(0)
    seconds: list[float] = []

    def note(due: float, _: Future[list[Decision]]) -> None:
        seconds.append(time.perf_counter() - due)
        answered.release()

    for text in texts:
        due += rng.expovariate(rate)
        time.sleep(max(0, due - time.perf_counter()))
        scheduler.submit(Inputs([text]), plugin).add_done_callback(partial(note, due))
    for _ in texts:
        answered.acquire()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("plugin", type=Path)
    parser.add_argument("traffic", type=Path, help="a JSON Lines file")
    parser.add_argument("--texts", type=int, default=1000, help="at each load")
    arguments = parser.parse_args()
    model, plugin = Classifier.load(arguments.model, precision="auto"), Plugin.load(arguments.plugin)
    texts = texts_in(arguments.traffic)[: arguments.texts]
    model.predict(texts, plugin=plugin)  # so that every pass finds the guard's caches equally warm
    scheduler = Scheduler(model, Metrics(), max_batch_tokens=1024, max_queue_tokens=2**24)
    try:
        capacity = closed_loop(scheduler, plugin, texts, clients=CLIENTS)
        print(f"Capacity with {CLIENTS} clients: {capacity:.0f} texts a second")
        for load in LOADS:
            p50, p99 = 1000 * np.percentile(
                open_loop(scheduler, plugin, texts, rate=load * capacity), [50, 99]
            )
            print(f"At {load:.0%} of that: p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    finally:
        scheduler.close()


if __name__ == "__main__":
    main()
