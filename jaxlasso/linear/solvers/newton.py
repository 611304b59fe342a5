"""Proximal Newton steps (Lee, Sun and Saunders) along a path of penalties, with a long-lived Hessian.

A step minimises a quadratic model of the loss with a least-squares solver, and so finds the support and its
signs. Conjugate gradients then finish the point, with the solver's inverse as their preconditioner, at two
products with the data each. The Hessian is formed again only when its age has cost as much as that would.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.lockstep import once_if
from jaxlasso.linear import certificate
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.linear.likelihood import Likelihood
from jaxlasso.linear.quadratic import GramForm, Limits, Path, Solved, Terms
from jaxlasso.linear.solvers import active_set, coordinate, dual_newton
from jaxlasso.linear.solvers.inverse import Inverse
from jaxlasso.linear.solvers.moves import SAFE_REACH, Fit, Penalty, line_search, settle

_FLAT = 1e-8  # a long step under a pull this weak is on its way to infinity
_SETTLED = 1e-6  # under such a pull, a coordinate with any curvature of its own moves less than this
_MOST_STEPS = 500
_MOST_IDLE_STEPS = 4  # steps that move nothing; by then only rounding is left
_SWEEPS = 10
_SPANNED = 1e-10  # the share of a coordinate's curvature that is its own, under which it has none
_DAMPING = 1e-4  # a step's error along a flat direction is about 1e-16 over the square of this


class _State(NamedTuple):
    fit: Fit
    before: Float[Array, "2 coordinates"]  # the coefficients and gradient at which the last point began
    inverse: Inverse
    coefs: Float[Array, "points coordinates"]
    counts: Int[Array, " points"]
    diverged: Bool[Array, " points"]  # unpenalised columns separate the rows
    point: Array
    steps: Array
    idle: Array
    age: Array  # the iterations that a fresh Hessian would have saved
    full: Array


def solve(
    problem: Likelihood, terms: Terms, path: Path, limits: Limits, start: Array, slots: int, inner: str
) -> Solved:
    """`inner` names the solver of the quadratic model: "active_set", "cd" or "dual_newton"."""
    coordinates, points = len(start), len(path.l1)
    is_intercept = jnp.arange(coordinates) < len(problem.y)
    patience = max(12, coordinates // 8)  # about the cost of a Hessian, in iterations
    most_steps = jnp.minimum(limits.max_iter, _MOST_STEPS)
    stride = jnp.diff(path.l1 + path.l2, prepend=0)
    # How much of the last move the next one should repeat.
    trend = jnp.where(jnp.arange(points) > 1, jnp.fmin(stride / jnp.roll(stride, 1), 1), 0)

    def penalty_at(point: Array) -> Penalty:
        own = jax.tree.map(lambda values: values if values.ndim == 1 else row(values, point), terms)
        return Penalty(*problem.strengths(path.l1[point], path.l2[point], own), own)

    damping = None
    if problem.ridge is not None and inner != "dual_newton":  # which inverts no Hessian
        damping = _damping(problem.hessian(problem.at(problem.offset))[0], penalty_at(path.count - 1))

    def unfinished(state: _State) -> Array:
        return (state.point < path.count) & ~state.full & ~state.diverged.any()

    def may_step(state: _State) -> Array:
        return unfinished(state) & (state.age < patience)

    def with_fresh_hessian(state: _State) -> _State:
        fit = Fit.at(problem, state.fit.coef, problem.offset + problem.effect(state.fit.coef))
        state = state._replace(fit=fit, age=jnp.int32(0))
        if inner == "dual_newton":
            return step(state, None)
        hessian, scale = problem.hessian(fit.local)
        if damping is not None:
            hessian += jnp.diag(damping)
        if fit.local.coupling is not None:
            # Moving all classes' intercepts together changes nothing, so no step needs to. Left flat, that direction
            # lets rounding make the Hessian indefinite once the classes are nearly separated.
            hessian += is_intercept[:, None] & is_intercept
        if inner == "active_set":
            penalty = penalty_at(state.point)
            model, free = GramForm(hessian, start, scale), penalty.inside(fit.coef)
            state = state._replace(inverse=state.inverse.rebuilt(model, free, penalty.l2 / scale))
        return lax.while_loop(may_step, lambda state: step(state, (hessian, scale)), state)

    def propose(
        state: _State, penalty: Penalty, own: Limits, curvature: tuple[Array, Array] | None
    ) -> tuple[Array, Inverse, Array]:
        """The minimum of the quadratic model, its inverse, and whether the solver ran out of slots."""
        fit, point, no = state.fit, state.point, jnp.bool_(False)
        own_terms = penalty.terms._replace(l2_factor=penalty.l2)

        def scaled(scale: Array, is_wanted: Array) -> Path:
            return Path(row(path.l1, point)[None] / scale, 1 / scale[None], is_wanted.astype(jnp.int32))

        if curvature is None:
            squares, scale = problem.least_squares(fit.local, fit.coef)
            solved = dual_newton.solve(
                squares, own_terms, scaled(scale, may_step(state)), own._replace(exact=~no), fit.coef
            )
            return solved.coef[0], state.inverse, no
        hessian, scale = curvature
        if inner == "cd":
            proposal = _by_sweeps(hessian, scale, fit, penalty)
            model, free = GramForm(hessian, start, scale), penalty.inside(proposal)
            return proposal, state.inverse.rebuilt(model, free, penalty.l2 / scale), no
        # The model is anchored where the last move, carried on, would lead. That move's change in the
        # gradient is known, so the Hessian's age spoils only the correction to it.
        now = jnp.stack([fit.coef, fit.gradient])
        coef, gradient = now + jnp.where(state.steps == 0, row(trend, point), 0) * (now - state.before)

        def by_pivots(anchor: tuple[Array, Inverse, Array]) -> tuple[Array, Inverse, Array]:
            model = GramForm(hessian, gradient / scale + coef @ hessian, problem.total / scale)
            solved, proposal, inverse = active_set.resume(
                model, own_terms, scaled(scale, needs_pivots), own, fit.coef, anchor[1], no, is_rough=True
            )
            return proposal, inverse, solved.reached == 0

        # Between the knots of a path the anchor keeps the support, and conjugate gradients do the rest.
        smooth = penalty.inside(fit.coef)
        stays = jnp.where(
            smooth,
            (coef * fit.coef > 0) & penalty.inside(coef),
            (coef == fit.coef) & (penalty.pull(fit._replace(gradient=gradient)) <= 0),
        )
        is_between = (state.steps == 0) & (row(trend, point) > 0) & stays.all()
        needs_pivots = may_step(state) & ~is_between
        return once_if(needs_pivots, by_pivots, (coef, state.inverse, no))

    def step(state: _State, curvature: tuple[Array, Array] | None) -> _State:
        old, point = state.fit, state.point
        penalty = penalty_at(point)
        own = limits.at(point)._replace(tol=limits.tol / 2)
        unpenalised = (penalty.l1 == 0) & (penalty.l2 == 0) & ~is_intercept
        proposal, inverse, full = propose(state, penalty, own, curvature)
        fit, reach, trusted = line_search(problem, penalty, old, proposal, may_step(state))
        scale = problem.scale(fit.local) if curvature is None else curvature[1]
        allowed = _allowance(problem, penalty, fit.coef, scale, unpenalised, own)
        wasted = 3 * (state.steps > 0)
        if curvature is not None:
            fit, iterations, stalled = settle(problem, penalty, fit, inverse, allowed, trusted & may_step(state))
            wasted, trusted = wasted + jnp.maximum(iterations - 2, 0), trusted & ~stalled

        move = proposal - old.coef
        has_no_limit = jnp.isinf(jnp.where(move > 0, terms.upper, terms.lower))
        diverged = (unpenalised & has_no_limit & (jnp.abs(move) > _SETTLED)).any() & (reach > SAFE_REACH / 2)
        diverged &= (penalty.pull(old) < allowed + _FLAT).all()
        steps, idle = state.steps + 1, state.idle + (reach < 1e-11)
        optimal = (penalty.pull(fit) <= allowed).all()
        done = (optimal | diverged | (steps >= most_steps) | (idle >= _MOST_IDLE_STEPS)) & ~full
        return _State(
            fit=fit,
            before=jnp.where(state.steps == 0, jnp.stack([old.coef, old.gradient]), state.before),
            inverse=inverse,
            coefs=with_row(state.coefs, point, fit.coef),
            counts=with_row(state.counts, point, steps),
            diverged=with_row(state.diverged, point, diverged),
            point=point + done,
            steps=steps * ~done,
            idle=idle * ~done,
            age=jnp.where(trusted, state.age + wasted, patience).astype(jnp.int32),
            full=full,
        )

    zero, unknown = jnp.int32(0), jax.tree.map(jnp.zeros_like, problem.at(problem.offset))
    state = _State(
        fit=Fit(start, problem.offset, unknown, start),  # evaluated with the first Hessian
        before=jnp.zeros((2, coordinates)),
        inverse=Inverse.empty(max(slots, 1)),
        coefs=jnp.zeros((points, coordinates)),
        counts=jnp.zeros(points, jnp.int32),
        diverged=jnp.zeros(points, bool),
        point=zero,
        steps=zero,
        idle=zero,
        age=zero,
        full=jnp.bool_(False),
    )
    end = lax.while_loop(unfinished, with_fresh_hessian, state)
    # Weaker penalties diverge too. A fit that went on from far out would no longer show it.
    diverged = jnp.arange(points) >= jnp.where(end.diverged.any(), end.point - 1, points)
    reached = jnp.where(diverged[-1], path.count, end.point)
    return Solved(jnp.where(diverged[:, None], start, end.coefs), end.counts, reached, diverged)


def _damping(gram: Array, penalty: Penalty) -> Float[Array, " coordinates"]:
    """Curvature for each unpenalised coordinate that those before it span.

    The loss is flat along such a combination, and rounding in the inverse would carry a fit far out along it.
    No step needs that coordinate, so this changes neither the optimum nor the speed of reaching it.
    """
    free = (penalty.l1 == 0) & (penalty.l2 == 0) & (penalty.terms.lower < penalty.terms.upper)
    identity = jnp.eye(len(free))
    own = jnp.where(free[:, None] & free, gram + _SPANNED / 100 * identity, identity)
    remainder = jnp.diag(lax.linalg.cholesky(own, symmetrize_input=False)) ** 2
    return jnp.where(remainder < _SPANNED, _DAMPING, 0)


def _allowance(
    problem: Likelihood, penalty: Penalty, coef: Array, scale: Array, unpenalised: Array, limits: Limits
) -> Array:
    """The pull on each coordinate up to which the gap is within twice `limits.tol`.

    Unpenalised columns get none, since only the last digits of their pull tell whether a solution exists.
    """
    charged = (penalty.l1 == 0) & (penalty.terms.lower < penalty.terms.upper)
    distance = jnp.where(charged, jnp.abs(coef) + jnp.sqrt(problem.total), 0).sum()
    extra = jnp.where(charged & ~unpenalised & ~limits.exact, limits.tol * problem.total / (4 * distance), 0)
    # On the quadratic model's scale, as a gradient's rounding error shrinks with the curvature.
    usual = scale * certificate.allowance(coef, penalty.l1 / scale, problem.total / scale, limits)
    return 2 * usual + extra + certificate.ROUNDING / 20


def _by_sweeps(hessian: Array, scale: Array, fit: Fit, penalty: Penalty) -> Array:
    l1, l2, (*_, lower, upper) = penalty
    return lax.fori_loop(  # type: ignore[no-any-return]
        0,
        _SWEEPS,
        lambda _, state: coordinate.sweep(hessian, state[0], state[1], l1 / scale, l2 / scale, lower, upper),
        (fit.coef, fit.gradient / scale),
    )[0]
