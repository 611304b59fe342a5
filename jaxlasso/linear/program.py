"""The one large program of a path: a solver on a working set, for a stretch of points, and its certificate.

It sees only gathered columns. So it does not depend on the table's width, the length of the path, the score, or
whether the fits are kept.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.losses.base import Loss
from jaxlasso.linear.certificate import certify
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.linear.likelihood import Likelihood
from jaxlasso.linear.penalties.relaxed import Relaxed
from jaxlasso.linear.quadratic import GramForm, Limits, Path, Quadratic, Solved, Terms
from jaxlasso.linear.solvers import active_set, coordinate, dual_newton, homotopy, newton, spectral
from jaxlasso.linear.solvers.splitting import path as splitting

SOLVERS: dict[str, Callable[..., Solved]] = {
    "homotopy": homotopy.solve,
    "active_set": active_set.solve,
    "splitting": splitting.solve,
    "spectral": spectral.solve,
    "dual_newton": dual_newton.solve,
    "cd": coordinate.solve,
}


class Task(NamedTuple):
    """With a row of `start` for each point, each is solved on its own, and any of `terms` may have a row for it."""

    problem: Quadratic | Likelihood
    terms: Terms
    path: Path
    limits: Limits
    start: Float[Array, "*points coordinates"]


class Outcome(NamedTuple):
    coef: Float[Array, "points coordinates"]
    steps: Int[Array, " points"]
    reached: Array  # the points that were solved
    diverged: Bool[Array, " points"]
    gap: Float[Array, " points"]
    misfit: Float[Array, " points"]  # in proportion to the mean square of the training residuals


def solve_stretch(shared: tuple[()], task: Task, *, solver: str, slots: int, loss: Loss) -> Outcome:
    """Under a loss that is not quadratic, any `solver` but splitting minimises the quadratic model in each Newton step.

    The problem holds its own loss. It is named here too, so that the engine can tell whether it is the package's own.
    """
    problem, terms, path, limits, start = task
    if isinstance(problem, Likelihood):
        judge, solve = problem.certify, partial(newton.solve, problem, slots=slots, inner=solver)
        if solver == "splitting":
            solve = partial(splitting.solve, problem)
    else:
        quadratic = problem
        solve = partial(SOLVERS[solver], quadratic, slots=slots)

        def judge(terms: Terms, path: Path, coef: Array) -> tuple[Array, Array]:
            return certify(quadratic, terms, path, coef)[:2]

    solved = solve(terms, path, limits, start) if start.ndim == 1 else _each_alone(solve, terms, path, limits, start)
    diverged = jnp.zeros(len(path.l1), bool) if solved.diverged is None else solved.diverged
    return Outcome(solved.coef, solved.steps, solved.reached, diverged, *judge(terms, path, solved.coef))


def solve_relaxed(shared: tuple[()], task: Task, *, slots: int) -> tuple[Outcome, Outcome]:
    """The lasso by the homotopy, and least squares on each of its supports, which that finds on its way."""
    problem, terms, path, limits, start = task
    assert isinstance(problem, GramForm)
    solved, free = homotopy.with_line_ends(problem, terms, path, limits.max_iter, start if slots else None)
    as_a_lane = jax.tree.map(lambda leaf: leaf[None], (solved.coef, terms, path, terms.l1_factor))
    free_terms, free_path = jax.tree.map(lambda leaf: leaf[0], Relaxed((1.0,)).pose(*as_a_lane))

    def certified(coef: Array, terms: Terms, path: Path) -> Outcome:
        gap, misfit, _ = certify(problem, terms, path, coef)
        return Outcome(coef, solved.steps, solved.reached, jnp.zeros(len(path.l1), bool), gap, misfit)

    return certified(solved.coef, terms, path), certified(free, free_terms, free_path)


def _each_alone(solve: Callable[..., Solved], terms: Terms, path: Path, limits: Limits, start: Array) -> Solved:
    def is_going(state: tuple[Solved, Array]) -> Array:
        return (state[0].reached < path.count) & state[1]

    def solve_point(state: tuple[Solved, Array]) -> tuple[Solved, Array]:
        (coef, steps, point, diverged), _ = state
        assert diverged is not None
        own_terms = jax.tree.map(lambda values: values if values.ndim == 1 else row(values, point), terms)
        alone = Path(row(path.l1, point)[None], row(path.l2, point)[None], is_going(state).astype(jnp.int32))
        end = solve(own_terms, alone, limits.at(point), row(start, point))
        if end.diverged is not None:
            diverged = with_row(diverged, point, end.diverged[0])
        coef, steps = with_row(coef, point, end.coef[0]), with_row(steps, point, end.steps[0])
        return Solved(coef, steps, point + end.reached, diverged), end.reached == 1

    points = len(path.l1)
    unsolved = Solved(start, jnp.zeros(points, jnp.int32), jnp.int32(0), jnp.zeros(points, bool))
    return lax.while_loop(is_going, solve_point, (unsolved, jnp.bool_(True)))[0]
