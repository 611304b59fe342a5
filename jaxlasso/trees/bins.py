"""Quantile bins, cut on the host from a lane's own rows.

Each column gets at most 255 bins of about equal weight. One more bin holds the missing values.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from jaxlasso.trees.splits import midway

BINS = 256
MISSING = BINS - 1
PACKED = 4  # columns


class Bins(NamedTuple):
    """Every row's bin, and the threshold just above each bin: NaN where no split can follow it."""

    packed: Int[Array, "columns/4 rows"]  # four columns to a word, which is read at the cost of one
    threshold: Float[Array, "columns bins"]


def unpacked(words: Int[Array, "*shape"], column: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """The bins of these columns, from their words."""
    return words >> 8 * (column & (PACKED - 1)) & (BINS - 1)


def cut_table(X: np.ndarray, weight: np.ndarray, rows: int, columns: int) -> Bins:
    """Bin every column of `X`, whose rows all have positive weight, and pad it to this size."""
    packed, threshold = np.zeros((columns // PACKED, rows), np.uint32), np.full((columns, BINS), np.nan)
    for column, x in enumerate(X.T):
        present = ~np.isnan(x)
        values, value_of_row = np.unique(x[present], return_inverse=True)
        bin_of_value = np.arange(len(values))
        if len(values) > MISSING:
            mass = np.bincount(value_of_row, weight[present])
            through = mass.cumsum()
            # A value has the bin of its middle, so a rare one beside a common one keeps a bin of its own.
            bin_of_value = np.minimum(MISSING * (2 * through - mass) / (2 * through[-1]), MISSING - 1).astype(int)
        bin_of_row = np.full(len(x), MISSING, np.uint32)
        bin_of_row[present] = bin_of_value[value_of_row]
        packed[column // PACKED, : len(x)] |= bin_of_row << 8 * (column % PACKED)
        last = np.flatnonzero(np.diff(bin_of_value, append=MISSING))
        threshold[column, bin_of_value[last]] = midway(values[last], np.append(values, np.nan)[last + 1])
    return Bins._make((packed.view(np.int32), threshold))
