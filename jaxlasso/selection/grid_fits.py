"""`fit_grid`: every point of a grid, on every row set."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Grid, Params
from jaxlasso.engine import memory
from jaxlasso.selection import display, notes
from jaxlasso.selection.alignment import aligned
from jaxlasso.selection.descents import descents_of
from jaxlasso.selection.grids import check_axes, make_grid
from jaxlasso.selection.inputs import as_model, check_data, check_new_data, check_weight
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.solving import solve


class GridFits(display.Printable):
    """Arrays are (row sets, points), and `coef` is (row sets, points, p) in the data's units."""

    def __init__(self, model: Model, data: Data, grid: Grid, fits: Fits, lanes: range) -> None:
        self._model, self._data, self._grid, self._lanes = model, data, grid, lanes
        assert fits.store is not None
        self._fits, self._store = fits, fits.store
        self._measures = {name: values[lanes] for name, values in fits.measures.items()}
        self.device, self.classes = data.ran_on, data.classes
        self.converged = fits.status[lanes] == Status.CONVERGED
        self.diverged = fits.status[lanes] == Status.DIVERGED
        self.gap = self._measures.get("gap")
        self.bound, self.optimum = self._measures.get("bound"), self._measures.get("optimum")

    @cached_property
    def params(self) -> list[Params]:
        return self._grid.params(self._lanes[0])

    @property
    def feature_names(self) -> list[str]:
        return self._data.columns.encoded_names()

    @cached_property
    def coef(self) -> np.ndarray:
        memory.require(8 * self.converged.size * self._data.X.shape[1], "Making every coefficient dense")
        return self._collect("coef_")

    @cached_property
    def intercept(self) -> np.ndarray:
        return self._collect("intercept_")

    @cached_property
    def objective(self) -> np.ndarray | None:
        """(row sets, points, 1 + steps), for a model that recorded it. `optimum` is its least value."""
        each = [descents_of(self._fits, lane) for lane in self._lanes]
        return None if self.optimum is None else np.stack([own.objective for own in each if own is not None])

    def model(self, row_set: int, point: int) -> Any:
        """One fit as an estimator."""
        lane, point = self._lanes[row_set], range(self._grid.size)[point]
        return self._model.fitted(self._data, self._grid.point(lane, point), self._store.state(lane, point))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """(row sets, points, rows). For classes: the second one's probability or, on a last axis, each one's."""
        new = check_new_data(self._model, X, self._data.columns, self._data.loss, offset)
        eta = np.stack([self._store.predict(new, slice(None), lane) for lane in self._lanes])
        return np.asarray(new.loss.mean(eta if new.offset is None else eta + new.offset))

    def _collect(self, attribute: str) -> np.ndarray:
        first = self._store.state(self._lanes[0], 0)
        if attribute not in first:
            raise AttributeError(f"Only linear models have {attribute.rstrip('_')}.")
        shape = np.shape(first[attribute])
        if self._data.loss.intercept_shape == (1,):  # a lone predictor needs no axis here
            shape = shape[1:]
        values = np.empty((*self.converged.shape, *shape))
        for row_set, point in np.ndindex(self.converged.shape):
            values[row_set, point] = np.reshape(self._store.state(self._lanes[row_set], point)[attribute], shape)
        return values

    def _table(self) -> dict[str, Any]:
        row_sets, points = self.converged.shape
        params = [self._grid.point(self._lanes[0], point) for point in range(points)]
        columns = display.by_column(display.readable(params))
        return {
            "row_set": np.repeat(np.arange(row_sets), points),
            **{name: values * row_sets for name, values in columns.items()},
            **{name: values.ravel() for name, values in self._measures.items()},
            "converged": self.converged.ravel(),
            "diverged": self.diverged.ravel(),
        }

    def headline(self) -> dict[str, Any]:
        return {"fits": self.converged.size, "converged": int(self.converged.sum())}

    def to_frame(self) -> Any:
        """One row for each row set and point."""
        import pandas as pd

        return pd.DataFrame(self._table())

    def to_dict(self) -> dict[str, Any]:
        linear = "coef intercept" * ("coef_" in self._store.state(self._lanes[0], 0))
        exported = self._export(f"device classes params converged diverged gap bound feature_names {linear}")
        return exported | display.plain(display.modelled_class(self.classes) if linear else {})

    def __str__(self) -> str:
        row_sets, points = self.converged.shape
        shown = np.unique(np.linspace(0, self.converged.size - 1, 30).astype(int))
        table = {name: [values[row] for row in shown] for name, values in self._table().items()}
        return (
            f"{points} points on {row_sets} row sets, on {self.device}; {self.converged.sum()} fits converged and "
            f"{self.diverged.sum()} diverged.\n{display.table(table)}"
        )


def fit_grid(
    model: Any, X: Any, y: Any, grid: Any = None, sample_weight: Any = None, *, offset: Any = None, device: str = "auto"
) -> Any:
    """Fit `model` at every point of `grid` on every row set. Returns `GridFits`, one per column of a matrix `y`.

    `sample_weight` is (n,), or (row sets, n) for many row sets. An automatic grid comes from the rows that any row
    set uses, each at its greatest weight.
    """
    model = as_model(model, grid)
    axes = check_axes(model, grid)
    data = check_data(model, X, y, offset, device)
    if np.ndim(sample_weight) == 1:
        sample_weight = aligned(sample_weight, X, "sample_weight")
    weight = check_weight(sample_weight, len(data.X), row_sets=True)
    responses, row_sets = np.arange(len(data.y)), len(weight)
    used = Lanes(np.tile(weight.max(axis=0), (len(responses), 1)), responses)
    owner = np.repeat(responses, row_sets)
    points = make_grid(model, data, used, axes).to_depth(0)[0].take(owner)
    fits = solve(model, data, Lanes(np.tile(weight, (len(responses), 1)), owner), points, None, keep=True)
    notes.warn_unfinished(model, fits.status)
    lanes = [range(first, first + row_sets) for first in responses * row_sets]
    return per_response([GridFits(model, data, points, fits, own) for own in lanes], y)
