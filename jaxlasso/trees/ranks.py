"""Sorted columns, and the two operations that stand in for sorting them again: prefix sums and partitions.

A lane's table is sorted on the host. A *key* packs a row's index below the rank of its value, so one integer
array says both which row comes next in a column and whether its value differs. Equal values share a rank and
missing values have the largest.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.fusion import stored

BLOCK = 16
_SMALL_PRODUCT = 4096  # under this many terms, calling a matrix product costs more than doing the sums
_LARGE_PRODUCT = 2**16  # past this many, XLA shares a product among threads, whose cores are busy already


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
    keys[used] = rank << bits | order
    return Table._make((values, keys))


def key_type(rows: int) -> type[np.signedinteger]:
    return np.int32 if 2 * _bits(rows) < 32 else np.int64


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


def take(array: Array, index: Any) -> Array:
    """`array[index]` for indices known to be in range: checking them costs as much as reading."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def prefix_sum(terms: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
    """Running sums along each column, as products with small triangles: several times `cumsum`'s speed."""
    columns, rows = terms.shape
    if columns * rows * rows < _SMALL_PRODUCT:
        return jnp.where(np.tri(rows, dtype=bool).T[:, None], terms.T[:, :, None], 0).sum(axis=0, dtype=terms.dtype)
    if rows <= BLOCK or (rows <= 3 * BLOCK and columns * rows * rows <= _LARGE_PRODUCT):
        return jnp.matmul(terms, np.tri(rows, dtype=terms.dtype).T, precision=lax.Precision.HIGHEST)
    blocks = -(-rows // BLOCK)
    padded = jnp.pad(terms, ((0, 0), (0, blocks * BLOCK - rows)))
    within = prefix_sum(padded.reshape(-1, BLOCK)).reshape(columns, blocks, BLOCK)
    totals = within[:, :, -1]
    return stored(within + (prefix_sum(totals) - totals)[:, :, None]).reshape(columns, -1)[:, :rows]


def partition(keys: Int[Array, "columns rows"], behind: Bool[Array, " rows"]) -> Int[Array, "columns rows"]:
    """Each key's cell, counted through all columns, once the rows marked `behind` have moved to each column's end."""
    rows = len(behind)
    # Single precision counts exactly up to 2 ** 24.
    flag = behind.astype(jnp.float32 if rows < 2**24 else jnp.float64)
    moved = take(stored(flag), row_of(keys, rows))
    count = prefix_sum(moved).astype(jnp.int32)
    position = lax.broadcasted_iota(jnp.int32, keys.shape, 1)
    target = jnp.where(moved > 0, rows - 1 - behind.sum(dtype=jnp.int32) + count, position - count)
    return target + rows * lax.broadcasted_iota(jnp.int32, keys.shape, 0)
