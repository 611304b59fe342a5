"""Grids of hyperparameters, which may differ from lane to lane."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

Axes = Mapping[str, Sequence[Any]]
Params = dict[str, Any]
Candidates = Axes | list[Params]  # a user's grid, once checked: a product, or a list of points


class NoValue(Enum):
    LEFT_OUT = "left out"  # a parameter of a pipeline's step, at a point that has another step in its place


@dataclass(frozen=True)
class Grid:
    """Points on named axes, with each one's values for each lane: their product, the last varying fastest, or a list.

    An axis taken from the data has its own values in each lane, and NaN where a lane has fewer than others.
    Such a point is absent: it is neither solved nor reported.
    """

    shape: dict[str, int]
    values: dict[str, np.ndarray]  # (lanes, points) for each axis
    lanes: int
    automatic: str | None = None  # the axis that was taken from the data
    # (lanes, points): 0 for a point that is always tried, d for one in the d-th extra decade of penalties.
    depth: np.ndarray | None = None
    listed: np.ndarray | None = None  # (axes, points): each point's place on each axis, unless they are the product
    is_given: np.ndarray | None = None  # (points,): those of a list whose value on the automatic axis is the user's

    @classmethod
    def product(cls, axes: Axes, lanes: int, keep_types: bool = False) -> Grid:
        """With `keep_types`, an integer among floats stays one: to scikit-learn, 1 and 1.0 may differ in meaning."""
        shape = {name: len(values) for name, values in axes.items()}
        index = _all_places(shape)
        values = {
            name: np.broadcast_to(_column(axes[name], keep_types)[at], (lanes, len(at)))
            for name, at in zip(shape, index, strict=True)
        }
        return cls(shape, values, lanes)

    @classmethod
    def of_list(cls, columns: Axes, size: int, lanes: int, keep_types: bool = False) -> Grid:
        """From each axis's value at each of `size` points. Equal values share a place."""
        values, places, shape = {}, np.empty((len(columns), size), int), {}
        for axis, (name, given) in enumerate(columns.items()):
            column = _column(given, keep_types)
            seen: dict[Hashable, int] = {}
            places[axis] = [seen.setdefault(identity(value), len(seen)) for value in column.tolist()]
            values[name], shape[name] = np.broadcast_to(column, (lanes, size)), len(seen)
        return cls(shape, values, lanes, listed=places)

    @property
    def size(self) -> int:
        return math.prod(self.shape.values()) if self.listed is None else self.listed.shape[1]

    @cached_property
    def places(self) -> dict[str, np.ndarray]:
        """For each axis, (points,): which of its values each point has."""
        return dict(zip(self.shape, _all_places(self.shape) if self.listed is None else self.listed, strict=True))

    @property
    def is_product(self) -> bool:
        """Whether every combination of the axes' values is a point, in whatever order."""
        return self.listed is None or self.groups(self.shape).max() + 1 == math.prod(self.shape.values())

    @property
    def present(self) -> np.ndarray:
        """(lanes, points): which points exist."""
        if self.automatic is None:
            return np.ones((self.lanes, self.size), bool)
        return ~np.isnan(self.values[self.automatic])

    @property
    def is_automatic(self) -> np.ndarray:
        """(points,): which have a value that was taken from the data."""
        return np.full(self.size, self.automatic is not None) if self.is_given is None else ~self.is_given

    def with_automatic(self, name: str, values: np.ndarray, depth: np.ndarray | None = None) -> Grid:
        """Append to a product an axis whose `values` (lanes, points so far, length) come from the data."""
        length = values.shape[-1]
        columns = {key: np.repeat(column, length, axis=1) for key, column in self.values.items()}
        columns[name] = values.reshape(self.lanes, -1)
        depth = None if depth is None else depth.reshape(self.lanes, -1)
        return Grid({**self.shape, name: length}, columns, self.lanes, name, depth)

    def to_depth(self, level: int | np.ndarray) -> tuple[Grid, np.ndarray]:
        """The grid without the decades past `level` (one, or one per lane), and the points that it keeps."""
        if self.depth is None or self.automatic is None:
            return self, np.arange(self.size)
        shown, place = self.present & (self.depth <= np.reshape(level, (-1, 1))), self.places[self.automatic]
        kept = np.flatnonzero((place <= place[shown.any(axis=0) & self.is_automatic].max()) | ~self.is_automatic)
        values = self.values | {self.automatic: np.where(shown, self.values[self.automatic], np.nan)}
        if self.listed is not None or self.is_given is not None:
            return replace(self, values=values, depth=None).select(kept, self.shape), kept
        shape = self.shape | {self.automatic: int(place[kept[-1]]) + 1}
        return Grid(shape, {name: column[:, kept] for name, column in values.items()}, self.lanes, self.automatic), kept

    def take(self, lanes: np.ndarray) -> Grid:
        values = {name: column[lanes] for name, column in self.values.items()}
        depth = None if self.depth is None else self.depth[lanes]
        return Grid(self.shape, values, len(lanes), self.automatic, depth, self.listed, self.is_given)

    def select(self, points: np.ndarray, names: Iterable[str]) -> Grid:
        """These points on these axes alone: a product, if they make one."""
        values = {name: self.values[name][:, points] for name in names}
        own = [_renumbered(self.places[name][points]) for name in values]
        shape = {name: int(place.max()) + 1 for name, place in zip(values, own, strict=True)}
        places = np.array(own, int).reshape(len(own), len(points))
        is_in_order = len(points) == math.prod(shape.values()) and np.array_equal(places, _all_places(shape))
        is_automatic = self.is_automatic[points] & (self.automatic in shape)
        return Grid(
            shape,
            values,
            self.lanes,
            automatic=self.automatic if is_automatic.any() else None,
            depth=None if self.depth is None else self.depth[:, points],
            listed=None if is_in_order else places,
            is_given=~is_automatic if is_automatic.any() and not is_automatic.all() else None,
        )

    def pick(self, points: np.ndarray) -> Grid:
        """One point in each lane."""
        values = {name: column[np.arange(self.lanes), points, None] for name, column in self.values.items()}
        return Grid(dict.fromkeys(self.shape, 1), values, self.lanes)

    def crossed(self, name: str, values: np.ndarray) -> Grid:
        """A grid of one point in each lane, with all of `values` in place of that point's on one axis."""
        columns = {key: column.repeat(len(values), axis=1) for key, column in self.values.items()}
        columns[name] = np.tile(values, (self.lanes, 1))
        return Grid(self.shape | {name: len(values)}, columns, self.lanes)

    def groups(self, names: Iterable[str]) -> np.ndarray:
        """(points,): a number for each setting of the named axes, from 0 and in the order of their product."""
        group = np.zeros(self.size, int)
        for name in names:
            group = group * self.shape[name] + self.places[name]
            if self.listed is not None:  # most numbers are then unused, and the product may not fit an integer
                group = np.unique(group, return_inverse=True)[1]
        return group

    def lines(self, axis: str) -> np.ndarray:
        """(points,): a number that points share if they differ on `axis` alone."""
        return self.groups(name for name in self.shape if name != axis)

    def along(self, *names: str) -> np.ndarray:
        """Point numbers arranged as (other axes, *names). A name that is no axis counts as one of length 1.

        A list can be arranged along one name only. Its shorter lines repeat their last point.
        """
        if self.listed is not None:
            (axis,) = names
            line = self.lines(axis)
            lengths = np.bincount(line)[:, None]
            step = np.minimum(np.arange(lengths.max()), lengths - 1)
            return np.argsort(line, kind="stable")[np.cumsum(lengths, axis=0) - lengths + step]
        shape = {**dict.fromkeys(names, 1), **self.shape}
        order = [name for name in names if name not in self.shape] + list(self.shape)
        points = np.arange(self.size).reshape([shape[name] for name in order])
        moved = np.moveaxis(points, [order.index(name) for name in names], range(-len(names), 0))
        return moved.reshape(-1, *(shape[name] for name in names))

    def column(self, name: str, default: Any) -> np.ndarray:
        """(lanes, points) floats for a parameter, whether or not it is an axis. What is no number becomes NaN."""
        values = np.asarray(self.values.get(name, default))
        if values.dtype == object:
            values = np.frompyfunc(lambda value: value if isinstance(value, Real) else np.nan, 1, 1)(values)
        return np.broadcast_to(np.asarray(values, float), (self.lanes, self.size))

    def point(self, lane: int, point: int) -> Params:
        values = {name: column.item(lane, point) for name, column in self.values.items()}
        return {name: value for name, value in values.items() if value is not NoValue.LEFT_OUT}

    def params(self, lane: int) -> list[Params]:
        """One dict for each of the lane's points, up to its last that is present."""
        points: list[Params] = [{} for _ in range(np.flatnonzero(self.present[lane])[-1] + 1)]
        left_out = NoValue.LEFT_OUT
        for name, column in self.values.items():
            for point, value in zip(points, column[lane].tolist(), strict=False):
                if value is not left_out:
                    point[name] = value
        return points


def identity(value: object) -> Hashable:
    """A key that equal values of one type share. One that cannot be hashed, such as an array, equals only itself."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def _renumbered(places: np.ndarray) -> np.ndarray:
    """In the same order, from 0 and with no gaps."""
    return np.asarray((np.cumsum(np.bincount(places) > 0) - 1)[places])


def _all_places(shape: dict[str, int]) -> np.ndarray:
    return np.indices(tuple(shape.values())).reshape(len(shape), math.prod(shape.values()))


def _column(values: Sequence[Any], keep_types: bool) -> np.ndarray:
    kinds = set(map(type, values))
    if all(issubclass(kind, Real) and kind is not bool for kind in kinds) and not (keep_types and len(kinds) > 1):
        return np.array(values)
    return np.fromiter(values, object, len(values))
