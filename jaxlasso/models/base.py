"""What all estimators share: scikit-learn's conventions over the protocol that `selection` drives."""

from __future__ import annotations

import copy
import inspect
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted, column_or_1d

from jaxlasso.core.data import Columns, Data, Lanes
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Axes, Grid, Params
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.losses.classes import Softmax, class_loss
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.metrics import Metric, by_class, likeliest
from jaxlasso.core.work import Work, path_work
from jaxlasso.models.ranges import Range
from jaxlasso.selection import notes
from jaxlasso.selection.alignment import aligned
from jaxlasso.selection.inputs import check_data, check_new_data, check_weight
from jaxlasso.selection.levels import filled
from jaxlasso.selection.solving import solve

# What `get_params` lists, by class. Reading the signature each time would cost a tenth of a small fit.
parameter_names: Callable[[type], tuple[str, ...]] = cache(lambda kind: tuple(inspect.signature(kind).parameters))


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model gives its parameters, their `ranges`, `solve` and `_linear_predictor`.

    `selection.protocol.Model` says what each of the other members means.
    """

    ranges: ClassVar[dict[str, Range]] = {}
    has_classes: ClassVar[bool] = False
    batched: ClassVar[tuple[str, ...]] = ()
    crossed: ClassVar[tuple[str, ...]] = ()
    penalty_axes: ClassVar[dict[str, int]] = {}
    certified: ClassVar[bool] = True
    has_criteria: ClassVar[bool] = False

    @property
    def accepts_nan(self) -> bool:
        return getattr(self, "missing", None) == "mean"

    @property
    def shares_automatic(self) -> tuple[str, ...]:
        return self.batched

    def make_loss(self, classes: int) -> Loss:
        return Squares()

    def with_params(self, params: Params) -> Self:
        own = {name: getattr(self, name) for name in parameter_names(type(self))}
        return type(self)(**{name: copy.copy(value) for name, value in {**own, **params}.items()})

    def check(self, axes: Axes) -> None:
        for name, allowed in self.ranges.items():
            for value in axes.get(name, [getattr(self, name)] if hasattr(self, name) else []):
                if not allowed.holds(value):
                    raise InputError(f"{name} must be {allowed.description}, not {value!r}.")

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        return Grid.product(axes or {}, row_sets.size)

    def refits_with_folds(self, data: Data) -> bool:
        return False

    def work(self, data: Data, grid: Grid) -> Work:
        newton_steps = 1 if data.loss.is_quadratic else 3
        problems, core_seconds = path_work(len(data.X), data.X.shape[1] * data.loss.predictors, grid.size)
        return Work(problems, newton_steps * core_seconds)

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        raise NotImplementedError

    def fitted(self, data: Data, params: Params, state: dict[str, Any]) -> Self:
        return self.with_params(params)._adopt(data, state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, device: str = "auto") -> Self:
        """Fit one point on one row set, as a single lane of the engine."""
        self.check({})
        data = check_data(self, X, y if y is None else as_vector(y, X), offset, device)
        weight = check_weight(aligned(sample_weight, X, "sample_weight"), len(data.X))
        fits = solve(self, data, Lanes(weight[None], np.zeros(1, int)), Grid.product({}, 1), None, keep=True)
        if fits.status[0, 0] == Status.DIVERGED:
            bound = fits.measures.get("bound")
            why = (
                "it has no finite solution, since some columns separate the rows. Use an alpha above 0, and relax=0"
                if bound is None
                else f"the stability bound on the step is {bound[0, 0]:.3g}"
            )
            raise InputError(f"The fit diverged: {why}.")
        if fits.status[0, 0] == Status.UNFINISHED and self.certified:
            warnings.warn("The fit did not converge to its tolerance. A larger max_iter may help.", JaxlassoWarning, 2)
        assert fits.store is not None
        warn_of_notes(self._adopt(data, fits.store.state(0, 0)))
        return self

    def _adopt(self, data: Data, state: dict[str, Any]) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.n_features_in_, self.levels_ = data.columns.count, data.columns.levels
        self.level_shares_: dict[str, np.ndarray] = {}
        self.family_, self.uses_offset_ = data.family, data.offset is not None
        if data.columns.names is not None:
            self.feature_names_in_ = np.array(data.columns.names, object)
        if data.classes is not None:
            self.classes_ = data.classes
        for name, value in state.items():
            setattr(self, name, value)
        return self

    @property
    def _loss(self) -> Loss:
        """Of the fitted model."""
        return self.make_loss(len(self.classes_) if self.has_classes else 0)

    @property
    def _columns(self) -> Columns:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        shares = getattr(self, "level_shares_", {})
        return Columns(self.n_features_in_, None if names is None else tuple(names), self.levels_, shares)

    @property
    def encoded_names_(self) -> list[str]:
        """A name for each coefficient or importance. A text column has one for each level."""
        return self._columns.encoded_names()

    def _linear_predictor(self, X: np.ndarray) -> np.ndarray:
        """(rows,), or (rows, classes) for more than two classes, from the fitted attributes."""
        raise NotImplementedError

    def _eta(self, X: Any, offset: Any) -> np.ndarray:
        columns = self._columns
        new = check_new_data(self, X, columns, self._loss, offset)
        if self.uses_offset_ and new.offset is None:
            raise InputError("This model was fitted with an offset, so predictions need one too.")
        eta = self._linear_predictor(filled(new.X, columns, columns.shares))
        return eta if new.offset is None else eta + new.offset

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.accepts_nan
        tags.target_tags.positive_only = not self.has_classes and self.make_loss(0).is_for_non_negative
        return tags


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The expected response. A data frame's columns are matched by name."""
        eta = self._eta(X, offset)
        return np.asarray(self._loss.mean(eta))

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """R²."""
        return default_score(self, X, y, sample_weight)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    has_classes = True

    def make_loss(self, classes: int) -> Loss:
        return class_loss(classes)

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The log-odds of the second class or, for more classes, a score for each."""
        return self._eta(X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        eta = self._eta_by_class(X, offset)
        return Softmax(len(self.classes_)).mean(eta)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likeliest class."""
        eta = self._eta_by_class(X, offset)
        return np.asarray(self.classes_[likeliest(eta)])

    def _eta_by_class(self, X: object, offset: object) -> np.ndarray:
        eta = self._eta(X, offset)
        return np.asarray(by_class(eta) if eta.ndim == 1 else eta)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Accuracy."""
        return default_score(self, X, y, sample_weight)


def default_score(model: BaseEstimator, X: object, y: object, sample_weight: object) -> float:
    """scikit-learn's, with rows matched by name."""
    kind = ClassifierMixin if is_classifier(model) else RegressorMixin
    return float(kind.score(model, X, aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")))


def warn_of_notes(model: BaseEstimator) -> None:
    """An estimator has no result that could show them."""
    for note in notes.of_fits(model, []):
        warnings.warn(note, JaxlassoWarning, 3)


def as_vector(y: object, X: object) -> np.ndarray:
    """An estimator fits one response; the verbs take many."""
    values = np.asarray(aligned(y, X, "y"))
    if values.ndim == 2 and values.shape[1] > 1:
        raise InputError(
            f"y should be a 1d array, but has shape {values.shape}. fit_grid, tune and nested_cv take many."
        )
    return values if values.ndim == 1 else np.asarray(column_or_1d(values, warn=True))
