"""The adaptive elastic net for a lane with few columns: all stages on one Gram matrix, in one kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from jaxlasso.core.data import Rows
from jaxlasso.core.lockstep import most_of_lanes
from jaxlasso.core.metrics import Metric
from jaxlasso.linear import design, pilot, screening
from jaxlasso.linear.certificate import certify
from jaxlasso.linear.indexing import first_least, row
from jaxlasso.linear.quadratic import DataForm, GramForm, Path, Terms
from jaxlasso.linear.solvers import homotopy

MOST_COLUMNS = 128  # past this, a solver that holds only the support is faster
EXACT = 1e-10  # the gap of a path that has lost nothing but rounding


class Shared(NamedTuple):
    table: design.Table
    y: Float[Array, "responses n"]
    frame: design.Frame
    max_iter: Array


class Lane(NamedTuple):
    columns: Int[Array, " features"]  # of the table, padded with -1
    response: Array
    train: Rows
    test: Rows | None
    l2: Float[Array, " paths"]
    gamma: Float[Array, " paths"]
    ratio: Float[Array, " points"]  # falling


class Paths(NamedTuple):
    """Each field but `fill` starts with (paths, points)."""

    gap: Array  # the largest of the point's own and those of its pilot's path
    steps: Array
    size: Array
    mean_square: Array
    loss: Array | None
    coef: Array | None  # in the data's units
    intercept: Array | None
    fill: Float[Array, " features"] | None


def solve(
    shared: Shared, lane: Lane, *, metric: Metric | None, keep: bool, missing: bool, side_by_side: bool = False
) -> Paths:
    table, y, m = shared.table.take(lane.columns), shared.y[lane.response], lane.train.weight.sum()
    share = lane.train.weight / m
    x = design.take_rows(table.columns, lane.train)
    z, own = design.standardised(x, share, table.pivot, shared.frame, missing)
    target, level = design.centred_response(y[lane.train.position], share, shared.frame)
    problem = DataForm(z, target).as_gram()

    def both_stages(l2: Array, gamma: Array) -> tuple[Array, Array, Array, Array]:
        first, pilot_gap = _pilot(problem, own.unit, l2, m, shared.max_iter)
        weight = pilot.adaptive_weights(first * own.unit, jnp.sqrt(problem.total), m, gamma)
        coef, mean_square, gap, steps = _path(problem, own.unit, weight, lane.ratio, l2, shared.max_iter)
        return coef, mean_square, jnp.maximum(gap, pilot_gap), steps

    coef, mean_square, gap, steps = for_each(both_stages, lane.l2, lane.gamma, side_by_side=side_by_side)
    loss = slopes = intercept = fill = None
    if metric is not None and lane.test is not None:
        eta = level + coef @ own.apply(design.take_rows(table.columns, lane.test), missing)
        loss = metric(y[lane.test.position], eta, lane.test.weight)
    if keep:
        slopes, intercept = design.in_data_units(coef, level, own, table.pivot)
        fill = own.mean + table.pivot
    size = (coef != 0).sum(axis=-1, dtype=jnp.int32)
    return Paths(gap, steps, size, mean_square, loss, slopes, intercept, fill)


def for_each(function: Callable[..., PyTree], *arrays: Array, side_by_side: bool) -> PyTree:
    """`function` along the arrays' first axis. In turn each call stays in cache; side by side they share kernels."""
    return jax.vmap(function)(*arrays) if side_by_side else lax.map(lambda own: function(*own), arrays)


def pilot_support(shared: tuple[design.Table, Array], lane: screening.Lane, *, missing: bool) -> tuple[Array, Array]:
    """The lasso of a round of ISIS: which of the `given` columns it uses, and its gap."""
    table, max_iter = shared
    assert lane.given is not None
    problem = DataForm(*screening.standardised(table.take(lane.given), lane, missing)).as_gram()
    return _support(problem, lane.weight.sum(), max_iter)


def screening_round(
    x: Float[Array, "slots n"], own: screening.Lane, size: Array, max_iter: Array
) -> tuple[Array, Array, Array]:
    """As `pilot_support` for a lane that brings its own columns, with the support's weighted directions.

    A support that fills the screen's `size` ends the search, so its directions may be left at 0.
    """
    assert own.given is not None
    table, m = design.Table(jnp.where(own.given[:, None] >= 0, x, 0), jnp.zeros(len(x))), own.weight.sum()
    z, y = screening.standardised(table, own, False)
    problem = DataForm(z, y).as_gram()
    used, gap = _support(problem, m, max_iter)

    def directions() -> Array:
        return screening.directions(z, problem.rows, y, used) * jnp.sqrt(own.weight / m)

    return used, gap, lax.cond(most_of_lanes(used.sum() < size), directions, lambda: jnp.zeros((1 + len(z), len(y))))


def _support(problem: GramForm, m: Array, max_iter: Array) -> tuple[Array, Array]:
    coef, gap = _pilot(problem, 1.0 * (jnp.diag(problem.rows) > 0), jnp.float64(0), m, max_iter)
    return coef != 0, gap


def _pilot(problem: GramForm, unit: Array, l2: Array, m: Array, max_iter: Array) -> tuple[Array, Array]:
    """The unweighted fit with the least BIC, and the largest gap on its path."""
    coef, mean_square, gap, _ = _path(problem, unit, jnp.ones(len(unit)), jnp.asarray(pilot.RATIOS), l2, max_iter)
    return row(coef, first_least(pilot.bic(mean_square, (coef != 0).sum(axis=1), m))[1]), gap.max()


def _path(
    problem: GramForm, unit: Array, weight: Array, ratio: Array, l2: Array, max_iter: Array
) -> tuple[Array, Array, Array, Array]:
    """(1 + l2) times the weighted elastic net at each `ratio` of its top, with RSS / m, gaps and steps."""
    unit, bound = jnp.where(unit > 0, unit, 1), jnp.where(unit > 0, jnp.inf, 0)
    terms = Terms(weight * unit, unit**2, -bound, bound)
    top = pilot.CLEARANCE * (jnp.abs(problem.target) / terms.l1_factor).max()
    path = Path(top * ratio, jnp.full(len(ratio), l2), jnp.int32(len(ratio)))
    coef, steps, *_ = homotopy.from_the_top(problem, terms, path, max_iter)
    gap, unscaled, _ = certify(problem, terms, path, coef)
    # RSS is quadratic in the gain, so the certificate's value spares a second product with the Gram matrix.
    gain, explained = 1 + l2, coef @ problem.target
    mean_square = gain**2 * unscaled + l2 * (2 * gain * explained - (1 + gain) * problem.total)
    return gain * coef, jnp.maximum(mean_square, 0), gap, steps
