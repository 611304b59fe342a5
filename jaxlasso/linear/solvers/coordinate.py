"""Cyclic coordinate descent on a Gram matrix, warm-started along the path and stopped on the duality gap."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlasso.linear.certificate import duality_gap
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.linear.quadratic import GramForm, Limits, Path, Solved, Terms
from jaxlasso.linear.solvers import active_set


def sweep(
    gram: Float[Array, "features features"],
    coef: Float[Array, " features"],
    gradient: Float[Array, " features"],
    l1: Float[Array, " features"],
    l2: Float[Array, " features"],
    lower: Float[Array, " features"],
    upper: Float[Array, " features"],
) -> tuple[Array, Array]:
    """Minimise over each coefficient in turn. `gradient` is z(y − zᵀb), and is returned up to date with `coef`."""
    diagonal = jnp.diagonal(gram)
    constants = jnp.stack([diagonal, jnp.where(diagonal > 0, 1 / (diagonal + l2), 0), l1, lower, upper], axis=1)

    def update(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        coef, gradient = state
        curvature, inverse, threshold, low, high = row(constants, j)
        old = row(coef, j)
        score = row(gradient, j) + curvature * old
        new = jnp.clip((score - jnp.clip(score, -threshold, threshold)) * inverse, low, high)
        return with_row(coef, j, new), gradient - (new - old) * row(gram, j)

    return lax.fori_loop(0, len(coef), update, (coef, gradient))


def solve(problem: GramForm, terms: Terms, path: Path, limits: Limits, start: Array, slots: int) -> Solved:
    """A small gap leaves ill-conditioned coefficients loose, so an exact point that converged ends with pivots."""

    def solve_point(point: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        coef, coefs, counts = state
        l1, l2 = path.at(point, terms)

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            coef, gradient, sweeps = state
            gap = duality_gap(gradient, coef, problem.rss(coef, gradient), problem.total, l1, l2, terms)
            return (gap > limits.tol / 2) & (sweeps < limits.max_iter) & (point < path.count)

        coef, _, sweeps = lax.while_loop(
            unfinished,
            lambda state: (*sweep(problem.rows, state[0], state[1], l1, l2, terms.lower, terms.upper), state[2] + 1),
            (coef, problem.target - coef @ problem.rows, jnp.int32(0)),
        )
        is_due = limits.at(point).exact & (sweeps < limits.max_iter) & (point < path.count)
        alone = Path(row(path.l1, point)[None], row(path.l2, point)[None], is_due.astype(jnp.int32))
        finished = active_set.solve(problem, terms, alone, limits.at(point), coef, slots)
        coef = jnp.where(finished.reached > 0, finished.coef[0], coef)
        return coef, with_row(coefs, point, coef), with_row(counts, point, sweeps)

    points = len(path.l1)
    empty = (start, jnp.zeros((points, len(start))), jnp.zeros(points, jnp.int32))
    _, coefs, counts = lax.fori_loop(0, path.count, solve_point, empty)
    return Solved(coefs, counts, path.count)
