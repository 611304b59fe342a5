"""The exact lasso path on a small Gram matrix, by Goodnight's sweep operator.

Each change of the support is one rank-one update of a tableau, which holds both the inverse on the support
and the Schur complement outside it. Where most columns enter, that is a few vector operations per knot and no
product.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.linear.indexing import first_least, row, rows, with_row
from jaxlasso.linear.one_piece import in_one_piece
from jaxlasso.linear.quadratic import GramForm

_ROUNDING = 1e-13  # of sd(y): all that is left of the gradient of a column in the support's span
_MOST_STEPS_PER_COLUMN = 30


class _Segment(NamedTuple):
    """Below `l1`, line[0] − l1 · line[1] is the coefficient on the support and the gradient outside it."""

    l1: Array
    line: Float[Array, "2 features"]
    sign: Float[Array, " features"]  # 0 outside the support
    # The diagonal is 2 too high on the support, which makes a sweep a plain outer product.
    tableau: Float[Array, "features features"]
    steps: Array
    saved: Float[Array, "points 2 features"]  # each segment's line, at the first point that lies on it
    owner: Int[Array, " points"]  # where each point's line is saved


@in_one_piece
def solve(
    problem: GramForm, factor: Array, diagonal: Array, l1: Float[Array, " points"], max_iter: Array
) -> tuple[Float[Array, "points features"], Array]:
    """The minimisers of ½‖y − zᵀb‖² + l1 · Σ factor · |b| + ½ Σ diagonal · b², and the steps taken.

    `l1` must fall and `factor` be positive. Rounding builds up, so the caller must certify the result.
    """
    features, points = len(factor), len(l1)
    column, noise = jnp.arange(features, dtype=jnp.int32), _ROUNDING * jnp.sqrt(problem.total)

    def next_segment(now: _Segment) -> _Segment:
        end, slope = now.line
        outside = now.sign == 0
        # A line that ends past a bound at l1 = 0 has crossed it on the way.
        side = jnp.where(outside, jnp.sign(end), now.sign)
        crosses = jnp.where(outside, jnp.abs(end) > noise, end * side < 0)
        meets = jnp.abs(end / (slope + outside * side * factor))
        knot, j = first_least(-jnp.where(crosses, meets, 0))
        knot = jnp.minimum(-knot, now.l1)

        first = (l1 >= now.l1).sum(dtype=jnp.int32)
        here, enters = column == j, row(outside, j)
        own = row(now.tableau, j)
        pivot = row(own, j) - 2 * ~enters
        vector = jnp.where(here, pivot - jnp.where(enters, 1, -1), own)
        pull = jnp.stack([jnp.zeros(features), jnp.where(here, side * factor, 0)])
        line = now.line + enters * pull
        line -= (lax.dynamic_slice_in_dim(line, j, 1, axis=1) / pivot) * vector + ~enters * pull
        return _Segment(
            knot,
            line,
            jnp.where(here, side * enters, now.sign),
            now.tableau - (vector / pivot)[:, None] * vector,
            now.steps + 1,
            with_row(now.saved, first, jnp.where(outside, 0, now.line)),
            jnp.where(l1 < now.l1, first, now.owner),
        )

    most = jnp.minimum(max_iter + 1, _MOST_STEPS_PER_COLUMN * features)
    last = lax.while_loop(
        lambda now: (now.l1 > l1[-1]) & (now.steps < most),
        next_segment,
        _Segment(
            jnp.float64(jnp.inf),
            jnp.stack([problem.target, jnp.zeros(features)]),
            jnp.zeros(features),
            problem.rows + jnp.diag(diagonal),
            jnp.int32(0),
            jnp.zeros((points, 2, features)),
            jnp.zeros(points, jnp.int32),
        ),
    )
    lines = rows(last.saved, last.owner)
    return lines[:, 0] - l1[:, None] * lines[:, 1], last.steps
