"""Many tunings at once: the step that `tune` takes once and `nested_cv` takes for every outer fold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes, Tunings
from jaxlasso.core.errors import InputError
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Candidates, Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.settings import current
from jaxlasso.selection import rules
from jaxlasso.selection.criteria import Criterion, Rule, check_sample_size
from jaxlasso.selection.fold_loss import FoldLoss, as_measured, lane_weights
from jaxlasso.selection.grids import make_grid
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.solving import solve
from jaxlasso.selection.splits import Split, as_lanes, as_weights, require_weight

# These move in steps, so that their least value can turn up anywhere on a path.
_STEPWISE_SCORES = ("accuracy", "balanced_accuracy", "auc")
_MOST_CROSSED = 16  # values of an axis such as `relax` that a refit takes all of


class Task(NamedTuple):
    """One tuning: its rows, its response, and the folds of those rows. With no folds it is only refitted."""

    rows: np.ndarray
    response: int
    folds: list[Split]


class Refit(NamedTuple):
    """Where to find one fit on all of a task's rows."""

    fits: Fits
    lane: int
    point: int

    @property
    def status(self) -> int:
        return int(self.fits.status[self.lane, self.point])

    def predict(self, data: Data, rows: np.ndarray) -> np.ndarray:
        assert self.fits.store is not None
        eta = self.fits.store.predict(data, rows, self.lane, slice(self.point, self.point + 1))[0]
        return np.asarray(eta if data.offset is None else eta + data.offset[rows])

    def state(self) -> dict[str, Any]:
        assert self.fits.store is not None
        return self.fits.store.state(self.lane, self.point)


@dataclass(frozen=True)
class Search:
    """Every task scored at every point. Arrays are (tasks, folds, points); a criterion counts as one fold."""

    model: Model
    data: Data
    row_sets: Lanes
    grid: Grid
    status: np.ndarray
    measures: dict[str, np.ndarray]  # as the kernels took them
    fold_loss: FoldLoss
    # Where every point was refitted along with the folds: those fits, and each task's lane among them.
    along: tuple[Fits, np.ndarray] | None

    @cached_property
    def refit_diverged(self) -> np.ndarray:
        if self.along is None:
            return np.zeros((self.grid.lanes, self.grid.size), bool)
        return np.asarray(self.along[0].status[self.along[1]] == Status.DIVERGED)

    @cached_property
    def loss(self) -> np.ndarray:
        return self.fold_loss.by_fold(self.measures["loss"])

    @cached_property
    def mean_and_error(self) -> tuple[np.ndarray, np.ndarray]:
        """Each point's mean loss, infinite unless its folds and its refit are all stable, and its standard error."""
        mean, error = self.fold_loss.mean_and_error(self.measures["loss"])
        is_stable = ~(self.status == Status.DIVERGED).any(axis=1) & ~self.refit_diverged
        return np.where(np.isfinite(mean) & is_stable, mean, np.inf), error

    def choose(self, rule: Rule) -> np.ndarray:
        mean, error = self.mean_and_error
        if rule == "1se":
            return rules.one_standard_error(mean, error, self.grid, self.model.penalty_axes)
        return rules.least(mean)

    def refit(self, tasks: np.ndarray, points: np.ndarray) -> list[Refit]:
        """The fits at these points, each on all rows of its task."""
        if self.along is not None:
            fits, lanes = self.along
            return [Refit(fits, int(lanes[t]), int(point)) for t, point in zip(tasks, points, strict=True)]
        grid, own = self.grid.take(tasks).pick(points), np.zeros(len(tasks), int)
        for name in self.model.crossed[:1]:  # lanes that differ on it would take a solve each, and it costs little
            if name in grid.shape and len(np.unique(chosen := grid.values[name][:, 0])) > 1:
                every = np.unique(self.grid.values[name][0])  # as in the folds, whatever the lanes chose
                values = every if len(every) <= _MOST_CROSSED else np.unique(chosen)
                grid, own = grid.crossed(name, values), values.searchsorted(chosen)
        fits = solve(self.model, self.data, self.row_sets.take(tasks), grid, None, keep=True)
        return [Refit(fits, lane, point) for lane, point in enumerate(own.tolist())]

    def require_a_point(self, tasks: np.ndarray) -> None:
        """Say why, if one of these tasks has no point that can be chosen."""
        for task in tasks[~np.isfinite(self.mean_and_error[0][tasks]).any(axis=1)]:
            if (self.status[task] == Status.DIVERGED).any() or self.refit_diverged[task].any():
                raise InputError("Every point of the grid diverged, in a fold or in the refit." + self.why_diverged())
            if np.isnan(self.loss[task]).all():
                raise InputError(
                    "The scoring is undefined in every validation fold. Use larger folds or another scoring."
                )
            raise InputError(
                "No point of the grid can be chosen: every fit has an infinite loss or, under an information "
                "criterion, more slopes than half the rows. Add stronger penalties to the grid."
            )

    @cached_property
    def bound(self) -> float | None:
        """The largest step that is stable in every fold and refit, for a model that has one."""
        if self.along is None or "bound" not in self.along[0].measures:
            return None
        return float(np.nanmin(self.along[0].measures["bound"]))

    def why_diverged(self) -> str:
        if self.bound is not None:
            return f" The stability bound on the step is {self.bound:.3g}."
        if self.data.loss.separation is None:
            return ""
        return " Columns that separate the rows have no finite fit at an alpha of 0, or with relax above 0."


def search(
    model: Model, data: Data, weight: np.ndarray, tasks: list[Task], axes: Candidates | None, rule: Rule, metric: Metric
) -> Search:
    row_sets = Lanes(as_weights([task.rows for task in tasks], weight), np.array([task.response for task in tasks]))
    require_weight(row_sets.train)
    deep = make_grid(model, data, row_sets, axes)
    grid, shown = deep.to_depth(0)
    if isinstance(rule, Criterion):
        return _by_criterion(model, data, row_sets, grid, rule)
    along = model.refits_with_folds(data)
    found = _by_folds(model, data, weight, tasks, row_sets, grid, metric, along)
    return _as_solved(found if deep.depth is None else _extended(found, deep, shown, weight, tasks, metric))


def _as_solved(found: Search) -> Search:
    """Without the points past the end of each automatic path."""
    grid, is_solved = found.grid, (found.status != Status.ABSENT).any(axis=1)
    if grid.automatic is None:
        return found
    values = grid.values | {grid.automatic: np.where(is_solved, grid.values[grid.automatic], np.nan)}
    return replace(found, grid=replace(grid, values=values))


def _extended(
    found: Search, deep: Grid, shown: np.ndarray, weight: np.ndarray, tasks: list[Task], metric: Metric
) -> Search:
    """With those further decades of the `deep` grid that each task asks for. `found` has its points `shown`."""
    model, data, row_sets = found.model, found.data, found.row_sets
    mean = np.full((deep.lanes, deep.size), np.inf)
    mean[:, shown] = found.mean_and_error[0]
    level = np.zeros(deep.lanes, int)
    if not (deeper := np.flatnonzero(rules.wants_another_decade(mean, deep, level))).size:
        return found
    # One more launch solves all further decades; each task then keeps those that it would have asked for.
    assert deep.depth is not None
    rest, further = [tasks[t] for t in deeper], np.flatnonzero((deep.depth[deeper] > 0).any(axis=0))
    own = deep.take(deeper).select(further, deep.shape)
    more = _by_folds(model, data, weight, rest, row_sets.take(deeper), own, metric, along=False)
    mean[deeper[:, None], further] = more.mean_and_error[0]
    while (grows := rules.wants_another_decade(mean, deep, level)).any():
        level += grows
    grid, kept = deep.to_depth(level)

    def merged(first: np.ndarray, second: np.ndarray, fill: Any) -> np.ndarray:
        whole = np.full((*first.shape[:2], deep.size), fill, first.dtype)
        whole[:, :, shown] = first
        whole[np.ix_(deeper, np.arange(second.shape[1]), further)] = second
        return np.where(grid.present[:, None], whole[:, :, kept], fill)

    measures = {name: merged(values, more.measures[name], np.nan) for name, values in found.measures.items()}
    status = merged(found.status, more.status, np.int8(Status.ABSENT))
    return replace(found, grid=grid, status=status, measures=measures, along=None)


def _by_folds(
    model: Model,
    data: Data,
    weight: np.ndarray,
    tasks: list[Task],
    row_sets: Lanes,
    grid: Grid,
    metric: Metric,
    along: bool,
) -> Search:
    """Each task's lanes are its folds, then its refit if that runs `along` with them."""
    nothing = np.empty(0, int)
    splits = [split for task in tasks for split in task.folds + [(task.rows, nothing)] * along]
    counts = np.array([len(task.folds) for task in tasks])
    first = np.cumsum(counts + along) - (counts + along)
    owner = np.repeat(np.arange(len(tasks)), counts + along)
    measured, lanes = as_measured(metric, data, as_lanes(splits, weight, row_sets.response[owner]), owner)
    if grid.automatic is not None and metric.name not in _STEPWISE_SCORES and current().end_early:
        lanes = lanes._replace(tunings=Tunings(owner, lane_weights(metric, data, lanes)))
    fits = solve(model, data, lanes, grid.take(owner), measured, keep=along)
    fold = np.arange(counts.max())
    lane, is_fold = np.minimum(first[:, None] + fold, len(owner) - 1), fold < counts[:, None]
    status = np.where(is_fold[:, :, None], fits.status[lane], np.int8(Status.ABSENT))
    measures = {name: np.where(status == Status.ABSENT, np.nan, m[lane]) for name, m in fits.measures.items()}
    measures["loss"][status == Status.DIVERGED] = np.inf
    fold_loss = FoldLoss.of(metric, data, lanes, lane, is_fold)
    return Search(model, data, row_sets, grid, status, measures, fold_loss, (fits, first + counts) if along else None)


def _by_criterion(model: Model, data: Data, row_sets: Lanes, grid: Grid, criterion: Criterion) -> Search:
    if not model.has_criteria:
        raise InputError(f"{criterion} does not apply to this model, which has no count of slopes. Use min or 1se.")
    check_sample_size(row_sets.train, str(criterion))
    fits = solve(model, data, row_sets, grid, None, keep=True)
    m, p = row_sets.train.sum(axis=1, keepdims=True), data.width(row_sets.train)[:, None]
    p = p * data.loss.predictors  # the size counts the slopes of every predictor
    value = criterion(data.loss, fits.measures["deviance"], fits.measures["size"], m, p)
    measures = {**fits.measures, "loss": np.where(grid.present, value, np.nan)}
    one_fold = {name: values[:, None] for name, values in measures.items()}
    whole, along = FoldLoss(str(criterion), np.ones((row_sets.size, 1))), (fits, np.arange(row_sets.size))
    return Search(model, data, row_sets, grid, fits.status[:, None], one_fold, whole, along)
