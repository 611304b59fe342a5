"""The model with an intercept alone: where every path starts, and the scale of its gap."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlasso.linear import design
from jaxlasso.linear.glm.families import FAMILIES, targets
from jaxlasso.linear.survey import survey

_MOST_STEPS = 200
_LEAST_DEVIANCE = 1e-6  # in units of the curvature; a constant count has none
_ROUNDING = 1e-14


class Null(NamedTuple):
    scaling: design.Scaling
    level: Float[Array, " classes"]  # the intercept
    curvature: Array  # the variance of a response at its mean. Dividing by it frees the loss of y's scale
    total: Array  # the mean deviance, over the curvature


def fit_null(
    shared: tuple[design.Table, design.Frame],
    lane: tuple[Float[Array, " n"], Float[Array, " n"], Float[Array, "classes n"]],
    *,
    family: str,
    missing: bool,
) -> tuple[Null, Float[Array, "classes features"]]:
    """From a weight, response and offset for each row. Also returns minus the loss's slope in each column."""
    (_, frame), (weight, response, offset) = shared, lane
    law, share = FAMILIES[family], weight / weight.sum()
    y = targets(family, len(offset), response, share)
    offset = jnp.where(weight > 0, offset, offset[:, weight.argmax(), None])
    observed = y @ share

    def match_means(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """One step is exact, except for classes with an offset."""
        level, _, steps = state
        change = law.link(observed) - law.link(law.mean(offset + level[:, None]) @ share)
        return level + change, jnp.abs(change).max(), steps + 1

    level = lax.while_loop(
        lambda state: frame.intercept & (state[1] > 1e-13) & (state[2] < _MOST_STEPS),
        match_means,
        (
            jnp.where(frame.intercept, -(offset.max(axis=1) if family == "poisson" else offset @ share), 0),
            jnp.array(jnp.inf, share.dtype),
            jnp.int32(0),
        ),
    )[0]
    eta = offset + level[:, None]
    curvature = law.variance(observed).mean()
    total = jnp.maximum(2 * law.loss(y, eta) @ share / curvature, _LEAST_DEVIANCE)
    found = jax.vmap(lambda residual: survey(shared, (weight, residual), missing=missing))(y - law.mean(eta))
    gradient = jnp.where(jnp.abs(found.gradient) > _ROUNDING * observed.max(), found.gradient, 0)
    return Null(jax.tree.map(lambda each: each[0], found.scaling), level, curvature, total), gradient
