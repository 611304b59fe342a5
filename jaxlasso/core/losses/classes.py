"""Two classes under the logistic function, and more under the softmax."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxlasso.core import metrics, roots
from jaxlasso.core.arrays import Values
from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.base import TRACE, Derivatives, Loss, Separation, or_trace
from jaxlasso.core.metrics import Score


def class_loss(classes: int) -> Loss:
    return Logistic() if classes == 2 else Softmax(classes)


def from_log_probabilities(log_p: np.ndarray) -> np.ndarray:
    """From (rows, classes) to the linear predictor of their `class_loss`."""
    return log_p[:, 1] - log_p[:, 0] if log_p.shape[1] == 2 else log_p


class _Classes(Loss):
    headline = ("auc", "accuracy", "deviance")

    def targets(self, response: Values, share: Values) -> Values:
        """Each class's indicator, with a `TRACE` of any class that these rows lack."""
        member = 1.0 * (response[..., None, :] == np.arange(max(self.predictors, 2))[:, None])
        member += TRACE * ((member * share[..., None, :]).sum(axis=-1, keepdims=True) == 0)
        return (member / member.sum(axis=-2, keepdims=True))[..., -self.predictors :, :]

    def variance(self, mean: Values) -> Values:
        return mean * (1 - mean)

    @property
    def intercept_shape(self) -> tuple[int, ...]:
        """As in scikit-learn, even two classes have a matrix of coefficients."""
        return (self.predictors,)

    def _log_shares(self, response: np.ndarray, share: np.ndarray) -> np.ndarray:
        """(lanes, classes)."""
        classes = range(max(self.predictors, 2))
        shares = or_trace(np.stack([(share * (response == k)).sum(axis=1) for k in classes], axis=1))
        return np.asarray(np.log(shares / shares.sum(axis=1, keepdims=True)))


def _signed_margins(z: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log-odds of its own class."""
    return z * (2 * response[:, None] - 1), z[:0]


def _on_two_classes(score: Score) -> Score:
    return lambda response, eta, weight: score(response, metrics.by_class(eta), weight)


class Logistic(_Classes):
    """The one predictor is the log-odds of the second class."""

    name = "binomial"
    separation = Separation("the classes", "log-odds", np.asarray, _signed_margins)

    def value(self, y: Values, eta: Values) -> Values:
        xp = eta.__array_namespace__()
        each: Values = xp.maximum(eta, 0) - y * eta + xp.log1p(xp.exp(-abs(eta)))
        return each.sum(axis=-2)

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        mean = 1 / (1 + eta.__array_namespace__().exp(-eta))
        return Derivatives(y - mean, self.variance(mean))

    def mean(self, eta: Values) -> Values:
        """The probability of the second class."""
        xp = eta.__array_namespace__()
        probability: Values = xp.exp(-xp.logaddexp(0, -eta))
        return probability

    def null_level(self, response: np.ndarray, share: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """The level at which the mean probability has the log-odds of the rows."""
        log_odds = np.diff(self._log_shares(response, share))
        if offset is None:
            return log_odds

        def excess_and_slope(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            yes, no = self.mean(offset + level), self.mean(-offset - level)
            mean_yes, mean_no, variance = ((share * each).sum(axis=1, keepdims=True) for each in (yes, no, yes * no))
            return np.log(mean_yes / mean_no) - log_odds, variance / (mean_yes * mean_no)

        low = log_odds - np.where(share > 0, offset, -np.inf).max(axis=1, keepdims=True)
        high = log_odds - np.where(share > 0, offset, np.inf).min(axis=1, keepdims=True)
        return roots.root_between(excess_and_slope, low, high)

    @property
    def scores(self) -> dict[str, Score]:
        return {
            "deviance": metrics.log_odds_deviance,
            "accuracy": _on_two_classes(metrics.accuracy),
            "balanced_accuracy": _on_two_classes(metrics.balanced_accuracy),
            "auc": metrics.auc,
            "brier": self._of_mean(metrics.mse),
        }


def _leads(z: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row's own class leads each rival. Only the classes that are present have coefficients."""
    classes, own = np.unique(response, return_inverse=True)
    predictor = np.eye(len(classes))
    row, rival = np.nonzero(predictor[own] == 0)
    lead = ((predictor[own[row]] - predictor[rival])[:, :, None] * z[row, None]).reshape(len(row), -1)
    return lead, lead[:0]


@dataclass(frozen=True)
class Softmax(_Classes):
    """A predictor for each class. Only their differences matter."""

    classes: int
    name = "multinomial"
    separation = Separation("the classes", "log-odds", np.asarray, _leads, coefficients_per_effect=2)

    @property
    def predictors(self) -> int:
        return self.classes

    def value(self, y: Values, eta: Values) -> Values:
        xp, shifted = eta.__array_namespace__(), eta - eta.max(axis=-2, keepdims=True)
        normaliser: Values = xp.log(xp.exp(shifted).sum(axis=-2))
        return normaliser - (y * shifted).sum(axis=-2)

    def derivatives(self, y: Values, eta: Values) -> Derivatives[Values]:
        odds = eta.__array_namespace__().exp(eta - eta.max(axis=-2, keepdims=True))
        mean = odds / odds.sum(axis=-2, keepdims=True)
        return Derivatives(y - mean, mean, mean)

    def mean(self, eta: Values) -> Values:
        """The probability of each class."""
        probability: Values = eta.__array_namespace__().exp(metrics.log_softmax(eta))
        return probability

    def check_offset(self) -> None:
        raise InputError("offset does not apply to more than two classes.")

    def null_level(self, response: np.ndarray, share: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return self._log_shares(response, share)

    @property
    def scores(self) -> dict[str, Score]:
        return {
            "deviance": metrics.class_deviance,
            "accuracy": metrics.accuracy,
            "balanced_accuracy": metrics.balanced_accuracy,
            "auc": metrics.class_auc,
            "brier": metrics.class_brier,
        }

    def screened(self, responses: np.ndarray) -> np.ndarray:
        """Each class's indicator."""
        return np.asarray(responses[:, None] == np.arange(self.classes)[:, None], float)

    def screen_weights(self, screened: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """With these the squares add up to the share of a column's variance that lies between the classes."""
        return np.asarray(1 - (screened * weight[:, None]).sum(axis=2) / weight.sum(axis=1, keepdims=True))
