"""The exact lasso path, from one change of the support to the next (Osborne, Presnell and Turlach; Efron et al.).

Between changes the coefficients are linear in l1, so the cost depends on the changes and not on the grid. It needs
one l2 for the whole path, a positive l1 factor on every column, and no bounds but exclusion.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear.indexing import first_least, row, with_row, with_rows
from jaxlasso.linear.quadratic import Limits, Path, Quadratic, Solved, Terms

_DEPENDENT = 1e-11  # a column with less of its variance outside the support's span cannot enter
_PARALLEL = (
    1e-9  # a gradient that closes on its bound more slowly than this, as a duplicate's does, never meets it
)
_MOST_STEPS_PER_SLOT = 30


class _Knot(NamedTuple):
    l1: Array
    coef: Float[Array, " features"]
    gradient: Float[Array, " features"]
    sign: Float[Array, " features"]  # 0 outside the support
    barred: Bool[Array, " features"]
    position: Int[Array, " slots"]  # the column in each slot; past the end for an empty one
    basis: Float[Array, "slots width"]
    inverse: Float[Array, "slots slots"]
    # The last change to the inverse, applied at the next knot: XLA would otherwise compute it anew for each entry.
    update: tuple[Float[Array, " slots"], Float[Array, " slots"]]
    velocity: Float[Array, " slots"]  # of the coefficients, as l1 falls
    steps: Array
    point: Array
    coefs: Float[Array, "points features"]


def solve(problem: Quadratic, terms: Terms, path: Path, limits: Limits, slots: int) -> Solved:
    """Rounding builds up from knot to knot, so the caller must certify the result. Unreached points stay zero."""
    features, width = problem.rows.shape
    column, slot = jnp.arange(features, dtype=jnp.int32), jnp.arange(slots, dtype=jnp.int32)
    factor, usable = terms.l1_factor, terms.upper > terms.lower
    diagonal = path.l2[0] * terms.l2_factor

    def to_next_knot(knot: _Knot) -> _Knot:
        velocity = with_rows(jnp.zeros(features), knot.position, knot.velocity)
        closing = problem.gradient(knot.velocity @ knot.basis)

        def meets(side: float) -> Array:
            speed = factor - side * closing
            apart = jnp.maximum(knot.l1 * factor - side * knot.gradient, 0)
            return jnp.where(speed > _PARALLEL * factor, apart / speed, jnp.inf)

        joins = jnp.where(usable & ~knot.barred, jnp.minimum(meets(1), meets(-1)), jnp.inf)
        leaves = jnp.where(velocity * knot.sign < 0, jnp.abs(knot.coef / velocity), jnp.inf)
        fall, j = first_least(jnp.where(knot.sign == 0, joins, leaves))
        fall = jnp.minimum(fall, knot.l1)
        l1 = knot.l1 - fall

        def record(state: tuple[Array, Array]) -> tuple[Array, Array]:
            point, coefs = state
            return point + 1, with_row(coefs, point, knot.coef + (knot.l1 - row(path.l1, point)) * velocity)

        # A point that ties with the knot, such as the top of an automatic grid, keeps the smaller support.
        point, coefs = lax.while_loop(
            lambda state: (state[0] < path.count) & (row(path.l1, state[0]) >= l1 * (1 - 1e-12)),
            record,
            (knot.point, knot.coefs),
        )
        gradient = knot.gradient - fall * closing
        leaving = row(knot.sign, j) != 0
        at = jnp.where(knot.position == jnp.where(leaving, j, features), slot, slots).min()
        new_row, occupied = row(problem.rows, j), knot.position < features
        probe = jnp.where(
            leaving, slot == at, problem.products(new_row, knot.basis, knot.position) * occupied
        )
        inverse = knot.inverse + knot.update[0][:, None] * knot.update[1]
        vector = inverse @ probe
        schur = 1 + row(diagonal, j) - probe @ vector
        changes = leaving | ((schur > _DEPENDENT) & (at < slots))
        gain = jnp.where(changes, 1 / jnp.where(leaving, -row(vector, at), schur), 0)
        here = changes & (slot == at)
        vector = jnp.where(here & ~leaving, -1, vector)
        side = jnp.where(changes & ~leaving, jnp.sign(row(gradient, j)), 0)
        amount = gain * jnp.where(leaving, row(knot.velocity, at), row(closing, j) - side * row(factor, j))
        position = jnp.where(here, jnp.where(leaving, features, j), knot.position)
        return _Knot(
            l1,
            jnp.where(column == j, 0, knot.coef + fall * velocity),
            jnp.where(knot.sign == 0, gradient, l1 * factor * knot.sign),
            jnp.where(column == j, side, knot.sign),
            (knot.barred & ~leaving) | (~changes & (column == j)),
            position,
            with_row(knot.basis, at, jnp.where(changes, new_row, row(knot.basis, at))),
            inverse,
            (gain * vector, vector),
            jnp.where(position < features, knot.velocity + amount * vector, 0),
            knot.steps + 1,
            point,
            coefs,
        )

    gradient = problem.gradient(problem.target)
    top = jnp.where(usable, jnp.abs(gradient) / factor, 0).max()
    zero, points = jnp.zeros(features), len(path.l1)
    most_steps = jnp.minimum(limits.max_iter + 1, _MOST_STEPS_PER_SLOT * slots)
    end = lax.while_loop(
        lambda knot: (knot.point < path.count) & (knot.steps < most_steps),
        to_next_knot,
        _Knot(
            top,
            zero,
            gradient,
            zero,
            jnp.zeros(features, bool),
            jnp.full(slots, features, jnp.int32),
            jnp.zeros((slots, width)),
            jnp.zeros((slots, slots)),
            (jnp.zeros(slots), jnp.zeros(slots)),
            jnp.zeros(slots),
            jnp.int32(0),
            jnp.int32(0),
            jnp.zeros((points, features)),
        ),
    )
    return Solved(end.coefs, jnp.full(points, end.steps), path.count)
