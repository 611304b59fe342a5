"""The lasso by subgradient descent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from sklearn.utils import check_random_state

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.fits import Fits, Status, Store
from jaxlasso.core.grid import Axes, Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.core.work import Work
from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact, pad, positions_of
from jaxlasso.engine.paths.job import Options
from jaxlasso.engine.paths.solving import kept_lanes, solve_paths
from jaxlasso.engine.paths.survey import survey
from jaxlasso.engine.tables import shared_table
from jaxlasso.linear import optimizers, subgradient
from jaxlasso.linear.coefficients import Coefficients, Entries
from jaxlasso.linear.design import reciprocal
from jaxlasso.models import linear, ranges
from jaxlasso.models.base import Regressor
from jaxlasso.models.penalised import Penalised, Screen
from jaxlasso.models.pilot import ratio_penalty
from jaxlasso.models.ranges import Seed

_BLOCK = 32  # points in a lane: few enough that a batch of lanes stays in cache
_SECONDS_FOR_A_PRODUCT = 1e-10  # of two numbers in a step, on one core
_CERTIFIED_GAP, _MOST_PIVOTS = 1e-9, 100_000  # of the lasso fit that recorded curves are held against
_LAM_SHARES = np.geomspace(0.3, 3e-4, 7)


def _is_optimizer(value: Any) -> bool:
    return (
        value is None
        or isinstance(value, str)
        or callable(value)
        or (hasattr(value, "init") and hasattr(value, "update"))
    )


@dataclass(frozen=True)
class _Recorded:
    """A `Store` whose fits know their objective at each step, and its least value."""

    fitted: Store
    objective: np.ndarray  # (lanes, points, 1 + steps)
    optimum: np.ndarray

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        return self.fitted.predict(data, rows, lane, points)

    def state(self, lane: int, point: int) -> dict[str, Any]:
        recorded = {"objective_": self.objective[lane, point].copy(), "optimum_": float(self.optimum[lane, point])}
        return self.fitted.state(lane, point) | recorded


class SubgradientLasso(Regressor, linear.Linear):
    """Minimises RSS + lam · Σ|b| on standardised columns by b ← b − step · (2 Zᵀ(Zb − y) + lam · sign b).

    It gives no exact zeros and no certificate; `Lasso` gives both. The default grid is seven values of `lam`, from
    0.3 to 3e-4 of the one that zeroes every coefficient. From that one up, the default step gives the mean of y.

    step: stable only under 1 / (largest eigenvalue of ZᵀZ, ones included). None is 0.9 of each fit's own bound.
    decay: step t is step / (1 + decay · t).
    init: "zeros", with the intercept at the mean, or "normal", a draw from N(0, 1) by `random_state`.
    tol: a fit has converged, and stops, once a plain step of 0.9 of the bound would be no longer than tol · sd(y).
    optimizer: a function such as `optax.adam`, which is given the step; its name, as in "adam" or "sgd(momentum=0.9)";
        or an Optax optimiser with its own step.
        With `step=None`, one that ignores the gradient's size moves each slope by up to 0.01 · sd(y) a step.
    record: keep `objective_`, the objective at the start and after each of `max_iter` steps, and `optimum_`, its
        least value by a certified lasso fit. Once a fit has stopped, its last value repeats. `plot` draws them.
    screen: a rule such as `SIS()` that first keeps some columns, from the training rows alone.
    """

    batched = ("step", "lam", "decay", "tol")
    penalty_axes = {"lam": 1}  # noqa: RUF012
    certified = False
    ranges = linear.Linear.ranges | {
        "step": ranges.POSITIVE.or_none(),
        "lam": ranges.NON_NEGATIVE,
        "decay": ranges.NON_NEGATIVE,
        "init": ranges.one_of("zeros", "normal"),
        "optimizer": ranges.Range(
            "an Optax optimiser, its name, a function from a step to one, or None", _is_optimizer
        ),
        "record": ranges.FLAG,
        "random_state": ranges.SEED,
        "screen": Penalised.ranges["screen"],
    }

    def __init__(
        self,
        step: float | None = None,
        lam: float = 1.0,
        *,
        decay: float = 0.0,
        init: str = "zeros",
        max_iter: int = 1000,
        tol: float = 1e-6,
        optimizer: Any = None,
        record: bool = False,
        screen: Screen | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: str = "error",
        random_state: Seed = 0,
    ) -> None:
        self.step, self.lam, self.decay, self.init = step, lam, decay, init
        self.max_iter, self.tol, self.optimizer, self.record = max_iter, tol, optimizer, record
        self.standardize, self.fit_intercept, self.missing = standardize, fit_intercept, missing
        self.random_state, self.screen = random_state, screen

    def check(self, axes: Axes) -> None:
        super().check(axes)
        for optimizer in axes.get("optimizer", [self.optimizer]):
            if isinstance(optimizer, str):
                optimizers.named(optimizer)
        if hasattr(self.optimizer, "update") and any(len(axes.get(name, ())) > 1 for name in ("step", "decay")):
            raise InputError(
                "This optimizer has its own step, so a grid over step or decay would change nothing. "
                "Pass the function that makes it, such as optax.adam."
            )

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        grid = Grid.product(axes or {}, row_sets.size)
        if axes is not None:
            return grid
        found = survey(data, row_sets, self.frame)
        pull = np.abs(found.gradient[:, 0]) / np.where(found.scaling.unit > 0, found.scaling.unit, 1)
        if self.screen is not None:
            pull *= self._screened(data, row_sets)
        top = 2 * row_sets.train.sum(axis=1) * pull.max(axis=1)
        return grid.with_automatic("lam", top[:, None, None] * _LAM_SHARES)

    def refits_with_folds(self, data: Data) -> bool:
        return True  # the bound falls as rows are added, so a point is eligible only if its refit is stable too

    def work(self, data: Data, grid: Grid) -> Work:
        products = self.max_iter * data.X.shape[1] * min(data.X.shape)
        return Work(1, _SECONDS_FOR_A_PRODUCT * products).times(grid.size)

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        table, p = shared_table(data, self.fit_intercept), data.X.shape[1]
        if keep:
            memory.require(48 * lanes.size * grid.size * p, f"Keeping {lanes.size * grid.size:,} dense fits")
        blocks = -(-grid.size // _BLOCK)
        block = bucket(-(-grid.size // blocks)) if grid.size > 1 else 1
        record = subgradient.recorded_steps(self.max_iter) if self.record and keep else 0
        if record:
            memory.require(24 * lanes.size * blocks * block * record, f"Recording {self.max_iter:,} steps of every fit")
        screened = None if self.screen is None else self._screened(data, lanes)
        columns = None if screened is None else positions_of(screened, screened.sum(axis=1).max())
        point = np.minimum(np.arange(blocks * block), grid.size - 1).reshape(blocks, block)
        batch = self._batch(data, lanes, grid, metric, point, columns)
        features = len(table.columns) if columns is None else columns.shape[1]
        out = run(
            subgradient.descend,
            subgradient.Shared(table, linear.responses(data), self.frame, np.int32(self.max_iter)),  # type: ignore[arg-type]
            batch if batch.decay.any() else batch._replace(decay=None),
            device=data.device,
            lane_bytes=32 * features * (batch.train.weight.shape[1] + 2 * block) + 24 * block * record,
            lockstep=True,
            quick_compile=False,
            optimizer=self.optimizer,
            metric=metric,
            keep=keep,
            missing=data.has_missing,
            record=record,
        )

        def by_point(values: np.ndarray) -> np.ndarray:
            by_lane = values.reshape(blocks, lanes.size, *values.shape[1:]).swapaxes(0, 1)
            return by_lane.reshape(lanes.size, blocks * block, *values.shape[2:])[:, : grid.size]

        status = by_point(out.status)
        measures = {"bound": np.broadcast_to(out.bound[: lanes.size, None], status.shape)}
        if out.loss is not None:
            measures["loss"] = by_point(out.loss)
        if not keep:
            return Fits(status, measures)
        kept = kept_lanes(lanes)
        fit = np.arange(status.size).reshape(status.shape)
        fill = out.fill[: lanes.size]
        if columns is not None:
            fill = np.zeros((lanes.size, p))
            fill[screened] = out.fill[: lanes.size][columns >= 0]
        own = np.arange(p) if columns is None else columns[kept, None, :p]
        store = Coefficients.of(
            [Entries.of(by_point(out.coef)[kept, :, :p], fit[kept], own)],
            by_point(out.intercept),
            p,
            fill if self.accepts_nan else None,
            converged_=status == Status.CONVERGED,
            bound_=measures["bound"],
            n_iter_=by_point(np.repeat(out.steps[:, None], block, axis=1)),
        )
        if not record:
            return Fits(status, measures, store)
        measures["optimum"] = np.full(status.shape, np.nan)
        if (own := np.flatnonzero(kept)).size:
            allowed = np.ones((1, p), bool) if screened is None else screened[own]
            lam = grid.column("lam", self.lam)[own]
            measures["optimum"][own] = self._optimum(data, lanes._replace(test=None).take(own), allowed, lam)
        objective = by_point(out.objective)[:, :, : self.max_iter + 1]
        return Fits(status, measures, _Recorded(store, objective, measures["optimum"]))

    def _optimum(self, data: Data, lanes: Lanes, allowed: np.ndarray, lam: np.ndarray) -> np.ndarray:
        """(lanes, points): the least objective on the `allowed` columns, or NaN if it could not be certified."""
        distinct, own = np.unique(lam, axis=1, return_inverse=True)
        penalty = ratio_penalty(allowed, 1.0, distinct / (2 * lanes.train.sum(axis=1, keepdims=True)))
        options = Options(self.frame, "auto", _CERTIFIED_GAP, _MOST_PIVOTS, self.accepts_nan)
        fits, scaling = (
            solve_paths(data, lanes, penalty, options, None, keep=True),
            survey(data, lanes, self.frame).scaling,
        )
        assert fits.store is not None
        scale, length = scaling.unit * reciprocal(scaling.inverse_scale), np.empty(distinct.shape)
        for lane, point in np.ndindex(distinct.shape):
            length[lane, point] = np.abs(fits.store.state(lane, point)["coef_"]) @ scale[lane]
        least = np.where(fits.status == Status.CONVERGED, fits.measures["deviance"] + distinct * length, np.nan)
        return np.asarray(least[:, own.ravel()])

    def _batch(
        self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, point: np.ndarray, columns: np.ndarray | None
    ) -> Any:
        """A `subgradient.Lane` for each lane and each block of points in `point` (blocks, points)."""
        # A batch holds the same points in many folds, since those tend to stop at the same time.
        owner, point = np.tile(np.arange(lanes.size), len(point)), np.repeat(point, lanes.size, axis=0)
        rows = (compact(lanes.train), linear.test_rows(lanes, metric), lanes.response)
        values = [grid.column(name, getattr(self, name)) for name in self.batched], self._shortest(lanes, grid)
        values, shortest = jax.tree.map(lambda column: column[owner[:, None], point], values)
        if (start := self._starts(lanes, grid, data.X.shape[1])) is not None:
            start = start[owner[:, None], point if start.shape[1] > 1 else [[0]]].swapaxes(1, 2)
            start = pad(start, bucket(data.X.shape[1]) + 1, axis=1)
            if columns is not None:
                start = np.take_along_axis(start, np.pad(columns + 1, ((0, 0), (1, 0)))[owner, :, None], 1)
        rows, columns = jax.tree.map(lambda leaf: leaf[owner], (rows, columns))
        return subgradient.Lane._make((*rows, *values, shortest, start, columns))

    def _screened(self, data: Data, lanes: Lanes) -> np.ndarray:
        assert self.screen is not None
        return self.screen.select(self, data, lanes, np.ones(data.X.shape[1]))

    def _starts(self, lanes: Lanes, grid: Grid, features: int) -> np.ndarray | None:
        """(lanes, points or 1, 1 + features). One draw serves every fit, so none depends on its place in a batch."""
        if self.init == "zeros":
            return None
        draw = check_random_state(self.random_state).randn(1 + features)
        return np.broadcast_to(draw, (lanes.size, 1, len(draw)))

    def _shortest(self, lanes: Lanes, grid: Grid) -> np.ndarray | None:
        """(lanes, points): the length of step on which to stop, for a study whose rule that is."""
        return None
