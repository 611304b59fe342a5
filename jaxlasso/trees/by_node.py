"""Sums and best scores of each node: by scatters for a lone lane, and by masked reductions for a batch."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.trees.primitives import in_a_batch, in_a_piece, scatter, stored, take
from jaxlasso.trees.splits import TIE

_NO_CELL = np.int32(2**31 - 1)


def _spread(values: Array, node: Int[Array, " rows"], nodes: int, elsewhere: float | np.int32) -> Array:
    """(..., rows) spread out to (..., nodes, rows), for a reduction to read. It never reaches memory."""
    shape = (*values.shape[:-1], nodes, len(node))
    # The barrier keeps XLA from sharing this mask between reductions, which would store it.
    own = jnp.broadcast_to(lax.optimization_barrier(node), shape)
    is_in = own == lax.broadcasted_iota(jnp.int32, shape, len(shape) - 2)
    return jnp.where(is_in, values[..., None, :], elsewhere)


def _masked_sums(terms: Float[Array, "rows sets"], node: Int[Array, " rows"], *, nodes: int) -> Array:
    return _spread(terms.T, node, nodes, 0.0).sum(axis=2).T


@in_a_batch(_masked_sums)
def sum_by_node(terms: Float[Array, "rows sets"], node: Int[Array, " rows"], *, nodes: int) -> Array:
    """The sums of each node's rows, as (nodes, sets)."""
    return scatter(jnp.zeros((nodes, terms.shape[1])), node, terms, "add")


def _side_by_side(terms: list[Array], node: Int[Array, " rows"], nodes: int) -> list[Array]:
    return jnp.split(sum_by_node(stored(jnp.concatenate(terms, axis=1)), node, nodes=nodes), len(terms), axis=1)


@in_a_piece(_side_by_side)
def sums_by_node(terms: list[Float[Array, "rows sets"]], node: Int[Array, " rows"], nodes: int) -> list[Array]:
    """`sum_by_node` of each. A piece has one loop over the rows for all."""
    return [sum_by_node(part, node, nodes=nodes) for part in terms]


def _last_bits(count: int) -> int:
    return (1 << (count - 1).bit_length()) - 1


def stamped(score: Float[Array, "*shape"], number: Array, count: int) -> Int[Array, "*shape"]:
    """Scores of 0 or more, with their last few bits given up to a number under `count`. They keep their order."""
    return lax.bitcast_convert_type(score, jnp.int64) & ~_last_bits(count) | number


def unstamped(entry: Int[Array, "*shape"], count: int) -> tuple[Float[Array, "*shape"], Int[Array, "*shape"]]:
    """The score and the number."""
    last = _last_bits(count)
    return lax.bitcast_convert_type(entry & ~last, jnp.float64), (entry & last).astype(jnp.int32)


def _cells(column: Int[Array, "*width positions"]) -> Int[Array, "*width positions"]:
    return column * column.shape[-1] + lax.broadcasted_iota(jnp.int32, column.shape, column.ndim - 1)


def _first_best_in_one_pass(
    score: Array, column: Array, scale: Array, at: Array, *, nodes: int, columns: int
) -> tuple[Array, Array]:
    """No score reaches memory, since ties are settled while the best is sought.

    XLA fuses the scores only into a reduction of one array, so each is stamped with its column.
    """

    def winner(one: Array, other: Array) -> Array:
        (best, own), (rival, its) = (unstamped(pick(one, other), columns) for pick in (jnp.maximum, jnp.minimum))
        return stamped(best, jnp.where(rival >= best - TIE, jnp.minimum(own, its), own), columns)

    entries = stamped(score / jnp.where(scale > 0, scale, 1.0), column, columns)
    won = lax.reduce(entries, np.int64(_last_bits(columns)), winner, (0,))
    relative, first = unstamped(lax.optimization_barrier(won), columns)
    lead, leader = relative * scale[0], _cells(first)
    best = _spread(lead, at, nodes, 0.0).max(axis=1)
    tied = jnp.where(lead >= take(best, at) - TIE * scale[0], leader, _NO_CELL)
    return best, _spread(tied, at, nodes, _NO_CELL).min(axis=1)


@in_a_batch(_first_best_in_one_pass)
def first_best(
    score: Float[Array, "width positions"],
    column: Int[Array, "width positions"],
    scale: Float[Array, "1 positions"],
    at: Int[Array, " positions"],
    *,
    nodes: int,
    columns: int,
) -> tuple[Float[Array, " nodes"], Int[Array, " nodes"]]:
    """For each node, the best score at its positions, and the least cell whose score is tied with that.

    A cell is column · positions + position, and `at` is each position's node. No score is negative. A node without
    positions gets 0, and a cell past all others.
    """
    # Floats that are not negative have the order of their bits, and a maximum of integers need not look for NaN.
    bits = stored(lax.bitcast_convert_type(score, jnp.int64).max(axis=0))
    best = lax.bitcast_convert_type(scatter(jnp.zeros(nodes, jnp.int64), at, bits, "max"), jnp.float64)
    tied = stored(jnp.where(score >= take(best, at)[None] - TIE * scale, _cells(column), _NO_CELL))
    return best, scatter(jnp.full(nodes, _NO_CELL), at, tied.min(axis=0), "min")
