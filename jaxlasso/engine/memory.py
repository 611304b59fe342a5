"""The memory budget."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
import psutil

from jaxlasso.core.errors import TooLargeError
from jaxlasso.engine import cgroups
from jaxlasso.engine.devices import local_devices
from jaxlasso.engine.settings import current

_ALWAYS_FREE = 2**26  # a job this small is not worth asking the system about
_share = ContextVar("jaxlasso_memory_share", default=math.inf)


def free_on_host() -> int:
    """The bytes that the machine has free, within any limit of a container, a Slurm job or a worker's share."""
    return int(min(psutil.virtual_memory().available, cgroups.free_memory(), _share.get()))


@contextmanager
def host_share(size: float) -> Iterator[None]:
    """Inside the block, at most `size` bytes of the host count as free. Other workers count on the rest."""
    token = _share.set(size)
    try:
        yield
    finally:
        _share.reset(token)


def budget(platform: str = "cpu") -> int:
    """The bytes that one job may use on the host, or on each device."""
    if (chosen := current().memory) is not None:
        return chosen
    if platform == "cpu":
        return free_on_host() // 2
    stats = [device.memory_stats() for device in local_devices(platform)]
    return min(int(s["bytes_limit"] - s["bytes_in_use"]) for s in stats) // 2


def require(size: int, what: str, platform: str = "cpu") -> None:
    """Refuse a job whose `size` in bytes is past the budget."""
    if size <= (current().memory or _ALWAYS_FREE):
        return
    if size > (limit := budget(platform)):
        raise TooLargeError(
            f"{what} needs {_readable(size)}, and the memory budget is {_readable(limit)}. "
            "Use fewer rows, columns, folds, points or workers, or raise it with settings(memory=...) or "
            "jaxlasso --memory."
        )


def lanes_that_fit(lanes: int, lane_bytes: int, shared_bytes: int = 0, platform: str = "cpu") -> int:
    """How many of `lanes` can be in memory at once: at least one, or the job is refused."""
    if shared_bytes + lanes * lane_bytes <= (current().memory or _ALWAYS_FREE):
        return lanes
    require(shared_bytes + lane_bytes, "A single fit", platform)
    return max(1, min(lanes, (budget(platform) - shared_bytes) // lane_bytes))


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing every launch's scratch memory back to the system, only to fault it in again.

    Freeing one large block raises the size up to which it reuses memory. The block is never touched.
    """
    np.empty(30 * 2**20, np.uint8)


def _readable(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.2f} MiB"
