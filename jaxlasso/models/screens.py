"""Screens: rules that keep some columns before a model is fitted, from each lane's own training rows.

They rank by correlation, so they ignore the columns' scales. A missing value counts as its column's training
mean. With an offset, the response is what the offset and an intercept leave of y. With more than two classes,
the squared correlation is the share of a column's variance that lies between the classes. A column with a
penalty factor of zero always stays, and does not count towards `size`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol, TypeVar

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory
from jaxlasso.linear import candidates
from jaxlasso.models import ranges
from jaxlasso.models.association import Association
from jaxlasso.selection.criteria import check_sample_size

R = TypeVar("R")


class Ranker(Protocol):
    """What SIS and ISIS ask of the data. Sets of columns are as in `linear.candidates`, with a row for every lane.

    Only the rows of the lanes that are `going` need be right.
    """

    def step(self, function: Callable[..., R]) -> Callable[..., R]:
        """An array function, to be run where the ranker's arrays are. They stay there."""

    def strongest(self, count: np.ndarray, most: int) -> AnyArray:
        """The `count` columns most correlated with y, in enough slots for `most`."""

    def used(self, going: np.ndarray, kept: AnyArray, penalty: str) -> AnyArray:
        """Which slots of `kept` are in the support of the pilot fit on them."""

    def strongest_given(self, going: np.ndarray, support: AnyArray, count: AnyArray) -> AnyArray:
        """The `count` other columns with the largest |partial correlation| given the `support` that was last used."""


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
        found = Association(data, lanes, forced, free)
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
        kept = self.choose(Association(data, lanes, forced, free), size)
        return candidates.marks(kept, len(free))

    def choose(self, ranker: Ranker, size: np.ndarray) -> AnyArray:
        """A set of `size` columns for each of the ranker's lanes."""
        return ranker.strongest(size, int(size.max()))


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

    def choose(self, ranker: Ranker, size: np.ndarray) -> AnyArray:
        first, step = ranker.strongest(np.maximum(2 * size // 3, 1), int(size.max())), ranker.step
        search, going = step(candidates.Search.starting)(first, size), np.arange(len(size))
        for _ in range(candidates.ROUNDS):
            search = step(candidates.with_support)(search, ranker.used(going, search.kept, self.penalty), size)
            going = np.flatnonzero(np.asarray(search.room))
            if not going.size:
                break
            search = step(candidates.with_others)(search, ranker.strongest_given(going, search.kept, search.room))
        return search.kept
