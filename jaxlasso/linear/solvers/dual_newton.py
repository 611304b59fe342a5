"""Semismooth Newton steps on the residual, for an elastic net with many more non-zero coefficients than rows.

The coefficients are a soft-thresholded function of the residual, so each step solves a system the size of the rows
however many columns are in use (after Li, Sun and Toh). Where l2 is tiny or zero, a proximal term stands in for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxlasso.linear import certificate
from jaxlasso.linear.indexing import transposed, with_row
from jaxlasso.linear.quadratic import DataForm, Limits, Path, Solved, Terms

_LEAST_CURVATURE = 1e-7
_MOST_STEPS = 500
_MOST_RESTARTS = 10  # of a point whose support has settled; by then only rounding is left


class _State(NamedTuple):
    residual: Float[Array, " samples"]
    score: Float[Array, " features"]  # z · residual, plus the proximal term's pull
    coef: Float[Array, " features"]
    fresh: Array  # the residual is that of `coef`, whose support and signs the next step keeps
    steps: Array
    restarts: Array
    done: Array


def solve(problem: DataForm, terms: Terms, path: Path, limits: Limits, start: Array, slots: int = 0) -> Solved:
    z, y = problem
    by_sample = transposed(z)
    most_steps = jnp.minimum(limits.max_iter, _MOST_STEPS)

    def solve_point(point: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        first, coefs, counts = carried
        l1, l2 = path.at(point, terms)
        curvature = jnp.maximum(l2, _LEAST_CURVATURE)

        def shrunk(score: Array) -> Array:
            return jnp.clip((score - jnp.clip(score, -l1, l1)) / curvature, terms.lower, terms.upper)

        def is_free(coef: Array) -> Array:
            return ((coef != 0) | (l1 == 0)) & (coef > terms.lower) & (coef < terms.upper)

        def restart(coef: Array, steps: Array, restarts: Array) -> _State:
            residual = y - by_sample @ coef
            gradient = z @ residual
            allowed = certificate.allowance(coef, l1, problem.total, limits.at(point))
            done = certificate.is_optimal(gradient, coef, l1, l2, terms, allowed) | (point >= path.count)
            return _State(residual, gradient + (curvature - l2) * coef, coef, jnp.bool_(True), steps, restarts, done)

        def step(state: _State) -> _State:
            free, sign = is_free(state.coef), jnp.sign(state.coef)
            linear = jnp.where(free, (state.score - l1 * sign) / curvature, state.coef)
            error = y - by_sample @ linear - state.residual
            hessian = jnp.eye(len(y)) + (by_sample * (free / curvature)) @ z
            move = cho_solve((lax.linalg.cholesky(hessian.T, symmetrize_input=False), True), error)
            change = z @ move
            whole = shrunk(state.score + change)
            settled = jnp.where(free, is_free(whole) & (l1 * whole * sign >= 0), whole == state.coef).all()

            def slope(length: Array) -> Array:
                """Of the dual objective along the move. It rises with the length, and is linear in pieces."""
                bent = (shrunk(state.score + length * change) - linear) @ change
                return bent + length * (move @ move) - error @ move

            length = _line_search(slope, -(error @ move), state.fresh | settled | state.done)
            score = state.score + length * change
            moved = state._replace(
                residual=state.residual + length * move,
                score=score,
                coef=shrunk(score),
                fresh=jnp.bool_(False),
                steps=state.steps + 1,
            )
            return lax.cond(settled, lambda: restart(whole, moved.steps, state.restarts + 1), lambda: moved)

        end = lax.while_loop(
            lambda state: ~state.done & (state.steps < most_steps) & (state.restarts < _MOST_RESTARTS),
            step,
            restart(first, jnp.int32(0), jnp.int32(0)),
        )
        return end.coef, with_row(coefs, point, end.coef), with_row(counts, point, end.steps)

    points = len(path.l1)
    empty = (start, jnp.zeros((points, len(start))), jnp.zeros(points, jnp.int32))
    _, coefs, counts = lax.fori_loop(0, path.count, solve_point, empty)
    return Solved(coefs, counts, path.count)


def _line_search(slope: Callable[[Array], Array], at_zero: Array, skip: Array) -> Array:
    """A length up to 1 at which a rising slope is nearly level, or still falling at 1, by bisection."""

    def halve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        low, high, length, _ = state
        value = slope(length)
        level = (jnp.abs(value) <= -0.2 * at_zero) | ((value < 0) & (length == 1)) | (high - low < 1e-12)
        low, high = jnp.where(value < 0, length, low), jnp.where(value < 0, high, length)
        return low, high, jnp.where(level, length, (low + high) / 2), level

    zero, one = jnp.zeros_like(at_zero), jnp.ones_like(at_zero)
    return lax.while_loop(lambda state: ~state[3], halve, (zero, one, one, skip))[2]
