"""Run a kernel over any number of lanes, in batches that fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from jaxlasso.core.errors import TooLargeError
from jaxlasso.engine import memory
from jaxlasso.engine.devices import local_devices, numerics, resolve
from jaxlasso.engine.padding import aligned_zeros, bucket
from jaxlasso.engine.process import check_not_forked
from jaxlasso.engine.programs import Kernel, Program
from jaxlasso.engine.settings import current
from jaxlasso.engine.threads import in_parallel, one_blas_thread, thread_count

_CPU_BATCH_BYTES = 2**24  # lanes are grouped up to this size, so that launching costs little beside them
_CPU_BATCH_LANES = 32
_WORTH_BLAS_THREADS = 2**26  # bytes in a lone lane; in a smaller one they only wait for XLA's
_SMALL_BYTES = 2**16  # a smaller array is cheaper to pass with each launch than to place beforehand
_USE_LESS = "Use fewer rows, columns, points or workers, or a device with more memory."


def run(
    kernel: Kernel,
    shared: Any,
    lanes: Any,
    *,
    device: str,
    lane_bytes: int,
    lockstep: bool = False,
    fused_sums: bool = False,
    quick_compile: bool = True,
    finish: Callable[[Any, slice], Any] | None = None,
    **static: Hashable,
) -> Any:
    """`kernel(shared, lane, **static)` for every lane, as NumPy arrays with the lanes on the first axis.

    `shared` and `lanes` are pytrees of arrays, the latter with one entry per lane. `lane_bytes` is the memory that
    one lane works in. A GPU always advances a batch in lockstep; the CPU takes its lanes in turn unless `lockstep`
    is set. With `finish`, each batch's outputs and lanes are passed to it, and its results are listed.
    `Program` describes `fused_sums` and `quick_compile`.
    """
    check_not_forked()
    memory.keep_freed_memory()
    platform = resolve(device)
    count = len(jax.tree.leaves(lanes)[0])
    devices = min(len(local_devices(platform)), count)
    # Not on several CPU devices: there, batched LAPACK calls can each wait for threads that the others hold.
    lockstep = platform != "cpu" or (lockstep and devices == 1)
    program = Program(kernel, tuple(static.items()), platform, lockstep, devices, fused_sums, quick_compile)
    shared_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(shared))
    room = memory.lanes_that_fit(count, lane_bytes, shared_bytes, platform)
    capacity, size, threads = _plan(program, count, room, lane_bytes)
    try:
        with numerics(platform):
            shared = jax.tree.map(lambda a: a if a.nbytes < _SMALL_BYTES else program.place(a), shared)
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        raise TooLargeError(f"The {platform} device ran out of memory for the data. {_USE_LESS}") from error

    too_many: set[int] = set()  # capacities that ran out of memory, which takes a GPU seconds to find out

    def attempt(start: int, stop: int, capacity: int) -> Any:
        """The outputs of these lanes, or None if the device has no room for so many."""
        index = np.minimum(np.arange(start, start + capacity), stop - 1)  # padding repeats the last lane
        try:
            batch = jax.tree.map(lambda leaf: leaf[index], lanes)
            with numerics(platform):
                outputs = program.compile(shared, batch)(shared, batch, np.int32(stop - start))
                return jax.tree.map(lambda leaf: np.asarray(leaf)[: stop - start], outputs)
        except Exception as error:
            if not _is_out_of_memory(error):
                raise
            if capacity > devices:
                too_many.add(capacity)
            return None

    def solve(todo: range, alone: bool = threads == 1) -> tuple[list[Any], range]:
        """The results of these lanes in order, and the lanes that were left when not even one had room."""
        parts, held = [], capacity
        while todo:
            batch = todo[:held]
            if held not in too_many and (outputs := attempt(batch.start, batch.stop, held)) is not None:
                parts.append(outputs if finish is None else finish(outputs, slice(batch.start, batch.stop)))
                todo = todo[held:]
            elif held > devices:
                held = -(-held // (2 * devices)) * devices
            elif not alone:
                break
            else:
                raise TooLargeError(f"The {platform} device ran out of memory for a single fit. {_USE_LESS}")
        return parts, todo

    with one_blas_thread() if lane_bytes < _WORTH_BLAS_THREADS else nullcontext():
        batches = list(in_parallel(solve, [range(count)[at : at + size] for at in range(0, count, size)], threads))
        # A lane that had no room beside the other threads' lanes may have it alone.
        parts = [part for done, left in batches for part in (*done, *solve(left, alone=True)[0])]
    return parts if finish is not None else jax.tree.map(_joined, *parts)


def _is_out_of_memory(error: Exception) -> bool:
    """JAX raises its own error on a program's first call, and a plain ValueError on later ones."""
    if isinstance(error, jax.errors.JaxRuntimeError | ValueError):
        return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    return isinstance(error, MemoryError)


def _joined(*parts: np.ndarray) -> np.ndarray:
    """One output of all batches. A large one is aligned, so that a later launch can share it without a copy."""
    if parts[0].nbytes < _SMALL_BYTES:
        return np.concatenate(parts)
    return np.concatenate(parts, out=aligned_zeros((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))


def _plan(program: Program, count: int, room: int, lane_bytes: int) -> tuple[int, int, int]:
    """The lanes that a batch is padded to, the lanes that it holds, and the threads that launch batches."""
    most = current().batch_size or 2**31
    if program.platform != "cpu" or program.devices > 1:
        each = min(bucket(-(-count // program.devices), 1), room, max(most // program.devices, 1))
        return each * program.devices, each * program.devices, 1
    threads = min(thread_count(), room)
    if room < count:
        most = min(most, room // threads)
    # In turn, padding is skipped, so the capacity can ignore the count and one program serves every count.
    capacity = min(max(_CPU_BATCH_BYTES // lane_bytes, 1), _CPU_BATCH_LANES, most)
    rounds = -(-count // (capacity * threads))
    size = -(-count // (rounds * threads))
    return (size if program.lockstep else capacity), size, threads
