"""When the C library gives freed memory back to the system. With any but glibc, these do nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # glibc's names for its settings, in malloc.h
_HEAP_BYTES = 64 * 2**20  # the size of one of a thread's heaps


def keep_freed_memory() -> None:
    """Have each thread keep up to 64 MB for its next batch.

    Otherwise each layer's activations go back to the system, and getting them again can cost a tenth.
    """
    if glibc := _glibc():
        glibc.mallopt(_MMAP_THRESHOLD, _HEAP_BYTES // 2)  # its largest value
        glibc.mallopt(_TRIM_THRESHOLD, _HEAP_BYTES)
        glibc.mallopt(_TOP_PAD, _HEAP_BYTES)  # or a heap is unmapped whenever it is empty


def return_freed_memory() -> None:
    """By itself, glibc keeps the gaps that large objects leave between longer-lived ones."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
