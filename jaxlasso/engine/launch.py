"""Run a kernel over any number of lanes, in batches that fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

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
WORTH_BLAS_THREADS = 2**26  # bytes in a lone lane; in a smaller one they only wait for XLA's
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
    quick_compile: bool = True,
    finish: Callable[[Any, slice], Any] | None = None,
    **static: Hashable,
) -> Any:
    """`kernel(shared, lane, **static)` for every lane, as NumPy arrays with the lanes on the first axis.

    `shared` and `lanes` are pytrees of arrays, the latter with one entry per lane. `lane_bytes` is the memory that
    one lane works in. A GPU always advances a batch in lockstep; the CPU takes its lanes in turn unless `lockstep`
    is set. With `finish`, each batch's outputs and lanes are passed to it, and its results are listed.
    `Program` describes `quick_compile`.
    """
    launcher = Launcher(
        kernel,
        tuple(static.items()),
        resolve(device),
        lane_bytes,
        _CPU_BATCH_BYTES,
        lockstep,
        quick_compile,
    )
    return launcher.run(shared, lanes, finish)


class Launcher(NamedTuple):
    """The arguments of `run`, for a kernel that is launched again and again."""

    kernel: Kernel
    static: tuple[tuple[str, Hashable], ...]
    platform: str
    lane_bytes: int
    batch_bytes: int  # on a CPU, lanes are grouped up to this size
    lockstep: bool = False
    quick_compile: bool = True

    def run(self, shared: PyTree, lanes: PyTree, finish: Callable[[PyTree, slice], PyTree] | None = None) -> PyTree:
        return _run(self, shared, lanes, finish)

    def run_in_place(self, shared: PyTree, lanes: PyTree) -> PyTree:
        """All lanes in one launch, whose outputs stay on the device. The caller sees to it that they fit."""
        count = len(jax.tree.leaves(lanes)[0])
        if (program := self.program(count)).devices > 1:  # the lanes are dealt out by way of the host
            return self.run(shared, jax.device_get(lanes))
        with numerics(self.platform):
            return program.compile(shared, lanes)(shared, lanes, np.int32(count))

    def prepare(self, shared: PyTree, lane: PyTree) -> None:
        """Start to compile for lanes like this one, if the program does not depend on how many there will be."""
        program = self.program(1)
        if not program.lockstep and len(local_devices(self.platform)) == 1:
            capacity = _plan(program, 1, 1, self.batch_bytes // self.lane_bytes)[0]
            program.prepare(shared, jax.tree.map(lambda a: np.broadcast_to(a, (capacity, *a.shape[1:])), lane))

    def program(self, count: int) -> Program:
        devices = min(len(local_devices(self.platform)), count)
        # Not on several CPU devices: there, batched LAPACK calls can each wait for threads that the others hold.
        lockstep = self.platform != "cpu" or (self.lockstep and devices == 1)
        return Program(self.kernel, self.static, self.platform, lockstep, devices, self.quick_compile)


def _run(launcher: Launcher, shared: PyTree, lanes: PyTree, finish: Callable[[PyTree, slice], PyTree] | None) -> PyTree:
    check_not_forked()
    memory.keep_freed_memory()
    count = len(jax.tree.leaves(lanes)[0])
    program, platform, lane_bytes = launcher.program(count), launcher.platform, launcher.lane_bytes
    devices, shared_bytes = program.devices, sum(leaf.nbytes for leaf in jax.tree.leaves(shared))
    room = memory.lanes_that_fit(count, lane_bytes, shared_bytes, platform)
    capacity, size, threads = _plan(program, count, room, launcher.batch_bytes // lane_bytes)
    try:
        with numerics(platform):
            shared = jax.tree.map(lambda a: a if a.nbytes < _SMALL_BYTES else program.place(a), shared)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise TooLargeError(f"The {platform} device ran out of memory for the data. {_USE_LESS}") from error

    too_many: set[int] = set()  # capacities that ran out of memory, which takes a GPU seconds to find out

    def attempt(start: int, stop: int, capacity: int) -> Any:
        """The outputs of these lanes, or None if the device has no room for so many."""
        padded = np.minimum(np.arange(start, start + capacity), stop - 1)  # padding repeats the last lane
        index = slice(start, stop) if stop - start == capacity else padded
        try:
            with numerics(platform):
                batch = jax.tree.map(lambda leaf: leaf[index], lanes)
                outputs = program.compile(shared, batch)(shared, batch, np.int32(stop - start))
                return jax.tree.map(lambda leaf: np.asarray(leaf)[: stop - start], outputs)
        except Exception as error:
            if not is_out_of_memory(error):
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

    with one_blas_thread() if lane_bytes < WORTH_BLAS_THREADS else nullcontext():
        batches = list(in_parallel(solve, [range(count)[at : at + size] for at in range(0, count, size)], threads))
        # A lane that had no room beside the other threads' lanes may have it alone.
        parts = [part for done, left in batches for part in (*done, *solve(left, alone=True)[0])]
    return parts if finish is not None else jax.tree.map(_joined, *parts)


def is_out_of_memory(error: Exception) -> bool:
    """JAX raises its own error on a program's first call, and a plain ValueError on later ones."""
    if isinstance(error, jax.errors.JaxRuntimeError | ValueError):
        return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    return isinstance(error, MemoryError)


def _joined(*parts: np.ndarray) -> np.ndarray:
    """One output of all batches. A large one is aligned, so that a later launch can share it without a copy."""
    if len(parts) == 1:
        return parts[0]
    if parts[0].nbytes < _SMALL_BYTES:
        return np.concatenate(parts)
    return np.concatenate(parts, out=aligned_zeros((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))


def _plan(program: Program, count: int, room: int, grouped: int) -> tuple[int, int, int]:
    """The lanes that a batch is padded to, the lanes that it holds, and the threads that launch batches."""
    most = current().batch_size or 2**31
    if program.platform != "cpu" or program.devices > 1:
        each = min(bucket(-(-count // program.devices), 1), room, max(most // program.devices, 1))
        return each * program.devices, each * program.devices, 1
    threads = min(thread_count(), room)
    if room < count:
        most = min(most, room // threads)
    # In turn, padding is skipped, so the capacity can ignore the count and one program serves every count.
    capacity = min(max(grouped, 1), _CPU_BATCH_LANES, most)
    rounds = -(-count // (capacity * threads))
    size = -(-count // (rounds * threads))
    return (size if program.lockstep else capacity), size, threads
