"""The duality gap of an elastic-net path, in plain NumPy and apart from every solver it judges."""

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
