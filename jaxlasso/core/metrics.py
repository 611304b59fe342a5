"""Scores of predictions, written once for NumPy on the host and JAX inside a kernel. A loss lists those that suit it.

Each takes the linear predictor `eta` (..., rows), and a response `y` and row weights that broadcast to its shape. For
many classes `eta` has a further last axis. A score that is undefined, such as R² of a constant response, is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxlasso.core.errors import InputError

if TYPE_CHECKING:
    from jaxlasso.core.losses.base import Loss

AnyArray = Any  # a NumPy or JAX array
Score = Callable[[AnyArray, AnyArray, AnyArray], AnyArray]
HIGHER_IS_BETTER = frozenset({"r2", "accuracy", "balanced_accuracy", "auc"})
_TIE = 1e-9  # in log-odds or probability; classes this close differ only by a solver's rounding


def row_mean(values: AnyArray, weight: AnyArray) -> AnyArray:
    xp = values.__array_namespace__()
    return _ratio(xp.vecdot(xp.where(weight > 0, values, 0), weight), weight.sum(axis=-1))


def _ratio(top: AnyArray, bottom: AnyArray) -> AnyArray:
    xp = top.__array_namespace__()
    return top / xp.where(bottom > 0, bottom, xp.nan)


def mse(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return row_mean((y - eta) ** 2, weight)


def rmse(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return mse(y, eta, weight) ** 0.5


def mae(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return row_mean(abs(y - eta), weight)


def r2(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    one_value = y.__array_namespace__().take_along_axis(y, weight.argmax(axis=-1)[..., None], axis=-1)
    shifted = y - one_value  # so that a constant response has a variance of exactly 0
    return 1 - _ratio(mse(y, eta, weight), mse(shifted, row_mean(shifted, weight)[..., None], weight))


def log_softmax(eta: AnyArray) -> AnyArray:
    xp = eta.__array_namespace__()
    shifted = eta - eta.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def _one_hot(y: AnyArray, eta: AnyArray) -> AnyArray:
    return y[..., None] == eta.__array_namespace__().arange(eta.shape[-1])


def class_deviance(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    xp = eta.__array_namespace__()
    return -2 * row_mean(xp.where(_one_hot(y, eta), log_softmax(eta), 0).sum(axis=-1), weight)


def log_odds_deviance(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return 2 * row_mean(eta.__array_namespace__().logaddexp(0, (1 - 2 * y) * eta), weight)


def likeliest(by_class: AnyArray) -> AnyArray:
    """The position of the greatest value on the last axis. A tie goes to the first class."""
    return (by_class >= by_class.max(axis=-1, keepdims=True) - _TIE).argmax(axis=-1)


def class_evidence(eta: np.ndarray, number: int) -> np.ndarray:
    """What ranks rows for one class against the rest. It keeps apart probabilities that would round to 0.

    `eta` is (rows, classes), or the log-odds of the second of two.
    """
    if eta.ndim == 1:
        return eta if number else -eta
    return np.asarray(log_softmax(eta)[:, number])


def accuracy(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return row_mean(1.0 * (likeliest(eta) == y), weight)


def balanced_accuracy(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    member = 1.0 * _one_hot(y, eta)
    class_weight = (member @ (weight[..., None, :] @ member).mT)[..., 0]
    return accuracy(y, eta, weight / eta.__array_namespace__().where(class_weight > 0, class_weight, 1))


def class_brier(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    probability = eta.__array_namespace__().exp(log_softmax(eta))
    return row_mean(((probability - _one_hot(y, eta)) ** 2).sum(axis=-1), weight)


def auc(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    xp = eta.__array_namespace__()
    positive, negative = weight * y, weight * (1 - y)
    pairs = 0
    for tie_break in (y, 1 - y):  # tied negatives come first once, and last once
        order = xp.lexsort((xp.broadcast_to(tie_break, eta.shape), eta), axis=-1)
        above, below = (xp.take_along_axis(xp.broadcast_to(w, eta.shape), order, axis=-1) for w in (positive, negative))
        pairs = pairs + (above * xp.cumsum(below, axis=-1)).sum(axis=-1)
    return _ratio(pairs / 2, positive.sum(axis=-1) * negative.sum(axis=-1))


def class_auc(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    """The mean one-against-the-rest AUC of the classes that are present."""
    xp = eta.__array_namespace__()
    log_p = log_softmax(eta)
    each = xp.stack([auc(1.0 * (y == k), log_p[..., k], weight) for k in range(eta.shape[-1])])
    return _ratio(xp.nansum(each, axis=0), (~xp.isnan(each)).sum(axis=0))


def by_class(eta: AnyArray) -> AnyArray:
    """The log-odds of the second of two classes, as a predictor for each."""
    return eta.__array_namespace__().stack([0 * eta, eta], axis=-1)


class Metric(NamedTuple):
    """A score as a loss to minimise: one minus it, where higher is better. Hashable, for kernels."""

    loss: Loss
    name: str

    @classmethod
    def named(cls, loss: Loss, scoring: str | None) -> Metric:
        if scoring is not None and not (isinstance(scoring, str) and scoring in loss.scores):
            raise InputError(f"scoring must be one of {', '.join(loss.scores)}, not {scoring!r}.")
        return cls(loss, scoring or next(iter(loss.scores)))

    def __call__(self, y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
        score = self.loss.scores[self.name](y, eta, weight)
        return 1 - score if self.name in HIGHER_IS_BETTER else score
