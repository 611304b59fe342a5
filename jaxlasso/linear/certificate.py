"""How far a fit is from optimal: the duality gap, and the conditions on each column that bound it."""

from __future__ import annotations

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxlasso.linear.quadratic import Limits, Path, Quadratic, Terms

ROUNDING = 2e-13  # the error of a gradient, relative to sd(y)
_CANCELLING = 1e-15  # and relative to Σ|b|, which is far larger on nearly collinear columns
_NO_PENALTY = 1e-9  # of sd(y); a smaller l1 cannot be told from the gradient's error
_LOOSEST = 1e-5


def pulls(slope: Array, coef: Array, l1: Array, terms: Terms) -> tuple[Array, Array]:
    """How fast the objective falls as each coefficient moves up, and down. `slope` is the gradient less l2·b."""
    up = jnp.where(coef < terms.upper, slope - jnp.where(coef >= 0, l1, -l1), -jnp.inf)
    down = jnp.where(coef > terms.lower, -slope - jnp.where(coef <= 0, l1, -l1), -jnp.inf)
    return up, down


def allowance(coef: Array, l1: Array, total: Array, limits: Limits) -> Float[Array, " features"]:
    """The pull on each column up to which the gap is within tolerance.

    Pulls of at most e · l1 leave a gap of at most 2e · Σ l1·|b|, to first order.
    """
    size = jnp.abs(coef)
    share = jnp.fmin(limits.tol * total / (5 * (l1 @ size)), _LOOSEST)
    # That bound on the rounding is generous, so it is no reason to stop short of the tolerance.
    cancelled = jnp.minimum(_CANCELLING * size.sum(), jnp.where(l1 > 0, share * l1, jnp.inf))
    return jnp.where(limits.exact, 0, share) * l1 + ROUNDING * jnp.sqrt(total) + cancelled


def is_optimal(gradient: Array, coef: Array, l1: Array, l2: Array, terms: Terms, allowed: Array) -> Bool[Array, ""]:
    return (jnp.maximum(*pulls(gradient - l2 * coef, coef, l1, terms)) <= allowed).all()


def duality_gap(
    gradient: Float[Array, "... features"],
    coef: Float[Array, "... features"],
    rss: Float[Array, "..."],
    total: Array,
    l1: Float[Array, "... features"],
    l2: Float[Array, "... features"],
    terms: Terms,
) -> Float[Array, "..."]:
    """Primal minus dual objective over the objective of the null model, with 0/0 as 0.

    The elastic net is taken as a lasso on data with added rows, and the dual point is its residual, scaled down
    until feasible. No scaling makes an unpenalised column feasible, so its pull is charged in full, over a distance
    of |b| + sd(y).
    """
    gap, shrink = penalty_gap(gradient, coef, total, l1, l2, terms)
    gap += (1 - shrink) ** 2 / 2 * rss
    return jnp.where(gap == 0, 0, 2 * gap / total)


def penalty_gap(gradient: Array, coef: Array, total: Array, l1: Array, l2: Array, terms: Terms) -> tuple[Array, Array]:
    """The part of `duality_gap` that is the same for every loss, and the factor that scales the residual."""
    slope, size = gradient - l2 * coef, jnp.abs(coef)
    scale = jnp.sqrt(total)
    penalised = l1 > _NO_PENALTY * scale
    push = jnp.where(jnp.where(slope > 0, coef < terms.upper, coef > terms.lower), jnp.abs(slope), 0)
    excess = jnp.where(penalised, push / l1, 0).max(axis=-1)
    shrink = 1 / jnp.maximum(excess, 1)
    scaled = shrink[..., None] * slope
    # Zero for a coefficient held at a bound, whose slack the dual's conjugate term takes up.
    slack = jnp.maximum(l1 * size - scaled * coef, 0)
    owed = jnp.where(penalised, slack, slack + jnp.maximum(push - l1, 0) * (size + scale))
    lost = (1 - shrink) ** 2 / 2
    return owed.sum(axis=-1) + lost * jnp.vecdot(l2 * coef, coef), shrink


def certify(
    problem: Quadratic, terms: Terms, path: Path, coef: Float[Array, "points features"]
) -> tuple[Float[Array, " points"], Float[Array, " points"], Float[Array, "points features"]]:
    """The gap, the mean squared residual and the gradient of each point, from its coefficients alone."""
    residual = problem.target - coef @ problem.rows
    rss = problem.rss(coef, residual)
    l1, l2 = path.l1[:, None] * terms.l1_factor, path.l2[:, None] * terms.l2_factor
    gradient = problem.gradient(residual)
    return duality_gap(gradient, coef, rss, problem.total, l1, l2, terms), rss, gradient
