"""The steps of one block of points: their stiffness, their acceleration, and the checks between them."""

from __future__ import annotations

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.lockstep import once_if
from jaxlasso.linear.solvers.moves import Penalty
from jaxlasso.linear.solvers.splitting.shrinkage import Shrinkage
from jaxlasso.linear.solvers.splitting.smooth import RELAXATION, Factor, Predictors, Rows, Seen, Squares, centred

_WIDEST_ESTIMATE = math.log(30)  # off the present ratio, in one point's estimate of the best
_LEAST_RATIO = 1e-4  # under which float32 cannot factorise
_FURTHEST_LEAP = 10  # times the last move
Loss = Squares | Predictors
_Both = tuple[Array, Array]  # for the coefficients' state and the rows'


class Tuning(NamedTuple):
    ratio: Array  # the stiffness rho of the penalty's step, over the loss's mean curvature
    factor: Factor

    def unless_near(self, ratio: Array, times: float) -> Array:
        """`ratio`, if it is so many `times` the present one, or that is so many times it."""
        return jnp.where(abs(jnp.log(ratio / self.ratio)) < math.log(times), self.ratio, ratio)


class _Stretch(NamedTuple):
    """The steps between the last two checks."""

    move: _Both
    leap: _Both  # which followed them


class Block(NamedTuple):
    coef: Float[Array, "points predictors columns"]
    dual: Float[Array, "points predictors columns"]  # a subgradient of the penalty there, which tends to the gradient
    rows: Rows
    seen: Seen
    last: _Stretch
    tuning: Tuning
    wanted: Array  # the ratio for the next steps
    age: Array  # of the tuning, in steps
    kept: Float[Array, "points predictors columns"]  # as each point was when it was done
    steps: Int[Array, " points"]
    is_done: Bool[Array, " points"]

    @classmethod
    def at(cls, loss: Loss, penalty: Penalty, coef: Array, tuning: Tuning, is_idle: Array) -> Block:
        seen, (l1, l2, _) = loss.look(coef, penalty), penalty
        none = jnp.zeros(coef.shape, jnp.float32), jnp.zeros(seen.eta.shape, jnp.float32)
        return cls(
            coef=coef,
            dual=jnp.where(coef == 0, jnp.clip(seen.gradient, -l1, l1), l1 * jnp.sign(coef) + l2 * coef),
            rows=loss.rows_at(seen),
            seen=seen,
            last=_Stretch(none, none),
            tuning=tuning,
            wanted=tuning.ratio,
            age=jnp.int32(0),
            kept=coef,
            steps=jnp.zeros(len(coef), jnp.int32),
            is_done=jnp.full(len(coef), is_idle),
        )


def guessed_ratio(loss: Loss, penalty: Penalty, block: Block, samples: Array) -> Array:
    """The best is near the geometric mean of the support's extreme curvatures, here as for independent columns."""
    points, predictors, _ = block.coef.shape
    usable = jnp.maximum((penalty.terms.lower < penalty.terms.upper).sum(), 1)
    l2 = (penalty.l2 / loss.curvature(block.rows))[points // 2].sum() / usable
    room = jnp.maximum(1 - jnp.sqrt(1.2 * (block.coef[0] != 0).sum() / (predictors * samples)), 0)
    least, greatest = 0.7 * room**2 + 1e-3, 2.25
    return jnp.sqrt((l2 + least) * (l2 + greatest))


def advance(loss: Loss, penalty: Penalty, goal: Array, old: Block, is_going: Array) -> Block:
    """A stretch of steps, a leap, and a check. Unless it `is_going`, the block's results stay as they are."""
    share = ~old.is_done * (1.0 + jnp.arange(len(goal)))  # the later points are the slower
    share /= jnp.maximum(share.sum(), 1)
    is_retuned = is_going & (old.wanted != old.tuning.ratio)
    tuning = once_if(is_retuned, lambda _: Tuning(old.wanted, loss.factorise(old.wanted, old.rows, share)), old.tuning)
    scale = tuning.ratio * loss.curvature(old.rows)
    rho, stepper = scale * loss.stiffness, loss.stepper(tuning.factor, scale, old.seen, old.rows)
    shrinkage = Shrinkage(penalty.l1 / rho, rho / (rho + penalty.l2), penalty.terms.lower, penalty.terms.upper)
    state, imbalance = old.coef + old.dual / rho, ((old.seen.gradient - old.dual) / rho).astype(jnp.float32)
    near = shrinkage.near(state)

    def moved(of_state: Array, more: Array) -> Array:
        return near.balanced(of_state + centred(more)) if loss.is_shift_free else of_state + more

    def step(_: Array, moves: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        of_state, of_coef, of_rows = moves
        wanted, of_rows = stepper.step(imbalance + 2 * of_coef - of_state, of_rows)
        of_state = moved(of_state, RELAXATION * (wanted - of_coef))
        return of_state, near(of_state), of_rows

    none = jnp.zeros_like(imbalance)
    of_state, of_coef, of_rows = lax.fori_loop(0, loss.steps_per_check, step, (none, none, stepper.start))
    move = centred(of_state) if loss.is_shift_free else of_state, of_rows - stepper.start
    leap = _leap(move, old.last, stepper.weight, is_comparable=~is_retuned)
    state += moved(of_state, leap[0])
    coef = shrinkage(state)
    seen, is_open = loss.look(coef, penalty), is_going & ~old.is_done

    age = jnp.where(is_retuned, 0, old.age) + loss.steps_per_check
    # A factorisation costs about as much as a step for as many points as its size. It may take two thirds of the time.
    is_paid_for = age >= max(2 * loss.steps_per_check, loss.factor_size // (2 * len(coef)))
    better = tuning.ratio * _stiffening(of_coef * loss.stiffness, of_state - of_coef, share)
    return Block(
        coef=coef,
        dual=rho * (state - coef),
        rows=stepper.finish(of_rows + leap[1]),
        seen=seen,
        last=_Stretch(move, leap),
        tuning=tuning,
        wanted=jnp.where(
            is_paid_for, tuning.unless_near(jnp.maximum(better, _LEAST_RATIO), loss.worth_retuning), tuning.ratio
        ),
        age=age,
        kept=jnp.where(is_open[:, None, None], coef, old.kept),
        steps=old.steps + loss.steps_per_check * is_open,
        is_done=old.is_done | (is_open & (seen.gap <= goal)),
    )


def _stiffening(of_coef: Array, of_dual: Array, share: Array) -> Array:
    """Half of the way to the stiffness at which the coefficients and the multipliers would move equally far."""
    off = jnp.nan_to_num(jnp.log(_inner(of_dual, of_dual) / _inner(of_coef, of_coef)) / 2)
    return jnp.exp(share @ jnp.clip(off, -_WIDEST_ESTIMATE, _WIDEST_ESTIMATE) / 2)


def _leap(move: _Both, last: _Stretch, row_weight: Array, is_comparable: Array) -> _Both:
    """Anderson acceleration with a memory of one: on to where the moves, if they keep shrinking, would end."""

    def product(first: _Both, second: _Both) -> Array:
        return _inner(first[0], second[0]) + _inner(first[1], second[1] * row_weight)

    now, mixed, before = product(move, move), product(move, last.move), product(last.move, last.move)
    length = jnp.clip((mixed - now) / (now - 2 * mixed + before), -1, _FURTHEST_LEAP)
    length = jnp.where(is_comparable & (now < before), jnp.nan_to_num(length), 0)[:, None, None]
    return length * (move[0] + last.leap[0]), length * (move[1] + last.leap[1])


def _inner(first: Array, second: Array) -> Array:
    """For each point."""
    return (first * second).sum(axis=(1, 2))
