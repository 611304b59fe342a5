"""The path kernel for a lane that can hold all of its columns at once: tall data, small tables, screened columns."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.linear import design, path
from jaxlasso.linear.blocks import Block, combine, mean_square_error
from jaxlasso.linear.indexing import rows
from jaxlasso.linear.quadratic import DataForm, Limits, Quadratic


class Lane(NamedTuple):
    request: path.Request
    train: Rows | None  # the training rows, or else
    blocks: Int[Array, " blocks"] | None  # the shared blocks that make them up, padded with -1
    test_block: Array | None  # a shared block that stands in for the request's test rows
    columns: Int[Array, " features"] | None  # of the table; None for all


class Result(NamedTuple):
    points: path.Points
    reached: Array
    fill: Float[Array, " features"] | None


def solve_whole(shared: tuple[path.Shared, Block | None], lane: Lane, *, method: path.Method, gram: bool) -> Result:
    (table, responses, frame, lower, upper, tol, max_iter), blocks = shared
    request, y = lane.request, responses[lane.request.response]
    if lane.columns is not None:
        table = design.Table(rows(table.columns, lane.columns), rows(table.pivot, lane.columns))
        lower, upper = rows(lower, lane.columns), rows(upper, lane.columns)
    problem: Quadratic
    if lane.train is not None:
        share = lane.train.weight / lane.train.weight.sum()
        x = design.take_rows(table.columns, lane.train)
        z, own = design.standardised(x, share, table.pivot, frame, method.missing)
        target, level = design.centred_response(y[lane.train.position], share, frame)
        problem = DataForm(z, target).as_gram() if gram else DataForm(z, target)
    else:
        assert blocks is not None and lane.blocks is not None
        problem, own, level = combine(blocks, lane.blocks, request.response, table.pivot, frame)
    terms, limits = path.make_terms(own, request, lower, upper), Limits(tol, max_iter, request.exact)
    solved = path.solve(problem, terms, request.path, limits, None, method)
    first = path.Stage(solved.coef, terms, request.path)
    stages, reached = path.follow(problem, first, solved, limits, own.unit, request.shape, method)
    score = path.on_test_rows(table.columns, y, request.test, own, level, method)
    if blocks is not None and lane.test_block is not None:
        score = partial(mean_square_error, blocks, lane.test_block, request.response, own, level)
    points = path.describe(problem, stages, solved.steps, own, table.pivot, level, score, request, method)
    return Result(points, jnp.asarray(reached), own.mean + table.pivot if method.keep else None)
