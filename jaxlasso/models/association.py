"""How strongly each column goes with the response in each lane, for any family: what the screens rank by."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.metrics import mean_response
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, pad
from jaxlasso.linear import screening
from jaxlasso.models import linear

_BLOCK = 16  # row sets that share one pass over the table
_BISECTIONS = 60


class LeastSquares(NamedTuple):
    """Lanes of any family as least-squares lanes. With over two classes, each has a part per class."""

    data: Data
    lanes: Lanes
    parts: np.ndarray  # (original lanes, classes or 1): each part's weight in a squared correlation

    @classmethod
    def of(cls, data: Data, lanes: Lanes) -> LeastSquares:
        lanes, parts = lanes._replace(test=None), np.ones((lanes.size, 1))
        if data.family == "gaussian":
            return cls(data, lanes, parts)
        y = data.y
        if data.family == "multinomial":
            assert data.classes is not None
            count = len(data.classes)
            y = 1.0 * (y[:, None] == np.arange(count)[:, None]).reshape(-1, y.shape[1])
            response = (count * lanes.response[:, None] + np.arange(count)).ravel()
            lanes = Lanes(np.repeat(lanes.train, count, axis=0), response)
            # With these weights the squares add up to the share of a column's variance between the classes.
            parts = 1 - np.average(y[response], axis=1, weights=lanes.train).reshape(-1, count)
        elif data.offset is not None:
            y = pad(_null_residuals(data, lanes), bucket(lanes.size), axis=0)
            lanes = lanes._replace(response=np.arange(lanes.size))
        return cls(replace(data, y=y, family="gaussian", classes=None, offset=None), lanes, parts)

    def take(self, lanes: np.ndarray) -> LeastSquares:
        own = np.arange(self.lanes.size).reshape(self.parts.shape)[lanes].ravel()
        return LeastSquares(self.data, self.lanes.take(own), self.parts[lanes])

    def for_parts(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.parts.shape[1], axis=0)

    def combine(self, correlation: np.ndarray) -> np.ndarray:
        """(original lanes, p), from the correlations of all parts."""
        if self.parts.shape[1] == 1:
            return correlation
        squares = correlation.reshape(*self.parts.shape, -1) ** 2
        return np.asarray(np.sqrt((self.parts[:, :, None] * squares).sum(axis=1)))

    def marginal(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's |correlation| with every column, and the sd of its response."""
        if self.data.has_missing:
            return self._one_by_one(np.arange(self.lanes.size), None)
        columns, count = linear.shared_table(self.data, True).columns, self.lanes.size
        blocks = np.minimum(np.arange(-(-count // _BLOCK) * _BLOCK), count - 1).reshape(-1, _BLOCK)
        found = run(
            screening.correlations,
            columns,
            self._rows(blocks),
            device=self.data.device,
            lane_bytes=columns.nbytes + 8 * _BLOCK * 5 * sum(columns.shape),
        )
        correlation = found.correlation.reshape(blocks.size, -1)[:count, : self.data.X.shape[1]]
        sd = found.sd.ravel()[:count]
        if (again := np.flatnonzero(~found.accurate.ravel()[:count])).size:
            correlation[again] = self._one_by_one(again, None)[0]
        return correlation, sd

    def partial(self, given: np.ndarray, most: int) -> np.ndarray:
        """(original lanes, p) |partial correlations|, given up to `most` marked columns in each lane."""
        own = positions_of(self.for_parts(given), most)
        return self.combine(self._one_by_one(np.arange(self.lanes.size), own)[0])

    def _rows(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = linear.responses(self.data)
        return pad(self.lanes.train[lanes], y.shape[1]), y[self.lanes.response[lanes]]

    def _one_by_one(self, lanes: np.ndarray, given: Any) -> tuple[np.ndarray, np.ndarray]:
        table = linear.shared_table(self.data, True)
        found = run(
            screening.partial_correlations,
            table,
            screening.Conditioned(*self._rows(lanes), given),  # type: ignore[arg-type,call-arg]
            device=self.data.device,
            lane_bytes=4 * table.columns.nbytes,
            missing=self.data.has_missing,
        )
        return found.correlation[:, : self.data.X.shape[1]], found.sd


def positions_of(marked: np.ndarray, most: int) -> np.ndarray:
    """The positions marked in each row, padded with -1 to the bucket of `most`."""
    positions = np.full((len(marked), bucket(most)), -1, np.int32)
    positions[np.arange(positions.shape[1]) < marked.sum(axis=1)[:, None]] = np.nonzero(marked)[1]
    return positions


def _null_residuals(data: Data, lanes: Lanes) -> np.ndarray:
    """(lanes, n): y minus the mean that the offset and an intercept alone give it."""
    assert data.offset is not None
    y, offset = data.y[lanes.response], np.where(lanes.train > 0, data.offset, np.nan)
    low, high = -np.nanmax(offset, axis=1) - 50, -np.nanmin(offset, axis=1) + 50
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            residual = np.where(lanes.train > 0, y - mean_response(data.family, offset + middle[:, None]), 0)
        too_low = (lanes.train * residual).sum(axis=1) > 0
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    return residual
