"""The route for wide least squares: working sets, with the solver and the capacity that suit each stage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Lanes
from jaxlasso.engine.padding import bucket
from jaxlasso.linear import working_set
from jaxlasso.models import linear
from jaxlasso.models.paths import stages
from jaxlasso.models.paths.job import Job, Sheet

_SLOTS = (64, 128, 256, 384, 576, 896, 1408, 2048, 3072, 4608, 7168)
_FIRST_WIDTH, _GROWTH = 256, 1.75
_FEW_ROWS = 96  # with fewer, an active-set inverse is cheap enough to rebuild often


class _Capacity(NamedTuple):
    solver: str
    slots: int
    columns: int
    support: float


def solve(job: Job, sheet: Sheet) -> None:
    def begin(lanes: Lanes) -> tuple[Any, np.ndarray]:
        found = linear.run_survey(job.data, lanes.train, job.shared.y[lanes.response], job.shared.frame)
        return found._replace(gradient=None), found.gradient[:, None]

    stages.solve(job, sheet, stages.Route(begin, _stages))


def _stages(job: Job) -> Iterator[stages.Stage]:
    table, shared = job.shared.table.columns, (job.shared, linear.coarse_table(job.data, job.shared.frame.intercept))
    for solver, slots, columns, support in _capacities(job):
        size = columns * (4 * table.shape[1] + 2 * job.fits) + 4 * max(slots, job.rows) ** 2
        size += columns**2 * (solver == "cd") + table.size * job.data.has_missing + 5 * working_set.SEGMENT * len(table)
        options = {"lane_bytes": 8 * size, "fused_sums": True, "quick_compile": solver != "splitting"}
        static = {"method": job.compiled_for(solver, slots), "columns": columns}
        yield stages.Stage(working_set.advance, shared, options | static, support)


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
