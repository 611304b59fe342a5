"""One simulated table, with all that is known about it and further rows like its own."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.simulations.conditions import TEST, TRAINING, VALIDATION, Condition, Outline
from jaxlasso.sweeps.designs import FAMILIES, Design, Drawn, Sample

TEST_ROWS = 1000  # at least; a mean squared error then has a standard error of about 4%
_REDRAWS = 20  # that must all be alike to show a fault, since classes on a fixed X may repeat by chance
_COLUMNS_CHECKED = 32  # at the start, and as many spread out, of a covariance that is a function
_MORE_CHECKED = 3  # replicates, since each costs another table's drawing
_GIVE_MORE = (
    "Return Sample(X, y, more=rows), where rows(rng) gives another X and y under this replicate's truth, or ask only "
    "for methods and measures that need no validation or test rows."
)
Rows = tuple[np.ndarray, np.ndarray]


class NoFreshRowsError(InputError):
    """The design cannot give validation or test rows that are sound."""


class Truth:
    """What a measure is given beside the fit. Methods share its arrays, so they are read-only.

    X, y, shape: the training rows, and the shape of X.
    coef, noise, family: as in the design's `Sample`.
    factors, replicate: the levels of the factors, and the replicate's number.
    validation, test: X and y of n fresh rows, and of at least 1,000 others. They are drawn when first read.
    """

    def __init__(self, condition: Condition, replicate: int, drawn: Drawn | None = None) -> None:
        self._condition, self.replicate, self._drawn = condition, replicate, drawn
        sample = self._draw(condition.source.generator(replicate, TRAINING))
        self.X, self.y, self.coef = map(_read_only, sample[:3])
        self.shape = sample.X.shape
        self.noise, self.family, self.factors = sample.noise, sample.family, dict(condition.source.levels)
        self._law, self._more = sample._replace(X=np.empty(0)), sample.more
        self.covariance_of, self.emse, self.excess = self._law.covariance_of, self._law.emse, self._law.excess
        self.checksum = [*map(_checksum, (sample.X[0], sample.X[:, -1], sample.y))]
        if not isinstance(condition.source.design, Design):  # which a folder knows by its fields
            self._checksum = _checksum_of_law(sample)
            self.checksum += [_checksum(sample.X), *self._checksum, *self._checksum_of_more()]

    @cached_property
    def X(self) -> np.ndarray:
        """Drawn again, once it has been released."""
        return _read_only(self._draw(self._condition.source.generator(self.replicate, TRAINING)).X)

    @cached_property
    def validation(self) -> Rows:
        return self._fresh(VALIDATION, 1)

    @cached_property
    def test(self) -> Rows:
        return self._fresh(TEST, TEST_ROWS)

    def release(self) -> None:
        """Free the rows."""
        for name in ("X", "validation", "test"):
            vars(self).pop(name, None)

    def _draw(self, rng: np.random.Generator) -> Sample:
        sample, usual = self._condition.source.draw(rng, self._drawn), self._condition.outline
        if (own := Outline.of(sample)).shape != usual.shape:
            raise InputError(
                f"X has the shape {own.shape} here, and {usual.shape} in other replicates. A design must give them all "
                "the same number of rows and of columns."
            )
        if own != usual:
            raise InputError("The design gives this replicate another family than the others, or no slopes or noise.")
        return sample

    def _checksum_of_more(self) -> list[float]:
        if self._more is None or self.replicate >= _MORE_CHECKED:
            return []
        try:
            return [*map(_checksum, self._rows(self._condition.source.generator(self.replicate, VALIDATION)))]
        except Exception:  # which is recorded in the rows that need fresh ones
            return [np.nan, np.nan]

    def _fresh(self, stream: tuple[int, ...], least: int) -> Rows:
        rng = self._condition.source.generator(self.replicate, stream)
        state, parts = str(rng.bit_generator.state), [self._rows(rng)]
        is_suspect = str(rng.bit_generator.state) == state or self._are_training_rows(parts[0])
        if is_suspect and all(_are_same(parts[0], self._rows(rng)) for _ in range(_REDRAWS)):
            raise NoFreshRowsError(
                f"Fresh rows are needed, but {'the design' if self._more is None else 'more'} gives the same rows "
                "every time, so a fit would be tested on rows that it was trained or tuned on. It must draw from the "
                "generator that it is given, with no seed of its own."
            )
        while sum(len(y) for _, y in parts) < least:
            parts.append(self._rows(rng))
        X, y = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return _read_only(X), _read_only(y)

    def _are_training_rows(self, rows: Rows) -> bool:
        return np.array_equal(rows[1], self.y) and _are_same(rows, (self.X, self.y))

    def _rows(self, rng: np.random.Generator) -> Rows:
        if self._more is not None:
            X, y, *_ = self._more(rng)
            X, y = np.asarray(X, float), np.asarray(y)
            if y.ndim != 1 or not y.size or X.shape != (len(y), self.shape[1]):
                raise InputError(
                    f"more gives X and y of the shapes {X.shape} and {y.shape}, and the Sample's X has {self.shape}."
                )
            return X, y
        if self.coef is None:
            raise NoFreshRowsError(
                "Fresh rows are needed, but the design states no slopes, so calling it again might draw another "
                f"truth. {_GIVE_MORE}"
            )
        sample = self._draw(rng)
        if _checksum_of_law(sample) != self._checksum:
            raise NoFreshRowsError(f"Fresh rows are needed, but the design draws another truth each time. {_GIVE_MORE}")
        return sample.X, sample.y


def _are_same(one: Rows, other: Rows) -> bool:
    return np.array_equal(one[1], other[1]) and np.array_equal(one[0], other[0], equal_nan=True)


def _checksum_of_law(sample: Sample) -> list[float]:
    stated = [float(FAMILIES.index(sample.family)), -1.0 if sample.noise is None else float(sample.noise)]
    if sample.coef is None:
        return stated
    if (covariance := sample.covariance) is None or callable(covariance):
        p = sample.coef.shape[-1]
        spread = np.linspace(0, p - 1, _COLUMNS_CHECKED).astype(int)
        covariance = sample.covariance_of(np.union1d(np.arange(min(p, _COLUMNS_CHECKED)), spread))
    return [*stated, _checksum(sample.coef.ravel()), _checksum(covariance)]


def _checksum(values: np.ndarray) -> float:
    """Unlike a hash, it can be compared between machines that round in other ways."""
    numbers = values if values.dtype.kind in "biuf" else np.unique(values, return_inverse=True)[1]
    with np.errstate(all="ignore"):
        if numbers.ndim == 2:
            numbers = np.einsum("ij,j", numbers, _waves(numbers.shape[1]))
            numbers = np.where(np.isfinite(numbers), numbers, 0)  # so that a missing value hides only its own row
        return float(numbers @ _waves(len(numbers)))


@lru_cache(maxsize=32)
def _waves(length: int) -> np.ndarray:
    return np.cos(np.arange(length))


def _read_only(values: np.ndarray) -> np.ndarray:
    if values is None:  # as are the slopes of a design that has none
        return values
    view = values.view()
    view.flags.writeable = False
    return view
