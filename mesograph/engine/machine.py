"""The cores and memory that this process may use, inside a container, a systemd unit or a Slurm job too."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

lazy import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# `memory.low` and `memory.soft_limit_in_bytes` reserve memory, and limit nothing.
MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def cpu_count() -> int:
    """The least of the process's affinity and the quotas of its control groups, rounded up."""
    counts = [os.process_cpu_count() or 1]
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def memory_limit() -> int:
    """In bytes: the least of the machine's memory and the limits on the process and its control groups."""
    limits = [int(psutil.virtual_memory().total)]
    limits += [size for group in _groups("memory") for name in MEMORY_FILES for size in _numbers(group, name)]
    if sys.platform == "linux":  # where Slurm has no control groups, this is how it states the limit
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group and all above it, in cgroup v1 and v2: any may hold the limit."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """What these files hold, or nothing if they are absent or say "no limit", as `max` and -1 do."""
    words = " ".join(_read(group / name) for name in names).split()
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
