"""What Parquet files and workbooks share. Both are packed, so a small file can stand for a huge one."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from plugat.errors import DataError, PlugatError

MAX_EXPANSION = 200  # real texts pack about 4 to 1, and those made from templates about 50 to 1

# What a file of any size may expand to, beyond its ratio.
FREE_UNPACKED_BYTES = 32 * 2**20  # decompressed, which may all be in memory at once
FREE_ROW_BYTES = 256 * 2**20  # as rows, with each repeated value written out. Rows are streamed.


class Allowance:
    """How much of something a file may expand to: `free`, and `ratio` more for each byte of its size."""

    def __init__(self, file: BinaryIO, free: int, ratio: int = MAX_EXPANSION) -> None:
        position = file.tell()
        self._left = free + ratio * file.seek(0, io.SEEK_END)
        file.seek(position)

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise DataError(
                "It unpacks to far more than a file of its size should. If it is sound, save it as CSV UTF-8."
            )


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turn a library's errors into ours. Its own are of many unrelated types, and may quote the cells."""
    try:
        yield
    except (PlugatError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error.__cause__, DataError):  # openpyxl wraps what is raised while it loads
            raise error.__cause__ from None
        raise DataError(f"It is damaged, or is not {kind} ({type(error).__name__}).") from None
