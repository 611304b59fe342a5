"""The sparse store of linear models' coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data


class Entries(NamedTuple):
    """Non-zero coefficients. A fit's number is lane · points + point."""

    fit: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, coef: np.ndarray, fit: np.ndarray, column: np.ndarray | None = None) -> Entries:
        """From `coef` (..., k), with the number of each fit (...) and the column of each value, if not 0 to k − 1."""
        at = np.nonzero(coef)
        return cls(fit[at[:-1]], at[-1] if column is None else np.broadcast_to(column, coef.shape)[at], coef[at])


@dataclass(frozen=True)
class Coefficients:
    """A `Store` of sparse paths, in the data's units.

    For classes, `intercept` has a last axis of predictors, and `column` counts on from one predictor to the next.
    """

    starts: np.ndarray  # (fits + 1,) where each fit's entries begin
    column: np.ndarray
    value: np.ndarray
    intercept: np.ndarray  # (lanes, points); NaN for a point that is absent
    features: int
    fill: np.ndarray | None  # (lanes, features) training means, for a model that imputes
    extras: dict[str, np.ndarray]  # further fitted attributes, each (lanes, points)

    @classmethod
    def of(
        cls, parts: list[Entries], intercept: np.ndarray, features: int, fill: np.ndarray | None, **extras: np.ndarray
    ) -> Coefficients:
        fit, column, value = (np.concatenate(each) for each in zip(*parts, strict=True))
        order = np.argsort(fit, kind="stable")
        starts = np.searchsorted(fit[order], np.arange(len(intercept) * intercept.shape[1] + 1))
        return cls(starts, column[order], value[order], intercept, features, fill, extras)

    def dense(self, lane: int, points: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The columns that a lane uses at these points, and its (points, those columns) coefficients."""
        each = self.intercept.shape[1]
        fits = range(lane * each, (lane + 1) * each)[points]
        starts = self.starts[fits.start : fits.stop + 1]
        own = slice(starts[0], starts[-1])
        used = np.bincount(self.column[own], minlength=1) > 0
        coef = np.zeros((len(fits), used.sum()))
        coef[np.repeat(np.arange(len(fits)), np.diff(starts)), (used.cumsum() - 1)[self.column[own]]] = self.value[own]
        return np.flatnonzero(used), coef

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        used, coef = self.dense(lane, points)
        predictor, column = np.divmod(used, self.features)
        X = data.X[rows].take(column, axis=1)
        if data.has_missing and self.fill is not None:
            X = np.where(np.isnan(X), self.fill[lane, column], X)
        intercept = self.intercept[lane, points].reshape(len(coef), 1, -1)
        with np.errstate(all="ignore"):  # a diverged fit may overflow
            if intercept.shape[2] == 1:
                return np.asarray(coef @ X.T + intercept[:, 0])
            each = [coef[:, predictor == k] @ X[:, predictor == k].T for k in range(intercept.shape[2])]
            return np.asarray(np.stack(each, axis=-1) + intercept)

    def state(self, lane: int, point: int) -> dict[str, object]:
        fit, intercept = lane * self.intercept.shape[1] + point, self.intercept[lane, point]
        own = slice(self.starts[fit], self.starts[fit + 1])
        coef = np.zeros((*intercept.shape, self.features))
        coef.ravel()[self.column[own]] = self.value[own]
        state: dict[str, object] = {
            "coef_": coef,
            "intercept_": intercept.copy() if intercept.ndim else float(intercept),
        }
        if self.fill is not None:
            state["fill_"] = self.fill[lane, : self.features].copy()
        return state | {name: values[lane, point].item() for name, values in self.extras.items()}
