"""Concave penalties, by reweighted steps from the lasso (Zou and Li, 2008)."""

from __future__ import annotations

from dataclasses import dataclass

from jaxlasso.core.arrays import AnyArray
from jaxlasso.linear.design import reciprocal
from jaxlasso.linear.penalties.base import Refit
from jaxlasso.linear.quadratic import Path, Terms


@dataclass(frozen=True)
class Reweighted(Refit):
    """A step weights each |b| by the penalty's slope at its last value. A subclass gives that `slope`."""

    count = 2
    keeps_support = False

    def slope(self, size: AnyArray) -> AnyArray:
        """The penalty's derivative at |b| = size · alpha, over alpha. It falls from 1 at a size of 0."""
        raise NotImplementedError

    def pose(self, coef: AnyArray, terms: Terms, path: Path, unit: AnyArray) -> tuple[Terms, Path]:
        factor = terms.l1_factor[:, None]
        size = abs(coef) * unit[:, None] ** 2 * reciprocal(path.l1[:, :, None] * factor)
        return terms._replace(l1_factor=factor * self.slope(size)), path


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
