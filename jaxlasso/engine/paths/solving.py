"""From a penalty to fits: plan the programs, cut the lanes into batches, and drive each down its path."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory, tables
from jaxlasso.engine.paths import fitting
from jaxlasso.engine.paths.batching import Cost, groups, solve_group
from jaxlasso.engine.paths.ending import Ending
from jaxlasso.engine.paths.job import Job, Options
from jaxlasso.engine.paths.plan import Shape, plan
from jaxlasso.engine.paths.sheet import Sheet
from jaxlasso.engine.process import check_not_forked
from jaxlasso.engine.settings import current
from jaxlasso.engine.steps import Steps
from jaxlasso.linear.penalties.base import Penalty
from jaxlasso.linear.rounds.state import Shared

_LEAST_TOL = 1e-11  # a smaller gap is lost in rounding


def solve_paths(
    data: Data,
    lanes: Lanes,
    penalty: Penalty,
    options: Options,
    metric: Metric | None,
    keep: bool,
    order: np.ndarray | None = None,
    may_end: bool = False,
) -> Fits:
    """Certified fits for every lane and point, under `data.loss`.

    Fits are numbered by point, then by variant, unless `order` (points, variants) gives each one's number.
    With `may_end`, the points must run from the strongest penalty down, and the lanes' `tunings` may end early.
    """
    check_not_forked()
    memory.keep_freed_memory()
    p, loss, intercept = data.X.shape[1], data.loss, bool(options.frame.intercept)
    has_free_slopes = penalty.refit.frees_slopes or not (penalty.l1 + penalty.l2).all()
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
    may_end &= metric is not None
    job = Job(
        steps=Steps(data.device),
        shared=Shared(matrix, penalty.lower, penalty.upper, options.frame.intercept, blocks and blocks.moments),
        loss=loss,
        penalty=penalty,
        attempts=attempts,
        tol=max(options.tol, _LEAST_TOL),
        max_iter=min(options.max_iter, 2**30),
        metric=None if lanes.test is None else metric,
        is_kept=kept_lanes(lanes) & keep,
        sheet=Sheet(lanes.size, number if order is None else order, loss.predictors),
        ending=Ending.of(lanes, _usable_columns(data, lanes, penalty), data.classes is not None) if may_end else None,
    )
    for attempt in attempts[1:]:
        if attempt.is_expected:
            fitting.prepare(job, attempt)
    if job.metric is None or (blocks is not None and blocks.holds_tests and job.metric.name == "mse"):
        lanes = lanes._replace(test=None)  # nothing is scored, or the blocks' moments give the score

    rows = shape.rows * (blocks is None) + (0 if lanes.test is None else np.count_nonzero(lanes.test, axis=1).max())
    cost = Cost.of(job, data, int(rows))
    fill = [
        solve_group(job, data, lanes, own, options, blocks and blocks.folds, cost)
        for own in groups(job, lanes.size, cost)
    ]
    if job.ending is not None:
        job.ending.cut(job.sheet)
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


def _usable_columns(data: Data, lanes: Lanes, penalty: Penalty) -> np.ndarray:
    """For each lane, from its own rows alone."""
    return np.asarray(np.minimum(np.isfinite(penalty.l1_factor).sum(axis=1), data.width(lanes.train)))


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
        is_plain=bool(not is_bounded and penalty.l1_factor.all() and (l1.max(axis=1).all() or not l1.any())),
        is_penalised=not (penalty.l1 + l2 == 0).any(),
        has_refits=penalty.refit.count > 0,
        wants_cd=options.solver == "cd",
        wants_float32=current().precision == "float32",
    )
