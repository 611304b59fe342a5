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
_STATE_ARRAYS = 16  # of one value per column, held on the host for each lane between launches


class _Capacity(NamedTuple):
    solver: str
    slots: int
    columns: int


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
    place: Any = (np.zeros(len(lanes), np.int32), top, np.zeros(entry.shape), entry)
    batch: Any = (requests, compact(train, bucket(job.rows)), found.scaling, top, working_set.Place(*place))
    batch = working_set.Lane(*batch)
    table = job.shared.table.columns
    for solver, slots, columns in _capacities(job):

        def record(
            result: Any, at: slice, lanes: np.ndarray = lanes, first: np.ndarray = batch.place.point
        ) -> Any:
            point = np.arange(sheet.shape[1])
            solved = (point >= first[at, None]) & (point < result.place.point[:, None])
            sheet.write(lanes[at], result.points, solved, result.columns)
            return result.place

        own = (
            columns * (4 * table.shape[1] + 2 * sheet.shape[1] * sheet.shape[2])
            + 4 * max(slots, job.rows) ** 2
        )
        own += columns**2 * (solver == "cd") + table.size * job.data.has_missing
        places = run(
            working_set.advance,
            job.shared,
            batch,
            device=job.data.device,
            lane_bytes=8 * (own + 5 * working_set.SEGMENT * len(table)),
            finish=record,
            method=job.method._replace(solver=solver, slots=slots),
            columns=columns,
        )
        batch = batch._replace(place=jax.tree.map(lambda *parts: np.concatenate(parts), *places))
        left = np.flatnonzero(batch.place.point < batch.request.path.count)
        if not left.size:
            return
        batch, lanes = take(batch, left), lanes[left]


def _capacities(job: Job) -> Iterator[_Capacity]:
    """Ever larger kernels. The last holds every column and has no slots to run out of."""
    features, rows = len(job.shared.lower), job.rows
    path = job.requests.path
    columns = 0
    if job.method.solver == "cd":
        while columns < features:
            columns = min(max(2 * columns, 128), features)
            yield _Capacity("cd", columns, columns)
        return
    # An elastic net's support can outgrow the rows. Well past them, a system the size of the rows is the smaller.
    most = min(bucket(2 * rows, 32) if path.l2.any() else job.slots_for_lasso(), features)
    if path.l1.any():
        for slots in [*(size for size in _SLOTS if size < 0.75 * most), most]:
            columns = min(bucket(max(256, int(1.5 * slots) + 160), 32), features)
            yield _Capacity("active_set", slots, columns)
    else:
        columns = features
    while True:
        columns = min(2 * columns, features)
        if not path.l2.any() and path.l1.any():
            yield _Capacity("active_set", most, columns)
        if path.l2.any() or columns == features:
            yield _Capacity("dual_newton", 0, columns)
        if columns == features:
            return
