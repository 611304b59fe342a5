"""Sorted columns, and the partition that stands in for sorting them again.

A lane's table is sorted on the host. A *key* packs a row's index below the rank of its value, so one integer
array says both which row comes next in a column and whether its value differs. Equal values share a rank and
missing values have the largest.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.trees.primitives import flags_at, in_a_batch, prefix_count, prefix_sum, stored, take

_REREAD = 8  # terms in a block: with fewer, more totals reach memory; with more, the cache is read too often


class Table(NamedTuple):
    """Features, one column to a row of the arrays."""

    values: Float[Array, "columns rows"]
    keys: Int[Array, "columns rows"]


def sort_table(X: np.ndarray, rows: int, columns: int) -> Table:
    """Sort every column of `X`, in which NaN is a missing value, and pad it to this size.

    The keys of the padding say that it is missing, and come last.
    """
    used, bits = np.s_[: X.shape[1], : len(X)], _bits(rows)
    missing, values = (1 << bits) - 1, np.zeros((columns, rows))
    values[used] = X.T
    order = np.argsort(values[used], axis=1)
    ordered = np.take_along_axis(values[used], order, axis=1)
    rank = np.zeros(order.shape, key_type(rows))
    np.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1, out=rank[:, 1:])
    rank[np.isnan(ordered)] = missing
    keys = np.tile(missing << bits | np.arange(rows, dtype=rank.dtype), (columns, 1))
    keys[used] = rank << bits | order.astype(rank.dtype)
    return Table._make((values, keys))


def key_type(rows: int) -> type[np.integer]:
    """The narrowest that holds a rank and a row, since reading keys is much of a level's traffic."""
    return next(kind for kind in (np.uint16, np.int32, np.int64) if np.iinfo(kind).max >= 4 ** _bits(rows) - 1)


def _bits(rows: int) -> int:
    return rows.bit_length()


def row_of(keys: Int[Array, "*shape"], rows: int) -> Int[Array, "*shape"]:
    """The row that each key stands for, in a table of `rows` rows."""
    return (keys & ((1 << _bits(rows)) - 1)).astype(jnp.int32)


def rank_of(keys: Int[Array, "*shape"], rows: int) -> Int[Array, "*shape"]:
    """The rank of each key's value."""
    return keys >> _bits(rows)


def is_missing(keys: Int[Array, "*shape"], rows: int) -> Bool[Array, "*shape"]:
    """Whether each key's value is missing."""
    return rank_of(keys, rows) == (1 << _bits(rows)) - 1


def _terms_along(terms: Array, keys: Array, less: Array | None) -> Array:
    picked = take(terms, row_of(keys, len(terms)))
    return picked if less is None else picked - less


def _sums_by_rereading(terms: Array, keys: Array, less: Array | None) -> Array:
    """Only the totals of short blocks reach memory. The kernel that reads a sum adds the block's earlier terms."""
    columns, rows = keys.shape
    if rows % _REREAD or columns == 1:
        return prefix_sum(_terms_along(terms, keys, less))
    # Each barrier keeps XLA from sharing what follows it with another sum over these keys, which would store it.
    own_terms, own_keys = lax.optimization_barrier((terms, keys))
    totals = _terms_along(own_terms, own_keys, less).reshape(columns, -1, _REREAD).sum(axis=2)
    keys, before = lax.optimization_barrier((keys, prefix_sum(totals) - totals))
    sums = jnp.repeat(before, _REREAD, axis=1)

    def earlier(back: int, part: Array) -> Array:
        return jnp.pad(part[:, : rows - back], ((0, 0), (back, 0)))

    for back in range(_REREAD):
        term = _terms_along(terms, *jax.tree.map(partial(earlier, back), (keys, less)))
        sums += jnp.where(np.arange(rows) % _REREAD >= back, term, 0.0)
    return sums


@in_a_batch(_sums_by_rereading)
def running_sums(
    terms: Float[Array, " rows"], keys: Int[Array, "columns rows"], less: Float[Array, "1 rows"] | None
) -> Float[Array, "columns rows"]:
    """Along each column, the running sum of its rows' `terms`, less a term for each position."""
    return prefix_sum(_terms_along(terms, keys, less))


def partition(keys: Int[Array, "columns rows"], behind: Bool[Array, " rows"]) -> Int[Array, "columns rows"]:
    """Each key's cell, counted through all columns, once the rows marked `behind` have moved to each column's end."""
    rows = len(behind)
    moved = stored(flags_at(behind, row_of(keys, rows)))
    count = prefix_count(moved)
    position = lax.broadcasted_iota(jnp.int32, keys.shape, 1)
    target = jnp.where(moved > 0, rows - 1 - behind.sum(dtype=jnp.int32) + count, position - count)
    return target + rows * lax.broadcasted_iota(jnp.int32, keys.shape, 0)
