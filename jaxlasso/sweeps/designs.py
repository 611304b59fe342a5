"""Simulated regression problems whose truth is known."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory
from jaxlasso.models import ranges

FAMILIES = ("gaussian", "binomial", "multinomial", "poisson")
_BLOCK = 8  # columns that one small product correlates

Covariance = np.ndarray | Callable[[np.ndarray], np.ndarray] | None
MoreRows = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
# Columns that were drawn, each with the state in which they left the generator.
Drawn = dict[Hashable, tuple[np.ndarray, Any]]


class _Table(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    coef: np.ndarray
    covariance: Covariance


class Sample(_Table):
    """One draw of a design, with the true slopes `coef`. It unpacks into its first four fields.

    covariance: of a row of X. A matrix, a function from column positions to their block of it, or None for
        the identity.
    noise: the sd of what the slopes leave of y.
    family: "gaussian", "binomial", "multinomial" or "poisson".
    more: a function of a generator that gives a fresh X and y under the same truth. Without it they come
        from calling the design again, which must then state the same slopes.
    """

    noise: float | None = None
    family = "gaussian"
    more: MoreRows | None = None
    _as_drawn: tuple[MoreRows | None, bytes] | None = None  # by a `Design`: its `more`, and a trace of the arrays

    def __new__(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        coef: np.ndarray | None = None,
        covariance: Covariance = None,
        *,
        noise: float | None = None,
        family: str = "gaussian",
        more: MoreRows | None = None,
    ) -> Self:
        sample = tuple.__new__(cls, (X, y, coef, covariance))
        sample.noise, sample.family, sample.more = noise, family, more
        return sample

    @property
    def has_outdated_more(self) -> bool:
        """Whether it was changed in place after a `Design` drew it, which that design's `more` knows nothing of."""
        return self._as_drawn is not None and self.more is self._as_drawn[0] and self._trace() != self._as_drawn[1]

    def _trace(self) -> bytes:
        with np.errstate(all="ignore"):
            rows = np.einsum("ij,j", self.X, np.arange(1.0, self.X.shape[1] + 1))
        return b"".join(part.tobytes() for part in (rows, self.y, self.coef))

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
    """Gaussian columns of variance 1, and a response to Xβ. Call it with a generator and p for a `Sample`.

    pattern: "ar" for a correlation of rho^|i − j|, "equal" for rho between all columns, "block" for rho within
        each run of `block` columns, or "independent".
    coef: the leading coefficients, the rest being 0; or a function that draws them from a generator. The
        multinomial family takes a row of them for each class.
    noise: the sd of the Gaussian noise.
    snr: if given, the noise's variance is βᵀΣβ / snr instead.
    family: "gaussian"; "binomial" or "multinomial", with the logit link; or "poisson", with the log link.
    """

    n: int = 200
    pattern: str = "ar"
    rho: float = 0.5
    coef: Sequence[float] | Sequence[Sequence[float]] | Callable[[np.random.Generator], ArrayLike] = (3.0,) * 6
    noise: float = 6.0
    snr: float | None = None
    block: int = 10
    family: str = "gaussian"
    intercept: float = 0.0

    def __post_init__(self) -> None:
        least = 0 if self.pattern in ("equal", "block") else -1
        allowed = {
            "n": ranges.integer(1),
            "pattern": ranges.one_of("ar", "equal", "block", "independent"),
            "rho": ranges.number(f"a number from {least} to 1", lambda value: least <= value <= 1),
            "noise": ranges.NON_NEGATIVE,
            "snr": ranges.POSITIVE.or_none(),
            "block": ranges.integer(1),
            "family": ranges.one_of(*FAMILIES),
            "intercept": ranges.number("a finite number", lambda _: True),
        }
        for name, own in allowed.items():
            if not own.holds(value := getattr(self, name)):
                raise InputError(f"{name} must be {own.description}, not {value!r}.")
        if self.snr is not None and self.family != "gaussian":
            raise InputError(f"snr sets the noise, and the {self.family} family has none. Scale coef instead.")

    def __call__(self, rng: np.random.Generator, p: int) -> Sample:
        sample = self.draw(rng, p, None)
        sample._as_drawn = sample.more, sample._trace()
        return sample

    def draw(self, rng: np.random.Generator, p: int, drawn: Drawn | None) -> Sample:
        """Designs that differ only in their response get the same X from the same stream. `drawn` spares its redraw."""
        leading = self._leading(rng, p)
        noise = self._noise(leading)
        more = partial(self._rows, p, leading, noise, drawn)
        X, y = more(rng)
        coef = np.zeros((*leading.shape[:-1], p))
        coef[..., : leading.shape[-1]] = leading
        return Sample(X, y, coef, self.covariance, noise=noise, family=self.family, more=more)

    @property
    def law_of_x(self) -> Hashable:
        """All that the distribution of X depends on, beside p."""
        return self.n, self.pattern, self.rho, self.block

    def covariance(self, columns: np.ndarray) -> np.ndarray:
        """The covariance matrix of the columns at these positions."""
        apart = np.abs(columns[:, None] - columns)
        if self.pattern == "ar":
            return np.asarray(float(self.rho) ** apart)
        share_a_block = columns[:, None] // self.block == columns // self.block
        are_related = share_a_block if self.pattern == "block" else self.pattern == "equal"
        return np.where(apart == 0, 1.0, self.rho * are_related)

    def _leading(self, rng: np.random.Generator, p: int) -> np.ndarray:
        given = self.coef(rng) if callable(self.coef) else self.coef
        values, has_rows = np.asarray(given, object), self.family == "multinomial"
        has_shape = values.ndim == 2 and len(values) > 1 if has_rows else values.ndim == 1
        if not (has_shape and all(map(ranges.number("", lambda _: True).holds, values.flat))):
            each = " for each of two or more classes" if has_rows else ""
            raise InputError(f"coef must be a list of finite numbers{each}, not {given!r}.")
        if (count := values.shape[-1]) > p:
            raise InputError(f"The design has {count} coefficients, so p must be at least that, not {p}.")
        return values.astype(float)

    def _noise(self, leading: np.ndarray) -> float | None:
        if self.snr is None:
            return self.noise if self.family == "gaussian" else None
        true = np.flatnonzero(leading)
        if (signal := leading[true] @ self.covariance(true) @ leading[true]) <= 0:
            raise InputError("snr needs a signal, and these coefficients give none. Set noise instead.")
        return float(np.sqrt(signal / self.snr))

    def _rows(
        self, p: int, leading: np.ndarray, noise: float | None, drawn: Drawn | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if drawn is None:
            columns = self._columns(rng, p)
        else:
            if (key := (self.law_of_x, p, str(rng.bit_generator.state))) not in drawn:
                drawn[key] = self._columns(rng, p), rng.bit_generator.state
            columns, rng.bit_generator.state = drawn[key]
        eta = leading @ columns[: leading.shape[-1]] + self.intercept
        if self.family == "binomial":
            return columns.T, (rng.logistic(eta) > 0).astype(int)
        if self.family == "multinomial":
            return columns.T, rng.gumbel(eta).argmax(axis=0)
        if self.family == "poisson":
            return columns.T, rng.poisson(np.exp(eta))
        assert noise is not None
        return columns.T, eta + noise * rng.standard_normal(self.n)

    def _columns(self, rng: np.random.Generator, p: int) -> np.ndarray:
        memory.require(24 * self.n * p, f"A simulated table of {self.n:,} rows and {p:,} columns")
        own = rng.standard_normal((p, self.n))
        if self.pattern == "independent":
            return own
        if self.pattern == "ar":
            return _autoregress(own, self.rho, np.sqrt(1 - self.rho**2))
        if self.pattern == "equal":
            common = rng.standard_normal(self.n)
        else:
            common = rng.standard_normal((-(-p // self.block), self.n))[np.arange(p) // self.block]
        return np.asarray(np.sqrt(1 - self.rho) * own + np.sqrt(self.rho) * common)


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
