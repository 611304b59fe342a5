"""The lasso and the elastic net."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.paths.solving import solve_paths
from jaxlasso.engine.paths.survey import survey
from jaxlasso.linear.penalties.base import Penalty, Refit
from jaxlasso.linear.penalties.relaxed import Relaxed
from jaxlasso.models import reweighting
from jaxlasso.models.base import Regressor
from jaxlasso.models.penalised import Penalised, Screen
from jaxlasso.models.pilot import flagged
from jaxlasso.models.unpenalised import Reported, Unpenalised

_RIDGE_ABOVE, _RIDGE_DECADES = 100.0, 13.0  # data with little noise wants next to no shrinkage
_ON_DEMAND = 3  # decades at the foot of a ridge grid, where Newton steps are slow and their fits seldom chosen
_FEW_COLUMNS, _FEW_ENTRIES = 64, 2**12  # with no more, a whole path costs less than a second call of the engine


class PenaltyPath(Penalised):
    """A model on the path engine, whatever its loss. A subclass may change the `_refit`."""

    l1_ratio: float
    relax: float
    penalty: str = "lasso"
    gamma: float | None = None
    ranges = Penalised.ranges | reweighting.RANGES
    batched = ("alpha", "relax")
    crossed = ("relax",)

    def refits_with_folds(self, data: Data) -> bool:
        """Where a lane is cheap, or shares its Gram blocks with the folds."""
        if not data.loss.is_quadratic:
            return data.X.size <= _FEW_ENTRIES
        return data.X.shape[1] <= max(len(data.X) // 2, _FEW_COLUMNS)

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        order = grid.along("alpha", "relax")[0]
        alpha, factor = grid.column("alpha", self.alpha)[:, order[:, 0]], self.factors(data, lanes)
        refit = self._refit(tuple(grid.column("relax", getattr(self, "relax", 0.0))[0, order[0]].tolist()))
        l1, l2 = alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
        l1_factor, is_settled = reweighting.l1_factors(self, data, lanes, factor)
        penalty = Penalty(l1, l2, l1_factor, factor, *self.bounds(data), refit.under(data.loss))
        fits = self.solve_penalty(data, lanes, penalty, metric, keep, order)
        return fits if is_settled.all() else flagged(fits, is_settled)

    def _refit(self, relax: tuple[float, ...]) -> Refit:
        if self.penalty in reweighting.CONCAVE:
            return reweighting.concave_refit(self.penalty, self.gamma, relax)
        return Refit() if relax == (0,) else Relaxed(relax)

    def solve_penalty(
        self,
        data: Data,
        lanes: Lanes,
        penalty: Penalty,
        metric: Metric | None,
        keep: bool,
        order: np.ndarray | None = None,
    ) -> Fits:
        """`solve_paths`, with the unpenalised columns made to have unique and finite coefficients."""
        may_end = not isinstance(penalty.refit, Relaxed)  # whose loss jumps with each change of the support
        position = np.flatnonzero(penalty.l1_factor[0] == 0)  # no screen drops one, so every lane has the same
        if not position.size:
            return solve_paths(data, lanes, penalty, self.path_options, metric, keep, order, may_end)
        free = Unpenalised(data, position, self.frame, penalty.lower, penalty.upper)
        treatments = free.treatments(lanes)
        held = free.spread([own.held for own in treatments])
        penalty = replace(penalty, l1_factor=np.where(held, np.inf, penalty.l1_factor))
        if not data.loss.is_quadratic:
            penalty = replace(penalty, ridge=free.spread([own.ridge for own in treatments]))
        fits = solve_paths(data, lanes, penalty, self.path_options, metric, keep, order, may_end)
        return replace(fits, store=fits.store and Reported(fits.store, position, free.unbounded, treatments))

    def _alpha_range(self, data: Data, row_sets: Lanes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factor = self.factors(data, row_sets)
        if self.l1_ratio == 0:
            return self._ridge_range(data, row_sets, factor)
        top = self.top(data, row_sets, reweighting.l1_factors(self, data, row_sets, factor)[0])
        return self._range_below(data, row_sets, top, self.l1_ratio)

    def _ridge_range(
        self, data: Data, row_sets: Lanes, factor: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """No alpha zeroes a ridge fit, so its grid spans the eigenvalues: from above their sum down to rounding."""
        found = survey(data, row_sets, self.frame)
        penalty = found.scaling.unit**2 * np.where(factor < np.inf, factor, 0)
        trace = np.divide(1, penalty, out=np.zeros_like(penalty), where=penalty > 0).sum(axis=1)
        # Where the columns' scales differ, so do their penalties, and each needs the whole range.
        strongest, weakest = penalty.max(axis=1), np.where(penalty > 0, penalty, np.inf).min(axis=1)
        deepest = _RIDGE_DECADES + np.log10(np.maximum(strongest / weakest, 1))
        decades = deepest if data.loss.is_quadratic else deepest - _ON_DEMAND
        return _RIDGE_ABOVE * trace * found.null.curvature, decades, deepest

    def top(self, data: Data, row_sets: Lanes, factor: np.ndarray) -> np.ndarray:
        """For each row set, the least l1 at which every penalised coefficient is zero."""
        found = survey(data, row_sets, self.frame, self._unpenalised_fit(data, row_sets, factor))
        (lower, upper), unit = self.bounds(data), found.scaling.unit
        pull = np.maximum(found.gradient * (upper > 0), -found.gradient * (lower < 0)).max(axis=1)
        return np.asarray((pull / np.where(unit > 0, unit, 1) / np.where(factor > 0, factor, np.inf)).max(axis=1))

    def _unpenalised_fit(self, data: Data, row_sets: Lanes, factor: np.ndarray) -> np.ndarray | None:
        """The linear predictor (lanes, predictors, n) of the unpenalised columns alone, if there are any."""
        if factor.all():
            return None
        alone, ones = np.where(factor == 0, 0, np.inf), np.ones((row_sets.size, 1))
        null = Penalty(ones, 0 * ones, alone, np.zeros_like(alone), *self.bounds(data))
        store = self.solve_penalty(data, row_sets._replace(test=None), null, None, keep=True).store
        assert store is not None
        return np.stack([np.atleast_2d(store.predict(data, slice(None), lane)[0].T) for lane in range(row_sets.size)])


class LeastSquaresPath(Regressor, PenaltyPath):
    """A least-squares model on the path engine."""


class ElasticNet(LeastSquaresPath):
    """Minimises RSS / 2m + alpha · Σ f (l1_ratio · |b| + (1 − l1_ratio) · b² / 2), with a free intercept.

    This is scikit-learn's scale, but on standardised columns by default. `coef_` is in the data's units.

    penalty: what becomes of the |b| term. "scad" and "mcp" level it off, as in `SCAD` and `MCP`. "adaptive" weights
        each column's by a pilot fit. With `l1_ratio=1` there is no ridge term beside them.
    gamma: their shape; by default 3.7, 3 and 1.
    penalty_factor: f, for each column or by name. 0 leaves a column unpenalised, and infinity excludes it.
        An unpenalised text column is reported against its commonest level, whose coefficient is 0.
    lower, upper: bounds on the coefficients, in the data's units. They must include 0.
    relax: from 0, the penalised fit, to 1, least squares on that fit's support.
    screen: a rule such as `SIS()` that first keeps some columns, from the training rows alone.
    solver: "auto" picks by the data's shape; "cd" is cyclic coordinate descent.
    tol: the largest duality gap, relative to the objective of the intercept-only model.
    max_iter: the most steps (pivots, or sweeps for "cd") at one alpha.
    missing: "mean" replaces NaN by the column's mean over the training rows.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        penalty: str = "lasso",
        gamma: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        relax: float = 0.0,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.penalty, self.gamma = penalty, gamma
        self.alpha, self.l1_ratio, self.standardize, self.fit_intercept = (alpha, l1_ratio, standardize, fit_intercept)
        self.penalty_factor, self.lower, self.upper, self.relax = penalty_factor, lower, upper, relax
        self.screen, self.solver, self.tol, self.max_iter, self.missing = (screen, solver, tol, max_iter, missing)


class Lasso(LeastSquaresPath):
    """Minimises RSS / 2m + alpha · Σ f |b|: `ElasticNet` with `l1_ratio=1`, and the same other parameters."""

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        relax: float = 0.0,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha, self.standardize, self.fit_intercept = alpha, standardize, fit_intercept
        self.penalty_factor, self.lower, self.upper, self.relax = penalty_factor, lower, upper, relax
        self.screen, self.solver, self.tol, self.max_iter, self.missing = (screen, solver, tol, max_iter, missing)
