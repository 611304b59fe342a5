"""What `penalty` and `gamma` make of the elastic net's |b| term, under any loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.engine.paths.survey import survey
from jaxlasso.linear import pilot
from jaxlasso.linear.design import reciprocal
from jaxlasso.linear.penalties.base import Penalty, Refit
from jaxlasso.linear.penalties.reweighted import Mcp, Scad
from jaxlasso.models import ranges
from jaxlasso.models.pilot import at_least_bic
from jaxlasso.selection.criteria import check_sample_size

if TYPE_CHECKING:
    from jaxlasso.models.elastic_net import PenaltyPath


class Concave(NamedTuple):
    make: Callable[[float], Refit]
    gamma: float  # the default, as its authors advise
    allowed: ranges.Range


CONCAVE = {
    "scad": Concave(Scad, 3.7, ranges.number("a number above 2", lambda value: value > 2)),
    "mcp": Concave(Mcp, 3.0, ranges.number("a number above 1", lambda value: value > 1)),
}
RANGES = {"penalty": ranges.one_of("lasso", *CONCAVE, "adaptive"), "gamma": ranges.NON_NEGATIVE.or_none()}


def concave_refit(penalty: str, gamma: float | None, relax: tuple[float, ...]) -> Refit:
    make, default, allowed = CONCAVE[penalty]
    if gamma is not None and not allowed.holds(gamma):
        raise InputError(f"gamma must be {allowed.description} for the penalty {penalty}, not {gamma!r}.")
    if any(relax):
        raise InputError(f"relax does not apply to the penalty {penalty}, which leaves large slopes unshrunk itself.")
    return make(float(default if gamma is None else gamma))


def l1_factors(model: PenaltyPath, data: Data, lanes: Lanes, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The penalty factors times any adaptive weights, and for each lane whether the fits behind those converged."""
    if model.penalty != "adaptive" or model.l1_ratio == 0:
        return factor, np.ones(lanes.size, bool)
    check_sample_size(lanes.train, "The adaptive penalty")
    lanes = Lanes(lanes.train, lanes.response)
    top = model.top(data, lanes, factor)[:, None]
    l1 = np.where(top > 0, top, 1) * pilot.CLEARANCE * pilot.RATIOS
    path = Penalty(l1, l1 * (1 / model.l1_ratio - 1), factor, factor, *model.bounds(data))
    coef, is_settled = at_least_bic(model.solve_penalty(data, lanes, path, None, keep=True), data, lanes)
    found = survey(data, lanes, model.frame)
    size = np.linalg.norm(coef.reshape(lanes.size, -1, factor.shape[1]), axis=1) * (factor > 0)
    size *= found.scaling.unit * reciprocal(found.scaling.inverse_scale)
    # Only under least squares does a slope have the units of y.
    sd = np.sqrt(found.null.total)[:, None] if data.loss.is_quadratic else np.ones(1)
    m, gamma = lanes.train.sum(axis=1, keepdims=True), 1.0 if model.gamma is None else model.gamma
    return factor * pilot.adaptive_weights(size, sd, m, gamma), is_settled
