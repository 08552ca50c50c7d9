"""Run as a script, this is a job's real process, except that a guard's tables are built once for all jobs.

Building them takes about ten seconds, which is longer than the rest of a job on a tiny model.
"""

import os
import sys
from pathlib import Path

from plugat.guard.building import tables
from plugat.guard.guard import VERSION
from plugat.guard.tables import shared_tables
from plugat_service.jobs import process

build = tables.standard_tables


def build_or_read(languages):
    path = Path(sys.argv[1], f"tables-{'-'.join(languages)}")
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(build(languages).blob)
        partial.replace(path)
    return shared_tables(path.read_bytes(), VERSION)


if __name__ == "__main__":
    tables.standard_tables = build_or_read
    process.main()
