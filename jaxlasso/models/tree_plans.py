"""Which program grows each run of trees. Each costs a compilation, so sizes come in a few coarse classes."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import TooLargeError
from jaxlasso.core.one_piece import CAN_MARK
from jaxlasso.engine import memory
from jaxlasso.engine.padding import bucket, fine_class, pad, size_class
from jaxlasso.engine.settings import current
from jaxlasso.engine.stream import Stream, takes_lanes_in_turn
from jaxlasso.engine.threads import thread_count
from jaxlasso.trees.bins import BINS, PACKED, Bins, cut_table
from jaxlasso.trees.boosting import Lane, Plan, boost
from jaxlasso.trees.primitives import BLOCK, MOST_IN_A_PIECE
from jaxlasso.trees.ranks import Table, sort_table
from jaxlasso.trees.splits import Settings
from jaxlasso.trees.tiles import MOST_CELLS

Features = tuple[Table | Bins, np.ndarray]  # and which columns vary

NODE_BYTES = 37  # a split and two leaf values
# Padded rows cost as much as real ones, so the classes are closer where a run takes longer beside a compilation.
_ROW_CLASSES = (32, 48, 80, 128, 160, 208, 256, 320, 512)
_ROW_CLASSES_FOR_ALL_COLUMNS = (32, 48, 64, 80, 96, 128, 160, 208, 256, 320, 384, 448, 512)  # of exact splits on a CPU
_MINOR_ROW_CLASSES = (32, 48, 80, 128, 208, 320, 512)  # for lanes that are a small part of the work
_USUAL_SHARE = 0.8  # of the lanes. In a nested CV, those of the final tuning are larger than the rest
# Columns that a program has room for. Spare ones cost only memory, and a moment in each launch.
_ROOMS, _ROOMS_FOR_BINS = (512, 4096, 32768), (64, 512, 4096)
_MOST_SPARE_BYTES = 2**28
_SURELY_SPARE_BYTES = 2**25  # asking the system would take as long as a small fit
_TILE_CELLS = 3072  # fewer, and starting each operation costs as much as doing it; more, and they leave the cache
_TILE_STEP = 8  # columns; one step is a tile of bins
_PIECE_TILE = 4  # columns. A piece starts its operations at no cost, so wider tiles gain nothing
_FEW_COLUMNS = 16  # a piece takes so few one by one, since a tile's unused ones would be much of the work
_MOST_ROUNDS = 512  # in one launch: enough for the default grids
_MOST_NODES = 2**16  # in one launch's trees, whose room is cleared however few are grown


def uses_bins(method: str, rows: int, depth: int) -> bool:
    """Exact splits cost rows × depth for each column, and bins about rows + 256 × 2^depth."""
    return bool(method == "hist" or (method == "auto" and rows > max(1024, 32 * 2**depth)))


class Planner(NamedTuple):
    """What the runs of one `solve` have in common. All of it is known before their columns are."""

    data: Data
    method: str
    on_subsets: bool  # of the columns, rather than on all
    rows: int  # the most that a lane has, apart from a few
    depth: int  # the greatest
    weighted: bool
    sampled: bool
    is_minor: bool  # the lanes are refits, or those few

    @classmethod
    def of(cls, data: Data, lanes: Lanes, values: dict[str, np.ndarray], method: str, on_subsets: bool) -> Planner:
        """`values` has those of each of the `Settings`."""
        present = lanes.train > 0
        usual = _USUAL_SHARE if takes_lanes_in_turn(data.device) else 1  # a batch takes no longer for being larger
        return cls(
            data,
            method,
            on_subsets,
            rows=int(np.quantile(present.sum(axis=1), usual, method="higher")),
            depth=int(values["max_depth"].max()),
            weighted=bool((present & (lanes.train != lanes.train.max(axis=1, keepdims=True))).any()),
            sampled=bool((values["subsample"] < 1).any() or (values["colsample_bytree"] < 1).any()),
            is_minor=lanes.test is None or not lanes.test.any(),
        )

    def for_larger(self, rows: int) -> Planner:
        """For the few lanes that have more rows than the others."""
        return self._replace(rows=rows, is_minor=True)

    def padded_rows(self, binned: bool, classes: tuple[int, ...] | None = None) -> int:
        """Past the classes, bins are padded more, since they are summed over real rows only."""
        if classes is None:
            is_costly = not (binned or self.on_subsets) and takes_lanes_in_turn(self.data.device)
            classes = _ROW_CLASSES_FOR_ALL_COLUMNS if is_costly else _ROW_CLASSES
        beyond = fine_class(self.rows) if binned else bucket(self.rows, BLOCK)
        return next((step for step in classes if step >= self.rows), beyond)

    def plan(self, widest: int, depth: int, binned: bool) -> Plan:
        """The one plan for all runs of a method, which have up to this many columns and levels."""
        known: list[Plan] = self.data.cache.setdefault("tree plans", [])
        plan = self._padded(None, widest, depth, binned)
        if self.is_minor and known:  # a program that is too large costs less than another would
            fitting = [other for other in known if _covers(other, plan)]
            coarse = self._padded(_MINOR_ROW_CLASSES, widest, depth, binned)
            plan = min(fitting, key=lambda other: other.rows, default=coarse)
        if plan not in known:
            known.append(plan)
        return plan

    def _padded(self, classes: tuple[int, ...] | None, widest: int, depth: int, binned: bool) -> Plan:
        loss, rows = self.data.loss, self.padded_rows(binned, classes)
        rounds = min(max(_MOST_NODES // (loss.predictors << depth), 1), _MOST_ROUNDS)
        weighted = self.weighted or binned or not loss.is_quadratic  # only where it saves work is a promise made
        flags = {"binned": binned, "weighted": weighted, "missing": self.data.has_missing, "sampled": self.sampled}
        columns = size_class(widest) if self.on_subsets else fine_class(widest)  # subsets vary with the seed
        plan = Plan(loss, rows, columns, columns, depth, rounds, **flags)
        if takes_lanes_in_turn(self.data.device):
            plan = self._in_tiles(plan, widest)
        # The kernels number words of bins, pairs of sums and two copies of the keys in 32 bits.
        cells = max(rows // (2 * PACKED), (BINS << depth) // 4) if binned else rows
        if cells * plan.columns >= MOST_CELLS:
            method = f"bins at depth {depth}" if binned else "exact splits"
            raise TooLargeError(f"{self.rows:,} rows by {widest:,} columns are too many for {method}.")
        return plan

    def _in_tiles(self, plan: Plan, widest: int) -> Plan:
        """With a coarse class of room for columns where that is cheap, and otherwise a fine one."""
        if plan.binned:
            tile, rooms = _TILE_STEP, list(_ROOMS_FOR_BINS)
        else:
            least = min(plan.rows, _ROOMS[0])  # a lasso seldom keeps more columns than it has rows
            # Each tree would draw a lot for every spare column too.
            rooms = [least] if plan.sampled else [least, *_ROOMS]
            is_narrow = self.data.X.shape[1] <= _FEW_COLUMNS
            if not _suits_one_piece(plan, widest, is_narrow):
                tile = _TILE_STEP * max(round(_TILE_CELLS / plan.rows / _TILE_STEP), 1)
                # A tile takes as long however few of its columns are used.
                usual = min(self.data.X.shape[1], least) if self.on_subsets else widest
                tile = min(tile, max(1 << (usual - 1).bit_length(), _TILE_STEP))
            elif is_narrow:
                plan, tile, rooms = plan._replace(in_one_piece=True), 1, [_FEW_COLUMNS]
            else:
                plan, tile = plan._replace(in_one_piece=True), min(_PIECE_TILE, MOST_IN_A_PIECE // plan.rows)

        def with_room(columns: int) -> Plan:
            return plan._replace(columns=max(-(-columns // tile), 2) * tile, tile=tile)  # one tile is for batches

        roomy = (with_room(room) for room in rooms if room >= widest)
        return next(filter(_is_cheap, roomy), with_room(fine_class(widest)))

    def prepare(self, refits_follow: bool) -> None:
        """Start to compile what is sure to be needed, so that it goes on beside whatever chooses the columns."""
        widest = 1 if self.on_subsets else self.data.X.shape[1]  # any plan has room for the usual subsets
        planners = [self, self.for_larger(len(self.data.X))] if refits_follow else [self]
        for planner in planners:
            binned = uses_bins(self.method, planner.rows, self.depth)
            if binned == uses_bins(self.method, planner.rows, 1) and not (binned and self.on_subsets):
                stream(planner.plan(widest, self.depth, binned), self.data.device)


def _suits_one_piece(plan: Plan, widest: int, is_narrow: bool) -> bool:
    """Of exact splits."""
    fits = max(plan.rows, 2**plan.depth, BLOCK * plan.loss.predictors) <= MOST_IN_A_PIECE
    draws_slowly = plan.sampled and widest > _ROOMS[0]  # it compares all pairs of the columns' lots
    # Missing values cost each tile a loop over the rows, and with many rows a piece's tiles are narrow.
    sums_slowly = plan.missing and not is_narrow and _PIECE_TILE * plan.rows > MOST_IN_A_PIECE
    return CAN_MARK and fits and not (draws_slowly or sums_slowly)


def _is_cheap(plan: Plan) -> bool:
    """Whether a lane on every core would take a small part of the memory."""
    size = sum(_bytes(plan))
    if size <= _SURELY_SPARE_BYTES and current().memory is None:
        return True
    return size <= min(_MOST_SPARE_BYTES, memory.budget() // (4 * thread_count()))


def _covers(plan: Plan, other: Plan) -> bool:
    """Whether the lanes of `other` could run under `plan`, which was made for the same table, without much waste."""
    needs = ("rows", "columns", "depth", "weighted", "missing", "sampled")
    is_alike = all(getattr(plan, name) == getattr(other, name) for name in ("loss", "binned", "is_one_tile"))
    return (
        is_alike and plan.rows <= 2 * other.rows and all(getattr(plan, name) >= getattr(other, name) for name in needs)
    )


def _bytes(plan: Plan) -> tuple[int, int]:
    """Of one lane: on the host, which gathers, sorts and packs its cells, and in the kernel, which works on a tile."""
    outputs, cells = plan.loss.predictors, plan.columns * plan.rows
    trees, by_row = NODE_BYTES * outputs * plan.rounds << plan.depth, 48 * outputs * plan.rows
    if plan.binned:
        sums = BINS * (12 * plan.columns + 16 * plan.tile) << plan.depth
        return 16 * cells + by_row + trees, 2 * cells + sums + 4 * by_row + trees
    return 48 * cells + by_row + trees, 24 * cells + 96 * plan.tile * plan.rows + by_row + trees


def stream(plan: Plan, device: str) -> Stream:
    """The launches of this plan. Its program starts to compile."""
    launches = Stream(boost, {"plan": plan}, device, *_bytes(plan), quick_compile=False)
    launches.prepare(_shapes(plan))
    return launches


def searchable(plan: Plan, X: np.ndarray, weight: np.ndarray) -> Features:
    """These training rows as the kernel takes them."""
    table = cut_table(X, weight, plan.rows, plan.columns) if plan.binned else sort_table(X, plan.rows, plan.columns)
    is_as_first = (X[0] == X) | (np.isnan(X[0]) & np.isnan(X))
    return table, pad(~is_as_first.all(axis=0), plan.columns)


def first_lane(
    plan: Plan,
    features: Features,
    weight: np.ndarray,
    target: np.ndarray,
    margin: np.ndarray,
    settings: Settings,
    seed: int,
) -> Lane:
    """The kernel's lane before any round."""
    by_row = (pad(part, plan.rows) for part in (weight, target, margin))
    values = settings._asdict().items()
    settings = Settings._make(np.array(value, np.int32 if name == "max_depth" else float) for name, value in values)
    return Lane._make((*features, *by_row, settings, np.uint32(seed), np.int32(0), np.int32(0)))


@cache
def _shapes(plan: Plan) -> Lane:
    weight, by_output = np.ones(1), np.zeros((plan.loss.predictors, 1))
    features, settings = searchable(plan, np.zeros((1, 0)), weight), Settings._make([0] * len(Settings._fields))
    lane = first_lane(plan, features, weight, by_output, by_output, settings, 0)
    shapes: Lane = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), lane)
    return shapes
