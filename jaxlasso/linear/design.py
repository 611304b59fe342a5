"""Masked standardisation: a lane's own means and scales, applied to the shared table."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.core.data import Rows


class Table(NamedTuple):
    """X, stored once for all lanes. Each column is shifted by a pivot, so that large offsets do not cancel."""

    columns: Float[Array, "features n"]
    pivot: Float[Array, " features"]

    def take(self, columns: Array) -> Table:
        """These columns. Position -1 gives a column of zeros, which no model uses."""
        return Table(*(v.at[columns].get(mode="fill", fill_value=0, wrap_negative_indices=False) for v in self))


class Scaling(NamedTuple):
    """How one row set standardises the table's columns: z = (x - center) · inverse_scale."""

    mean: Float[Array, " features"]  # also stands in for a missing value
    center: Float[Array, " features"]  # the mean, or 0 without an intercept
    inverse_scale: Float[Array, " features"]  # gives z a mean square of 1; 0 for a column that cannot be used
    unit: Float[Array, " features"]  # the penalised coefficient is `unit` times the coefficient of z

    def apply(self, x: Float[Array, "features rows"], missing: bool) -> Float[Array, "features rows"]:
        return (impute(x, self.mean, missing) - self.center[:, None]) * self.inverse_scale[:, None]


class Frame(NamedTuple):
    """The options that decide a lane's scaling. They are values, so changing one compiles nothing."""

    intercept: Array
    standardize: Array


def take_rows(x: Float[Array, "features n"], rows: Rows) -> Float[Array, "features rows"]:
    """x[:, position], but entry by entry: XLA would gather whole columns, and then have to transpose them."""
    return x.at[jnp.arange(len(x), dtype=jnp.int32)[:, None], rows.position].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )


def impute(x: Float[Array, "features rows"], fill: Float[Array, " features"], missing: bool) -> Array:
    return jnp.where(jnp.isnan(x), fill[:, None], x) if missing else x


def deviations(
    x: Float[Array, "features rows"], share: Float[Array, " rows"], missing: bool = False
) -> tuple[Float[Array, "features rows"], Float[Array, " features"]]:
    """Each column minus its weighted mean, and the means. `share` sums to 1, and missing values deviate by 0.

    The sum runs over differences from one of the row set's own values, so a constant column deviates by exactly 0.
    """
    if not missing:
        origin = x[:, jnp.argmax(share)]
        shift = (x - origin[:, None]) @ share
        return (x - origin[:, None]) - shift[:, None], origin + shift
    seen = ~jnp.isnan(x) & (share > 0)
    origin = jnp.where(seen.any(axis=1), jnp.where(seen, x, -jnp.inf).max(axis=1), 0)
    differences = jnp.where(seen, x - origin[:, None], 0)
    shift = (differences @ share) * reciprocal(seen @ share)
    return jnp.where(seen, differences - shift[:, None], 0), origin + shift


def scaling(mean: Array, variance: Array, pivot: Array, frame: Frame) -> Scaling:
    """A column is constant when its spread is under the rounding of its own values."""
    xp = variance.__array_namespace__()
    sd = xp.sqrt(variance)
    sd = sd * (sd > xp.finfo(sd.dtype).eps * abs(mean + pivot))
    center = mean * frame.intercept
    scale = xp.sqrt(sd**2 + (mean - center) ** 2)
    inverse_scale = reciprocal(scale * (~frame.standardize | (sd > 0)))
    return Scaling(mean, center, inverse_scale, xp.where(frame.standardize, sd, 1) * inverse_scale)


def standardised(
    x: Float[Array, "features rows"], share: Float[Array, " rows"], pivot: Array, frame: Frame, missing: bool
) -> tuple[Float[Array, "features rows"], Scaling]:
    """Standardised columns with each row times the root of its share, so that z zᵀ is their mean product."""
    centred, mean = deviations(x, share, missing)
    own = scaling(mean, centred**2 @ share, pivot, frame)
    return (centred + (mean - own.center)[:, None]) * own.inverse_scale[:, None] * jnp.sqrt(share), own


def centred_response(y: Float[Array, " rows"], share: Float[Array, " rows"], frame: Frame) -> tuple[Array, Array]:
    """y minus its centre, each row times the root of its share; and that centre."""
    centred, mean = deviations(y[None], share)
    return jnp.where(frame.intercept, centred[0], y) * jnp.sqrt(share), jnp.where(frame.intercept, mean[0], 0)


def in_data_units(coef: Array, level: Array, own: Scaling, pivot: Array) -> tuple[Array, Array]:
    """Slopes and intercept for the user's columns, from slopes of z and the prediction `level` at z = 0."""
    slopes = coef * own.inverse_scale
    return slopes, level - slopes @ (own.center + pivot)


def reciprocal(values: Array) -> Array:
    """1 / values, with 0 in place of infinity."""
    return 1 / values.__array_namespace__().where(values > 0, values, jnp.inf)
