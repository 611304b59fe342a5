"""What a lane carries from round to round."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Rows
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.blocks import Blocks, Folds
from jaxlasso.linear.design import Scaling, reciprocal
from jaxlasso.linear.matrix import Matrix

# Priorities. An ordinary one is the l1 at which a column would enter, over the current l1.
URGENT, ALWAYS = 1e6, 1e12
_UNCHECKED = 1e5  # a product with a column that lies this many sds from 0 has too few digits left to check it
_UNDERFLOW = 1e-20  # covers values and products too small for float32


class Shared(NamedTuple):
    """The same for all lanes."""

    matrix: Matrix
    lower: AnyArray  # (p,), in the data's units
    upper: AnyArray
    has_intercept: AnyArray
    blocks: Blocks | None

    def pull(self, gradient: AnyArray, tile: slice = slice(None)) -> AnyArray:
        """The size of a gradient, unless a bound of 0 keeps the coefficient from following it."""
        upwards, downwards = gradient * (self.upper[tile] > 0), -gradient * (self.lower[tile] < 0)
        return upwards.clip(downwards)


class Response(NamedTuple):
    """Some of a lane's rows, with the null model's linear predictor there."""

    rows: Rows
    y: AnyArray  # as the loss takes it for training rows, and as a score does for test rows
    null: AnyArray  # (predictors, rows)


class Null(NamedTuple):
    """The model with no slopes."""

    level: AnyArray  # (predictors,), its intercept
    curvature: AnyArray  # the variance of a response at its mean. The solvers see the loss divided by this
    total: AnyArray  # its mean deviance, so divided


class Lane(NamedTuple):
    """What stays fixed along a path."""

    scaling: Scaling
    null: Null
    train: Response  # its weights sum to 1
    test: Response | None
    folds: Folds | None  # its rows, as shared blocks
    l1_factor: AnyArray  # (p,); infinite for a column that cannot be used
    l2_factor: AnyArray
    ridge: AnyArray | None

    @property
    def features(self) -> int:
        return self.l1_factor.shape[1]

    @property
    def predictors(self) -> int:
        return self.null.level.shape[1]


class Lookout(NamedTuple):
    """What a lane needs in order to watch the columns outside its working set."""

    to_l1: AnyArray  # (p,): turns a column's product with the residuals into the l1 at which it would enter
    standing: AnyArray  # (p,): added to each column's priority
    size: AnyArray  # (p,): at least the root mean square of each column, as it is stored
    inverse_share: AnyArray  # (n,): 0 for a row that the lane lacks


class Place(NamedTuple):
    """Where a lane's next round starts."""

    intercepts: AnyArray
    coef: AnyArray  # (coordinates,)
    priority: AnyArray


def intercept_seats(loss: Loss) -> int:
    """Under a quadratic loss the intercept needs no seat in a working set, since centring removes it."""
    return 0 if loss.is_quadratic else loss.predictors


def factors(scaling: Scaling, l1: AnyArray, l2: AnyArray, ridge: AnyArray | None) -> tuple[AnyArray | None, ...]:
    """A `Lane`'s last three fields, from factors that may be the same for all lanes."""
    xp, shape = scaling.mean.__array_namespace__(), scaling.mean.shape
    l1 = xp.where(scaling.inverse_scale > 0, l1, np.inf)
    return l1, xp.broadcast_to(l2, shape), None if ridge is None else xp.broadcast_to(ridge, shape)


def at_the_top(
    shared: Shared, lane: Lane, share: AnyArray, gradient: AnyArray, *, loss: Loss, has_choice: bool
) -> tuple[Place, AnyArray, Lookout | None]:
    """The null model, the least l1 that keeps it, and a lookout if there is a choice of columns.

    `gradient` is (predictors, p).
    """
    xp = gradient.__array_namespace__()
    entry = shared.pull(gradient) * reciprocal(lane.l1_factor * lane.scaling.unit)[:, None]
    entry = entry.reshape(len(entry), -1)
    top = entry.max(axis=1)
    place = Place(xp.zeros((len(entry), intercept_seats(loss))), xp.zeros_like(entry), entry * reciprocal(top)[:, None])
    return place, top, _lookout(lane, share) if has_choice else None


def _lookout(lane: Lane, share: AnyArray) -> Lookout:
    """Columns that no check can clear are always seated, and those that cannot be used come last."""
    own = lane.scaling
    is_unchecked = (lane.l1_factor == 0) | (abs(own.center) * own.inverse_scale > _UNCHECKED)
    return Lookout(
        to_l1=own.inverse_scale * reciprocal(lane.l1_factor * own.unit),
        standing=share.__array_namespace__().where(lane.l1_factor < np.inf, 2 * ALWAYS * is_unchecked, -1),
        size=reciprocal(own.inverse_scale) + abs(own.center) + _UNDERFLOW,
        inverse_share=reciprocal(share),
    )
