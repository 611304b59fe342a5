"""What linear models share."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes, Rows
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.padding import bucket, compact, pad
from jaxlasso.engine.paths.job import Options
from jaxlasso.linear.design import Frame
from jaxlasso.models import ranges
from jaxlasso.models.base import Estimator


class Linear(Estimator):
    """A model that predicts from `coef_` and `intercept_`, with `fill_` in place of missing values."""

    fit_intercept: bool
    standardize: bool
    coef_: np.ndarray
    intercept_: Any
    fill_: np.ndarray
    ranges = {  # noqa: RUF012
        "fit_intercept": ranges.FLAG,
        "standardize": ranges.FLAG,
        "missing": ranges.one_of("error", "mean"),
        "tol": ranges.NON_NEGATIVE,
        "max_iter": ranges.integer(1),
    }

    @property
    def frame(self) -> Any:
        return Frame(np.bool_(self.fit_intercept), np.bool_(self.standardize))  # type: ignore[arg-type]

    @property
    def path_options(self) -> Options:
        return Options(self.frame, self.solver, self.tol, self.max_iter, self.accepts_nan)

    def _linear_predictor(self, X: np.ndarray) -> np.ndarray:
        if self.accepts_nan:
            X = np.where(np.isnan(X), self.fill_, X)
        eta = X @ self.coef_.T + self.intercept_
        return np.asarray(eta[:, 0] if eta.shape[1:] == (1,) else eta)


def responses(data: Data) -> np.ndarray:
    """(responses, padded n). Least squares with an offset is least squares on y minus that offset."""
    shifted = data.y - data.offset if data.offset is not None and data.loss.is_quadratic else data.y
    return pad(shifted, bucket(len(data.X)))


def test_rows(lanes: Lanes, metric: Metric | None) -> Rows | None:
    return None if metric is None or lanes.test is None else compact(lanes.test)
