"""The array operations that trees are grown with, of which some have several spellings.

A lone lane runs on a CPU core, where a scatter is cheap and fused work is often slower. A batch runs on a GPU, where
each array that is kept costs a trip to memory, and where a scatter would add floats in a different order on each run.
A small lone lane is compiled in one piece, which can hold loops but no scatter, sort or matrix product.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Literal, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxlasso.core.lockstep import most_of_lanes, once_if
from jaxlasso.core.one_piece import CAN_MARK, in_one_piece

Operation = TypeVar("Operation", bound=Callable[..., PyTree])
State = TypeVar("State")
Index = Array | int | slice
Combine = Literal["set", "add", "min", "max"]

BLOCK = 16
MOST_IN_A_PIECE = 2048  # floats in one sum or maximum. XLA hands 4,096 to a library, which a piece cannot call
_SMALL_PRODUCT = 4096  # under this many terms, calling a matrix product costs more than doing the sums
_LARGE_PRODUCT = 2**16  # past this many, XLA shares a product among threads, whose cores are busy already
_UNROLLED = 8  # writes in one trip of a loop: with more, compiling takes longer and little is gained
_WORD = 32  # bits
_MOST_WORDS = 25  # that are tried one by one; with more, a gather or a product is quicker
_COMBINED = {"add": jnp.add, "min": jnp.minimum, "max": jnp.maximum}
_is_in_a_piece = ContextVar("jaxlasso_is_in_a_piece", default=False)


def in_a_batch(spelling: Callable[..., PyTree]) -> Callable[[Operation], Operation]:
    """Under `vmap`, run `spelling` in place of the decorated function. Arrays go by position, and sizes by name."""

    def decorate(alone: Operation) -> Operation:
        @wraps(alone)
        def either(*arrays: Array, **sizes: int) -> PyTree:
            def batched(lanes: int, is_mapped: list[bool], *arrays: Array) -> tuple[PyTree, PyTree]:
                axes = jax.tree.map(lambda mapped: 0 if mapped else None, is_mapped)
                outputs = jax.vmap(partial(spelling, **sizes), axes, axis_size=lanes)(*arrays)
                return outputs, jax.tree.map(lambda _: True, outputs)

            operation = jax.custom_batching.custom_vmap(lambda *arrays: alone(*arrays, **sizes))
            operation.def_vmap(batched)
            return operation(*arrays)

        return cast(Operation, either)

    return decorate


def as_one_function(function: Callable[[], State]) -> State:
    """`in_one_piece(function)`, in which the operations that a piece cannot hold take their other spelling."""
    token = _is_in_a_piece.set(CAN_MARK)
    try:
        return in_one_piece(function)
    finally:
        _is_in_a_piece.reset(token)


def in_a_piece(spelling: Callable[..., PyTree]) -> Callable[[Operation], Operation]:
    """Inside `as_one_function`, run `spelling` in place of the decorated function."""

    def decorate(scheduled: Operation) -> Operation:
        @wraps(scheduled)
        def either(*arguments: object, **named: object) -> PyTree:
            return (spelling if _is_in_a_piece.get() else scheduled)(*arguments, **named)

        return cast(Operation, either)

    return decorate


def take(array: Array, index: Index | tuple[Index, ...]) -> Array:
    """`array[index]` for indices known to be in range: checking them costs as much as reading."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def repeat(count: Int[Array, ""], step: Callable[[Array, State], State], state: State) -> State:
    """`state`, after a `step` for each number under `count`. A batch goes on to its greatest count."""
    repeated: State = lax.fori_loop(jnp.int32(0), most_of_lanes(count), step, state)
    return repeated


def _through_a_loop(array: Array) -> Array:
    """A loop that makes no trip, which XLA is kept from knowing until it is too late to remove it."""

    def spoil(old: Array) -> Array:
        return lax.dynamic_update_slice(old, np.ones((1,) * old.ndim, old.dtype), (0,) * old.ndim)

    return once_if(lax.optimization_barrier(False), spoil, array)


@in_a_batch(lambda array: array)
@in_a_piece(_through_a_loop)
def stored(array: Array) -> Array:
    """The same array, computed once and kept in memory.

    On a CPU, XLA fuses a producer into its consumer even where that repeats the work for every element read, or puts
    a division in the index of a loop that would otherwise use vector instructions. It drops `optimization_barrier`
    before fusing, but never fuses through a scatter, even one that writes nothing.
    """
    # Distinct numbers stay constants; equal ones, or 0 and 1 in that order, would be computed again on every call.
    outside = np.add.outer([0, 1], array.shape).astype(np.int32)
    axes = tuple(range(array.ndim))
    nothing = np.array([1, 0], array.dtype)
    return lax.scatter(array, outside, nothing, lax.ScatterDimensionNumbers((), axes, axes), mode="drop")


def _take_one_by_one(arrays: Float[Array, "count size"], index: Int[Array, " rows"]) -> list[Array]:
    return [stored(take(array, index))[None] for array in arrays]


@in_a_piece(_take_one_by_one)
def take_from_each(arrays: Float[Array, "count size"], index: Int[Array, " rows"]) -> list[Float[Array, "1 rows"]]:
    """One gather for all costs a transposition, and saves starting the others."""
    return list(stored(take(arrays, (slice(None), index)))[:, None])


def _block_by_block(function: Callable[..., State], *arrays: Float[Array, "outputs rows"]) -> State:
    if arrays[0].size <= MOST_IN_A_PIECE:
        return function(*arrays)
    blocks = [array.reshape(len(array), -1, BLOCK).swapaxes(0, 1) for array in arrays]
    results = lax.map(lambda block: function(*block), blocks)
    joined: State = jax.tree.map(lambda part: part.swapaxes(0, 1).reshape(arrays[0].shape), results)
    return joined


@in_a_piece(_block_by_block)
def for_each_row(function: Callable[..., State], *arrays: Float[Array, "outputs rows"]) -> State:
    """`function(*arrays)`, which treats each row alone and returns arrays of the same shape."""
    return function(*arrays)


def _scatter_by_loop(array: Array, index: Int[Array, " count"], values: Array, how: Combine) -> Array:
    group = math.gcd(len(index), _UNROLLED if how == "set" else _UNROLLED // 2)
    read = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, array = state
        for k in range(group):
            at, new = read(index, first + k).astype(jnp.uint32), read(values, first + k)  # unsigned: one bound to check
            new = new if how == "set" else _COMBINED[how](read(array, at), new)
            array = lax.dynamic_update_index_in_dim(array, new, at, 0, allow_negative_indices=False)
        return first + group, array

    return lax.while_loop(lambda state: state[0] < len(index), step, (jnp.uint32(0), array))[1]


@in_a_piece(_scatter_by_loop)
def scatter(array: Array, index: Int[Array, " count"], values: Array, how: Combine) -> Array:
    """`array.at[index].set(values)`, or its add, min or max. Indices are in range, and those that are set differ."""
    update: Callable[..., Array] = getattr(array.at[index], how)
    return update(values, mode="promise_in_bounds", unique_indices=how == "set", wrap_negative_indices=False)


def _blockwise(prefix_sum: Callable[[Array], Array], terms: Float[Array, "columns rows"]) -> Array:
    """Running sums from those within blocks and those of the blocks' totals, as (columns, blocks, BLOCK)."""
    blocks = jnp.pad(terms, ((0, 0), (0, -terms.shape[1] % BLOCK))).reshape(-1, BLOCK)
    within = prefix_sum(blocks).reshape(len(terms), -1, BLOCK)
    totals = within[:, :, -1]
    return within + (prefix_sum(totals) - totals)[:, :, None]


def _prefix_sum_by_masks(terms: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
    columns, rows = terms.shape
    if rows <= 2 * BLOCK or columns * rows * rows <= _LARGE_PRODUCT:
        return jnp.where(np.tri(rows, dtype=bool), terms[:, None], 0).sum(axis=2, dtype=terms.dtype)
    return _blockwise(_prefix_sum_by_masks, terms).reshape(columns, -1)[:, :rows]


def _prefix_sum_by_products(terms: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
    columns, rows = terms.shape
    if columns * rows * rows < _SMALL_PRODUCT:
        return jnp.where(np.tri(rows, dtype=bool).T[:, None], terms.T[:, :, None], 0).sum(axis=0, dtype=terms.dtype)
    if rows <= BLOCK or (rows <= 3 * BLOCK and columns * rows * rows <= _LARGE_PRODUCT):
        return jnp.matmul(terms, np.tri(rows, dtype=terms.dtype).T, precision=lax.Precision.HIGHEST)
    return stored(_blockwise(_prefix_sum_by_products, terms)).reshape(columns, -1)[:, :rows]


def _prefix_sum_by_doubling(terms: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
    """Each pass doubles the number of terms in a sum (Hillis and Steele, 1986)."""
    for doubling in range((terms.shape[1] - 1).bit_length()):
        terms, reach = stored(terms), 1 << doubling
        terms += jnp.pad(terms[:, :-reach], ((0, 0), (reach, 0)))
    return stored(terms)


@in_a_batch(_prefix_sum_by_masks)
@in_a_piece(_prefix_sum_by_doubling)
def prefix_sum(terms: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
    """Running sums along each column, as products with small triangles: several times `cumsum`'s speed."""
    return _prefix_sum_by_products(terms)


def _least_by_counting(values: Float[Array, " size"], count: Int[Array, ""]) -> Bool[Array, " size"]:
    return (values[:, None] < values).sum(axis=0, dtype=jnp.int32) < count


@in_a_piece(_least_by_counting)
def is_among_least(values: Float[Array, " size"], count: Int[Array, ""]) -> Bool[Array, " size"]:
    """Marks the `count` least values, and those that are tied with them."""
    return values <= jnp.sort(values)[count - 1]


def _word_size(rows: int) -> int | None:
    """The bits to a word, if so many flags fill few enough words."""
    size = math.gcd(rows, _WORD)
    return size if rows // size <= _MOST_WORDS else None


def _packed(flags: Int[Array, "*columns rows"], size: int) -> Int[Array, "*columns words"]:
    bits = flags.reshape(*flags.shape[:-1], -1, size) << np.arange(size, dtype=np.int32)
    return stored(bits.sum(axis=-1, dtype=jnp.int32))


def flags_at(flags: Bool[Array, " rows"], row: Int[Array, "columns positions"]) -> Int[Array, "columns positions"]:
    """`flags[row]` as 0 or 1. Choosing among a few words uses vector instructions, which a gather does not."""
    if not _word_size(len(flags)):
        return take(stored(flags.astype(jnp.int32)), row)
    words = _packed(jnp.pad(flags, (0, -len(flags) % _WORD)).astype(jnp.int32), _WORD)
    word = words[0]
    for number in range(1, len(words)):
        word = jnp.where(row >= number * _WORD, words[number], word)
    return (word >> (row & (_WORD - 1))) & 1


def prefix_count(flags: Int[Array, "columns rows"]) -> Int[Array, "columns rows"]:
    """Running sums of zeros and ones along each column."""
    rows = flags.shape[1]
    if not (size := _word_size(rows)):
        # Single precision counts exactly up to 2 ** 24.
        return prefix_sum(flags.astype(jnp.float32 if rows < 2**24 else jnp.float64)).astype(jnp.int32)
    words, count = _packed(flags, size), jnp.zeros_like(flags)
    for number in range(rows // size):
        so_far = (1 << np.clip(np.arange(1, rows + 1) - number * size, 0, size)) - 1
        count += lax.population_count(words[:, number, None] & so_far.astype(np.int32))
    return count
