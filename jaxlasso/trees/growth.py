"""A tree as a heap in arrays: adding a level, pruning and setting the leaves.

The root is node 1 and the children of node k are 2k and 2k + 1. Node 0 collects the rows that take no part.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxlasso.core.lockstep import most_of_lanes
from jaxlasso.trees.by_node import sum_by_node
from jaxlasso.trees.primitives import prefix_count, scatter, stored, take
from jaxlasso.trees.splits import Settings, Splits, Sums


class Sample(NamedTuple):
    """What one tree learns from. Derivatives and `scale` (g²/h) are 0 outside `rows`."""

    derivatives: Sums
    scale: Float[Array, " rows"]
    rows: Bool[Array, " rows"]
    columns: Bool[Array, " columns"]


class Tree(NamedTuple):
    """The splits of a tree, and what each leaf adds to the prediction."""

    splits: Splits
    value: Float[Array, "*nodes"]


def no_splits(depth: int) -> Splits:
    """A lone root, with room to grow to `depth`."""
    size = 2**depth
    return Splits(jnp.zeros(size, jnp.int32), jnp.zeros(size), jnp.zeros(size, bool), jnp.zeros(size))


def goes_right(x: Any, threshold: Any, missing_left: Any) -> Any:
    """The side that values take at a split, for NumPy and JAX arrays alike."""
    return (x >= threshold) | ((x != x) & ~missing_left)


def node_sums(sample: Sample, node: Int[Array, " rows"], nodes: int) -> tuple[Sums, Float[Array, " nodes"]]:
    """G, H and Σ g²/h of every node."""
    terms = jnp.stack([*sample.derivatives, sample.scale], axis=1)
    g, h, scale = sum_by_node(terms, node, nodes=nodes).T
    return Sums(g, h), scale


def in_own_column(table: Shaped[Array, "columns rows"], column: Int[Array, " rows"]) -> Shaped[Array, " rows"]:
    """Each row's entry in the column that is given for it."""
    return take(table.ravel(), column * len(column) + jnp.arange(len(column), dtype=jnp.int32))


def descend(
    values_in: Callable[[Array], Array], node: Int[Array, " rows"], splits: Splits, own: Int[Array, " rows"]
) -> tuple[Int[Array, " rows"], Bool[Array, " rows"]]:
    """Move every row down one level. Returns its new node, and whether it went right.

    `values_in` takes a column for each row, and gives the row's value there. `own` is each row's entry of `splits`.
    """
    column, threshold, missing_left, gain = (take(field, own) for field in splits)
    right = (gain > 0) & goes_right(values_in(column), threshold, missing_left)
    return jnp.where(gain > 0, 2 * node + right.astype(jnp.int32), node), right


def record(splits: Splits, found: Splits) -> Splits:
    """The tree with the splits that a level found."""
    return Splits(*(jnp.where(found.gain > 0, new, old) for new, old in zip(found, splits, strict=True)))


def record_by_leaf(
    splits: Splits, found: Splits, leaf: Int[Array, " rows"], node: Int[Array, " rows"], right: Bool[Array, " rows"]
) -> tuple[Splits, Int[Array, " rows"]]:
    """`record` for splits that are listed by `leaf`, and each row's new leaf. A left child keeps the old number."""
    is_split = stored(found.gain > 0)
    place = stored(scatter(jnp.zeros(len(is_split), jnp.int32), leaf, node, "max"))
    # Each place is empty until its split is found, and an unsplit leaf adds nothing to it.
    new = (stored(jnp.where(is_split, field, jnp.zeros_like(field))) for field in found)
    splits = Splits._make(
        scatter(old, place, field, "max" if old.dtype == bool else "add")
        for old, field in zip(splits, new, strict=True)
    )
    fresh = stored(leaf.max() + prefix_count(is_split.astype(jnp.int32)[None])[0])
    return splits, jnp.where(right, take(fresh, leaf), leaf)


def prune(splits: Splits, node: Int[Array, " rows"], gamma: Array) -> tuple[Splits, Int[Array, " rows"]]:
    """Undo, from the leaves up, the splits that gain less than `gamma` and lead to none that gains more."""
    size = len(splits.gain)
    levels = most_of_lanes(jnp.where(gamma > 0, size.bit_length() - 1, 0))

    def lift(_: Array, best: Array) -> Array:
        children = jnp.pad(best.reshape(-1, 2).max(axis=1), (0, size // 2))
        return jnp.maximum(splits.gain, children)

    best = lax.fori_loop(0, levels - 1, lift, splits.gain)
    kept = (splits.gain > 0) & (best >= gamma)

    def climb(_: Array, node: Array) -> Array:
        return jnp.where((node > 1) & ~take(kept, node >> 1), node >> 1, node)

    splits = Splits(*(jnp.where(kept, field, jnp.zeros_like(field)) for field in splits))
    return splits, lax.fori_loop(0, levels, climb, node)


def finish(
    splits: Splits, node: Int[Array, " rows"], sample: Sample, settings: Settings
) -> tuple[Tree, Float[Array, " rows"]]:
    """Prune, and give each leaf −learning_rate · G / (H + reg_lambda). Also returns each row's leaf value."""
    splits, node = prune(splits, node, settings.gamma)
    (g, h), _ = node_sums(sample, node, 2 * len(splits.gain))
    # Only a root can be lighter than `min_child_weight`; as in xgboost, it then adds nothing.
    heavy = (h > 0) & ((jnp.arange(len(h)) > 1) | (h >= settings.min_child_weight))
    value = jnp.where(heavy, -settings.learning_rate * g / (h + settings.reg_lambda), 0.0)
    return Tree(splits, value), take(value, node)
