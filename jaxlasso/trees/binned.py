"""Growth on quantile bins, for tables with many rows.

A lane cuts each column into at most 255 bins of about equal weight, from its own rows; one more bin holds the
missing values. Each level sums the derivatives by node, column and bin. It does so for the smaller child of
every split only, and finds the other child by subtraction.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxlasso.trees import growth, splits
from jaxlasso.trees.growth import Sample
from jaxlasso.trees.ranks import Table, is_missing, prefix_sum, rank_of, row_of, stored, take
from jaxlasso.trees.splits import Settings, Splits, Sums

BINS = 256
MISSING = BINS - 1


class Bins(NamedTuple):
    """Every row's bin, and the threshold just above each bin: NaN where no split can follow it."""

    of_row: UInt8[Array, "rows columns"]
    threshold: Float[Array, "columns bins"]


def cut(table: Table, weight: Float[Array, " rows"]) -> Bins:
    """Bin each column by weighted quantiles. `table.keys` has the rows of positive weight first."""
    values, keys = table
    rows = len(weight)
    row, rank = row_of(keys, rows), rank_of(keys, rows)
    column = lax.broadcasted_iota(jnp.int32, keys.shape, 0)
    present = (take(weight, row) > 0) & ~is_missing(keys, rows)
    mass = jnp.where(present, take(weight, row), 0.0)
    first = jnp.pad(rank[:, 1:] != rank[:, :-1], ((0, 0), (1, 0)), constant_values=True) & present
    last = jnp.roll(first | ~present, -1, axis=1)
    upto = prefix_sum(mass)
    # Equal values share the bin of their middle, so a rare value beside a common one keeps a bin of its own.
    below = lax.cummax(jnp.where(first, upto - mass, 0.0), axis=1)
    through = lax.cummin(jnp.where(last, upto, jnp.inf), axis=1, reverse=True)
    quantile = jnp.minimum(jnp.floor(MISSING * (below + through) / (2 * upto[:, -1:])), MISSING - 1)
    distinct = prefix_sum(first.astype(float))
    index = jnp.where(present, jnp.where(distinct[:, -1:] <= MISSING, distinct - 1, quantile), MISSING)
    index = index.astype(jnp.int32)

    x = jnp.where(present, take(values, (column, row)), jnp.nan)
    following = jnp.pad(x[:, 1:], ((0, 0), (0, 1)), constant_values=jnp.nan)
    ends = present & (index != jnp.pad(index[:, 1:], ((0, 0), (0, 1)), constant_values=MISSING))
    threshold = jnp.full((len(keys), BINS), jnp.nan).at[column, jnp.where(ends, index, BINS)]
    by_row = jnp.full((rows, len(keys)), MISSING, jnp.uint8).at[row, column].set(index.astype(jnp.uint8))
    return Bins(by_row, threshold.set(splits.midway(x, following), mode="drop"))


def grow(
    values: Float[Array, "columns rows"],
    bins: Bins,
    sample: Sample,
    settings: Settings,
    depth: int,
    rows: int,
    missing: bool,
) -> tuple[Splits, Int[Array, " rows"]]:
    """Grow one tree on a sample of at most `rows` rows. Returns its splits and the leaf of every row."""
    node, tree = jnp.ones(len(sample.rows), jnp.int32), growth.no_splits(depth)
    sums = _histogram(bins, sample.derivatives, sample.rows, node - 1, 1, rows)
    for level in range(depth):
        start = 2**level
        member = jnp.where(sample.rows, node, 0)
        if level > 0:
            sums = _children(bins, sample.derivatives, member, sums, rows // 2)
        (g, h), scale = growth.node_sums(sample, member, 2 * start)
        found = _search(bins, sums, Sums(g[start:], h[start:]), scale[start:], sample, settings, missing)
        found = found._replace(gain=jnp.where(level < settings.max_depth, found.gain, 0.0))
        found = Splits(*(stored(jnp.pad(field, (start, 2**depth - 2 * start))) for field in found))
        node, tree = stored(growth.descend(values, node, found)[0]), growth.record(tree, found)
    return tree, node


def _histogram(
    bins: Bins,
    derivatives: Sums,
    used: Bool[Array, " rows"],
    slot: Int[Array, " rows"],
    slots: int,
    rows: int,
) -> Sums:
    """Running sums over the bins, by slot and column, of the `used` rows: at most `rows` of them."""
    columns = bins.of_row.shape[1]
    place = jnp.where(used, prefix_sum(used[None].astype(float))[0].astype(jnp.int32) - 1, rows)
    row = jnp.zeros(rows, jnp.int32).at[place].set(jnp.arange(len(used), dtype=jnp.int32), mode="drop")
    terms = jnp.where(
        (jnp.arange(rows) < used.sum())[:, None], take(jnp.stack(derivatives, axis=1), row), 0.0
    )
    offset = (stored(take(slot, row))[:, None] * columns + jnp.arange(columns, dtype=jnp.int32)[None]) * BINS
    cell = stored(offset + take(bins.of_row, row).astype(jnp.int32))
    terms = stored(jnp.broadcast_to(stored(terms)[:, None], (rows, columns, 2)))
    cells = jnp.zeros((slots * columns * BINS, 2)).at[cell.ravel()]
    sums = cells.add(terms.reshape(-1, 2), mode="promise_in_bounds", wrap_negative_indices=False)
    return Sums(*(prefix_sum(sums[:, k].reshape(-1, BINS)).reshape(slots, columns, BINS) for k in range(2)))


def _children(bins: Bins, derivatives: Sums, node: Int[Array, " rows"], parents: Sums, rows: int) -> Sums:
    """The running sums of a level, given those of the level above."""
    count = len(parents.g)
    size = jax.ops.segment_sum(jnp.ones_like(node), node, 4 * count)[2 * count :].reshape(count, 2)
    right_smaller = size[:, 1] < size[:, 0]
    parent = jnp.maximum((node >> 1) - count, 0)
    used = (node >= 2 * count) & ((node & 1 == 1) == take(right_smaller, parent))
    smaller = _histogram(bins, derivatives, used, parent, count, max(rows, 1))
    is_smaller = jnp.stack([~right_smaller, right_smaller], axis=1)[:, :, None, None]
    both = (
        jnp.where(is_smaller, s[:, None], (p - s)[:, None]) for p, s in zip(parents, smaller, strict=True)
    )
    return Sums(*(stored(sums).reshape(2 * count, -1, BINS) for sums in both))


def _search(
    bins: Bins,
    left: Sums,
    total: Sums,
    scale: Float[Array, " nodes"],
    sample: Sample,
    settings: Settings,
    missing: bool,
) -> Splits:
    """The best split of every node of a level. The candidate at a bin sends it and those below it left."""
    here = Sums(*(part[:, None, None] for part in total))
    score = splits.children_score(left, here, settings)
    absent = Sums(*(part[:, :, MISSING:] - part[:, :, MISSING - 1 : MISSING] for part in left))
    if missing:
        score = jnp.maximum(score, splits.children_score(splits.with_missing(left, absent), here, settings))
    score = jnp.where((~jnp.isnan(bins.threshold) & sample.columns[:, None])[None], score, 0.0)

    by_column = score.max(axis=2)
    best = by_column.max(axis=1)
    enough = (best - splits.TIE * scale)[:, None]
    node = jnp.arange(len(best))
    column = jnp.argmax(by_column >= enough, axis=1).astype(jnp.int32)
    index = jnp.argmax(take(score, (node, column)) >= enough, axis=1)
    chosen = Sums(*(take(part, (node, column, index)) for part in left))
    lost = Sums(*(take(part, (node, column, 0)) for part in absent))
    return Splits(
        column,
        take(bins.threshold, (column, index)),
        splits.sends_missing_left(chosen, lost, total, scale, settings),
        splits.gain_over(best, total, scale, settings),
    )
