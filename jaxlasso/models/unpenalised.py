"""Unpenalised columns: what each fit must do, from its own rows, to give them unique and finite coefficients.

A category's indicators add up to the intercept's column, so one level is held at 0. So is any column that the ones
before it already span. A column that separates the rows gets a weak ridge term.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Store
from jaxlasso.linear.design import Frame
from jaxlasso.models import separation
from jaxlasso.models.separation import Sample
from jaxlasso.models.weights import check_frequencies

PRIOR_SD = 2.5  # of the log-odds or log rate, per level or per sd: the scale of Gelman et al. (2008)
_SPANNED = 3e-6  # of a column's length. The solvers cannot tell a shorter remainder from none (`inverse.JITTER`)
_NEARLY_SPANNED = 0.01  # of its length: the standard error of its coefficient is then 100 times what it would be alone
_ENOUGH_ROWS = 512  # of a tall table, to show at little cost that nothing is wrong with its columns
_NAMES_SHOWN = 8


class Treatment(NamedTuple):
    """What one fit does with its unpenalised columns. Arrays have an entry for each."""

    held: np.ndarray  # at 0
    ridge: np.ndarray  # adds ridge · b² / 2 to the objective, in the data's units
    # Categories whose commonest level separates, and so cannot be the one held: their levels, and that level.
    rebased: list[tuple[np.ndarray, int]]
    notes: list[str]


class Unpenalised:
    """The columns of X at `position`, for a model with this `frame` and these bounds."""

    def __init__(self, data: Data, position: np.ndarray, frame: Frame, lower: np.ndarray, upper: np.ndarray) -> None:
        self.position, self._data = position, data
        self._intercept, self._standardize = bool(frame.intercept), bool(frame.standardize)
        self._x, self._lower, self._upper = data.X[:, position], lower[position], upper[position]
        self.unbounded = np.isinf(self._lower) & np.isinf(self._upper)
        origin, columns = data.columns.origin()[position], data.columns
        self._is_level = np.array([columns.names is not None and columns.names[j] in columns.levels for j in origin])
        self._categories = [np.flatnonzero(origin == j) for j in np.unique(origin[self._is_level])]

    def treatments(self, lanes: Lanes) -> list[Treatment]:
        """One for each lane. A row set is examined once per call, however often it is fitted."""
        data, arrays = self._data, (self.position, self._lower, self._upper)
        key = ("unpenalised", self._intercept, self._standardize, *(each.tobytes() for each in arrays))
        known, found = data.cache.setdefault(key, {}), []
        for weight, response in zip(lanes.train, lanes.response, strict=True):
            y = data.y[response]
            lane = sha256(weight.tobytes() + (b"" if data.loss.separation is None else y.tobytes())).digest()
            if lane not in known:
                known[lane] = self._treat(weight, y)
            found.append(known[lane])
        return found

    def spread(self, by_lane: list[np.ndarray]) -> np.ndarray:
        """(lanes, p) from the values of these columns, with 0 for the others; one row if all lanes agree."""
        values = np.array(by_lane)
        values = values[:1] if (values == values[0]).all() else values
        spread = np.zeros((len(values), self._data.X.shape[1]), values.dtype)
        spread[:, self.position] = values
        return spread

    def _treat(self, weight: np.ndarray, y: np.ndarray) -> Treatment:
        x, rows = self._imputed(weight), np.flatnonzero(weight)
        count = weight @ x  # of each level

        def sample(rows: np.ndarray) -> Sample:
            return Sample(x[rows], y[rows], self._data.loss.separation, self._intercept, self._lower, self._upper)

        if (stride := len(rows) // _ENOUGH_ROWS) > 1:
            # Further rows of the same classes can neither make columns collinear nor make them separate.
            some = sample(rows[::stride])
            is_absent = self._is_level & (count == 0)
            has_every_class = np.isin(some._replace(y=y[rows]).kind, some.kind).all()
            if has_every_class and (self._usable(some) | is_absent).all():
                found = self._examine(some, weight[rows[::stride]], count)
                if not found.notes:
                    return found
        found = self._examine(sample(rows), weight[rows], count)
        if found.ridge.any():
            check_frequencies(weight[None], "The ridge term of an unpenalised column that separates the rows")
        return found

    def _imputed(self, weight: np.ndarray) -> np.ndarray:
        if not self._data.has_missing:
            return self._x
        seen = ~np.isnan(self._x) & (weight[:, None] > 0)
        # As differences from a value that is seen, so that a constant column stays constant.
        origin = np.nan_to_num(self._x[seen.argmax(axis=0), np.arange(seen.shape[1])])
        total = weight @ seen
        mean = origin + weight @ np.where(seen, self._x - origin, 0) / np.where(total > 0, total, 1)
        return np.where(seen, self._x, mean)

    def _usable(self, sample: Sample) -> np.ndarray:
        """The solvers leave out a constant column, unless it can serve as an intercept."""
        size = np.abs(sample.x).max(axis=0)
        if self._intercept or self._standardize:
            return np.asarray(np.ptp(sample.x, axis=0) > 2 * np.finfo(float).eps * size)
        return np.asarray(size > 0)

    def _examine(self, sample: Sample, weight: np.ndarray, count: np.ndarray) -> Treatment:
        usable = self._usable(sample)
        alone = separation.alone(sample, self._is_level) & usable
        held, rebased = np.zeros(len(usable), bool), []
        has_constant = self._intercept
        for levels in self._categories:
            present = levels[usable[levels]]
            if has_constant and present.size:
                commonest = int(present[count[present].argmax()])
                finite = present[~alone[present]]
                base = finite[count[finite].argmax()] if finite.size and self._intercept else commonest
                held[base] = True
                if base != commonest:
                    rebased.append((levels, commonest))
            has_constant |= bool(present.size)
        # Of columns that span each other, those that separate stay, so that the ridge term falls on no others.
        order = np.argsort(~alone, kind="stable")
        spanned = _spanned(sample, order[(usable & ~held)[order]])
        named, held = alone & ~spanned, held | spanned
        jointly = separation.together(sample, np.flatnonzero(usable & ~held & ~alone))
        ridge = np.zeros(len(usable))
        for j in np.concatenate([np.flatnonzero(alone & ~held), *jointly]):
            ridge[j] = (_unit(sample.x[:, j], weight) / PRIOR_SD) ** 2 / weight.sum()
        if sample.separation is not None:  # their variances add up to the prior's
            ridge *= sample.separation.coefficients_per_effect
        loose = _nearly_spanned(sample, np.flatnonzero(usable & ~held & self.unbounded & (ridge == 0)))
        return Treatment(held, ridge, rebased, list(self._notes(spanned, loose, named, jointly)))

    def _notes(
        self, spanned: np.ndarray, loose: np.ndarray, alone: np.ndarray, jointly: list[np.ndarray]
    ) -> Iterator[str]:
        if spanned.any():
            yield (
                f"Collinear with the other unpenalised terms, and so given a coefficient of 0: "
                f"{self._names(np.flatnonzero(spanned))}."
            )
        if loose.size:
            yield (
                f"These unpenalised terms are nearly collinear: {self._names(loose)}. Their coefficients may be huge "
                "and cancel, so none means anything alone. Leave one out, or penalise them."
            )
        if (how := self._data.loss.separation) is None:
            return
        what = how.what
        cure = f"a weak ridge term, as from a normal prior with sd {PRIOR_SD} on the {how.scale} per level or per sd"
        for j in np.flatnonzero(alone):
            yield (
                f"The unpenalised {'level' if self._is_level[j] else 'column'} {self._names(np.array([j]))} "
                f"separates {what}, so its effect has no finite estimate. It was given {cure}."
            )
        for columns in jointly:
            yield f"These unpenalised terms separate {what}, and were given {cure}: {self._names(columns)}."

    def _names(self, columns: np.ndarray) -> str:
        names = self._data.columns.encoded_names()
        shown = ", ".join(repr(names[j]) for j in self.position[columns[:_NAMES_SHOWN]])
        return shown if len(columns) <= _NAMES_SHOWN else f"{shown} and {len(columns) - _NAMES_SHOWN} more"


def _spanned(sample: Sample, order: np.ndarray) -> np.ndarray:
    """Marks the columns in `order` that the intercept and those before them span, by Gram-Schmidt.

    A bounded column spans nothing, since it may not be free to take another's place.
    """
    spanned, unbounded = np.zeros(sample.x.shape[1], bool), sample.unbounded
    if len(order) < 2:
        return spanned
    x = sample.x[:, order]
    x = x - sample.intercept * x.mean(axis=0)
    rest = np.asarray(np.linalg.qr(x, mode="r")).T  # the same angles, in few dimensions
    rest /= np.linalg.norm(rest, axis=1, keepdims=True)
    for k, j in enumerate(order):
        length = np.sqrt(rest[k] @ rest[k])
        spanned[j] = length < _SPANNED
        if unbounded[j] and not spanned[j]:
            rest[k + 1 :] -= np.outer(rest[k + 1 :] @ rest[k], rest[k] / length**2)
    return spanned


def _nearly_spanned(sample: Sample, columns: np.ndarray) -> np.ndarray:
    """Those of these independent columns that the others all but span, by their variance inflation factors."""
    if len(columns) < 2:
        return columns[:0]
    x = sample.x[:, columns]
    x = x - sample.intercept * x.mean(axis=0)
    x /= np.linalg.norm(x, axis=0)
    values, vectors = np.linalg.eigh(x.T @ x)
    inflation = vectors**2 @ (1 / np.maximum(values, np.finfo(float).eps))  # the diagonal of the inverse
    return np.asarray(columns[inflation > _NEARLY_SPANNED**-2])


def _unit(x: np.ndarray, weight: np.ndarray) -> float:
    """The step between a column's values if it has only two, as a level has, and otherwise its sd."""
    low, high = x.min(), x.max()
    if ((x == low) | (x == high)).all():
        return float(high - low)
    return float(np.sqrt(np.average((x - np.average(x, weights=weight)) ** 2, weights=weight)))


@dataclass(frozen=True)
class Reported:
    """A `Store` that puts unpenalised coefficients in their standard form, which changes no prediction."""

    fitted: Store
    position: np.ndarray
    unbounded: np.ndarray
    treatments: list[Treatment]

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        return self.fitted.predict(data, rows, lane, points)

    def state(self, lane: int, point: int) -> dict[str, object]:
        state, own = self.fitted.state(lane, point), self.treatments[lane]
        coef = state["coef_"]
        if len(np.atleast_2d(coef)) > 1:  # the softmax ignores whatever all classes share
            free = self.position[self.unbounded]
            coef[:, free] -= coef[:, free].mean(axis=0)
        for levels, commonest in own.rebased:
            shift = coef[..., self.position[commonest]].copy()
            coef[..., self.position[levels]] -= shift[..., None]
            state["intercept_"] = state["intercept_"] + shift
        return state | {"notes_": list(own.notes)} if own.notes else state
