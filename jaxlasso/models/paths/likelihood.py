"""The route for classes and counts: the null model, then ever larger kernels until every lane is done."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.null import null_level
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, pad
from jaxlasso.linear.glm import kernel
from jaxlasso.linear.glm.null import fit_null
from jaxlasso.linear.working_set import SEGMENT
from jaxlasso.models import linear
from jaxlasso.models.paths import stages
from jaxlasso.models.paths.job import Job, Sheet

_SLOTS = (64, 128, 256, 448, 768, 1280, 2048, 3328, 5376)
_LARGEST_WHOLE = 512  # coordinates; past this, a working set pays even on tall data


class _Capacity(NamedTuple):
    solver: str
    slots: int
    columns: int
    whole: bool


def run_null(data: Data, lanes: Lanes, frame: Any, eta: np.ndarray | None = None) -> Any:
    """`fit_null` for each lane. A fitted `eta` (lanes, predictors, n) takes the place of the intercept."""
    table = linear.shared_table(data, frame.intercept)
    n = table.columns.shape[1]
    offset = _offset(data) if eta is None else _offset(data) + pad(eta, n)
    offset = np.broadcast_to(offset, (lanes.size, data.loss.predictors, n))
    level = null_level(data, lanes, frame.intercept and eta is None)
    return run(
        fit_null,
        (table, frame),
        (pad(lanes.train, n), pad(data.y[lanes.response], n), offset, level),
        device=data.device,
        lane_bytes=2 * table.columns.nbytes,
        family=data.loss,
        missing=data.has_missing,
    )


def solve(job: Job, sheet: Sheet) -> None:
    begin = partial(run_null, job.data, frame=job.shared.frame)
    stages.solve(job, sheet, stages.Route(begin, _stages, job.data.loss.predictors, intercepts=True))


def _offset(data: Data) -> np.ndarray:
    return pad(np.zeros(len(data.X)) if data.offset is None else data.offset, bucket(len(data.X)))


def _stages(job: Job) -> Iterator[stages.Stage]:
    data, table, classes = job.data, job.shared.table.columns, job.data.loss.predictors
    width, shared = classes * job.rows, (job.shared, _offset(data))
    for solver, slots, columns, whole in _capacities(job):
        size = 3 * width * (columns + width) if solver == "dual_newton" else 3 * columns**2 + 3 * slots**2
        size += columns * (4 * table.shape[1] + 3 * job.fits * classes) + table.size * data.has_missing
        size += 4 * classes * (2 * len(table) + (job.fits * table.shape[1] if whole else SEGMENT * sum(table.shape)))
        static = {"method": job.compiled_for(solver, slots), "family": data.loss, "columns": columns}
        yield stages.Stage(kernel.solve_whole if whole else kernel.advance, shared, {"lane_bytes": 8 * size} | static)


def _capacities(job: Job) -> Iterator[_Capacity]:
    """Ever larger kernels. The last holds every coordinate and has no slots to run out of."""
    classes, path = job.data.loss.predictors, job.requests.path
    allowed = int(np.isfinite(job.requests.l1_factor).sum(axis=1).max())
    everything = min(bucket(classes * (allowed + 1)), classes * (len(job.shared.lower) + 1))
    # An elastic net's support can outgrow the rows. Well past them, a system of their size is the smaller.
    most = max(2 * classes * job.rows, 128)
    solver = "cd" if job.method.solver == "cd" else "active_set"
    columns = 0
    if path.l1.any() and everything > min(most, _LARGEST_WHOLE):
        for slots in _SLOTS:
            columns = bucket(int(1.5 * slots) + 32, 32)
            if columns >= everything or (slots > most and solver != "cd"):
                break
            if slots > 2 * classes:
                yield _Capacity(solver, columns if solver == "cd" else slots, columns, whole=False)
    if everything <= max(most, columns) or solver == "cd":
        yield _Capacity(solver, everything, everything, whole=True)
        return
    while 0 < (columns := 2 * columns) < everything:
        yield _Capacity("dual_newton", 0, columns, whole=False)
    yield _Capacity("dual_newton", 0, everything, whole=True)
