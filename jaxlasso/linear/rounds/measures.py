"""What is wanted of the fits on a working set."""

from __future__ import annotations

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import Metric
from jaxlasso.linear.penalties.base import Refit
from jaxlasso.linear.rounds.state import Lane, Shared
from jaxlasso.linear.rounds.working_set import Seats


def measured(
    shared: Shared,
    lane: Lane,
    seats: Seats,
    fits: tuple[AnyArray, AnyArray],
    gain: float,
    *,
    stops: range,
    refit: Refit,
    loss: Loss,
    metric: Metric | None,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """From a round's first and last fits at these stops: each model's coefficients and measure, and each stop's size.

    Models are in order of stop, then variant. The measure is the metric or, with none, the deviance.
    """
    first, last = (seats.own(coef[:, stops.start : stops.stop]) for coef in fits)
    coef = (refit.combine(first, last) * gain).reshape(len(first), -1, first.shape[2])
    measure = (
        _deviances(shared, lane, seats, coef, loss) if metric is None else _scores(shared, lane, seats, coef, metric)
    )
    return coef, measure, _size(lane, seats, first if refit.keeps_support else last)


def _size(lane: Lane, seats: Seats, coef: AnyArray) -> AnyArray:
    """The non-zero slopes. One class's coefficient of an unpenalised column is arbitrary, so all of those count."""
    counts = coef != 0
    if lane.predictors > 1:
        l1_factor, _, lower, upper = seats.terms
        counts |= ((l1_factor == 0) & (lower < 0) & (upper > 0))[:, None]
    return counts[:, :, seats.intercepts :].sum(axis=2)


def _scores(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray, metric: Metric) -> AnyArray:
    """On the lane's test rows. If it has those only as a shared block, the metric is the mean squared error."""
    if lane.test is None:
        assert shared.blocks is not None and lane.folds is not None
        slopes = coef * seats.scaling.inverse_scale[:, None]
        return shared.blocks.mean_square_error(lane.folds, slopes, seats.scaling.center, lane.null.level[:, 0])
    eta = seats.effect(lane, seats.columns(shared, lane, lane.test.rows), coef)
    eta += lane.test.null[:, None]
    return metric(
        lane.test.y[:, None], eta[:, :, 0] if lane.predictors == 1 else eta.mT, lane.test.rows.weight[:, None]
    )


def _deviances(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray, loss: Loss) -> AnyArray:
    """The mean over the lane's training rows."""
    train = lane.train
    eta = train.null[:, None] + seats.effect(lane, seats.columns(shared, lane, train.rows), coef)
    return 2 * (loss.value(train.y[:, None], eta) @ train.rows.weight[:, :, None])[:, :, 0]


def in_data_units(shared: Shared, lane: Lane, seats: Seats, coef: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Each model's slopes, by chosen coordinate, and its intercepts."""
    first, own = seats.intercepts, seats.scaling
    slopes = coef[..., first:] * own.inverse_scale[:, None]
    origin = own.center + shared.matrix.pivots(seats.chosen % lane.features)
    intercepts = lane.null.level[:, None] - slopes @ (seats.membership(lane)[:, :, first:] * origin[:, None]).mT
    return slopes, intercepts + coef[..., :first] if first else intercepts
