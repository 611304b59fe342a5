"""Where a path starts: each lane's scaling, its null model, and the loss's gradient there."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.null import null_level
from jaxlasso.engine.padding import compact
from jaxlasso.engine.steps import Steps
from jaxlasso.engine.tables import shared_matrix, shared_table
from jaxlasso.engine.threads import in_parallel, one_blas_thread
from jaxlasso.linear import design
from jaxlasso.linear.batched import pick
from jaxlasso.linear.matrix import Dense
from jaxlasso.linear.rounds.state import Null, Response

_CANCELS = 1e-4  # a variance under this share of the mean square has lost too many digits
_LEAST_DEVIANCE = 1e-6  # in units of the curvature; a constant count has none
_ROUNDING = 1e-14  # of the mean response: the error of a null model's residuals


class Survey(NamedTuple):
    scaling: design.Scaling
    gradient: np.ndarray  # (lanes, predictors, p): minus the loss's slope in each standardised column
    train: Response
    null: Null
    share: np.ndarray  # (lanes, n): each row's share of the weight


@one_blas_thread()  # its threads would go on spinning on the cores that the lanes need next
def survey(data: Data, lanes: Lanes, frame: design.Frame, fitted: np.ndarray | None = None) -> Survey:
    """A `fitted` linear predictor, (lanes, predictors, n), takes the place of the intercept."""
    loss, share = data.loss, lanes.train / lanes.train.sum(axis=1, keepdims=True)
    rows, level = compact(share), null_level(data, lanes, bool(frame.intercept) and fitted is None)
    y = loss.targets(data.y[lanes.response[:, None], rows.position], rows.weight)
    eta = level[:, :, None] + data.offset_at(rows.position)[:, None]
    if fitted is not None:
        eta += pick(fitted.mT, rows.position).mT
    if loss.is_quadratic:  # solved for the null model's residuals, so that a large mean costs no digits
        y, eta = y - eta, 0 * eta
    observed = y @ rows.weight[:, :, None]
    curvature = loss.variance(observed).mean(axis=(1, 2))
    total = 2 * np.vecdot(loss.value(y, eta), rows.weight) / curvature
    residual = np.zeros((*level.shape, len(data.X)))
    residual.mT[share > 0] = loss.derivatives(y, eta).residual.mT[rows.weight > 0]
    residual -= (residual @ share[:, :, None]) * frame.intercept  # as if the columns were centred
    own, gradient = _columns(data, share, residual * share[:, None], frame)
    if not loss.is_quadratic:
        total = np.maximum(total, _LEAST_DEVIANCE)
        gradient *= np.abs(gradient) > _ROUNDING * np.abs(observed).max(axis=1, keepdims=True)
    return Survey(own, gradient, Response(rows, y, eta), Null(level, curvature, total), share)


def _columns(
    data: Data, share: np.ndarray, residual: np.ndarray, frame: design.Frame
) -> tuple[design.Scaling, np.ndarray]:
    """Each lane's scaling, and the products of its standardised columns with the residuals."""
    table, matrix = shared_table(data, frame.intercept), shared_matrix(data, frame.intercept)
    (n, p), steps = data.X.shape, Steps(data.device)
    tiles = list(matrix.tiles(p, 8 * n))
    parts = in_parallel(lambda tile: steps(_moments)(matrix, share, residual, first=tile.start, end=tile.stop), tiles)
    mean, variance, products, is_sound = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    for lane in np.flatnonzero(~is_sound.all(axis=1)):
        columns, rows = np.flatnonzero(~is_sound[lane]), np.flatnonzero(share[lane])
        mean[lane, columns], apart = _deviations(table.columns[columns][:, rows], share[lane, rows])
        variance[lane, columns] = apart**2 @ share[lane, rows]
        if frame.intercept:
            products[lane][:, columns] = residual[lane][:, rows] @ apart.T
        else:
            products[lane][:, columns] = residual[lane][:, rows] @ (apart.T + mean[lane, columns])
    own = design.scaling(mean, variance, table.pivot[:p], frame)
    return own, products * own.inverse_scale[:, None]


def _moments(
    matrix: Dense, share: AnyArray, residual: AnyArray, *, first: int, end: int
) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
    """Means, variances and products by plain sums, and whether those kept enough digits. They nearly always do."""
    seen, total, squares = matrix.sums(slice(first, end), share)
    mean = total / seen.clip(_CANCELS)
    variance = squares - total * mean
    is_sound = (variance >= _CANCELS * squares) & (seen > _CANCELS)
    return mean, variance, matrix.products(slice(first, end), residual, mean), is_sound


def _deviations(x: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means, and deviations from them: exactly 0 for a missing value, and throughout a constant column."""
    is_seen = ~np.isnan(x)
    origin = np.nan_to_num(x[np.arange(len(x)), is_seen.argmax(axis=1)])
    differences = np.where(is_seen, x - origin[:, None], 0)
    shift = (differences @ share) * design.reciprocal(is_seen @ share)
    return origin + shift, np.where(is_seen, differences - shift[:, None], 0)
