"""Concave penalties, by reweighted steps from the lasso (Zou and Li, 2008)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.design import reciprocal
from jaxlasso.linear.penalties.base import Refit
from jaxlasso.linear.quadratic import Path, Terms

# It holds the standardised slopes of separated classes to about 10. At a slope of 1, its bias is 1% of the lasso's.
_RIDGE = 0.01


@dataclass(frozen=True)
class Reweighted(Refit):
    """A step weights each |b| by the penalty's slope at its last value. A subclass gives that `slope`.

    The solvers see a loss, and alpha, over the null model's curvature. So a size is in units of alpha over that
    curvature, and a penalty's shape means the same under every loss.
    """

    ridge: float = field(default=0.0, kw_only=True)  # the l2 that takes the place of each unit of l1 that is lifted
    count = 2
    keeps_support = False

    @property
    def frees_slopes(self) -> bool:
        return not self.ridge

    def under(self, loss: Loss) -> Refit:
        """Only least squares is sure to have a finite fit on columns that are no longer penalised."""
        return self if loss.is_quadratic else replace(self, ridge=_RIDGE)

    def slope(self, size: AnyArray) -> AnyArray:
        """The penalty's derivative at |b| = size · alpha, over alpha. It falls from 1 at a size of 0."""
        raise NotImplementedError

    def pose(self, coef: AnyArray, terms: Terms, path: Path, unit: AnyArray) -> tuple[Terms, Path]:
        factor = terms.l1_factor[:, None]
        size = abs(coef) * unit[:, None] ** 2 * reciprocal(path.l1[:, :, None] * factor)
        kept = factor * self.slope(size)
        if not self.ridge:
            return terms._replace(l1_factor=kept), path
        l2 = path.l2[:, :, None] * terms.l2_factor[:, None] + self.ridge * path.l1[:, :, None] * (factor - kept)
        return terms._replace(l1_factor=kept, l2_factor=l2), path._replace(l2=1.0 * (path.l1 + path.l2 > 0))


@dataclass(frozen=True)
class Scad(Reweighted):
    """Fan and Li (2001): the lasso's slope up to alpha, then a straight line to 0 at gamma · alpha."""

    gamma: float

    def slope(self, size: AnyArray) -> AnyArray:
        return ((self.gamma - size) / (self.gamma - 1)).clip(0, 1)


@dataclass(frozen=True)
class Mcp(Reweighted):
    """Zhang (2010): a straight line from the lasso's slope at 0 to 0 at gamma · alpha."""

    gamma: float

    def slope(self, size: AnyArray) -> AnyArray:
        return (1 - size / self.gamma).clip(0)
