"""Ridge regression."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.models import linear
from jaxlasso.models.elastic_net import LeastSquaresPath
from jaxlasso.models.penalised import Screen
from jaxlasso.models.ridge_range import run_ridge

_WIDEST_RATIO = 1e3
_VANISHING = 1e-7  # a penalty factor that counts a column as one whole degree of freedom


class Ridge(LeastSquaresPath):
    """Minimises RSS / 2m + alpha · Σ f b² / 2: `ElasticNet` with `l1_ratio=0`, and the same other parameters.

    Its alpha is scikit-learn's `Ridge` alpha divided by m. It is solved in closed form, unless there are bounds,
    unpenalised columns, or penalties of very different strengths.
    """

    l1_ratio = 0.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha, self.standardize, self.fit_intercept = alpha, standardize, fit_intercept
        self.penalty_factor, self.lower, self.upper = penalty_factor, lower, upper
        self.screen, self.solver, self.tol, self.max_iter, self.missing = (screen, solver, tol, max_iter, missing)

    def _has_closed_form(self, data: Data, factor: np.ndarray) -> bool:
        """Where one column's penalty is far weaker than another's, the eigenvalues lose the latter to rounding."""
        if not factor.all() or np.isfinite(self.bounds(data)).any() or self.solver == "cd":
            return False
        spread = 1.0 if self.standardize else np.ptp(linear.extremes(data.X, 0, data.has_missing), axis=0)
        weakness = spread / np.sqrt(factor)
        weakness = weakness[weakness > 0]
        return not weakness.size or bool(weakness.max() <= _WIDEST_RATIO * weakness.min())

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        alpha, factor = grid.column("alpha", self.alpha), self.factors(data, lanes)
        points, p = grid.size, data.X.shape[1]
        if not self._has_closed_form(data, factor):
            fits = super().solve(data, lanes, grid, metric, keep)
            size = run_ridge(self, data, lanes, alpha, np.where(factor > 0, factor, _VANISHING), None, False).size
            return replace(fits, measures=fits.measures | {"size": size[:, :points]})
        out = run_ridge(self, data, lanes, alpha, factor, metric, keep)
        status = np.where(grid.present, Status.CONVERGED, Status.ABSENT).astype(np.int8)
        measures = {
            "size": out.size[:, :points],
            "deviance": out.mean_square[:, :points] * lanes.train.sum(axis=1)[:, None],
        }
        if out.loss is not None:
            measures["loss"] = out.loss[:, :points]
        if not keep:
            return Fits(status, measures)
        kept, fit = linear.kept_lanes(lanes), np.arange(status.size).reshape(status.shape)
        entries = [linear.Entries.of(out.coef[kept, :points, :p], fit[kept])]
        fill, done = out.fill if self.accepts_nan else None, np.ones(status.shape, int)
        store = linear.Coefficients.of(entries, out.intercept[:, :points], p, fill, converged_=done > 0, n_iter_=done)
        return Fits(status, measures, store)
