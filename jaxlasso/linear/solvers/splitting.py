"""A block of points at once by operator splitting (relaxed ADMM), so that every step is one matrix product.

The elastic net's l2 changes at every point, which ages an active-set inverse; here it sits in the elementwise step,
and one factorisation serves many points. The product is in float32, but only ever multiplies a correction to a float64
gradient, so the result converges in float64 and stops on a float64 gap. On ill-conditioned data it is slow, and gives
up early so that an exact solver can take over.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlasso.core.lockstep import once_if
from jaxlasso.linear.certificate import certify
from jaxlasso.linear.indexing import gram_of, transposed
from jaxlasso.linear.quadratic import DataForm, Limits, Path, Quadratic, Solved, Terms
from jaxlasso.linear.solvers.inverse import inverse_root

BLOCK = 20
_STEPS_PER_CHECK = 8
_MOST_STEPS, _MOST_EXACT_STEPS = 320, 960  # in one try at a block
_TRIES = 2  # a second knows the block's support, and so its best step
_RELAXATION = 1.8
_EXACT_GAP, _SPECK = 1e-12, 1e-11
_SMALL = 32  # with this few columns, the whole path is one block


class _Block(NamedTuple):
    coef: Float[Array, "block features"]
    gradient: Float[Array, "block features"]
    state: Float[Array, "block features"]  # the point that is thresholded to give the coefficients
    steps: Array
    done: Array


class _Progress(NamedTuple):
    point: Array
    last: Float[Array, " features"]
    trend: Float[Array, " features"]  # per point
    coefs: Float[Array, "points features"]
    steps: Array
    rho: Array
    factor: tuple[Array, ...]
    failures: Array  # at this block


def solve(problem: Quadratic, terms: Terms, path: Path, limits: Limits, start: Array, slots: int = 0) -> Solved:
    points, features = len(path.l1), len(start)
    block = points if features <= _SMALL else min(BLOCK, points)
    goal = jnp.broadcast_to(jnp.where(limits.exact, _EXACT_GAP, 0.9 * limits.tol), points)
    most_steps = jnp.minimum(limits.max_iter, jnp.where(limits.exact.any(), _MOST_EXACT_STEPS, _MOST_STEPS))
    typical_l2 = terms.l2_factor.sum() / jnp.maximum((terms.upper > terms.lower).sum(), 1)

    def unfinished(progress: _Progress) -> Array:
        return (progress.point < path.count) & (progress.failures < _TRIES)

    def next_block(progress: _Progress) -> _Progress:
        index = jnp.minimum(progress.point + jnp.arange(block, dtype=jnp.int32), path.count - 1)
        own = Path(path.l1[index], path.l2[index], path.count)
        l1, l2 = own.l1[:, None] * terms.l1_factor, own.l2[:, None] * terms.l2_factor
        # The best step is near the root of the support's least curvature, here as for independent columns.
        room = jnp.maximum(1 - jnp.sqrt(1.2 * (progress.last != 0).sum() / limits.samples), 0)
        wanted = 1.5 * jnp.sqrt(own.l2[block // 2] * typical_l2 + 0.7 * room**2 + 1e-3)
        rho, factor = wanted, progress.factor
        if block < points:
            renew = (wanted > 1.6 * progress.rho) | (wanted < progress.rho / 1.6)
            rho = jnp.where(renew, 0.85 * wanted, progress.rho)
            factor = once_if(renew & unfinished(progress), lambda _: _factorise(problem, rho), progress.factor)
        else:
            factor = _factorise(problem, rho)
        threshold, shrink = l1 / rho, rho / (rho + l2)

        def thresholded(state: Array) -> Array:
            return jnp.clip((state - jnp.clip(state, -threshold, threshold)) * shrink, terms.lower, terms.upper)

        def iterate_then_check(old: _Block) -> _Block:
            anchor = old.gradient / rho - old.coef

            def step(_: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
                # Carrying the state alone, XLA would update it in place and without vector instructions.
                state, coef = carried
                move = _smooth(factor, (anchor + 2 * coef - state).astype(jnp.float32))
                state += _RELAXATION * (old.coef + move - coef)
                return state, thresholded(state)

            state, coef = lax.fori_loop(0, _STEPS_PER_CHECK, step, (old.state, thresholded(old.state)))
            gap, _, gradient = certify(problem, terms, own, coef)
            return _Block(coef, gradient, state, old.steps + _STEPS_PER_CHECK, (gap <= goal[index]).all())

        coef = progress.last + (index - progress.point + 1)[:, None] * progress.trend
        coef = jnp.clip(jnp.where(coef * progress.last > 0, coef, 0), terms.lower, terms.upper)
        gradient = problem.gradient(problem.target - coef @ problem.rows)
        pull = jnp.where(coef == 0, jnp.clip(gradient, -l1, l1), l1 * jnp.sign(coef) + l2 * coef)
        end = lax.while_loop(
            lambda b: ~b.done & (b.steps + _STEPS_PER_CHECK <= most_steps),
            iterate_then_check,
            _Block(coef, gradient, coef + pull / rho, jnp.int32(0), ~unfinished(progress)),
        )
        # A column that is just about to enter, as at the top of a grid, can be left with a speck of rounding.
        kept = jnp.where((1 + l2) * jnp.abs(end.coef) > _SPECK * jnp.sqrt(problem.total), end.coef, 0)
        return _Progress(
            point=jnp.where(end.done, index[-1] + 1, progress.point),
            last=end.coef[-1],
            trend=jnp.where(end.done, 0.7 * (end.coef[-1] - end.coef[max(block - 2, 0)]), 0),
            coefs=progress.coefs.at[index].set(kept),
            steps=progress.steps.at[index].set(end.steps),
            rho=rho,
            factor=factor,
            failures=jnp.where(end.done, 0, progress.failures + 1),
        )

    unset = tuple(jnp.zeros(shape, jnp.float32) for shape in _factor_shapes(problem))
    first = _Progress(
        point=jnp.int32(0),
        last=start,
        trend=jnp.zeros(features),
        coefs=jnp.zeros((points, features)),
        steps=jnp.zeros(points, jnp.int32),
        rho=jnp.zeros(()),
        factor=unset,
        failures=jnp.int32(0),
    )
    end = lax.while_loop(unfinished, next_block, first)
    return Solved(end.coefs, end.steps, end.point)


def _factor_shapes(problem: Quadratic) -> list[tuple[int, ...]]:
    shape = problem.rows.shape
    return [shape, shape[::-1]] if isinstance(problem, DataForm) else [shape]


def _factorise(problem: Quadratic, rho: Array) -> tuple[Array, ...]:
    """rho (G + rho)⁻¹; or, for wide data, B and Bᵀ such that it equals I − B Bᵀ."""
    rows, rho = problem.rows.astype(jnp.float32), rho.astype(jnp.float32)
    is_wide = isinstance(problem, DataForm)
    gram = gram_of(transposed(rows)) if is_wide else rows
    root = inverse_root(gram + rho * jnp.eye(len(gram), dtype=jnp.float32))
    if not is_wide:
        return (rho * gram_of(root),)
    half = rows @ root
    return half, transposed(half)


def _smooth(factor: tuple[Array, ...], values: Array) -> Array:
    return values @ factor[0] if len(factor) == 1 else values - (values @ factor[0]) @ factor[1]
