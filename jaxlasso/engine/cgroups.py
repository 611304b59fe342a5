"""The limits that a container or a Slurm job sets on this process, through Linux's control groups.

A limit may sit on the process's own group or on any above it: Slurm puts it on the job, some levels over the task.
psutil sees only the host, and the memory limit of Dask and the core count of joblib see only the topmost group.
"""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")


def free_memory() -> float:
    """The bytes left under the tightest limit, or infinity. Cached files count as free, as the kernel drops them."""
    free = math.inf
    for group in _groups("memory"):
        limits = _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        if limits:
            used = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
            counts = dict(line.split() for line in _lines(group / "memory.stat"))
            # Version 1 counts the groups below in the entries named "total".
            files = (counts.get(f"total_{kind}", counts.get(kind, 0)) for kind in ("active_file", "inactive_file"))
            free = min(free, max(min(limits) - used + sum(map(int, files)), 0))
    return free


@cache
def cores() -> float:
    """The tightest quota of processor time, in cores, or infinity."""
    found = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min((numbers[0] / numbers[1] for numbers in found if len(numbers) == 2), default=math.inf)


@cache
def _groups(controller: str) -> tuple[Path, ...]:
    """The folders of this process's group and of those above it, in both versions. See cgroups(7) and proc(5)."""
    own = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    found: list[Path] = []
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        root, mounted_at, kind, options = mount[3], mount[4], system[0], system[2].split(",")
        # A container mounts only its own part of the tree, from `root` down.
        if kind in own and (kind == "cgroup2" or controller in options) and own[kind].is_relative_to(root):
            below = own[kind].relative_to(root)
            found += [mounted_at / level for level in (below, *below.parents)]
    return tuple(found)


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of these files that the group has. No limit, which is "max" or -1, is left out."""
    return [int(word) for name in names for line in _lines(group / name) for word in line.split() if word.isdigit()]


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:  # not Linux, or the other version of control groups
        return []
