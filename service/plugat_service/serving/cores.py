"""Core sharing: the threads that read texts and run batches."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

Step = Callable[[], None]


class Cores:
    """A lone batch gets all of a CPU's cores. Batches that overlap get one core each.

    `count` batches keep the device busy. Up to `extra` more can run beside them, and the operating system
    then shares out the cores. On a GPU, or a CPU with many cores, a batch is quick, and they run in turn.
    """

    def __init__(self, device: "torch.device", *, extra: int) -> None:
        import torch

        from plugat import threads

        self.count = threads.worker_count(device)
        self._all_cores = ThreadPoolExecutor(1, "model")
        overlap = device.type == "cpu" and torch.get_num_threads() <= threads.MAX_WORKERS
        self._one_core = threads.pool(self.count + extra) if overlap else self._all_cores

    def start(self, step: Step, *, alone: bool) -> None:
        (self._all_cores if alone else self._one_core).submit(step)

    def close(self) -> None:
        self._all_cores.shutdown()


class ReadingThread:
    """A thread for the guard and the tokenizer.

    A guard cannot be interrupted, and can take seconds on a hostile text. Unlike an executor's threads,
    this one does not keep the process from exiting meanwhile.
    """

    def __init__(self) -> None:
        self._steps: SimpleQueue[Step | None] = SimpleQueue()
        threading.Thread(target=self._run, name="reader", daemon=True).start()

    def start(self, step: Step) -> None:
        self._steps.put(step)

    def close(self) -> None:
        self._steps.put(None)

    def _run(self) -> None:
        while step := self._steps.get():
            step()
