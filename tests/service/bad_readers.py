"""Readers of files that misbehave. They run in other processes, so this module imports nothing heavy."""

import itertools
import os
import time
from contextlib import suppress


def priority(path):
    return os.nice(0)


def endless(path):
    while True:
        with suppress(Exception):
            sum(range(1000))


def stuck(path):
    sum(itertools.repeat(0))  # a loop in C, which lets no signal handler and no thread run


def greedy(path):
    try:
        return len(bytearray(200 * 2**20))
    except Exception as error:
        raise ValueError("The file is damaged.") from error


def idle(path, *_):
    path.with_name(f"{os.getpid()}.pid").touch()
    time.sleep(3600)
