"""Pieces computed in this process: one at a time or, where their paths can share a GPU, in groups."""

from __future__ import annotations

import contextvars
import itertools
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

from jaxlasso.engine import memory
from jaxlasso.engine.devices import choose, local_devices
from jaxlasso.engine.meeting import Meeting
from jaxlasso.engine.settings import settings
from jaxlasso.sweeps.pieces import RUN, Outcome, Plan, PlanOfPaths, attempt, quietly, running_order

_LANES = 1024  # in a group: enough to fill a card
_MOST_PIECES = 64  # in a group, since each has a thread
_GROUPS_AT_ONCE = 2  # the tables of one are drawn while the other is on the card
_TABLE_COPIES = 6  # on the host, in a piece that is under way


def outcomes(plan: Plan, missing: bytes, device: str) -> Generator[Outcome]:
    """Of the pieces that are marked in `missing`."""
    cases, repeats = plan.shape
    sizes = [group_size(plan, case, device) for case in range(cases)]
    is_grouped = max(sizes) > 1
    numbers = (number for number in running_order(plan, max(RUN, *sizes)) if missing[number])

    def groups() -> Iterator[tuple[list[int], int]]:
        for case, own in itertools.groupby(numbers, lambda number: number // repeats):
            while group := list(itertools.islice(own, sizes[case])):
                yield group, sizes[case]

    with settings(progress=False):
        context = contextvars.copy_context()
    # The main thread only waits, because it cannot hear Ctrl-C from inside a compiled program.
    pool = ThreadPoolExecutor(_GROUPS_AT_ONCE if is_grouped else 1, thread_name_prefix="jaxlasso-sweep")
    begun: deque[Future[list[Outcome]]] = deque()
    try:
        # Threads that overlap restore each other's filters of warnings, so the same ones must lie under them all.
        with quietly() if is_grouped else nullcontext():
            for group, seats in groups():
                begun.append(pool.submit(context.copy().run, _compute, plan, group, seats, device))
                while len(begun) >= (_GROUPS_AT_ONCE if seats > 1 else 1):
                    yield from begun.popleft().result()
            while begun:
                yield from begun.popleft().result()
    finally:
        pool.shutdown(wait=False)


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
    meeting = Meeting(len(numbers), seats)

    def attend(number: int, context: contextvars.Context) -> Outcome:
        def as_member() -> Outcome:
            with settings(threads=1), meeting.attended(number):
                return attempt(plan, number, "cuda")

        return context.run(as_member)

    with ThreadPoolExecutor(len(numbers), thread_name_prefix="jaxlasso-piece") as pool:
        return list(pool.map(attend, numbers, [contextvars.copy_context() for _ in numbers]))
