"""The boosting kernel: one sequence of trees, on the rows and columns that the host has gathered for it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxlasso.core.losses.base import Loss
from jaxlasso.trees import binned, exact, growth
from jaxlasso.trees.binned import Histograms
from jaxlasso.trees.bins import Bins
from jaxlasso.trees.growth import Sample, Tree
from jaxlasso.trees.primitives import as_one_function, for_each_row, is_among_least, repeat
from jaxlasso.trees.ranks import Table
from jaxlasso.trees.splits import Settings, Splits, Sums
from jaxlasso.trees.tiles import tiled

Memory = TypeVar("Memory")
_LEAST_CURVATURE = 1e-16  # as in xgboost


class Lane(NamedTuple):
    """Some rounds of one boosting problem. Padding comes last: rows of weight 0, and constant columns."""

    table: Table | Bins
    varies: Bool[
        Array, " columns"
    ]  # a column that is constant in the lane, such as a level that it lacks, is not drawn
    weight: Float[Array, " rows"]
    target: Float[Array, "outputs rows"]
    margin: Float[Array, "outputs rows"]  # so far
    settings: Settings
    seed: UInt32[Array, ""]
    done: Int[Array, ""] | np.int32  # rounds so far
    rounds: Int[Array, ""] | np.int32  # to add


class Plan(NamedTuple):
    """What is fixed at compile time. Each flag that is off saves work, and is a promise about the lanes."""

    loss: Loss
    rows: int  # of every lane's table
    columns: int  # likewise
    tile: int  # columns that are searched at once; it divides `columns`
    depth: int  # at least every max_depth
    rounds: int  # at least every lane's
    binned: bool
    weighted: bool  # positive weights differ
    missing: bool  # a value is missing
    sampled: bool  # subsample or colsample_bytree is under 1
    in_one_piece: bool = False  # compiled as one machine function, which saves a lone lane the start of each operation

    @property
    def is_one_tile(self) -> bool:
        """As suits a batch."""
        return self.tile == self.columns


class Boosted(NamedTuple):
    """The new margin, and the new trees, which lead with axes for rounds and outputs."""

    margin: Float[Array, "outputs rows"]
    trees: Tree


def boost(shared: tuple[()], lane: Lane, *, plan: Plan) -> Boosted:
    """Add trees to `lane.margin`, one per output and round, each a Newton step on the weighted loss."""
    if isinstance(lane.table, Bins):
        grow = partial(binned.grow, lane.table, missing=plan.missing)
        return _rounds(lane, plan, grow, Histograms.of(plan.tile, lane.varies, plan.depth))
    promises = exact.Promises(plan.loss.is_quadratic and not plan.weighted, not plan.missing, not plan.sampled)
    tiles = tiled(lane.table.keys, plan.tile, lane.varies)
    rounds = partial(_rounds, lane, plan, partial(exact.grow, lane.table.values, promises=promises), tiles)
    return as_one_function(rounds) if plan.in_one_piece else rounds()


def _rounds(
    lane: Lane,
    plan: Plan,
    grow: Callable[[Memory, Sample, Settings, int], tuple[Splits, Array, Memory]],
    memory: Memory,
) -> Boosted:
    """Each tree grows in the `memory` that the last one left, since clearing it could take longer than growing."""

    def one_round(number: Array, state: tuple[Boosted, Memory]) -> tuple[Boosted, Memory]:
        (margin, trees), memory = state
        rows, columns = _draw(lane, lane.done + number) if plan.sampled else (lane.weight > 0, lane.varies)

        def one_tree(memory: Memory, unit: Sums) -> tuple[Memory, tuple[Tree, Array]]:
            g, h = (jnp.where(rows, lane.weight * part, 0.0) for part in unit)
            # The floor keeps one confidently wrong row from making every gain look like a tie.
            sample = Sample(Sums(g, h), jnp.where(rows, g * unit.g / jnp.maximum(unit.h, 1e-4), 0), rows, columns)
            found, leaf, memory = grow(memory, sample, lane.settings, plan.depth)
            return memory, growth.finish(found, leaf, sample, lane.settings)

        grown: tuple[Tree, Array]
        units = for_each_row(partial(_derivatives, plan.loss), lane.target, margin)
        memory, grown = lax.scan(one_tree, memory, units)
        new, step = grown
        margin += jnp.where(number < lane.rounds, step, 0.0)  # a batch goes on to its longest run
        return Boosted(margin, jax.tree.map(partial(_with_round, number), trees, new)), memory

    empty = Tree(growth.no_splits(plan.depth), jnp.zeros(2 ** (plan.depth + 1)))
    trees = jax.tree.map(lambda part: jnp.broadcast_to(part, (plan.rounds, len(lane.target), len(part))), empty)
    return repeat(jnp.asarray(lane.rounds), one_round, (Boosted(lane.margin, trees), memory))[0]


def _with_round(number: Array, rounds: Array, new: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rounds, new, number, 0, allow_negative_indices=False)


def _derivatives(loss: Loss, target: Float[Array, "outputs rows"], margin: Float[Array, "outputs rows"]) -> Sums:
    """The loss's derivatives at unit weight.

    Coupled outputs step at once, each on its own curvature. Doubling that, as xgboost does, damps their joint step.
    """
    residual, curvature, coupling = loss.derivatives(target, margin)
    if coupling is not None:
        curvature = 2 * (curvature - coupling**2)
    return Sums(-residual, jnp.maximum(curvature, _LEAST_CURVATURE))


def _draw(lane: Lane, number: Array) -> tuple[Bool[Array, " rows"], Bool[Array, " columns"]]:
    """A round's rows, each with chance `subsample`, and max(1, ⌊colsample_bytree · columns⌋) columns."""
    active, real = lane.weight > 0, lane.varies
    key = jax.random.fold_in(jax.random.key(lane.seed, impl="threefry2x32"), number)

    def uniform(stream: int, present: Array) -> Array:
        # Numbering only what is present makes the draws independent of absent rows and of padding.
        own = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(key, stream), jnp.cumsum(present))
        return jnp.where(present, jax.random.key_data(own)[:, 0] / 2.0**32, 1.0)

    rows = active & (uniform(0, active) < lane.settings.subsample)
    lots = uniform(1, real)
    count = jnp.maximum(jnp.floor(lane.settings.colsample_bytree * real.sum() + 1e-9).astype(jnp.int32), 1)
    return rows, real & is_among_least(lots, count)
