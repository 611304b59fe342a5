"""Folds that another library's estimator makes for itself, where rows are grouped, copied or in time order."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import FeatureUnion, Pipeline

from jaxlasso.core.data import Data
from jaxlasso.core.errors import InputError
from jaxlasso.selection.copies import with_copies
from jaxlasso.selection.splits import Split, make_splits

_DEFAULT_FOLDS = 5  # what scikit-learn makes of cv=None
# These hand their parts the rows that they were given, in order, so that a part can be told its splits by position.
_PASS_ROWS_ON = (Pipeline, FeatureUnion, ColumnTransformer, TransformedTargetRegressor)


def inner_folds(estimator: BaseEstimator, data: Data, response: int, rows: np.ndarray) -> dict[str, list[Split]]:
    """For each `cv` among the estimator's parameters, splits of `rows` that respect how those depend on each other."""
    if not (owners := dict(_cv_owners(estimator))):
        return {}
    groups = with_copies(None if data.groups is None else data.groups[rows], data, rows)
    if groups is None and data.time_gap is None:
        return {}
    own, folds = data.take(rows), {}
    for name, owner in owners.items():
        if blocking := [each for each in _ancestors(estimator, name) if type(each) not in _PASS_ROWS_ON]:
            raise InputError(
                f"The {type(owner).__name__} inside {type(blocking[-1]).__name__} makes folds that would ignore the "
                "groups, copies or time order of the rows. Give the plain estimator, and its parameters as the grid."
            )
        seed = owner.get_params(deep=False).get("random_state")
        scheme, label = _DEFAULT_FOLDS if owner.cv is None else owner.cv, f"The cv of {type(owner).__name__}"
        seed = int(seed) if isinstance(seed, Integral) else 0
        kept_whole = groups if isinstance(scheme, Integral) else own.groups  # a splitter's copies are left out
        folds[name] = make_splits(scheme, label, own, response, np.arange(len(rows)), kept_whole, seed)
    return folds


def _cv_owners(estimator: BaseEstimator) -> Iterator[tuple[str, BaseEstimator]]:
    params = estimator.get_params(deep=True)
    for name, value in params.items():
        path, _, last = name.rpartition("__")
        if last == "cv" and not isinstance(value, str):  # "prefit" makes no folds
            yield name, params[path] if path else estimator


def _ancestors(estimator: BaseEstimator, name: str) -> list[BaseEstimator]:
    """The estimators that hold the owner of this parameter, outermost first."""
    params, steps = estimator.get_params(deep=True), name.split("__")[:-1]
    return [params["__".join(steps[:depth])] if depth else estimator for depth in range(len(steps))]
