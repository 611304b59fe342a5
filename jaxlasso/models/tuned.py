"""`tune` as an estimator, for pipelines."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jaxlasso.core.errors import InputError
from jaxlasso.models.base import as_vector, default_score, parameter_names, warn_of_notes
from jaxlasso.models.elastic_net import ElasticNet, Lasso
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.tuning import run_tuning

IN_SIMULATIONS = ("validation", "oracle")  # values of `cv` that need rows, or a truth, which only `simulate` has


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "model_", self._untuned()), method)


class SelfTuning(BaseEstimator):  # type: ignore[misc]
    """A subclass gives the model and its grid. Fitted attributes that this lacks are those of `model_`."""

    cv: Any
    rule: Any
    scoring: str | None
    random_state: int | None

    def _untuned(self) -> Any:
        raise NotImplementedError

    def _grid(self) -> Any:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None, device: str = "auto"
    ) -> Self:
        """Choose a point on these rows, and refit it on all of them."""
        if isinstance(self.cv, str) and self.cv in IN_SIMULATIONS:
            raise InputError(f'cv="{self.cv}" works only as a method of simulate, and not inside another estimator.')
        model = as_model(self._untuned(), self._grid())
        axes = check_axes(model, self._grid())
        target = y if y is None else as_vector(y, X)
        data, weight = check_folded(model, X, target, groups, sample_weight, offset, device)
        (tuning,) = run_tuning(model, data, weight, axes, self.cv, self.rule, self.scoring, self.random_state)
        self.model_, self.best_params_, self.best_index_ = tuning.model, tuning.best_params, tuning.best_index
        self.params_, self.loss_ = tuning.params, tuning.loss
        self.mean_loss_, self.standard_error_ = tuning.mean_loss, tuning.standard_error
        warn_of_notes(self.model_)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "model_" in vars(self):
            return self.best_params_[name[:-1]] if name[:-1] in self.best_params_ else getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _call(self, method: str, X: Any, offset: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(getattr(self.model_, method)(X, **({} if offset is None else {"offset": offset})))

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        return self._call("predict", X, offset)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        return self._call("predict_proba", X, offset)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        return self._call("decision_function", X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, and R² otherwise."""
        return default_score(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = copy.deepcopy(get_tags(self._untuned()))
        tags.target_tags.multi_output = False
        return tags


class Tuned(MetaEstimatorMixin, SelfTuning):  # type: ignore[misc]
    """`model` at the point of `grid` that `rule` chooses. The parameters are those of `tune`.

    It is a classifier if `model` is one. `model_` is the refitted model, whose fitted attributes (`coef_`,
    `classes_`, ...) can be read here too, as can each tuned parameter (`alpha_`, ...). `best_params_`,
    `best_index_`, `params_`, `loss_`, `mean_loss_` and `standard_error_` are as in a `Tuning`.

    As a method of `simulate`, `cv` may also be "validation", for n fresh rows that choose the point and join no fit,
    or "oracle", for the point that is nearest the truth.
    """

    def __init__(
        self,
        model: Any,
        grid: Any = None,
        cv: Any = 5,
        rule: Any = "min",
        *,
        scoring: str | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.model, self.grid, self.cv, self.rule = model, grid, cv, rule
        self.scoring, self.random_state = scoring, random_state

    def _untuned(self) -> Any:
        return self.model

    def _grid(self) -> Any:
        return self.grid


class LassoCV(SelfTuning, RegressorMixin):  # type: ignore[misc]
    """`Tuned(Lasso(...), {"alpha": alphas})`. With no `alphas` the grid is automatic."""

    _kind: Any = Lasso

    def __init__(
        self,
        *,
        alphas: Any = None,
        cv: Any = 5,
        rule: Any = "min",
        scoring: str | None = None,
        random_state: int | None = 0,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        screen: Any = None,
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alphas, self.cv, self.rule, self.scoring = alphas, cv, rule, scoring
        self.random_state, self.standardize, self.fit_intercept = random_state, standardize, fit_intercept
        self.penalty_factor, self.lower, self.upper, self.screen = penalty_factor, lower, upper, screen
        self.tol, self.max_iter, self.missing = tol, max_iter, missing

    def _untuned(self) -> Any:
        shared = parameter_names(self._kind)
        return self._kind(**{name: getattr(self, name) for name in parameter_names(type(self)) if name in shared})

    def _grid(self) -> Any:
        if self.alphas is None:
            return {}
        if np.ndim(self.alphas) != 1:  # scikit-learn takes a lone number as a count
            raise InputError(f"alphas must be a list of penalties, or None for 100 of them, not {self.alphas!r}.")
        return {"alpha": self.alphas}


class ElasticNetCV(LassoCV):
    """`LassoCV` for `ElasticNet`. `l1_ratio` is one value, or a list to choose from."""

    _kind = ElasticNet

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = None,
        cv: Any = 5,
        rule: Any = "min",
        scoring: str | None = None,
        random_state: int | None = 0,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        screen: Any = None,
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        super().__init__(
            alphas=alphas,
            cv=cv,
            rule=rule,
            scoring=scoring,
            random_state=random_state,
            standardize=standardize,
            fit_intercept=fit_intercept,
            penalty_factor=penalty_factor,
            lower=lower,
            upper=upper,
            screen=screen,
            tol=tol,
            max_iter=max_iter,
            missing=missing,
        )
        self.l1_ratio = l1_ratio

    def _grid(self) -> Any:
        return {"l1_ratio": self.l1_ratio, **super()._grid()}
