"""Growth on quantile bins, for tables with many rows.

Each level sums the derivatives by node, column and bin. It does so for the lighter child of every split only, and finds
the other child by subtraction. The terms are whole multiples of one small unit, so every sum is exact in any order.

Loops take the tiles of columns, the chunks of rows and the nodes that are in use, and no others. So one program serves
any number of columns and any depth that it has room for.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.lockstep import most_of_lanes, while_any_lane
from jaxlasso.trees import growth, splits
from jaxlasso.trees.bins import BINS, MISSING, PACKED, Bins, unpacked
from jaxlasso.trees.growth import Sample
from jaxlasso.trees.primitives import prefix_count, prefix_sum, repeat, stored, take
from jaxlasso.trees.splits import Settings, Splits, Sums
from jaxlasso.trees.tiles import share, tiles_used

_CHUNK_ROWS, _MOST_CHUNKS = 512, 16  # a chunk stays in cache, and the last one is half empty
_EXPONENT = 0x7FF << 52  # the bits of a float64
_UNIT = 2.0**-51  # of the power of two under Σ|terms|, so that every sum of whole units fits in a float64
_LEAST_POWER = 2.0**-960  # whose unit is still a normal number


class Histograms(NamedTuple):
    """The memory that trees are grown in. A node's *slot* is its place within its level."""

    lighter: Int[Array, " cells"]  # by tile, parent's slot, column and bin: pairs of g and h. 0 when idle
    running: Float[Array, "tiles slots 2 width bins"]  # sums of g and of h, up to each bin
    used: Int[Array, ""]  # tiles

    @classmethod
    def of(cls, width: int, wanted: Bool[Array, " columns"], depth: int) -> Histograms:
        parents = 2 ** max(depth - 2, 0)
        lighter = jnp.zeros(len(wanted) * parents * BINS * 2, jnp.int64)
        return cls(lighter, jnp.zeros((len(wanted) // width, 2 * parents, 2, width, BINS)), tiles_used(wanted, width))


class _Growing(NamedTuple):
    levels: Int[Array, ""]
    histograms: Histograms
    is_open: Bool[Array, " slots"]  # the node exists, and may split
    is_lighter: Bool[Array, " slots"]  # than its sibling. The root is, beside a sibling that is never open
    node: Int[Array, " rows"]
    tree: Splits


def grow(
    bins: Bins, histograms: Histograms, sample: Sample, settings: Settings, depth: int, missing: bool
) -> tuple[Splits, Int[Array, " rows"], Histograms]:
    """Grow one tree. Returns its splits, the leaf of every row, and the memory for the next tree to work in."""
    slots = histograms.running.shape[1]
    search = _Search(bins, sample, settings, missing)

    def add_level(state: _Growing) -> _Growing:
        first = jnp.int32(1) << state.levels

        def as_heap(by_slot: Array) -> Array:
            return lax.dynamic_update_slice(jnp.zeros(2 * slots, by_slot.dtype), by_slot, [first])[: 2**depth]

        is_summed = sample.rows & take(stored(as_heap(state.is_open & state.is_lighter)), state.node)
        histograms = search.with_rows(state.histograms, is_summed, (state.node - first) >> 1)
        histograms, by_column = search.next_level(histograms, state.is_open, state.is_lighter)
        found, last_bin, left_heavier = search.best_splits(histograms.running, by_column)
        found = found._replace(gain=jnp.where(state.is_open, found.gain, 0.0))
        in_heap = Splits(*(stored(as_heap(field)) for field in found))
        by_bin = in_heap._replace(threshold=as_heap(last_bin + 1))
        node, _ = growth.descend(search.bin_of_rows, state.node, by_bin, state.node)
        is_open = jnp.repeat(found.gain[: slots // 2] > 0, 2) & (state.levels + 1 < settings.max_depth)
        is_lighter = jnp.stack([~left_heavier, left_heavier], axis=1).ravel()[:slots]
        return _Growing(state.levels + 1, histograms, is_open, is_lighter, node, growth.record(state.tree, in_heap))

    root, is_root = jnp.ones(len(sample.rows), jnp.int32), jnp.arange(slots) == 0
    start = _Growing(jnp.int32(0), histograms, is_root, is_root, root, growth.no_splits(depth))
    grown = while_any_lane(lambda state: state.is_open.any(), add_level, start)
    return grown.tree, grown.node, grown.histograms


def _listed(marked: Bool[Array, " items"], room: int) -> tuple[Int[Array, " room"], Int[Array, ""]]:
    """The marked items in order, then zeros, and how many they are."""
    count = prefix_count(marked[None].astype(jnp.int32))[0]
    places = jnp.zeros(room + 1, jnp.int32).at[jnp.where(marked, count - 1, room)]  # the others spoil a spare place
    items = places.set(jnp.arange(len(marked), dtype=jnp.int32), mode="promise_in_bounds", wrap_negative_indices=False)
    return items[:room], count[-1]


class _Search:
    """For the splits of one tree. The candidate at a bin sends it and those below it to the left."""

    def __init__(self, bins: Bins, sample: Sample, settings: Settings, missing: bool) -> None:
        self.bins, self.settings, self.missing = bins, settings, missing
        self.columns, terms = sample.columns, jnp.stack(sample.derivatives)
        # The unit is the root's in every node, so the root's scale decides ties.
        self.scale = sample.scale.sum()
        power = lax.bitcast_convert_type(abs(terms).sum(axis=1), jnp.int64) & _EXPONENT
        self.unit = _UNIT * jnp.maximum(lax.bitcast_convert_type(power, jnp.float64), _LEAST_POWER)
        self.units = jnp.rint(terms / self.unit[:, None]).astype(jnp.int64).T

    def bin_of_rows(self, column: Int[Array, " rows"]) -> Float[Array, " rows"]:
        number = unpacked(growth.in_own_column(self.bins.packed, lax.div(column, jnp.int32(PACKED))), column)
        return jnp.where(number == MISSING, jnp.nan, number)

    def with_rows(
        self, histograms: Histograms, marked: Bool[Array, " rows"], parent: Int[Array, " rows"]
    ) -> Histograms:
        """With each marked row added to the bins of its parent's slot."""
        rows, (_, slots, _, width, _) = len(marked), histograms.running.shape
        chunk = max(_CHUNK_ROWS, rows // _MOST_CHUNKS)
        listed, count = _listed(marked, -(-rows // chunk) * chunk)

        def add_chunk(number: Array, lighter: Array) -> Array:
            row, is_real = share(listed, number, chunk), number * chunk + jnp.arange(chunk, dtype=jnp.int32) < count
            pairs = stored(jnp.where(is_real[:, None], take(self.units, row), 0))
            terms = stored(jnp.broadcast_to(pairs.ravel(), (width, 2 * chunk))).reshape(-1, 2)
            slot = stored(jnp.where(is_real, take(parent, row), 0))

            def add_tile(tile: Array, lighter: Array) -> Array:
                word = tile * (width // PACKED) + lax.broadcasted_iota(jnp.int32, (width // PACKED, chunk), 0)
                words = stored(take(self.bins.packed.ravel(), word * rows + row))
                column = jnp.asarray(np.arange(width, dtype=np.int32).reshape(-1, PACKED, 1))
                cell = ((tile * (slots // 2) + slot) * width + column) * BINS + unpacked(words[:, None], column)
                # One scatter of (g, h) pairs costs little more than one of either.
                window = lax.ScatterDimensionNumbers((1,), (), (0,))
                return lax.scatter_add(
                    lighter, stored(2 * cell).reshape(-1, 1), terms, window, mode="promise_in_bounds"
                )

            return repeat(histograms.used, add_tile, lighter)

        return histograms._replace(
            lighter=repeat(lax.div(count + chunk - 1, jnp.int32(chunk)), add_chunk, histograms.lighter)
        )

    def next_level(
        self, histograms: Histograms, is_open: Bool[Array, " slots"], is_lighter: Bool[Array, " slots"]
    ) -> tuple[Histograms, Float[Array, "slots columns"]]:
        """The running sums of a level in place of those above it, and the best score of each node in each column."""
        parents, count = _listed(most_of_lanes(is_open[::2]), len(is_open) // 2)

        def add_children(number: Array, sums: tuple[Histograms, Array]) -> tuple[Histograms, Array]:
            slot = take(parents, count - 1 - lax.rem(number, count))  # the last first, as children take later slots
            return self._with_children(*sums, lax.div(number, count), slot, share(is_lighter, slot, 2))

        nothing = jnp.zeros((len(is_open), len(self.columns)))
        histograms, by_column = repeat(count * histograms.used, add_children, (histograms, nothing))
        return histograms, jnp.where(self.columns, by_column, 0.0)

    def _with_children(
        self, histograms: Histograms, by_column: Array, tile: Array, slot: Array, is_lighter: Bool[Array, " 2"]
    ) -> tuple[Histograms, Array]:
        """Fill in a tile's sums and scores for the two children of the node that had this slot."""
        (lighter, running, used), (_, slots, _, width, _) = histograms, histograms.running.shape
        get, put = (partial(use, allow_negative_indices=False) for use in (lax.dynamic_slice, lax.dynamic_update_slice))
        block, zero = tile * (slots // 2) + slot, jnp.int32(0)
        terms = stored(share(lighter, block, 2 * width * BINS).reshape(-1, 2).T * self.unit[:, None])
        # Zeros that wait for the terms, or XLA would copy all cells in order to clear these.
        lighter = put(lighter, (0 * terms).astype(jnp.int64).ravel(), [block * terms.size])
        light = prefix_sum(terms.reshape(-1, BINS)).reshape(2, width, BINS)
        parent = get(running, [tile, slot, zero, zero, zero], (1, 1, *light.shape))[0]
        children = stored(jnp.where(is_lighter[:, None, None, None], light, parent - light))
        running = put(running, children[None], [tile, 2 * slot, zero, zero, zero])
        best = self._scores(Sums(children[:, 0], children[:, 1]), share(self.bins.threshold, tile, width)).max(axis=-1)
        return Histograms(lighter, running, used), put(by_column, best, [2 * slot, tile * width])

    def _scores(self, left: Sums, threshold: Float[Array, "*columns bins"]) -> Array:
        """The `children_score` of every candidate, from running sums whose last axis is the bins."""
        total = Sums(*(part[..., MISSING:] for part in left))
        score = splits.children_score(left, total, self.settings)
        if self.missing:
            joined = splits.with_missing(left, _absent(left))
            score = jnp.maximum(score, splits.children_score(joined, total, self.settings))
        return stored(jnp.where(jnp.isnan(threshold), 0.0, score))

    def best_splits(
        self, running: Array, by_column: Float[Array, "slots columns"]
    ) -> tuple[Splits, Int[Array, " slots"], Bool[Array, " slots"]]:
        """Of every slot. Also returns the last bin that goes left, and whether the left child is the heavier."""
        best, slot, width = by_column.max(axis=1), jnp.arange(len(by_column), dtype=jnp.int32), running.shape[3]
        enough = (best - splits.TIE * self.scale)[:, None]
        column = stored(_first(by_column >= enough))
        own = stored(take(running, (column // width, slot, slice(None), column % width)))
        left = Sums(own[:, 0], own[:, 1])
        last_bin = stored(_first(self._scores(left, take(self.bins.threshold, column)) >= enough))
        total, chosen = (Sums(*(take(part, (slot, number)) for part in left)) for number in (MISSING, last_bin))
        absent = Sums(*(part[:, 0] for part in _absent(left)))
        missing_left = splits.sends_missing_left(chosen, absent, total, self.scale, self.settings)
        gain = splits.gain_over(best, total, self.scale, self.settings)
        found = Splits(column, take(self.bins.threshold, (column, last_bin)), missing_left, gain)
        return found, last_bin, splits.left_is_heavier(chosen.h + jnp.where(missing_left, absent.h, 0.0), total.h)


def _absent(running: Sums) -> Sums:
    """The sums of the bin of missing values."""
    return Sums(*(part[..., MISSING:] - part[..., MISSING - 1 : MISSING] for part in running))


def _first(marked: Bool[Array, "slots items"]) -> Int[Array, " slots"]:
    """The first marked item of each slot, or its last: several times as fast as `argmax`."""
    count = marked.shape[1]
    return jnp.where(marked, np.arange(count, dtype=np.int32), count - 1).min(axis=1)
