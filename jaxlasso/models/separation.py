"""Which unpenalised columns separate a fit's rows, so that its likelihood has no maximum.

Rows are separated when the coefficients can move in a direction that makes no row's response less likely and some
row's more likely (Albert and Anderson, 1984): towards its own class, or towards a count of zero.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.losses.base import Separation

_LEAST_RISE = 1e-6  # in sds of the columns: ten times what the linear program may leave a constraint short by
_ROUNDING = 1e-14  # of a weighted sum of standardised rows, relative to the weights' sum


class Sample(NamedTuple):
    """The rows of one fit. Their weights and offsets cannot decide whether they are separated."""

    x: np.ndarray  # (rows, columns)
    y: np.ndarray
    separation: Separation | None  # the loss's
    intercept: bool
    lower: np.ndarray  # (columns,), the coefficients' bounds
    upper: np.ndarray

    def take(self, columns: np.ndarray) -> Sample:
        return self._replace(x=self.x[:, columns], lower=self.lower[columns], upper=self.upper[columns])

    @property
    def kind(self) -> np.ndarray:
        """Such as each row's class. Rows that cannot be separated are all of one kind."""
        return np.zeros(len(self.y)) if self.separation is None else self.separation.kind(self.y)

    @property
    def can_separate(self) -> bool:
        return bool((self.kind != self.kind[0]).any())

    @property
    def unbounded(self) -> np.ndarray:
        return np.asarray(np.isinf(self.lower) & np.isinf(self.upper))


def alone(sample: Sample, is_level: np.ndarray) -> np.ndarray:
    """Marks the unbounded columns that, if they vary, separate alone: no class lies on both sides of some value.

    For a level that value is 0, so that it is marked for what its own rows lack, and not for the other levels'.
    """
    if not sample.can_separate:
        return np.zeros(len(is_level), bool)
    assert sample.separation is not None
    kind = sample.kind
    is_pinned = np.isin(np.unique(kind), sample.separation.pinned)
    groups = [sample.x[kind == each] for each in np.unique(kind)]
    low, high = np.array([own.min(axis=0) for own in groups]), np.array([own.max(axis=0) for own in groups])
    found = np.zeros(len(is_level), bool)
    for cut in np.where(sample.intercept & ~is_level, high, 0):
        below, above = high <= cut, low >= cut
        splits = (below | above).all(axis=0) & below.any(axis=0) & above.any(axis=0)
        found |= splits & (below & above)[is_pinned].all(axis=0)
    return np.asarray(found & sample.unbounded)


def together(sample: Sample, columns: np.ndarray) -> list[np.ndarray]:
    """Sets of these columns that separate, none with a column to spare. The columns in no set do not separate."""
    found = []
    while _separates(sample.take(columns)):
        found.append(_needed(sample, columns))
        columns = np.setdiff1d(columns, found[-1])
    return found


def _needed(sample: Sample, columns: np.ndarray) -> np.ndarray:
    """Leave out ever shorter runs of `columns`, the last first, for as long as the rest still separate."""
    length = len(columns)
    while length > 1:
        length = (length + 1) // 2
        for start in reversed(range(0, len(columns), length)):
            rest = np.delete(columns, slice(start, start + length))
            if _separates(sample.take(rest)):
                columns = rest
    return columns


def _separates(sample: Sample) -> bool:
    """Whether some direction raises the sum of the margins and lowers none."""
    from scipy.optimize import linprog

    if not (sample.x.size and sample.can_separate):
        return False
    margins, limits = _margins(sample)
    forms, total = np.concatenate([margins, limits]), margins.sum(axis=0)
    if _balance(forms, total):
        return False
    best = linprog(-total, -forms, np.zeros(len(forms)), bounds=(-1, 1))
    return bool(best.success and -best.fun > _LEAST_RISE)


def _balance(forms: np.ndarray, total: np.ndarray) -> bool:
    """Whether weights of 0 or more make the forms cancel `total`, which proves that no direction raises it.

    That settles most fits at a small share of the linear program's cost. Huge weights would cancel only by rounding.
    """
    from scipy.optimize import nnls

    try:
        weight, imbalance = nnls(forms.T, -total)
    except (RuntimeError, np.linalg.LinAlgError):  # before SciPy 1.15, dependent forms can defeat it
        return False
    return bool(imbalance + _ROUNDING * weight.sum() < _LEAST_RISE / np.sqrt(len(total)))


def _margins(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Linear forms in the coefficients: those that separation raises, and those that it merely must not lower."""
    z = sample.x - sample.intercept * sample.x.mean(axis=0)
    z = np.c_[z / np.sqrt((z**2).mean(axis=0)), np.ones((len(z), int(sample.intercept)))]
    slopes = np.eye(sample.x.shape[1], z.shape[1])
    bounds = np.concatenate([slopes[np.isfinite(sample.lower)], -slopes[np.isfinite(sample.upper)]])
    assert sample.separation is not None
    raised, kept = sample.separation.margins(z, sample.y)
    predictors = raised.shape[1] // z.shape[1]
    return raised, np.concatenate([kept, np.kron(np.eye(predictors), bounds)])
