"""Gram matrices shared between folds. Folds are unions of a few row blocks, so each block is multiplied out once.

Each block is centred on its own mean, and blocks are only ever added. Subtracting the held-out rows from a total would
be as fast, but would let those rows into the fold through rounding.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.linear.design import Scaling

_MOST_BLOCKS = 12  # in one family of row sets


class Folds(NamedTuple):
    """Lanes as unions of blocks."""

    train: np.ndarray  # (lanes, blocks), padded with -1
    test: np.ndarray  # each lane's one block, or -1 for none
    response: np.ndarray


class Blocks(NamedTuple):
    """For each block, its weight, the weighted means of the columns x and responses y, and mean products about them."""

    weight: np.ndarray
    x_mean: np.ndarray
    y_mean: np.ndarray
    xx: np.ndarray
    yx: np.ndarray
    yy: np.ndarray

    def products_of(self, folds: Folds, own: Scaling, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's mean products of its standardised columns: with each other, and with y less its `level`."""
        weight = self.weight[folds.train] * (folds.train >= 0)
        share = weight / weight.sum(axis=1, keepdims=True)
        block, response = np.maximum(folds.train, folds.train[:, :1]), folds.response[:, None]
        x_apart, y_apart = self.x_mean[block] - own.center[:, None], self.y_mean[block, response] - level[:, None]
        yx = (share[:, None] @ (self.yx[block, response] + y_apart[:, :, None] * x_apart))[:, 0]
        within = share[:, None] @ self.xx[block].reshape(*block.shape, -1)
        gram = (x_apart * share[:, :, None]).mT @ x_apart
        gram += within.reshape(gram.shape)
        gram *= own.inverse_scale[:, :, None]
        gram *= own.inverse_scale[:, None]
        return gram, yx * own.inverse_scale

    def mean_square_error(self, folds: Folds, slopes: np.ndarray, center: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Of each lane's fits on its test block, from the block's moments alone. NaN for a lane that has none."""
        block, response = folds.test, folds.response
        shift = (slopes @ (self.x_mean[block] - center)[:, :, None])[:, :, 0]
        bias = (self.y_mean[block, response] - level)[:, None] - shift
        explained = (slopes * (2 * self.yx[block, response][:, None] - slopes @ self.xx[block])).sum(axis=-1)
        error = bias**2 + (self.yy[block, response][:, None] - explained).clip(0)
        return np.where(block[:, None] < 0, np.nan, error)


def moments(columns: np.ndarray, responses: np.ndarray, position: np.ndarray, weight: np.ndarray) -> Blocks:
    """Of the one block with these rows."""
    share = weight / weight.sum()
    (x, x_mean), (y, y_mean) = (_deviations(part.take(position, axis=1), share) for part in (columns, responses))
    return Blocks(weight.sum(), x_mean, y_mean, x @ x.T, y @ x.T, (y * y).sum(axis=1))


def _deviations(x: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the mean, times the root of each row's share. They go by way of one row, so that a constant's are 0."""
    origin = x[:, 0].copy()
    x -= origin[:, None]
    shift = x @ share
    x -= shift[:, None]
    x *= share**0.5
    return x, origin + shift


def partition(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
