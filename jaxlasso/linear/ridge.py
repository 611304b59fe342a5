"""Ridge regression in closed form: one eigendecomposition of a row set serves its whole grid."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.core.data import Rows
from jaxlasso.core.metrics import Metric
from jaxlasso.linear import design

_NULL = 1e-14  # eigenvalues under this share of the largest are rounding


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
    spectrum: Float[Array, " rank"]
    size: Float[Array, " points"]  # the trace of the hat matrix
    mean_square: Float[Array, " points"]
    loss: Float[Array, " points"] | None
    coef: Float[Array, "points features"] | None
    intercept: Float[Array, " points"] | None
    fill: Float[Array, " features"] | None


def solve_ridge(shared: Shared, lane: Lane, *, metric: Metric | None, keep: bool, missing: bool) -> Result:
    table, y = shared.table, shared.y[lane.response]
    share = lane.train.weight / lane.train.weight.sum()
    z, own = design.standardised(design.take_rows(table.columns, lane.train), share, table.pivot, shared.frame, missing)
    target, level = design.centred_response(y[lane.train.position], share, shared.frame)
    stretch = design.reciprocal(own.unit) / jnp.sqrt(lane.factor)  # makes the penalty the same on every column
    z = z * stretch[:, None]
    is_tall = len(z) <= z.shape[1]
    spectrum, vectors = jnp.linalg.eigh(z @ z.T if is_tall else z.T @ z)
    spectrum = jnp.where(spectrum > _NULL * spectrum[-1], spectrum, 0)
    inverse = jnp.where(spectrum > 0, design.reciprocal(spectrum + lane.alpha[:, None]), 0)
    along = (z @ target if is_tall else target) @ vectors
    weights = inverse * along
    explained = along**2 * (design.reciprocal(spectrum) if is_tall else spectrum > 0)
    left = 1 - spectrum * inverse
    mean_square = jnp.maximum(target @ target - explained.sum(), 0) + left**2 @ explained
    directions = (vectors if is_tall else z @ vectors) * stretch[:, None]
    loss = coef = intercept = None
    if metric is not None and lane.test is not None:
        eta = level + weights @ (directions.T @ own.apply(design.take_rows(table.columns, lane.test), missing))
        loss = metric(y[lane.test.position], eta, lane.test.weight)
    if keep:
        coef, intercept = design.in_data_units(weights @ directions.T, level, own, table.pivot)
    return Result(
        spectrum, inverse @ spectrum, mean_square, loss, coef, intercept, own.mean + table.pivot if keep else None
    )
