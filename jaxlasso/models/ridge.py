"""Ridge regression."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact, pad
from jaxlasso.engine.paths.solving import kept_lanes
from jaxlasso.engine.tables import extremes, shared_table
from jaxlasso.linear import ridge
from jaxlasso.linear.coefficients import Coefficients, Entries
from jaxlasso.models import linear
from jaxlasso.models.elastic_net import LeastSquaresPath
from jaxlasso.models.penalised import Screen

_WIDEST_RATIO = 1e3
_FEW_ROWS = 128  # with no more, padding costs less than another launch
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
        spread = 1.0 if self.standardize else np.ptp(extremes(data.X, 0, data.has_missing), axis=0)
        weakness = spread / np.sqrt(factor)
        weakness = weakness[weakness > 0]
        return not weakness.size or bool(weakness.max() <= _WIDEST_RATIO * weakness.min())

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        alpha, factor = grid.column("alpha", self.alpha), self.factors(data, lanes)
        points, p = grid.size, data.X.shape[1]
        if not self._has_closed_form(data, factor):
            fits = super().solve(data, lanes, grid, metric, keep)
            size = self._run(data, lanes, alpha, np.where(factor > 0, factor, _VANISHING), None, False).size
            return replace(fits, measures=fits.measures | {"size": size[:, :points]})
        out = self._run(data, lanes, alpha, factor, metric, keep)
        status = np.where(grid.present, Status.CONVERGED, Status.ABSENT).astype(np.int8)
        measures = {
            "size": out.size[:, :points],
            "deviance": out.mean_square[:, :points] * lanes.train.sum(axis=1)[:, None],
        }
        if out.loss is not None:
            measures["loss"] = out.loss[:, :points]
        if not keep:
            return Fits(status, measures)
        kept, fit = kept_lanes(lanes), np.arange(status.size).reshape(status.shape)
        entries = [Entries.of(out.coef[kept, :points, :p], fit[kept])]
        fill, done = out.fill if self.accepts_nan else None, np.ones(status.shape, int)
        store = Coefficients.of(entries, out.intercept[:, :points], p, fill, converged_=done > 0, n_iter_=done)
        return Fits(status, measures, store)

    def _run(
        self, data: Data, lanes: Lanes, alpha: np.ndarray, factor: np.ndarray, metric: Metric | None, keep: bool
    ) -> Any:
        """A `ridge.Result` for `alpha` (lanes, points), with the points padded."""
        table = shared_table(data, self.fit_intercept)
        features, points = len(table.columns), bucket(alpha.shape[1]) if alpha.shape[1] > 1 else 1
        if keep:
            memory.require(48 * alpha.size * features, f"Keeping {alpha.size:,} dense fits")
        alpha = pad(np.nan_to_num(alpha), points)
        factor = np.broadcast_to(pad(factor, features, fill=np.inf), (lanes.size, features))
        shared: Any = (table, linear.responses(data), self.frame)

        def launch(own: np.ndarray) -> Any:
            some = lanes.take(own)
            batch: Any = (compact(some.train), linear.test_rows(some, metric), some.response, alpha[own], factor[own])
            return run(
                ridge.solve_ridge,
                ridge.Shared(*shared),
                ridge.Lane(*batch),
                device=data.device,
                lane_bytes=8 * (5 * table.columns.size + 2 * points * sum(table.columns.shape)),
                metric=metric,
                keep=keep,
                missing=data.has_missing,
            )

        # Wide lanes cost the cube of their padded rows, so the few with the most rows must not set that for all.
        rows = (lanes.train > 0).sum(axis=1)
        is_long = (rows > bucket(int(np.median(rows)))) & (_FEW_ROWS < rows.max() < features)
        if not is_long.any():
            return launch(np.arange(lanes.size))
        given = np.argsort(is_long, kind="stable").argsort()
        parts = (launch(np.flatnonzero(is_long == long)) for long in (False, True))
        return jax.tree.map(lambda *each: np.concatenate(each)[given], *parts)
