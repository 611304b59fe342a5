"""What the rest of the package may ask of a loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

import numpy as np

from jaxlasso.core import metrics, roots
from jaxlasso.core.arrays import Values
from jaxlasso.core.errors import InputError
from jaxlasso.core.metrics import Score

# The response that stands in for a class that a row set lacks, or for counts that are all zero.
# The intercept would otherwise be infinite.
TRACE = 1e-6
_LEAST_CURVATURE = 1e-200


class Derivatives(NamedTuple, Generic[Values]):
    """Of each row's loss in its linear predictors. A row's Hessian is diag(diagonal) − coupling couplingᵀ."""

    residual: Values  # minus the slope
    diagonal: Values
    coupling: Values | None = None

    @property
    def own(self) -> Values:
        """The Hessian's diagonal entries."""
        return self.diagonal if self.coupling is None else self.diagonal - self.coupling**2


class Separation(NamedTuple):
    """How a loss can fall for ever along one direction of the coefficients, so that no fit is best."""

    what: str  # is separated, in the words of a note
    scale: str  # of the linear predictor, likewise
    # From the response to each row's kind. Rows of one kind cannot be separated from each other.
    kind: Callable[[np.ndarray], np.ndarray]
    # From (rows, coefficients) and the response to two sets of linear forms in all predictors' coefficients:
    # those that separation raises, and those that it merely must not lower.
    margins: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    pinned: tuple[int, ...] = ()  # the kinds whose predictor can move neither way
    coefficients_per_effect: int = 1  # how many coefficients an effect on that scale is the difference of


@dataclass(frozen=True)
class Loss:
    """A convex function of each row's linear predictors.

    The solvers take Newton steps on the assumption that moving a predictor by r changes its curvature by at most
    a factor of eʳ, as in the usual generalised linear models.

    A loss with one predictor gives `name`, `value`, `derivatives` and `mean`; the rest have defaults.

    `y` and `eta` are (..., predictors, rows), from NumPy or JAX. Only `mean` and the scores take `eta` as users
    see it: (..., rows), with a further last axis if there are several predictors.
    """

    name: ClassVar[str]
    is_quadratic: ClassVar[bool] = False  # one Newton step is exact
    is_for_non_negative: ClassVar[bool] = False  # responses, as scikit-learn's tags ask
    headline: ClassVar[tuple[str, ...]] = ("deviance", "rmse")  # the scores that sum up a result
    separation: ClassVar[Separation | None] = None

    @property
    def predictors(self) -> int:
        """How many linear predictors a row has."""
        return 1

    def targets(self, response: Values, share: Values) -> Values:
        """`y`, from the response and each row's share of the weight, which are (..., rows)."""
        return response[..., None, :]

    def value(self, y: Values, eta: Values) -> Values:
        """Half of each row's deviance, (..., rows): never negative, and 0 for a perfect fit."""
        raise NotImplementedError

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        raise NotImplementedError

    def mean(self, eta: Values) -> Values:
        """The expected response."""
        raise NotImplementedError

    def variance(self, mean: Values) -> Values:
        """Of a response with this mean. Dividing by it frees the loss of the response's scale."""
        return mean**0

    def pearson(self, local: Derivatives[Values]) -> Values:
        """Each row's χ², (..., rows). Scaling a residual by 1 − t must cost the dual at most t² times this."""
        return (local.residual**2 / local.diagonal.clip(_LEAST_CURVATURE)).sum(axis=-2)

    @property
    def intercept_shape(self) -> tuple[int, ...]:
        """Of a fitted model's `intercept_`. Its `coef_` has one more axis, for the columns."""
        return ()

    def check(self, responses: np.ndarray) -> None:
        """Refuse (responses, rows) that the loss is not defined for."""
        with np.errstate(all="ignore"):
            y = self.targets(responses, np.ones(responses.shape))
            is_outside = ~np.isfinite(self.value(y, np.zeros(y.shape)))
        if is_outside.any():
            response, row = np.argwhere(is_outside)[0]
            raise InputError(
                f"The {self.name} loss is not defined for a y of {responses[response, row]:g}, "
                f"in row {row} (counting from 0)."
            )

    def check_offset(self) -> None:
        """Refuse an offset, if none can apply."""

    def null_level(self, response: np.ndarray, share: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """(lanes, predictors): the best intercept beside the offset. `response` and `share` are (lanes, rows)."""
        y, shift = self.targets(response, share), np.zeros(share.shape[1]) if offset is None else offset

        def total(values: np.ndarray) -> np.ndarray:
            return np.asarray((share * np.where(share > 0, values[:, 0], 0)).sum(axis=1, keepdims=True))

        def slope_and_curvature(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            local = self.derivatives(y, (shift + level)[:, None])
            return -total(local.residual), total(local.diagonal)

        return roots.root_between(slope_and_curvature, *roots.bracket(slope_and_curvature, -share @ shift[:, None]))

    @property
    def scores(self) -> dict[str, Score]:
        """By name. The first is the one that tunes by default."""

        def deviance(response: Values, eta: Values, weight: Values) -> Values:
            half: Values = metrics.row_mean(self.value(response[..., None, :], eta[..., None, :]), weight)
            return 2 * half

        errors = {"mse": metrics.mse, "rmse": metrics.rmse, "mae": metrics.mae}
        return {"deviance": deviance} | {name: self._of_mean(score) for name, score in errors.items()}

    def _of_mean(self, score: Score) -> Score:
        return lambda response, eta, weight: score(response, self.mean(eta), weight)

    def misfit(self, deviance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Minus twice the log-likelihood, up to a constant: what an information criterion adds its penalty to."""
        return deviance

    def screened(self, responses: np.ndarray) -> np.ndarray:
        """(responses, predictors, rows): what a screen correlates the columns with."""
        return responses[:, None]

    def screen_weights(self, screened: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(lanes, predictors): how a column's squared correlations add up, under each lane's row weights."""
        return np.ones(screened.shape[:2])


def lane_mean(values: np.ndarray, share: np.ndarray) -> np.ndarray:
    """(lanes, 1). Summed as differences from one of the lane's own values, so that a constant's mean is itself."""
    origin = np.take_along_axis(values, share.argmax(axis=1)[:, None], axis=1)
    return np.asarray(origin + (share * np.where(share > 0, values - origin, 0)).sum(axis=1, keepdims=True))


def or_trace(mean: np.ndarray) -> np.ndarray:
    return np.where(mean > 0, mean, TRACE)
