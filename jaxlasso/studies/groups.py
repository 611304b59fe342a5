"""Simulated tables as lanes: they are drawn on the host's cores, and worked on in groups of a few fixed sizes.

On a CPU each core takes a small group from its drawing to its results, while the tables are still in cache. A device
takes large groups, one after another, while the cores draw the next.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.errors import InputError, TooLargeError
from jaxlasso.engine import memory
from jaxlasso.engine.devices import numerics
from jaxlasso.engine.launch import is_out_of_memory
from jaxlasso.engine.padding import pad
from jaxlasso.engine.process import check_not_forked
from jaxlasso.engine.programs import Kernel, Program
from jaxlasso.engine.progress import track
from jaxlasso.engine.settings import current, settings
from jaxlasso.engine.steps import Steps
from jaxlasso.engine.threads import in_parallel, one_blas_thread, thread_count
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.studies.designs import Sample

Result = TypeVar("Result")
DesignFunction = Callable[[np.random.Generator, int], tuple[object, ...]]
# Each is compiled anew. A sweep's block has 50 tables, and by default a width has 200.
_DEVICE_CAPACITIES = (1, 4, 16, 50, 200)
_HOST_CAPACITY = 8
_HOST_LANES = 24  # a launch first zeroes all of its outputs, those of its padding too
_HOST_GROUP_BYTES = 2**24  # of tables, so that they stay in the shared cache
_with_table = jax.jit(with_row, donate_argnums=0)  # in place


class Draws(NamedTuple):
    """Replicates of a design at one width."""

    design: DesignFunction
    p: int
    seed: int
    numbers: Sequence[int]

    def sample(self, number: int, n: int | None = None) -> Sample:
        """Its random stream depends on the seed, p and `number` alone. It must have `n` rows, if that is given."""
        drawn = self.design(np.random.Generator(np.random.SFC64([self.seed, self.p, number])), self.p)
        if not isinstance(drawn, tuple) or len(drawn) not in (3, 4):
            raise InputError("A design must return X, y, the true slopes and, optionally, X's covariance.")
        X, y, coef = (np.asarray(part, float) for part in drawn[:3])
        sample, shapes = Sample(X, y, coef, *drawn[3:]), [X.shape, y.shape, coef.shape]
        if shapes != [(y.size, self.p), (y.size,), (self.p,)]:
            raise InputError(f"At p = {self.p}, the design's X, y and slopes have the shapes {shapes}.")
        if not (sample.covariance is None or callable(sample.covariance)) and (
            (shape := np.shape(sample.covariance)) != (self.p, self.p)
        ):
            raise InputError(f"At p = {self.p}, the design's covariance has the shape {shape}.")
        if n not in (None, y.size):
            raise InputError("The design must give every replicate the same number of rows.")
        return sample


@dataclass(frozen=True)
class Group:
    """Tables of one shape. Programs are compiled for `capacity` of them, and those past the last sample are zero."""

    steps: Steps
    numbers: Sequence[int]
    samples: list[Sample]  # on a device, their X has no columns
    y: AnyArray  # (capacity, n)
    stack: jax.Array | None  # on a device, the (capacity, p, n) columns

    @property
    def capacity(self) -> int:
        return len(self.y)

    @property
    def p(self) -> int:
        return len(self.samples[0].coef)

    def table(self, place: int) -> np.ndarray:
        """One table's X, on the host."""
        return self.samples[place].X if self.stack is None else np.asarray(self.steps(row)(self.stack, place)).T

    def launch(self, kernel: Kernel, shared: PyTree, lanes: np.ndarray, each: int, **static: Hashable) -> PyTree:
        """`kernel(shared, lane, **static)` for these numbers, out of `each` for every table.

        The host's outputs have a row for each of `lanes`. A device's stay there, and have one for every possible
        number, so that their shape never changes. Lanes that were not asked for run as lane -1, which should do little.
        """
        program = Program(kernel, tuple(static.items()), self.steps.platform, lockstep=self.stack is not None)

        def run(numbers: np.ndarray, count: int) -> PyTree:
            with numerics(self.steps.platform):
                return program.compile(shared, numbers)(shared, numbers, np.int32(count))

        if program.lockstep:
            numbers = np.full(self.capacity * each, -1, np.int32)
            numbers[lanes] = lanes
            return run(numbers, len(numbers))
        batches = [lanes[at : at + _HOST_LANES].astype(np.int32) for at in range(0, len(lanes), _HOST_LANES)]
        parts = [jax.device_get(run(pad(own, _HOST_LANES), len(own))) for own in batches]
        return jax.tree.map(lambda *leaves: (np.concatenate(leaves) if leaves[1:] else leaves[0])[: len(lanes)], *parts)


@dataclass(frozen=True)
class Study(Generic[Result]):
    """What is done with tables of one shape. A table's result must not depend on the rest of its group."""

    results: Callable[[Group], list[Result]]
    lanes: int  # the most that one table adds to a launch
    host_bytes: int  # that the work on one table needs on the host, beside the table
    device_bytes: int  # or on a device


@dataclass(frozen=True)
class _Job(Generic[Result]):
    """Replicates before they are drawn: all of a width, or one group's."""

    draws: Draws
    study: Study[Result]
    n: int
    sample_bytes: int
    capacity: int = 0

    @classmethod
    def of(cls, draws: Draws, plan: Callable[[int, int], Study[Result]]) -> _Job[Result]:
        """Only a sample can tell its size."""
        first = draws.sample(draws.numbers[0])
        size = sum(part.nbytes for part in first if isinstance(part, np.ndarray))
        return cls(draws, plan(*first.X.shape), len(first.y), size)

    @property
    def host_bytes(self) -> int:
        """Of one table that stays on the host, with the copies that drawing it and screening it make."""
        return 3 * self.sample_bytes + self.study.host_bytes

    @property
    def most_tables(self) -> int:
        return max((current().batch_size or 2**31) // self.study.lanes, 1)

    def split(self, size: int, capacity: int) -> list[_Job[Result]]:
        numbers = self.draws.numbers
        parts = (self.draws._replace(numbers=numbers[at : at + size]) for at in range(0, len(numbers), size))
        return [replace(self, draws=part, capacity=capacity) for part in parts]


def in_groups(draws: Sequence[Draws], plan: Callable[[int, int], Study[Result]], platform: str) -> Iterator[Result]:
    """The result of every replicate, in order. `plan` gives the study of tables with n rows and p columns."""
    check_not_forked()
    memory.keep_freed_memory()
    widths = [_Job.of(own, plan) for own in draws]
    if Steps(platform).are_compiled:
        jobs = [job for width in widths for job in _device_jobs(width, platform)]
        yield from track(_on_device(jobs, platform), sum(len(own.numbers) for own in draws), "Simulating")
    elif widths:
        # A thread often waits, for Python's lock or for a launch. One to spare keeps the cores busy meanwhile.
        threads = current().threads or thread_count() + (thread_count() > 1)
        threads = memory.lanes_that_fit(threads, max(width.host_bytes for width in widths))
        jobs = [job for width in widths for job in _host_jobs(width, threads)]
        yield from chain.from_iterable(in_parallel(_on_host, jobs, threads))


def _host_jobs(width: _Job[Result], threads: int) -> list[_Job[Result]]:
    """All have one capacity, and so the same programs, which round alike. Padding costs nothing."""
    room = memory.lanes_that_fit(threads * _HOST_CAPACITY, width.host_bytes) // threads
    in_cache, even_share = _HOST_GROUP_BYTES // width.sample_bytes, -(-len(width.draws.numbers) // threads)
    return width.split(max(min(room, width.most_tables, in_cache, even_share), 1), _HOST_CAPACITY)


def _device_jobs(width: _Job[Result], platform: str) -> list[_Job[Result]]:
    """Two groups are held at once: their tables on the device, and the rest of their samples on the host."""
    table_bytes = 8 * width.n * width.draws.p
    room = memory.lanes_that_fit(min(width.most_tables, _DEVICE_CAPACITIES[-1]), 2 * (width.sample_bytes - table_bytes))
    room = memory.lanes_that_fit(room, 2 * table_bytes + width.study.device_bytes, platform=platform)
    fitting = [size for size in _DEVICE_CAPACITIES if size <= room]
    capacity = next((size for size in fitting if size >= len(width.draws.numbers)), fitting[-1])
    return width.split(capacity, capacity)


def _group(job: _Job[Result], platform: str, samples: list[Sample], stack: jax.Array | None) -> Group:
    y = np.zeros((job.capacity, job.n))
    y[: len(samples)] = [sample.y for sample in samples]
    where = Steps(platform)
    return Group(where, job.draws.numbers, samples, where.place(y), stack)


def _on_host(job: _Job[Result]) -> list[Result]:
    with one_blas_thread(), settings(progress=False):
        samples = [job.draws.sample(number, job.n) for number in job.draws.numbers]
        return job.study.results(_group(job, "cpu", samples, None))


def _stacked(job: _Job[Result], platform: str) -> Group:
    """Each core sends a table as soon as it is drawn, and draws the next in the same memory."""
    with numerics(platform):
        stack, writing = jax.numpy.zeros((job.capacity, job.draws.p, job.n)), threading.Lock()

    def sent(place: int) -> Sample:
        nonlocal stack
        sample = job.draws.sample(job.draws.numbers[place], job.n)
        with numerics(platform):
            columns = jax.device_put(sample.X.T)
            with writing:
                stack = _with_table(stack, np.int32(place), columns)
        return sample._replace(X=np.empty((job.n, 0)))

    threads = memory.lanes_that_fit(thread_count(), 3 * job.sample_bytes)
    with settings(progress=False):
        samples = list(in_parallel(sent, range(len(job.draws.numbers)), threads))
    return _group(job, platform, samples, stack)


def _on_device(jobs: list[_Job[Result]], platform: str) -> Iterator[Result]:
    """A group that runs out of memory is drawn again in smaller ones, as are the later groups of its width."""
    while jobs:
        try:
            for results in _drawing_ahead(jobs, platform):
                yield from results
                jobs = jobs[1:]
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            failed = jobs[0]
            if failed.capacity == 1:
                raise TooLargeError(f"The {platform} device ran out of memory for a single table.") from error
            size = _DEVICE_CAPACITIES[_DEVICE_CAPACITIES.index(failed.capacity) - 1]
            jobs = [part for job in jobs for part in (job.split(size, size) if job.study is failed.study else [job])]


def _drawing_ahead(jobs: list[_Job[Result]], platform: str) -> Iterator[list[Result]]:
    with ThreadPoolExecutor(1, thread_name_prefix="jaxlasso-draws") as drawing:
        coming = drawing.submit(copy_context().run, _stacked, jobs[0], platform)
        for job, following in zip_longest(jobs, jobs[1:]):
            group = coming.result()
            if following is not None:
                coming = drawing.submit(copy_context().run, _stacked, following, platform)
            with settings(progress=False):
                results = job.study.results(group)
            yield results
