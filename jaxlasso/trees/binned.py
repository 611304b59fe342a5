"""Growth on quantile bins, for tables with many rows.

A lane cuts each column into at most 255 bins of about equal weight, from its own rows; one more bin holds the
missing values. Each level sums the derivatives by node, column and bin. It does so for the lighter child of
every split only, and finds the other child by subtraction.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxlasso.core.fusion import stored
from jaxlasso.trees import growth, splits
from jaxlasso.trees.growth import Sample
from jaxlasso.trees.ranks import Table, is_missing, prefix_sum, rank_of, row_of, take
from jaxlasso.trees.splits import Settings, Splits, Sums

BINS = 256
MISSING = BINS - 1
_CHUNK_ROWS, _MOST_CHUNKS = 192, 32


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
    values: Float[Array, "columns rows"], bins: Bins, sample: Sample, settings: Settings, depth: int, missing: bool
) -> tuple[Splits, Int[Array, " rows"]]:
    """Grow one tree. Returns its splits and the leaf of every row."""
    node, tree = jnp.ones(len(sample.rows), jnp.int32), growth.no_splits(depth)
    sums = _histogram(bins, sample.derivatives, sample.rows, node - 1, 1)
    # Subtraction leaves rounding errors of the root's size in every node, so the root's scale decides ties.
    scale, alive = sample.scale.sum(), jnp.ones(1, bool)
    for level in range(depth):
        found, left_heavier = _search(bins, sums, scale, sample, settings, missing)
        alive &= (found.gain > 0) & (level < settings.max_depth)
        found = found._replace(gain=jnp.where(alive, found.gain, 0.0))
        found = Splits(*(stored(jnp.pad(field, (2**level, 2**depth - 2 ** (level + 1)))) for field in found))
        node, tree = stored(growth.descend(values, node, found)[0]), growth.record(tree, found)
        if level + 1 < depth:
            sums = _children(bins, sample.derivatives, jnp.where(sample.rows, node, 0), sums, left_heavier)
            alive = jnp.repeat(alive, 2)
    return tree, node


def _histogram(
    bins: Bins, derivatives: Sums, used: Bool[Array, " rows"], slot: Int[Array, " rows"], slots: int
) -> Sums:
    """Running sums over the bins, by slot and column, of the `used` rows."""
    rows, columns = bins.of_row.shape
    # The used rows are listed first and taken in chunks, which stay in cache and end where those rows do.
    chunk = max(_CHUNK_ROWS, rows // _MOST_CHUNKS)
    count = prefix_sum(used[None].astype(float))[0].astype(jnp.int32)
    listed = jnp.zeros(rows + chunk, jnp.int32).at[jnp.where(used, count - 1, rows + chunk)]
    order = listed.set(jnp.arange(rows, dtype=jnp.int32), mode="drop", wrap_negative_indices=False)
    slot = stored(slot)

    def add(number: Array, sums: Array) -> Array:
        row = lax.dynamic_slice_in_dim(order, number * chunk, chunk)
        real = number * chunk + jnp.arange(chunk) < count[-1]
        g, h = (stored(jnp.where(real, take(part, row), 0.0))[:, None] for part in derivatives)
        first = (stored(take(slot, row))[:, None] * columns + jnp.arange(columns, dtype=jnp.int32)[None]) * BINS
        cell = stored(2 * (first + take(bins.of_row, row).astype(jnp.int32))).ravel()
        pairs = stored(jnp.where(np.arange(2 * columns)[None] % 2 == 0, g, h)).reshape(-1, 2)
        # One scatter of (g, h) pairs costs little more than one of either.
        window = lax.ScatterDimensionNumbers((1,), (), (0,))
        return lax.scatter_add(sums, cell[:, None], pairs, window, mode="promise_in_bounds")

    sums = lax.fori_loop(0, -(-count[-1] // chunk), add, jnp.zeros(2 * slots * columns * BINS)).reshape(-1, 2)
    return Sums(*(prefix_sum(sums[:, k].reshape(-1, BINS)).reshape(slots, columns, BINS) for k in range(2)))


def _children(
    bins: Bins, derivatives: Sums, node: Int[Array, " rows"], parents: Sums, right_lighter: Bool[Array, " nodes"]
) -> Sums:
    """The running sums of a level, given those of the level above."""
    count = len(parents.g)
    is_lighter = jnp.stack([~right_lighter, right_lighter], axis=1)
    used = take(stored(jnp.pad(is_lighter.ravel(), (2 * count, 0))), node)
    lighter = _histogram(bins, derivatives, used, jnp.maximum((node >> 1) - count, 0), count)
    both = (
        jnp.where(is_lighter[:, :, None, None], light[:, None], (parent - light)[:, None])
        for parent, light in zip(parents, lighter, strict=True)
    )
    return Sums(*(stored(sums).reshape(2 * count, -1, BINS) for sums in both))


def _search(
    bins: Bins, left: Sums, scale: Float[Array, ""], sample: Sample, settings: Settings, missing: bool
) -> tuple[Splits, Bool[Array, " nodes"]]:
    """The best split of every node of a level, and whether its left child is the heavier.

    The candidate at a bin sends it and those below it to the left.
    """
    total = Sums(*(stored(part[:, 0, -1]) for part in left))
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
    missing_left = splits.sends_missing_left(chosen, lost, total, scale, settings)
    gain = splits.gain_over(best, total, scale, settings)
    found = Splits(column, take(bins.threshold, (column, index)), missing_left, gain)
    return found, splits.left_is_heavier(chosen.h + jnp.where(missing_left, lost.h, 0.0), total.h)
