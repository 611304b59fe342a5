"""Lanes pass through kernels of growing capacity, each going on from where the last stopped, and leave when done.

A few fixed capacities bound both the padding that a lane pays for and the programs that are compiled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlasso.core.data import Lanes
from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import compact, pad
from jaxlasso.linear.working_set import Lane, Place
from jaxlasso.models.paths.job import Job, Sheet, take

_STATE_ARRAYS = 64  # of one value per coordinate, held on the host for each lane


class Stage(NamedTuple):
    """One kernel, and the arguments of its launch."""

    kernel: Callable[..., Any]
    shared: Any
    options: dict[str, Any]
    support: float = np.inf  # a lane with more non-zero coefficients skips this stage


class Route(NamedTuple):
    """`begin` gives each lane's null model, and the slopes of its loss there."""

    begin: Callable[[Lanes], tuple[Any, np.ndarray]]
    stages: Callable[[Job], Iterator[Stage]]  # the last must hold every coordinate
    predictors: int = 1
    intercepts: bool = False  # each predictor's intercept is a coordinate, after its columns


def solve(job: Job, sheet: Sheet, route: Route) -> None:
    at_once = memory.lanes_that_fit(job.lanes.size, 8 * _STATE_ARRAYS * route.predictors * len(job.shared.lower))
    for start in range(0, job.lanes.size, at_once):
        lanes = np.arange(start, min(start + at_once, job.lanes.size))
        batch = _at_the_top(job, route, lanes)
        if job.method.keep:
            sheet.fill[lanes] = batch.null.scaling.mean + job.shared.table.pivot
        _finish(job, sheet, route, lanes, batch)


def _at_the_top(job: Job, route: Route, lanes: np.ndarray) -> Any:
    """A `Lane` of each, with no coefficient yet and its columns ranked by the l1 at which they would enter."""
    requests, own = take(job.requests, lanes), job.lanes.take(lanes)
    null, gradient = route.begin(own)
    factor = requests.l1_factor * np.where(null.scaling.unit > 0, null.scaling.unit, 1)
    entry = np.abs(gradient) / np.where(factor > 0, factor, np.inf)[:, None]
    entry = pad(entry, entry.shape[-1] + route.intercepts).reshape(len(lanes), -1)
    top = entry.max(axis=1)
    place: Any = (np.zeros(len(lanes), np.int32), top.copy(), np.zeros(entry.shape), entry)
    fields: Any = (requests, compact(own.train, job.padded_rows), null, top, Place(*place))
    return Lane(*fields)


def _finish(job: Job, sheet: Sheet, route: Route, lanes: np.ndarray, batch: Any) -> None:
    place, too_slow = batch.place, np.zeros(len(lanes), bool)  # splitting has given up on these
    for stage in route.stages(job):
        going = (place.point < batch.request.path.count) & ((place.coef != 0).sum(axis=1) <= stage.support)
        going = np.flatnonzero(going & ~(too_slow & (stage.options["method"].solver == "splitting")))
        if going.size:
            reached, stopped = _launch(job, sheet, stage, lanes[going], take(batch, going))
            too_slow[going] |= stopped
            for old, new in zip(place, reached, strict=True):
                old[going] = new
        if (place.point == batch.request.path.count).all():
            return


def _launch(job: Job, sheet: Sheet, stage: Stage, lanes: np.ndarray, batch: Any) -> Any:
    """Write the points that a stage solves. Returns each lane's new place, and whether its solver gave up."""

    def record(result: Any, at: slice) -> Any:
        point = np.arange(sheet.shape[1])
        solved = (point >= batch.place.point[at, None]) & (point < result.place.point[:, None])
        sheet.write(lanes[at], result.points, solved, result.columns)
        return result.place, result.out_of_slots

    parts = run(stage.kernel, stage.shared, batch, device=job.data.device, finish=record, **stage.options)
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)
