"""Least squares."""

from __future__ import annotations

import numpy as np

from jaxlasso.core import metrics
from jaxlasso.core.arrays import Values
from jaxlasso.core.losses.base import Derivatives, Loss, lane_mean
from jaxlasso.core.metrics import Score


class Squares(Loss):
    name = "gaussian"
    is_quadratic = True
    headline = ("rmse", "r2")

    def value(self, y: Values, eta: Values) -> Values:
        return ((y - eta) ** 2).sum(axis=-2) / 2

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        return Derivatives(y - eta, eta.__array_namespace__().ones_like(eta))

    def mean(self, eta: Values) -> Values:
        return eta

    def null_level(self, response: np.ndarray, share: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return lane_mean(response if offset is None else response - offset, share)

    @property
    def scores(self) -> dict[str, Score]:
        return {"mse": metrics.mse, "rmse": metrics.rmse, "mae": metrics.mae, "r2": metrics.r2}

    def misfit(self, deviance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """m ln(RSS / m), since the variance is estimated too."""
        return np.asarray(rows * np.log(np.maximum(deviance / rows, np.finfo(float).tiny)))
