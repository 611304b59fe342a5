"""The exact lasso path, from one change of the support to the next (Osborne, Presnell and Turlach; Efron et al.).

Between changes the coefficients are linear in l1, so the cost depends on the changes and not on the grid. It needs
one l2 for the whole path, a positive l1 factor on every column, and no bounds but exclusion.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxlasso.core.lockstep import once_if, unless_in_a_batch, while_any_lane, with_common_row
from jaxlasso.core.one_piece import in_one_piece
from jaxlasso.linear.indexing import first_least, row, rows, transposed, with_row
from jaxlasso.linear.quadratic import GramForm, Limits, Path, Solved, Terms
from jaxlasso.linear.solvers.inverse import inverse_root

_DEPENDENT = 1e-11  # a column with less of its variance outside the support's span cannot enter
_PARALLEL = 1e-9  # a gradient that closes on its bound more slowly, as a duplicate's does, never meets it
_MOST_STEPS_PER_COLUMN = 30
_FEW_COLUMNS = 48  # calling a library for so small a product costs more than it does, and splits the walk into pieces
_MANY_COLUMNS = 4096  # from here XLA calls a library for a reduction, which a walk in one piece cannot hold
# For up to so many columns, the terms that are collected. More make a column dearer, and a product cheaper.
_ROOMS = ((_FEW_COLUMNS, 8), (64, 16), (512, 32), (1280, 64), (jnp.inf, 128))
_TIE = 1e-12  # a point this close to a knot, such as the top of an automatic grid, keeps the earlier support


class _Swept(NamedTuple):
    """The Gram matrix G swept on the support A. Sweeps are rank-one terms, collected and applied as one product.

    With H the inverse of G on A, it is −H on A, H·G between A and the other columns, and the Schur complement of G
    among those. A knot needs one of its columns, and then sweeps that column in or out.
    """

    matrix: Float[Array, "features features"]
    vectors: Float[Array, "room features"]
    gains: Float[Array, " room"]
    pending: Array

    @classmethod
    def of(cls, gram: Array) -> _Swept:
        room = next(terms for columns, terms in _ROOMS if len(gram) <= columns)
        return cls(gram, jnp.zeros((room, len(gram))), jnp.zeros(room), jnp.int32(0))

    @property
    def has_room(self) -> Array:
        return self.pending < len(self.gains)

    def flushed(self) -> _Swept:
        scaled = self.gains[:, None] * self.vectors
        if len(self.matrix) <= _FEW_COLUMNS:
            matrix = self.matrix + sum(left[:, None] * right for left, right in zip(scaled, self.vectors, strict=True))
        else:
            matrix = self.matrix + transposed(scaled) @ self.vectors
        return _Swept(matrix, self.vectors, jnp.zeros_like(self.gains), jnp.int32(0))

    def column(self, j: Array, support: Bool[Array, " features"], l2: Array) -> tuple[Array, Array]:
        """Column j, with `l2` added to the diagonal of G, and the vector that sweeps it."""
        is_j = jnp.arange(len(support), dtype=jnp.int32) == j
        # Written as a rank-one term, a sweep leaves its own diagonal entry too large by 2.
        column = row(self.matrix, j) + (self.gains * row(self.vectors.T, j)) @ self.vectors + is_j * (l2 - 2 * support)
        return column, column + is_j * jnp.where(support, 1, -1)

    def swept(self, vector: Array, gain: Array) -> _Swept:
        vectors = with_common_row(self.vectors, self.pending, vector)
        return _Swept(self.matrix, vectors, with_common_row(self.gains, self.pending, -gain), self.pending + 1)

    def on(self, support: Bool[Array, " features"], l2: Array) -> _Swept:
        """A fresh tableau swept on all of `support`, as many columns at once as there is room for."""
        room, order = len(self.gains), jnp.cumsum(support, dtype=jnp.int32) - 1

        def with_block(state: tuple[_Swept, Array]) -> tuple[_Swept, Array]:
            tableau, first = state
            is_own = support & (order == first + jnp.arange(room, dtype=jnp.int32)[:, None])  # (room, features)
            position, is_used = is_own.argmax(axis=1), is_own.any(axis=1)
            columns = jnp.where(is_used[:, None], rows(tableau.matrix, position) + is_own * l2, 0)
            pivots = jnp.where(is_used, rows(columns.T, position).T, 0) + jnp.diag(1.0 * ~is_used)
            vectors = transposed(inverse_root(pivots)) @ (columns - is_own)
            return tableau._replace(vectors=vectors, gains=-jnp.ones(room)).flushed(), first + room

        return while_any_lane(lambda state: state[1] <= order[-1], with_block, (self, jnp.int32(0)))[0]


class _Knot(NamedTuple):
    l1: Array
    value: Float[Array, " features"]  # the coefficient on the support, and the gradient off it
    rate: Float[Array, " features"]  # at which the value grows with l1
    sign: Float[Array, " features"]  # 0 off the support
    barred: Bool[Array, " features"]
    tableau: _Swept
    steps: Array
    point: Array  # how many have been passed
    # The line that the coefficients follow, as its value at l1 = 0 and its slope, at the first point of each segment.
    # The other points have NaN.
    lines: Float[Array, "points+1 2 features"]


def solve(problem: GramForm, terms: Terms, path: Path, limits: Limits, start: Array, slots: int) -> Solved:
    """`start` must be the exact solution at an l1 above the path's. With no `slots` it is ignored, for the top."""
    return from_the_top(problem, terms, path, limits.max_iter, start if slots else None)


def from_the_top(problem: GramForm, terms: Terms, path: Path, max_iter: Array, start: Array | None = None) -> Solved:
    """Or from `start`. Rounding builds up from knot to knot, so the caller must certify the result.

    Unreached points stay zero.
    """
    return with_line_ends(problem, terms, path, max_iter, start)[0]


def with_line_ends(
    problem: GramForm, terms: Terms, path: Path, max_iter: Array, start: Array | None
) -> tuple[Solved, Float[Array, "points features"]]:
    """Also where each point's line ends at l1 = 0. With no l2, that is least squares on the point's support."""
    features, points = len(problem.rows), len(path.l1)
    factor, usable, l2 = terms.l1_factor, terms.upper > terms.lower, path.l2[0] * terms.l2_factor
    each_point = jnp.arange(points, dtype=jnp.int32)
    most_steps = jnp.minimum(max_iter + 1, _MOST_STEPS_PER_COLUMN * features)

    def unfinished(knot: _Knot) -> Array:
        return (knot.point < path.count) & (knot.steps < most_steps) & ~jnp.isnan(knot.l1)

    def to_next_knot(knot: _Knot) -> _Knot:
        support = knot.sign != 0
        # Off the support, a gradient can only meet the bound on the side where it would be at l1 = 0.
        side = jnp.where(support, knot.sign, jnp.where(knot.value > knot.l1 * knot.rate, 1.0, -1.0))
        apart = jnp.where(support, side * knot.value, knot.l1 * factor - side * knot.value)
        speed = jnp.where(support, side * knot.rate, factor - side * knot.rate)
        meets = jnp.where(support, speed > 0, usable & ~knot.barred & (speed > _PARALLEL * factor))
        fall, j = first_least(jnp.where(meets, jnp.maximum(apart, 0) / speed, jnp.inf))
        is_going = unfinished(knot)
        fall = jnp.where(is_going, jnp.minimum(fall, knot.l1), 0)
        l1 = knot.l1 - fall
        line = jnp.where(support, jnp.stack([knot.value - knot.l1 * knot.rate, knot.rate]), 0)
        column, found = knot.tableau.column(j, support, l2)
        leaving, pivot, bound = row(support, j), row(column, j), row(side * factor, j)
        changes = leaving | (pivot > _DEPENDENT)
        gain = jnp.where(changes, 1 / pivot, 0)
        amount = gain * (jnp.where(leaving, 0, bound) - row(knot.rate, j))
        is_j = jnp.arange(features, dtype=jnp.int32) == j
        return _Knot(
            l1=l1,
            value=jnp.where(is_j & changes, jnp.where(leaving, l1 * bound, 0), knot.value - fall * knot.rate),
            rate=jnp.where(is_j & changes, jnp.where(leaving, bound + amount, -amount), knot.rate + amount * column),
            sign=jnp.where(is_j & changes, side - knot.sign, knot.sign),
            barred=(knot.barred & ~leaving) | (is_j & ~changes),
            tableau=knot.tableau.swept(found, gain),
            steps=knot.steps + is_going,
            point=(path.l1 >= l1 * (1 - _TIE)).sum(dtype=jnp.int32),
            lines=with_row(knot.lines, knot.point, line),
        )

    def some_knots(knot: _Knot) -> _Knot:
        def may_go_on(knot: _Knot) -> Array:
            return knot.tableau.has_room & unless_in_a_batch(unfinished(knot))

        tableau = once_if(knot.tableau.pending > 0, _Swept.flushed, knot.tableau)
        knot = knot._replace(tableau=tableau._replace(pending=jnp.int32(0)))  # as a constant, XLA can count the trips
        walk = partial(lax.while_loop, may_go_on, to_next_knot, knot)
        return in_one_piece(walk) if _FEW_COLUMNS < features < _MANY_COLUMNS else walk()

    value, count, tableau = problem.target, jnp.int32(0), _Swept.of(problem.rows)
    sign = rate = jnp.zeros(features)
    if start is not None:
        value, sign = value - start @ problem.rows - l2 * start, jnp.sign(start)
        tableau = tableau.on(start != 0, l2)
        rate = (sign * factor) @ tableau.matrix + (l2 - 2) * sign * factor
    first = _Knot(
        l1=jnp.where(usable, jnp.abs(value) / factor, 0).max(),
        value=value if start is None else jnp.where(start != 0, start, value),
        rate=rate,
        sign=sign,
        barred=jnp.zeros(features, bool),
        tableau=tableau,
        steps=count,
        point=count,
        lines=jnp.full((points + 1, 2, features), jnp.nan),
    )
    all_knots = partial(while_any_lane, unfinished, some_knots, first)
    end = in_one_piece(all_knots) if features <= _FEW_COLUMNS else all_knots()
    line = rows(end.lines, lax.cummax(~jnp.isnan(end.lines[:-1, 0, 0]) * each_point))
    coefs = jnp.where((each_point < end.point)[:, None], line[:, 0] + path.l1[:, None] * line[:, 1], 0)
    return Solved(coefs, jnp.full(points, end.steps), path.count), jnp.where(coefs != 0, line[:, 0], 0)
