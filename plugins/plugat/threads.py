"""Running several batches at once, each on one core.

By default torch splits every operator over its threads, and they all wait for the slowest. When each core
has a whole batch, none waits for another or for Python. A core that is busy elsewhere delays only its batch.
"""

import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 8  # each needs the GIL between operators
# The fewest tokens worth a worker. Below it, reading the weights is most of the work, so cores share it.
MIN_TOKENS = 48


def worker_count(device: torch.device) -> int:
    """How many batches can run at once. With 1, the splitting is left to torch."""
    threads = torch.get_num_threads()
    return threads if device.type == "cpu" and threads <= MAX_WORKERS else 1


def side_by_side(function: Callable[[T], R], items: Sequence[T], *, workers: int) -> list[R]:
    """function(item) for each item. They are started in order."""
    return list(map(function, items) if workers == 1 else _start(function, items, workers))


def on_one_core(function: Callable[[], R]) -> R:
    """function(), on one thread as in a worker. The last bit of MKL's products depends on the threads."""
    if worker_count(torch.device("cpu")) == 1:
        return function()
    return next(_start(operator.call, [function], 1))


def _start(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    try:
        return pool(workers).map(function, items)  # the function's own errors come later, with its results
    except RuntimeError:  # pools close when the main thread ends, though other threads may go on
        return map(function, items)


def pool(workers: int) -> ThreadPoolExecutor:
    """Threads in which torch keeps to one core. The process shares them, so never shut them down."""
    return _pool(workers, os.getpid())  # a forked process has none of its parent's threads


@functools.cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    threads = torch.get_num_threads()
    executor, all_started = ThreadPoolExecutor(workers, "batch"), threading.Barrier(workers)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread's first call sets its count, and would undo the next line
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # GELU gives many tiny numbers, which are slow. Set per thread.
        all_started.wait()

    list(executor.map(keep_to_one_core, range(workers)))
    torch.set_num_threads(threads)  # the last count that was set is the one that new threads start with
    return executor
