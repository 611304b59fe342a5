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

    def first(self, rounds: int, depth: int) -> "Forest":
        """The first `rounds` rounds, without the room for levels below `depth`."""
        sizes = (2**depth,) * 4 + (2 ** (depth + 1),)
        parts: list[Any] = list(self)
        return Forest._make(part[:rounds, :, :size] for part, size in zip(parts, sizes, strict=True))

    def staged(self, X: NDArray, stages: NDArray) -> NDArray:
        """The sum of the first k rounds for each k in `stages`, as (stages, outputs, rows)."""
        rounds, outputs, nodes = self.column.shape
        column, threshold, missing_left, gain, value = (np.ravel(part) for part in self)
        root = nodes * np.arange(rounds * outputs)[:, None]
        total = np.empty((len(stages), outputs, len(X)))
        step = max(1, _CHUNK // max(1, rounds * outputs))
        for start in range(0, len(X), step):
            block = X[start : start + step]
            row, node = np.arange(len(block)), np.ones((len(root), len(block)), np.intp)
            for _ in range(nodes.bit_length() - 1):
                at = root + node
                right = goes_right(block[row, column[at]], threshold[at], missing_left[at])
                node = np.where(gain[at] > 0, 2 * node + right, node)
            sums = np.zeros((rounds + 1, outputs, len(block)))
            np.cumsum(value[2 * root + node].reshape(sums[1:].shape), axis=0, out=sums[1:])
            total[:, :, start : start + step] = sums[stages]
        return total

    def gain_by_column(self, columns: int) -> NDArray:
        """The total gain of each column's splits."""
        return np.bincount(self.column.ravel(), self.gain.ravel(), columns).astype(float)
