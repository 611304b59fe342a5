"""A label that a fit's rows lack is treated as a missing number is: its indicators take their training means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Columns, Data, Lanes
from jaxlasso.core.fits import Store
from jaxlasso.engine import memory

Shares = dict[str, np.ndarray]  # for each text column, its levels' shares of the training rows


def level_shares(data: Data, train: np.ndarray) -> Shares:
    """Under the row weights of one lane, or of each."""
    total = train.sum(axis=-1, keepdims=True)
    return {name: train @ data.X[:, block] / total for name, block in data.columns.level_blocks().items()}


def filled(X: np.ndarray, columns: Columns, shares: Shares) -> np.ndarray:
    """X, with the shares in place of every label that has none. It is copied only if there is such a label."""
    given = X
    for name, block in columns.level_blocks().items():
        if name in shares and (unseen := ~X[:, block][:, shares[name] > 0].any(axis=1)).any():
            X = X.copy() if X is given else X
            X[unseen, block] = shares[name]
    return X


def with_stand_ins(data: Data, lanes: Lanes) -> tuple[Data, Lanes]:
    """The same problems, with a filled row added to the table wherever a lane tests a label that it never saw."""
    if lanes.test is None:
        return data, lanes
    unseen = np.zeros(lanes.test.shape, bool)
    for block in data.columns.level_blocks().values():
        is_lacking = lanes.train @ data.X[:, block] == 0
        if is_lacking.any():
            unseen |= (1.0 * is_lacking @ data.X[:, block].T > 0) & (lanes.test > 0)
    if not unseen.any():
        return data, lanes
    lane, row = np.nonzero(unseen)
    # Lanes that differ only in their response share their stand-ins.
    row_set = np.unique(lanes.train, axis=0, return_inverse=True)[1].ravel()
    _, first, slot = np.unique(row_set[lane] * len(data.X) + row, return_index=True, return_inverse=True)
    rows = np.r_[np.arange(len(data.X)), row[first]]
    memory.require(16 * len(rows) * (data.X.shape[1] + lanes.size), "Filling in the rare labels of every fold")
    wider = replace(data, source=None).take(rows)
    for own in np.unique(lane[first]):
        added = len(data.X) + np.flatnonzero(lane[first] == own)
        wider.X[added] = filled(wider.X[added], data.columns, level_shares(data, lanes.train[own]))
    train, test = (np.pad(side, ((0, 0), (0, len(first)))) for side in (lanes.train, lanes.test * ~unseen))
    test[lane, len(data.X) + slot] = lanes.test[lane, row]
    return wider, Lanes(train, lanes.response, test)


@dataclass(frozen=True)
class WithShares:
    """A `Store` whose fits know their levels' shares."""

    fitted: Store
    shares: Shares  # each is (lanes, levels)

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        own = replace(data, X=filled(data.X[rows], data.columns, self._own(lane)), cache={})
        return self.fitted.predict(own, slice(None), lane, points)

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return self.fitted.state(lane, point) | {"level_shares_": self._own(lane)}

    def _own(self, lane: int) -> Shares:
        return {name: shares[lane] for name, shares in self.shares.items()}
