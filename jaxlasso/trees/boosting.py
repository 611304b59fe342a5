"""The boosting kernel: one sequence of trees, on one row set and one subset of columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxlasso.core.losses.base import Loss
from jaxlasso.trees import binned, exact, growth
from jaxlasso.trees.growth import Sample, Tree
from jaxlasso.trees.ranks import Table, partition, rank_of, take
from jaxlasso.trees.splits import Settings, Sums

_LEAST_CURVATURE = 1e-16  # as in xgboost


class Lane(NamedTuple):
    """One boosting problem. `columns` is padded with −1, and `stages` are ascending numbers of trees."""

    weight: Float[Array, " rows"]
    target: Float[Array, "outputs rows"]
    start: Float[Array, "outputs rows"]
    columns: Int[Array, " columns"]
    stages: Int[Array, " stages"]
    settings: Settings
    seed: UInt32[Array, ""]


class Plan(NamedTuple):
    """What is fixed at compile time. Each flag that is off saves work, and is a promise about the lanes."""

    loss: Loss
    depth: int  # at least every max_depth
    rows: int  # at least the number of rows of positive weight, and at most the table's
    trees: int  # room for trees in the result: at least the last stage, or 0 to return none
    binned: bool
    weighted: bool  # positive weights differ
    missing: bool  # a row of positive weight has a missing value
    sampled: bool  # subsample or colsample_bytree is under 1


class Boosted(NamedTuple):
    """The margin of every row of the table at each stage, and the trees. They index the lane's `columns`."""

    margin: Float[Array, "stages outputs rows"]
    trees: Tree | None


def boost(table: Table, lane: Lane, *, plan: Plan) -> Boosted:
    """Add trees to `lane.start`, one per output and round, each a Newton step on the weighted loss."""
    active = lane.weight > 0
    values, keys = (take(part, jnp.maximum(lane.columns, 0)) for part in table)
    table = Table(values, partition(keys, ~active)[:, : plan.rows])
    bins = binned.cut(table, lane.weight) if plan.binned else None
    outputs, settings = len(lane.target), lane.settings
    # A column that is constant in the lane, such as a level that it lacks, is not one of its columns.
    lowest, highest = (rank_of(table.keys[:, at], len(active)) for at in (0, active.sum() - 1))
    varies = (lane.columns >= 0) & (lowest < highest)

    def one_round(number: Array, state: tuple[Array, Tree | None]) -> tuple[Array, Tree | None]:
        added, trees = state
        rows, columns, ordered = active, varies, table
        if plan.sampled:
            rows, columns = _draw(lane, varies, number)
            ordered = Table(values, partition(table.keys, ~rows))

        def one_tree(unit: Sums) -> tuple[Tree, Array]:
            g, h = (jnp.where(rows, lane.weight * part, 0.0) for part in unit)
            # The floor keeps one confidently wrong row from making every gain look like a tie.
            sample = Sample(Sums(g, h), jnp.where(rows, g * unit.g / jnp.maximum(unit.h, 1e-4), 0), rows, columns)
            if bins is None:
                uniform = plan.loss.is_quadratic and not plan.weighted
                grown = exact.grow(ordered, sample, settings, plan.depth, uniform, plan.missing)
            else:
                grown = binned.grow(values, bins, sample, settings, plan.depth, plan.missing)
            return growth.finish(*grown, sample, settings)

        new, step = lax.map(one_tree, _derivatives(plan.loss, lane.target, lane.start + added))
        if trees is not None:
            trees = jax.tree.map(lambda kept, tree: kept.at[number].set(tree), trees, new)
        return added + step, trees

    def one_stage(state: tuple, bounds: tuple[Array, Array]) -> tuple[tuple, Array]:
        state = lax.fori_loop(*bounds, one_round, state)
        return state, lane.start + state[0]

    trees = None
    if plan.trees:
        empty = Tree(growth.no_splits(plan.depth), jnp.zeros(2 ** (plan.depth + 1)))
        trees = jax.tree.map(lambda part: jnp.broadcast_to(part, (plan.trees, outputs, len(part))), empty)
    bounds = (jnp.pad(lane.stages[:-1], (1, 0)), lane.stages)
    (_, trees), margin = lax.scan(one_stage, (jnp.zeros_like(lane.start), trees), bounds)
    return Boosted(margin, trees)


def _derivatives(loss: Loss, target: Float[Array, "outputs rows"], margin: Float[Array, "outputs rows"]) -> Sums:
    """The loss's derivatives at unit weight.

    Coupled outputs step at once, each on its own curvature. Doubling that, as xgboost does, damps their joint step.
    """
    residual, curvature, coupling = loss.derivatives(target, margin)
    if coupling is not None:
        curvature = 2 * (curvature - coupling**2)
    return Sums(-residual, jnp.maximum(curvature, _LEAST_CURVATURE))


def _draw(
    lane: Lane, real: Bool[Array, " columns"], number: Array
) -> tuple[Bool[Array, " rows"], Bool[Array, " columns"]]:
    """A round's rows, each with chance `subsample`, and max(1, ⌊colsample_bytree · columns⌋) columns."""
    active = lane.weight > 0
    key = jax.random.fold_in(jax.random.key(lane.seed, impl="threefry2x32"), number)

    def uniform(stream: int, present: Array) -> Array:
        # Numbering only what is present makes the draws independent of absent rows and of padding.
        own = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(key, stream), jnp.cumsum(present))
        return jnp.where(present, jax.random.key_data(own)[:, 0] / 2.0**32, 1.0)

    rows = active & (uniform(0, active) < lane.settings.subsample)
    lots = uniform(1, real)
    count = jnp.maximum(jnp.floor(lane.settings.colsample_bytree * real.sum() + 1e-9).astype(jnp.int32), 1)
    return rows, real & (lots <= jnp.sort(lots)[count - 1])
