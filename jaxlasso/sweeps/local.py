"""Pieces computed in this process: one at a time, side by side, or in groups whose paths share a GPU."""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext

from jaxlasso.engine import memory
from jaxlasso.engine.devices import choose, local_devices
from jaxlasso.engine.meeting import side_by_side
from jaxlasso.engine.settings import current, settings
from jaxlasso.engine.threads import one_blas_thread
from jaxlasso.sweeps.pieces import RUN, Outcome, Plan, PlanOfPaths, PlanOfSmallPieces, attempt, quietly, running_order

_LANES = 1024  # in a group: enough to fill a card
_MOST_PIECES = 64  # in a group, since each has a thread
_GROUPS_AT_ONCE = 2  # the tables of one are drawn while the other is on the card
_TABLE_COPIES = 6  # on the host, in a piece that is under way


def outcomes(plan: Plan, missing: bytes, device: str) -> Generator[Outcome]:
    """Of the pieces that are marked in `missing`."""
    cases, repeats = plan.shape
    sizes = [group_size(plan, case, device) for case in range(cases)]
    at_once, threads = (_GROUPS_AT_ONCE if max(sizes) > 1 else 1), None
    if are_small := isinstance(plan, PlanOfSmallPieces):
        at_once, threads = plan.side_by_side()
    numbers = (number for number in running_order(plan, max(RUN, *sizes)) if missing[number])

    def groups() -> Iterator[tuple[list[int], int]]:
        for case, own in itertools.groupby(numbers, lambda number: number // repeats):
            while group := list(itertools.islice(own, sizes[case])):
                yield group, sizes[case]

    with settings(progress=False, threads=threads or current().threads):
        context = contextvars.copy_context()
    # The main thread only waits, because it cannot hear Ctrl-C from inside a compiled program.
    pool = ThreadPoolExecutor(at_once, thread_name_prefix="jaxlasso-sweep")
    begun: set[Future[list[Outcome]]] = set()

    def until_fewer_than(count: int) -> Iterator[Outcome]:
        while len(begun) >= count:
            for future in wait(begun, return_when=FIRST_COMPLETED).done:
                begun.remove(future)
                yield from future.result()

    try:
        # Threads that overlap restore each other's filters of warnings, so the same ones must lie under them all.
        with quietly() if at_once > 1 else nullcontext(), one_blas_thread() if threads == 1 else nullcontext():
            for group, seats in groups():
                begun.add(pool.submit(context.copy().run, _compute, plan, group, seats, device))
                # A small piece waits its turn in the pool, so that no thread idles while another's is saved.
                yield from until_fewer_than(at_once + 1 if are_small else at_once if seats > 1 else 1)
            yield from until_fewer_than(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def group_size(plan: Plan, case: int, device: str) -> int:
    """How many of a case's pieces go together."""
    repeats = plan.shape[1]
    if device == "cpu" or repeats == 1 or not isinstance(plan, PlanOfPaths) or not local_devices("cuda"):
        return 1
    if (paths := plan.paths(case)) is None or choose(device, paths.work.times(repeats)) == "cpu":
        return 1
    fit_in_memory = memory.budget() // (_GROUPS_AT_ONCE * _TABLE_COPIES * paths.table_bytes)
    most = max(min(_LANES // paths.work.problems, _MOST_PIECES, fit_in_memory), 1)
    return -(-repeats // -(-repeats // most))  # as even as can be


def _compute(plan: Plan, numbers: list[int], seats: int, device: str) -> list[Outcome]:
    if seats == 1:
        return [attempt(plan, number, device) for number in numbers]
    return side_by_side(lambda number: attempt(plan, number, "cuda"), numbers, seats)
