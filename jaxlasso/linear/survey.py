"""One pass over the table for a row set: its scaling, and each column's product with the response."""

from __future__ import annotations

from typing import NamedTuple

from jax import lax
from jaxtyping import Array, Float

from jaxlasso.linear import design

_CANCELS = 1e-4  # a variance under this share of the mean square has lost too many digits


class Survey(NamedTuple):
    scaling: design.Scaling
    gradient: Float[Array, " features"]  # zᵀy / m: minus the slope of RSS / 2m at zero


def survey(shared: tuple[design.Table, design.Frame], lane: tuple[Array, Array], *, missing: bool) -> Survey:
    """`lane` holds a weight and a response for each of the table's rows."""
    (table, frame), (weight, y) = shared, lane
    share = weight / weight.sum()
    weighted = design.centred_response(y, share, frame)[0] * share**0.5

    def by_deviations() -> tuple[Array, Array, Array]:
        centred, mean = design.deviations(table.columns, share, missing)
        return mean, centred**2 @ share, centred @ weighted + mean * weighted.sum()

    if missing:
        mean, variance, product = by_deviations()
    else:  # plain products with the table cost a fraction as much, and after the pivot they are nearly always enough
        mean, square = table.columns @ share, (table.columns**2 * share).sum(axis=1)
        quick = (mean, square - mean**2, table.columns @ weighted)
        mean, variance, product = lax.cond((quick[1] < _CANCELS * square).any(), by_deviations, lambda: quick)
    own = design.scaling(mean, variance, table.pivot, frame)
    return Survey(own, (product - own.center * weighted.sum()) * own.inverse_scale)
