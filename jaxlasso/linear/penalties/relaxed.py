"""The relaxed lasso (Meinshausen, 2007; Hastie, Tibshirani and Tibshirani, 2020)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.linear.penalties.base import Refit
from jaxlasso.linear.quadratic import Path, Terms


@dataclass(frozen=True)
class Relaxed(Refit):
    """For each share s, (1 − s) times the penalised fit plus s times an unpenalised fit on its support."""

    shares: tuple[float, ...]
    count = 1

    @property
    def variants(self) -> int:
        return len(self.shares)

    def pose(self, coef: AnyArray, terms: Terms, path: Path, unit: AnyArray) -> tuple[Terms, Path]:
        xp = coef.__array_namespace__()
        is_kept = (coef != 0) | (terms.l1_factor == 0)[:, None]
        lower, upper = (xp.where(is_kept, bound[:, None], 0) for bound in (terms.lower, terms.upper))
        # An l2 of 1 with no factor leaves in force only the ridge term of a column that separates the rows.
        return Terms(terms.l1_factor, 0 * terms.l2_factor, lower, upper), Path(0 * path.l1, path.l2**0, path.count)

    def combine(self, first: AnyArray, last: AnyArray) -> AnyArray:
        return first[:, :, None] + np.array(self.shares)[:, None] * (last - first)[:, :, None]
