"""Fitted trees on the host: prediction and importances."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxlasso.trees.growth import goes_right

# Trees × rows that are walked at once: enough to hide NumPy's overhead, few enough to stay in cache.
_CHUNK = 2**16


class Forest(NamedTuple):
    """Trees as heaps, shaped (rounds, outputs, nodes). Node 1 is the root, and `gain` is 0 at a leaf.

    `value` has twice as many nodes as the others, since the deepest level cannot split.
    """

    column: NDArray[np.int32]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    gain: NDArray[np.float64]
    value: NDArray[np.float64]

    @classmethod
    def empty(cls, outputs: int, depth: int) -> "Forest":
        """No rounds."""
        splits = (np.empty((0, outputs, 2**depth), dtype) for dtype in (np.int32, float, bool, float))
        return cls._make((*splits, np.empty((0, outputs, 2 ** (depth + 1)))))

    def first(self, rounds: int, depth: int) -> "Forest":
        """The first `rounds` rounds, without the room for levels below `depth`."""
        sizes = (2**depth,) * 4 + (2 ** (depth + 1),)
        parts: list[Any] = list(self)
        return Forest._make(part[:rounds, :, :size] for part, size in zip(parts, sizes, strict=True))

    def staged(self, X: NDArray, stages: NDArray) -> NDArray:
        """The sum of the first k rounds for each k in `stages`, as (stages, outputs, rows)."""
        rounds, outputs, nodes = self.column.shape
        root, splits = nodes * np.arange(rounds * outputs)[:, None], self.gain > 0
        # A leaf sends every row left, and is its own left child.
        to_left = (splits * np.arange(nodes)).ravel() + np.arange(splits.size)
        threshold, missing_left = np.where(splits, self.threshold, np.nan), self.missing_left | ~splits
        column, total = self.column.astype(np.intp), np.empty((len(stages), outputs, len(X)))
        step = max(1, _CHUNK // max(1, rounds * outputs))
        for start in range(0, len(X), step):
            block = np.ascontiguousarray(X[start : start + step])
            row, at = X.shape[1] * np.arange(len(block)), np.repeat(root + 1, len(block), axis=1)
            has_missing = np.isnan(block).any()
            for _ in range(nodes.bit_length() - 1):
                x, cut = _take(block, _take(column, at) + row), _take(threshold, at)
                at = _take(to_left, at) + (goes_right(x, cut, _take(missing_left, at)) if has_missing else x >= cut)
            leaves = _take(self.value, at + root).reshape(rounds, outputs, len(block))
            so_far, done = np.zeros(leaves.shape[1:]), 0
            for stage in np.argsort(stages):
                so_far, done = so_far + leaves[done : stages[stage]].sum(axis=0), stages[stage]
                total[stage, :, start : start + step] = so_far
        return total

    def gain_by_column(self, columns: int) -> NDArray:
        """The total gain of each column's splits."""
        return np.bincount(self.column.ravel(), self.gain.ravel(), columns).astype(float)


def _take(array: NDArray, index: NDArray) -> NDArray:
    """From the flattened array. The indices are in range, and this mode is the quickest."""
    return array.take(index, mode="wrap")
