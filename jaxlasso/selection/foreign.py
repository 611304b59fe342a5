"""Any other scikit-learn estimator or pipeline in the three verbs, by an ordinary loop over the splits."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.utils.validation import has_fit_parameter

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Axes, Grid, Params
from jaxlasso.core.losses.base import TRACE, Loss
from jaxlasso.core.losses.classes import class_loss, from_log_probabilities
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.metrics import Metric
from jaxlasso.core.work import Work
from jaxlasso.engine import memory
from jaxlasso.engine.progress import track
from jaxlasso.selection.features import identifier_columns
from jaxlasso.selection.frame_columns import as_frame, how_to_keep, verdict
from jaxlasso.selection.inner_folds import inner_folds

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Foreign:
    """The `Model` protocol around an estimator, which sees X as the user gave it."""

    estimator: Any
    accepts_nan = certified = True
    has_criteria = False
    batched = crossed = shares_automatic = ()

    @property
    def has_classes(self) -> bool:
        return bool(is_classifier(self.estimator))

    def make_loss(self, classes: int) -> Loss:
        return class_loss(classes) if classes else Squares()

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
        return Grid.product(axes or {}, row_sets.size, keep_types=True)

    def refits_with_folds(self, data: Data) -> bool:
        return False

    def work(self, data: Data, grid: Grid) -> Work:
        return Work(0, 0)  # it all runs on the host

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        if data.offset is not None:
            raise InputError(f"offset does not apply to {type(self.estimator).__name__}.")
        loss, kept = np.full((lanes.size, 1), np.nan), []
        for lane in track(range(lanes.size), lanes.size):
            y = data.y[lanes.response[lane]]
            estimator = self._fit(data, int(lanes.response[lane]), lanes.train[lane])
            if metric is not None and lanes.test is not None and (rows := np.flatnonzero(lanes.test[lane])).size:
                loss[lane] = metric(y[rows], _eta(estimator, data, rows), lanes.test[lane, rows])
            kept += [estimator] * keep
        status = np.full(loss.shape, Status.CONVERGED, np.int8)
        return Fits(status, {} if metric is None else {"loss": loss}, _Estimators(kept) if keep else None)

    def fitted(self, data: Data, params: Params, state: dict[str, Any]) -> Any:
        return state["estimator"]

    def _fit(self, data: Data, response: int, train: np.ndarray) -> BaseEstimator:
        estimator = clone(self.estimator)
        rows, weight = weighted_rows(estimator, data, train)
        with fitting(estimator, data, response, rows):
            X, y, options = fit_arguments(estimator, data, response, rows, weight)
            estimator.fit(X, y, **options)
        refuse_identifiers(getattr(estimator, "predict_proba", estimator.predict), data, rows)
        return estimator


def weighted_rows(estimator: BaseEstimator, data: Data, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit, and their weights. Whole weights repeat rows, which is exact for every step of a pipeline."""
    rows = np.flatnonzero(train)
    if (train[rows] == 1).all() or _takers(estimator, "sample_weight") == ["sample_weight"]:
        return rows, train[rows]
    if not (train % 1).any():
        memory.require(16 * int(train.sum()) * data.X.shape[1], "Repeating each row by its weight")
        return np.repeat(rows, train[rows].astype(int)), np.ones(int(train.sum()))
    if not _takers(_final_step(estimator), "sample_weight"):
        raise InputError(f"{type(estimator).__name__} takes no sample_weight, so weights must be whole.")
    return rows, train[rows]


def fit_arguments(
    estimator: BaseEstimator, data: Data, response: int, rows: np.ndarray, weight: np.ndarray
) -> tuple[object, np.ndarray, dict[str, object]]:
    options: dict[str, object] = {}
    if (weight != 1).any():
        options |= dict.fromkeys(_takers(estimator, "sample_weight"), weight)
    takers = _takers(estimator, "groups")
    if data.groups is not None:
        options |= dict.fromkeys(takers, data.groups[rows])
    else:  # our own estimators must not look for subjects again
        parts = estimator.get_params(deep=True) | {"": estimator}
        options |= {name: "none" for name in takers if hasattr(parts[name.rpartition("__")[0]], "_untuned")}
    y = data.y[response, rows]
    return data.source_rows(rows), y if data.classes is None else data.classes[y.astype(int)], options


@contextmanager
def fitting(estimator: BaseEstimator, data: Data, response: int, rows: np.ndarray) -> Iterator[None]:
    """While this lasts, the estimator's own folds of `rows` do not leak, and it takes arguments by their names.

    Our models within it do not judge the columns a second time.
    """
    folds, given = inner_folds(estimator, data, response, rows), estimator.get_params(deep=True)
    estimator.set_params(**folds)
    before = verdict.set(_identifiers(data))
    try:
        with config_context(enable_metadata_routing=False):
            yield
    finally:
        verdict.reset(before)
    estimator.set_params(**{name: given[name] for name in folds})


def _identifiers(data: Data) -> list[str]:
    if "identifiers" not in data.cache:
        data.cache["identifiers"] = identifier_columns(data.source)
    return list(data.cache["identifiers"])


def refuse_identifiers(output: Callable[[object], object], data: Data, rows: np.ndarray) -> None:
    """Our models leave out numbers that name rows or subjects. Another's `output` must not depend on them either."""
    if not (identifiers := _identifiers(data)) or (given := as_frame(data.source_rows(rows))) is None:
        return
    for name in given.columns[given.columns.astype(str).isin(identifiers)]:
        if given[name].dtype.kind not in "iuf":
            continue
        moved = given.copy()
        moved[name] = np.roll(moved[name].to_numpy(), len(rows) // 2)
        if not np.allclose(np.asarray(output(given), float), np.asarray(output(moved), float), 1e-9, 0, True):
            raise InputError(
                f"Column {name!r} is an identifier, not a feature, and the estimator's predictions depend on it. "
                f"Leave it out of X or, to use it, {how_to_keep(name)}."
            )


@dataclass(frozen=True)
class _Estimators:
    estimators: list[Any]

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        return _eta(self.estimators[lane], data, rows)[None]

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return {"estimator": self.estimators[lane]}


def _takers(estimator: BaseEstimator, argument: str) -> list[str]:
    """Where `fit` takes `argument`: in a pipeline, at each step that can."""
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):  # they keep the groups, and pass the rest on
        return [argument] if argument == "groups" else _takers(estimator.estimator, argument)
    if not hasattr(estimator, "steps"):
        return [argument] if hasattr(estimator, "fit") and has_fit_parameter(estimator, argument) else []
    return [f"{name}__{inner}" for name, step in estimator.steps for inner in _takers(step, argument)]


def _final_step(estimator: BaseEstimator) -> BaseEstimator:
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _final_step(estimator.estimator)
    return _final_step(estimator[-1]) if hasattr(estimator, "steps") else estimator


@contextmanager
def expecting_new_labels() -> Iterator[None]:
    """A fold's test rows often hold a rare label, which is nothing for the user to attend to."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model never saw", JaxlassoWarning)
        yield


@expecting_new_labels()
def _eta(estimator: Any, data: Data, rows: np.ndarray | slice) -> np.ndarray:
    X = data.source_rows(rows)
    if not is_classifier(estimator):
        return np.asarray(estimator.predict(X), float).ravel()
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{type(estimator).__name__} has no predict_proba, which the scores need. "
            "Wrap it in scikit-learn's CalibratedClassifierCV."
        )
    classes = estimator.classes_ if data.classes is None else data.classes
    probability = np.full((len(X), len(classes)), TRACE)  # for a class that training lacked, as in the baseline
    probability[:, np.searchsorted(classes, estimator.classes_)] = estimator.predict_proba(X)
    return from_log_probabilities(np.log(np.maximum(probability, _LEAST_PROBABILITY)))
