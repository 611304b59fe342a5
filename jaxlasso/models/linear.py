"""What linear models share: the table that their kernels read, and the sparse store of their coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes, Rows
from jaxlasso.core.errors import InputError
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import aligned_zeros, bucket, compact, pad
from jaxlasso.engine.threads import in_parallel
from jaxlasso.linear.coarse import Coarse
from jaxlasso.linear.design import Frame, Table
from jaxlasso.linear.survey import Survey, survey
from jaxlasso.models import ranges
from jaxlasso.models.base import Estimator

_SMALLEST = 1e-140  # squares of smaller differences underflow


class Linear(Estimator):
    """A model that predicts from `coef_` and `intercept_`, with `fill_` in place of missing values."""

    fit_intercept: bool
    standardize: bool
    coef_: np.ndarray
    intercept_: Any
    fill_: np.ndarray
    ranges = {  # noqa: RUF012
        "fit_intercept": ranges.FLAG,
        "standardize": ranges.FLAG,
        "missing": ranges.one_of("error", "mean"),
        "tol": ranges.NON_NEGATIVE,
        "max_iter": ranges.integer(1),
    }

    @property
    def frame(self) -> Any:
        return Frame(np.bool_(self.fit_intercept), np.bool_(self.standardize))  # type: ignore[arg-type]

    def _linear_predictor(self, X: np.ndarray) -> np.ndarray:
        if self.accepts_nan:
            X = np.where(np.isnan(X), self.fill_, X)
        eta = X @ self.coef_.T + self.intercept_
        return np.asarray(eta[:, 0] if eta.shape[1:] == (1,) else eta)


def shared_table(data: Data, intercept: bool) -> Any:
    """X by columns, padded to buckets, as a `Table`. Built once per call."""
    if (key := ("table", bool(intercept))) not in data.cache:
        n, p = data.X.shape
        memory.require(16 * n * p, f"A table of {n:,} rows and {p:,} columns")
        low, high = extremes(data.X, 0, data.has_missing)
        if (tiny := np.flatnonzero((high > low) & (high - low < _SMALLEST))).size:
            raise InputError(
                f"Column {data.columns.encoded_names()[tiny[0]]!r} varies by under {_SMALLEST:g}. Rescale it."
            )
        # The value nearest zero removes a common offset, and whatever other rows hold, it costs no row any digits.
        pivot = np.fmax(low, np.fmin(high, 0)) if intercept else np.zeros(p)
        columns = aligned_zeros((bucket(p), bucket(n)))

        def fill(tile: tuple[slice, slice]) -> None:
            np.subtract(data.X[tile].T, pivot[tile[1], None], out=columns[:p, :n][tile[::-1]])

        # By tiles, so that the transposition stays in cache.
        height, width = min(n, 256), 2**16 // min(n, 256)
        tiles = [np.s_[i : i + height, j : j + width] for j in range(0, p, width) for i in range(0, n, height)]
        list(in_parallel(fill, tiles))
        data.cache[key] = Table(columns, pad(pivot, len(columns)))  # type: ignore[arg-type]
    return data.cache[key]


def coarse_table(data: Data, intercept: bool) -> Any:
    """The shared table in float32, as a `Coarse`. Built once per call."""
    if (key := ("coarse", bool(intercept))) not in data.cache:
        table = shared_table(data, intercept)
        size = np.abs(extremes(table.columns, 1, data.has_missing)).max(axis=0)
        size = np.where(size > 0, size, 1)
        columns = aligned_zeros(table.columns.shape, np.float32)
        np.multiply(table.columns, 1 / size[:, None], out=columns, casting="same_kind")
        data.cache[key] = Coarse(columns, size)  # type: ignore[arg-type]
    return data.cache[key]


def extremes(X: np.ndarray, axis: int, missing: bool) -> list[np.ndarray]:
    return [each.reduce(X, axis) for each in ((np.fmin, np.fmax) if missing else (np.minimum, np.maximum))]


def responses(data: Data) -> np.ndarray:
    """(responses, padded n). Least squares with an offset is least squares on y minus that offset."""
    shifted = data.y - data.offset if data.offset is not None and data.loss.is_quadratic else data.y
    return pad(shifted, bucket(len(data.X)))


def test_rows(lanes: Lanes, metric: Metric | None) -> Rows | None:
    return None if metric is None or lanes.test is None else compact(lanes.test)


def kept_lanes(lanes: Lanes) -> np.ndarray:
    """The lanes whose parameters a store must hold."""
    return np.ones(lanes.size, bool) if lanes.test is None else lanes.test.sum(axis=1) == 0


def run_survey(data: Data, train: np.ndarray, y: np.ndarray, frame: Any) -> Any:
    """A `Survey` of each row set in `train`, against its own response in `y`."""
    table = shared_table(data, frame.intercept)
    n = table.columns.shape[1]
    found: Survey = run(
        survey,
        (table, frame),
        (pad(train, n), pad(y, n)),
        device=data.device,
        lane_bytes=2 * table.columns.nbytes,
        missing=data.has_missing,
    )
    return found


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
    """A `Store` of sparse paths, in the data's units."""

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
        starts = np.searchsorted(fit[order], np.arange(intercept.size + 1))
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
        X = data.X[rows] if len(used) == self.features else data.X[rows].take(used, axis=1)
        if data.has_missing and self.fill is not None:
            X = np.where(np.isnan(X), self.fill[lane, used], X)
        with np.errstate(all="ignore"):  # a diverged fit may overflow
            return np.asarray(coef @ X.T + self.intercept[lane, points, None])

    def state(self, lane: int, point: int) -> dict[str, Any]:
        fit = lane * self.intercept.shape[1] + point
        own = slice(self.starts[fit], self.starts[fit + 1])
        coef = np.zeros(self.features)
        coef[self.column[own]] = self.value[own]
        state = {"coef_": coef, "intercept_": float(self.intercept[lane, point])}
        if self.fill is not None:
            state["fill_"] = self.fill[lane, : self.features].copy()
        return state | {name: values[lane, point].item() for name, values in self.extras.items()}
