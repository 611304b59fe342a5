"""Screens: rules that keep some columns before a model is fitted, from each lane's own training rows.

They rank by correlation, so they ignore the columns' scales. A missing value counts as its column's training
mean. With an offset, the response is what the offset and an intercept leave of y. With more than two classes,
the squared correlation is the share of a column's variance that lies between the classes. A column with a
penalty factor of zero always stays, and does not count towards `size`.
"""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory
from jaxlasso.models import ranges
from jaxlasso.models.association import Association
from jaxlasso.selection.criteria import check_sample_size

_TIE = 1e-11  # correlations this close differ only by rounding
_ROUNDS = 10


def strongest(correlation: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Marks the `count` largest values in each row, of those that are not negative. Ties go to the first."""
    count = np.minimum(count, correlation.shape[1])[:, None]
    most = max(int(count.max()), 1)
    leaders = np.sort(np.partition(-correlation, most - 1, axis=1)[:, :most], axis=1)
    last = np.maximum(-np.take_along_axis(leaders, np.maximum(count - 1, 0), axis=1), 0)
    kept = correlation >= last - _TIE
    for row in np.flatnonzero(kept.sum(axis=1) > count[:, 0]):
        tied = np.flatnonzero(kept[row] & (correlation[row] <= last[row] + _TIE))
        kept[row, tied[len(tied) - (kept[row].sum() - count[row, 0]) :]] = False
    return np.asarray(kept)


@dataclass(frozen=True)
class _Screen:
    def select(self, model: Any, data: Data, lanes: Lanes, factor: np.ndarray) -> np.ndarray:
        """(lanes, p), true for a kept column. A row set is screened once per call, however often fitted."""
        forced, free = factor == 0, (factor > 0) & (factor < np.inf)
        memory.require(48 * lanes.size * len(factor), f"Screening {lanes.size:,} folds")
        known = data.cache.setdefault((self, forced.tobytes(), free.tobytes()), {})
        keys = [
            sha256(train.tobytes() + data.y[response].tobytes()).digest()
            for train, response in zip(lanes.train, lanes.response, strict=True)
        ]
        if new := {key: lane for lane, key in enumerate(keys) if key not in known}:
            kept = self._keep(data, lanes.take(np.array(list(new.values()))), forced, free)
            known.update(zip(new, kept | forced, strict=True))
        return np.array([known[key] for key in keys])

    def _keep(self, data: Data, lanes: Lanes, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _require(self, name: str, allowed: ranges.Range) -> None:
        if isinstance(value := getattr(self, name), bool) or not allowed.holds(value):
            raise InputError(f"The {name} of {type(self).__name__} must be {allowed.description}, not {value!r}.")


@dataclass(frozen=True)
class ANOVA(_Screen):
    """Keeps a column when the F test of its slope, (m − 2) r² / (1 − r²), has a p-value under `p_value`.

    For K classes it is the one-way analysis of variance, on K − 1 and m − K degrees of freedom.
    """

    p_value: float = 0.05

    def __post_init__(self) -> None:
        self._require("p_value", ranges.number("above 0 and at most 1", lambda value: 0 < value <= 1))

    def _keep(self, data: Data, lanes: Lanes, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        from scipy.special import betainccinv

        check_sample_size(lanes.train, "ANOVA")
        found = Association(data, lanes)
        groups = np.maximum((found.shares < 1).sum(axis=1), 2)
        # With no association r² follows a beta law. With no degrees of freedom left it is NaN, and nothing
        # passes.
        least = betainccinv((groups - 1) / 2, (lanes.train.sum(axis=1) - groups) / 2, self.p_value)
        return np.asarray(free & (found.correlation**2 > least[:, None]))


@dataclass(frozen=True)
class SIS(_Screen):
    """Sure independence screening (Fan and Lv, 2008): the `size` columns most correlated with y.

    By default `size` is ⌊m / ln m⌋, where m is the row set's own number of rows.
    """

    size: int | None = None

    def __post_init__(self) -> None:
        self._require("size", ranges.integer(1).or_none())

    def sizes(self, train: np.ndarray, columns: int) -> np.ndarray:
        """How many of `columns` each row set keeps."""
        if self.size is not None:
            return np.full(len(train), min(self.size, columns))
        check_sample_size(train, type(self).__name__)
        m = np.maximum(train.sum(axis=1), 2)
        return np.asarray(np.minimum(m // np.log(m), columns).astype(int))

    def _keep(self, data: Data, lanes: Lanes, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        size = self.sizes(lanes.train, int(free.sum()))
        if (size == free.sum()).all():
            return np.tile(free, (lanes.size, 1))
        return self.choose(Association(data, lanes), size, forced, free)

    def choose(self, found: Any, size: np.ndarray, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        """`size` of the `free` columns for each lane of `found`, an `Association`."""
        return strongest(np.where(free, found.correlation, -1), size)


@dataclass(frozen=True)
class ISIS(SIS):
    """Iterated screening, which can find a column that matters only beside others.

    From the top two thirds of `size` as candidates, it repeats: let M be the support with the least BIC on
    the lasso's path over the candidates; make the candidates M and the others with the largest |partial
    correlation| with y given M. It stops when M repeats or fills `size`, or after ten rounds. The lasso is by
    least squares for every family.

    penalty: "lasso", or "scad" in its place.
    """

    penalty: str = "lasso"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("penalty", ranges.one_of("lasso", "scad"))

    def _keep(self, data: Data, lanes: Lanes, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        check_sample_size(lanes.train, "ISIS")
        return super()._keep(data, lanes, forced, free)

    def choose(self, found: Any, size: np.ndarray, forced: np.ndarray, free: np.ndarray) -> np.ndarray:
        kept = super().choose(found, np.maximum(2 * size // 3, 1), forced, free)
        support, going, most = np.zeros_like(kept), np.arange(len(size)), int(size.max() + forced.sum())
        led_to: dict[Any, np.ndarray] = {}  # the candidates that each lane's supports gave
        for _ in range(_ROUNDS):
            support[going] = found.support(going, kept | forced, most, self.penalty) & free
            keys = {lane: (lane, np.packbits(support[lane]).tobytes()) for lane in going}
            room = size - np.count_nonzero(support, axis=1)
            for lane in going:
                kept[lane] = led_to.get(keys[lane], support[lane])
            going = np.array([lane for lane in going if room[lane] and keys[lane] not in led_to])
            if not going.size:
                break
            partial = found.partial(going, support | forced, most)
            kept[going] |= strongest(np.where(free & ~support[going], partial, -1), room[going])
            led_to.update(zip(map(keys.__getitem__, going), kept[going], strict=True))
        return kept
