"""Least squares."""

from __future__ import annotations

from jaxlasso.core.arrays import Values
from jaxlasso.core.losses.base import Derivatives, Loss


class Squares(Loss):
    name = "gaussian"
    is_quadratic = True

    def value(self, y: Values, eta: Values) -> Values:
        return ((y - eta) ** 2).sum(axis=-2) / 2

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        return Derivatives(y - eta, eta.__array_namespace__().ones_like(eta))
