"""The coefficients along the penalty, through a chosen point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Grid
from jaxlasso.selection import rules
from jaxlasso.selection.search import Search
from jaxlasso.selection.solving import solve

_CELLS_AT_ONCE = 2**21  # an sd takes four temporary copies of its columns


@dataclass(frozen=True)
class CoefficientPath:
    """Fits on all of a tuning's rows, in which only `axis` moves. Diverged fits are left out.

    coef: (values, p), or (values, classes, p), in the data's units.
    intercept: (values,), or (values, classes).
    sd: (p,), each column's sd on those rows, which puts the coefficients on one scale.
    """

    axis: str
    values: np.ndarray
    chosen: float
    coef: np.ndarray
    intercept: np.ndarray
    feature_names: list[str]
    sd: np.ndarray


def path_through(found: Search, task: int, point: int, model: Any) -> CoefficientPath | None:
    """None unless the fitted `model` is one of our linear ones, and its penalty was tuned."""
    grid = found.grid.take(np.array([task]))
    axis = next((name for name in found.model.penalty_axes if grid.shape.get(name, 0) > 1), None)
    if axis is None or not (hasattr(model, "encoded_names_") and hasattr(model, "coef_")):
        return None
    points = np.flatnonzero(rules.rivals(grid, axis, np.array([point]))[0] & grid.present[0])
    points = points[np.sort(np.unique(grid.places[axis][points], return_index=True)[1])]
    values, line = grid.column(axis, None)[0], grid.lines(axis)
    if found.along is not None and (line[points] == line[point]).all():
        fits, lane, at = found.along[0], int(found.along[1][task]), points
    else:
        through = Grid.product(
            {name: [value] for name, value in grid.point(0, point).items()} | {axis: values[points]}, 1
        )
        fits = solve(found.model, found.data, found.row_sets.take(np.array([task])), through, None, keep=True)
        lane, at = 0, np.arange(len(points))
    assert fits.store is not None
    stable = fits.status[lane, at] != Status.DIVERGED
    states = [fits.store.state(lane, each) for each in at[stable]]
    coef, intercept = (np.array([state[name] for state in states]) for name in ("coef_", "intercept_"))
    if coef.shape[1:-1] == (1,):
        coef, intercept = coef[:, 0], intercept[:, 0]
    names, sd = model.encoded_names_, column_sd(found.data.X, found.row_sets.train[task])
    return CoefficientPath(axis, values[points[stable]], float(values[point]), coef, intercept, names, sd)


def column_sd(X: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weighted sd of each column with divisor m, a missing value counting as the mean."""
    rows, width = weight > 0, max(_CELLS_AT_ONCE // len(X), 1)
    return np.concatenate([_sd(X[rows, j : j + width], weight[rows]) for j in range(0, X.shape[1], width)])


def _sd(X: np.ndarray, weight: np.ndarray) -> np.ndarray:
    known = ~np.isnan(X)
    X = np.where(known, X, 0)
    mean = weight @ X / np.maximum(weight @ known, np.finfo(float).tiny)
    return np.asarray(np.sqrt(weight @ (known * (X - mean) ** 2) / weight.sum()))
