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


def rivals(grid: Grid, axis: str, points: np.ndarray) -> np.ndarray:
    """(len(points), grid.size): those that differ from each point on `axis` alone or, if none does, all."""
    line, place = grid.lines(axis), grid.places[axis]
    on_line = line == line[points, None]
    return np.asarray(on_line | ~(on_line & (place != place[points, None])).any(axis=1, keepdims=True))


def one_standard_error(mean: np.ndarray, error: np.ndarray, grid: Grid, penalty_axes: dict[str, int]) -> np.ndarray:
    """Of the best point's `rivals` on the penalty axis, the simplest within one standard error of it."""
    best, each = least(mean), np.arange(len(mean))
    if grid.shape and (np.isfinite(mean) & np.isnan(error)).any():
        raise InputError(
            "The rule 1se needs a standard error, and only one validation fold has a score. Use more folds, or min."
        )
    is_close, chosen = mean <= (mean + error)[each, best, None], best
    for axis in reversed([name for name in penalty_axes if name in grid.shape]):  # the first that applies has its way
        simplicity = penalty_axes[axis] * grid.column(axis, None)
        competes = is_close & rivals(grid, axis, best) & ~np.isnan(simplicity)
        is_simplest = simplicity == np.where(competes, simplicity, -np.inf).max(axis=1, keepdims=True)
        chosen = np.where(competes[each, best], least(np.where(competes & is_simplest, mean, np.inf)), chosen)
    return chosen


def wants_another_decade(mean: np.ndarray, grid: Grid, level: np.ndarray) -> np.ndarray:
    """Whether the least automatic loss is at the last penalty, the last decade gained over 1%, and the grid goes on."""
    assert grid.depth is not None and grid.automatic is not None
    shown = grid.present & (grid.depth <= level[:, None])
    best, each = least(np.where(shown & grid.is_automatic, mean, np.inf)), np.arange(len(mean))
    line, place, penalty = grid.lines(grid.automatic), grid.places[grid.automatic], grid.values[grid.automatic]
    on_path = (line == line[best, None]) & grid.is_automatic & grid.present
    is_last = place[best] == np.where(on_path & shown, place, -1).max(axis=1)
    goes_on = (on_path & ~shown).any(axis=1)
    distance = np.where(on_path, np.abs(penalty - 10 * penalty[each, best, None]), np.inf)
    gained = mean[each, best] < (1 - _WORTH_A_DECADE) * mean[each, distance.argmin(axis=1)]
    return np.asarray(goes_on & is_last & gained)
