"""The route for wide data: lanes pass through working-set kernels of growing capacity, and leave when done.

A few fixed capacities bound both the padding that a lane pays for and the programs that are compiled.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact
from jaxlasso.linear import working_set
from jaxlasso.models import linear
from jaxlasso.models.paths.job import Job, Sheet, take

_SLOTS = (64, 128, 256, 384, 576, 896, 1408, 2048, 3072, 4608, 7168)
_FIRST_WIDTH, _GROWTH = 256, 1.75
_FEW_ROWS = 96  # with fewer, an active-set inverse is cheap enough to rebuild often
_STATE_ARRAYS = 16  # of one value per column, held on the host for each lane between launches


class _Capacity(NamedTuple):
    solver: str
    slots: int
    columns: int
    support: float  # a lane with more non-zero coefficients skips this kernel


def solve(job: Job, sheet: Sheet) -> None:
    at_once = memory.lanes_that_fit(job.lanes.size, 4 * 8 * _STATE_ARRAYS * len(job.shared.lower))
    for start in range(0, job.lanes.size, at_once):
        _solve_some(job, sheet, np.arange(start, min(start + at_once, job.lanes.size)))


def _solve_some(job: Job, sheet: Sheet, lanes: np.ndarray) -> None:
    requests, train = take(job.requests, lanes), job.lanes.train[lanes]
    found = linear.run_survey(job.data, train, job.shared.y[requests.response], job.shared.frame)
    if job.method.keep:
        sheet.fill[lanes] = found.scaling.mean + job.shared.table.pivot
    factor = requests.l1_factor * np.where(found.scaling.unit > 0, found.scaling.unit, 1)
    entry = np.abs(found.gradient) / np.where(factor > 0, factor, np.inf)
    top = entry.max(axis=1)
    place: Any = (np.zeros(len(lanes), np.int32), top.copy(), np.zeros(entry.shape), entry)
    batch: Any = (requests, compact(train, bucket(job.rows)), found.scaling, top, working_set.Place(*place))
    batch = working_set.Lane(*batch)
    place, too_slow = batch.place, np.zeros(len(lanes), bool)
    for capacity in _capacities(job):
        unfinished = place.point < requests.path.count
        if not unfinished.any():
            return
        fits = (place.coef != 0).sum(axis=1) <= capacity.support
        going = np.flatnonzero(unfinished & fits & ~(too_slow & (capacity.solver == "splitting")))
        if going.size:
            reached, stopped = _advance(job, sheet, lanes[going], take(batch, going), capacity)
            too_slow[going] |= stopped
            for old, new in zip(place, reached, strict=True):
                old[going] = new


def _advance(job: Job, sheet: Sheet, lanes: np.ndarray, batch: Any, capacity: _Capacity) -> tuple[Any, np.ndarray]:
    """One launch. Returns each lane's new place, and whether its solver gave up."""
    solver, slots, columns, _ = capacity
    table = job.shared.table.columns

    size = columns * (4 * table.shape[1] + 2 * sheet.shape[1] * sheet.shape[2]) + 4 * max(slots, job.rows) ** 2
    size += columns**2 * (solver == "cd") + table.size * job.data.has_missing + 5 * working_set.SEGMENT * len(table)
    options = {"device": job.data.device, "method": job.compiled_for(solver, slots), "columns": columns}
    tables = (job.shared, linear.coarse_table(job.data, job.shared.frame.intercept))
    return launch(
        working_set.advance,
        tables,
        batch,
        sheet,
        lanes,
        lane_bytes=8 * size,
        fused_sums=True,
        quick_compile=solver != "splitting",
        **options,
    )


def launch(
    kernel: Any, shared: Any, batch: Any, sheet: Sheet, lanes: np.ndarray, **options: Any
) -> tuple[Any, np.ndarray]:
    """Run a kernel that takes lanes on from their places, and write the points that it solves."""

    def record(result: Any, at: slice) -> Any:
        point = np.arange(sheet.shape[1])
        solved = (point >= batch.place.point[at, None]) & (point < result.place.point[:, None])
        sheet.write(lanes[at], result.points, solved, result.columns)
        return result.place, result.out_of_slots

    parts = run(kernel, shared, batch, finish=record, **options)
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)  # type: ignore[no-any-return]


def _capacities(job: Job) -> Iterator[_Capacity]:
    """Ever larger kernels. The last holds every column and has no slots to run out of."""
    features, (l1, l2, _) = len(job.shared.lower), job.requests.path

    def widths(columns: int, factor: float) -> Iterator[tuple[int, float]]:
        while columns < features:
            yield columns, working_set.CROWDED * columns
            columns = bucket(int(factor * columns), 32)
        yield features, features

    if job.method.solver == "cd":
        yield from (_Capacity("cd", columns, columns, support) for columns, support in widths(128, 2))
        return
    if job.suits_splitting(_FEW_ROWS):
        yield from (_Capacity("splitting", 0, *width) for width in widths(_FIRST_WIDTH, _GROWTH))
    # An elastic net's support can outgrow the rows. Well past them, a system the size of the rows is the smaller.
    most = min(bucket(2 * job.rows, 32) if l2.any() else job.slots_for_lasso(), features)
    columns = features
    if l1.any():
        for slots in [*(size for size in _SLOTS if size < 0.8 * most), most]:
            columns = min(bucket(max(_FIRST_WIDTH, int(1.5 * slots) + 160), 32), features)
            yield _Capacity("active_set", slots, columns, slots - 4)
    for wider, support in widths(min(2 * columns, features), 2):
        if l1.any() and not l2.any():
            yield _Capacity("active_set", most, wider, support)
        if l2.any() or wider == features:
            yield _Capacity("dual_newton", 0, wider, support)
