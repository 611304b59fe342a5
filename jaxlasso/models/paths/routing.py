"""From a model's penalty to fits: sort and pad the points, pick a route by shape, and undo both afterwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.padding import bucket, pad
from jaxlasso.linear import path
from jaxlasso.linear.quadratic import Path
from jaxlasso.models import linear
from jaxlasso.models.paths import whole, wide
from jaxlasso.models.paths.job import Job, Penalty, Sheet

_LEAST_TOL = 1e-11  # a smaller gap is lost in rounding


def solve_paths(
    model: Any,
    data: Data,
    lanes: Lanes,
    penalty: Penalty,
    metric: Metric | None,
    keep: bool,
    order: np.ndarray | None = None,
    route: Callable[[Job, Sheet], None] | None = None,
) -> Fits:
    """Certified fits for every lane and point.

    `model` gives `frame`, `solver`, `tol`, `max_iter` and `accepts_nan`. Fits are numbered by point, then by variant,
    unless `order` (points, variants) gives each one's number. A loss other than least squares gives its own `route`.
    """
    table = linear.shared_table(data, model.fit_intercept)
    features, (count, points) = len(table.columns), penalty.l1.shape
    by_strength = np.argsort(-(penalty.l1 + penalty.l2), axis=1, kind="stable")  # NaN sorts last
    present = ~np.isnan(penalty.l1)
    l1, l2 = (
        pad(np.nan_to_num(values[np.arange(count)[:, None], by_strength]), bucket(points))
        for values in (penalty.l1, penalty.l2)
    )
    requests: Any = (
        lanes.response,
        linear.test_rows(lanes, metric),
        Path(l1, l2, present.sum(axis=1, dtype=np.int32)),  # type: ignore[arg-type]
        np.broadcast_to(pad(penalty.l1_factor, features, fill=np.inf), (count, features)),
        np.broadcast_to(pad(penalty.l2_factor, features), (count, features)),
        np.zeros((count, 1)) if penalty.shape is None else penalty.shape,
        penalty.gain,
        linear.kept_lanes(lanes) & keep,
        None if penalty.ridge is None else np.broadcast_to(pad(penalty.ridge, features), (count, features)),
    )
    tol = max(model.tol, _LEAST_TOL)
    bounds = (pad(penalty.lower, features, fill=-np.inf), pad(penalty.upper, features, fill=np.inf))
    shared: Any = (
        table,
        linear.responses(data),
        model.frame,
        *bounds,
        np.float64(tol),
        np.int32(min(model.max_iter, 2**30)),
    )
    method = path.Method(model.solver, 0, penalty.then, metric, keep, data.has_missing)
    rows = int((lanes.train > 0).sum(axis=1).max())
    job = Job(data, lanes, path.Shared(*shared), path.Request(*requests), method, rows)
    sheet = Sheet(job)
    columns = int(np.isfinite(penalty.l1_factor).sum(axis=1).max())
    (route or (whole.solve if whole.suits(job.rows, columns) else wide.solve))(job, sheet)

    variants = sheet.shape[2]
    number = np.arange(points * variants).reshape(points, variants) if order is None else order
    destination = np.arange(count)[:, None, None] * number.size + number[by_strength]

    def arranged(values: np.ndarray) -> np.ndarray:
        result = np.empty(destination.size, values.dtype)
        result[destination] = values[:, :points] if values.ndim == 3 else values[:, :points, None]
        return result.reshape(count, -1)

    absent = np.arange(sheet.shape[1]) >= job.requests.path.count[:, None]
    status = arranged(np.where(absent, Status.ABSENT, np.where(sheet.gap <= tol, Status.CONVERGED, Status.UNFINISHED)))
    measures = {
        "gap": arranged(sheet.gap),
        "size": arranged(sheet.size),
        "deviance": arranged(sheet.mean_square) * lanes.train.sum(axis=1, keepdims=True),
    }
    if metric is not None:
        measures["loss"] = arranged(sheet.loss)
    if not keep:
        return Fits(status.astype(np.int8), measures)
    renumber = pad(destination, sheet.shape[1], axis=1).ravel()
    store = linear.Coefficients.of(
        [part._replace(fit=renumber[part.fit]) for part in sheet.entries],
        arranged(sheet.intercept),
        data.X.shape[1],
        sheet.fill if model.accepts_nan else None,
        converged_=status == Status.CONVERGED,
        dual_gap_=measures["gap"],
        n_iter_=arranged(np.maximum(sheet.steps, 1)),
    )
    return Fits(status.astype(np.int8), measures, store)
