"""The path kernel for wide data: solve a few points on the likeliest columns, then check them against all columns.

The check is one product with the shared table, and it also ranks the columns for the next segment. A kernel has a
fixed number of columns and slots. A lane that outgrows them stops and hands its place to a larger kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.linear import active_set, design, path, splitting
from jaxlasso.linear.certificate import ROUNDING
from jaxlasso.linear.coarse import Coarse
from jaxlasso.linear.indexing import largest, row, rows, with_rows
from jaxlasso.linear.inverse import Inverse
from jaxlasso.linear.quadratic import DataForm, Limits, Path

SEGMENT = 8
_LONGEST_STRIDE = 0.75  # the least ratio of one l1 to the last; waypoints fill any wider gap in the grid
_DEEPEST_WAYPOINT = 1e-4  # of the top
MOST_FAILURES = 3
CROWDED = 0.7  # the share of a working set that the support may fill
_TRUST = 0.7  # in a gradient's trend, when it is carried on to the next segment
ALWAYS = 1e30  # a priority above any pull, within float32


class Place(NamedTuple):
    """How far a lane has come."""

    point: Array
    l1: Array  # of the last point or waypoint solved
    coef: Float[Array, " features"]
    priority: Float[Array, " features"]


class Lane(NamedTuple):
    request: path.Request
    train: Rows
    null: Any  # the model with no slopes: a `Survey` for least squares, and otherwise a `glm.null.Null`
    top: Array  # the least l1 that keeps every coefficient at zero
    place: Place


class Result(NamedTuple):
    points: path.Points
    columns: Int[Array, "points columns"] | None  # the table's column for each of `points.coef`
    place: Place
    out_of_slots: Array  # or, for splitting, out of patience


class _State(NamedTuple):
    result: Result
    inverse: Inverse  # its positions are the table's columns here, and the working set's inside a segment
    stale: Array
    failures: Array


def advance(tables: tuple[path.Shared, Coarse], lane: Lane, *, method: path.Method, columns: int) -> Result:
    shared, coarse = tables
    request, own, train = lane.request, lane.null.scaling, lane.train
    features = len(shared.table.columns)
    coarse = coarse.imputed(own.mean, method.missing)
    y = shared.y[request.response]
    share = train.weight / train.weight.sum()
    target, level = design.centred_response(y[train.position], share, shared.frame)
    all_terms = path.make_terms(own, request, shared.lower, shared.upper)
    limits = Limits(shared.tol, shared.max_iter, request.exact)
    # A gradient times these is the l1 at which the column would enter, upwards or downwards.
    to_l1 = own.inverse_scale / jnp.maximum(all_terms.l1_factor, 1 / ALWAYS)
    upwards, downwards = (jnp.where(bound != 0, to_l1, 0) for bound in (all_terms.upper, all_terms.lower))
    length = splitting.BLOCK if method.solver == "splitting" else SEGMENT
    noise = ROUNDING * jnp.sqrt(target @ target)

    def entry_l1(products: Array) -> Array:
        return jnp.maximum(products * upwards, -products * downwards)

    def segment(state: _State) -> _State:
        place, inverse = state.result.place, state.inverse
        priority = jnp.where(all_terms.l1_factor == 0, ALWAYS, jnp.minimum(place.priority, ALWAYS))
        priority = jnp.where(place.coef != 0, jnp.inf, priority)
        priority = with_rows(priority, jnp.where(inverse.free, inverse.position, features), jnp.array(jnp.inf))
        chosen = largest(priority, columns)
        seat = with_rows(jnp.full(features, -1, jnp.int32), chosen, jnp.arange(columns, dtype=jnp.int32))
        table = design.Table(rows(shared.table.columns, chosen), rows(shared.table.pivot, chosen))
        scaling, terms, start = own.take(chosen), all_terms.take(chosen), rows(place.coef, chosen)
        problem = DataForm(
            scaling.apply(design.take_rows(table.columns, train), method.missing) * jnp.sqrt(share), target
        )
        stretch, point = next_stretch(request.path, place, lane.top, length)
        if method.solver == "active_set":
            inverse = inverse._replace(position=jnp.maximum(rows(seat, inverse.position), 0))
            solved, last, inverse = active_set.solve(problem, terms, stretch, limits, start, inverse, state.stale)
            inverse = inverse._replace(position=rows(chosen, inverse.position))
        else:
            is_tall = method.solver == "splitting" and columns <= 1.5 * len(target)
            solved = path.solve(problem.as_gram() if is_tall else problem, terms, stretch, limits, start, method)
            last = jnp.where(solved.reached > 0, row(solved.coef, solved.reached - 1), start)
        first = path.Stage(solved.coef, terms, stretch)
        stages, reached = path.follow(problem, first, solved, limits, scaling.unit, request.shape, method)

        def check(stage: path.Stage) -> tuple[Array, Array]:
            """Every column's product with each residual, and whether any outside the working set may enter."""
            residual = target - stage.coef @ problem.rows
            products, error = coarse.products(train, share, residual, own)
            entry = entry_l1(products) + jnp.linalg.norm(residual, axis=1)[:, None] * error * (upwards + downwards)
            return products, jnp.where(seat < 0, entry, 0).max(axis=1) > stretch.l1 + noise

        # A point that passes has the gap of its working set, since no other column bounds the dual.
        checked, fails = zip(*map(check, stages[: 1 if method.then == "relax" else None]), strict=True)
        failed = jnp.stack(fails).any(axis=0)
        score = path.on_test_rows(table.columns, y, request.test, scaling, level, method)
        points = path.describe(problem, stages, solved.steps, scaling, table.pivot, level, score, request, method)

        # A waypoint is never reported, so it may fail its check.
        step, is_point = jnp.arange(length), point < len(request.path.l1)
        accepted = jnp.minimum(jnp.where(failed & is_point, step, length).min(), reached).astype(jnp.int32)
        point = jnp.where(step < accepted, point, len(request.path.l1))
        recorded = jax.tree.map(
            lambda old, new: with_rows(old, point, new),
            state.result[:2],
            (points, jnp.broadcast_to(chosen, (length, columns)) if method.keep else None),
        )
        priorities = [forecast(product, stretch, accepted, reached, entry_l1) for product in checked]
        place = Place(
            place.point + (is_point & (step < accepted)).sum(dtype=jnp.int32),
            jnp.where(accepted > 0, stretch.l1[accepted - 1], place.l1),
            with_rows(jnp.zeros(features), chosen, last),
            jnp.where(reached > 0, jnp.stack(priorities).max(axis=0), place.priority),
        )
        out_of_slots = (reached < stretch.count) & (accepted == reached)
        failures = jnp.where(accepted > 0, 0, state.failures + 1)
        failures = jnp.where((columns < features) & ((last != 0).sum() > CROWDED * columns), MOST_FAILURES, failures)
        return _State(Result(recorded[0], recorded[1], place, out_of_slots), inverse, jnp.bool_(False), failures)

    inverse = Inverse.empty(method.slots if method.solver == "active_set" else 1, len(target))
    empty = empty_result(len(request.path.l1), len(request.shape), columns, method, lane.place)
    return lax.while_loop(
        lambda state: (
            (state.result.place.point < request.path.count)
            & ~state.result.out_of_slots
            & (state.failures < MOST_FAILURES)
        ),
        segment,
        _State(empty, inverse, (lane.place.coef != 0).any(), jnp.int32(0)),
    ).result


def next_stretch(whole: Path, place: Place, top: Array, length: int = SEGMENT) -> tuple[Path, Array]:
    """The next few strengths, with waypoints across wide gaps, and the point that each is (past the end if none)."""

    def stride(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        point, last = state
        wanted = jnp.minimum(point, whole.count - 1)
        l1, l2, waypoint = (row(whole.l1, wanted), row(whole.l2, wanted), _LONGEST_STRIDE * jnp.minimum(last, top))
        arrives = (l1 >= waypoint) | (l1 == 0) | (waypoint < _DEEPEST_WAYPOINT * top)
        l1 = jnp.where(arrives, l1, waypoint)  # a waypoint has its point's l2, so that one inverse serves both
        wanted_still = point < whole.count
        return (point + arrives, l1), (l1, l2, jnp.where(arrives & wanted_still, point, len(whole.l1)), wanted_still)

    l1, l2, point, used = lax.scan(stride, (place.point, place.l1), length=length)[1]
    return Path(l1, l2, used.sum(dtype=jnp.int32)), point


def forecast(
    products: Float[Array, "segment features"], stretch: Path, accepted: Array, reached: Array, entry_l1: Callable
) -> Float[Array, " features"]:
    """How close each column comes to entering: at the first point to be solved again, the last solved, and beyond."""
    last = jnp.maximum(reached - 1, 0)
    again, before = jnp.minimum(accepted, last), jnp.maximum(last - 3, 0)
    scaled = [
        row(products, i) / jnp.where(row(stretch.l1, i) > 0, row(stretch.l1, i), 1) for i in (again, last, before)
    ]
    beyond = scaled[1] + (scaled[1] - scaled[2]) * _TRUST * accepted / 3
    return jnp.maximum(jnp.maximum(entry_l1(scaled[0]), entry_l1(scaled[1])), entry_l1(beyond))


def empty_result(points: int, variants: int, columns: int, method: path.Method, place: Place) -> Result:
    each, counts = jnp.zeros((points, variants)), jnp.zeros(points, jnp.int32)
    coef, intercept = (jnp.zeros((points, variants, columns)), each) if method.keep else (None, None)
    loss = None if method.metric is None else each
    described = path.Points(jnp.zeros(points), counts, counts, each, loss, coef, intercept)
    return Result(described, jnp.zeros((points, columns), jnp.int32) if method.keep else None, place, jnp.bool_(False))
