"""Two classes under the logistic function, and more under the softmax."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxlasso.core.arrays import Values
from jaxlasso.core.losses.base import TRACE, Derivatives, Loss


class _Classes(Loss):
    def targets(self, response: Values, share: Values) -> Values:
        """Each class's indicator, with a `TRACE` of any class that these rows lack."""
        member = 1.0 * (response[..., None, :] == np.arange(max(self.predictors, 2))[:, None])
        member += TRACE * ((member * share[..., None, :]).sum(axis=-1, keepdims=True) == 0)
        return (member / member.sum(axis=-2, keepdims=True))[..., -self.predictors :, :]

    def variance(self, mean: Values) -> Values:
        return mean * (1 - mean)


class Logistic(_Classes):
    """The one predictor is the log-odds of the second class."""

    name = "binomial"

    def value(self, y: Values, eta: Values) -> Values:
        xp = eta.__array_namespace__()
        each: Values = xp.maximum(eta, 0) - y * eta + xp.log1p(xp.exp(-abs(eta)))
        return each.sum(axis=-2)

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        mean = 1 / (1 + eta.__array_namespace__().exp(-eta))
        return Derivatives(y - mean, self.variance(mean))


@dataclass(frozen=True)
class Softmax(_Classes):
    """A predictor for each class. Only their differences matter."""

    classes: int
    name = "multinomial"

    @property
    def predictors(self) -> int:
        return self.classes

    def value(self, y: Values, eta: Values) -> Values:
        xp, shifted = eta.__array_namespace__(), eta - eta.max(axis=-2, keepdims=True)
        normaliser: Values = xp.log(xp.exp(shifted).sum(axis=-2))
        return normaliser - (y * shifted).sum(axis=-2)

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        odds = eta.__array_namespace__().exp(eta - eta.max(axis=-2, keepdims=True))
        mean = odds / odds.sum(axis=-2, keepdims=True)
        return Derivatives(y - mean, mean, mean)
