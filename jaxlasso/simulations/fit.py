"""A method's fit to one table, and the part of it that is kept."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from jaxlasso.core.grid import Params
from jaxlasso.models.linear import Linear
from jaxlasso.selection.display import plain

_PROBED_ROWS = 8  # on which another library's slopes must give its predictions
_COLUMNS_AT_ONCE = 256
_ROUNDING = 1e-9  # of a prediction


class Kept(NamedTuple):
    """Each is a column of the pieces. A model that has no slopes has no intercept either."""

    fit_columns: np.ndarray  # of the non-zero slopes; with several classes they count on from one to the next
    fit_coef: np.ndarray
    fit_intercept: np.ndarray | list[float] | None  # one for each predictor
    fit_family: str | None  # if those three give the linear predictor, the family whose link it has
    fit_params: str  # the chosen point, as JSON
    best_index: int | None
    converged: bool
    device: str


class Choice(NamedTuple):
    """How a model came to be fitted."""

    params: Params
    point: int | None
    device: str
    converged: bool = True  # every fit that it was chosen among


class Fit:
    """What a measure is given. It reads like the fitted estimator, which is fitted again if more than this is read.

    coef_, intercept_: (p,) and a number, or with over two classes, (classes, p) and (classes,).
    best_params_: the point that tuning chose. Each is an attribute too, such as `alpha_`.
    """

    def __init__(self, kept: Kept, p: int, refit: Callable[[], BaseEstimator]) -> None:
        self.kept, self._p, self._refit = kept, p, refit

    @classmethod
    def of(cls, model: BaseEstimator, X: np.ndarray, choice: Choice) -> Fit:
        coef, intercept, family = _slopes(model, X) or (np.zeros(0), None, None)
        columns = np.flatnonzero(coef)
        converged = choice.converged and bool(np.all(getattr(model, "converged_", True)))
        is_settled = converged or not getattr(model, "certified", True)
        details = as_json(choice.params), choice.point, is_settled, choice.device
        return cls(Kept(columns, coef.ravel()[columns], intercept, family, *details), X.shape[1], lambda: model)

    @cached_property
    def estimator(self) -> BaseEstimator:
        return self._refit()

    @property
    def coef_(self) -> np.ndarray:
        if self.kept.fit_intercept is None:
            raise AttributeError("coef_")
        coef = np.zeros((len(self.kept.fit_intercept), self._p))
        coef.ravel()[self.kept.fit_columns] = self.kept.fit_coef
        return coef[0] if len(coef) == 1 else coef

    @property
    def intercept_(self) -> float | np.ndarray:
        if (intercept := self.kept.fit_intercept) is None:
            raise AttributeError("intercept_")
        return float(intercept[0]) if len(intercept) == 1 else np.array(intercept)

    @property
    def best_params_(self) -> Params:
        return dict(json.loads(self.kept.fit_params))

    def linear_predictor(self, X: np.ndarray) -> np.ndarray | None:
        """From the kept slopes, unless they cannot give it."""
        if self.kept.fit_family is None:
            return None
        coef = self.coef_
        used = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        rows = np.asarray(X)[:, used]
        return None if np.isnan(rows).any() else np.asarray(rows @ coef[..., used].T + self.intercept_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        if self.kept.fit_family in ("gaussian", "poisson") and (eta := self.linear_predictor(X)) is not None:
            return eta if self.kept.fit_family == "gaussian" else np.exp(eta)
        return np.asarray(self.estimator.predict(X))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("kept", "estimator"):
            raise AttributeError(name)
        if name.endswith("_") and name[:-1] in (params := self.best_params_):
            return params[name[:-1]]
        return getattr(self.estimator, name)


def as_json(params: Params) -> str:
    return json.dumps(plain(params))


def _slopes(model: BaseEstimator, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, str | None] | None:
    """The (predictors, p) slopes in the data's units, the intercepts, and the family if they give the predictions."""
    if isinstance(model, Linear):
        return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_), model.family_
    model = getattr(model, "best_estimator_", model)
    last = model[-1] if hasattr(model, "steps") else model
    if not hasattr(last, "coef_"):
        return None
    output, rows = getattr(model, "decision_function", model.predict), np.nan_to_num(X[:_PROBED_ROWS])
    if last is model:
        coef = np.atleast_2d(np.asarray(model.coef_, float))
        intercept = np.zeros(len(coef)) + np.ravel(getattr(model, "intercept_", 0))
    else:
        try:
            coef, intercept = _by_probing(output, X.shape[1])
        except ValueError:  # a step, such as a logarithm, is not defined at those rows
            return None
    if coef.shape[1:] != X.shape[1:]:
        return None
    found, expected = (rows @ coef.T + intercept).ravel(), np.ravel(output(rows))
    is_linear = found.shape == expected.shape and np.abs(found - expected).max() <= _ROUNDING * np.abs(expected).max()
    if last is not model and not is_linear:
        return None
    return coef, intercept, "gaussian" if is_linear and not is_classifier(model) else None


@np.errstate(all="ignore")
def _by_probing(output: Callable[[np.ndarray], np.ndarray], p: int) -> tuple[np.ndarray, np.ndarray]:
    """A pipeline's slopes on the columns of X, which are right if its steps only shift, scale, mix or drop them."""
    origin = np.ravel(output(np.zeros((1, p))))
    blocks = (np.eye(min(_COLUMNS_AT_ONCE, p - first), p, first) for first in range(0, p, _COLUMNS_AT_ONCE))
    coef = np.concatenate([np.reshape(output(block), (len(block), -1)) for block in blocks]) - origin
    noise = np.finfo(float).eps * p * (np.abs(origin) + np.abs(coef).max(axis=0))
    return np.where(np.abs(coef) > noise, coef, 0).T, origin
