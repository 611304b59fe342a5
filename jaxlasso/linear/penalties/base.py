"""What a model asks of the path engine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.quadratic import Path, Terms


@dataclass(frozen=True)
class Refit:
    """Convex fits that follow the elastic net's at each point, each from the last. This class has none.

    Arrays have the lanes first. Coefficients are (lanes, points, coordinates), of standardised columns.
    """

    count: ClassVar[int] = 0
    keeps_support: ClassVar[bool] = True  # so no other column needs checking, and the first fit gives the size

    @property
    def variants(self) -> int:
        """How many models a point has."""
        return 1

    @property
    def frees_slopes(self) -> bool:
        """Whether a fit may leave a slope with no penalty at all."""
        return self.count > 0

    def under(self, loss: Loss) -> Refit:
        """The form that suits this loss."""
        return self

    def pose(self, coef: AnyArray, terms: Terms, path: Path, unit: AnyArray) -> tuple[Terms, Path]:
        """The next problem, from the last coefficients and the first problem. A term may differ between points."""
        raise NotImplementedError

    def combine(self, first: AnyArray, last: AnyArray) -> AnyArray:
        """(lanes, points, variants, coordinates)."""
        return last[:, :, None]


@dataclass(frozen=True)
class Penalty:
    """l1 · Σ l1_factor · |b| + l2 · Σ l2_factor · b² / 2 within bounds, for each lane and point, beside the mean loss.

    Points may come in any order, and NaN in `l1` marks one that is absent.
    """

    l1: np.ndarray  # (lanes, points)
    l2: np.ndarray
    l1_factor: np.ndarray  # (lanes or 1, p); infinity excludes a column, as a screen does
    l2_factor: np.ndarray
    lower: np.ndarray  # (p,), in the data's units
    upper: np.ndarray
    refit: Refit = Refit()
    gain: float = 1.0  # multiplies the solution
    # (lanes or 1, p), for a loss that is not quadratic: adds Σ ridge · b² / 2, in the data's units, at every point
    # whose l1 or l2 is positive.
    ridge: np.ndarray | None = None
