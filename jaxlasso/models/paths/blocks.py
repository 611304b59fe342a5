"""Find the row blocks that the lanes' training sets are unions of, and multiply each out once."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import compact
from jaxlasso.linear.blocks import block_moments
from jaxlasso.models.paths.job import Job

_WORTH_SHARING = 2**24  # multiplications for one lane's Gram matrix; fewer cost less than the extra launch
_MOST_BLOCKS = 12  # in one family of lanes


def shared_blocks(job: Job) -> tuple[Any, np.ndarray | None, np.ndarray | None]:
    """The moments of every block, each lane's blocks, and its test block; or Nones where sharing would not pay."""
    train, columns = job.lanes.train, job.shared.table.columns
    features = len(columns)
    if job.data.has_missing or len(train) == 1 or job.rows * features**2 < _WORTH_SHARING:
        return None, None, None  # a fold imputes its own means, so with missing values no two folds share a block
    weight, present = train.max(axis=0), train > 0
    if not (train == present * weight).all():
        return None, None, None
    keys = [row.tobytes() for row in np.packbits(present, axis=1)]
    first = {key: lane for lane, key in reversed(list(enumerate(keys)))}  # many responses repeat the row sets
    distinct = sorted(first.values())
    masks, members = _partition(present[distinct])
    sizes = masks.sum(axis=1)
    size = 16 * len(masks) * features * (features + len(job.shared.y))
    if len(masks) * sizes.max() > 0.7 * job.rows * len(train) or size > memory.budget(job.data.device) // 2:
        return None, None, None
    blocks = run(
        block_moments,
        (columns, job.shared.y),
        compact(masks * weight),
        device=job.data.device,
        fused_sums=True,
        lane_bytes=8 * (features + len(job.shared.y)) * (3 * int(sizes.max()) + features),
    )
    return blocks, members[np.searchsorted(distinct, [first[key] for key in keys])], _test_blocks(job, masks, weight)


def _test_blocks(job: Job, masks: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """Under K-fold splits each lane's test rows are one block, whose moments give the mean squared error."""
    test, metric = job.lanes.test, job.method.metric
    if test is None or metric is None or metric.name != "mse" or not (test == (test > 0) * weight).all():
        return None
    packed = np.packbits([np.zeros_like(masks[0]), *masks], axis=1)
    number = {row.tobytes(): block for block, row in enumerate(packed, -1)}
    found = [number.get(row.tobytes()) for row in np.packbits(test > 0, axis=1)]
    return None if None in found else np.array(found, np.int32)


def _partition(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Block masks, and for each row set its blocks, padded with -1.

    Neighbouring row sets, such as the folds of one tuning, form a family for as long as they cut the rows into no
    more blocks than there are row sets, give or take two.
    """
    masks: list[np.ndarray] = []
    members: list[np.ndarray] = []
    start = 0
    while start < len(present):
        pattern, stop = present[start].astype(np.int64), start + 1
        while stop < min(len(present), start + _MOST_BLOCKS):
            finer = pattern | (present[stop].astype(np.int64) << (stop - start))
            if np.count_nonzero(np.bincount(finer)[1:]) > min(stop - start + 3, _MOST_BLOCKS):
                break
            pattern, stop = finer, stop + 1
        codes = np.flatnonzero(np.bincount(pattern)[1:]) + 1
        members += [len(masks) + np.flatnonzero(codes >> bit & 1) for bit in range(stop - start)]
        masks += list(pattern == codes[:, None])
        start = stop
    padded = np.full((len(members), max(map(len, members))), -1, np.int32)
    for lane, own in enumerate(members):
        padded[lane, : len(own)] = own
    return np.array(masks), padded
