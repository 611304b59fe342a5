"""A scikit-learn pipeline that ends in one of our models, which keeps its automatic grid and solves whole paths."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Store
from jaxlasso.core.grid import Axes, Grid, Params
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import Metric
from jaxlasso.core.work import Work
from jaxlasso.engine.progress import track
from jaxlasso.engine.settings import settings
from jaxlasso.selection.features import check_values, encode
from jaxlasso.selection.foreign import expecting_new_labels, fit_arguments, fitting, refuse_identifiers, weighted_rows
from jaxlasso.selection.inputs import check_new_data
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.solving import solve


def last_step(model: BaseEstimator) -> tuple[str, BaseEstimator]:
    """The estimator that ends a pipeline, or a pipeline within it, after the prefix of its parameters."""
    if type(model) is not Pipeline:
        return "", model
    prefix, last = last_step(model[-1])
    return f"{model.steps[-1][0]}__{prefix}", last


def _leading(pipeline: Pipeline) -> list[tuple[str, BaseEstimator]]:
    """All steps before `last_step`, nested and named as they were."""
    *steps, (name, last) = pipeline.steps
    if type(last) is Pipeline and (inner := _leading(last)):
        steps.append((name, Pipeline(inner, memory=last.memory)))
    return steps


def _rejoined(pipeline: Pipeline, leading: Pipeline | None, last: BaseEstimator) -> Pipeline:
    """`pipeline` with the fitted forms of its leading steps and of its last."""
    fitted = {} if leading is None else dict(leading.steps)
    *steps, (name, own) = pipeline.steps
    whole = copy.copy(pipeline)
    whole.steps = [(step, fitted[step]) for step, _ in steps]
    whole.steps.append((name, _rejoined(own, fitted.get(name), last) if type(own) is Pipeline else last))
    return whole


class _Prepared(NamedTuple):
    """The leading steps, fitted on one lane's training rows, and the lane as the last step sees it."""

    steps: Pipeline
    data: Data
    lane: Lanes


@dataclass(frozen=True)
class Piped:
    """The `Model` protocol around such a pipeline. Its leading steps are fitted for each lane, on the lane's rows."""

    estimator: Pipeline
    accepts_nan = True
    crossed = ()  # the last step's own solve sees to them

    @property
    def _last(self) -> Model:
        last: Model = last_step(self.estimator)[1]
        return last

    @property
    def _prefix(self) -> str:
        return last_step(self.estimator)[0]

    @property
    def has_classes(self) -> bool:
        return self._last.has_classes

    def make_loss(self, classes: int) -> Loss:
        return self._last.make_loss(classes)

    @property
    def certified(self) -> bool:
        return self._last.certified

    @property
    def has_criteria(self) -> bool:
        return False  # a criterion would not count what the leading steps learn

    @property
    def batched(self) -> tuple[str, ...]:
        return tuple(self._prefix + name for name in self._last.get_params())

    @property
    def shares_automatic(self) -> tuple[str, ...]:
        return tuple(self._prefix + name for name in self._last.shares_automatic)

    @property
    def penalty_axes(self) -> dict[str, int]:
        return {self._prefix + name: sign for name, sign in self._last.penalty_axes.items()}

    def get_params(self, deep: bool = True) -> Params:
        return dict(self.estimator.get_params(deep=deep))

    def with_params(self, params: Params) -> Piped:
        return Piped(clone(self.estimator).set_params(**clone(params, safe=False)))

    def check(self, axes: Axes) -> None:
        self._last.check(self._own(axes))

    def refits_with_folds(self, data: Data) -> bool:
        return False

    def work(self, data: Data, grid: Grid) -> Work:
        return Work(0, 0)  # each lane is solved alone, which no card is worth

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        """The leading steps' axes, by the last step's grid on what each of their settings makes of each row set."""
        others = {name: values for name, values in (axes or {}).items() if not name.startswith(self._prefix)}
        leading = Grid.product(others, 1, keep_types=True)
        own = None if axes is None else self._own(axes)
        grids = []
        for lane in range(row_sets.size):
            for params in leading.params(0):
                prepared = self.with_params(params)._prepare(data, row_sets._replace(test=None), lane)
                grids.append(self._last.make_grid(prepared.data, prepared.lane, own))
        return _stacked(leading, grids, self._prefix)

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        automatic = grid.automatic and grid.automatic.removeprefix(self._prefix)
        own = replace(grid, shape=self._own(grid.shape), values=self._own(grid.values), automatic=automatic)
        each, kept = [], []
        for lane in track(range(lanes.size), lanes.size):
            prepared = self._prepare(data, lanes, lane)
            with settings(progress=False):
                each.append(solve(self._last, prepared.data, prepared.lane, own.take(np.array([lane])), metric, keep))
            if (store := each[-1].store) is not None:
                no_rows = prepared.data.take(np.arange(0))  # a fitted model needs only the columns and classes
                kept.append(_Fitted(self._last, prepared.steps, no_rows, store))
        names = [name for name in each[0].measures if all(name in fits.measures for fits in each)]
        measures = {name: np.concatenate([fits.measures[name] for fits in each]) for name in names}
        return Fits(np.concatenate([fits.status for fits in each]), measures, _Pipelines(kept) if keep else None)

    def fitted(self, data: Data, params: Params, state: dict[str, Any]) -> Pipeline:
        own: _Fitted = state["pipeline"]
        last = self._last.fitted(own.data, self._own(params), state["last"])
        return _rejoined(self.estimator, own.steps, last)

    def _own(self, by_name: Any) -> dict[str, Any]:
        """The entries for the last step, under its own names."""
        return {k.removeprefix(self._prefix): v for k, v in by_name.items() if k.startswith(self._prefix)}

    @expecting_new_labels()
    def _prepare(self, data: Data, lanes: Lanes, lane: int) -> _Prepared:
        leading = _leading(self.estimator) or [("nothing", "passthrough")]
        steps, response = clone(Pipeline(leading, memory=self.estimator.memory)), int(lanes.response[lane])
        train, weight = weighted_rows(self.estimator, data, lanes.train[lane])
        test = np.arange(0) if lanes.test is None else np.flatnonzero(lanes.test[lane])
        with fitting(steps, data, response, train):
            X, y, options = fit_arguments(steps, data, response, train, weight)
            matrix, columns = encode(steps.fit_transform(X, y, **options))
        refuse_identifiers(lambda X: encode(steps.transform(X), columns)[0], data, train)
        if test.size:
            matrix = np.r_[matrix, encode(steps.transform(data.source_rows(test)), columns)[0]]
        has_missing = check_values(matrix, columns, self._last.accepts_nan)
        rows = np.r_[train, test]
        offset = None if data.offset is None else data.offset[rows]
        own = Data(matrix, data.y[[response]][:, rows], columns, data.loss, data.classes, offset, has_missing)
        tested = None if lanes.test is None else np.r_[0 * weight, lanes.test[lane, test]][None]
        lane_weights = Lanes(np.r_[weight, np.zeros(len(test))][None], np.zeros(1, int), tested)
        return _Prepared(steps, replace(own, device=data.device), lane_weights)


class _Fitted(NamedTuple):
    model: Model
    steps: BaseEstimator
    data: Data
    store: Store


@dataclass(frozen=True)
class _Pipelines:
    lanes: list[_Fitted]

    @expecting_new_labels()
    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        own = self.lanes[lane]
        new = check_new_data(own.model, own.steps.transform(data.source_rows(rows)), own.data.columns, data.loss)
        return own.store.predict(new, slice(None), 0, points)

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return {"pipeline": self.lanes[lane], "last": self.lanes[lane].store.state(0, point)}


def _stacked(leading: Grid, grids: list[Grid], prefix: str) -> Grid:
    """One grid from a one-lane grid for each row set and each point of `leading`."""
    lanes, automatic = len(grids) // leading.size, grids[0].automatic
    shape = {name: max(grid.shape[name] for grid in grids) for name in grids[0].shape}

    def padded(values: np.ndarray, grid: Grid) -> np.ndarray:
        """The automatic axis is the last, and may be shorter in some grids."""
        if automatic is None:
            return values
        paths = values.reshape(-1, grid.shape[automatic])
        return np.pad(paths, ((0, 0), (0, shape[automatic] - paths.shape[1])), "edge")

    def joined(each: list[np.ndarray]) -> np.ndarray:
        return np.stack([padded(values, grid) for values, grid in zip(each, grids, strict=True)]).reshape(lanes, -1)

    values = {prefix + name: joined([grid.values[name] for grid in grids]) for name in shape}
    depth = joined([np.zeros(grid.size, int) if grid.depth is None else grid.depth for grid in grids])
    if automatic is not None:
        position = joined([np.arange(grid.size) for grid in grids])
        values[prefix + automatic][np.diff(position, prepend=-1) == 0] = np.nan
    repeats = depth.shape[1] // leading.size
    outer = {name: np.tile(np.repeat(column, repeats), (lanes, 1)) for name, column in leading.values.items()}
    named = leading.shape | {prefix + name: length for name, length in shape.items()}
    return Grid(named, outer | values, lanes, automatic and prefix + automatic, depth if depth.any() else None)
