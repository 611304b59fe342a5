"""SCAD and MCP: penalties that level off, so that large coefficients are not shrunk."""

from __future__ import annotations

from typing import Any

from jaxlasso.models.elastic_net import LeastSquaresPath
from jaxlasso.models.penalised import Screen
from jaxlasso.models.reweighting import CONCAVE


class SCAD(LeastSquaresPath):
    """Smoothly clipped absolute deviation (Fan and Li, 2001), by two reweighted steps from the lasso.

    A step weights each |b| by the penalty's slope at its last value: alpha up to alpha, then falling in a
    straight line to 0 at gamma · alpha. A penalty factor multiplies its column's alpha. Other parameters are
    as for `Lasso`. For classes and counts, give `LogisticNet` or `PoissonNet` `penalty="scad"` and `l1_ratio=1`.
    """

    l1_ratio, penalty = 1.0, "scad"
    ranges = LeastSquaresPath.ranges | {"gamma": CONCAVE[penalty].allowed}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        gamma: float = 3.7,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha, self.gamma = alpha, gamma
        self.standardize, self.fit_intercept, self.missing = standardize, fit_intercept, missing
        self.penalty_factor, self.lower, self.upper, self.screen = penalty_factor, lower, upper, screen
        self.solver, self.tol, self.max_iter = solver, tol, max_iter


class MCP(LeastSquaresPath):
    """The minimax concave penalty (Zhang, 2010), by two reweighted-lasso steps from the lasso.

    A step weights each |b| by the penalty's slope at its last value, which falls in a straight line from
    alpha at 0 to 0 at gamma · alpha. A penalty factor multiplies its column's alpha. Other parameters are as
    for `Lasso`. For classes and counts, give `LogisticNet` or `PoissonNet` `penalty="mcp"` and `l1_ratio=1`.
    """

    l1_ratio, penalty = 1.0, "mcp"
    ranges = LeastSquaresPath.ranges | {"gamma": CONCAVE[penalty].allowed}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        gamma: float = 3.0,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha, self.gamma = alpha, gamma
        self.standardize, self.fit_intercept, self.missing = standardize, fit_intercept, missing
        self.penalty_factor, self.lower, self.upper, self.screen = penalty_factor, lower, upper, screen
        self.solver, self.tol, self.max_iter = solver, tol, max_iter
