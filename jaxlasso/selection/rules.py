"""Rules that choose a grid point from cross-validated losses."""

from __future__ import annotations

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Grid

_TIE = 1e-12  # losses this close, relative to their size, differ only by rounding
_WORTH_A_DECADE = 0.01


def least(values: np.ndarray) -> np.ndarray:
    """The position of the least value on the last axis. Ties go to the first."""
    lowest = values.min(axis=-1, keepdims=True)
    return np.asarray((values <= lowest + _TIE * np.abs(lowest)).argmax(axis=-1))


def one_standard_error(mean: np.ndarray, error: np.ndarray, grid: Grid, penalty_axes: dict[str, int]) -> np.ndarray:
    """From the best point, along the penalty axis alone, the simplest point within one standard error of it."""
    best = least(mean)
    if grid.shape and (np.isfinite(mean) & np.isnan(error)).any():
        raise InputError(
            "The rule 1se needs a standard error, and only one validation fold has a score. Use more folds, or min."
        )
    axis = next((name for name in penalty_axes if name in grid.shape), None)
    if axis is None:
        return best
    each = np.arange(len(mean))[:, None]
    path = _path_through(grid, axis, best)
    close = mean[each, path] <= (mean + error)[each, best[:, None]]
    simplicity = np.where(close, penalty_axes[axis] * grid.column(axis, None)[each, path], -np.inf)
    return np.asarray(path[each[:, 0], simplicity.argmax(axis=1)])


def wants_another_decade(mean: np.ndarray, grid: Grid, level: np.ndarray) -> np.ndarray:
    """Whether the least loss so far is at the last penalty, the last decade gained over 1%, and the grid goes on."""
    assert grid.depth is not None and grid.automatic is not None
    shown = grid.present & (grid.depth <= level[:, None])
    best = least(np.where(shown, mean, np.inf))
    each = np.arange(len(mean))
    path = _path_through(grid, grid.automatic, best)
    length = shown[each[:, None], path].sum(axis=1)
    goes_on = grid.present[each[:, None], path].sum(axis=1) > length
    penalty = grid.values[grid.automatic]
    distance = np.abs(penalty[each[:, None], path] - 10 * penalty[each, best, None])
    before = mean[each, path[each, np.nanargmin(distance, axis=1)]]
    gained = mean[each, best] < (1 - _WORTH_A_DECADE) * before
    return np.asarray(goes_on & (path[each, length - 1] == best) & gained)


def _path_through(grid: Grid, axis: str, points: np.ndarray) -> np.ndarray:
    """For each of `points`, the points that differ from it on `axis` alone."""
    paths = grid.along(axis)
    return np.asarray(paths[paths.ravel().argsort()[points] // paths.shape[1]])
