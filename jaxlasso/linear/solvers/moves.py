"""The two ways in which a fit improves: towards a proposal, and by conjugate gradients on settled signs."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlasso.linear import certificate
from jaxlasso.linear.indexing import rows, with_rows
from jaxlasso.linear.likelihood import Likelihood, Local
from jaxlasso.linear.quadratic import Terms
from jaxlasso.linear.solvers.inverse import Inverse

SAFE_REACH = 0.7  # a Newton step that moves no linear predictor further than this lowers the objective
_SHORTEST = 2.0**-100
_MOST_ITERATIONS = 16


class Fit(NamedTuple):
    coef: Float[Array, " coordinates"]
    eta: Float[Array, "predictors rows"]
    local: Local
    gradient: Float[Array, " coordinates"]

    @classmethod
    def at(cls, problem: Likelihood, coef: Array, eta: Array) -> Fit:
        local = problem.at(eta)
        return cls(coef, eta, local, problem.gradient(local))


class Penalty(NamedTuple):
    """Σ l1 · |b| + l2 · b² / 2, within the bounds of `terms`."""

    l1: Float[Array, " coordinates"]
    l2: Float[Array, " coordinates"]
    terms: Terms

    def change(self, old: Array, new: Array) -> Array:
        return (self.l1 * (jnp.abs(new) - jnp.abs(old)) + self.l2 * (new - old) * (new + old) / 2).sum()

    def pull(self, fit: Fit) -> Array:
        slope = fit.gradient - self.l2 * fit.coef
        return jnp.maximum(*certificate.pulls(slope, fit.coef, self.l1, self.terms))

    def inside(self, coef: Array) -> Array:
        """Where the objective is smooth."""
        return (coef != 0) & (coef > self.terms.lower) & (coef < self.terms.upper)


def line_search(
    problem: Likelihood, penalty: Penalty, fit: Fit, proposal: Array, wanted: Array
) -> tuple[Fit, Array, Array]:
    """Move to `proposal`, or half of the way, and so on. Also returns its reach, and whether it was safe."""
    move = proposal - fit.coef
    effect = problem.effect(move)
    curvature, reach = problem.along(fit.local, effect)
    # Within the safe reach the loss lies under its tangent plus 0.65 · curvature, so it needs no evaluating.
    gain = fit.gradient @ move - penalty.change(fit.coef, proposal)
    safe = (reach <= SAFE_REACH) & (gain >= 0.7 * curvature - 1e-15)

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        length, before = state[0] / 2, problem.value(fit.eta)
        rise = problem.value(fit.eta + length * effect) - before
        rise += penalty.change(fit.coef, fit.coef + length * move)
        return length, (rise <= 1e-14 * before - 1e-3 * length * gain) | (length < _SHORTEST)

    length = jnp.minimum(lax.while_loop(lambda state: ~state[1], halve, (jnp.array(2.0), safe | ~wanted))[0], 1)
    coef = jnp.where(length == 1, proposal, fit.coef + length * move)
    return Fit.at(problem, coef, fit.eta + length * effect), reach, safe


class _Search(NamedTuple):
    fit: Fit
    direction: Float[Array, " coordinates"]
    descent: Float[Array, " coordinates"]  # where the last direction was chosen
    product: Array  # of that descent with its preconditioned self
    iterations: Array
    reach: Array
    going: Array


def settle(
    problem: Likelihood, penalty: Penalty, fit: Fit, inverse: Inverse, allowed: Array, wanted: Array
) -> tuple[Fit, Array, Array]:
    """Polak-Ribière conjugate gradients on the free coordinates, until done or the support must change.

    Also returns the number of iterations, and whether the preconditioner has proved too old.
    """
    count = len(fit.coef)
    seat = jnp.where(inverse.free, inverse.position, count)
    slot = with_rows(jnp.full(count, -1, jnp.int32), seat, jnp.arange(len(seat), dtype=jnp.int32))
    free, side = (slot >= 0) & penalty.inside(fit.coef), jnp.sign(fit.coef)
    floor = jnp.where((side > 0) & (penalty.l1 > 0), 0, penalty.terms.lower)
    ceiling = jnp.where((side < 0) & (penalty.l1 > 0), 0, penalty.terms.upper)

    def worth_going(fit: Fit) -> Array:
        urge = penalty.pull(fit) / allowed
        return jnp.where(free, urge, 0).max() > jnp.maximum(jnp.where(free, 0, urge).max() / 2, 1)

    def iterate(state: _Search) -> _Search:
        coef = state.fit.coef
        descent = jnp.where(free, state.fit.gradient - penalty.l2 * coef - penalty.l1 * side, 0)
        by_slot = inverse.times(jnp.where(inverse.free, rows(descent, inverse.position), 0))
        scaled = jnp.where(free, rows(by_slot, slot), 0)
        momentum = jnp.maximum(scaled @ (descent - state.descent) / state.product, 0)
        direction = scaled + momentum * state.direction
        effect = problem.effect(direction)
        curvature, reach = problem.along(state.fit.local, effect)
        newton = jnp.maximum(descent @ direction, 0) / (curvature + penalty.l2 @ direction**2 + 1e-300)
        limit = jnp.where(direction > 0, ceiling, floor)
        room = jnp.where(direction == 0, jnp.inf, (limit - coef) / direction)
        length = jnp.where(newton * reach <= SAFE_REACH, jnp.minimum(newton, room.min()), 0)
        coef = jnp.where(room <= length, limit, coef + length * direction)
        fit, iterations = Fit.at(problem, coef, state.fit.eta + length * effect), state.iterations + 1
        going = (length == newton) & (length > 0) & worth_going(fit) & (iterations < _MOST_ITERATIONS)
        return _Search(fit, direction, descent, scaled @ descent, iterations, newton * reach, going)

    none, zero = jnp.zeros(count), jnp.zeros(())
    start = _Search(fit, none, none, zero + 1, jnp.int32(0), zero, wanted & worth_going(fit))
    end = lax.while_loop(lambda state: state.going, iterate, start)
    return end.fit, end.iterations, (end.reach > SAFE_REACH) | (end.iterations >= _MOST_ITERATIONS)
