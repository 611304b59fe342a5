"""What a split is worth, by the second-order gain of Chen and Guestrin (2016).

With G and H the sums of the loss's first and second derivatives over a node's rows,

    gain = G_L² / (H_L + reg_lambda) + G_R² / (H_R + reg_lambda) − G² / (H + reg_lambda).
"""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Values = TypeVar("Values", Array, np.ndarray)

# In a small node many columns give the same partition, and rounding must not pick among them. Gains closer
# than this share of the node's Σ g²/h are tied, and go to the lowest column, then the lowest threshold.
TIE = 1e-10
# Sums of h are differences of running sums, so they are known to about this share of the node's H.
ROUNDING = 1e-12


class Settings(NamedTuple):
    """The hyperparameters of a lane, under xgboost's names and on its scales. All are traced."""

    learning_rate: Float[Array, ""]
    max_depth: Int[Array, ""]
    reg_lambda: Float[Array, ""]
    gamma: Float[Array, ""]
    min_child_weight: Float[Array, ""]
    subsample: Float[Array, ""]
    colsample_bytree: Float[Array, ""]


class Sums(NamedTuple):
    """Weighted first and second derivatives of the loss, of one row or summed over several."""

    g: Array
    h: Array


class Splits(NamedTuple):
    """One split per node. Values under `threshold` go left. A leaf has gain 0 and column 0."""

    column: Int[Array, "*nodes"]
    threshold: Float[Array, "*nodes"]
    missing_left: Bool[Array, "*nodes"]
    gain: Float[Array, "*nodes"]


def children_score(left: Sums, node: Sums, settings: Settings) -> Array:
    """The first two terms of the gain, or 0 where a child is lighter than `min_child_weight`."""
    g_right, h_right = node.g - left.g, node.h - left.h
    slack = ROUNDING * node.h
    allowed = jnp.minimum(left.h, h_right) > jnp.maximum(settings.min_child_weight - slack, slack)
    under_left, under_right = left.h + settings.reg_lambda, h_right + settings.reg_lambda
    score = (left.g**2 * under_right + g_right**2 * under_left) / (under_left * under_right)
    return jnp.where(allowed, score, 0.0)


def with_missing(left: Sums, missing: Sums) -> Sums:
    """The left child once the rows with a missing value have joined it."""
    return Sums(left.g + missing.g, left.h + missing.h)


def gain_over(score: Array, node: Sums, scale: Array, settings: Settings) -> Array:
    """The gain of a split with this `children_score`, or 0 if it is tied with not splitting."""
    gain = score - node.g**2 / (node.h + settings.reg_lambda)
    return jnp.where((node.h > 0) & (gain > TIE * scale), gain, 0.0)


def left_is_heavier(h_left: Array, h: Array) -> Array:
    """Whether the left child has at least half of the node's H."""
    return h_left > (0.5 - ROUNDING) * h


def sends_missing_left(left: Sums, missing: Sums, node: Sums, scale: Array, settings: Settings) -> Array:
    """The side with the greater gain. A node that saw no missing value sends them to its heavier child."""
    better = children_score(with_missing(left, missing), node, settings) - children_score(left, node, settings)
    seen = missing.h > ROUNDING * node.h
    return jnp.where(seen, better > TIE * scale, left_is_heavier(left.h, node.h))


def midway(below: Values, above: Values) -> Values:
    """A threshold t with below < t <= above, or infinity if nothing but missing values lies above."""
    xp, middle = below.__array_namespace__(), below / 2 + above / 2
    threshold: Values = xp.where(xp.isnan(above), xp.inf, xp.where(middle > below, middle, above))
    return threshold
