"""From a penalty to fits: plan the programs, cut the lanes into batches, and drive each down its path."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory, tables
from jaxlasso.engine.padding import compact
from jaxlasso.engine.paths import fitting
from jaxlasso.engine.paths.driver import drive
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.plan import Attempt, Shape, plan
from jaxlasso.engine.paths.route import Route
from jaxlasso.engine.paths.sheet import Sheet
from jaxlasso.engine.paths.survey import Survey, survey
from jaxlasso.engine.process import check_not_forked
from jaxlasso.engine.settings import current
from jaxlasso.engine.steps import Steps
from jaxlasso.linear.blocks import Folds
from jaxlasso.linear.design import Frame
from jaxlasso.linear.penalties.base import Penalty
from jaxlasso.linear.rounds.state import Lane, Response, Shared

_LEAST_TOL = 1e-11  # a smaller gap is lost in rounding
_SURVEY_BYTES = 2**28  # lanes share a pass over the table, up to this much state
_STATE_ARRAYS = 16  # of one value for each coordinate or row, in a lane's state and its temporaries


class Options(NamedTuple):
    """A model's settings, apart from its penalty."""

    frame: Frame
    solver: str  # "auto" or "cd"
    tol: float
    max_iter: int
    imputes: bool


def solve_paths(
    data: Data,
    lanes: Lanes,
    penalty: Penalty,
    options: Options,
    metric: Metric | None,
    keep: bool,
    order: np.ndarray | None = None,
) -> Fits:
    """Certified fits for every lane and point, under `data.loss`.

    Fits are numbered by point, then by variant, unless `order` (points, variants) gives each one's number.
    """
    check_not_forked()
    memory.keep_freed_memory()
    (n, p), loss, intercept = data.X.shape, data.loss, bool(options.frame.intercept)
    has_free_slopes = penalty.refit.count > 0 or not (penalty.l1 + penalty.l2).all()
    if not loss.is_quadratic and penalty.ridge is None and has_free_slopes:
        penalty = replace(penalty, ridge=np.zeros((1, p)))
    shape = _shape(data, lanes, penalty, options)
    attempts = plan(shape)
    first = attempts[0]
    is_one_gram = first.rows is None and all(attempt.seats >= p for attempt in attempts)
    blocks = tables.shared_blocks(data, lanes, intercept) if is_one_gram else None
    matrix = (tables.shared_matrix if first.is_whole else tables.checking_matrix)(data, intercept)
    pivot = tables.shared_table(data, intercept).pivot[:p]
    number = np.arange(penalty.l1.shape[1] * penalty.refit.variants).reshape(-1, penalty.refit.variants)
    job = Job(
        steps=Steps(data.device),
        shared=Shared(matrix, pivot, penalty.lower, penalty.upper, options.frame.intercept, blocks and blocks.moments),
        loss=loss,
        penalty=penalty,
        attempts=attempts,
        tol=max(options.tol, _LEAST_TOL),
        max_iter=min(options.max_iter, 2**30),
        metric=None if lanes.test is None else metric,
        is_kept=kept_lanes(lanes) & keep,
        sheet=Sheet(lanes.size, number if order is None else order, loss.predictors),
    )
    for attempt in attempts[1:]:
        if attempt.is_expected:
            fitting.prepare(job, attempt)
    if job.metric is None or (blocks is not None and blocks.holds_tests and job.metric.name == "mse"):
        lanes = lanes._replace(test=None)  # nothing is scored, or the blocks' moments give the score

    state_bytes = 8 * _STATE_ARRAYS * loss.predictors * (p + n)
    rows = shape.rows * (blocks is None) + (0 if lanes.test is None else np.count_nonzero(lanes.test, axis=1).max())
    work_bytes = _work_bytes(first, loss.predictors, int(rows)) + state_bytes // 4
    at_once = memory.lanes_that_fit(min(lanes.size, max(_SURVEY_BYTES // state_bytes, 8)), state_bytes)
    fill = [
        _solve_together(
            job, data, own, lanes.take(own), options, blocks and job.steps.take(blocks.folds, own), work_bytes
        )
        for own in np.array_split(np.arange(lanes.size), -(-lanes.size // at_once))
    ]
    fits = job.sheet.fits(job.tol, "deviance" if job.metric is None else "loss")
    if job.metric is None:
        fits.measures["deviance"] *= lanes.train.sum(axis=1, keepdims=True)
    if not keep:
        return fits
    means = np.concatenate(fill) + pivot if options.imputes else None
    return replace(fits, store=job.sheet.store(fits, p, means, loss.intercept_shape))


def kept_lanes(lanes: Lanes) -> np.ndarray:
    """The lanes whose parameters a store must hold."""
    return np.ones(lanes.size, bool) if lanes.test is None else lanes.test.sum(axis=1) == 0


def _shape(data: Data, lanes: Lanes, penalty: Penalty, options: Options) -> Shape:
    l1, l2 = np.fmax(penalty.l1, 0), penalty.l2
    is_bounded = np.isfinite(penalty.lower).any() or np.isfinite(penalty.upper).any()
    return Shape(
        loss=data.loss,
        table_rows=len(data.X),
        rows=int(np.count_nonzero(lanes.train, axis=1).max()),
        columns=int(np.isfinite(penalty.l1_factor).sum(axis=1).max()),
        points=l1.shape[1],
        has_l1=bool(l1.any()),
        has_l2=bool((l2 > 0).any()),
        l2_varies=bool((np.fmax.reduce(l2, axis=1) > np.fmin.reduce(l2, axis=1)).any()),
        is_plain=bool(not is_bounded and penalty.l1_factor.all() and l1.max(axis=1).all()),
        has_refits=penalty.refit.count > 0,
        wants_cd=options.solver == "cd",
        wants_float32=current().precision == "float32",
    )


def _work_bytes(attempt: Attempt, predictors: int, rows: int) -> int:
    """About what one lane's round holds: its columns and predictions on so many rows, its problem and its fits."""
    by_seat = 2 * rows + (attempt.rows or attempt.seats) + 2 * attempt.points
    return 8 * (attempt.seats * by_seat + attempt.points * predictors * rows)


def _solve_together(
    job: Job, data: Data, numbers: np.ndarray, lanes: Lanes, options: Options, folds: Folds | None, work_bytes: int
) -> np.ndarray:
    """Solve lanes that share one survey of the table. Returns their columns' means, if those are imputed."""
    found = survey(data, lanes, options.frame)
    lane = _lane(job.penalty, data, numbers, lanes, found, folds)
    route = Route.of(job.penalty.l1[numbers], job.penalty.l2[numbers])

    def solve_batch(part: slice) -> None:
        drive(job, numbers[part], *job.steps.take((lane, found.share, found.gradient, route), part))

    job.steps.in_batches(solve_batch, lanes.size, work_bytes)
    return np.asarray(found.scaling.mean if options.imputes else found.scaling.mean[:, :0].copy())


def _lane(penalty: Penalty, data: Data, numbers: np.ndarray, lanes: Lanes, found: Survey, folds: Folds | None) -> Lane:
    def own(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values if len(values) == 1 else values[numbers], found.scaling.mean.shape)

    test = None
    if lanes.test is not None:
        rows = compact(lanes.test)
        y = data.y[lanes.response[:, None], rows.position]
        test = Response(rows, y, found.null.level[:, :, None] + data.offset_at(rows.position)[:, None])
    return Lane(
        scaling=found.scaling,
        null=found.null,
        train=found.train,
        test=test,
        folds=folds,
        l1_factor=np.where(found.scaling.inverse_scale > 0, own(penalty.l1_factor), np.inf),
        l2_factor=own(penalty.l2_factor),
        ridge=None if penalty.ridge is None else own(penalty.ridge),
    )
