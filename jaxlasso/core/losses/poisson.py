"""Counts, with the log link."""

from __future__ import annotations

import numpy as np

from jaxlasso.core.arrays import Values
from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.base import TRACE, Derivatives, Loss, Separation, lane_mean, or_trace


def _margins(z: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a count of zero may fall for ever, but that of a positive count can move neither way."""
    positive = z[counts > 0]
    return -z[counts == 0], np.concatenate([positive, -positive])


class Poisson(Loss):
    name = "poisson"
    is_for_non_negative = True
    separation = Separation("the counts of zero", "log rate", lambda counts: counts > 0, _margins, pinned=(True,))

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
        mean = self.mean(eta)
        return Derivatives(y - mean, mean)

    def mean(self, eta: Values) -> Values:
        mean: Values = eta.__array_namespace__().exp(eta)
        return mean

    def variance(self, mean: Values) -> Values:
        return mean

    def check(self, responses: np.ndarray) -> None:
        if (responses < 0).any():
            row = np.argwhere(responses < 0)[0, 1]
            raise InputError(f"y must hold counts, but is negative in row {row} (counting from 0).")

    def null_level(self, response: np.ndarray, share: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """The log of the rate."""
        log_mean: np.ndarray = np.log(or_trace(lane_mean(response, share)))
        return log_mean if offset is None else log_mean - _log_exposure(offset, share)


def _log_exposure(offset: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The log of the mean of exp(offset), without overflow."""
    own = np.where(share > 0, offset, -np.inf)
    largest = own.max(axis=1, keepdims=True)
    return np.asarray(largest + np.log((share * np.exp(own - largest)).sum(axis=1, keepdims=True)))
