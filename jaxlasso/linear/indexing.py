"""Selection and indexing in the forms that XLA runs fast. The obvious ones cost several times as much on a CPU."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_HALVED = 192  # rows


def first_least(values: Float[Array, " k"]) -> tuple[Array, Array]:
    """The least value and its first position."""
    least = values.min()
    index = jnp.arange(len(values), dtype=jnp.int32)
    return least, jnp.where(values == least, index, len(values) - 1).min()


def largest(scores: Float[Array, " k"], count: int) -> Int[Array, " count"]:
    """The positions of the largest scores, compared in float32, the only type with a fast partial sort."""
    return lax.top_k(scores.astype(jnp.float32), count)[1]


def transposed(matrix: Array) -> Array:
    """A transposed copy. Left to itself, XLA folds the transposition into a product, which then runs at half speed."""
    return lax.optimization_barrier(matrix.mT)


def inner(few: Array, many: Float[Array, "k width"]) -> Array:
    """`few @ many.T`. With the large operand on the left, and held there, the product reads it without repacking."""
    if few.ndim == 2 and 4 * len(few) <= len(many):
        return lax.optimization_barrier(many @ transposed(few)).T
    return jnp.inner(few, many)


def half_of(size: int) -> int:
    """Where to cut a symmetric or triangular matrix of this size, or 0 if it is better taken whole."""
    return size // 16 * 8 if size >= _HALVED else 0


def gram_of(x: Float[Array, "k width"]) -> Float[Array, "k k"]:
    """`x @ x.T`. XLA has no symmetric product, so a large one goes by halves, and mirrors one of the four."""
    if not (half := half_of(len(x))):
        return x @ x.T
    top, bottom = x[:half], x[half:]
    between = top @ bottom.T
    return jnp.block([[top @ top.T, between], [between.T, bottom @ bottom.T]])


def row(array: Array, index: Array) -> Array:
    """`array[index]`, without the arithmetic for negative indices. One past the end reads the last row."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(array: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value.astype(array.dtype), index, 0, allow_negative_indices=False)


def rows(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def with_rows(array: Array, index: Array, values: Array) -> Array:
    """Positions past the end are skipped."""
    return array.at[index].set(values, mode="drop", wrap_negative_indices=False)
