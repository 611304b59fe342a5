"""Launch the pilot fit for many lanes."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Status
from jaxlasso.engine.paths.solving import solve_paths
from jaxlasso.linear import pilot
from jaxlasso.linear.penalties.base import Penalty


def ratio_penalty(allowed: np.ndarray, weight: Any, l1: np.ndarray, l2: float = 0.0) -> Penalty:
    """A weighted lasso on the `allowed` columns or, with an `l2`, (1 + l2) times the elastic net."""
    free = np.full(allowed.shape[1], np.inf)
    ridge = np.full(l1.shape, float(l2))
    factors = np.where(allowed, weight, np.inf), np.ones((1, len(free)))
    return Penalty(pilot.CLEARANCE * l1, ridge, *factors, -free, free, gain=1.0 + l2)


def least_bic(model: Any, data: Data, lanes: Lanes, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's (p,) coefficients at the point with the least BIC, and whether its whole path converged."""
    fits = solve_paths(data, lanes._replace(test=None), penalty, model.path_options, None, keep=True)
    assert fits.store is not None
    m = lanes.train.sum(axis=1, keepdims=True)
    best = pilot.bic(fits.measures["deviance"] / m, fits.measures["size"], m).argmin(axis=1)
    coef = np.array([fits.store.state(lane, point)["coef_"] for lane, point in enumerate(best)])
    return coef, (fits.status == Status.CONVERGED).all(axis=1)
