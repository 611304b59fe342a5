"""The problem that every path solver takes: ½‖y − zᵀb‖² + Σ l1·|b| + ½ Σ l2·b², within bounds.

Columns of z have a mean square of 1, or are 0. The squared error comes in two forms with one interface: `rows` has
one row per column, `target − b @ rows` is the form's residual, and `gradient` turns that into z(y − zᵀb).
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear.indexing import gram_of, inner, rows


class DataForm(NamedTuple):
    """For more columns than rows."""

    rows: Float[Array, "features samples"]  # z
    target: Float[Array, " samples"]  # y

    @property
    def total(self) -> Array:
        return self.target @ self.target

    def gradient(self, residual: Float[Array, "... samples"]) -> Float[Array, "... features"]:
        return inner(residual, self.rows)

    def products(self, some: Array, position: Int[Array, " slots"]) -> Float[Array, "... slots"]:
        """The Gram entries between `some` rows and the rows at `position`."""
        return inner(some, rows(self.rows, position))

    def rss(self, coef: Array, residual: Array) -> Array:
        return (residual**2).sum(axis=-1)

    def as_gram(self) -> GramForm:
        return GramForm(gram_of(self.rows), self.rows @ self.target, self.total)


class GramForm(NamedTuple):
    """For more rows than columns."""

    rows: Float[Array, "features features"]  # z zᵀ
    target: Float[Array, " features"]  # z y
    total: Array  # yᵀy

    def gradient(self, residual: Float[Array, "... features"]) -> Float[Array, "... features"]:
        return residual

    def products(self, some: Array, position: Int[Array, " slots"]) -> Float[Array, "... slots"]:
        return jnp.take(some, position, axis=-1, mode="clip")

    def rss(self, coef: Array, residual: Array) -> Array:
        return jnp.maximum(self.total - (coef * (self.target + residual)).sum(axis=-1), 0)

    def as_gram(self) -> GramForm:
        return self


Quadratic = DataForm | GramForm


class Terms(NamedTuple):
    """Each column's share of the penalty, and its bounds. Bounds include 0; an excluded column has both at 0."""

    l1_factor: Float[Array, "*points features"]  # the reweighted steps of SCAD and MCP have a row for each point
    l2_factor: Float[Array, "*points features"]  # likewise, but only under Newton steps
    lower: Float[Array, " features"]
    upper: Float[Array, " features"]


class Path(NamedTuple):
    """The strengths of the penalty at each point, strongest first. Points past `count` are padding."""

    l1: Float[Array, " points"]
    l2: Float[Array, " points"]
    count: Array  # type: ignore[assignment]

    def at(self, point: Array, terms: Terms) -> tuple[Float[Array, " features"], Float[Array, " features"]]:
        l1_factor = terms.l1_factor if terms.l1_factor.ndim == 1 else terms.l1_factor[point]
        return self.l1[point] * l1_factor, self.l2[point] * terms.l2_factor


class Limits(NamedTuple):
    tol: Array  # on the relative duality gap
    max_iter: Array  # on the steps at one point
    exact: Array  # go on to the rounding error, as for a model that is handed to the user; one flag, or one per point
    samples: Array  # how many training rows there are

    def at(self, point: Array) -> Limits:
        return self._replace(exact=self.exact[point]) if self.exact.ndim else self


class Solved(NamedTuple):
    coef: Float[Array, "points features"]
    steps: Int[Array, " points"]
    reached: Array  # how many points were solved; fewer than asked if the solver ran out of slots, or gave up
    diverged: Bool[Array, " points"] | None = None  # no finite solution exists
