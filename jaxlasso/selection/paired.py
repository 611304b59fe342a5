"""Tests of whether two models' losses differ, from splits whose training rows overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    test: str
    statistic: float
    df: tuple[int, ...]
    p_value: float  # two-sided


def blocked_3x2_t(differences: np.ndarray) -> Outcome:
    """t = d̄ / √v with v = Σ(d − d̄)² / 6, on 5 degrees of freedom."""
    return _t("blocked 3x2 t", differences.mean(), differences.var(), 5)


def five_by_two_t(differences: np.ndarray) -> Outcome:
    """The first difference over the root of the mean variance within a halving (Dietterich, 1998)."""
    return _t("5x2 t", differences[0], _within_halvings(differences), 5)


def five_by_two_f(differences: np.ndarray) -> Outcome:
    """The mean square of all ten differences over the mean variance within a halving (Alpaydin, 1999)."""
    from scipy.special import fdtrc

    statistic = _ratio((differences**2).mean(), _within_halvings(differences))
    return Outcome("5x2 F", statistic, (10, 5), float(fdtrc(10, 5, statistic)))


def corrected_t(differences: np.ndarray, weight: np.ndarray, test_over_train: float) -> Outcome:
    """t = d̄ / √((1/J + test rows / training rows) · s²) over J weighted splits (Nadeau and Bengio, 2003)."""
    mean, sd = mean_and_sd(differences, weight)
    return _t("corrected t", mean, (1 / len(differences) + test_over_train) * sd**2, len(differences) - 1)


def mean_and_sd(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """With equal weights, the sd has the divisor J − 1."""
    mean = float(np.average(values, weights=weight))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weight) * len(values) / (len(values) - 1)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values adjusted so that the chance of any false rejection among them is at most the level."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def _within_halvings(differences: np.ndarray) -> float:
    return float(differences.reshape(-1, 2).var(axis=1, ddof=1).mean())


def _t(name: str, difference: float, variance: float, df: int) -> Outcome:
    from scipy.special import stdtr

    statistic = _ratio(difference, np.sqrt(variance))
    return Outcome(name, statistic, (df,), float(2 * stdtr(df, -abs(statistic))))


def _ratio(top: float, bottom: float) -> float:
    """No difference at all is no evidence of one."""
    with np.errstate(divide="ignore"):
        return 0.0 if top == 0 else float(np.divide(top, bottom))
