"""A point's loss, from those of its folds.

A kernel measures a weighted mean in each fold, and the folds count by their weight, as in `cv.glmnet`. A score that
is no mean over rows is first put in that form:

    rmse, r2            follow from the mean squared error
    balanced_accuracy   is accuracy, once each class has the same weight over all folds together
    auc                 is a mean over a fold's pairs of rows from different classes
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.metrics import Metric

_MEASURED_AS = {"rmse": "mse", "r2": "mse", "balanced_accuracy": "accuracy"}


def as_measured(metric: Metric, data: Data, lanes: Lanes, owner: np.ndarray) -> tuple[Metric, Lanes]:
    """What the kernels measure, and on which test weights. `owner` is the tuning that each lane belongs to."""
    if metric.name == "balanced_accuracy":
        assert lanes.test is not None
        by_lane = class_weights(data, lanes)
        total = np.zeros((owner.max() + 1, by_lane.shape[1]))
        np.add.at(total, owner, by_lane)
        own_class = total[owner[:, None], data.y[lanes.response].astype(int)]
        lanes = lanes._replace(test=lanes.test / np.where(own_class > 0, own_class, 1))
    return metric._replace(name=_MEASURED_AS.get(metric.name, metric.name)), lanes


def class_weights(data: Data, lanes: Lanes) -> np.ndarray:
    """(lanes, classes): each class's weight among the test rows."""
    assert lanes.test is not None and data.classes is not None
    y = data.y[lanes.response]
    return np.stack([(lanes.test * (y == k)).sum(axis=1) for k in range(len(data.classes))], axis=1)


def lane_weights(metric: Metric, data: Data, lanes: Lanes) -> np.ndarray:
    """How much each lane's loss counts."""
    assert lanes.test is not None
    if metric.name != "auc":
        return np.asarray(lanes.test.sum(axis=1))
    weight = class_weights(data, lanes)
    return np.asarray((weight * (weight.sum(axis=1, keepdims=True) - weight)).sum(axis=1) / 2)


@dataclass(frozen=True)
class FoldLoss:
    """Turns what was measured, (tunings, folds, points), into the loss that the user named."""

    name: str
    weight: np.ndarray  # (tunings, folds)
    # For R²: the variance of y in each fold's test rows, and (tunings, 1) in all of a tuning's together.
    variance: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, metric: Metric, data: Data, lanes: Lanes, lane: np.ndarray, is_fold: np.ndarray) -> FoldLoss:
        """`lanes` are as measured. `lane`, (tunings, folds), is each fold's lane wherever `is_fold`."""
        weight = np.where(is_fold, lane_weights(metric, data, lanes)[lane], 0)
        if metric.name != "r2":
            return cls(metric.name, weight)
        assert lanes.test is not None
        mean, within = (values[lane] for values in _moments(data.y[lanes.response], lanes.test))
        total = _weighted_mean(within, weight) + _moments(mean, weight)[1]
        return cls(metric.name, weight, (within, total[:, None]))

    def by_fold(self, measured: np.ndarray) -> np.ndarray:
        return self._named(measured, None if self.variance is None else self.variance[0][:, :, None])

    def mean_and_error(self, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(tunings, points): `cv.glmnet`'s cvm and cvsd. One fold has no standard error.

        A fold that has no score at any point, as it has no weight or no pairs, is left out.
        """
        weight = np.where(np.isnan(measured).all(axis=-1), 0, self.weight)[:, :, None]
        folds = (weight > 0).sum(axis=1)
        total = None if self.variance is None else self.variance[1]
        with np.errstate(all="ignore"):
            mean = _weighted_mean(measured, weight)
            spread = _weighted_mean((measured - mean[:, None]) ** 2, weight)
            error = np.where(folds > 1, np.sqrt(spread / (folds - 1)), np.nan)
            if self.name == "rmse":  # so that a point is within one error of the best just when its MSE is
                return np.sqrt(mean), np.sqrt(mean + error) - np.sqrt(mean)
            return self._named(mean, total), self._named(error, total)

    def _named(self, measured: np.ndarray, variance: np.ndarray | None) -> np.ndarray:
        if variance is not None:
            return np.asarray(measured / np.where(variance > 0, variance, np.nan))
        return np.sqrt(measured) if self.name == "rmse" else measured


def _weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Over the second axis. NaN where nothing has weight."""
    total = weight.sum(axis=1)
    return np.asarray((weight * np.where(weight > 0, values, 0)).sum(axis=1) / np.where(total > 0, total, np.nan))


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and variance. They are taken about one of its values, so that a constant's variance is 0."""
    origin = np.take_along_axis(values, weight.argmax(axis=1)[:, None], axis=1)
    shift = _weighted_mean(values - origin, weight)
    return origin[:, 0] + shift, _weighted_mean((values - origin - shift[:, None]) ** 2, weight)
