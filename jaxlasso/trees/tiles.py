"""A lane's sorted columns in tiles of a few columns each, which a loop takes in turn.

The loop stops at the lane's last column. So room for further columns costs no time, and one program serves lanes of
any width. A tile's arrays also stay in the core's cache. A batch has work enough in each operation, and has one tile.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxlasso.core.lockstep import most_of_lanes
from jaxlasso.trees.primitives import repeat, scatter, stored, take
from jaxlasso.trees.ranks import partition

MOST_CELLS = 2**30  # in a lane, since two copies of its keys are numbered in 32 bits


@jax.tree_util.register_static
@dataclass(frozen=True)
class Shape:
    """Of one tile."""

    width: int
    positions: int

    @property
    def cells(self) -> int:
        return self.width * self.positions


def tiles_used(wanted: Bool[Array, " columns"], width: int) -> Int[Array, ""]:
    """So many reach the last `wanted` column."""
    ends = jnp.arange(len(wanted), dtype=jnp.int32) // width + 1
    return most_of_lanes(jnp.where(wanted, ends, 0).max())


def share(by_column: Array, number: Array, width: int) -> Array:
    """A tile's part of an array that has the lane's columns on its first axis."""
    return lax.dynamic_slice_in_dim(by_column, number * width, width, allow_negative_indices=False)


def _put(keys: Int[Array, " room"], cell: Int[Array, "width positions"], tile: Int[Array, "width positions"]) -> Array:
    return scatter(keys, stored(cell).ravel(), tile.ravel(), "set")


class ManyTiles(NamedTuple):
    """The keys as they were sorted, then a copy that is regrouped in place. `first` is where the one in use begins.

    Both lie in one flat array, so that any stretch of them is read with no copy.
    """

    keys: Int[Array, " cells"]
    first: Int[Array, ""]
    used: Int[Array, ""]  # tiles
    shape: Shape

    def tile(self, number: Array | int, ahead: int = 0) -> Int[Array, "width positions"]:
        """With `ahead`, the keys that many positions further on. At a column's end they mean nothing."""
        start, shape = self.first + number * self.shape.cells + ahead, self.shape
        keys = lax.dynamic_slice(self.keys, [start], [shape.cells], allow_negative_indices=False)
        return keys.reshape(shape.width, shape.positions)

    def key_at(self, cell: Int[Array, " nodes"]) -> Int[Array, " nodes"]:
        """A cell is column · positions + position."""
        return take(self.keys, self.first + cell)

    def as_sorted(self) -> ManyTiles:
        return self._replace(first=jnp.int32(0))

    def regrouped(self, behind: Bool[Array, " rows"], is_needed: Bool[Array, ""]) -> ManyTiles:
        """With the rows marked `behind` moved to the end of every column, keeping the order on both sides."""
        second = jnp.int32(len(self.keys) // 2)

        def move(number: Array, keys: Array) -> Array:
            tile = stored(self._replace(keys=keys).tile(number))
            return _put(keys, second + number * self.shape.cells + partition(tile, behind), tile)

        keys = repeat(jnp.where(is_needed, self.used, 0), move, self.keys)
        return self._replace(keys=keys, first=jnp.where(is_needed, second, self.first))


class OneTile(NamedTuple):
    """`ManyTiles` without its loops, whose every trip would make a GPU wait for the host."""

    sorted_keys: Int[Array, "width positions"]
    keys: Int[Array, "width positions"]
    shape: Shape

    def tile(self, number: Array | int, ahead: int = 0) -> Int[Array, "width positions"]:
        return jnp.pad(self.keys[:, ahead:], ((0, 0), (0, ahead)))

    def key_at(self, cell: Int[Array, " nodes"]) -> Int[Array, " nodes"]:
        return take(self.keys.ravel(), cell)

    def as_sorted(self) -> OneTile:
        return self._replace(keys=self.sorted_keys)

    def regrouped(self, behind: Bool[Array, " rows"], is_needed: Bool[Array, ""]) -> OneTile:
        # With a copy to read from, the keys move in place. XLA would drop a plain one, and then make two.
        tile = ~lax.optimization_barrier(~self.keys)
        return self._replace(keys=_put(self.keys.ravel(), partition(tile, behind), tile).reshape(tile.shape))


Tiles = ManyTiles | OneTile


def tiled(keys: Int[Array, "columns positions"], width: int, wanted: Bool[Array, " columns"]) -> Tiles:
    shape, flat = Shape(width, keys.shape[1]), keys.ravel()
    if width == len(keys):
        return OneTile(keys, keys, shape)
    twice = jnp.concatenate([flat, flat, flat[:1]])  # the last key too has a following one
    return ManyTiles(twice, jnp.int32(0), tiles_used(wanted, width), shape)
