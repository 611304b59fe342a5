"""Host threads. XLA seldom uses a second core on small operations, so each core gets batches of its own."""

from __future__ import annotations

import contextvars
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import zip_longest
from queue import SimpleQueue
from typing import Any, TypeVar

from jaxlasso.engine import cgroups
from jaxlasso.engine.progress import track
from jaxlasso.engine.settings import current, settings

T = TypeVar("T")
R = TypeVar("R")
_asking, _askers, _limit = threading.Lock(), 0, ExitStack()


def thread_count() -> int:
    """One for each core that the process may use, within any quota of a container."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return current().threads or math.ceil(min(cores or 1, cgroups.cores()))


def in_parallel(function: Callable[[T], R], jobs: Sequence[T], threads: int | None = None) -> Iterator[R]:
    """`function` of each job, in order. Launches made inside a job stay on that job's thread."""
    threads = threads or thread_count()
    if threads == 1 or len(jobs) == 1:
        yield from track(map(function, jobs), len(jobs))
        return
    with settings(threads=1, progress=False):
        context = contextvars.copy_context()
    with one_blas_thread():
        results = _pool(threads).map(lambda job: context.copy().run(function, job), jobs)
        yield from track(results, len(jobs))


def in_turns(tasks: Sequence[Iterator[R]], threads: int) -> Iterator[R]:
    """What all the tasks yield, as it comes. After each item a task waits behind the others, so all keep pace."""
    if threads == 1 or len(tasks) == 1:
        for items in zip_longest(*tasks):
            yield from (item for item in items if item is not None)
        return
    with settings(threads=1, progress=False):
        context = contextvars.copy_context()
    ended: SimpleQueue[Future[R | None]] = SimpleQueue()
    is_wanted, unfinished = True, len(tasks)

    def take_turn(task: Iterator[R]) -> None:
        turn: Future[R | None] = Future()
        try:
            item = context.copy().run(next, task, None) if is_wanted else None
            if item is not None:
                _pool(threads).submit(take_turn, task)
            turn.set_result(item)
        except BaseException as error:
            turn.set_exception(error)
        ended.put(turn)

    with one_blas_thread():
        try:
            for task in tasks:
                _pool(threads).submit(take_turn, task)
            while unfinished:
                if (item := ended.get().result()) is None:
                    unfinished -= 1
                else:
                    yield item
        finally:
            is_wanted = False


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first thread to ask sets it, and the last to leave lifts it."""
    global _askers
    with _asking:
        if not _askers:
            _limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _askers += 1
    try:
        yield
    finally:
        with _asking:
            _askers -= 1
            if not _askers:
                _limit.close()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="jaxlasso")


@cache
def _blas() -> Any:
    """The BLAS behind JAX's factorisations is SciPy's, and its own threads would compete with ours."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


if sys.platform != "win32":  # a forked child can still predict, but a pool's threads stay behind in the parent
    os.register_at_fork(after_in_child=_pool.cache_clear)
