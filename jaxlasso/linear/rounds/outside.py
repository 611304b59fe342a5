"""The columns outside a working set: whether any would enter, and which will be next."""

from __future__ import annotations

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.batched import by_lane, pick, scattered
from jaxlasso.linear.certificate import ROUNDING
from jaxlasso.linear.design import reciprocal
from jaxlasso.linear.rounds.state import ALWAYS, URGENT, Lane, Lookout, Shared
from jaxlasso.linear.rounds.working_set import Seats

_ROUNDOFF = 2.0**-24  # of float32
_HORIZON = 3  # points past a failed one; further on, the fits lack too many columns to tell which come next
_TREND_POINTS = 3  # over which a gradient's trend is taken
_TRUST, _MOST_AHEAD = 0.4, 16  # a trend is carried on over this share of the points just accepted, up to so many


def residuals(
    shared: Shared, lane: Lane, watch: Lookout, seats: Seats, z: AnyArray, coef: AnyArray, *, loss: Loss, points: int
) -> AnyArray:
    """(points, predictors, n): each fit's weighted residuals, whose product with a column is its gradient."""
    train, share, coef = lane.train, lane.train.rows.weight[:, None, None], seats.own(coef[:, :points])
    residual = loss.derivatives(train.y[:, None], train.null[:, None] + seats.effect(lane, z, coef)).residual * share
    residual -= residual.sum(axis=-1, keepdims=True) * (share * shared.has_intercept)  # as if the columns were centred
    # Each of the table's rows takes the residual at its place among the lane's, and those that it lacks are zeroed.
    is_present = watch.inverse_share > 0
    place = (is_present.cumsum(axis=1) - 1).clip(0)
    return by_lane(lambda own, at: own.take(at, axis=-1), residual, place) * is_present[:, None, None]


def strongest(
    shared: Shared, lane: Lane, watch: Lookout, seats: Seats, residual: AnyArray, *, one_sided: bool, coarse: bool
) -> tuple[AnyArray, AnyArray]:
    """For each point, the greatest l1 at which a coordinate outside the working set would enter, and its error.

    The gradient's own rounding is taken off. With `coarse` the products are in float32; otherwise their error
    is no more than the solver's own, and counts as 0.
    """
    xp, (lanes, points, predictors, rows) = residual.__array_namespace__(), residual.shape
    to_l1 = scattered(xp.tile(watch.to_l1, predictors), seats.chosen, 0.0).reshape(lanes, 1, predictors, -1)
    greatest, error, unit = xp.zeros((lanes, points)), xp.zeros((lanes, points)), xp.ones((lanes, 1))
    if coarse:
        # By Cauchy-Schwarz, Σ|x · r| is at most the root mean square of x times that of r / share.
        spread = (residual**2 @ watch.inverse_share[:, None, :, None]).max(axis=(2, 3)) ** 0.5
        error = (rows + 4) * _ROUNDOFF * spread * (to_l1 * watch.size[:, None, None]).max(axis=(2, 3))
        (residual, residual_unit), (to_l1, to_l1_unit) = _in_float32(residual), _in_float32(to_l1)
        unit = residual_unit * to_l1_unit
    for tile in shared.matrix.tiles(lane.features, lanes * points * predictors * residual.dtype.itemsize):
        entry = shared.matrix.products(tile, residual.reshape(lanes, -1, rows), lane.scaling.mean[:, tile])
        entry = entry.reshape(lanes, points, predictors, -1)
        entry *= to_l1[..., tile]
        entry = (shared.pull(entry, tile) if one_sided else entry).reshape(lanes, points, -1)
        greatest = xp.maximum(greatest, xp.maximum(entry.max(axis=-1), -entry.min(axis=-1)))
    return greatest * unit - (ROUNDING * lane.null.total**0.5 * lane.null.curvature)[:, None], error


def forecast(
    shared: Shared,
    lane: Lane,
    watch: Lookout,
    residual: AnyArray,
    l1: AnyArray,
    accepted: AnyArray,
    reached: AnyArray,
    *,
    one_sided: bool,
    coarse: bool,
) -> AnyArray:
    """The next round's priorities: from the first point to be solved again, a later one, and the trend there."""
    xp, last = residual.__array_namespace__(), (reached - 1).clip(0, accepted + _HORIZON)
    points = xp.stack([accepted.clip(0, last), last, (last - _TREND_POINTS).clip(0)], axis=1)
    strength = pick(l1, points)
    scaled = pick(residual, points) / xp.where(strength > 0, strength, 1)[:, :, None, None]
    again, end, before = scaled[:, 0], scaled[:, 1], scaled[:, 2]
    beyond = end + (end - before) * (_TRUST * accepted.clip(0, _MOST_AHEAD) / _TREND_POINTS)[:, None, None]
    stacked, to_l1 = xp.concatenate([again, end, beyond], axis=1), watch.to_l1[:, None]
    if coarse:
        stacked, unit = _in_float32(stacked[:, None])
        stacked, to_l1 = stacked[:, 0], (to_l1 * unit[:, :, None]).clip(0, ALWAYS).astype(np.float32)
    entry = shared.matrix.products(slice(0, lane.features), stacked, lane.scaling.mean)
    entry *= to_l1
    entry = (shared.pull(entry) if one_sided else abs(entry)).reshape(len(residual), 3, -1)
    return entry.max(axis=1).clip(URGENT * entry[:, 0] * (entry[:, 0] > 1))


def _in_float32(values: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Each matrix on the last two axes over its largest size, which keeps it in range; and those sizes."""
    unit = abs(values).max(axis=(-2, -1))
    return (values * reciprocal(unit)[..., None, None]).astype(np.float32), unit
