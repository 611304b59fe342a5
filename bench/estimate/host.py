"""The processor time that a job spends on the host, as if the host had 16 cores.

Each thread's own clock is read, so other work on the machine does not count, and neither does waiting.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

CORES = 16


class _Thread(threading.local):
    def __init__(self) -> None:
        self.set_aside = 0.0
        self.group: Hashable = None  # of the tasks that it is submitting
        self.holding: list[AbstractContextManager[None]] = []  # a timer for each condition


_thread = _Thread()
_tasks: dict[tuple[Hashable, int], list[float]] = defaultdict(list)  # by their group and its cores


def now() -> float:
    """This thread's processor time, less what was set aside."""
    return time.thread_time() - _thread.set_aside


@contextmanager
def set_aside(note: Callable[[float], object] = float) -> Iterator[None]:
    """The time inside is taken off this thread's clock, and given to `note`."""
    start = now()
    try:
        yield
    finally:
        spent = now() - start
        _thread.set_aside += spent
        note(spent)


def charge(seconds: float) -> None:
    """Put work that XLA's threads did on this thread's clock."""
    _thread.set_aside -= seconds


def watch_threads() -> None:
    """Time every task of a thread pool, and every other thread."""
    submit, map_, run = ThreadPoolExecutor.submit, ThreadPoolExecutor.map, threading.Thread.run

    def timed_submit(pool: ThreadPoolExecutor, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        note = _tasks[_thread.group or pool, min(pool._max_workers, CORES)].append
        return submit(pool, set_aside(note)(task), *args, **kwargs)

    def timed_map(pool: ThreadPoolExecutor, *args: Any, **kwargs: Any) -> Any:
        _thread.group = object()
        try:
            return map_(pool, *args, **kwargs)
        finally:
            _thread.group = None

    def timed_run(thread: threading.Thread) -> None:
        with set_aside(lambda spent: _tasks[thread, 1].append(spent)):
            run(thread)

    ThreadPoolExecutor.submit, ThreadPoolExecutor.map, threading.Thread.run = timed_submit, timed_map, timed_run
    _watch_conditions()


def _watch_conditions() -> None:
    """What a thread does while it holds a condition, and others wait on it, is not spread over cores."""
    enter, leave = threading.Condition.__enter__, threading.Condition.__exit__

    def timed_enter(condition: threading.Condition) -> bool:
        _thread.holding.append(timer := set_aside(lambda spent: _tasks[threading.Condition, 1].append(spent)))
        timer.__enter__()
        return enter(condition)

    def timed_leave(condition: threading.Condition, *error: Any) -> None:
        leave(condition, *error)
        if _thread.holding:
            _thread.holding.pop().__exit__(None, None, None)

    threading.Condition.__enter__, threading.Condition.__exit__ = timed_enter, timed_leave


def threaded_work() -> tuple[float, float]:
    """The core-seconds of other threads since the last call, and their seconds: no group beats its longest task."""
    groups = [(cores, tasks) for (_, cores), tasks in list(_tasks.items()) if tasks]
    _tasks.clear()
    return sum(sum(tasks) for _, tasks in groups), sum(max(sum(tasks) / cores, *tasks) for cores, tasks in groups)
