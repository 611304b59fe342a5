"""The model with an intercept alone: where every path starts, and the scale of its gap."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.core.losses.base import Loss
from jaxlasso.linear import design
from jaxlasso.linear.glm.families import FAMILIES
from jaxlasso.linear.survey import survey

_LEAST_DEVIANCE = 1e-6  # in units of the curvature; a constant count has none
_ROUNDING = 1e-14


class Null(NamedTuple):
    scaling: design.Scaling
    level: Float[Array, " classes"]  # the intercept
    curvature: Array  # the variance of a response at its mean. Dividing by it frees the loss of y's scale
    total: Array  # the mean deviance, over the curvature


def fit_null(
    shared: tuple[design.Table, design.Frame],
    lane: tuple[Float[Array, " n"], Float[Array, " n"], Float[Array, "classes n"], Float[Array, " classes"]],
    *,
    family: Loss,
    missing: bool,
) -> tuple[Null, Float[Array, "classes features"]]:
    """From each row's weight, response and offset, and the intercept. Also returns minus the slope in each column."""
    weight, response, offset, level = lane
    law, share = FAMILIES[family.name], weight / weight.sum()
    y = family.targets(response, share)
    offset = jnp.where(weight > 0, offset, offset[:, weight.argmax(), None])
    observed = y @ share
    eta = offset + level[:, None]
    curvature = law.variance(observed).mean()
    total = jnp.maximum(2 * law.loss(y, eta) @ share / curvature, _LEAST_DEVIANCE)
    found = jax.vmap(lambda residual: survey(shared, (weight, residual), missing=missing))(y - law.mean(eta))
    gradient = jnp.where(jnp.abs(found.gradient) > _ROUNDING * observed.max(), found.gradient, 0)
    return Null(jax.tree.map(lambda each: each[0], found.scaling), level, curvature, total), gradient
