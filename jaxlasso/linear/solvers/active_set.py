"""An active-set Newton method for any penalty path: elastic net, penalty factors and bounds.

A round takes the few columns closest to entering, and solves the problem on them and the free columns exactly, by
pivots that each lower the objective (after Lawson and Hanson). A pivot costs a few short vectors; the products with
the data are made once per round, for all of its candidates together.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.core.lockstep import once_if
from jaxlasso.linear import certificate
from jaxlasso.linear.indexing import first_least, largest, row, rows, with_row, with_rows
from jaxlasso.linear.quadratic import Limits, Path, Quadratic, Solved, Terms
from jaxlasso.linear.solvers.inverse import JITTER, Inverse, correction

CANDIDATES = 8
_MOST_IDLE_ROUNDS = 30  # rounds without a pivot at one point; by then only rounding is left
_MOST_STEPS_PER_SLOT = 50
_ROUNDS_PER_REBUILD = 4


class _Fit(NamedTuple):
    coef: Float[Array, " features"]
    residual: Float[Array, " width"]
    gradient: Float[Array, " features"]
    inverse: Inverse


class _Progress(NamedTuple):
    point: Array
    steps: Array
    idle: Array
    error: Array  # the largest pull after the last round, over its allowance
    stale: Array  # the inverse no longer makes the error fall fast
    full: Array  # a column must enter, and no slot is empty
    # The support is nearly singular, and an updated inverse has lost the digits that an entering column needs. So at
    # this point columns enter by a rebuild, and one follows every pivot.
    careful: Array


class _Pivots(NamedTuple):
    coef: Float[Array, " slots"]
    direction: Float[Array, " slots"]  # to the optimum on the free slots
    free: Bool[Array, " slots"]
    slope: Float[Array, " candidates"]  # minus the objective's derivative, on the side that each would enter
    waiting: Bool[Array, " candidates"]
    vectors: Array
    gains: Array
    pending: Array
    done: Array


def solve(problem: Quadratic, terms: Terms, path: Path, limits: Limits, start: Array, slots: int) -> Solved:
    return resume(problem, terms, path, limits, start, Inverse.empty(slots), (start != 0).any())[0]


def resume(
    problem: Quadratic,
    terms: Terms,
    path: Path,
    limits: Limits,
    start: Array,
    inverse: Inverse,
    stale: Array,
    is_rough: bool = False,
) -> tuple[Solved, Array, Inverse]:
    """Solve each point from the one before. Also returns the last coefficients and the inverse that fits them.

    `inverse` must be that of `start`, unless it is marked `stale`. With `is_rough`, a point is done once its support
    has settled, and the caller refines the coefficients on it.
    """
    slots, room = len(inverse.free), len(inverse.gains)
    most_steps = jnp.minimum(limits.max_iter, _MOST_STEPS_PER_SLOT * slots)
    # The l2 term shrinks along the path and the inverse ages. A large one is dear, and is kept for longer.
    slowest = 0.12 if slots <= 128 else 0.2 if slots <= 320 else 0.3
    total = problem.total

    def unfinished(progress: _Progress) -> Array:
        return (progress.point < path.count) & ~progress.full

    def is_inside(coef: Array) -> Array:
        return (coef != 0) & (coef > terms.lower) & (coef < terms.upper)

    def has_room(inverse: Inverse) -> Array:
        return inverse.pending <= room - CANDIDATES

    def may_advance(fit: _Fit, progress: _Progress) -> Array:
        return unfinished(progress) & ~progress.stale & has_room(fit.inverse)

    def advance(state: tuple[_Fit, _Progress, Array, Array]) -> tuple[_Fit, _Progress, Array, Array]:
        fit, progress, coefs, counts = state
        l1, l2 = path.at(progress.point, terms)
        allowed = certificate.allowance(fit.coef, l1, total, limits.at(progress.point))
        budget = jnp.where(progress.careful, 2, most_steps - progress.steps) * may_advance(fit, progress)
        tried, pivots, crowded = _round(problem, terms, l1, l2, allowed, fit, budget, ~progress.careful)
        worse = ~(_rise(fit, tried, l1, l2) <= allowed @ jnp.abs(tried.coef - fit.coef))
        was_inside = is_inside(fit.coef)
        coef, residual, gradient = (jnp.where(worse, *pair) for pair in zip(fit[:3], tried[:3], strict=True))
        fit = _Fit(coef, residual, gradient, tried.inverse)
        pull = jnp.maximum(*certificate.pulls(fit.gradient - l2 * fit.coef, fit.coef, l1, terms))
        error = jnp.where(pull > allowed, pull / allowed, 0).max()
        inside = is_inside(fit.coef)
        has_changed = jnp.where(progress.careful, (inside != was_inside).any(), ~worse & (pivots > 0))
        steps, idle = progress.steps + jnp.maximum(pivots, 1), progress.idle + ~has_changed
        full = crowded & (pivots == 0) & (error > 0.5 * progress.error)
        done = (error == 0) | (steps >= most_steps) | (idle >= _MOST_IDLE_ROUNDS)
        careful = progress.careful | worse
        must_change = ((pull > allowed) & ~inside).any()
        if is_rough:
            done |= ~(must_change | careful)
        # On a settled support a round cuts the error by the inverse's own accuracy, so a slow fall shows its age.
        # That takes two rounds at one point to see, and is acted on once in a few, in case rounding is the cause.
        first_sign = jnp.where(steps == idle, 2, 1)
        is_due = idle % _ROUNDS_PER_REBUILD == first_sign
        is_slow = (pivots == 0) & (error > slowest * progress.error) & is_due
        stale = worse | is_slow | (careful & ((pivots > 0) | must_change))
        coefs, counts = with_row(coefs, progress.point, fit.coef), with_row(counts, progress.point, steps)
        going = ~done
        progress = _Progress(
            progress.point + done,
            steps * going,
            idle * going,
            jnp.where(done, jnp.inf, error),
            stale,
            full & going,
            careful & going,
        )
        return fit, progress, coefs, counts

    def maintain_then_advance(state: tuple[_Fit, _Progress, Array, Array]) -> tuple[_Fit, _Progress, Array, Array]:
        fit, progress, coefs, counts = state

        def rebuilt(old: Inverse) -> Inverse:
            (l1, now), last = path.at(progress.point, terms), path.at(path.count - 1, terms)[1]
            l2 = jnp.maximum(now * (1 - 0.7 * slowest), jnp.minimum(last, now))  # aimed at the points to come
            pull = jnp.maximum(*certificate.pulls(fit.gradient - now * fit.coef, fit.coef, l1, terms))
            most_pulled = jnp.arange(len(pull)) == largest(pull, 1)
            return old.rebuilt(problem, 2 * is_inside(fit.coef) + (most_pulled & progress.careful & (pull > 0)), l2)

        kept = once_if(progress.stale & unfinished(progress), rebuilt, fit.inverse)
        kept = once_if(~has_room(kept) & unfinished(progress), Inverse.flushed, kept)
        return lax.while_loop(
            lambda state: may_advance(*state[:2]),
            advance,
            (fit._replace(inverse=kept), progress._replace(stale=jnp.bool_(False)), coefs, counts),
        )

    residual = problem.target - start @ problem.rows
    zero, no, points = jnp.int32(0), jnp.bool_(False), len(path.l1)
    fit, progress, coefs, counts = lax.while_loop(
        lambda state: unfinished(state[1]),
        maintain_then_advance,
        (
            _Fit(start, residual, problem.gradient(residual), inverse),
            _Progress(zero, zero, zero, jnp.array(jnp.inf, start.dtype), stale, no, no),
            jnp.zeros((points, len(start))),
            jnp.zeros(points, jnp.int32),
        ),
    )
    return Solved(coefs, counts, progress.point), fit.coef, fit.inverse


def _rise(old: _Fit, new: _Fit, l1: Array, l2: Array) -> Array:
    """The change in the objective. A round can only raise it through an inverse that has lost its accuracy."""
    mean_slope = (old.gradient + new.gradient - l2 * (old.coef + new.coef)) / 2
    return (l1 * (jnp.abs(new.coef) - jnp.abs(old.coef)) - mean_slope * (new.coef - old.coef)).sum()


def _round(
    problem: Quadratic,
    terms: Terms,
    l1: Array,
    l2: Array,
    allowed: Array,
    fit: _Fit,
    most_pivots: Array,
    may_enter: Array,
) -> tuple[_Fit, Array, Array]:
    """Returns the better fit, the number of pivots, and whether a column was kept out for want of a slot."""
    features, inverse = len(fit.coef), fit.inverse
    count = min(CANDIDATES, len(inverse.free))
    slope = fit.gradient - l2 * fit.coef
    up, down = certificate.pulls(slope, fit.coef, l1, terms)
    holding = jnp.where(inverse.free, inverse.position, features)
    urge = with_rows(jnp.maximum(up, down) / allowed, holding, jnp.array(-jnp.inf))
    candidates, vacant = (
        largest(jnp.nan_to_num(urge, nan=-jnp.inf, neginf=-jnp.inf), count),
        largest(~inverse.free, count),
    )
    is_vacant, candidate_urge = ~rows(inverse.free, vacant), rows(urge, candidates)
    waiting = is_vacant & (candidate_urge > -jnp.inf) & may_enter
    crowded = ~is_vacant[0] & (candidate_urge[0] > 1)

    # Candidates move into empty slots now, so that one product gives all of their Gram entries.
    seat = jnp.where(waiting, vacant, len(inverse.free))
    position = with_rows(inverse.position, seat, candidates)
    own = (seat[:, None] == jnp.arange(len(position))) * (rows(l2, candidates) + JITTER)[:, None]
    gram = problem.products(rows(problem.rows, candidates), position) + own

    # Each coefficient keeps to one side of zero, where the objective is smooth.
    heading = jnp.where(up >= down, 1.0, -1.0)
    side = jnp.where(fit.coef == 0, heading, jnp.sign(fit.coef))
    floor = jnp.where((side > 0) & (l1 > 0), 0, terms.lower)
    ceiling = jnp.where((side < 0) & (l1 > 0), 0, terms.upper)
    coef, descent, floor, ceiling = (rows(v, position) for v in (fit.coef, slope - l1 * side, floor, ceiling))
    start = _Pivots(
        coef,
        jnp.where(inverse.free, inverse.times(jnp.where(inverse.free, descent, 0)), 0),
        inverse.free,
        rows(descent, seat),
        waiting,
        inverse.vectors,
        inverse.gains,
        inverse.pending,
        jnp.bool_(False),
    )
    last = jnp.minimum(inverse.pending + most_pivots, len(inverse.gains))
    eagerness = rows(heading / allowed, candidates)
    end = _pivot(start, inverse.matrix, gram, seat, eagerness, floor, ceiling, last)

    moved = with_rows(inverse.free, seat, jnp.bool_(True))
    inverse = Inverse(position, end.free, inverse.matrix, end.vectors, end.gains, end.pending)
    better = with_rows(fit.coef, jnp.where(moved, position, features), end.coef)
    residual = fit.residual - (better - fit.coef) @ problem.rows
    return _Fit(better, residual, problem.gradient(residual), inverse), end.pending - start.pending, crowded


def _pivot(
    start: _Pivots,
    matrix: Float[Array, "slots slots"],
    gram: Float[Array, "candidates slots"],
    seat: Int[Array, " candidates"],
    eagerness: Float[Array, " candidates"],
    floor: Array,
    ceiling: Array,
    last: Array,
) -> _Pivots:
    """Walk to the optimum on the free slots, dropping any that hits its limit; then add a candidate, and repeat."""
    slot = jnp.arange(len(matrix), dtype=jnp.int32)
    through = gram @ matrix

    def walk(state: _Pivots) -> tuple[_Pivots, Array, Array, Array]:
        limit = jnp.where(state.direction > 0, ceiling, floor)
        reach, leaving = first_least(jnp.where(state.direction == 0, 2, (limit - state.coef) / state.direction))
        blocked, share = reach < 1, jnp.clip(reach, 0, 1)
        coef = jnp.where(blocked & (slot == leaving), limit, state.coef + share * state.direction)
        slope = state.slope - share * (gram @ state.direction)
        urge, entering = first_least(jnp.where(state.waiting, -slope * eagerness, 0))
        done = ~(blocked | (urge < -1)) | (state.pending >= last)
        state = state._replace(coef=coef, slope=slope, direction=(1 - share) * state.direction, done=done)
        return state, blocked, leaving, entering

    def exchange(walked: tuple[_Pivots, Array, Array, Array]) -> tuple[_Pivots, Array, Array, Array]:
        state, blocked, leaving, entering = walked
        changed = jnp.where(blocked, leaving, row(seat, entering))
        is_changed = slot == changed
        probe = jnp.where(blocked, is_changed, row(gram, entering))
        vector = jnp.where(blocked, row(matrix, leaving), row(through, entering))
        vector = jnp.where(state.free, vector + correction(state.vectors, state.gains, probe), 0)
        # Entering: the Schur complement of the new column. Leaving: minus the inverse's diagonal entry.
        schur = jnp.maximum(row(probe, changed) - probe @ vector, JITTER)
        gain = 1 / jnp.where(blocked, -row(vector, changed), schur)
        vector = jnp.where(is_changed & ~blocked, -1, vector)
        amount = gain * jnp.where(blocked, row(state.direction, changed), -row(state.slope, entering))
        free = state.free ^ is_changed
        return walk(
            state._replace(
                direction=jnp.where(free, state.direction + amount * vector, 0),
                free=free,
                waiting=state.waiting & (seat != changed),
                vectors=with_row(state.vectors, state.pending, vector),
                gains=with_row(state.gains, state.pending, gain),
                pending=state.pending + 1,
            )
        )

    return lax.while_loop(lambda walked: ~walked[0].done, exchange, walk(start))[0]
