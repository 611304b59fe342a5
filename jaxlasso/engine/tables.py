"""The table in the forms that linear models read. Each is built once per call."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory
from jaxlasso.engine.padding import aligned_zeros, bucket, pad
from jaxlasso.engine.steps import Steps
from jaxlasso.engine.threads import in_parallel, one_blas_thread
from jaxlasso.linear import blocks
from jaxlasso.linear.design import Table
from jaxlasso.linear.matrix import Dense

_SMALLEST = 1e-140  # squares of smaller differences underflow
_LARGEST_COARSE = 1e10
_WORTH_SHARING = 2**24  # multiplications for one lane's Gram matrix; fewer cost less than finding the blocks
_LEAST_SAVING = 0.3  # of the rows that would be multiplied out


class SharedBlocks(NamedTuple):
    moments: blocks.Blocks
    folds: blocks.Folds
    holds_tests: bool  # every lane's test rows are one block, as under K-fold splits


def shared_table(data: Data, intercept: bool) -> Table:
    """X by columns, padded to buckets."""
    if (key := ("table", bool(intercept))) not in data.on_host:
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
        data.on_host[key] = Table(columns, pad(pivot, len(columns)))
    return cast(Table, data.on_host[key])


def checking_matrix(data: Data, intercept: bool) -> Dense:
    """The shared matrix with its coarse copy, unless that would have gaps or be near the limits of float32.

    A device has none: whether float64 must decide depends on the data, and so would the programs that it compiles.
    """
    if (key := ("coarse", bool(intercept))) not in data.cache:
        matrix, columns = shared_matrix(data, intercept), shared_table(data, intercept).columns
        if not (data.has_missing or Steps(data.device).are_compiled):
            with np.errstate(over="ignore"):
                coarse = columns.astype(np.float32)
            if max(coarse.max(), -coarse.min()) < _LARGEST_COARSE:
                matrix = matrix._replace(coarse=coarse)
        data.cache[key] = matrix
    placed: Dense = data.cache[key]
    return placed


def shared_matrix(data: Data, intercept: bool) -> Dense:
    """The shared table, where the steps of a path run."""
    if (key := ("matrix", bool(intercept))) not in data.cache:
        matrix = Dense(*shared_table(data, intercept), absent=None)
        if data.has_missing:
            memory.require(2 * matrix.columns.nbytes, "Marking the missing values")
            is_missing = np.isnan(matrix.columns)
            matrix = matrix._replace(columns=np.where(is_missing, 0, matrix.columns), absent=1.0 * is_missing)
        data.cache[key] = Steps(data.device).place(matrix)
    placed: Dense = data.cache[key]
    return placed


@one_blas_thread()
def shared_blocks(data: Data, lanes: Lanes, intercept: bool) -> SharedBlocks | None:
    """The row blocks that the lanes' training sets are unions of.

    None where sharing would not pay, as on a device. A fold imputes its own means, so with missing values no two
    share a block.
    """
    train, p = lanes.train, data.X.shape[1]
    if Steps(data.device).are_compiled or data.has_missing or len(train) == 1 or len(data.X) * p**2 < _WORTH_SHARING:
        return None
    weight, present = train.max(axis=0), train > 0
    if not (train == present * weight).all():
        return None
    keys = [row.tobytes() for row in np.packbits(present, axis=1)]
    first = {key: lane for lane, key in reversed(list(enumerate(keys)))}  # many responses repeat the row sets
    distinct = sorted(first.values())
    masks, members = blocks.partition(present[distinct])
    if (
        masks.sum() > (1 - _LEAST_SAVING) * present.sum()
        or 16 * len(masks) * p * (p + len(data.y)) > memory.budget() // 2
    ):
        return None
    columns, responses = (
        shared_matrix(data, intercept).columns[:p],
        data.y if data.offset is None else data.y - data.offset,
    )

    def moments(mask: np.ndarray) -> blocks.Blocks:
        return blocks.moments(columns, responses, np.flatnonzero(mask), weight[mask])

    stacked = blocks.Blocks(*map(np.stack, zip(*in_parallel(moments, list(masks)), strict=True)))
    test = np.zeros_like(train) if lanes.test is None else lanes.test
    number = {row.tobytes(): k for k, row in enumerate(np.packbits([np.zeros_like(masks[0]), *masks], axis=1), -1)}
    tested = [number.get(row.tobytes(), -2) for row in np.packbits(test > 0, axis=1)]
    own = members[np.searchsorted(distinct, [first[key] for key in keys])]
    are_blocks = min(tested) > -2 and bool((test == (test > 0) * weight).all())
    return SharedBlocks(stacked, blocks.Folds(own, np.array(tested), lanes.response), are_blocks)


def extremes(X: np.ndarray, axis: int, missing: bool) -> list[np.ndarray]:
    return [each.reduce(X, axis) for each in ((np.fmin, np.fmax) if missing else (np.minimum, np.maximum))]
