"""Where a path starts: each lane's scaling, its null model, and the loss's gradient there."""

from __future__ import annotations

from typing import NamedTuple

import jax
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


class _Moments(NamedTuple):
    mean: AnyArray
    variance: AnyArray
    products: AnyArray  # with the residuals


def survey(data: Data, lanes: Lanes, frame: design.Frame, fitted: np.ndarray | None = None) -> Survey:
    """A `fitted` linear predictor, (lanes, predictors, n), takes the place of the intercept."""
    return Steps(data.device).fetch(survey_in_place(data, lanes, frame, fitted))


@one_blas_thread()  # its threads would go on spinning on the cores that the lanes need next
def survey_in_place(data: Data, lanes: Lanes, frame: design.Frame, fitted: np.ndarray | None = None) -> Survey:
    """The scaling and the gradient stay where the steps run."""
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
    noise = np.zeros((lanes.size, 1, 1))
    if not loss.is_quadratic:
        total, noise = np.maximum(total, _LEAST_DEVIANCE), _ROUNDING * np.abs(observed).max(axis=1, keepdims=True)
    own, gradient = _columns(data, share, residual * share[:, None], frame, noise)
    return Survey(own, gradient, Response(rows, y, eta), Null(level, curvature, total), share)


def _columns(
    data: Data, share: np.ndarray, residual: np.ndarray, frame: design.Frame, noise: np.ndarray
) -> tuple[design.Scaling, AnyArray]:
    """Each lane's scaling, and the products of its standardised columns with the residuals, unless under `noise`."""
    table, matrix = shared_table(data, frame.intercept), shared_matrix(data, frame.intercept)
    (n, p), steps = data.X.shape, Steps(data.device)

    def of_tile(tile: slice) -> tuple[design.Scaling, AnyArray]:
        moments, is_sound, are_all_sound = steps(_moments)(matrix, share, residual, first=tile.start, end=tile.stop)
        if not are_all_sound:
            moments = _Moments(*(np.array(values) for values in moments))
            _mend(moments, np.asarray(is_sound), table.columns[tile], share, residual, frame)
        return steps(_standardised)(moments, table.pivot[tile], frame, noise)

    parts = list(in_parallel(of_tile, list(matrix.tiles(p, 8 * n))))
    return parts[0] if len(parts) == 1 else jax.tree.map(lambda *each: np.concatenate(each, axis=-1), *parts)


def _moments(
    matrix: Dense, share: AnyArray, residual: AnyArray, *, first: int, end: int
) -> tuple[_Moments, AnyArray, AnyArray]:
    """By plain sums. Also says whether those kept enough digits, each and all. They nearly always do."""
    seen, total, squares = matrix.sums(slice(first, end), share)
    mean = total / seen.clip(_CANCELS)
    variance = squares - total * mean
    is_sound = (variance >= _CANCELS * squares) & (seen > _CANCELS)
    return _Moments(mean, variance, matrix.products(slice(first, end), residual, mean)), is_sound, is_sound.all()


def _mend(
    moments: _Moments, is_sound: np.ndarray, x: np.ndarray, share: np.ndarray, residual: np.ndarray, frame: design.Frame
) -> None:
    """Work out again from deviations, in place, the moments that lost too many digits."""
    for lane in np.flatnonzero(~is_sound.all(axis=1)):
        columns, rows = np.flatnonzero(~is_sound[lane]), np.flatnonzero(share[lane])
        mean, apart = _deviations(x[columns][:, rows], share[lane, rows])
        moments.mean[lane, columns], moments.variance[lane, columns] = mean, apart**2 @ share[lane, rows]
        moments.products[lane][:, columns] = residual[lane][:, rows] @ (apart.T + (0 if frame.intercept else mean))


def _standardised(
    moments: _Moments, pivot: AnyArray, frame: design.Frame, noise: AnyArray
) -> tuple[design.Scaling, AnyArray]:
    own = design.scaling(moments.mean, moments.variance, pivot, frame)
    gradient = moments.products * own.inverse_scale[:, None]
    return own, gradient * (abs(gradient) > noise)


def _deviations(x: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means, and deviations from them: exactly 0 for a missing value, and throughout a constant column."""
    is_seen = ~np.isnan(x)
    origin = np.nan_to_num(x[np.arange(len(x)), is_seen.argmax(axis=1)])
    differences = np.where(is_seen, x - origin[:, None], 0)
    shift = (differences @ share) * design.reciprocal(is_seen @ share)
    return origin + shift, np.where(is_seen, differences - shift[:, None], 0)
