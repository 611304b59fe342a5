"""The order in which a lane solves its points: strongest first, with waypoints across any wide gap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.linear.quadratic import Path

_LONGEST_STRIDE = 0.75  # the least ratio of one l1 to the last, so that one fit's gradients can screen for the next
_DEEPEST_WAYPOINT = 1e-4  # of the top
_RIDGE_STRIDE, _DEEPEST_RIDGE = 0.5, 1e-14


class Route(NamedTuple):
    """(lanes, stops). Stops past a lane's `length` are padding."""

    l1: np.ndarray
    l2: np.ndarray
    point: np.ndarray  # the stop's place in the penalty's arrays; -1 for a waypoint
    length: np.ndarray  # (lanes,)

    @classmethod
    def of(cls, l1: np.ndarray, l2: np.ndarray) -> Route:
        """From points in any order, with NaN in `l1` for one that is absent."""
        point, lane = np.argsort(-(l1 + l2), axis=1, kind="stable"), np.arange(len(l1))[:, None]  # NaN sorts last
        return cls(l1[lane, point], l2[lane, point], point, (~np.isnan(l1)).sum(axis=1))

    def with_ridge_waypoints(self, top: np.ndarray) -> Route:
        """For a route with no l1, whose fits at an l2 of `top` are near enough to the null model to start from it."""
        swapped = self._replace(l1=self.l2, l2=self.l1).with_waypoints(top, _RIDGE_STRIDE, _DEEPEST_RIDGE)
        return swapped._replace(l1=swapped.l2, l2=swapped.l1)

    def with_waypoints(
        self, top: np.ndarray, ratio: float = _LONGEST_STRIDE, deepest: float = _DEEPEST_WAYPOINT
    ) -> Route:
        """`top` is the l1 at which each lane's first column enters. A waypoint has the l2 of the point after it."""
        is_stop, top = np.arange(self.l1.shape[1]) < self.length[:, None], top[:, None]
        last = np.fmin(np.c_[top, self.l1[:, :-1]], top)
        with np.errstate(all="ignore"):
            strides = np.log(np.maximum(self.l1, deepest * top) / last) / np.log(ratio)
        extra = np.where(is_stop & (self.l1 > 0) & (last > 0) & (strides > 1), np.ceil(strides) - 1, 0).astype(int)
        if not extra.any():
            return self
        stops = (extra + is_stop).ravel()
        goal = np.repeat(np.arange(stops.size), stops)  # the point that each stop leads to
        stride = np.arange(len(goal)) - np.repeat(np.cumsum(stops) - stops, stops) + 1
        arrives = stride == stops[goal]
        length = stops.reshape(extra.shape).sum(axis=1)
        is_used = np.arange(length.max()) < length[:, None]
        l1, l2, point = np.zeros(is_used.shape), np.zeros(is_used.shape), np.full(is_used.shape, -1)
        l1[is_used] = np.where(arrives, self.l1.ravel()[goal], last.ravel()[goal] * ratio**stride)
        l2[is_used] = self.l2.ravel()[goal]
        point[is_used] = np.where(arrives, self.point.ravel()[goal], -1)
        return Route(l1, l2, point, length)

    def stretch(self, first: np.ndarray, size: int, reach: float) -> tuple[Path, np.ndarray]:
        """Each lane's next `size` stops, padded with its last, and the point of each.

        Those whose l1 is under `reach` times the first one's do not count, unless it is 0.
        """
        at = np.minimum(first[:, None] + np.arange(size), (self.length[:, None] - 1).clip(0))
        at += np.arange(len(first))[:, None] * self.l1.shape[1]
        l1, l2, point = self.l1.take(at), self.l2.take(at), self.point.take(at)
        count = np.minimum(self.length - first, before_first((l1 < reach * l1[:, :1]) & (l1 > 0)))
        return Path(l1, l2, count.astype(np.int32)), point


def before_first(marked: np.ndarray) -> np.ndarray:
    """For each lane, how many stops come before its first marked one."""
    return np.where(marked.any(axis=1), marked.argmax(axis=1), marked.shape[1]).astype(np.int32)
