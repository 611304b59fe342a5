"""The elastic net for classes and for counts."""

from __future__ import annotations

from typing import Any

from jaxlasso.core.losses.base import Loss
from jaxlasso.core.losses.poisson import Poisson
from jaxlasso.models.base import Classifier, Regressor
from jaxlasso.models.elastic_net import ElasticNet, PenaltyPath
from jaxlasso.models.penalised import Screen


class LogisticNet(Classifier, PenaltyPath):
    """Logistic regression with the penalty of `ElasticNet`, whose parameters it takes.

    Minimises the mean negative log-likelihood + alpha · Σ f (l1_ratio · |b| + (1 − l1_ratio) · b² / 2).
    Two classes have one row of `coef_`, for the log-odds of the second. More classes have a row each, under
    the softmax, with intercepts that sum to 0.

    The default alpha is 0.01: on standardised columns, nothing is selected once alpha · l1_ratio reaches 0.5.
    `max_iter` bounds the Newton steps at one alpha, and the pivots of each.

    An unpenalised column or level that separates the classes gets a weak ridge term, as from a normal prior with
    sd 2.5 on its log-odds per level or per sd, and `notes_` names it. At `alpha=0` such a fit is refused.
    Under `penalty="scad"` or `"mcp"`, a weak ridge term takes the place of the l1 that is lifted from a large slope,
    so separable classes have finite fits there too.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 0.5,
        penalty: str = "lasso",
        gamma: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        relax: float = 0.0,
        screen: Screen | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100_000,
        missing: str = "error",
    ) -> None:
        self.alpha, self.l1_ratio, self.standardize = alpha, l1_ratio, standardize
        self.penalty, self.gamma = penalty, gamma
        self.fit_intercept, self.penalty_factor = fit_intercept, penalty_factor
        self.lower, self.upper, self.relax, self.screen = lower, upper, relax, screen
        self.solver, self.tol, self.max_iter, self.missing = solver, tol, max_iter, missing


class PoissonNet(Regressor, PenaltyPath):
    """Poisson regression with the log link and the penalty of `ElasticNet`, whose parameters it takes.

    Minimises the mean of (μ − y ln μ) + alpha · Σ f (l1_ratio · |b| + (1 − l1_ratio) · b² / 2), where
    ln μ = offset + intercept + x · b. For rates, pass the log of the exposure as `offset` to `fit` and
    `predict`. y may be any numbers from 0 up.
    """

    __init__ = ElasticNet.__init__

    def make_loss(self, classes: int) -> Loss:
        return Poisson()
