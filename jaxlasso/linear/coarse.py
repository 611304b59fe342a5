"""The table in float32, for showing that a column stays out: half the traffic, and twice the arithmetic.

Each product comes with a bound on its error. A column that the bound cannot clear joins the working set, where all is
float64, so the certificate is as strict as without it.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.core.data import Rows
from jaxlasso.linear import design
from jaxlasso.linear.indexing import inner

_ROUNDOFF = 2.0**-24
_UNDERFLOW = 1e-25  # of a column's largest value; covers entries and products too small for float32


class Coarse(NamedTuple):
    columns: Float[Array, "features n"]  # divided by `size`, so that they lie within ±1
    size: Float[Array, " features"]

    def imputed(self, fill: Float[Array, " features"], missing: bool) -> Coarse:
        return self._replace(columns=design.impute(self.columns, (fill / self.size).astype(jnp.float32), missing))

    def products(
        self, train: Rows, share: Array, residual: Float[Array, "fits rows"], own: design.Scaling
    ) -> tuple[Float[Array, "fits features"], Float[Array, " features"]]:
        """Σ x · √share · residual for each column, and its greatest error per unit of the residual's norm."""
        weighted = residual * jnp.sqrt(share)
        largest = jnp.abs(weighted).max(axis=1, keepdims=True)
        scaled = (weighted * design.reciprocal(largest)).astype(jnp.float32)
        spread = jnp.zeros((self.columns.shape[1], len(residual)), jnp.float32).at[train.position].add(scaled.T)
        spread_of_x = jnp.hypot(design.reciprocal(own.inverse_scale), own.mean) + _UNDERFLOW * self.size
        return inner(spread.T, self.columns) * largest * self.size, (len(share) + 4) * _ROUNDOFF * spread_of_x
