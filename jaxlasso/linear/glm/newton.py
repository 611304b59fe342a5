"""Proximal Newton steps along a path of penalties (Lee, Sun and Saunders), with a Hessian that is kept for long.

A step minimises a quadratic model of the loss with a least-squares solver, and so finds the support and its signs.
Conjugate gradients on those signs then finish the point. They take the solver's inverse as a preconditioner, and cost
two products with the data each. The Hessian is formed again only when its age has cost as much as that would.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear import active_set, certificate, coordinate, dual_newton
from jaxlasso.linear.glm.likelihood import Likelihood
from jaxlasso.linear.indexing import row, rows, with_row, with_rows
from jaxlasso.linear.inverse import Inverse
from jaxlasso.linear.path import Method
from jaxlasso.linear.quadratic import GramForm, Limits, Path, Terms

_SAFE_REACH = 0.7  # a Newton step that moves no linear predictor further than this lowers the objective
_FLAT = 1e-8  # a long step under a pull this weak is on its way to infinity
_MOST_STEPS = 500
_MOST_IDLE_STEPS = 4  # steps that move nothing; by then only rounding is left
_MOST_HALVINGS = 100
_MOST_ITERATIONS = 16
_SWEEPS = 10


class Solution(NamedTuple):
    coef: Float[Array, "points coordinates"]
    steps: Int[Array, " points"]
    diverged: Bool[Array, " points"]  # unpenalised columns separate the rows, so no finite solution exists
    reached: Array  # short of the path's count only if the solver ran out of slots


class _Fit(NamedTuple):
    coef: Float[Array, " coordinates"]
    eta: Float[Array, "classes rows"]
    mean: Float[Array, "classes rows"]
    gradient: Float[Array, " coordinates"]


class _Penalty(NamedTuple):
    l1: Float[Array, " coordinates"]
    l2: Float[Array, " coordinates"]
    terms: Terms

    def change(self, old: Array, new: Array) -> Array:
        return (self.l1 * (jnp.abs(new) - jnp.abs(old)) + self.l2 * (new - old) * (new + old) / 2).sum()

    def pull(self, fit: _Fit) -> Array:
        return jnp.maximum(
            *certificate.pulls(fit.gradient - self.l2 * fit.coef, fit.coef, self.l1, self.terms)
        )

    def inside(self, coef: Array) -> Array:
        """Where the objective is smooth."""
        return (coef != 0) & (coef > self.terms.lower) & (coef < self.terms.upper)


class _State(NamedTuple):
    fit: _Fit
    inverse: Inverse
    solution: Solution
    steps: Array
    idle: Array
    age: Array  # the iterations that a fresh Hessian would have saved
    full: Array


def solve(
    problem: Likelihood,
    terms: Terms,
    is_intercept: Bool[Array, " coordinates"],
    path: Path,
    limits: Limits,
    start: Array,
    first: Array,
    method: Method,
) -> Solution:
    """Solve the points from `first` on, each from the one before. `limits.exact` has a flag for each point."""
    coordinates, points = len(start), len(path.l1)
    patience = max(12, coordinates // 8)  # about the cost of a Hessian, in iterations

    def unfinished(state: _State) -> Array:
        return (state.solution.reached < path.count) & ~state.full

    def with_fresh_hessian(state: _State) -> _State:
        fit = _evaluate(problem, state.fit.coef, problem.offset + problem.effect(state.fit.coef))
        if method.solver == "dual_newton":
            return step(state._replace(fit=fit), None)
        hessian, scale = problem.hessian(fit.mean)
        inverse = state.inverse
        if method.solver == "active_set":
            penalty = _Penalty(*path.at(state.solution.reached, terms), terms)
            model = GramForm(hessian, start, scale)
            inverse = inverse.rebuilt(model, penalty.inside(fit.coef), penalty.l2 / scale)
        return lax.while_loop(
            lambda state: unfinished(state) & (state.age < patience),
            lambda state: step(state, (hessian, scale)),
            state._replace(fit=fit, inverse=inverse, age=jnp.int32(0)),
        )

    def step(state: _State, curvature: tuple[Array, Array] | None) -> _State:
        fit, inverse, point = state.fit, state.inverse, state.solution.reached
        penalty = _Penalty(*path.at(point, terms), terms)
        own = Limits(limits.tol / 2, limits.max_iter, row(limits.exact, point))
        unpenalised = (penalty.l1 == 0) & (penalty.l2 == 0) & ~is_intercept
        flat = penalty.pull(fit).max() < _FLAT

        def scaled(scale: Array) -> Path:
            return Path(row(path.l1, point)[None] / scale, row(path.l2, point)[None] / scale, jnp.int32(1))

        full = jnp.bool_(False)
        if curvature is None:
            squares, scale = problem.least_squares(fit.mean, fit.coef)
            exactly = own._replace(exact=jnp.bool_(True))
            proposal = dual_newton.solve(squares, terms, scaled(scale), exactly, fit.coef).coef[0]
        else:
            hessian, scale = curvature
            model = GramForm(hessian, fit.gradient / scale + fit.coef @ hessian, problem.total / scale)
            if method.solver == "cd":
                proposal = _by_sweeps(hessian, scale, fit, penalty)
                inverse = inverse.rebuilt(model, penalty.inside(proposal), penalty.l2 / scale)
            else:
                solved, proposal, inverse = active_set.solve(
                    model, terms, scaled(scale), own, fit.coef, inverse, jnp.bool_(False)
                )
                full = solved.reached == 0

        moved = (unpenalised & (proposal != fit.coef)).any()
        fit, reach, trusted = _line_search(problem, penalty, fit, proposal)
        allowed = _allowance(problem, penalty, fit.coef, unpenalised, own)
        iterations = jnp.int32(0)
        if curvature is not None:
            fit, iterations, stalled = _settle(problem, penalty, fit, inverse, allowed, trusted)
            trusted &= ~stalled
        diverged = flat & moved & (reach > _SAFE_REACH / 2)
        steps, idle = state.steps + 1, state.idle + (reach < 1e-11)
        done = (penalty.pull(fit) <= allowed).all() | diverged
        done = (
            done | (steps >= jnp.minimum(limits.max_iter, _MOST_STEPS)) | (idle >= _MOST_IDLE_STEPS)
        ) & ~full
        solution = Solution(
            *(
                with_row(old, point, new)
                for old, new in zip(state.solution, (fit.coef, steps, diverged), strict=False)
            ),
            point + done,
        )
        wasted = jnp.maximum(iterations - 2, 0) + 3 * (state.steps > 0)
        age = jnp.where(trusted, state.age + wasted, patience).astype(jnp.int32)
        return _State(fit, inverse, solution, steps * ~done, idle * ~done, age, full)

    zero = jnp.int32(0)
    empty = Solution(
        jnp.zeros((points, coordinates)), jnp.zeros(points, jnp.int32), jnp.zeros(points, bool), first
    )
    fit = _Fit(start, problem.offset, problem.offset, start)  # evaluated with the first Hessian
    inverse = Inverse.empty(max(method.slots, 1), coordinates)
    return lax.while_loop(
        unfinished, with_fresh_hessian, _State(fit, inverse, empty, zero, zero, zero, jnp.bool_(False))
    ).solution


def _evaluate(problem: Likelihood, coef: Array, eta: Array) -> _Fit:
    mean = problem.family.mean(eta)
    return _Fit(coef, eta, mean, problem.gradient(mean))


def _allowance(
    problem: Likelihood, penalty: _Penalty, coef: Array, unpenalised: Array, limits: Limits
) -> Array:
    """The pull on each coordinate up to which the gap is within twice `limits.tol`.

    Unpenalised columns get none, since only the last digits of their pull tell whether a solution exists.
    """
    charged = (penalty.l1 == 0) & (penalty.terms.lower < penalty.terms.upper)
    distance = jnp.where(charged, jnp.abs(coef) + jnp.sqrt(problem.total), 0).sum()
    extra = jnp.where(charged & ~unpenalised & ~limits.exact, limits.tol * problem.total / (4 * distance), 0)
    return (
        2 * certificate.allowance(coef, penalty.l1, problem.total, limits) + extra + certificate.ROUNDING / 20
    )


def _by_sweeps(hessian: Array, scale: Array, fit: _Fit, penalty: _Penalty) -> Array:
    l1, l2, (*_, lower, upper) = penalty
    return lax.fori_loop(
        0,
        _SWEEPS,
        lambda _, state: coordinate.sweep(hessian, *state, l1 / scale, l2 / scale, lower, upper),
        (fit.coef, fit.gradient / scale),
    )[0]


def _line_search(
    problem: Likelihood, penalty: _Penalty, fit: _Fit, proposal: Array
) -> tuple[_Fit, Array, Array]:
    """Move to `proposal`, or a half of the way, and so on. Also returns the reach, and whether the model held."""
    move = proposal - fit.coef
    effect = problem.effect(move)
    curvature, reach = problem.along(fit.mean, effect)
    # Within the safe reach the loss lies under its tangent plus 0.65 · curvature, so it need not be evaluated.
    gain = fit.gradient @ move - penalty.change(fit.coef, proposal)
    safe = (reach <= _SAFE_REACH) & (gain >= 0.7 * curvature - 1e-15)

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        length = state[0] / 2
        before = problem.loss(fit.eta)
        rise = (
            problem.loss(fit.eta + length * effect)
            - before
            + penalty.change(fit.coef, fit.coef + length * move)
        )
        return length, (rise <= 1e-14 * before - 1e-3 * length * gain) | (length < 2.0**-_MOST_HALVINGS)

    length = jnp.minimum(lax.while_loop(lambda state: ~state[1], halve, (jnp.array(2.0), safe))[0], 1)
    coef = jnp.where(length == 1, proposal, fit.coef + length * move)
    return _evaluate(problem, coef, fit.eta + length * effect), reach, safe


class _Search(NamedTuple):
    fit: _Fit
    direction: Float[Array, " coordinates"]
    descent: Float[Array, " coordinates"]  # where the last direction was chosen
    product: Array  # of that descent with its preconditioned self
    count: Array
    reach: Array
    going: Array


def _settle(
    problem: Likelihood, penalty: _Penalty, fit: _Fit, inverse: Inverse, allowed: Array, wanted: Array
) -> tuple[_Fit, Array, Array]:
    """Polak-Ribière conjugate gradients on the free coordinates, until done or until the support must change.

    Also returns the number of iterations, and whether the preconditioner has proved too old.
    """
    count = len(fit.coef)
    seat = jnp.where(inverse.free, inverse.position, count)
    slot = with_rows(jnp.full(count, -1, jnp.int32), seat, jnp.arange(len(seat), dtype=jnp.int32))
    free, side = (slot >= 0) & penalty.inside(fit.coef), jnp.sign(fit.coef)
    floor = jnp.where((side > 0) & (penalty.l1 > 0), 0, penalty.terms.lower)
    ceiling = jnp.where((side < 0) & (penalty.l1 > 0), 0, penalty.terms.upper)

    def worth_going(fit: _Fit) -> Array:
        urge = penalty.pull(fit) / allowed
        return jnp.where(free, urge, 0).max() > jnp.maximum(jnp.where(free, 0, urge).max() / 2, 1)

    def iterate(state: _Search) -> _Search:
        coef = state.fit.coef
        descent = jnp.where(free, state.fit.gradient - penalty.l2 * coef - penalty.l1 * side, 0)
        by_slot = inverse.times(jnp.where(inverse.free, rows(descent, inverse.position), 0))
        scaled = jnp.where(free, rows(by_slot, slot), 0)
        direction = (
            scaled + jnp.maximum(scaled @ (descent - state.descent) / state.product, 0) * state.direction
        )
        effect = problem.effect(direction)
        curvature, reach = problem.along(state.fit.mean, effect)
        newton = jnp.maximum(descent @ direction, 0) / (curvature + penalty.l2 @ direction**2 + 1e-300)
        limit = jnp.where(direction > 0, ceiling, floor)
        room = jnp.where(direction == 0, jnp.inf, (limit - coef) / direction)
        length = jnp.where(newton * reach <= _SAFE_REACH, jnp.minimum(newton, room.min()), 0)
        coef = jnp.where(room <= length, limit, coef + length * direction)
        fit = _evaluate(problem, coef, state.fit.eta + length * effect)
        going = (length == newton) & (length > 0) & worth_going(fit) & (state.count + 1 < _MOST_ITERATIONS)
        return _Search(fit, direction, descent, scaled @ descent, state.count + 1, newton * reach, going)

    none, zero = jnp.zeros(count), jnp.zeros(())
    start = _Search(fit, none, none, zero + 1, jnp.int32(0), zero, wanted & worth_going(fit))
    end = lax.while_loop(lambda state: state.going, iterate, start)
    return end.fit, end.count, (end.reach > _SAFE_REACH) | (end.count >= _MOST_ITERATIONS)
