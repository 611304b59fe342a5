"""A path on one set of columns: the solver, any refits that follow it, the certificate and the scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.core.metrics import Metric
from jaxlasso.linear import active_set, coordinate, design, dual_newton, homotopy, splitting
from jaxlasso.linear.certificate import certify
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.linear.inverse import Inverse
from jaxlasso.linear.quadratic import DataForm, Limits, Path, Quadratic, Solved, Terms

REWEIGHTINGS = 2


class Method(NamedTuple):
    """The choices that a kernel is compiled for."""

    solver: str  # "homotopy", "active_set", "splitting", "dual_newton" or "cd"
    slots: int  # the most free coefficients that the first two can hold
    then: str | None  # "relax", "scad" or "mcp"
    metric: Metric | None
    keep: bool
    missing: bool
    samples: int = 0  # about how many training rows there are, for "splitting"


class Shared(NamedTuple):
    table: design.Table
    y: Float[Array, "responses n"]
    frame: design.Frame
    lower: Float[Array, " features"]  # in the data's units
    upper: Float[Array, " features"]
    tol: Array
    max_iter: Array


class Request(NamedTuple):
    """What one lane asks for."""

    response: Array
    test: Rows | None
    path: Path
    l1_factor: Float[Array, " features"]  # infinity excludes a column
    l2_factor: Float[Array, " features"]
    shape: Float[Array, " variants"]  # the values of `relax`, or the one gamma of SCAD or MCP
    gain: Array | None  # multiplies the solution
    exact: Array
    ridge: Float[Array, " features"] | None = None  # see `Penalty.ridge`


class Points(NamedTuple):
    """What is known of each point. Variants are the values of `relax`."""

    gap: Float[Array, " points"]
    steps: Int[Array, " points"]
    size: Int[Array, " points"]
    mean_square: Float[Array, "points variants"]
    loss: Float[Array, "points variants"] | None
    coef: Float[Array, "points variants features"] | None  # in the data's units
    intercept: Float[Array, "points variants"] | None


class Stage(NamedTuple):
    """One convex fit of every point. Each needs its own certificate."""

    coef: Float[Array, "points features"]
    terms: Terms  # with a row for each point where they differ
    path: Path


def make_terms(own: design.Scaling, request: Request, lower: Array, upper: Array) -> Terms:
    """The user's factors and bounds, for the coefficients of standardised columns."""
    usable = (own.inverse_scale > 0) & (request.l1_factor < jnp.inf)
    return Terms(
        jnp.where(usable, request.l1_factor * own.unit, 1),
        jnp.where(usable, request.l2_factor * own.unit**2, 0),
        jnp.where(usable, lower / own.inverse_scale, 0),
        jnp.where(usable, upper / own.inverse_scale, 0),
    )


def solve(problem: Quadratic, terms: Terms, path: Path, limits: Limits, start: Array | None, method: Method) -> Solved:
    """Solve from `start`, or from zero, with nothing else remembered."""
    if method.solver == "homotopy":
        return homotopy.solve(problem, terms, path, limits.max_iter, method.slots)
    stale = jnp.bool_(start is not None)
    start = jnp.zeros(len(problem.rows)) if start is None else start
    if method.solver == "cd":
        return coordinate.solve(problem.as_gram(), terms, path, limits, start)
    if method.solver == "splitting":
        return splitting.solve(problem, terms, path, limits, start, method.samples)
    if method.solver == "dual_newton":
        assert isinstance(problem, DataForm)
        return dual_newton.solve(problem, terms, path, limits, start)
    inverse = Inverse.empty(method.slots, len(problem.target))
    return active_set.solve(problem, terms, path, limits, start, inverse, stale)[0]


def follow(
    problem: Quadratic, first: Stage, solved: Solved, limits: Limits, unit: Array, shape: Array, method: Method
) -> tuple[list[Stage], Array]:
    """The first fit and those that follow from it, and how many points got through them all."""
    _, terms, path = first
    newton = method._replace(solver="dual_newton" if method.solver == "dual_newton" else "active_set")
    stages, reached = [first], solved.reached

    def refit(terms_at: Callable[[Array], Terms], path: Path) -> Stage:
        nonlocal reached
        coef, reached = _each_point(problem, terms_at, path._replace(count=reached), limits, stages[-1].coef, newton)
        return Stage(coef, terms_at(stages[-1].coef), path)

    if method.solver == "cd" and method.keep and method.slots:
        # A small gap leaves ill-conditioned coefficients loose, so converged fits are finished by Newton steps.
        converged = certify(problem, terms, path, first.coef)[0] <= limits.tol
        finished, reached = refit(lambda coef: terms, path).coef, solved.reached
        stages = [first._replace(coef=jnp.where(converged[:, None], finished, first.coef))]
    if method.then == "relax":

        def on_support(coef: Array) -> Terms:
            return terms._replace(
                lower=jnp.where(coef == 0, 0, terms.lower), upper=jnp.where(coef == 0, 0, terms.upper)
            )

        stages.append(refit(on_support, Path(0 * path.l1, 0 * path.l2, path.count)))
    elif method.then is not None:
        for _ in range(REWEIGHTINGS):
            # Each weight is the concave penalty's slope at the last coefficient, relative to its slope at zero.
            size = jnp.abs(stages[-1].coef) * unit**2 * design.reciprocal(path.l1[:, None] * terms.l1_factor)
            slope = (shape[0] - size) / (shape[0] - (method.then == "scad"))
            own = terms._replace(l1_factor=terms.l1_factor * jnp.clip(slope, 0, 1))
            coef, _, reached = solve(problem, own, path._replace(count=reached), limits, stages[-1].coef[0], newton)
            stages.append(Stage(coef, own, path))
    return stages, reached


def on_test_rows(
    x: Array, y: Array, test: Rows | None, own: design.Scaling, level: Array, method: Method
) -> Callable[[Array], Array] | None:
    """The loss as a function of the coefficients, where one is asked for. `x` has the problem's columns."""
    if (metric := method.metric) is None or test is None:
        return None
    z = own.apply(design.take_rows(x, test), method.missing)
    return lambda coef: metric(y[test.position], level + coef @ z, test.weight)


def describe(
    problem: Quadratic,
    stages: list[Stage],
    steps: Array,
    own: design.Scaling,
    pivot: Array,
    level: Array,
    score: Callable[[Array], Array] | None,
    request: Request,
    method: Method,
) -> Points:
    """Certify the stages and score the result. `level` is the centre of y."""
    gaps, squares, _ = zip(*(certify(problem, stage.terms, stage.path, stage.coef) for stage in stages), strict=True)
    last = stages[-1].coef[:, None]
    coef = last
    if method.then == "relax":
        coef = stages[0].coef[:, None] + request.shape[:, None] * (last - stages[0].coef[:, None])
    mean_square = squares[-1][:, None]
    if method.then == "relax" or request.gain is not None:
        coef = coef if request.gain is None else coef * request.gain
        mean_square = problem.rss(coef, problem.target - coef @ problem.rows)
    loss, slopes, intercept = None if score is None else score(coef), None, None
    if method.keep:
        slopes, intercept = design.in_data_units(coef, level, own, pivot)
    size = (stages[0 if method.then == "relax" else -1].coef != 0).sum(axis=-1, dtype=jnp.int32)
    return Points(jnp.stack(gaps).max(axis=0), steps, size, mean_square, loss, slopes, intercept)


def _each_point(
    problem: Quadratic,
    terms_at: Callable[[Array], Terms],
    path: Path,
    limits: Limits,
    coefs: Array,
    method: Method,
) -> tuple[Array, Array]:
    """Solve every point again from its own coefficients, under terms that depend on them."""

    def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        point, coefs, _ = state
        coef = row(coefs, point)
        single = Path(row(path.l1, point)[None], row(path.l2, point)[None], jnp.int32(1))
        solved = solve(problem, terms_at(coef), single, limits, coef, method)
        fits = solved.reached == 1
        return point + fits, with_row(coefs, point, jnp.where(fits, solved.coef[0], coef)), fits

    reached, coefs, _ = lax.while_loop(
        lambda s: (s[0] < path.count) & s[2], again, (jnp.int32(0), coefs, jnp.bool_(True))
    )
    return coefs, reached
