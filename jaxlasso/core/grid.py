"""Grids of hyperparameters, which may differ from lane to lane."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

Axes = Mapping[str, Sequence[Any]]
Params = dict[str, Any]


@dataclass(frozen=True)
class Grid:
    """The product of named axes, the last varying fastest, with each point's values for each lane.

    An axis taken from the data has its own values in each lane, and NaN where a lane has fewer than others.
    Such a point is absent: it is neither solved nor reported.
    """

    shape: dict[str, int]
    values: dict[str, np.ndarray]  # (lanes, points) for each axis
    lanes: int
    automatic: str | None = None  # the axis that was taken from the data
    # (lanes, points): 0 for a point that is always tried, d for one in the d-th extra decade of penalties.
    depth: np.ndarray | None = None

    @classmethod
    def product(cls, axes: Axes, lanes: int) -> Grid:
        shape = {name: len(values) for name, values in axes.items()}
        size = math.prod(shape.values())
        index = np.indices(tuple(shape.values())).reshape(len(shape), size)
        values = {
            name: np.broadcast_to(_column(axes[name])[at], (lanes, size)) for name, at in zip(shape, index, strict=True)
        }
        return cls(shape, values, lanes)

    @property
    def size(self) -> int:
        return math.prod(self.shape.values())

    @property
    def present(self) -> np.ndarray:
        """(lanes, points): which points exist."""
        if self.automatic is None:
            return np.ones((self.lanes, self.size), bool)
        return ~np.isnan(self.values[self.automatic])

    def with_automatic(self, name: str, values: np.ndarray, depth: np.ndarray | None = None) -> Grid:
        """Append an axis whose `values` (lanes, points so far, length) come from the data."""
        length = values.shape[-1]
        columns = {key: np.repeat(column, length, axis=1) for key, column in self.values.items()}
        columns[name] = values.reshape(self.lanes, -1)
        depth = None if depth is None else depth.reshape(self.lanes, -1)
        return Grid({**self.shape, name: length}, columns, self.lanes, name, depth)

    def to_depth(self, level: int | np.ndarray) -> tuple[Grid, np.ndarray]:
        """The grid without the decades past `level` (one, or one per lane), and the points that it keeps."""
        if self.depth is None or self.automatic is None:
            return self, np.arange(self.size)
        shown = self.present & (self.depth <= np.reshape(level, (-1, 1)))
        paths = self.along(self.automatic)
        paths = paths[:, : shown[:, paths].sum(axis=-1).max()]
        kept = np.sort(paths.ravel())
        values = {name: column[:, kept] for name, column in self.values.items()}
        values[self.automatic] = np.where(shown[:, kept], values[self.automatic], np.nan)
        return Grid({**self.shape, self.automatic: paths.shape[1]}, values, self.lanes, self.automatic), kept

    def take(self, lanes: np.ndarray) -> Grid:
        values = {name: column[lanes] for name, column in self.values.items()}
        depth = None if self.depth is None else self.depth[lanes]
        return Grid(self.shape, values, len(lanes), self.automatic, depth)

    def pick(self, points: np.ndarray) -> Grid:
        """One point in each lane."""
        values = {name: column[np.arange(self.lanes), points, None] for name, column in self.values.items()}
        return Grid(dict.fromkeys(self.shape, 1), values, self.lanes)

    def along(self, *names: str) -> np.ndarray:
        """Point numbers arranged as (other axes, *names). A name that is no axis counts as one of length 1."""
        shape = {**dict.fromkeys(names, 1), **self.shape}
        order = [name for name in names if name not in self.shape] + list(self.shape)
        points = np.arange(self.size).reshape([shape[name] for name in order])
        moved = np.moveaxis(points, [order.index(name) for name in names], range(-len(names), 0))
        return moved.reshape(-1, *(shape[name] for name in names))

    def column(self, name: str, default: Any) -> np.ndarray:
        """(lanes, points) floats for a parameter, whether or not it is an axis. None becomes NaN."""
        return np.broadcast_to(np.asarray(self.values.get(name, default), float), (self.lanes, self.size))

    def point(self, lane: int, point: int) -> Params:
        return {name: column.item(lane, point) for name, column in self.values.items()}

    def params(self, lane: int) -> list[Params]:
        """One dict for each of the lane's points, up to its last that is present."""
        count = np.flatnonzero(self.present[lane])[-1] + 1
        columns = {name: column[lane, :count].tolist() for name, column in self.values.items()}
        return [{name: column[i] for name, column in columns.items()} for i in range(count)]


def _column(values: Sequence[Any]) -> np.ndarray:
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return np.array(values)
    return np.fromiter(values, object, len(values))
