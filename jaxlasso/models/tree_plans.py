"""Which program grows each run of trees. Each costs a compilation, so sizes come in a few coarse classes."""

from __future__ import annotations

from typing import NamedTuple

import jax
import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import TooLargeError
from jaxlasso.engine.padding import bucket, size_class
from jaxlasso.engine.stream import Stream, takes_lanes_in_turn
from jaxlasso.trees.binned import BINS
from jaxlasso.trees.boosting import Lane, Plan, boost
from jaxlasso.trees.ranks import BLOCK, Table, key_type
from jaxlasso.trees.splits import Settings
from jaxlasso.trees.tiles import MOST_CELLS

NODE_BYTES = 37  # a split and two leaf values
_SOON_GROWN = 512  # rows or columns
_TILE_CELLS = 3072  # fewer, and starting each operation costs as much as doing it; more, and they leave the cache
_SUBSET_TILE_CELLS = 2048  # subsets are often narrow, and each leaves part of its last tile empty
_TILE_STEP = 8  # columns
_MOST_ROUNDS = 512  # in one launch: enough for the default grids
_MOST_NODES = 2**16  # in one launch's trees, whose room is cleared however few are grown


def _padded_size(size: int) -> int:
    """Coarse while compiling costs more than padding does, and finer beyond."""
    return size_class(size) if size <= _SOON_GROWN else bucket(size, BLOCK)


def uses_bins(method: str, rows: int, depth: int) -> bool:
    """Exact splits cost rows × depth for each column, and bins about rows + 256 × 2^depth."""
    return bool(method == "hist" or (method == "auto" and rows > max(1024, 32 * 2**depth)))


class Planner(NamedTuple):
    """What the runs of one `solve` have in common. All of it is known before their columns are."""

    data: Data
    method: str
    on_subsets: bool  # of the columns, rather than on all
    rows: int  # the most that a lane has
    depth: int  # the greatest
    weighted: bool
    sampled: bool
    is_refit: bool  # no lane has test rows

    @classmethod
    def of(cls, data: Data, lanes: Lanes, values: dict[str, np.ndarray], method: str, on_subsets: bool) -> Planner:
        """`values` has those of each of the `Settings`."""
        present = lanes.train > 0
        return cls(
            data,
            method,
            on_subsets,
            rows=int(present.sum(axis=1).max()),
            depth=int(values["max_depth"].max()),
            weighted=bool((present & (lanes.train != lanes.train.max(axis=1, keepdims=True))).any()),
            sampled=bool((values["subsample"] < 1).any() or (values["colsample_bytree"] < 1).any()),
            is_refit=lanes.test is None or not lanes.test.any(),
        )

    def exact(self, widest: int) -> Plan:
        """The one plan for all runs with exact splits, which have up to this many columns."""
        rows, columns = _padded_size(self.rows), _padded_size(widest)
        if takes_lanes_in_turn(self.data.device):
            # Spare tiles cost next to nothing, and a lasso seldom keeps more columns than it has rows.
            columns = max(columns, min(rows, _SOON_GROWN))
            cells = _SUBSET_TILE_CELLS if self.on_subsets else _TILE_CELLS
            tile = min(_TILE_STEP * max(round(cells / rows / _TILE_STEP), 1), columns)
        else:
            tile = columns  # a batch has work enough in each operation, and would copy its state for every tile
        plan = self._plan(-(-columns // tile) * tile, tile, self.depth, binned=False)
        if plan.rows * plan.columns >= MOST_CELLS:
            raise TooLargeError(f"{self.rows:,} rows by {widest:,} columns are too many for exact splits.")
        known: list[Plan] = self.data.cache.setdefault("tree plans", [])
        if self.is_refit:  # they are few, so a program that is too large costs less than another would
            plan = min((other for other in known if _covers(other, plan)), key=lambda other: other.rows, default=plan)
        if plan not in known:
            known.append(plan)
        return plan

    def binned(self, columns: int, depth: int) -> Plan:
        """Bins are searched in all columns at once, and on tall tables, where padding costs more than compiling."""
        width = min(1 << (max(columns, 8) - 1).bit_length(), bucket(self.data.X.shape[1]))
        return self._plan(width, width, depth, binned=True)

    def prepare(self, refits_follow: bool) -> None:
        """Start to compile for exact splits, so that it goes on beside whatever chooses the columns."""
        widest = 1 if self.on_subsets else self.data.X.shape[1]  # any plan has room for the usual subsets
        planners = [self, self._replace(rows=len(self.data.X), is_refit=True)] if refits_follow else [self]
        for planner in planners:
            if not uses_bins(self.method, planner.rows, 1):
                stream(planner.exact(widest), self.data.device)

    def _plan(self, columns: int, tile: int, depth: int, binned: bool) -> Plan:
        loss = self.data.loss
        rounds = min(max(_MOST_NODES // (loss.predictors << depth), 1), _MOST_ROUNDS)
        weighted = self.weighted or binned or not loss.is_quadratic  # only where it saves work is a promise made
        flags = {"binned": binned, "weighted": weighted, "missing": self.data.has_missing, "sampled": self.sampled}
        return Plan(loss, _padded_size(self.rows), columns, tile, depth, rounds, **flags)


def _covers(plan: Plan, other: Plan) -> bool:
    """Whether the lanes of `other` could run under `plan`, which was made for the same table."""
    needs = ("rows", "columns", "depth", "weighted", "missing", "sampled")
    return plan.loss == other.loss and all(getattr(plan, name) >= getattr(other, name) for name in needs)


def stream(plan: Plan, device: str) -> Stream:
    """The launches of this plan. Its program starts to compile."""
    outputs, cells = plan.loss.predictors, plan.columns * plan.rows
    trees = NODE_BYTES * outputs * plan.rounds << plan.depth
    # Bytes for each cell: the host gathers, sorts and packs them; the kernel holds them, and works on a tile.
    host = 64 * cells + 32 * outputs * plan.rows + 2 * trees
    work = 24 * cells + 96 * plan.tile * plan.rows + 48 * outputs * plan.rows + trees
    if plan.binned:
        work += 32 * plan.columns * BINS << plan.depth
    launches = Stream(boost, {"plan": plan}, device, host, work, quick_compile=False)
    launches.prepare(_shapes(plan))
    return launches


def _shapes(plan: Plan) -> Lane:
    def array(dtype: type, *shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype)

    table = Table._make(array(dtype, plan.columns, plan.rows) for dtype in (np.float64, key_type(plan.rows)))
    weight, by_output = array(np.float64, plan.rows), array(np.float64, plan.loss.predictors, plan.rows)
    settings = Settings._make(array(np.int32 if name == "max_depth" else np.float64) for name in Settings._fields)
    seed, count = array(np.uint32), array(np.int32)
    return Lane._make((table, weight, by_output, by_output, settings, seed, count, count))
