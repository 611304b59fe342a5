"""Scores of predictions, written once for NumPy on the host and JAX inside a kernel.

Each takes the response `y` (rows,), the linear predictor `eta` (..., rows) and row weights. For many classes
`eta` has a further last axis. A score that is undefined, such as R² of a constant response, is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxlasso.core.errors import InputError

AnyArray = Any  # a NumPy or JAX array
Score = Callable[[AnyArray, AnyArray, AnyArray], AnyArray]
_TIE = 1e-9  # in log-odds or probability; classes this close differ only by a solver's rounding


def _mean(values: AnyArray, weight: AnyArray) -> AnyArray:
    xp = values.__array_namespace__()
    return _ratio(xp.where(weight > 0, values, 0) @ weight, weight.sum())


def _ratio(top: AnyArray, bottom: AnyArray) -> AnyArray:
    xp = top.__array_namespace__()
    return top / xp.where(bottom > 0, bottom, xp.nan)


def _mse(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mean((y - eta) ** 2, weight)


def _rmse(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mse(y, eta, weight) ** 0.5


def _mae(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mean(abs(y - eta), weight)


def _r2(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    shifted = y - y[weight.argmax()]  # so that a constant response has a variance of exactly 0
    return 1 - _ratio(_mse(y, eta, weight), _mse(shifted, _mean(shifted, weight), weight))


def poisson_loss(y: AnyArray, eta: AnyArray) -> AnyArray:
    """Half of each row's deviance, in a form that keeps its digits when counts are large."""
    xp = eta.__array_namespace__()
    excess = eta - xp.log(xp.where(y > 0, y, 1))
    return xp.where(y > 0, y * (xp.expm1(excess) - excess), xp.exp(eta))


def _poisson_deviance(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return 2 * _mean(poisson_loss(y, eta), weight)


def _on_counts(score: Score) -> Score:
    return lambda y, eta, weight: score(y, mean_response("poisson", eta), weight)


def _log_softmax(eta: AnyArray) -> AnyArray:
    xp = eta.__array_namespace__()
    shifted = eta - eta.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def _one_hot(y: AnyArray, eta: AnyArray) -> AnyArray:
    return y[:, None] == eta.__array_namespace__().arange(eta.shape[-1])


def _class_deviance(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    xp = eta.__array_namespace__()
    return -2 * _mean(xp.where(_one_hot(y, eta), _log_softmax(eta), 0).sum(axis=-1), weight)


def _binomial_deviance(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return 2 * _mean(eta.__array_namespace__().logaddexp(0, (1 - 2 * y) * eta), weight)


def likeliest(by_class: AnyArray) -> AnyArray:
    """The position of the greatest value on the last axis. A tie goes to the first class."""
    return (by_class >= by_class.max(axis=-1, keepdims=True) - _TIE).argmax(axis=-1)


def class_evidence(family: str, eta: AnyArray, number: int) -> AnyArray:
    """What ranks rows for one class against the rest. It keeps apart probabilities that would round to 0."""
    if family == "binomial":
        return eta if number else -eta
    return _log_softmax(eta)[..., number]


def _accuracy(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mean(1.0 * (likeliest(eta) == y), weight)


def _balanced_accuracy(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    member = 1.0 * _one_hot(y, eta)
    class_weight = member @ (weight @ member)
    return _accuracy(y, eta, weight / eta.__array_namespace__().where(class_weight > 0, class_weight, 1))


def _class_brier(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mean(((mean_response("multinomial", eta) - _one_hot(y, eta)) ** 2).sum(axis=-1), weight)


def _binomial_brier(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    return _mse(y, mean_response("binomial", eta), weight)


def _auc(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    xp = eta.__array_namespace__()
    positive, negative = weight * y, weight * (1 - y)
    pairs = 0
    for tie_break in (y, 1 - y):  # tied negatives come first once, and last once
        order = xp.lexsort((xp.broadcast_to(tie_break, eta.shape), eta), axis=-1)
        pairs = pairs + (positive[order] * xp.cumsum(negative[order], axis=-1)).sum(axis=-1)
    return _ratio(pairs / 2, positive.sum() * negative.sum())


def _class_auc(y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
    """The mean one-against-the-rest AUC of the classes that are present."""
    xp = eta.__array_namespace__()
    log_p = _log_softmax(eta)
    each = xp.stack([_auc(1.0 * (y == k), log_p[..., k], weight) for k in range(eta.shape[-1])])
    return _ratio(xp.nansum(each, axis=0), (~xp.isnan(each)).sum(axis=0))


def _on_two_classes(score: Score) -> Score:
    return lambda y, eta, weight: score(y, eta.__array_namespace__().stack([0 * eta, eta], axis=-1), weight)


# The first score of each family is the one that tunes by default.
SCORES: dict[str, dict[str, Score]] = {
    "gaussian": {"mse": _mse, "rmse": _rmse, "mae": _mae, "r2": _r2},
    "poisson": {
        "deviance": _poisson_deviance,
        "mse": _on_counts(_mse),
        "rmse": _on_counts(_rmse),
        "mae": _on_counts(_mae),
    },
    "binomial": {
        "deviance": _binomial_deviance,
        "accuracy": _on_two_classes(_accuracy),
        "balanced_accuracy": _on_two_classes(_balanced_accuracy),
        "auc": _auc,
        "brier": _binomial_brier,
    },
    "multinomial": {
        "deviance": _class_deviance,
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "auc": _class_auc,
        "brier": _class_brier,
    },
}
HIGHER_IS_BETTER = frozenset({"r2", "accuracy", "balanced_accuracy", "auc"})


def mean_response(family: str, eta: AnyArray) -> AnyArray:
    """The expected response, or the class probabilities, at a linear predictor."""
    xp = eta.__array_namespace__()
    if family == "poisson":
        return xp.exp(eta)
    if family == "binomial":
        return xp.exp(-xp.logaddexp(0, -eta))
    if family == "multinomial":
        return xp.exp(_log_softmax(eta))
    return eta


class Metric(NamedTuple):
    """A score as a loss to minimise: one minus it, where higher is better. Hashable, for kernels."""

    family: str
    name: str

    @classmethod
    def named(cls, family: str, scoring: str | None) -> Metric:
        if scoring is not None and not (isinstance(scoring, str) and scoring in SCORES[family]):
            raise InputError(f"scoring must be one of {', '.join(SCORES[family])}, not {scoring!r}.")
        return cls(family, scoring or next(iter(SCORES[family])))

    def __call__(self, y: AnyArray, eta: AnyArray, weight: AnyArray) -> AnyArray:
        score = SCORES[self.family][self.name](y, eta, weight)
        return 1 - score if self.name in HIGHER_IS_BETTER else score
