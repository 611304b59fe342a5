"""Ridge regression in closed form: one eigendecomposition of a row set serves its whole grid."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxlasso.core.data import Rows
from jaxlasso.core.metrics import Metric
from jaxlasso.linear import design
from jaxlasso.linear.indexing import gram_of, transposed
from jaxlasso.linear.solvers.inverse import inverse_root

_NULL = 1e-14  # eigenvalues under this share of the largest are rounding
_WELL_POSED = 1e-7  # an alpha past this share of the trace leaves a Cholesky factor nine digits


class Shared(NamedTuple):
    table: design.Table
    y: Float[Array, "responses n"]
    frame: design.Frame


class Lane(NamedTuple):
    train: Rows
    test: Rows | None
    response: Array
    alpha: Float[Array, " points"]
    factor: Float[Array, " features"]  # positive; infinity excludes a column


class Result(NamedTuple):
    size: Float[Array, " points"]  # the trace of the hat matrix
    mean_square: Float[Array, " points"]
    loss: Float[Array, " points"] | None
    coef: Float[Array, "points features"] | None
    intercept: Float[Array, " points"] | None
    fill: Float[Array, " features"] | None


def solve_ridge(shared: Shared, lane: Lane, *, metric: Metric | None, keep: bool, missing: bool) -> Result:
    """On wide data the unknowns are one weight for each row, and the coefficients are z times those."""
    table, y = shared.table, shared.y[lane.response]
    share = lane.train.weight / lane.train.weight.sum()
    z, own = design.standardised(design.take_rows(table.columns, lane.train), share, table.pivot, shared.frame, missing)
    target, level = design.centred_response(y[lane.train.position], share, shared.frame)
    stretch = design.reciprocal(own.unit) / jnp.sqrt(lane.factor)  # makes the penalty the same on every column
    z = z * stretch[:, None]
    is_tall = len(z) <= z.shape[1]
    by_row = z.T if is_tall else transposed(z)
    gram, right = (gram_of(z), z @ target) if is_tall else (gram_of(by_row), target)
    solve = partial(by_eigenvalues, gram, right, lane.alpha)
    if len(lane.alpha) == 1:
        is_safe = lane.alpha[0] > _WELL_POSED * jnp.trace(gram)
        weights, size = lax.cond(is_safe, partial(_by_cholesky, gram, right, lane.alpha), solve)
    else:
        weights, size = solve()
    mean_square = ((target - weights @ (z if is_tall else gram)) ** 2).sum(axis=1)
    loss = coef = intercept = None
    if metric is not None and lane.test is not None:
        new = own.apply(design.take_rows(table.columns, lane.test), missing) * stretch[:, None]
        eta = level + weights @ (new if is_tall else by_row @ new)
        loss = metric(y[lane.test.position], eta, lane.test.weight)
    if keep:
        slopes = (weights if is_tall else weights @ by_row) * stretch
        coef, intercept = design.in_data_units(slopes, level, own, table.pivot)
    return Result(size, mean_square, loss, coef, intercept, own.mean + table.pivot if keep else None)


def by_eigenvalues(gram: Array, right: Array, alpha: Array) -> tuple[Array, Array]:
    """(gram + alpha)⁻¹ · right within the span of `gram`, and the hat matrix's trace, for each alpha."""
    spectrum, vectors = jnp.linalg.eigh(gram.T, symmetrize_input=False)
    inverse = jnp.where(spectrum > _NULL * spectrum[-1], design.reciprocal(spectrum + alpha[:, None]), 0)
    return (inverse * (right @ vectors)) @ vectors.T, inverse @ spectrum


def _by_cholesky(gram: Array, right: Array, alpha: Array) -> tuple[Array, Array]:
    """The same for one alpha, at a quarter of the cost."""
    root = inverse_root(gram + alpha * jnp.eye(len(gram)))
    return (root @ (right @ root))[None], jnp.maximum(len(gram) - alpha * (root**2).sum(), 0)
