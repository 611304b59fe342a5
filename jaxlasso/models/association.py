"""How strongly each column goes with the response in each lane, for any family: what the screens rank by."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.null import null_level
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, marked_at, pad, positions_of
from jaxlasso.engine.tables import shared_table
from jaxlasso.linear import adaptive, candidates, pilot, screening
from jaxlasso.linear.batched import pick
from jaxlasso.linear.penalties.reweighted import Scad
from jaxlasso.models import linear
from jaxlasso.models.elastic_net import Lasso
from jaxlasso.models.pilot import least_bic, ratio_penalty
from jaxlasso.models.reweighting import CONCAVE

R = TypeVar("R")
_BLOCK = 16  # row sets that share one pass over the table


class Association:
    """Lanes of any family as least-squares problems. With over two classes, a lane has a part for each class.

    It is the `Ranker` of one table. It ranks the `free` columns, and adds the `forced` ones to every fit and support.

    correlation: (lanes, p), in absolute value.
    shares: (lanes, parts), each part's weight in a squared correlation.
    """

    def __init__(self, data: Data, lanes: Lanes, forced: np.ndarray, free: np.ndarray) -> None:
        self._forced, self._free = forced, free
        self._data, self._parts, self.shares = _as_least_squares(data, lanes._replace(test=None))
        self._table, self._p = shared_table(self._data, True), data.X.shape[1]
        self._y = linear.responses(self._data)
        self._own = np.arange(self._parts.size).reshape(self.shares.shape)
        self._correlation, self._sd, self._variance = self._marginal()
        self.correlation = self._combined(self._correlation, np.arange(lanes.size))

    def step(self, function: Callable[..., R]) -> Callable[..., R]:
        """Every launch brings its results to the host."""
        return function

    def strongest(self, count: np.ndarray, most: int) -> np.ndarray:
        none = np.full((len(count), most), -1, np.int32)
        return candidates.strongest(np.where(self._free, self.correlation, -1), count, none)

    def used(self, going: np.ndarray, kept: np.ndarray, penalty: str) -> np.ndarray:
        used = np.zeros(kept.shape, bool)
        used[going] = pick(self._support(going, *self._with_forced(kept), penalty), kept[going])
        return used

    def strongest_given(self, going: np.ndarray, support: np.ndarray, count: np.ndarray) -> np.ndarray:
        partial, others = self._partial(going, *self._with_forced(support)), np.full_like(support, -1)
        others[going] = candidates.strongest(np.where(self._free, partial, -1), count[going], support[going])
        return others

    def _with_forced(self, columns: np.ndarray) -> tuple[np.ndarray, int]:
        """These sets and the forced columns, marked in (lanes, p), and the most that a lane could have."""
        return candidates.marks(columns, self._p) | self._forced, columns.shape[1] + int(self._forced.sum())

    def _support(self, lanes: np.ndarray, marked: np.ndarray, most: int, penalty: str) -> np.ndarray:
        """For these lanes, the pilot fit's support among up to `most` columns, marked in (all lanes, p)."""
        if penalty == "lasso" and most <= adaptive.MOST_COLUMNS:
            launched = self._launched(lanes)
            own: Any = self._given(launched, marked, most)
            shared, data = (self._table, np.int32(Lasso().max_iter)), self._data
            size = 32 * own.given.shape[1] * self._y.shape[1]
            used, gap = run(
                adaptive.pilot_support, shared, own, device=data.device, lane_bytes=size, missing=data.has_missing
            )
            if (gap <= adaptive.EXACT).all():
                return self._in_any_part(marked_at(own.given, used, self._p), launched, lanes)
        # The largest lanes set the kernels' shapes. They ride along when done, so that nothing compiles again.
        rows = (self._parts.train[self._own[:, 0]] > 0).sum(axis=1)
        launched = self._launched(np.union1d(lanes, [marked.sum(axis=1).argmax(), rows.argmax()]))
        parts, allowed = self._own[launched].ravel(), self._for_parts(marked[launched])
        top = (self._correlation[parts] * allowed).max(axis=1, keepdims=True) * self._sd[parts, None]
        path = ratio_penalty(allowed, 1.0, np.where(top > 0, top, 1) * pilot.RATIOS)
        if penalty == "scad":
            path = replace(path, refit=Scad(CONCAVE["scad"].gamma))
        coef, _ = least_bic(Lasso(), self._data, self._parts.take(parts), path)
        return self._in_any_part(coef != 0, launched, lanes)

    def _partial(self, lanes: np.ndarray, given: np.ndarray, most: int) -> np.ndarray:
        """For these lanes, |partial correlations| given up to `most` columns, marked in (all lanes, p)."""
        launched = self._launched(lanes)
        own: Any = self._given(launched, given, most)
        if self._variance is not None:
            own = own._replace(variance=self._variance[self._own[launched].ravel()])
        found = self._run(screening.partial_correlations, own)[:, : self._p]
        return np.asarray(self._combined(found, launched)[launched.searchsorted(lanes)])

    def _given(self, lanes: np.ndarray, marked: np.ndarray, most: int) -> screening.Lane:
        own: Any = (*self._rows(self._own[lanes].ravel()), positions_of(self._for_parts(marked[lanes]), most))
        return screening.Lane(*own)

    def _in_any_part(self, marked: np.ndarray, launched: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        return np.asarray(marked.reshape(len(launched), -1, self._p).any(axis=1))[launched.searchsorted(lanes)]

    def _launched(self, lanes: np.ndarray) -> np.ndarray:
        """A GPU compiles for each count of lanes, and is no faster with fewer."""
        return lanes if self._data.device == "cpu" else np.arange(len(self._own))

    def _for_parts(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.shares.shape[1], axis=0)

    def _combined(self, correlation: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        if self.shares.shape[1] == 1:
            return correlation
        squares = correlation.reshape(len(lanes), -1, self._p) ** 2
        return np.asarray(np.sqrt((self.shares[lanes, :, None] * squares).sum(axis=1)))

    def _marginal(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each part's |correlations| and sd of y, and the columns' variances if the fast form holds."""
        columns, count = self._table.columns, self._parts.size
        if not self._data.has_missing:
            blocks = np.minimum(np.arange(-(-count // _BLOCK) * _BLOCK), count - 1).reshape(-1, _BLOCK)
            size = columns.nbytes + 8 * _BLOCK * 6 * sum(columns.shape)
            out = run(screening.correlations, columns, self._rows(blocks), device=self._data.device, lane_bytes=size)
            correlation, variance, sd, accurate = (v.reshape(blocks.size, *v.shape[2:])[:count] for v in out)
            if accurate.all():
                return correlation[:, : self._p], sd, variance
        own: Any = self._rows(np.arange(count))
        correlation, sd = self._run(screening.careful_correlations, screening.Lane(*own))
        return correlation[:, : self._p], sd, None

    def _rows(self, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pad(self._parts.train[parts], self._y.shape[1]), self._y[self._parts.response[parts]]

    def _run(self, kernel: Any, lanes: screening.Lane) -> Any:
        size, data = self._table.columns.nbytes * (4 if lanes.variance is None else 1), self._data
        return run(kernel, self._table, lanes, device=data.device, lane_bytes=size, missing=data.has_missing)


def _as_least_squares(data: Data, lanes: Lanes) -> tuple[Data, Lanes, np.ndarray]:
    """The table and lanes of the parts, and each part's weight."""
    loss, parts = data.loss, data.loss.predictors
    if loss.is_quadratic and parts == 1:
        return data, lanes, np.ones((lanes.size, 1))
    y, response = loss.screened(data.y), lanes.response
    weights = loss.screen_weights(y[response], lanes.train)
    if data.offset is not None:
        y = pad(_null_residuals(data, lanes, y[response]), bucket(lanes.size), axis=0)
        response = np.arange(lanes.size)
    by_part = Lanes(np.repeat(lanes.train, parts, axis=0), (parts * response[:, None] + np.arange(parts)).ravel())
    return replace(data, y=y.reshape(-1, len(data.X)), loss=Squares(), classes=None, offset=None), by_part, weights


def _null_residuals(data: Data, lanes: Lanes, y: np.ndarray) -> np.ndarray:
    """What the offset and an intercept alone leave of `y`, which is (lanes, parts, n)."""
    assert data.offset is not None
    with np.errstate(over="ignore", invalid="ignore"):  # in rows that the lane lacks
        residual = data.loss.derivatives(y, data.offset + null_level(data, lanes)[:, :, None]).residual
    return np.where(lanes.train[:, None] > 0, residual, 0)
