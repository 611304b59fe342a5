"""Counts, with the log link."""

from __future__ import annotations

from jaxlasso.core.arrays import Values
from jaxlasso.core.losses.base import TRACE, Derivatives, Loss


class Poisson(Loss):
    name = "poisson"

    def targets(self, response: Values, share: Values) -> Values:
        are_all_zero = (response * share).sum(axis=-1, keepdims=True) == 0
        return (response + TRACE * are_all_zero)[..., None, :]

    def value(self, y: Values, eta: Values) -> Values:
        """In a form that keeps its digits when counts are large."""
        xp = eta.__array_namespace__()
        excess = eta - xp.log(xp.where(y > 0, y, 1))
        each: Values = xp.where(y > 0, y * (xp.expm1(excess) - excess), xp.exp(eta))
        return each.sum(axis=-2)

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        mean = eta.__array_namespace__().exp(eta)
        return Derivatives(y - mean, mean)

    def variance(self, mean: Values) -> Values:
        return mean
