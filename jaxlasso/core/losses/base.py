"""What the rest of the package may ask of a loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

from jaxlasso.core.arrays import Values

# The response that stands in for a class that a row set lacks, or for counts that are all zero.
# The intercept would otherwise be infinite.
TRACE = 1e-6
_LEAST_CURVATURE = 1e-200


class Derivatives(NamedTuple, Generic[Values]):
    """Of each row's loss in its linear predictors. A row's Hessian is diag(diagonal) − coupling couplingᵀ."""

    residual: Values  # minus the slope
    diagonal: Values
    coupling: Values | None = None


@dataclass(frozen=True)
class Loss:
    """A convex function of each row's linear predictors.

    The solvers take Newton steps on the assumption that moving a predictor by r changes its curvature by at most
    a factor of eʳ, as in the usual generalised linear models.

    `y` and `eta` are (..., predictors, rows), from NumPy or JAX.
    """

    name: ClassVar[str]
    is_quadratic: ClassVar[bool] = False  # one Newton step is exact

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

    def variance(self, mean: Values) -> Values:
        """Of a response with this mean. Dividing by it frees the loss of the response's scale."""
        return mean**0

    def pearson(self, local: Derivatives[Values]) -> Values:
        """Each row's χ², (..., rows). Scaling a residual by 1 − t must cost the dual at most t² times this."""
        return (local.residual**2 / local.diagonal.clip(_LEAST_CURVATURE)).sum(axis=-2)
