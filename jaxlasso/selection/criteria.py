"""Information criteria: rules that choose a point from one fit on all training rows, with no folds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.base import Loss


@dataclass(frozen=True)
class Criterion:
    """m ln(RSS / m), or the deviance for other families, plus a penalty on the number k of non-zero slopes.

    Only fits with k ≤ m / 2 compete: near saturation the RSS tends to 0, and every criterion would follow it.
    """

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, loss: Loss, deviance: np.ndarray, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        return np.where(k <= m / 2, loss.misfit(deviance, m) + self.penalty(k, m, p), np.inf)

    def __str__(self) -> str:
        return type(self).__name__ + "".join(f"({value:g})" for value in vars(self).values())


@dataclass(frozen=True)
class AIC(Criterion):
    """2k."""

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        return 2 * k


@dataclass(frozen=True)
class BIC(Criterion):
    """k ln m."""

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        return np.asarray(k * np.log(m))


@dataclass(frozen=True)
class MBIC(Criterion):
    """k ln m · max(1, ln ln p), with p counted before any screening."""

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        return np.asarray(k * np.log(m) * np.log(np.maximum(np.log(p), math.e)))


@dataclass(frozen=True)
class _WithGamma(Criterion):
    gamma: float

    def __post_init__(self) -> None:
        if not isinstance(self.gamma, Real) or not 0 <= self.gamma < np.inf:
            raise InputError(f"The gamma of {type(self).__name__} must be 0 or more, not {self.gamma!r}.")


@dataclass(frozen=True)
class EBIC(_WithGamma):
    """Extended BIC: k ln m + 2 gamma ln C(p, k), with p counted before any screening."""

    gamma: float = 0.5

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln

        return np.asarray(k * np.log(m) + 2 * self.gamma * (gammaln(p + 1) - gammaln(k + 1) - gammaln(p - k + 1)))


@dataclass(frozen=True)
class HBIC(_WithGamma):
    """High-dimensional BIC: 2 gamma k ln p, with p counted before any screening."""

    gamma: float = 1.0

    def penalty(self, k: np.ndarray, m: np.ndarray, p: np.ndarray) -> np.ndarray:
        return np.asarray(2 * self.gamma * k * np.log(p))


Rule = str | Criterion
_NAMED: dict[str, Rule] = {"min": "min", "1se": "1se", "aic": AIC(), "bic": BIC(), "mbic": MBIC()}


def check_rule(rule: Any) -> Rule:
    if isinstance(rule, Criterion):
        return rule
    if isinstance(rule, str) and rule.lower() in _NAMED:
        return _NAMED[rule.lower()]
    raise InputError(f"rule must be {', '.join(_NAMED)}, EBIC(gamma) or HBIC(gamma), not {rule!r}.")


def check_sample_size(weight: np.ndarray, user: str) -> None:
    """Where the sum of a row set's weights serves as its sample size, the weights must be frequencies."""
    if (weight.sum(axis=-1) < (weight > 0).sum(axis=-1) * (1 - 1e-9)).any():
        raise InputError(
            f"{user} takes the sum of the sample weights as the sample size, and these weights average under 1. "
            "Scale them so that the least is 1."
        )
