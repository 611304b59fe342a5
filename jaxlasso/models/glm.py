"""The elastic net for classes and for counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.losses.poisson import Poisson
from jaxlasso.core.metrics import Metric
from jaxlasso.linear.survey import Survey
from jaxlasso.models import linear
from jaxlasso.models.base import Classifier, Regressor
from jaxlasso.models.elastic_net import ElasticNet, PenaltyPath, entry_l1
from jaxlasso.models.paths import Penalty, likelihood, solve_paths
from jaxlasso.models.penalised import Screen

_SMALL_TABLE = 2**12  # entries
_ON_DEMAND = 3  # decades at the foot of a ridge grid, where fits are slow and seldom chosen


@dataclass(frozen=True)
class Predictors:
    """A `Store` of linear predictors. `flat` has, for each in turn, `width` slopes and an intercept."""

    flat: linear.Coefficients
    width: int
    features: int
    loss: Loss

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        used, coef = self.flat.dense(lane, points)
        predictor, column = np.divmod(used, self.width + 1)
        is_slope = column < self.width
        X = data.X[rows][:, column * is_slope]
        if data.has_missing and self.flat.fill is not None:
            X = np.where(np.isnan(X), self.flat.fill[lane, column * is_slope], X)
        X = np.where(is_slope, X, 1)
        count = self.flat.features // (self.width + 1)
        eta = np.stack([coef[:, predictor == k] @ X[:, predictor == k].T for k in range(count)], axis=-1)
        eta += self.flat.intercept[lane, points, None, None]  # NaN where a point is absent, and otherwise 0
        return eta if count > 1 else eta[..., 0]

    def state(self, lane: int, point: int) -> dict[str, Any]:
        state = self.flat.state(lane, point)
        coef = state["coef_"].reshape(-1, self.width + 1)
        slopes, intercept = coef[:, : self.features].copy(), coef[:, -1] + state["intercept_"]
        if not self.loss.intercept_shape:
            slopes, intercept = slopes[0], float(intercept[0])
        if "fill_" in state:
            state["fill_"] = state["fill_"][: self.features]
        return state | {"coef_": slopes, "intercept_": intercept}


class LikelihoodPath(PenaltyPath):
    """What the two models share."""

    def refits_with_folds(self, data: Data) -> bool:
        """On a small table, whole paths cost less than a second launch and its compilation."""
        return data.X.size <= _SMALL_TABLE

    def _solve_paths(
        self, data: Data, lanes: Lanes, penalty: Penalty, metric: Metric | None, keep: bool, order: np.ndarray | None
    ) -> Fits:
        if penalty.ridge is None and (penalty.l1 + penalty.l2 == 0).any():
            penalty = replace(penalty, ridge=np.zeros((1, data.X.shape[1])))
        fits = solve_paths(self, data, lanes, penalty, metric, keep, order, likelihood.solve)
        diverged = np.isinf(fits.measures["deviance"])
        status = np.where(diverged, np.int8(Status.DIVERGED), fits.status)
        measures = {name: m for name, m in fits.measures.items() if name != "deviance" or metric is None}
        if not isinstance(fits.store, linear.Coefficients):
            return Fits(status, measures)
        width = len(linear.shared_table(data, self.fit_intercept).columns)
        flat = replace(
            fits.store,
            features=data.loss.predictors * (width + 1),
            extras=fits.store.extras | {"converged_": status == Status.CONVERGED},
        )
        return Fits(status, measures, Predictors(flat, width, data.X.shape[1], data.loss))

    def _alpha_range(self, data: Data, row_sets: Lanes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.l1_ratio > 0:
            return super()._alpha_range(data, row_sets)
        top, decades, deepest = self._ridge_range(data, row_sets, self.factors(data, row_sets))
        null, _ = likelihood.run_null(data, row_sets, self.frame)
        return top * null.curvature, decades - _ON_DEMAND, deepest

    def top(self, data: Data, row_sets: Lanes, factor: np.ndarray) -> np.ndarray:
        eta = self._unpenalised_fit(data, row_sets, factor)
        if eta is not None:
            eta = np.moveaxis(np.atleast_3d(eta), -1, 1)
        null, gradient = likelihood.run_null(data, row_sets, self.frame, eta)
        each = [entry_l1(Survey(null.scaling, own), factor, *self.bounds(data)) for own in gradient.swapaxes(0, 1)]
        return np.asarray(np.max(each, axis=0))


class LogisticNet(Classifier, LikelihoodPath):
    """Logistic regression with the penalty of `ElasticNet`, whose parameters it takes.

    Minimises the mean negative log-likelihood + alpha · Σ f (l1_ratio · |b| + (1 − l1_ratio) · b² / 2).
    Two classes have one row of `coef_`, for the log-odds of the second. More classes have a row each, under
    the softmax, with intercepts that sum to 0.

    The default alpha is 0.01: on standardised columns, nothing is selected once alpha · l1_ratio reaches 0.5.
    `max_iter` bounds the Newton steps at one alpha, and the pivots of each.

    An unpenalised column or level that separates the classes gets a weak ridge term, as from a normal prior with
    sd 2.5 on its log-odds per level or per sd, and `notes_` names it. At `alpha=0` such a fit is refused.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 0.5,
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
        self.fit_intercept, self.penalty_factor = fit_intercept, penalty_factor
        self.lower, self.upper, self.relax, self.screen = lower, upper, relax, screen
        self.solver, self.tol, self.max_iter, self.missing = solver, tol, max_iter, missing


class PoissonNet(Regressor, LikelihoodPath):
    """Poisson regression with the log link and the penalty of `ElasticNet`, whose parameters it takes.

    Minimises the mean of (μ − y ln μ) + alpha · Σ f (l1_ratio · |b| + (1 − l1_ratio) · b² / 2), where
    ln μ = offset + intercept + x · b. For rates, pass the log of the exposure as `offset` to `fit` and
    `predict`. y may be any numbers from 0 up.
    """

    __init__ = ElasticNet.__init__

    def make_loss(self, classes: int) -> Loss:
        return Poisson()
