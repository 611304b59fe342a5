"""Semismooth Newton steps on the residual, for an elastic net with many more non-zero coefficients than rows.

The coefficients are a soft-thresholded function of the residual, so each step solves a system the size of the rows
however many columns are in use (after Li, Sun and Toh). Where l2 is tiny or zero, a proximal term stands in for it.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxlasso.linear import certificate
from jaxlasso.linear.indexing import with_row
from jaxlasso.linear.quadratic import DataForm, Limits, Path, Solved, Terms

_LEAST_CURVATURE = 1e-6
_MOST_STEPS = 300
_MOST_REFINEMENTS = 12  # of a point whose support has settled; by then only rounding is left
_MOST_HALVINGS = 40


class _State(NamedTuple):
    residual: Float[Array, " samples"]
    score: Float[Array, " features"]  # z · residual, plus the proximal term's pull
    coef: Float[Array, " features"]
    steps: Array
    refinements: Array
    done: Array


def solve(problem: DataForm, terms: Terms, path: Path, limits: Limits, start: Array) -> Solved:
    z, y = problem
    by_sample = lax.optimization_barrier(z.T)

    def solve_point(point: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        coef, coefs, counts = carried
        l1, l2 = path.at(point, terms)
        curvature = jnp.maximum(l2, _LEAST_CURVATURE)

        def shrunk(score: Array) -> Array:
            return jnp.clip((score - jnp.clip(score, -l1, l1)) / curvature, terms.lower, terms.upper)

        def is_free(coef: Array) -> Array:
            return ((coef != 0) | (l1 == 0)) & (coef > terms.lower) & (coef < terms.upper)

        def centred_on(coef: Array, steps: Array, refinements: Array) -> _State:
            """Restart from `coef` and its true residual, which also clears the rounding in the score."""
            residual = y - by_sample @ coef
            gradient = z @ residual
            allowed = certificate.allowance(coef, l1, problem.total, limits)
            done = certificate.is_optimal(gradient, coef, l1, l2, terms, allowed)
            return _State(residual, gradient + (curvature - l2) * coef, coef, steps, refinements, done)

        def newton(free: Array, error: Array) -> Array:
            hessian = jnp.eye(len(y)) + (by_sample * (free / curvature)) @ z
            return cho_solve((lax.linalg.cholesky(hessian.T, symmetrize_input=False), True), error)

        def step(state: _State, *, warm: bool = False) -> _State:
            if warm:  # keep the last point's support and signs, which predicts this point far better than a threshold
                free = is_free(state.coef)
                linear = jnp.where(free, (state.score - l1 * jnp.sign(state.coef)) / curvature, state.coef)
                move = newton(free, y - by_sample @ linear - state.residual)
                return state._replace(residual=state.residual + move, score=state.score + z @ move)
            coef = shrunk(state.score)
            move = newton(is_free(coef), y - by_sample @ coef - state.residual)
            change = z @ move

            def overshoots(length: Array) -> Array:
                """Whether the dual objective, a piecewise quadratic, has not fallen at this length."""
                near, far = coef, shrunk(state.score + length * change)
                straight = length * (state.residual - y + length * move / 2) @ move
                bent = (far - near) * (state.score - curvature * (far + near) / 2) + far * length * change
                return straight + (bent - l1 * (jnp.abs(far) - jnp.abs(near))).sum() > 0

            def settled(length: Array) -> Array:
                far = shrunk(state.score + length * change)
                return ((is_free(far) == is_free(coef)) & ((far * coef >= 0) | (l1 == 0))).all()

            whole = settled(1.0)
            length = lax.while_loop(
                lambda length: ~whole & overshoots(length) & (length > 0.5**_MOST_HALVINGS),
                lambda t: t / 2,
                1.0,
            )
            score = state.score + length * change
            moved = _State(state.residual + length * move, score, shrunk(score), state.steps + 1, *state[4:])
            return lax.cond(whole, lambda: recentred(moved), lambda: moved)

        def recentred(state: _State) -> _State:
            fresh = centred_on(state.coef, state.steps, state.refinements + 1)
            return lax.cond(fresh.done, lambda: fresh, lambda: step(fresh, warm=True))

        most_steps = jnp.minimum(limits.max_iter, _MOST_STEPS)
        end = lax.while_loop(
            lambda s: ~s.done & (s.steps < most_steps) & (s.refinements < _MOST_REFINEMENTS),
            step,
            recentred(_State(y, coef, coef, jnp.int32(0), jnp.int32(0), jnp.bool_(False))),
        )
        return end.coef, with_row(coefs, point, end.coef), with_row(counts, point, end.steps)

    points = len(path.l1)
    empty = (start, jnp.zeros((points, len(start))), jnp.zeros(points, jnp.int32))
    _, coefs, counts = lax.fori_loop(0, path.count, solve_point, empty)
    return Solved(coefs, counts, path.count)
