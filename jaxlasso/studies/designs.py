"""Simulated regression problems whose truth is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory
from jaxlasso.models import ranges

_BLOCK = 8  # columns that one small product correlates


class Sample(NamedTuple):
    """One draw of a design, with the true slopes `coef`.

    covariance: of a row of X. A matrix, a function from column positions to their block of it, or None for
        the identity.
    """

    X: np.ndarray
    y: np.ndarray
    coef: np.ndarray
    covariance: Any = None

    def covariance_of(self, columns: np.ndarray) -> np.ndarray:
        if self.covariance is None:
            return np.eye(len(columns))
        if callable(self.covariance):
            return np.asarray(self.covariance(columns), float)
        return np.asarray(self.covariance, float)[np.ix_(columns, columns)]

    def emse(self, coef: np.ndarray) -> np.ndarray:
        """(b − β)ᵀ Σ (b − β) for slopes b of shape (..., p): their excess error on a new row."""
        error = np.asarray(coef) - self.coef
        wrong = np.flatnonzero(error.reshape(-1, len(self.coef)).any(axis=0))
        return self.excess(error[..., wrong], wrong)

    def excess(self, error: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same, for slopes that are off by `error` on these columns, and right on all others."""
        return np.asarray(((error @ self.covariance_of(columns)) * error).sum(axis=-1))


@dataclass(frozen=True)
class Design:
    """y = Xβ + noise, with Gaussian columns of variance 1. Call it with a generator and p for a `Sample`.

    pattern: "ar" for a correlation of rho^|i − j|, "equal" for rho between all columns, or "independent".
    coef: the leading coefficients, the rest being 0; or a function that draws them from a generator.
    noise: the sd of the Gaussian noise.
    """

    n: int = 200
    pattern: str = "ar"
    rho: float = 0.5
    coef: Sequence[float] | Callable[[np.random.Generator], Any] = (3.0,) * 6
    noise: float = 6.0

    def __post_init__(self) -> None:
        least = 0 if self.pattern == "equal" else -1
        allowed = {
            "n": ranges.integer(1),
            "pattern": ranges.one_of("ar", "equal", "independent"),
            "rho": ranges.number(f"a number from {least} to 1", lambda value: least <= value <= 1),
            "noise": ranges.NON_NEGATIVE,
        }
        for name, own in allowed.items():
            if not own.holds(value := getattr(self, name)):
                raise InputError(f"{name} must be {own.description}, not {value!r}.")

    def __call__(self, rng: np.random.Generator, p: int) -> Sample:
        coef = self._leading(rng, p)
        memory.require(24 * self.n * p, f"A simulated table of {self.n:,} rows and {p:,} columns")
        columns = rng.standard_normal((p, self.n))
        if self.pattern == "ar":
            columns = _autoregress(columns, self.rho, np.sqrt(1 - self.rho**2))
        elif self.pattern == "equal":
            columns = np.sqrt(1 - self.rho) * columns + np.sqrt(self.rho) * rng.standard_normal(self.n)
        y = coef @ columns[: len(coef)] + self.noise * rng.standard_normal(self.n)
        return Sample(columns.T, y, np.r_[coef, np.zeros(p - len(coef))], self.covariance)

    def covariance(self, columns: np.ndarray) -> np.ndarray:
        """The covariance matrix of the columns at these positions."""
        apart = np.abs(columns[:, None] - columns)
        if self.pattern == "ar":
            return np.asarray(float(self.rho) ** apart)
        return np.where(apart == 0, 1.0, self.rho * (self.pattern == "equal"))

    def _leading(self, rng: np.random.Generator, p: int) -> np.ndarray:
        given = self.coef(rng) if callable(self.coef) else self.coef
        if np.ndim(given) != 1 or not all(map(ranges.number("", lambda _: True).holds, given)):
            raise InputError(f"coef must be a list of finite numbers, not {given!r}.")
        if len(given) > p:
            raise InputError(f"The design has {len(given)} coefficients, so p must be at least that, not {p}.")
        return np.asarray(given, float)


def _autoregress(noise: np.ndarray, rho: float, scale: float) -> np.ndarray:
    """x[0] = noise[0] and x[j] = rho · x[j − 1] + scale · noise[j], as a few products over blocks."""
    count, powers = len(noise), _powers(rho)
    if scale == 0 or count <= _BLOCK:
        start = float(rho) ** np.arange(count)[:, None] * noise[0]
        return start if scale == 0 else start + scale * powers[:count, 1:count] @ noise[1:]
    blocks = np.pad(noise, ((0, -count % _BLOCK), (0, 0))) if count % _BLOCK else noise
    blocks = blocks.reshape(-1, _BLOCK, noise.shape[1])
    blocks[0, 0] /= scale
    blocks[1:, 0] += rho * _autoregress(powers[-1] @ blocks, rho**_BLOCK, 1)[:-1]
    return np.asarray((scale * powers @ blocks).reshape(-1, noise.shape[1])[:count])


@lru_cache(maxsize=16)
def _powers(rho: float) -> np.ndarray:
    return np.tril(float(rho) ** np.abs(np.arange(_BLOCK)[:, None] - np.arange(_BLOCK)))
