"""From block to block along a path."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.lockstep import while_any_lane
from jaxlasso.linear.likelihood import Likelihood
from jaxlasso.linear.quadratic import Limits, Path, Quadratic, Solved, Terms
from jaxlasso.linear.solvers.moves import Penalty
from jaxlasso.linear.solvers.splitting.block import Block, Tuning, advance, guessed_ratio
from jaxlasso.linear.solvers.splitting.smooth import Predictors, Squares

BLOCK = 20
_SMALL = 32  # with this few seats, the whole path is one block
# An exact solver's cost grows with its unknowns and the predictors, and so do the steps that are worth trying first.
_LEAST_PATIENCE, _COEFFICIENTS_PER_STEP, _EXACT_PATIENCE = 320, 3, 3
_EXACT_GAP, _ROUNDING_PER_SEAT = 1e-12, 1e-15
_SPECK = 1e-11
_TREND = 0.7  # of the last point's move, for each of the next block's: a path flattens as it goes


class _Progress(NamedTuple):
    point: Array
    last: Float[Array, "predictors columns"]
    trend: Float[Array, "predictors columns"]  # per point
    coefs: Float[Array, "points predictors columns"]
    steps: Int[Array, " points"]
    tuning: Tuning
    bias: Array  # the tuned ratio over the guessed one
    gave_up: Array


def solve(
    problem: Quadratic | Likelihood, terms: Terms, path: Path, limits: Limits, start: Array, slots: int = 0
) -> Solved:
    """A likelihood's predictors must take the seats in turns."""
    predictors = len(problem.y) if isinstance(problem, Likelihood) else 1
    points, seats = len(path.l1), len(start)
    size = points if seats <= _SMALL else min(BLOCK, points)

    def by_predictor(values: Array) -> Array:
        return values.reshape(*values.shape[:-1], -1, predictors).mT

    own = Terms(*map(by_predictor, terms))
    is_free = (own.l1_factor + own.l2_factor == 0) & (own.lower < own.upper)
    loss = Predictors(problem, is_free) if isinstance(problem, Likelihood) else Squares(problem)
    ridge = by_predictor(problem.ridge) if isinstance(problem, Likelihood) and problem.ridge is not None else 0.0
    goal = jnp.where(limits.exact, max(_EXACT_GAP, _ROUNDING_PER_SEAT * seats), 0.9 * limits.tol) + jnp.zeros(points)

    def unfinished(progress: _Progress) -> Array:
        return (progress.point < path.count) & ~progress.gave_up

    def is_going(block: Block) -> Array:
        unknowns = jnp.minimum((block.coef[-1] != 0).sum(), predictors * limits.samples)
        patience = jnp.maximum(_LEAST_PATIENCE, unknowns * predictors // _COEFFICIENTS_PER_STEP)
        most_steps = jnp.minimum(limits.max_iter, patience * jnp.where(limits.exact.any(), _EXACT_PATIENCE, 1))
        is_lost = jnp.isnan(block.seen.gap).any()
        return ~block.is_done.all() & (block.steps.max() + loss.steps_per_check <= most_steps) & ~is_lost

    def next_block(progress: _Progress) -> _Progress:
        ahead = jnp.arange(size, dtype=jnp.int32)
        index = jnp.minimum(progress.point + ahead, path.count - 1)
        l1, l2 = path.l1[index, None, None] * own.l1_factor, path.l2[index, None, None] * own.l2_factor + ridge
        penalty, coef = (
            Penalty(l1, l2, own),
            progress.last + (index - progress.point + 1)[:, None, None] * progress.trend,
        )
        coef = jnp.clip(jnp.where(coef * progress.last > 0, coef, 0), own.lower, own.upper)
        first = Block.at(loss, penalty, coef, progress.tuning, is_idle=~unfinished(progress))
        guess = guessed_ratio(loss, penalty, first, limits.samples)
        first = first._replace(wanted=progress.tuning.unless_near(guess * progress.bias, loss.worth_retuning))
        end = while_any_lane(is_going, lambda old: advance(loss, penalty, goal[index], old, is_going(old)), first)
        # A column that is just about to enter, as at the top of a grid, can be left with a speck of rounding.
        kept = jnp.where((1 + l2) * abs(end.kept) > _SPECK * jnp.sqrt(problem.total) * (l1 > 0), end.kept, 0)
        return _Progress(
            point=jnp.minimum(progress.point + jnp.where(end.is_done, size, ahead).min(), path.count),
            last=kept[-1],
            trend=_TREND * (kept[-1] - kept[max(size - 2, 0)]),
            coefs=kept if size == points else progress.coefs.at[index].set(kept),
            steps=end.steps if size == points else progress.steps.at[index].set(end.steps),
            tuning=end.tuning,
            bias=end.tuning.ratio / guess,
            gave_up=~end.is_done.all(),
        )

    last = by_predictor(start)
    progress = _Progress(
        point=jnp.int32(0),
        last=last,
        trend=jnp.zeros_like(last),
        coefs=jnp.zeros((points, *last.shape)),
        steps=jnp.zeros(points, jnp.int32),
        tuning=Tuning(jnp.zeros(()), loss.blank_factor()),
        bias=jnp.ones(()),
        gave_up=jnp.bool_(False),
    )
    end = next_block(progress) if size == points else lax.while_loop(unfinished, next_block, progress)
    return Solved(end.coefs.mT.reshape(points, seats), end.steps, end.point)
