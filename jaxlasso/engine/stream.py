"""Jobs that bring their own arrays, which are built just before their launch and dropped just after it."""

from __future__ import annotations

import math
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxlasso.engine import launch, memory
from jaxlasso.engine.devices import local_devices, resolve
from jaxlasso.engine.padding import size_class
from jaxlasso.engine.programs import Kernel, Program
from jaxlasso.engine.settings import settings
from jaxlasso.engine.threads import in_parallel, thread_count

Result = TypeVar("Result")
# It yields a lane for each launch that it needs, is sent that lane's outputs, and returns its result.
Job = Generator[PyTree, PyTree, Result]

_BATCH_BYTES = 2**32  # on the host: a thousand small lanes with their trees, which is enough to fill a GPU
_SMALL_BATCH_BYTES = 2**28  # a GPU spends longer on starting its kernels than in them, so padding is free
_SHARES_FOR_A_CORE = 4


def takes_lanes_in_turn(device: str) -> bool:
    """Whether each lane is launched alone, on a thread of the host, rather than in a batch."""
    return resolve(device) == "cpu" and len(local_devices("cpu")) == 1


@dataclass(frozen=True)
class Stream:
    """`kernel((), lane, **static)` for lanes of one shape. `launch.run` describes the other fields."""

    kernel: Kernel
    static: dict[str, Hashable]
    device: str
    host_bytes: int  # of one job's lane and outputs
    lane_bytes: int
    quick_compile: bool = True

    def prepare(self, lane: PyTree) -> None:
        """Start to compile for lanes like this one. A batch's program depends on its size too, and must wait."""
        if takes_lanes_in_turn(self.device):
            program = Program(self.kernel, tuple(self.static.items()), "cpu", False, quick_compile=self.quick_compile)
            program.prepare((), jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), lane))

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[Result]:
        """The result of each job, in order."""
        if takes_lanes_in_turn(self.device):
            threads = memory.lanes_that_fit(thread_count(), self.host_bytes + self.lane_bytes)
            yield from in_parallel(self._alone, jobs, threads)
            return
        most = max(min(_BATCH_BYTES, memory.budget() // 2) // self.host_bytes, 1)
        size = math.ceil(len(jobs) / math.ceil(len(jobs) / most))  # even batches share one program
        for first in range(0, len(jobs), size):
            yield from self._together(jobs[first : first + size])

    def _alone(self, job: Job[Result]) -> Result:
        with settings(batch_size=1, progress=False):
            return self._together([job])[0]

    def _together(self, jobs: Sequence[Job[Result]]) -> list[Result]:
        results: dict[int, Result] = {}
        outputs: dict[int, PyTree] = dict.fromkeys(range(len(jobs)))

        def advance(number: int) -> PyTree:
            try:
                return jobs[number].send(outputs[number])
            except StopIteration as finished:
                results[number] = finished.value

        while True:
            numbers = list(outputs)
            shares = in_parallel(lambda own: list(map(advance, own)), [numbers[own] for own in _shares(len(numbers))])
            asked = dict(zip(numbers, chain.from_iterable(shares), strict=True))
            lanes = {number: lane for number, lane in asked.items() if number not in results}
            if not lanes:
                return [results[number] for number in range(len(jobs))]
            outputs = dict(zip(lanes, self._launch(list(lanes.values())), strict=True))

    def _launch(self, lanes: list[PyTree]) -> list[PyTree]:
        def by_lane(outputs: PyTree, own: slice) -> list[PyTree]:
            leaves, structure = jax.tree.flatten(outputs)
            return [jax.tree.unflatten(structure, lane) for lane in zip(*leaves, strict=True)]

        batches = launch.run(
            self.kernel,
            (),
            _stacked(lanes + lanes[-1:] * (self._capacity(len(lanes)) - len(lanes))),
            device=self.device,
            lane_bytes=self.lane_bytes,
            lockstep=False,
            quick_compile=self.quick_compile,
            finish=by_lane,
            **self.static,
        )
        return [outputs for batch in batches for outputs in batch][: len(lanes)]

    def _capacity(self, count: int) -> int:
        """The lanes that a launch is padded to. On a GPU each number of them is a program, so there are few."""
        if resolve(self.device) == "cpu":
            return count
        doublings = (count - 1).bit_length()
        coarse = 4 ** math.ceil(doublings / 2)
        if coarse * max(self.lane_bytes, self.host_bytes) <= min(_SMALL_BATCH_BYTES, memory.budget() // 2):
            return coarse
        return 1 << doublings if count <= size_class(1) else size_class(count)


def _shares(count: int) -> list[slice]:
    """A few for each core: enough to even out their loads, where a task for each job would keep the caller busy."""
    size = math.ceil(count / (_SHARES_FOR_A_CORE * thread_count())) if count > 1 else 1
    return [slice(first, first + size) for first in range(0, count, size)]


def _stacked(lanes: list[PyTree]) -> PyTree:
    """One array for each leaf. Every core copies a share, since a GPU would wait as long for one as it then works."""
    if len(lanes) == 1:
        return jax.tree.map(lambda leaf: leaf[None], lanes[0])
    batch = jax.tree.map(lambda leaf: np.empty((len(lanes), *leaf.shape), leaf.dtype), lanes[0])

    def copy(own: slice) -> None:
        jax.tree.map(lambda whole, *leaves: np.stack(leaves, out=whole[own]), batch, *lanes[own])

    with settings(progress=False):
        list(in_parallel(copy, _shares(len(lanes))))
    return batch
