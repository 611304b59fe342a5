"""Exact greedy growth: every threshold between two neighbouring values in a node is tried.

Each column's keys are kept grouped by node, and sorted within each node. A node then covers the same run of
positions in every column, and one running sum along the columns gives the left child of every candidate in
every node. After a level, one stable partition (all rows that went left, then all that went right) restores
the grouping. So a level costs a few passes over rows × columns, whatever its number of nodes.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.fusion import stored
from jaxlasso.trees import growth, splits
from jaxlasso.trees.growth import Sample
from jaxlasso.trees.ranks import Table, is_missing, partition, prefix_sum, rank_of, row_of, take
from jaxlasso.trees.splits import Settings, Splits, Sums


def grow(
    table: Table, sample: Sample, settings: Settings, depth: int, uniform: bool, missing: bool
) -> tuple[Splits, Int[Array, " rows"]]:
    """Grow one tree. Returns its splits and the leaf of every row of the table.

    `table.keys` has the sample's rows first, and may be cut short anywhere after them. `uniform` promises
    that they all have the same h, and `missing` is False only if none has a missing value.
    """

    def level(state: tuple) -> tuple:
        done, _, keys, node, tree = state
        found = _search(Table(table.values, keys), sample, node, settings, 2**depth, uniform, missing)
        node, right = growth.descend(table.values, node, found)
        more = (done + 1 < settings.max_depth) & jnp.any(found.gain > 0)
        keys = lax.cond(more, partition, lambda keys, _: keys, keys, right & sample.rows)
        return done + 1, more, keys, node, growth.record(tree, found)

    root = jnp.ones(len(sample.rows), jnp.int32)
    start = (jnp.int32(0), jnp.bool_(True), table.keys, root, growth.no_splits(depth))
    *_, node, tree = lax.while_loop(lambda state: state[1], level, start)
    return tree, node


def _search(
    table: Table,
    sample: Sample,
    node: Int[Array, " rows"],
    settings: Settings,
    nodes: int,
    uniform: bool,
    missing: bool,
) -> Splits:
    """The best split of every node. The candidate at a position sends it and those before it to the left."""
    values, keys = table
    rows, (columns, positions) = len(node), keys.shape
    node = jnp.where(sample.rows, node, 0)
    total, scale = growth.node_sums(sample, node, nodes)
    row = row_of(keys, rows)
    at = take(node, row[0])
    here = Sums(take(total.g, at)[None], take(total.h, at)[None])
    left = _left_sums(sample.derivatives, node, row, at, total, scale, uniform)

    following = jnp.concatenate([keys[:, 1:], keys[:, -1:]], axis=1)
    score = splits.children_score(left, here, settings)
    if missing:
        absent = _missing_sums(values, sample.derivatives, node, nodes)
        joined = splits.with_missing(left, Sums(take(absent.g, at).T, take(absent.h, at).T))
        other = jnp.where(is_missing(following, rows), 0.0, splits.children_score(joined, here, settings))
        score = jnp.maximum(score, other)
    # At a node's last position H_L has restarted at 0, so that candidate is already ruled out.
    score = jnp.where((rank_of(following, rows) > rank_of(keys, rows)) & sample.columns[:, None], score, 0.0)

    best = jnp.zeros(nodes).at[at].max(score.max(axis=0), mode="promise_in_bounds")
    tied = score >= take(best - splits.TIE * scale, at)[None]
    index = jnp.arange(columns * positions, dtype=jnp.int32).reshape(keys.shape)
    last = columns * positions - 1
    first = jnp.full(nodes, last, jnp.int32).at[at].min(jnp.where(tied, index, last).min(axis=0))
    column, position = lax.div(first, jnp.int32(positions)), lax.rem(first, jnp.int32(positions))

    def value_at(position: Array) -> Array:
        return take(values, (column, row_of(take(keys, (column, position)), rows)))

    above = value_at(jnp.minimum(position + 1, positions - 1))
    h_left = take(left.h, (0 if uniform else column, position))
    if missing:
        chosen = Sums(take(left.g, (column, position)), h_left)
        lost = Sums(*(take(part, (jnp.arange(nodes), column)) for part in absent))
        missing_left = splits.sends_missing_left(chosen, lost, total, scale, settings) & ~jnp.isnan(above)
    else:
        missing_left = splits.left_is_heavier(h_left, total.h)
    gain = splits.gain_over(best, total, scale, settings)
    return Splits(column, stored(splits.midway(value_at(position), above)), missing_left, gain)


def _left_sums(
    derivatives: Sums,
    node: Int[Array, " rows"],
    row: Int[Array, "columns positions"],
    at: Int[Array, " positions"],
    total: Sums,
    scale: Float[Array, " nodes"],
    uniform: bool,
) -> Sums:
    """G and H from the start of each position's node up to it.

    The terms are centred and scaled so that those of each node are about 1 in size and sum to 0. The running
    sum then restarts by itself at every node, and a node with large gradients leaves no rounding error in one
    with small gradients.
    """
    weight = jnp.where(total.h > 0, total.h, 1.0)
    mean, spread = total.g / weight, jnp.sqrt(scale) * jnp.sqrt(weight)
    centred = (derivatives.g - derivatives.h * take(mean, node)) / take(jnp.where(spread > 0, spread, 1), node)
    share = derivatives.h / take(weight, node)
    centred, share = stored(centred), stored(share)
    ends = (at != jnp.append(at[1:], 0)) & (at > 0)
    h = prefix_sum(take(share, row[:1] if uniform else row) - ends[None].astype(float)) * take(total.h, at)[None]
    return Sums(prefix_sum(take(centred, row)) * take(spread, at)[None] + h * take(mean, at)[None], h)


def _missing_sums(
    values: Float[Array, "columns rows"], derivatives: Sums, node: Int[Array, " rows"], nodes: int
) -> Sums:
    """G and H of the rows whose value is missing, by node and column."""
    absent = jnp.isnan(values).T
    return Sums(*(jax.ops.segment_sum(jnp.where(absent, d[:, None], 0.0), node, nodes) for d in derivatives))
