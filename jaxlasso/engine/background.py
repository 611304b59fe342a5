"""Work that is started early only to save time, such as compiling a program that will soon be launched."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from jaxlasso.engine.threads import thread_count

_NAME = "jaxlasso-background"


def start(work: Callable[[], object]) -> None:
    """Run `work` on another thread, once a core is free of other such work, unless the process is ending by then.

    A failure is dropped: whoever needs the result repeats the work, and meets the error there. The thread is no daemon,
    because Python ends those where they stand, which inside XLA aborts the process. So work that has begun is finished.
    """
    cores = _cores(thread_count())

    def run() -> None:
        with cores, suppress(Exception):
            if threading.main_thread().is_alive():
                work()

    with suppress(RuntimeError):  # the system has no thread to spare, or Python is shutting down
        threading.Thread(target=run, name=_NAME, daemon=False).start()


def is_running() -> bool:
    return any(thread.name == _NAME for thread in threading.enumerate())


@cache
def _cores(count: int) -> threading.Semaphore:
    return threading.Semaphore(count)
