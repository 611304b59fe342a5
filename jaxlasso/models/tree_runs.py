"""From a lane and its points to the boosting kernel, and back.

A *run* is one sequence of trees. It serves every point that differs from its own in `n_estimators` alone. The kernel
sees only the run's training rows and columns, and returns trees, which the host walks for the test rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.engine import memory
from jaxlasso.engine.padding import pad
from jaxlasso.engine.stream import Job
from jaxlasso.models.tree_plans import NODE_BYTES, Features, Planner, first_lane, searchable, stream, uses_bins
from jaxlasso.trees.boosting import Lane, Plan
from jaxlasso.trees.forest import Forest
from jaxlasso.trees.splits import Settings


class Run(NamedTuple):
    """`start` is (outputs, n) or (outputs, 1), without the offset; `trees` has a count for each point."""

    lane: int
    points: np.ndarray
    trees: np.ndarray
    start: np.ndarray
    columns: np.ndarray
    settings: Settings
    seed: int
    keep: bool


class Grown(NamedTuple):
    run: Run
    margin: np.ndarray  # (points, outputs, the lane's test rows), with the offset
    forest: Forest | None  # if it is kept


def grow(data: Data, lanes: Lanes, runs: list[Run], planner: Planner) -> Iterator[Grown]:
    kept = sum(int(run.trees.max()) << int(run.settings.max_depth) for run in runs if run.keep)
    memory.require(2 * NODE_BYTES * data.loss.predictors * kept, "Keeping every tree")
    yield from (_without_trees(data, lanes, run) for run in runs if not run.trees.any())
    groups = _by_plan(lanes, [run for run in runs if run.trees.any()], planner)
    streams = {plan: stream(plan, data.device) for plan in groups}  # all first, so that they compile side by side
    for plan, group in groups.items():
        features = _latest_features(data, lanes, plan)
        yield from streams[plan].run([_grow(data, lanes, run, plan, features) for run in group])


def _latest_features(data: Data, lanes: Lanes, plan: Plan) -> Callable[[Run], Features]:
    """Runs that follow one another often differ only in their settings, and then share one sorted or binned table."""

    @lru_cache(maxsize=2)
    def of(lane: int, columns: tuple[int, ...]) -> Features:
        rows = np.flatnonzero(lanes.train[lane])
        return searchable(plan, data.X[np.ix_(rows, np.array(columns, int))], lanes.train[lane, rows])

    return lambda run: of(run.lane, tuple(run.columns.tolist()))


def _by_plan(lanes: Lanes, runs: list[Run], planner: Planner) -> dict[Plan, list[Run]]:
    rows, kinds = (lanes.train > 0).sum(axis=1).tolist(), defaultdict(list)
    usual = {binned: planner.padded_rows(binned) for binned in (False, True)}
    groups: dict[Plan, list[Run]] = defaultdict(list)
    for run in runs:
        binned = uses_bins(planner.method, rows[run.lane], int(run.settings.max_depth))
        kinds[rows[run.lane] > usual[binned], binned].append(run)
    for (is_larger, binned), own in sorted(kinds.items()):
        depth = max(int(run.settings.max_depth) for run in own) if binned else planner.depth
        suited = planner.for_larger(max(rows[run.lane] for run in own)) if is_larger else planner
        groups[suited.plan(max(len(run.columns) for run in own), depth, binned)] += own
    return groups


def _start_and_test(data: Data, lanes: Lanes, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """The margins before any tree, as (outputs, n) with the offset, and the test rows."""
    start = run.start + data.offset_at(np.arange(len(data.X)))
    return start, np.arange(0) if lanes.test is None else np.flatnonzero(lanes.test[run.lane])


def _without_trees(data: Data, lanes: Lanes, run: Run) -> Grown:
    start, test = _start_and_test(data, lanes, run)
    forest = Forest.empty(len(start), int(run.settings.max_depth)) if run.keep else None
    return Grown(run, np.stack([start[:, test]] * len(run.points)), forest)


def _grow(data: Data, lanes: Lanes, run: Run, plan: Plan, features: Callable[[Run], Features]) -> Job[Grown]:
    start, test = _start_and_test(data, lanes, run)
    lane, unit = _as_lane(data, lanes, run, start, plan, features(run))
    X, added = data.X[np.ix_(test, run.columns)], np.zeros((len(run.trees), len(start), len(test)))
    X = pad(X, max(X.shape[1], 1))  # a leaf names column 0
    depth, total, parts = int(run.settings.max_depth), int(run.trees.max()), []
    for done in range(0, total, plan.rounds):
        rounds = min(total - done, plan.rounds)
        margin, trees = yield lane._replace(done=np.int32(done), rounds=np.int32(rounds))
        lane = lane._replace(margin=margin)
        forest = Forest._make((*trees.splits, trees.value)).first(rounds, depth)
        added += forest.staged(X, np.clip(run.trees - done, 0, rounds))
        if run.keep:
            parts.append(forest)
    kept = _in_data_units(Forest._make(map(np.concatenate, zip(*parts, strict=True))), run, unit) if run.keep else None
    return Grown(run, start[:, test] + unit * added, kept)


def _as_lane(
    data: Data, lanes: Lanes, run: Run, start: np.ndarray, plan: Plan, features: Features
) -> tuple[Lane, float]:
    """The kernel's lane before its first round, and the unit of its margins.

    A number is fitted as its residual from the start, in a power of two near the largest, so that no scale
    or offset of the response can overflow or lose digits.
    """
    rows = np.flatnonzero(lanes.train[run.lane])
    weight, margin, unit = lanes.train[run.lane, rows], start[:, rows], 1.0
    target = data.loss.targets(data.y[lanes.response[run.lane], rows], weight)
    if data.loss.is_quadratic:
        unit = np.ldexp(1.0, np.frexp(np.abs(target - margin).max())[1])
        target, margin = (target - margin) / unit, np.zeros(margin.shape)
    with np.errstate(over="ignore"):
        settings = run.settings._replace(gamma=run.settings.gamma / unit / unit)
    return first_lane(plan, features, weight, target, margin, settings, run.seed), unit


def _in_data_units(forest: Forest, run: Run, unit: float) -> Forest:
    """The run's trees with the table's columns, on the response's scale."""
    with np.errstate(over="ignore"):  # a positive gain marks a split, so it must stay positive
        gain = np.where(forest.gain > 0, np.clip(forest.gain * unit * unit, 1e-300, 1e300), 0)
    column = np.append(run.columns, 0).astype(np.int32)[forest.column]
    return forest._replace(column=column, gain=gain, value=unit * forest.value)
