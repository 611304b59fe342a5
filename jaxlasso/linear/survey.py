"""One pass over the table for a row set: its scaling, and each column's product with the response."""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Array, Float

from jaxlasso.linear import design


class Survey(NamedTuple):
    scaling: design.Scaling
    gradient: Float[Array, " features"]  # zᵀy / m: minus the slope of RSS / 2m at zero


def survey(shared: tuple[design.Table, design.Frame], lane: tuple[Array, Array], *, missing: bool) -> Survey:
    """`lane` holds a weight and a response for each of the table's rows."""
    (table, frame), (weight, y) = shared, lane
    share = weight / weight.sum()
    centred, mean = design.deviations(table.columns, share, missing)
    own = design.scaling(mean, centred**2 @ share, table.pivot, frame)
    weighted = design.centred_response(y, share, frame)[0] * share**0.5
    return Survey(own, (centred @ weighted + (mean - own.center) * weighted.sum()) * own.inverse_scale)
