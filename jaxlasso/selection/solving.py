"""Solve a grid whose axes need not all be ones that the model can batch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status, Store
from jaxlasso.core.grid import Grid, Params, identity
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.devices import is_worth_a_card
from jaxlasso.engine.progress import track
from jaxlasso.selection import levels
from jaxlasso.selection.protocol import Model, reads_source


@dataclass(frozen=True)
class _Joined:
    """The stores of several solves, as one. Each array is (lanes, points), and says where a fit is kept."""

    stores: list[Store]
    store: np.ndarray
    lane: np.ndarray
    point: np.ndarray

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        store, own_lane, own_point = (where[lane, points] for where in (self.store, self.lane, self.point))
        parts, etas = _members(store), []
        for part in parts:
            first, wanted = part[0], own_point[part]
            span = slice(wanted.min(), wanted.max() + 1)
            etas.append(self.stores[store[first]].predict(data, rows, int(own_lane[first]), span)[wanted - span.start])
        return np.concatenate(etas)[np.concatenate(parts).argsort()]

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return self.stores[self.store[lane, point]].state(int(self.lane[lane, point]), int(self.point[lane, point]))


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
    """Once for each setting of the axes that the model cannot batch in this grid."""
    by_lane = [
        name for name in model.crossed if name in grid.shape and (grid.values[name] != grid.values[name][0]).any()
    ]
    fixed = [name for name in grid.shape if name not in model.batched or name in by_lane]
    if not fixed and grid.listed is None and grid.is_given is None:
        return _solve_where_best(model, data, lanes, grid, metric, keep)
    status = np.full((lanes.size, grid.size), Status.ABSENT, np.int8)
    measures: dict[str, np.ndarray] = {}
    joined = _Joined([], *np.zeros((3, *status.shape), np.int32))
    solves = [
        (*part, *setting) for part in _parts(model, grid, fixed) for setting in _settings(grid, fixed, part[0][0])
    ]
    for points, part, own, params, chosen in track(solves, len(solves)):
        own_lanes = (lanes if part.automatic else lanes._replace(tunings=None)).take(chosen)  # no given path ends early
        fits = _solve_where_best(model.with_params(params), data, own_lanes, part.take(chosen), metric, keep)
        block = np.ix_(chosen, points)
        status[block] = fits.status[:, own]
        for name, values in fits.measures.items():
            if name not in measures:
                measures[name] = np.full(status.shape, np.nan)
            measures[name][block] = values[:, own]
        if fits.store is not None:
            joined.store[block], joined.point[block] = len(joined.stores), own
            joined.lane[block] = np.arange(len(chosen))[:, None]
            joined.stores.append(fits.store)
    return Fits(status, measures, joined if keep else None)


def _solve_where_best(model: Model, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
    if data.spare_card and is_worth_a_card(model.work(data, grid).times(lanes.size)):
        data = data.on_card()
    return model.solve(data, lanes, grid, metric, keep)


def _parts(model: Model, grid: Grid, fixed: list[str]) -> Iterator[tuple[np.ndarray, Grid, np.ndarray]]:
    """The points that one solve can take; their grid, which has no repeats; and where each of them is in that."""
    batched = [name for name in grid.shape if name not in fixed]
    setting = grid.groups(batched)

    def part(points: np.ndarray) -> tuple[np.ndarray, Grid, np.ndarray]:
        _, first, own = np.unique(setting[points], return_index=True, return_inverse=True)
        return points, grid.select(points[first], batched), own

    crossed = grid.groups(name for name in model.crossed if name in batched)
    for points in _members(2 * grid.groups(fixed) + grid.is_automatic):
        if (whole := part(points))[1].listed is None:
            yield whole
        else:
            yield from (part(points[some]) for some in _members(crossed[points]))


def _settings(grid: Grid, names: list[str], point: int) -> list[tuple[Params, np.ndarray]]:
    """Each setting of the named axes at this point, with the lanes that have it."""
    found: dict[Hashable, list[int]] = {}
    for lane in range(grid.lanes):
        found.setdefault(tuple(identity(grid.values[name].item(lane, point)) for name in names), []).append(lane)
    return [
        ({name: value for name, value in grid.point(lanes[0], point).items() if name in names}, np.array(lanes))
        for lanes in found.values()
    ]


def _members(group: np.ndarray) -> list[np.ndarray]:
    """The positions that have each number, in order."""
    if len(group) == 1:
        return [np.zeros(1, int)]
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
