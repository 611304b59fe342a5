"""Launching the ridge kernel, and the grid of alphas that its spectrum calls for."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact, pad
from jaxlasso.linear import ridge
from jaxlasso.models import linear

_ABOVE, _BELOW, _MOST_DECADES = 100.0, 1e-6, 13.0  # data with little noise wants next to no shrinkage


def run_ridge(
    model: Any, data: Data, lanes: Lanes, alpha: np.ndarray, factor: np.ndarray, metric: Metric | None, keep: bool
) -> Any:
    """A `ridge.Result` for `alpha` (lanes, points), with the points padded."""
    table = linear.shared_table(data, model.fit_intercept)
    features, train, points = len(table.columns), compact(lanes.train), bucket(alpha.shape[1])
    if keep:
        memory.require(48 * alpha.size * features, f"Keeping {alpha.size:,} dense fits")
    factor = np.broadcast_to(pad(factor, features, fill=np.inf), (lanes.size, features))
    batch: Any = (train, linear.test_rows(lanes, metric), lanes.response, pad(np.nan_to_num(alpha), points), factor)
    shared: Any = (table, linear.responses(data), model.frame)
    return run(
        ridge.solve_ridge,
        ridge.Shared(*shared),
        ridge.Lane(*batch),
        device=data.device,
        lane_bytes=8 * (5 * table.columns.size + 2 * points * sum(table.columns.shape)),
        metric=metric,
        keep=keep,
        missing=data.has_missing,
    )


def spectrum_range(
    model: Any, data: Data, row_sets: Lanes, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ridge has no alpha that zeroes everything, so its grid spans the eigenvalues, with room on both sides."""
    penalised = np.where(factor > 0, factor, np.inf)
    scaled = model.with_params({"standardize": True})
    spectrum = run_ridge(scaled, data, row_sets, np.ones((row_sets.size, 1)), penalised, None, keep=False).spectrum
    greatest = np.where(spectrum[:, -1] > 0, spectrum[:, -1], 1)
    least = np.where(spectrum > 0, spectrum, greatest[:, None]).min(axis=1)
    decades = np.minimum(np.log10(_ABOVE * greatest / (_BELOW * least)), _MOST_DECADES)
    if not model.standardize:  # the columns' variances stretch the spectrum by at most their own range
        unit = linear.run_survey(
            data, row_sets.train, linear.responses(data)[row_sets.response], model.frame
        ).scaling.unit
        unit = np.where(unit > 0, unit, np.where(unit.any(axis=1), unit.max(axis=1), 1)[:, None])
        greatest, decades = greatest / unit.min(axis=1) ** 2, decades + 2 * np.ptp(np.log10(unit), axis=1)
    return _ABOVE * greatest, decades, decades
