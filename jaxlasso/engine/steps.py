"""Small array programs, which are written once and run where their data is.

On a CPU they run in NumPy, as they stand: compiling one would take longer than all of its calls. On a device they are
compiled, so that the table and the lanes' state stay there.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

import jax
import numpy as np

from jaxlasso.core.errors import TooLargeError
from jaxlasso.engine import memory
from jaxlasso.engine.devices import local_devices, numerics
from jaxlasso.engine.launch import WORTH_BLAS_THREADS, is_out_of_memory
from jaxlasso.engine.progress import track
from jaxlasso.engine.settings import current
from jaxlasso.engine.threads import in_turns, one_blas_thread, thread_count

R = TypeVar("R")
_HOST_BATCH_BYTES = 2**25  # a batch's arrays then stay in the shared cache, and glibc reuses their memory
# On a device. Up to 256 lanes a kernel's time is mostly its launch; past 2,048 a larger batch saves nothing.
_LANE_COUNTS = (64, 256, 512, 1024, 1536, 2048)
MOST_LANES = _LANE_COUNTS[-1]
_WORTH_THREADS = 2**23  # bytes in all lanes; less work is mostly Python, which threads do not share


def is_compiled(platform: str) -> bool:
    return platform != "cpu"


@dataclass(frozen=True)
class Steps:
    platform: str

    @property
    def are_compiled(self) -> bool:
        """If so, each shape costs a compile, and no shape may depend on what the data does."""
        return is_compiled(self.platform)

    def __call__(self, function: Callable[..., R]) -> Callable[..., R]:
        """`function`, whose positional arguments are arrays and whose keywords are hashable settings."""
        return partial(_on_device, self.platform, function) if self.are_compiled else partial(_on_host, function)

    def place(self, tree: R) -> R:
        """These arrays, where the steps run."""
        if not self.are_compiled:
            return tree
        with numerics(self.platform):
            placed: R = jax.device_put(tree)
            return placed

    def fetch(self, tree: R) -> R:
        """These arrays, on the host."""
        fetched: R = jax.device_get(tree) if self.are_compiled else tree
        return fetched

    def take(self, tree: R, lanes: np.ndarray | slice) -> R:
        """These lanes of every array."""
        if not self.are_compiled:
            return take_lanes(tree, lanes)
        count = len(jax.tree.leaves(tree)[0])
        index = np.arange(count)[lanes]
        return tree if np.array_equal(index, np.arange(count)) else self(take_lanes)(tree, index)

    def lane_count(self, count: int) -> int:
        """How many lanes a batch of `count` is padded to."""
        if not self.are_compiled:
            return count
        return next((size for size in _LANE_COUNTS if size >= count), count)

    def in_batches(self, work: Callable[[slice], Iterator[float]], count: int, lane_bytes: int) -> None:
        """Do `work` on all lanes: on a device as many at once as fit, and on the host a few at a time on each core.

        It yields after each round how far its lanes have come, in whole lanes, and batches take their rounds in turns.
        A batch that runs out of memory is done again in halves, so `work` must be safe to repeat.
        """
        room = memory.lanes_that_fit(count, lane_bytes, platform=self.platform)
        threads, most = 1, room
        if not self.are_compiled and len(local_devices(self.platform)) == 1:
            threads = min(thread_count(), room) if count * lane_bytes > _WORTH_THREADS else 1
            most = max(min(room // threads, _HOST_BATCH_BYTES // lane_bytes), 1)
        parts = min(-(-count // (min(most, current().batch_size or count) * threads)) * threads, count)

        def attempt(part: slice) -> Iterator[float]:
            try:
                yield from work(part)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if (middle := (part.start + part.stop) // 2) == part.start:
                    raise TooLargeError(f"The {self.platform} device ran out of memory for a single fit.") from error
                yield from attempt(slice(part.start, middle))
                yield from attempt(slice(middle, part.stop))

        def percents() -> Iterator[int]:
            batches, done = [attempt(slice(k * count // parts, (k + 1) * count // parts)) for k in range(parts)], 0.0
            for lanes in in_turns(batches, threads):
                yield from range(int(done), int(done := done + 100 * lanes / count))

        with one_blas_thread() if lane_bytes < WORTH_BLAS_THREADS else nullcontext():
            list(track(percents(), 100))


def take_lanes(tree: R, lanes: np.ndarray | slice) -> R:
    """These lanes of every array, whatever runs it."""
    taken: R = jax.tree.map(lambda leaf: leaf[lanes], tree)
    return taken


def _on_host(function: Callable[..., R], *arrays: object, **static: Hashable) -> R:
    with np.errstate(all="ignore"):  # as on a device: failure is a value
        return function(*arrays, **static)


def _on_device(platform: str, function: Callable[..., R], *arrays: object, **static: Hashable) -> R:
    with numerics(platform):
        return _compiled(function, tuple(static))(*arrays, **static)


@cache
def _compiled(function: Callable[..., R], static: tuple[str, ...]) -> Callable[..., R]:
    return jax.jit(function, static_argnames=static)
