"""Reading an uploaded file in another process, within limits of time and memory.

A small file can be made to need hours or gigabytes. In the server's own process, reading it would hold up
predictions and could not be stopped.
"""

import math
import os
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from anyio import BrokenWorkerProcess, CapacityLimiter, to_process

from plugat_service.config import MB, Config
from plugat_service.errors import TooLargeError

Result = TypeVar("Result")

READERS = 4  # processes at a time
_BYTES_FOR_EACH_LIMIT = 10 * MB  # --read-s is the time for each this many bytes
_GRACE_S = 2  # after this much more, the kernel ends a process that is stuck where Python cannot stop it


class _OutOfTime(BaseException):
    """Not an Exception, which a reader might catch."""


class FileReaders:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._turns = CapacityLimiter(READERS)

    async def run_in_subprocess(self, function: Callable[..., Result], path: Path, *more: Any) -> Result:
        """Returns `function(path, *more)`. Cancelling this call kills the process."""
        limits, nice = self._config.limits, os.nice(0) + self._config.worker.job_nice
        seconds = limits.read_s * max(1, path.stat().st_size / _BYTES_FOR_EACH_LIMIT)
        time_limit = f"{seconds:,.3g} seconds of processor time (--read-s)"
        memory_limit = f"{limits.max_read_mb:,} MB of memory (--max-read-mb)"
        call = partial(_limited, os.getpid(), nice, seconds, limits.max_read_mb * MB, function, path, *more)
        try:
            return await to_process.run_sync(call, cancellable=True, limiter=self._turns)
        except _OutOfTime:
            limit = time_limit
        except MemoryError:
            limit = memory_limit
        except BrokenWorkerProcess:
            limit = f"{memory_limit} or {time_limit}"
        raise TooLargeError(f"Reading the file takes more than {limit}. Save it as CSV, or split it.")


def _limited(
    server: int, nice: int, seconds: float, max_bytes: int, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Runs in the other process, which is used again for later files."""
    _set_up(server, nice, max_bytes)
    _set_limit(resource.RLIMIT_CPU, math.ceil(time.process_time() + seconds + _GRACE_S))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(*arguments)
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, MemoryError):  # a reader may report it as a damaged file
            cause = cause.__cause__ or cause.__context__
        raise MemoryError if cause else error from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@cache
def _set_up(server: int, nice: int, max_bytes: int) -> None:
    def exit_with_server() -> NoReturn:
        while os.getppid() == server:
            time.sleep(0.5)
        os._exit(1)

    def out_of_time(*_: object) -> NoReturn:
        raise _OutOfTime

    os.nice(max(nice - os.nice(0), 0))
    threading.Thread(target=exit_with_server, daemon=True).start()
    signal.signal(signal.SIGPROF, out_of_time)
    # pyarrow's own allocator takes a gigabyte of addresses at once, which would count against the limit.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_DATA, _data_bytes() + max_bytes)


def _set_limit(kind: int, limit: int) -> None:
    with suppress(ValueError, OSError):  # a lower limit is already in force
        resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


def _data_bytes() -> int:
    """What this process already has of the memory that RLIMIT_DATA counts. Only Linux tells."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    return 0
