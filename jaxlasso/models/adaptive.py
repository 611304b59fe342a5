"""The adaptive elastic net."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Axes, Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact, positions_of
from jaxlasso.engine.paths.solving import kept_lanes, solve_paths
from jaxlasso.engine.paths.survey import survey
from jaxlasso.engine.tables import shared_table
from jaxlasso.linear import adaptive, pilot
from jaxlasso.linear.coefficients import Coefficients, Entries
from jaxlasso.models import linear, ranges
from jaxlasso.models.base import Regressor
from jaxlasso.models.penalised import Penalised, Screen
from jaxlasso.models.pilot import flagged, least_bic, ratio_penalty
from jaxlasso.selection.criteria import check_sample_size

L2S = (0.0, 0.01, 0.1)
RATIOS = np.geomspace(1, 1e-4, 50)


def lane_bytes(features: int, n: int, rows: int, points: int) -> int:
    """The memory of one lane of the fused kernel, which has `rows` training and test rows out of n."""
    return 8 * (features * (n + rows + 2 * features + 2 * points) + points * rows // 4)


class AdaptiveElasticNet(Regressor, linear.Linear):
    """The adaptive elastic net (Zou and Zhang, 2009). Every step is redone from each fold's own rows.

    Let E(l1, w) be (1 + l2) times the minimiser of RSS / 2m + l1 · Σ w |b| + l2 · Σ b² / 2, and top(w) the
    least l1 at which it is zero.

    1. b is the E(l1, 1) with the least BIC over 30 log-spaced l1 from top(1) to 0.01 · top(1).
    2. w = (|b| / sd(y) + 1/m)^−gamma.
    3. The model is E(alpha_ratio · top(w), w).

    The default grid is `l2` in 0, 0.01 and 0.1, by 50 values of `alpha_ratio` from 1 to 1e-4. A grid that
    leaves out `alpha_ratio` gets those 50. Other parameters are as for `ElasticNet`.
    """

    solver = "auto"
    batched = ("alpha_ratio",)
    penalty_axes = {"alpha_ratio": 1}  # noqa: RUF012
    has_criteria = True
    ranges = Penalised.ranges | dict.fromkeys(("alpha_ratio", "l2", "gamma"), ranges.NON_NEGATIVE)

    def __init__(
        self,
        alpha_ratio: float = 0.01,
        *,
        l2: float = 0.0,
        gamma: float = 1.0,
        screen: Screen | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha_ratio, self.l2, self.gamma, self.screen = alpha_ratio, l2, gamma, screen
        self.standardize, self.fit_intercept, self.missing = standardize, fit_intercept, missing
        self.tol, self.max_iter = tol, max_iter

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        given: dict[str, Any] = {"l2": L2S} if axes is None else dict(axes)
        given.setdefault("alpha_ratio", RATIOS)
        return Grid.product(given, row_sets.size)

    def refits_with_folds(self, data: Data) -> bool:
        return self.screen is not None or data.X.shape[1] <= adaptive.MOST_COLUMNS

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        check_sample_size(lanes.train, "AdaptiveElasticNet")
        ratio, p = grid.column("alpha_ratio", self.alpha_ratio), data.X.shape[1]
        allowed = np.ones((lanes.size, p), bool)
        if self.screen is not None:
            allowed = self.screen.select(self, data, lanes, np.ones(p))
        if allowed.sum(axis=1).max() <= min(adaptive.MOST_COLUMNS, (lanes.train > 0).sum(axis=1).max()):
            fits = self._fused(data, lanes, allowed, ratio, metric, keep)
            if (fits.status == Status.CONVERGED).all():
                return fits
        return self._in_stages(data, lanes, allowed, ratio, metric, keep)

    def _fused(
        self, data: Data, lanes: Lanes, allowed: np.ndarray, ratio: np.ndarray, metric: Metric | None, keep: bool
    ) -> Fits:
        """One launch of an exact method, which rounding can defeat on nearly dependent columns."""
        count, points = ratio.shape
        order = np.argsort(-ratio, axis=1, kind="stable")
        falling = np.take_along_axis(ratio, order, axis=1)[:, np.minimum(range(bucket(points, 10)), points - 1)]
        columns = positions_of(allowed, allowed.sum(axis=1).max())
        table, most_steps = shared_table(data, self.fit_intercept), np.int32(min(self.max_iter, 2**30))
        shared: Any = (table, linear.responses(data), self.frame, most_steps)
        rows = (compact(lanes.train), linear.test_rows(lanes, metric))
        settings = (np.full((count, 1), float(value)) for value in (self.l2, self.gamma))
        batch: Any = (columns, lanes.response, *rows, *settings, falling)
        static: Any = {"metric": metric, "keep": keep, "missing": data.has_missing}
        held = sum(part.weight.shape[1] for part in rows if part is not None)
        static["lane_bytes"] = lane_bytes(columns.shape[1], table.columns.shape[1], held, falling.shape[1])
        out = run(adaptive.solve, adaptive.Shared(*shared), adaptive.Lane(*batch), device=data.device, **static)
        given = (np.arange(count)[:, None], 0, order.argsort(axis=1))
        converged = out.gap[given] <= adaptive.EXACT
        status = np.where(converged, Status.CONVERGED, Status.UNFINISHED).astype(np.int8)
        measures = {
            "gap": out.gap[given],
            "size": 1.0 * out.size[given],
            "deviance": out.mean_square[given] * lanes.train.sum(axis=1, keepdims=True),
        }
        if out.loss is not None:
            measures["loss"] = out.loss[given]
        if not keep:
            return Fits(status, measures)
        kept, fit = kept_lanes(lanes), np.arange(ratio.size).reshape(ratio.shape)
        fill = np.zeros(allowed.shape)
        fill[allowed] = out.fill[columns >= 0]
        store = Coefficients.of(
            [Entries.of(out.coef[given][kept], fit[kept], columns[kept, None])],
            out.intercept[given],
            allowed.shape[1],
            fill if self.accepts_nan else None,
            converged_=converged,
            dual_gap_=measures["gap"],
            n_iter_=out.steps[given],
        )
        return Fits(status, measures, store)

    def _in_stages(
        self, data: Data, lanes: Lanes, allowed: np.ndarray, ratio: np.ndarray, metric: Metric | None, keep: bool
    ) -> Fits:
        """Each stage on the path solvers that suit the data's shape."""
        found = survey(data, lanes, self.frame)
        unit, inverse_scale = found.scaling.unit, found.scaling.inverse_scale
        pull = allowed * np.abs(found.gradient[:, 0]) / np.where(unit > 0, unit, 1)

        def penalty(weight: Any, ratio: np.ndarray) -> Any:
            top = (pull / weight).max(axis=1, keepdims=True)
            return ratio_penalty(allowed, weight, np.where(top > 0, top, 1) * ratio, self.l2)

        coef, settled = least_bic(self, data, lanes, penalty(1.0, pilot.RATIOS))
        m, sd = lanes.train.sum(axis=1, keepdims=True), np.sqrt(found.null.total)[:, None]
        weight = pilot.adaptive_weights(coef * unit / np.where(unit > 0, inverse_scale, 1), sd, m, self.gamma)
        return flagged(solve_paths(data, lanes, penalty(weight, ratio), self.path_options, metric, keep), settled)
