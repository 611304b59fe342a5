"""Solve a grid whose axes need not all be ones that the model can batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status, Store
from jaxlasso.core.grid import Grid, Params
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.devices import is_worth_a_card
from jaxlasso.selection import levels
from jaxlasso.selection.protocol import Model, reads_source


class _Part(NamedTuple):
    lanes: np.ndarray
    points: np.ndarray
    store: Any


@dataclass(frozen=True)
class _Joined:
    """The stores of several solves, as one."""

    parts: list[_Part]
    points: int

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        parts = [part for part in self.parts if lane in part.lanes]
        etas = [part.store.predict(data, rows, int(part.lanes.searchsorted(lane))) for part in parts]
        joined = np.full((self.points, *etas[0].shape[1:]), np.nan)
        for part, eta in zip(parts, etas, strict=True):
            joined[part.points] = eta
        return joined[points]

    def state(self, lane: int, point: int) -> dict[str, Any]:
        part = next(part for part in self.parts if lane in part.lanes and point in part.points)
        store: Store = part.store
        return store.state(int(part.lanes.searchsorted(lane)), int(part.points.searchsorted(point)))


def solve(model: Model, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
    """`Model.solve`, for any axes, and for labels that a lane's training rows lack."""
    memory.require(64 * lanes.size * grid.size, f"A table of {lanes.size * grid.size:,} fits")
    if reads_source(model) or not any(data.columns.levels.values()):
        return _solve_each(model, data, lanes, grid, metric, keep)
    fits = _solve_each(model, *levels.with_stand_ins(data, lanes), grid, metric, keep)
    if fits.store is None:
        return fits
    return replace(fits, store=levels.WithShares(fits.store, levels.level_shares(data, lanes.train)))


def _solve_each(model: Model, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
    """Once for each combination of the axes that the model does not batch."""
    fixed = [name for name in grid.shape if name not in model.batched]
    if not fixed:
        return _solve_where_best(model, data, lanes, grid, metric, keep)
    shape = {name: length for name, length in grid.shape.items() if name not in fixed}
    automatic = grid.automatic if grid.automatic in shape else None
    status = np.full((lanes.size, grid.size), Status.ABSENT, np.int8)
    measures: dict[str, np.ndarray] = {}
    parts = []
    for params, chosen, points in _combinations(grid, fixed):
        block = np.ix_(chosen, points)
        part = Grid(shape, {name: grid.values[name][block] for name in shape}, len(chosen), automatic)
        fits = _solve_where_best(model.with_params(params), data, lanes.take(chosen), part, metric, keep)
        status[block] = fits.status
        for name, values in fits.measures.items():
            measures.setdefault(name, np.full(status.shape, np.nan))[block] = values
        parts.append(_Part(chosen, points, fits.store))
    return Fits(status, measures, _Joined(parts, grid.size) if keep else None)


def _solve_where_best(model: Model, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
    if data.spare_card and is_worth_a_card(model.work(data, grid).times(lanes.size)):
        data = data.on_card()
    return model.solve(data, lanes, grid, metric, keep)


def _combinations(grid: Grid, names: list[str]) -> Iterator[tuple[Params, np.ndarray, np.ndarray]]:
    """Each setting of the named axes, with the lanes and the points that have it."""
    for points in grid.along(*names).reshape(-1, np.prod([grid.shape[name] for name in names])).T:
        found: dict[tuple[Any, ...], tuple[Params, list[int]]] = {}
        for lane in range(grid.lanes):
            params = {name: grid.values[name].item(lane, points[0]) for name in names}
            key = tuple(value if isinstance(value, int | float) else id(value) for value in params.values())
            found.setdefault(key, (params, []))[1].append(lane)
        for params, lanes in found.values():
            yield params, np.array(lanes), points
