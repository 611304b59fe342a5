"""Screen simulated tables on the host, where they are drawn, so that only the kept columns go to a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxlasso.core.data import Lanes
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import marked_at, positions_of
from jaxlasso.linear import adaptive, screening
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.screens import ISIS, SIS
from jaxlasso.selection.inputs import check_data
from jaxlasso.studies.designs import Sample


def screen_samples(screen: Any, samples: Sequence[Sample], train: np.ndarray) -> np.ndarray:
    """(samples, row sets, p), true for the columns that `screen` keeps."""
    p = len(samples[0].coef)
    if type(screen) is SIS or (type(screen) is ISIS and screen.penalty == "lasso"):
        size = screen.sizes(train, p)
        tables = _Tables(samples, train)
        if tables.trusted and (type(screen) is SIS or size.max() <= adaptive.MOST_COLUMNS):
            kept = screen.choose(tables, np.tile(size, len(samples)), np.zeros(p, bool), np.ones(p, bool))
            if tables.trusted:
                return np.asarray(kept.reshape(len(samples), -1, p))
    model, lanes = AdaptiveElasticNet(), Lanes(train, np.zeros(len(train), int))
    each = (check_data(model, sample.X, sample.y, device="cpu") for sample in samples)
    return np.array([screen.select(model, data, lanes, np.ones(p)) for data in each])


class _Tables:
    """An `Association` over several tables, in which a lane is a table and a row set.

    It has the fast forms alone, and is no longer `trusted` once one of them has lost digits.
    """

    def __init__(self, samples: Sequence[Sample], train: np.ndarray) -> None:
        self._columns, self._y = (
            [sample.X.T for sample in samples],
            np.array([sample.y for sample in samples]),
        )
        self._train = train
        with np.errstate(all="ignore"):
            found = [
                screening.correlations(columns, (train, np.broadcast_to(y, train.shape)))
                for columns, y in zip(self._columns, self._y, strict=True)
            ]
        self.correlation, self._variance, sd, accurate = map(np.concatenate, zip(*found, strict=True))
        self.trusted = accurate.all() and np.isfinite(sd).all()
        self._directions: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def support(self, lanes: np.ndarray, candidates: np.ndarray, most: int, penalty: str) -> np.ndarray:
        table, row_set = np.divmod(lanes, len(self._train))
        positions = positions_of(candidates[lanes], most)
        x = np.empty((*positions.shape, self._y.shape[1]))
        for i, own in enumerate(table):
            x[i] = self._columns[own][positions[i]]
        batch: Any = (self._train[row_set], self._y[table], positions)
        used, gap, directions = run(
            adaptive.screening_round,
            np.int32(AdaptiveElasticNet().max_iter),
            (x, screening.Lane(*batch)),
            device="cpu",
            lane_bytes=4 * x[0].nbytes,
        )
        self.trusted &= (gap <= adaptive.EXACT).all()
        needed = np.c_[np.ones(len(lanes), bool), used]
        self._directions = dict(zip(lanes, zip(directions, needed, strict=True), strict=True))
        return marked_at(positions, used, candidates.shape[1])

    def partial(self, lanes: np.ndarray, given: np.ndarray, most: int) -> np.ndarray:
        """Given the last supports. The directions of all of a table's lanes make one product with it."""
        table = lanes // len(self._train)
        found: list[np.ndarray] = []
        for own in np.split(lanes, np.flatnonzero(np.diff(table)) + 1):
            parts = [rows[needed] for rows, needed in map(self._directions.__getitem__, own)]
            projections = np.concatenate(parts) @ self._columns[own[0] // len(self._train)].T
            each = np.split(projections, np.cumsum([len(part) for part in parts])[:-1])
            found += map(screening.from_projections, each, self._variance[own])
        return np.array(found)
