"""The objective at each step, of fits that recorded it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.fits import Fits, Status


class Descents(NamedTuple):
    """One row set's fits. The numbers are NaN at a point that did not record, and past a point's own `max_iter`."""

    objective: np.ndarray  # (points, 1 + steps), from the start
    optimum: np.ndarray  # (points,): the objective's least value, from a certified fit
    diverged: np.ndarray  # (points,)


def descents_of(fits: Fits, lane: int) -> Descents | None:
    """None unless some fit of this kept lane recorded its objective."""
    if fits.store is None or "optimum" not in fits.measures:
        return None
    optimum = fits.measures["optimum"][lane]
    states = [fits.store.state(lane, point) for point in range(len(optimum))]
    curves = [state.get("last", state).get("objective_", ()) for state in states]  # "last" is a pipeline's last step
    objective = np.full((len(curves), max(map(len, curves))), np.nan)
    for row, curve in zip(objective, curves, strict=True):
        row[: len(curve)] = curve
    return Descents(objective, optimum, fits.status[lane] == Status.DIVERGED)
