"""Exact greedy growth: every threshold between two neighbouring values in a node is tried.

Each column's keys are kept grouped by node, and sorted within each node. A node then covers the same run of
positions in every column, and one running sum along the columns gives the left child of every candidate in
every node. After a level, one stable partition (all rows that went left, then all that went right) restores
the grouping. So a level costs a few passes over rows × columns, whatever its number of nodes.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.lockstep import unless_in_a_batch
from jaxlasso.trees import growth, splits
from jaxlasso.trees.by_node import first_best, stamped, sums_by_node, unstamped
from jaxlasso.trees.growth import Sample
from jaxlasso.trees.primitives import BLOCK, repeat, stored, take, take_from_each
from jaxlasso.trees.ranks import is_missing, rank_of, row_of, running_sums
from jaxlasso.trees.splits import Settings, Splits, Sums
from jaxlasso.trees.tiles import OneTile, Tiles, share


class Promises(NamedTuple):
    """What is known of the sample at compile time. Each promise saves work."""

    uniform: bool  # all rows have the same h
    complete: bool  # no value is missing
    whole: bool  # it has all of the lane's rows and columns


class _Growing(NamedTuple):
    levels: Int[Array, ""]
    goes_on: Bool[Array, ""]
    tiles: Tiles
    behind: Bool[Array, " rows"]  # the rows that must move to the end to restore the grouping
    node: Int[Array, " rows"]
    leaf: Int[Array, " rows"] | None  # for a deep tree on few rows: its leaves so far, numbered from 1 with no gaps
    tree: Splits


def grow(
    values: Float[Array, "columns rows"],
    tiles: Tiles,
    sample: Sample,
    settings: Settings,
    depth: int,
    promises: Promises,
) -> tuple[Splits, Int[Array, " rows"], Tiles]:
    """Grow one tree. Returns its splits, the leaf of every row, and the tiles for the next tree to work in."""

    rows = len(sample.rows)
    # A level's work on each node would outweigh that on the rows, although most of the heap must stay empty.
    is_sparse = 2**depth > 2 * rows and not isinstance(tiles, OneTile)
    values_in = partial(growth.in_own_column, values)

    def add_level(state: _Growing) -> _Growing:
        tiles = state.tiles.regrouped(state.behind, (state.levels > 0) | (not promises.whole))
        own, count = (state.node, 2**depth) if state.leaf is None else (state.leaf, rows + BLOCK)
        found = _Level(values, tiles, sample, own, settings, count, promises).best_splits()
        found = found._replace(gain=jnp.where(state.goes_on, found.gain, 0.0))  # a batch waits for its deepest tree
        node, right = growth.descend(values_in, state.node, found, own)
        goes_on = (state.levels + 1 < settings.max_depth) & jnp.any(found.gain > 0)
        if state.leaf is None:
            tree, leaf = growth.record(state.tree, found), None
        else:
            tree, leaf = growth.record_by_leaf(state.tree, found, state.leaf, state.node, right)
        return _Growing(state.levels + 1, goes_on, tiles, right & sample.rows, node, leaf, tree)

    root, empty = jnp.ones(rows, jnp.int32), growth.no_splits(depth)
    start = _Growing(
        jnp.int32(0), jnp.bool_(True), tiles.as_sorted(), ~sample.rows, root, root if is_sparse else None, empty
    )
    grown = lax.while_loop(lambda state: (state.levels < depth) & unless_in_a_batch(state.goes_on), add_level, start)
    return grown.tree, grown.node, grown.tiles


class _Level:
    """The search of one level. The candidate at a position sends it, and its node's earlier ones, to the left.

    The terms of the running sums are centred and scaled so that those of each node are about 1 in size and sum to 0.
    A sum then restarts by itself at every node, and a node with large gradients leaves no rounding error in one
    with small gradients.
    """

    def __init__(
        self,
        values: Float[Array, "columns rows"],
        tiles: Tiles,
        sample: Sample,
        node: Int[Array, " rows"],
        settings: Settings,
        nodes: int,
        promises: Promises,
    ) -> None:
        self.values, self.tiles, self.sample, self.node = values, tiles, sample, node
        self.settings, self.nodes, self.promises, self.rows = settings, nodes, promises, len(node)
        self.total, self.scale = growth.node_sums(sample, node, nodes)
        keys = tiles.tile(0)[:1]
        self.at = take(jnp.where(sample.rows, node, 0), row_of(keys[0], self.rows))  # each position's node

        (g, h), weight = sample.derivatives, jnp.where(self.total.h > 0, self.total.h, 1.0)
        mean, spread = self.total.g / weight, jnp.sqrt(self.scale) * jnp.sqrt(weight)
        # In one array: with over eight operations ready at once, XLA hands some to other threads, which costs more.
        by_node = stored(jnp.stack([*self.total, mean, spread, self.scale]))
        _, h_own, mean_own, spread_own, _ = (take(part, node) for part in by_node)
        self.centred = stored((g - h * mean_own) / jnp.where(spread_own > 0, spread_own, 1))
        self.share = h / jnp.where(h_own > 0, h_own, 1)
        self.ends = ((self.at != jnp.append(self.at[1:], 0)) & (self.at > 0)).astype(float)[None]
        g_here, h_here, self.mean, self.spread, self.scale_here = take_from_each(by_node, self.at)
        self.here = Sums(g_here, h_here)
        self.common_h = self._left_h(keys) if promises.uniform else None

    def best_splits(self) -> Splits:
        """Of every node. Ties go to the lowest column, then the lowest threshold."""
        best, first = first_best(*self._leaders(), self.scale_here, self.at, nodes=self.nodes, columns=len(self.values))
        positions = jnp.int32(self.rows)
        first = jnp.minimum(first, self.values.size - 2)
        column, position = lax.div(first, positions), lax.rem(first, positions)

        def value_at(cell: Array) -> Array:
            return take(self.values, (column, row_of(self.tiles.key_at(cell), self.rows)))

        above = value_at(first + 1)
        threshold = stored(splits.midway(value_at(first), above))
        missing_left = self._sends_missing_left(column, position, threshold) & ~jnp.isnan(above)
        return Splits(column, threshold, missing_left, splits.gain_over(best, self.total, self.scale, self.settings))

    def _leaders(self) -> tuple[Float[Array, "width positions"], Int[Array, "width positions"]]:
        """For each place in a tile, the best score that any tile has there, and the first column to have it."""
        shape = self.tiles.shape
        place = lax.broadcasted_iota(jnp.int32, (shape.width, self.rows), 0)
        if isinstance(self.tiles, OneTile):
            return self._scores(jnp.int32(0)), place
        tiles = len(self.values) // shape.width

        def challenge(number: Array, leaders: Array) -> Array:
            score, (lead, _) = self._scores(number), unstamped(leaders, tiles)
            return jnp.where(score > lead + splits.TIE * self.scale_here, stamped(score, number, tiles), leaders)

        nothing = jnp.broadcast_to(self.scale_here < 0, place.shape)  # plain zeros would be ready too early, as above
        score, tile = unstamped(repeat(self.tiles.used, challenge, nothing.astype(jnp.int64)), tiles)
        return score, tile * shape.width + place

    def _scores(self, number: Array) -> Float[Array, "width positions"]:
        """The `children_score` of every candidate in a tile."""
        keys, rows = self.tiles.tile(number), self.rows
        following = self.tiles.tile(number, ahead=1)
        h = self._left_h(keys) if self.common_h is None else self.common_h
        left = Sums(running_sums(self.centred, keys, None) * self.spread + h * self.mean, h)
        score = splits.children_score(left, self.here, self.settings)
        if not self.promises.complete:
            absent = self._sums_where(jnp.isnan(share(self.values, number, len(keys))).T)
            joined = splits.with_missing(left, Sums(take(absent.g, self.at).T, take(absent.h, self.at).T))
            other = splits.children_score(joined, self.here, self.settings)
            score = jnp.maximum(score, jnp.where(is_missing(following, rows), 0.0, other))
        # At a node's last position H_L has restarted at 0, so that candidate is already ruled out.
        is_candidate = rank_of(following, rows) > rank_of(keys, rows)
        if not self.promises.whole:
            is_candidate &= share(self.sample.columns, number, len(keys))[:, None]
        return jnp.where(is_candidate, score, 0.0)

    def _left_h(self, keys: Int[Array, "columns positions"]) -> Float[Array, "columns positions"]:
        return running_sums(stored(self.share), keys, self.ends) * self.here.h

    def _sums_where(self, marked: Bool[Array, "rows sets"]) -> Sums:
        """G and H of the marked rows, by node and set."""
        terms = [jnp.where(marked, part[:, None], 0.0) for part in self.sample.derivatives]
        return Sums(*sums_by_node(terms, self.node, self.nodes))

    def _sends_missing_left(self, column: Array, position: Array, threshold: Array) -> Bool[Array, " nodes"]:
        if self.common_h is not None and self.promises.complete:
            return splits.left_is_heavier(take(self.common_h[0], position), self.total.h)
        x = growth.in_own_column(self.values, take(column, self.node))
        left = Sums(*(part[:, 0] for part in self._sums_where((x < take(threshold, self.node))[:, None])))
        if self.promises.complete:
            return splits.left_is_heavier(left.h, self.total.h)
        absent = Sums(*(part[:, 0] for part in self._sums_where(jnp.isnan(x)[:, None])))
        return splits.sends_missing_left(left, absent, self.total, self.scale, self.settings)
