"""The model with an intercept alone: the baseline of every score, and where paths and trees start."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.metrics import mean_response

if TYPE_CHECKING:
    from jax import Array

Values = TypeVar("Values", np.ndarray, "Array")

# The response that stands in for a class that a row set lacks, or for counts that are all zero.
# The intercept would otherwise be infinite.
TRACE = 1e-6
_MOST_STEPS = 200  # bisection alone narrows any bracket of log-odds to rounding in fewer
_SETTLED = 1e-13  # in log-odds


def predictors(data: Data) -> int:
    """How many linear predictors a row has."""
    return len(data.classes) if data.classes is not None and data.family == "multinomial" else 1


def targets(family: str, count: int, y: Values, share: Values) -> Values:
    """(`count` predictors, rows): the counts, or each class's indicator, with a `TRACE` of whatever these rows lack."""
    if family == "poisson":
        return (y + TRACE * (y @ share == 0))[None]
    member = 1.0 * (y == np.arange(max(count, 2))[:, None])
    member += TRACE * (member @ share == 0)[:, None]
    return (member / member.sum(axis=0))[-count:]


def null_level(data: Data, lanes: Lanes, intercept: bool = True) -> np.ndarray:
    """(lanes, predictors): the intercept that fits each lane's training rows best, beside `data.offset`.

    With no offset it is the mean, its log, the log-odds, or the log of each class's share.
    """
    if not intercept:
        return np.zeros((lanes.size, predictors(data)))
    share = lanes.train / lanes.train.sum(axis=1, keepdims=True)
    y = data.y[lanes.response]
    if data.family == "gaussian":
        return _mean(y if data.offset is None else y - data.offset, share)
    if data.family == "poisson":
        return np.asarray(np.log(_or_trace(_mean(y, share))) - _log_exposure(data.offset, share))
    classes = range(max(predictors(data), 2))
    shares = _or_trace(np.stack([(share * (y == k)).sum(axis=1) for k in classes], axis=1))
    log_shares: np.ndarray = np.log(shares / shares.sum(axis=1, keepdims=True))
    if data.family == "multinomial":
        return log_shares
    log_odds = np.diff(log_shares)
    return log_odds if data.offset is None else _logistic_level(log_odds, data.offset, share)


def _mean(values: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Summed as differences from one of the row set's own values, so that a constant's mean is that constant."""
    origin = np.take_along_axis(values, share.argmax(axis=1)[:, None], axis=1)
    return np.asarray(origin + (share * np.where(share > 0, values - origin, 0)).sum(axis=1, keepdims=True))


def _or_trace(mean: np.ndarray) -> np.ndarray:
    return np.where(mean > 0, mean, TRACE)


def _log_exposure(offset: np.ndarray | None, share: np.ndarray) -> np.ndarray | float:
    """The log of the mean of exp(offset), without overflow."""
    if offset is None:
        return 0.0
    own = np.where(share > 0, offset, -np.inf)
    largest = own.max(axis=1, keepdims=True)
    return np.asarray(largest + np.log((share * np.exp(own - largest)).sum(axis=1, keepdims=True)))


def _logistic_level(log_odds: np.ndarray, offset: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The level at which the mean probability has these log-odds, by Newton steps inside a shrinking bracket."""
    low = log_odds - np.where(share > 0, offset, -np.inf).max(axis=1, keepdims=True)
    high = log_odds - np.where(share > 0, offset, np.inf).min(axis=1, keepdims=True)
    level, going = (low + high) / 2, np.ones(low.shape, bool)
    for _ in range(_MOST_STEPS):
        yes, no = mean_response("binomial", offset + level), mean_response("binomial", -offset - level)
        mean_yes, mean_no, variance = ((share * each).sum(axis=1, keepdims=True) for each in (yes, no, yes * no))
        with np.errstate(all="ignore"):  # far from the root the slope underflows, and the bracket takes over
            excess = np.log(mean_yes / mean_no) - log_odds
            newton = level - excess * mean_yes * mean_no / variance
        low, high = np.where(excess < 0, level, low), np.where(excess > 0, level, high)
        moved = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        level, going = np.where(going, moved, level), going & (np.abs(moved - level) > _SETTLED * (1 + np.abs(level)))
        if not going.any():
            break
    return level
