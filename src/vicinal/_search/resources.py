"""The cores and the memory that this process may use.

On Linux, a container or a scheduler such as Slurm sets its limits on the process's control group,
or on any group above it. The smallest one applies.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from joblib import cpu_count

_PROCESS = Path("/proc/self")


@cache
def core_count() -> int:
    """The cores that the process's affinity and its CPU quota allow."""
    limits = [cpu_count()]
    for group in _control_groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


@cache
def memory_limit() -> float:
    """The bytes that the machine or the process's control group has; infinite where unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of the process's control group and of those above it, in cgroup v1 and v2."""
    groups = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _text(_PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        top, mount_point, file_system = fields[3], fields[4], fields[-3]
        if file_system in groups:
            # A container mounts only the part of the hierarchy from its own group down.
            own = groups[file_system]
            below = own.relative_to(top) if own.is_relative_to(top) else PurePosixPath()
            yield from (Path(mount_point, folder) for folder in (below, *below.parents))


def _numbers(path: Path) -> list[int]:
    """The positive numbers in a file. Where there is no limit, it says "max" or -1."""
    return [int(word) for word in _text(path).split() if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=core_count.cache_clear)
