"""All that a path asks of the table: moments under row weights, a few columns, and products with residuals.

Each method serves a batch of lanes, in NumPy or JAX. Rows that a lane lacks have weight 0 and never reach its results.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.linear.design import Scaling

_TILE = 2**20  # bytes of a temporary array on the host, which then stays in a core's own cache
_WORTH_A_LOOP = 2**12  # entries of one lane; with more, an index for each costs more than a call
_LEAST_TILE = 256  # columns; a narrower product spends its time on packing


class Dense(NamedTuple):
    """The columns of a `design.Table`, with 0 for a missing value. Either axis may be padded."""

    columns: AnyArray  # (features, rows)
    pivot: AnyArray  # (features,)
    absent: AnyArray | None  # 1 where a value is missing
    coarse: AnyArray | None = None  # the columns in float32, whose products take half the time

    def tiles(self, features: int, depth: int) -> Iterator[slice]:
        """Stretches of columns, for work that makes `depth` bytes of each."""
        width = max(_TILE // depth, _LEAST_TILE) if isinstance(self.columns, np.ndarray) else features
        return (slice(first, min(first + width, features)) for first in range(0, features, width))

    def sums(self, tile: slice, share: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
        """(lanes, columns): the share of rows with a value, and the weighted sums of the values and their squares."""
        x = self.columns[tile, : share.shape[1]]
        total = share @ x.T
        seen = total**0 if self.absent is None else 1 - share @ self.absent[tile, : share.shape[1]].T
        return seen, total, share @ (x * x).T

    def products(self, tile: slice, residual: AnyArray, mean: AnyArray) -> AnyArray:
        """(lanes, fits, columns): Σ x · residual over the rows, where a missing x is its `mean` in the tile.

        Residuals in float32 are multiplied by the `coarse` columns.
        """
        lanes, fits, rows = residual.shape
        stacked = residual.reshape(-1, rows)  # one product serves all lanes
        columns = self.coarse if self.coarse is not None and residual.dtype == np.float32 else self.columns
        products = (stacked @ columns[tile, :rows].T).reshape(lanes, fits, -1)
        if self.absent is not None:
            products += (stacked @ self.absent[tile, :rows].T).reshape(lanes, fits, -1) * mean[:, None]
        return products

    def standardised(self, column: AnyArray, position: AnyArray, own: Scaling) -> AnyArray:
        """(lanes, columns, rows): each lane's columns at its rows. `own` is the scaling of those columns."""
        z = _entries(self.columns, column, position)
        if self.absent is not None:
            z += _entries(self.absent, column, position) * own.mean[:, :, None]
        z -= own.center[:, :, None]
        z *= own.inverse_scale[:, :, None]
        return z

    def pivots(self, column: AnyArray) -> AnyArray:
        return self.pivot[column]


class Stack(NamedTuple):
    """Tables of one shape, on a device. Each has the same number of lanes, and its lanes lie together."""

    tables: Dense  # each array has a first axis of tables

    def tiles(self, features: int, depth: int) -> Iterator[slice]:
        return self.tables.tiles(features, depth)

    def products(self, tile: slice, residual: AnyArray, mean: AnyArray) -> AnyArray:
        return self._by_table(lambda table, *own: table.products(tile, *own), residual, mean)

    def standardised(self, column: AnyArray, position: AnyArray, own: Scaling) -> AnyArray:
        return self._by_table(Dense.standardised, column, position, own)

    def pivots(self, column: AnyArray) -> AnyArray:
        return self._by_table(Dense.pivots, column)

    def _by_table(self, method: Callable[..., AnyArray], *lanes: AnyArray | Scaling) -> AnyArray:
        split = jax.tree.map(lambda leaf: leaf.reshape(len(self.tables.columns), -1, *leaf.shape[1:]), lanes)
        found = jax.vmap(method)(self.tables, *split)
        return found.reshape(-1, *found.shape[2:])


Matrix = Dense | Stack


def _entries(table: AnyArray, column: AnyArray, position: AnyArray) -> AnyArray:
    if (
        isinstance(table, np.ndarray)
        and column.shape[1] * position.shape[1] > _WORTH_A_LOOP
        and 4 * position.shape[1] > table.shape[1]
    ):
        entries = np.empty((*column.shape, position.shape[1]))
        for own, columns, rows in zip(entries, column, position, strict=True):
            table.take(columns, axis=0).take(rows, axis=1, out=own, mode="clip")
        return entries
    return table.ravel().take(column[:, :, None] * table.shape[1] + position[:, None, :], mode="clip")
