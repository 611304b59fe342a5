"""Any other scikit-learn estimator or pipeline in the three verbs, by an ordinary loop over the splits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.utils.validation import has_fit_parameter

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Axes, Grid, Params
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.progress import track

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Foreign:
    """The `Model` protocol around an estimator, which sees X as the user gave it."""

    estimator: Any
    accepts_nan = certified = True
    has_criteria = False
    batched = ()

    @property
    def outcome(self) -> str:
        return "class" if is_classifier(self.estimator) else "number"

    @property
    def penalty_axes(self) -> dict[str, int]:
        known = {"alpha": 1, "C": -1, "n_components": -1}
        return {name: known[last] for name in self.get_params() if (last := name.rpartition("__")[2]) in known}

    def get_params(self, deep: bool = True) -> Params:
        return dict(self.estimator.get_params(deep=deep))

    def with_params(self, params: Params) -> Foreign:
        return Foreign(clone(self.estimator).set_params(**clone(params, safe=False)))

    def check(self, axes: Axes) -> None:
        """The estimator checks its own parameters when it is fitted."""

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        return Grid.product(axes or {}, row_sets.size)

    def refits_with_folds(self, data: Data) -> bool:
        return False

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        if data.offset is not None:
            raise InputError(f"offset does not apply to {type(self.estimator).__name__}.")
        loss, kept = np.full((lanes.size, 1), np.nan), []
        for lane in track(range(lanes.size), lanes.size):
            y = data.y[lanes.response[lane]]
            estimator = self._fit(data, y, lanes.train[lane])
            if metric is not None and lanes.test is not None and (rows := np.flatnonzero(lanes.test[lane])).size:
                loss[lane] = metric(y[rows], _eta(estimator, data, rows), lanes.test[lane, rows])
            kept += [estimator] * keep
        status = np.full(loss.shape, Status.CONVERGED, np.int8)
        return Fits(status, {} if metric is None else {"loss": loss}, _Estimators(kept) if keep else None)

    def fitted(self, data: Data, params: Params, state: dict[str, Any]) -> Any:
        return state["estimator"]

    def _fit(self, data: Data, y: np.ndarray, weight: np.ndarray) -> Any:
        rows, options = np.flatnonzero(weight), {}
        if (weight[rows] != 1).any():
            takers = _takers(self.estimator, "sample_weight")
            if takers != ["sample_weight"] and not (weight % 1).any():
                memory.require(16 * int(weight.sum()) * data.X.shape[1], "Repeating each row by its weight")
                rows = np.repeat(rows, weight[rows].astype(int))  # exact for every step of a pipeline
            elif takers:
                options = dict.fromkeys(takers, weight[rows])
            else:
                raise InputError(f"{type(self.estimator).__name__} takes no sample_weight, so weights must be whole.")
        if data.groups is not None:
            options |= dict.fromkeys(_takers(self.estimator, "groups"), data.groups[rows])
        target = y[rows] if data.classes is None else data.classes[y[rows].astype(int)]
        return clone(self.estimator).fit(_rows(data, rows), target, **options)


@dataclass(frozen=True)
class _Estimators:
    estimators: list[Any]

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        return _eta(self.estimators[lane], data, rows)[None]

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return {"estimator": self.estimators[lane]}


def _takers(estimator: Any, argument: str) -> list[str]:
    """Where `fit` takes `argument`: in a pipeline, at each step that can, provided that the last can."""
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):  # they keep the groups, and pass the rest on
        return [argument] if argument == "groups" else _takers(estimator.estimator, argument)
    if not hasattr(estimator, "steps"):
        return [argument] * (hasattr(estimator, "fit") and has_fit_parameter(estimator, argument))
    names = [[f"{name}__{inner}" for inner in _takers(step, argument)] for name, step in estimator.steps]
    return [name for own in names for name in own] if names[-1] else []


def _rows(data: Data, rows: np.ndarray | slice) -> Any:
    if not hasattr(data.source, "columns"):
        return data.X[rows]
    positions = np.arange(len(data.X))[rows]
    return data.source.take(positions) if hasattr(data.source, "take") else data.source[positions]  # Polars has none


def _eta(estimator: Any, data: Data, rows: np.ndarray | slice) -> np.ndarray:
    X = _rows(data, rows)
    if data.family == "gaussian":
        return np.asarray(estimator.predict(X), float).ravel()
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{type(estimator).__name__} has no predict_proba, which the scores need. "
            "Wrap it in scikit-learn's CalibratedClassifierCV."
        )
    classes = estimator.classes_ if data.classes is None else data.classes
    probability = np.zeros((len(X), len(classes)))
    probability[:, np.searchsorted(classes, estimator.classes_)] = estimator.predict_proba(X)
    log_p = np.log(np.maximum(probability, _LEAST_PROBABILITY))
    return np.asarray(log_p[:, 1] - log_p[:, 0] if data.family == "binomial" else log_p)
