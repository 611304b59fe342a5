"""The duality gap of an elastic-net path, in plain NumPy and apart from every solver it judges."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

TARGET = 1e-6


def duality_gaps(X: NDArray, y: NDArray, coef: NDArray, alphas: NDArray, l1_ratio: float) -> NDArray:
    """The relative gap of each row of ``coef`` (points, features; data units) on the rows ``X, y``.

    The problem is |y − Zb|² / 2m + l1 |b|₁ + l2 |b|² / 2, with Z standardised (divisor m), y centred,
    l1 = alpha · l1_ratio > 0 and l2 = alpha − l1. That is a lasso on Z stacked over √(m · l2) I. The dual
    point is its residual, shrunk until feasible. The gap is divided by the objective at b = 0.
    """
    m = len(y)
    centred, y = X - X.mean(axis=0), y - y.mean()
    scale = np.where(np.ptp(X, axis=0) > 0, centred.std(axis=0), np.inf)
    b = coef * centred.std(axis=0)
    l1, l2 = alphas * l1_ratio, alphas * (1 - l1_ratio)

    residual = y - coef @ centred.T
    correlation = np.abs(residual @ centred / (m * scale) - l2[:, None] * b).max(axis=1)
    shrink = l1 / np.maximum(correlation, l1)
    squares = (residual**2).mean(axis=1) + l2 * (b**2).sum(axis=1)
    primal = squares / 2 + l1 * np.abs(b).sum(axis=1)
    dual = shrink * (residual @ y) / m - shrink**2 * squares / 2
    return (primal - dual) / (y @ y / (2 * m))


def likelihood_gaps(X: NDArray, y: NDArray, coef: NDArray, alphas: NDArray, l1_ratio: float, *, family: str) -> NDArray:
    """`duality_gaps` for the mean negative log-likelihood of a "binomial" or "poisson" response.

    Each point first gets its best intercept, so that its residual sums to zero as a dual point must.
    """

    def mean(eta: NDArray) -> NDArray:
        return np.exp(eta if family == "poisson" else -np.logaddexp(0, -eta))

    def loss(eta: NDArray) -> NDArray:
        return ((np.exp(eta) if family == "poisson" else np.logaddexp(0, eta)) - y * eta).mean(axis=-1)

    def entropy(q: NDArray) -> NDArray:
        parts = [q] if family == "poisson" else [q, 1 - q]
        return (q * (family == "poisson") - sum(a * np.log(np.where(a > 0, a, 1)) for a in parts)).mean(axis=-1)

    centred = X - X.mean(axis=0)
    scale = np.where(np.ptp(X, axis=0) > 0, centred.std(axis=0), np.inf)
    b, eta = coef * centred.std(axis=0), coef @ centred.T
    l1, l2 = alphas * l1_ratio, alphas * (1 - l1_ratio)
    for _ in range(200):
        fitted = mean(eta)
        variance = fitted if family == "poisson" else fitted * (1 - fitted)
        eta += (step := np.clip((y - fitted).sum(axis=1) / variance.sum(axis=1), -1, 1))[:, None]
        if np.abs(step).max() < 1e-10:
            break

    residual = y - mean(eta)
    correlation = np.abs(residual @ centred / (len(y) * scale) - l2[:, None] * b).max(axis=1)
    shrink, ridge = l1 / np.maximum(correlation, l1), l2 * (b**2).sum(axis=1) / 2
    primal = loss(eta) + l1 * np.abs(b).sum(axis=1) + ridge
    dual = entropy(y - shrink[:, None] * residual) - shrink**2 * ridge
    return (primal - dual) / (entropy(y.mean(keepdims=True)) - entropy(y))


GAPS = {
    "gaussian": duality_gaps,
    "binomial": partial(likelihood_gaps, family="binomial"),
    "poisson": partial(likelihood_gaps, family="poisson"),
}
