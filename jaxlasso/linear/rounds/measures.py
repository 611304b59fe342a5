"""What is wanted of the fits on a working set. `coef` is (fits, seats)."""

from __future__ import annotations

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import Metric
from jaxlasso.linear.batched import by_lane
from jaxlasso.linear.rounds.state import Lane, Shared
from jaxlasso.linear.rounds.working_set import Seats


def scores(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray, *, metric: Metric) -> AnyArray:
    """On the lane's test rows. If it has those only as a shared block, the metric is the mean squared error."""
    if lane.test is None:
        assert shared.blocks is not None and lane.folds is not None
        slopes = coef * seats.scaling.inverse_scale[:, None]
        return shared.blocks.mean_square_error(lane.folds, slopes, seats.scaling.center, lane.null.level[:, 0])
    eta = seats.effect(lane, seats.columns(shared, lane, lane.test.rows), coef)
    eta += lane.test.null[:, None]
    return by_lane(metric, lane.test.y, eta[:, :, 0] if lane.predictors == 1 else eta.mT, lane.test.rows.weight)


def deviances(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray, *, loss: Loss) -> AnyArray:
    """The mean over the lane's training rows."""
    train = lane.train
    eta = train.null[:, None] + seats.effect(lane, seats.columns(shared, lane, train.rows), coef)
    return 2 * (loss.value(train.y[:, None], eta) @ train.rows.weight[:, :, None])[:, :, 0]


def in_data_units(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Each fit's slopes, by chosen coordinate, and its intercepts."""
    first, own = seats.intercepts, seats.scaling
    slopes = coef[..., first:] * own.inverse_scale[:, None]
    origin = own.center + shared.pivot[seats.chosen % lane.features]
    intercepts = lane.null.level[:, None] - slopes @ (seats.membership(lane)[:, :, first:] * origin[:, None]).mT
    return slopes, intercepts + coef[..., :first] if first else intercepts
