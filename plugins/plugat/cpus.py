"""How many threads are worth starting."""

import os
from pathlib import Path


def available_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, within its container's CPU limit.

    torch sizes its pool by the host's cores, and a container that is allowed two of 64 is then throttled.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdigit():  # "max" and "-1" mean no limit
            return max(1, min(cores, int(quota) // int(period)))
    return cores
