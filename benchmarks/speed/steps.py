"""A `fat` step on a plugin, beside a step of 5-step PGD on all weights."""

import itertools
import statistics
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from benchmarks.speed.bench import Bench, Row
from plugat.data import read_examples
from plugat.progress import OnProgress, Progress
from plugat.source import ModelSource
from plugat_trainer import Recipe, WeightsRecipe, finetune, train

ROWS = ("training",)


class _EnoughError(Exception):
    pass


def measure(bench: Bench, wanted: Collection[str]) -> Iterator[tuple[str, Row]]:
    model, batch = bench.model("auto"), bench.size(16, 2)
    examples = list(itertools.islice(read_examples(bench.data / "sst2/train.jsonl", model.task), 4000))
    sizes = [
        len(reading.windows[0]) for reading in model.first_windows([example.text for example in examples])
    ]
    # Texts of the mean length: every step is then the same work, and `transformers` has nothing to pad.
    mean = round(statistics.mean(sizes))
    examples = [example for example, size in zip(examples, sizes, strict=True) if size == mean]

    fat = Recipe(method="fat", batch_size=batch, epochs=100, repairs=(), attack_samples=0, holdout=2)
    pgd = WeightsRecipe(method="pgd", ascent_steps=5, batch_size=batch, epochs=100, holdout=2)
    source, out = ModelSource(bench.model_name, device="cpu", precision="auto"), bench.scratch / "tuned"
    ours, theirs = [], []
    for _ in range(bench.size(2, 1)):
        ours += _step_seconds(bench, lambda progress: train(model, examples, recipe=fat, progress=progress))
        theirs += _step_seconds(
            bench, lambda progress: finetune(source, examples, out, recipe=pgd, progress=progress)
        )
    a, b = statistics.median(ours), statistics.median(theirs)
    detail = f"{a:.2f} s and {b:.2f} s for {batch} texts of {mean} tokens, both in `auto`"
    yield (
        "training",
        Row("A `fat` step on a plugin, against 5-step PGD on all weights", b / a, "×", detail),
    )


def _step_seconds(bench: Bench, run: Callable[[OnProgress], object]) -> list[float]:
    """Of the steps after the first, which also prepares kernels."""
    ends: list[float] = []

    def progress(update: Progress) -> None:
        if update.stage == "training":
            ends.append(time.perf_counter() if bench.clock == "wall" else time.process_time())
            if len(ends) > bench.size(4, 1):
                raise _EnoughError

    with suppress(_EnoughError):
        run(progress)
    return [b - a for a, b in itertools.pairwise(ends)]
