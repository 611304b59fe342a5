"""The one packing of results: what rounds find, gathered by lane, point and variant."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.fits import Fits, Status
from jaxlasso.linear.coefficients import Coefficients, Entries


class Points(NamedTuple):
    """A round's findings, each starting with (lanes, stops) and, from `diverged` on, variants."""

    gap: np.ndarray
    steps: np.ndarray
    size: np.ndarray
    misfit: np.ndarray
    diverged: np.ndarray
    measure: np.ndarray  # the metric on the test rows or, with none, the deviance on the training rows


class Sheet:
    """Threads may write different lanes at once. `number`, (points, variants), is each fit's place in a lane."""

    def __init__(self, lanes: int, number: np.ndarray, predictors: int) -> None:
        self.number, shape = number, (lanes, number.size)
        self._points = Points(
            gap=np.full(shape, np.nan),
            steps=np.zeros(shape, int),
            size=np.zeros(shape),
            misfit=np.zeros(shape),
            diverged=np.zeros(shape, bool),
            measure=np.full(shape, np.nan),
        )
        self._is_solved, self._intercept = np.zeros(shape, bool), np.full((*shape, predictors), np.nan)
        self._entries = [Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]

    def write(self, lanes: np.ndarray, point: np.ndarray, found: Points) -> None:
        """`point` is each stop's point, or -1 for one that is not to be written."""
        lane, stop = np.nonzero(point >= 0)
        at, source = lanes[lane, None] * self.number.size + self.number[point[lane, stop]], lane * point.shape[1] + stop
        self._is_solved.ravel()[at] = True
        for whole, values in zip(self._points, found, strict=True):
            whole.ravel()[at] = values.reshape(point.size, -1).take(source, axis=0)

    def keep(
        self, lanes: np.ndarray, point: np.ndarray, coordinate: np.ndarray, slopes: np.ndarray, intercept: np.ndarray
    ) -> None:
        """Fitted parameters, each starting with (lanes, stops, variants). `coordinate` numbers each lane's slopes."""
        lane, stop = np.nonzero(point >= 0)
        own, number = lanes[lane, None], self.number[point[lane, stop]]
        self._intercept[own, number] = intercept[lane, stop]
        self._entries.append(Entries.of(slopes[lane, stop], own * self.number.size + number, coordinate[lane, None]))

    def curves(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The measures and misfits of these lanes, by point and variant. A measure of NaN is not yet solved."""
        at = lanes[..., None, None], self.number
        measure = self._points.measure[at]  # it is written last, so it is read first
        return np.where(self._points.diverged[at], np.inf, measure), self._points.misfit[at]

    def has(self, lanes: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Whether each of these lanes has solved its own point."""
        return np.asarray(self._is_solved[lanes, self.number[point, 0]])

    def forget(self, first: np.ndarray) -> None:
        """Each lane's points from its `first` on."""
        lane, point = np.nonzero(np.arange(len(self.number)) >= first[:, None])
        at = lane[:, None], self.number[point]
        self._is_solved[at], self._points.gap[at], self._points.measure[at] = False, np.nan, np.nan
        self._points.diverged[at], self._points.size[at] = False, 0

    def copy_from(self, other: Sheet, first: int, lanes: np.ndarray) -> None:
        """Fill these lanes from as many of another sheet's, starting at its `first`."""
        for own, theirs in zip(self._arrays, other._arrays, strict=True):
            own[lanes] = theirs[first : first + len(lanes)]
        for fit, column, value in other._entries:
            lane, number = np.divmod(fit - first * self.number.size, self.number.size)
            is_own = (lane >= 0) & (lane < len(lanes))
            self._entries.append(
                Entries(lanes[lane[is_own]] * self.number.size + number[is_own], column[is_own], value[is_own])
            )

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return *self._points, self._is_solved, self._intercept

    def fits(self, tol: float, measure: str) -> Fits:
        gap, _, size, _, diverged, measured = self._points
        status = np.where(diverged, Status.DIVERGED, np.where(gap <= tol, Status.CONVERGED, Status.UNFINISHED))
        measures = {"gap": gap, "size": size, measure: np.where(diverged, np.inf, measured)}
        return Fits(np.where(self._is_solved, status, Status.ABSENT).astype(np.int8), measures)

    def store(self, fits: Fits, features: int, fill: np.ndarray | None, shape: tuple[int, ...]) -> Coefficients:
        """`shape` is that of one fit's intercept."""
        intercept = self._intercept.reshape(*self._is_solved.shape, *shape)
        if self._intercept.shape[2] > 1:  # only the differences between classes matter
            intercept = intercept - intercept.mean(axis=2, keepdims=True)
        return Coefficients.of(
            self._entries,
            intercept,
            features,
            fill,
            converged_=fits.status == Status.CONVERGED,
            dual_gap_=self._points.gap,
            n_iter_=np.maximum(self._points.steps, 1),
        )
