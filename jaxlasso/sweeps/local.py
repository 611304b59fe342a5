"""Pieces computed in this process."""

from __future__ import annotations

import contextvars
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

from jaxlasso.engine.settings import settings
from jaxlasso.sweeps.pieces import Outcome, Plan, attempt


def outcomes(plan: Plan, numbers: Iterable[int], device: str) -> Generator[Outcome]:
    """One piece at a time, each with the whole device."""
    with settings(progress=False):
        context = contextvars.copy_context()
    # The main thread only waits, because it cannot hear Ctrl-C from inside a compiled program.
    pool = ThreadPoolExecutor(1, thread_name_prefix="jaxlasso-sweep")
    try:
        for number in numbers:
            yield pool.submit(context.run, attempt, plan, number, device).result()
    finally:
        pool.shutdown(wait=False)
