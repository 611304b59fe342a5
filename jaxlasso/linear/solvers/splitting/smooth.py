"""The loss's half of a splitting step. Coefficients are (points, predictors, columns).

Least squares has its proximal map in closed form. Any other loss gets unknowns of its own, the linear predictors, which
a projection ties to the coefficients (the graph form of Parikh and Boyd). One factorisation of that projection serves
all points, and it need only be near the loss's curvature, since each row meets its own loss exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxlasso.core.losses.base import Derivatives
from jaxlasso.linear.certificate import duality_gap
from jaxlasso.linear.indexing import gram_of, inner, transposed
from jaxlasso.linear.likelihood import Likelihood, Local
from jaxlasso.linear.quadratic import DataForm, Quadratic, Terms
from jaxlasso.linear.solvers.inverse import inverse_root
from jaxlasso.linear.solvers.moves import Penalty

RELAXATION = 1.6  # more is faster on hard problems, but no error falls faster than this less 1 in a step
_FREE_COLUMN = 0.01  # the share of the stiffness for an unpenalised column, which would be best off with none
_LEAST_WEIGHT = 0.01  # of the mean curvature, for a row in the projection
_TRUSTED = 1.5  # the furthest that the quadratic model of a row's loss moves between checks
Factor = tuple[Array, ...]


class Seen(NamedTuple):
    """The loss at some coefficients, in float64."""

    gap: Float[Array, " points"]
    gradient: Float[Array, "points predictors columns"]
    eta: Float[Array, "points predictors rows"]
    force: Float[Array, "points predictors rows"]  # the weighted residuals


class Rows(NamedTuple):
    """The linear predictors as unknowns of their own. Least squares has none."""

    eta: Float[Array, "points predictors rows"]
    force: Float[Array, "points predictors rows"]  # their multipliers, which tend to the weighted residuals
    anchor: Float[Array, "points predictors rows"]  # where the quadratic model of the loss is taken
    local: Local  # the derivatives there


class Stepper(NamedTuple):
    """The steps between two checks. They work on float32 moves away from what was `Seen`."""

    start: Array  # the rows' state
    # From the reflected coefficients and the rows' state, to the coefficients that the loss wants and the next state.
    step: Callable[[Array, Array], tuple[Array, Array]]
    finish: Callable[[Array], Rows]
    weight: Array  # of the rows' state beside the coefficients', in a norm


class Squares:
    is_shift_free, stiffness = False, 1.0
    steps_per_check, worth_retuning = 12, 3.0  # its steps are cheap beside a check or a factorisation

    def __init__(self, problem: Quadratic) -> None:
        self.problem, self.is_wide = problem, isinstance(problem, DataForm)
        self.factor_size = min(problem.rows.shape)

    def look(self, coef: Array, penalty: Penalty) -> Seen:
        problem, none = self.problem, coef[..., :0]
        residual = problem.target - coef[:, 0] @ problem.rows
        gradient, rss = problem.gradient(residual), problem.rss(coef[:, 0], residual)
        gap = duality_gap(gradient, coef[:, 0], rss, problem.total, *_flat(penalty))
        return Seen(gap, gradient[:, None], none, none)

    def rows_at(self, seen: Seen) -> Rows:
        return Rows(seen.eta, seen.force, seen.eta, Derivatives(seen.eta, seen.eta))

    def curvature(self, rows: Rows) -> Array:
        return jnp.ones(())

    def blank_factor(self) -> Factor:
        blank = jnp.zeros(self.problem.rows.shape, jnp.float32)
        return (blank, blank.T) if self.is_wide else (blank,)

    def factorise(self, ratio: Array, rows: Rows, share: Array) -> Factor:
        """ratio · (G + ratio)⁻¹; or, for wide data, B and Bᵀ such that it equals I − B Bᵀ."""
        z, ratio = self.problem.rows.astype(jnp.float32), ratio.astype(jnp.float32)
        gram = gram_of(transposed(z)) if self.is_wide else z
        root = inverse_root(gram + ratio * jnp.eye(len(gram), dtype=jnp.float32))
        if not self.is_wide:
            return (ratio * gram_of(root),)
        half = z @ root
        return half, transposed(half)

    def stepper(self, factor: Factor, rho: Array, seen: Seen, rows: Rows) -> Stepper:
        def step(reflected: Array, none: Array) -> tuple[Array, Array]:
            product = _times(reflected, factor[0])
            return reflected - _times(product, factor[1]) if self.is_wide else product, none

        none = rows.eta.astype(jnp.float32)
        return Stepper(none, step, lambda _: rows, none)


class Predictors:
    """Any loss. Its predictors share their columns and one projection, or take the seats in turns and have one each."""

    steps_per_check, worth_retuning = 8, 1.6  # a ratio that is off by less costs under a quarter more steps

    def __init__(self, problem: Likelihood, is_free: Bool[Array, "predictors columns"]) -> None:
        self.problem, self.z, predictors = problem, problem.z, len(problem.y)
        self.has_one_projection = problem.shares_columns or predictors == 1
        if self.has_one_projection:
            is_free = is_free[0]
        else:
            self.z = self.z.reshape(-1, predictors, self.z.shape[1]).swapaxes(0, 1)
        # The softmax is the same after any shift of all of a column's coefficients.
        self.is_shift_free = problem.shares_columns and problem.at(problem.offset).coupling is not None
        columns, rows = self.z.shape[-2:]
        self.is_wide = columns > rows
        self.factor_size = min(columns, rows) // (predictors if self.has_one_projection else 1)
        self.stiffness = jnp.where(is_free, _FREE_COLUMN, 1).astype(jnp.float32)
        self.by_column = self.z.astype(jnp.float32)
        self.by_row = transposed(self.by_column)

    def look(self, coef: Array, penalty: Penalty) -> Seen:
        problem = self.problem
        eta = self._centred(problem.offset + _times(coef, self.z))
        local = problem.at(eta)
        force = local.residual * problem.weight
        if self.has_one_projection:
            gradient = inner(force.reshape(-1, force.shape[-1]), self.z).reshape(coef.shape)
        else:
            gradient = (self.z @ transposed(force.swapaxes(0, 1))).transpose(2, 0, 1)
        gap = problem.gap(local, gradient.reshape(len(coef), -1), coef.reshape(len(coef), -1), *_flat(penalty))
        return Seen(gap, gradient, eta, force)

    def rows_at(self, seen: Seen) -> Rows:
        return Rows(seen.eta, seen.force, seen.eta, self.problem.at(seen.eta))

    def curvature(self, rows: Rows) -> Array:
        """Each point's mean curvature. Both halves' stiffness follows it, which leaves the projection as it is."""
        return self.problem.scale(rows.local)[:, None, None]

    def blank_factor(self) -> Factor:
        *each, columns, rows = self.z.shape
        return jnp.zeros((*each, *[min(columns, rows)] * 2), jnp.float32), jnp.zeros((*each, rows), jnp.float32)

    def factorise(self, ratio: Array, rows: Rows, share: Array) -> Factor:
        """An inverse the size of the shorter side, and each row's stiffness over a column's.

        That follows the rows' curvature, averaged over the points by their `share`.
        """

        def inverse(parts: tuple[Array, Array, Array]) -> Array:
            z, across, diagonal = parts
            return gram_of(inverse_root(gram_of(z * jnp.sqrt(across)) + jnp.diag(diagonal)))

        weight, own = self.problem.weight, jnp.tensordot(share, rows.local.own / self.curvature(rows), 1)
        own = own.mean(axis=0) if self.has_one_projection else own
        shape = jnp.where(weight > 0, weight * (own + _LEAST_WEIGHT / weight.sum()), 1 / len(weight))
        of_rows = (shape / ratio).astype(jnp.float32)
        parts = self.by_column, of_rows, self.stiffness
        if self.is_wide:
            parts = self.by_row, 1 / self.stiffness, 1 / of_rows
        return inverse(parts) if self.has_one_projection else lax.map(inverse, parts), of_rows

    def stepper(self, factor: Factor, rho: Array, seen: Seen, rows: Rows) -> Stepper:
        (inverse, of_rows), (residual, diagonal, coupling) = factor, rows.local
        weight, stiffness = self.problem.weight, rho * of_rows
        # The proximal map of the model is linear. A row's matrix is diagonal but for rank one (Sherman and Morrison).
        parts = [1 / (weight * diagonal + stiffness)]
        if coupling is not None:
            along = coupling * parts[0]
            parts += [along, weight / (1 - (weight * coupling * along).sum(axis=1, keepdims=True))]
        apart = rows.anchor - seen.eta
        at_rest = (apart + _solved(residual * weight - seen.force - stiffness * apart, *parts)).astype(jnp.float32)
        start = (rows.eta - seen.eta + (seen.force - rows.force) / stiffness).astype(jnp.float32)
        coarse_stiffness, *coarse_parts = (part.astype(jnp.float32) for part in (stiffness, *parts))

        def proximal(state: Array) -> Array:
            return at_rest + _solved(coarse_stiffness * state, *coarse_parts)

        def step(reflected: Array, state: Array) -> tuple[Array, Array]:
            own = proximal(state)
            coef, tied = self._projected(inverse, of_rows, reflected, 2 * own - state)
            return coef, state + RELAXATION * self._centred(tied - own)

        def finish(state: Array) -> Rows:
            own = proximal(state)
            anchor = rows.anchor + jnp.clip(own - apart, -_TRUSTED, _TRUSTED)
            return Rows(seen.eta + own, seen.force + stiffness * (own - state), anchor, self.problem.at(anchor))

        return Stepper(start, step, finish, of_rows)

    def _projected(self, inverse: Array, of_rows: Array, coef: Array, eta: Array) -> tuple[Array, Array]:
        """The nearest coefficients and linear predictors that agree."""
        if self.is_wide:
            force = _times(_times(coef, self.by_column) - eta, inverse)
            return coef - _times(force, self.by_row) / self.stiffness, eta + force / of_rows
        coef = _times(self.stiffness * coef + _times(of_rows * eta, self.by_row), inverse)
        return coef, _times(coef, self.by_column)

    def _centred(self, values: Array) -> Array:
        return centred(values) if self.is_shift_free else values


def centred(values: Array) -> Array:
    """Without what all predictors have in common."""
    return values - values.mean(axis=1, keepdims=True)


def _solved(values: Array, diagonal: Array, along: Array | None = None, gain: Array | None = None) -> Array:
    if along is None or gain is None:
        return diagonal * values
    return diagonal * values + along * (gain * (along * values).sum(axis=1, keepdims=True))


def _times(values: Array, matrix: Array) -> Array:
    """All points in one product, with one matrix or with one for each predictor."""
    if matrix.ndim == 3:
        return (values.swapaxes(0, 1) @ matrix).swapaxes(0, 1)
    return (values.reshape(-1, values.shape[-1]) @ matrix).reshape(*values.shape[:-1], -1)


def _flat(penalty: Penalty) -> Penalty:
    l1, l2 = (values.reshape(len(values), -1) for values in penalty[:2])
    return Penalty(l1, l2, Terms(*(values.ravel() for values in penalty.terms)))
