"""The penalty's half of a splitting step. Arrays are (points, predictors, columns)."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

_FLATTEST = 1e-4  # a floor on the slope in `balanced`, so that float32's rounding moves nothing far


class Shrinkage(NamedTuple):
    """The proximal map of an elastic net within bounds."""

    threshold: Array
    factor: Array
    lower: Array
    upper: Array

    def __call__(self, state: Array) -> Array:
        shrunk = (state - jnp.clip(state, -self.threshold, self.threshold)) * self.factor
        return jnp.clip(shrunk, self.lower, self.upper)

    def near(self, state: Array) -> Near:
        below, above = -self.threshold - state, self.threshold - state
        knots = below + self.lower / self.factor, below, above, above + self.upper / self.factor
        pull = (state - self(state)).sum(axis=1, keepdims=True)
        return Near(*(values.astype(jnp.float32) for values in (*knots, self.factor, pull)))


class Near(NamedTuple):
    """The same map from a move of the state to the move of its result, which float32 holds to its own precision.

    The result follows the state from `lowest` to `below`, and from `above` to `highest`.
    """

    lowest: Array
    below: Array
    above: Array
    highest: Array
    factor: Array
    pull: Array  # what the map takes off the state before the move, summed over each column's predictors

    def __call__(self, move: Array) -> Array:
        def along(first: Array, last: Array) -> Array:
            return jnp.clip(move, first, last) - jnp.clip(0, first, last)

        return (along(self.lowest, self.below) + along(self.above, self.highest)) * self.factor

    def balanced(self, move: Array) -> Array:
        """`move`, shifted alike in all of a column's predictors towards where the penalty's pulls on them cancel.

        The softmax is flat along that shift, so only the penalty decides it, and splitting alone would creep there at
        the speed of the threshold. This is a Newton step that stops just past the next knot.
        """
        pull = self.pull + (move - self(move)).sum(axis=1, keepdims=True)
        is_held = (move <= self.lowest) | ((move >= self.below) & (move <= self.above)) | (move >= self.highest)
        slope = jnp.where(is_held, 1, 1 - self.factor).sum(axis=1, keepdims=True)
        distances = [(move - knot) * jnp.sign(pull) for knot in (self.lowest, self.below, self.above, self.highest)]
        nearest = reduce(jnp.minimum, [jnp.where(distance > 0, distance, jnp.inf) for distance in distances])
        room = nearest.min(axis=1, keepdims=True) + abs(pull) / move.shape[1]
        return move - jnp.clip(pull / jnp.maximum(slope, _FLATTEST), -room, room)
