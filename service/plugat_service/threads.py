"""Thread counts and background loops."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plugat.cpus import available_cpus
from plugat_service.logs import log


def limit_threads(threads: int | None) -> None:
    """Call this before torch is imported. Otherwise it and the tokenizer start a thread for each of the
    host's cores, even in a container. The limit is set in the environment, so jobs' processes inherit it.
    """
    count = str(threads or os.environ.get("OMP_NUM_THREADS") or available_cpus())
    os.environ["OMP_NUM_THREADS"] = count
    for variable in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
        os.environ.setdefault(variable, count)


@contextmanager
def without_helpers() -> Iterator[None]:
    """Keep torch from starting OpenMP worker threads for this thread. They would last as long as it does.

    Once a process has more of them than cores, GNU OpenMP puts them to sleep between operators. Waking
    them makes a lone request take half as long again. So only the thread that runs lone batches has any.
    """
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def repeating(
    step: Callable[[], object], *, every_s: float, stop: threading.Event | None = None
) -> Iterator[None]:
    """Call `step` in a thread until the block ends. If it fails, log that once, and go on calling."""
    stopped = stop or threading.Event()

    def loop() -> None:
        failing = False
        while not stopped.is_set():
            try:
                step()
                failing = False
            except Exception as error:
                if not failing:
                    log("background step failed", level=logging.ERROR, error=error, step=step.__qualname__)
                failing = True
            stopped.wait(every_s)

    thread = threading.Thread(target=loop, name=step.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(timeout=5)  # a hung mount or Redis must not hold up the exit
