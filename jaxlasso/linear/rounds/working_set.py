"""A working set and its problem. It seats the intercepts first, then its coordinates, then padding.

The predictors compete for the seats, or else take them in `turns`. With seats for everything they take turns at each
column, which is then gathered once.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Rows
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.batched import after, gram, largest, padded, pick, repeated_to, scattered
from jaxlasso.linear.design import Scaling, reciprocal
from jaxlasso.linear.likelihood import Likelihood
from jaxlasso.linear.penalties.base import Refit
from jaxlasso.linear.program import Task
from jaxlasso.linear.quadratic import DataForm, GramForm, Limits, Path, Quadratic, Terms
from jaxlasso.linear.rounds.state import ALWAYS, Lane, Lookout, Place, Shared, intercept_seats


class Seats(NamedTuple):
    """A working set, without its padding. Only `terms` and `start` have the intercepts."""

    chosen: AnyArray  # coordinates
    gathered: AnyArray  # their columns, which appear once each if they are shared
    scaling: Scaling
    terms: Terms  # for the coefficients of standardised columns
    start: AnyArray

    @property
    def intercepts(self) -> int:
        return self.start.shape[1] - self.chosen.shape[1]

    @property
    def per_column(self) -> int:
        return self.chosen.shape[1] // self.gathered.shape[1]

    def own(self, coef: AnyArray) -> AnyArray:
        """A program's coefficients, without its padding."""
        return coef[..., : self.start.shape[1]]

    def columns(self, shared: Shared, lane: Lane, rows: Rows) -> AnyArray:
        """(columns, rows): ones for the intercepts, then the standardised columns."""
        own = Scaling(*(values[:, :: self.per_column] for values in self.scaling))
        z = shared.matrix.standardised(self.gathered, rows.position, own)
        return after(z.__array_namespace__().ones((len(z), self.intercepts // self.per_column, z.shape[2])), z)

    def membership(self, lane: Lane) -> AnyArray:
        """(predictors, seats): 1 at each seat's predictor."""
        each = np.arange(lane.predictors)
        predictor = after(0 * self.start[:, : self.intercepts] + each[: self.intercepts], self.chosen // lane.features)
        return 1.0 * (predictor[:, None] == each[:, None])

    def effect(self, lane: Lane, z: AnyArray, coef: AnyArray) -> AnyArray:
        """(fits, predictors, rows): what each fit adds to the null model's linear predictor."""
        lanes, fits, seats = coef.shape
        if self.per_column > 1:
            coef = coef.reshape(lanes, fits, -1, self.per_column).mT.reshape(lanes, -1, z.shape[1])
        elif lane.predictors > 1:
            coef = (coef[:, :, None] * self.membership(lane)[:, None]).reshape(lanes, -1, seats)
        return (coef @ z).reshape(lanes, fits, lane.predictors, -1)


def first_task(
    shared: Shared,
    lane: Lane,
    watch: Lookout | None,
    place: Place,
    path: Path,
    limits: Limits,
    *,
    loss: Loss,
    size: int,
    rows: int | None,
    turns: int,
) -> tuple[Seats, Task, AnyArray | None]:
    """A working set, its elastic net for a program of `size` seats and so many `rows`, and its columns."""
    seats, curvature = _screen(shared, lane, watch, place, loss, size, turns), lane.null.curvature[:, None]
    problem, z = _pose(shared, lane, seats, loss, size, rows)
    # An empty seat has both bounds at 0, and an l1 factor of 1.
    terms = Terms(*(padded(values, size) for values in seats.terms))
    terms = terms._replace(l1_factor=terms.l1_factor + (np.arange(size) >= seats.start.shape[1]))
    path = path._replace(l1=path.l1 / curvature, l2=path.l2 / curvature)
    return seats, Task(problem, terms, path, limits, padded(seats.start, size)), z


def next_task(
    seats: Seats, terms: Terms, path: Path, coef: AnyArray, *, refit: Refit, loss: Loss
) -> tuple[Terms, Path, AnyArray]:
    """The terms, path and start of a refit, from those of the first task and the last fit's `coef`."""
    unit = padded(after(0 * seats.start[:, : seats.intercepts], seats.scaling.unit), coef.shape[2])
    terms, path = refit.pose(coef, terms, path, unit)
    # Otherwise each point starts from its last fit.
    follows_path = terms.lower.ndim == 2 and (loss.is_quadratic or not refit.frees_slopes)
    return terms, path, coef[:, 0] if follows_path else coef


def _screen(
    shared: Shared, lane: Lane, watch: Lookout | None, place: Place, loss: Loss, size: int, turns: int
) -> Seats:
    """The support, and then the coordinates that are closest to entering, up to `size` seats in all."""
    xp, priority = place.coef.__array_namespace__(), place.priority
    if watch is not None:
        by_predictor = priority.reshape(len(priority), -1, lane.features).clip(0, ALWAYS) + watch.standing[:, None]
        priority = xp.where(place.coef != 0, np.inf, by_predictor.reshape(priority.shape))
    lanes, width = len(priority), priority.shape[1] // turns
    count = min((size - intercept_seats(loss)) // turns, width)
    by_turn = largest(priority.reshape(-1, width), count).reshape(lanes, turns, count)
    chosen = (by_turn.mT + width * np.arange(turns)).reshape(lanes, -1)
    column = chosen % lane.features
    own, l1_factor = Scaling(*(pick(values, column) for values in lane.scaling)), pick(lane.l1_factor, column)
    is_usable, scale = l1_factor < np.inf, reciprocal(own.inverse_scale)
    terms = Terms(
        l1_factor=xp.where(is_usable, l1_factor * own.unit, 1),
        l2_factor=xp.where(is_usable, pick(lane.l2_factor, column) * own.unit**2, 0),
        lower=xp.where(is_usable, shared.lower[column] * scale, 0),
        upper=xp.where(is_usable, shared.upper[column] * scale, 0),
    )
    if intercept_seats(loss):
        none = xp.zeros_like(place.intercepts)
        freedom = none + xp.where(shared.has_intercept, np.inf, 0)
        terms = Terms(*map(after, Terms(none, none, -freedom, freedom), terms))
    return Seats(
        chosen,
        column[:, ::turns] if count == width else column,
        own,
        terms,
        after(place.intercepts, pick(place.coef, chosen)),
    )


def _pose(
    shared: Shared, lane: Lane, seats: Seats, loss: Loss, size: int, rows: int | None
) -> tuple[Quadratic | Likelihood, AnyArray | None]:
    """The loss on the working set, padded to `size` seats and so many `rows`, or with none as a Gram matrix.

    Also returns its standardised columns, unless shared blocks made them needless.
    """
    train, null = lane.train, lane.null
    if shared.blocks is not None and lane.folds is not None and rows is None:
        shared_gram, products = shared.blocks.products_of(lane.folds, seats.scaling, null.level[:, 0])
        return GramForm(padded(shared_gram, size, size), padded(products, size), null.total), None
    z = seats.columns(shared, lane, train.rows)
    if loss.is_quadratic:
        root = train.rows.weight**0.5
        weighted, target = padded(z * root[:, None], size, rows or z.shape[2]), train.y[:, 0] * root
        if rows is not None:
            return DataForm(weighted, padded(target, rows)), z
        return GramForm(gram(weighted), (weighted @ target[:, :, None])[:, :, 0], null.total), z
    assert rows is not None
    ridge = None
    if lane.ridge is not None:
        ridge = pick(lane.ridge, seats.chosen % lane.features) * seats.scaling.inverse_scale**2
        ridge = padded(after(0 * null.level, ridge / null.curvature[:, None]), size)
    likelihood = Likelihood(
        loss=loss,
        z=padded(z, size // seats.per_column, rows),
        member=padded(seats.membership(lane), size),
        y=repeated_to(train.y, rows),
        offset=repeated_to(train.null, rows),
        weight=padded(train.rows.weight / null.curvature[:, None], rows),
        total=null.total,
        ridge=ridge,
    )
    return likelihood, z


def moved(
    place: Place,
    seats: Seats,
    coef: AnyArray,
    accepted: AnyArray,
    reached: AnyArray,
    forecasts: list[AnyArray],
    *,
    is_exact: bool,
    turns: int,
) -> tuple[Place, AnyArray]:
    """Where each lane goes on from, after a round's fits. One that `reached` no point stays where it was.

    That is the first point to be solved again, which is the nearest, unless the solver needs a start that `is_exact`.
    Also returns the size of the support at the nearest point, and the seats that it takes there and at the last point.
    """
    xp, coef = place.coef.__array_namespace__(), seats.own(coef)
    ends = pick(coef, xp.stack([xp.minimum(accepted, reached - 1), reached - 1, accepted - 1], axis=1).clip(0))
    start, has_moved = (ends[:, 2], accepted > 0) if is_exact else (ends[:, 0], reached > 0)
    priority = reduce(xp.maximum, forecasts) if forecasts else place.priority
    # The nearest point's support stays seated, so that rounds which fail there still make progress.
    is_needed = ends[:, 0, seats.intercepts :] != 0
    priority = scattered(priority, seats.chosen, xp.where(is_needed, ALWAYS, pick(priority, seats.chosen)))
    slopes = scattered(xp.zeros_like(place.coef), seats.chosen, start[:, seats.intercepts :])
    new = Place(
        intercepts=xp.where(has_moved[:, None], start[:, : seats.intercepts], place.intercepts),
        coef=xp.where(has_moved[:, None], slopes, place.coef),
        priority=xp.where(reached[:, None] > 0, priority, place.priority),
    )
    by_turn = (ends[:, :2] != 0).reshape(len(ends), 2, -1, turns).sum(axis=2)
    return new, after(by_turn[:, :1].sum(axis=2), by_turn.max(axis=2) * turns)
