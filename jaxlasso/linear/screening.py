"""Each column's correlation with the response, alone or given other columns, over the rows of a row set.

The fast forms multiply the shared table as it is, and run on NumPy as well as JAX. Where that would lose
digits, or values are missing, the careful forms standardise the table for each row set first.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear import design
from jaxlasso.linear.indexing import rows

AnyArray = Any  # a NumPy or JAX array
_LEAST_SPREAD = 1e-4  # a variance under this share of the mean square has lost too many digits
_DEPENDENT = 1e-10  # a column with less of its variance outside a span lies in it
_JITTER = 1e-12  # lets Cholesky pass over a dependent column, whose direction then comes out as 0


class Marginal(NamedTuple):
    correlation: Float[Array, "... features"]  # in absolute value; 0 for a constant column or response
    variance: Float[Array, "... features"]
    sd: Float[Array, "..."]  # of the response
    accurate: Bool[Array, "..."]


class Lane(NamedTuple):
    weight: Float[Array, " n"]
    y: Float[Array, " n"]
    given: Int[Array, " slots"] | None = None  # columns of the table, padded with -1
    variance: Float[Array, " features"] | None = None  # from `correlations`; None asks for the careful form


def correlations(columns: AnyArray, sets: tuple[AnyArray, AnyArray]) -> Marginal:
    """For many row sets at once, by two products. `sets` holds their (row sets, n) weights and responses."""
    return correlations_from(columns, *shares_and_responses(*sets))


def correlations_from(columns: AnyArray, share: AnyArray, response: AnyArray, sd: AnyArray) -> Marginal:
    """The part of `correlations` that depends on the columns."""
    xp = columns.__array_namespace__()
    both = xp.concatenate([share, response]) @ columns.T
    mean, cross = both[: len(share)], both[len(share) :]
    square = share @ (columns * columns).T
    variance = square - mean * mean
    clear = variance > _LEAST_SPREAD * square
    correlation = xp.abs(cross) / xp.sqrt(xp.where(clear, variance, xp.inf))
    return Marginal(correlation, variance, sd, (clear | (square == 0)).all(axis=1))


def shares_and_responses(weight: AnyArray, y: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """For (row sets, n) weights and responses: each row's share, that times its standardised response, and the sds."""
    xp, share = y.__array_namespace__(), weight / weight.sum(axis=1, keepdims=True)
    y = y - xp.take_along_axis(y, share.argmax(axis=1)[:, None], axis=1)  # a constant becomes exactly 0
    y = xp.where(share > 0, y - (share * y).sum(axis=1, keepdims=True), 0)
    sd = xp.sqrt((share * y * y).sum(axis=1))
    return share, share * y / xp.where(sd > 0, sd, 1)[:, None], sd


def careful_correlations(table: design.Table, lane: Lane, *, missing: bool) -> tuple[Array, Array]:
    """One row set's |correlations|, and the sd of its response."""
    z, y = standardised(table, lane, missing)
    return jnp.abs(z @ y) * design.reciprocal(jnp.sqrt(y @ y)), jnp.sqrt(y @ y)


def standardised(table: design.Table, lane: Lane, missing: bool) -> tuple[Array, Array]:
    """Standardised columns and the centred response, each row times the root of its share."""
    frame, share = design.Frame(jnp.bool_(True), jnp.bool_(True)), lane.weight / lane.weight.sum()
    z, _ = design.standardised(table.columns, share, table.pivot, frame, missing)
    return z, design.centred_response(lane.y, share, frame)[0]


def directions(z: Float[Array, "slots n"], gram: Array, y: Array, used: Array) -> Float[Array, "1+slots n"]:
    """Orthonormal rows: what the `used` columns leave of y, then their basis, with 0 in the other slots."""
    factor = jnp.linalg.cholesky(jnp.where(used & used[:, None], gram, 0) + jnp.diag(jnp.where(used, _JITTER, 1)))
    basis = solve_triangular(factor, jnp.diag(1.0 * used), lower=True) @ z
    residual = y - (basis @ y) @ basis
    left = jnp.where(residual @ residual > _DEPENDENT**2 * (y @ y), residual @ residual, 0)
    return jnp.concatenate([residual[None] * design.reciprocal(jnp.sqrt(left)), basis])


def from_projections(projections: AnyArray, variance: AnyArray) -> AnyArray:
    """|Partial correlations|, from the (1 + slots, features) products of `directions` and columns."""
    xp = projections.__array_namespace__()
    return from_parts(projections[0], xp.ones(len(projections) - 1) @ projections[1:] ** 2, variance)


def from_parts(along: AnyArray, explained: AnyArray, variance: AnyArray) -> AnyArray:
    """Likewise, from the first of those products and the sum of squares of the others."""
    xp, left = along.__array_namespace__(), variance - explained
    return xp.abs(along) / xp.sqrt(xp.where(left > _DEPENDENT * variance, left, xp.inf))


def partial_correlations(table: design.Table, lane: Lane, *, missing: bool) -> Float[Array, " features"]:
    """For one row set: the |correlations| once y and each column are regressed on the `given` columns."""
    assert lane.given is not None
    if lane.variance is None:
        z, y = standardised(table, lane, missing)
        given = rows(z, lane.given)
        return from_projections(directions(given, given @ given.T, y, lane.given >= 0) @ z.T, 1.0)
    given, y = standardised(table.take(lane.given), lane, missing)
    # The directions are orthogonal to a constant, so the table needs no centring.
    weighted = directions(given, given @ given.T, y, lane.given >= 0) * jnp.sqrt(lane.weight / lane.weight.sum())

    def with_first(slots: int) -> Array:
        return from_projections(weighted[: 1 + slots] @ table.columns.T, lane.variance)

    # The product is the whole cost, and early supports leave most slots empty.
    widths = [len(given) * fifths // 5 for fifths in (2, 3, 5)]
    needed = ((lane.given >= 0).sum() > jnp.array(widths)).sum()
    return lax.switch(needed, [partial(with_first, slots) for slots in widths])
