"""Launch the pilot fit for many lanes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.engine.paths.solving import solve_paths
from jaxlasso.linear import pilot
from jaxlasso.linear.penalties.base import Penalty
from jaxlasso.selection.criteria import BIC


def ratio_penalty(allowed: np.ndarray, weight: Any, l1: np.ndarray, l2: float = 0.0) -> Penalty:
    """A weighted lasso on the `allowed` columns or, with an `l2`, (1 + l2) times the elastic net."""
    free = np.full(allowed.shape[1], np.inf)
    ridge = np.full(l1.shape, float(l2))
    factors = np.where(allowed, weight, np.inf), np.ones((1, len(free)))
    return Penalty(pilot.CLEARANCE * l1, ridge, *factors, -free, free, gain=1.0 + l2)


def least_bic(model: Any, data: Data, lanes: Lanes, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
    fits = solve_paths(data, lanes._replace(test=None), penalty, model.path_options, None, keep=True)
    return at_least_bic(fits, data, lanes)


def at_least_bic(fits: Fits, data: Data, lanes: Lanes) -> tuple[np.ndarray, np.ndarray]:
    """Each lane's coefficients at the point with the least BIC, and whether its whole path converged."""
    assert fits.store is not None
    m, p = lanes.train.sum(axis=1, keepdims=True), np.array(data.X.shape[1])
    best = BIC()(data.loss, fits.measures["deviance"], fits.measures["size"], m, p).argmin(axis=1)
    coef = np.array([fits.store.state(lane, point)["coef_"] for lane, point in enumerate(best)])
    return coef, (fits.status == Status.CONVERGED).all(axis=1)


def flagged(fits: Fits, is_settled: np.ndarray) -> Fits:
    """No fit counts as converged in a lane whose pilot did not."""
    is_in_doubt = (fits.status == Status.CONVERGED) & ~is_settled[:, None]
    return replace(fits, status=np.where(is_in_doubt, np.int8(Status.UNFINISHED), fits.status))
