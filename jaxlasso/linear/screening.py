"""Each column's correlation with the response, alone or given other columns, over the rows of a row set."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxlasso.linear import design
from jaxlasso.linear.indexing import rows

AnyArray = Any  # a NumPy or JAX array
_LEAST_SPREAD = 1e-4  # a variance under this share of the mean square has lost too many digits
_DEPENDENT = 1e-10  # a column with less of its variance outside a span lies in it


class Products(NamedTuple):
    correlation: Float[Array, "... features"]  # in absolute value; 0 for a constant column or response
    sd: Float[Array, "..."]  # of the response
    accurate: Array


def correlations(columns: AnyArray, sets: tuple[AnyArray, AnyArray]) -> Products:
    """For many row sets at once, by two products with the (features, n) table. It runs on NumPy as well.

    `sets` holds (row sets, n) weights and responses. Moments about the table's pivot can cancel, so a row set
    that is not `accurate` needs `partial_correlations`.
    """
    (weight, y), xp = sets, columns.__array_namespace__()
    share = weight / weight.sum(axis=1, keepdims=True)
    y = y - xp.take_along_axis(y, share.argmax(axis=1)[:, None], axis=1)  # a constant becomes exactly 0
    y = xp.where(share > 0, y - (share * y).sum(axis=1, keepdims=True), 0)
    sd = xp.sqrt((share * y * y).sum(axis=1))
    both = columns @ xp.concatenate([share, share * y / xp.where(sd > 0, sd, 1)[:, None]]).T
    mean, cross = both[:, : len(share)], both[:, len(share) :]
    square = (columns * columns) @ share.T
    variance = square - mean * mean
    clear = variance > _LEAST_SPREAD * square
    correlation = xp.abs(cross) / xp.sqrt(xp.where(clear, variance, xp.inf))
    return Products(correlation.T, sd, (clear | (square == 0)).all(axis=0))


class Conditioned(NamedTuple):
    weight: Float[Array, " n"]
    y: Float[Array, " n"]
    given: Int[Array, " slots"] | None  # columns of the table, padded with -1


def partial_correlations(table: design.Table, lane: Conditioned, *, missing: bool) -> Products:
    """For one row set: the correlations once y and each column are regressed on the `given` columns."""
    frame = design.Frame(jnp.bool_(True), jnp.bool_(True))
    share = lane.weight / lane.weight.sum()
    z, _ = design.standardised(table.columns, share, table.pivot, frame, missing)
    y, _ = design.centred_response(lane.y, share, frame)
    total = y @ y
    if lane.given is None:
        return Products(jnp.abs(z @ y) * design.reciprocal(jnp.sqrt(total)), jnp.sqrt(total), jnp.bool_(True))
    given = rows(z, lane.given) * (lane.given >= 0)[:, None]
    # Eigenvectors give an orthonormal basis even where the given columns are dependent.
    values, vectors = jnp.linalg.eigh(given @ given.T)
    basis = (vectors * jnp.sqrt(design.reciprocal(jnp.where(values > _DEPENDENT, values, 0)))).T @ given
    y -= (basis @ y) @ basis
    left = 1 - (jnp.inner(z, basis) ** 2).sum(axis=1)
    spread = jnp.where((left > _DEPENDENT) & (y @ y > _DEPENDENT**2 * total), left * (y @ y), 0)
    return Products(jnp.abs(z @ y) * design.reciprocal(jnp.sqrt(spread)), jnp.sqrt(y @ y), jnp.bool_(True))
