"""From lanes and points to launches of the boosting kernel.

A *run* is one sequence of trees. It serves every point that differs from its own in `n_estimators` alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.engine import launch, memory
from jaxlasso.engine.padding import bucket, pad
from jaxlasso.trees.binned import BINS
from jaxlasso.trees.boosting import Lane, Plan, boost
from jaxlasso.trees.forest import Forest
from jaxlasso.trees.ranks import BLOCK, Table, sort_table
from jaxlasso.trees.splits import Settings

_NODE_BYTES = 37  # a split and two leaf values
_HOST_BYTES = 2**28  # lanes and their margins are built and scored in pieces of about this size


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


def uses_bins(method: str, rows: int, depth: Any) -> bool:
    """Exact splits cost rows × depth for each column, and bins about rows + 256 × 2^depth."""
    return method == "hist" or (method == "auto" and rows > max(1024, 32 * 2 ** int(depth)))


def grow(data: Data, lanes: Lanes, runs: list[Run], method: str) -> Iterator[tuple[Run, np.ndarray, Forest | None]]:
    """Each run, its margins with the offset as (points, outputs, n), and its trees if they are kept."""
    if "sorted" not in data.cache:
        n, p = data.X.shape
        memory.require(40 * n * p, f"Sorting a table of {n:,} × {p:,}")
        data.cache["sorted"] = sort_table(pad(pad(data.X, bucket(n, BLOCK), 0), bucket(p), 1))
    table: Table = data.cache["sorted"]
    rows, outputs = table.values.shape[1], len(runs[0].start) if runs else 0
    kept = sum(int(run.trees.max()) << int(run.settings.max_depth) for run in runs if run.keep)
    memory.require(2 * _NODE_BYTES * outputs * kept, "Keeping every tree")

    for (plan, width), group in _by_program(data, lanes, runs, method).items():
        stages = bucket(max(len(run.trees) for run in group))
        host = 8 * rows * outputs * (2 * stages + 6) + (_NODE_BYTES * outputs * plan.trees << plan.depth)
        work = width * (32 * rows + 64 * plan.rows + plan.binned * (32 * BINS << plan.depth))
        step = max(min(_HOST_BYTES, memory.budget() // 2) // host, 1)
        for piece in (group[at : at + step] for at in range(0, len(group), step)):
            batch, base, unit = _as_lanes(data, lanes, piece, rows, width, stages)
            margin, trees = launch.run(
                boost, table, batch, device=data.device, lane_bytes=host + work, quick_compile=False, plan=plan
            )
            for i, run in enumerate(piece):
                added = margin[i, batch.stages[i].searchsorted(run.trees), :, : len(data.X)]
                forest = None
                if run.keep:
                    forest = _in_data_units(Forest._make(a[i] for a in (*trees.splits, trees.value)), run, unit[i])
                yield run, base[i] + unit[i] * added, forest


def _in_data_units(forest: Forest, run: Run, unit: float) -> Forest:
    """A copy of the run's trees that names the table's columns, on the response's scale."""
    column, threshold, missing_left, gain, value = forest.first(run.trees.max(), int(run.settings.max_depth))
    with np.errstate(over="ignore"):  # a positive gain marks a split, so it must stay positive
        gain = np.where(gain > 0, np.clip(gain * unit * unit, 1e-300, 1e300), 0)
    column = np.append(run.columns, 0).astype(np.int32)[column]
    return Forest(column, threshold.copy(), missing_left.copy(), gain, unit * value)


def _by_program(data: Data, lanes: Lanes, runs: list[Run], method: str) -> dict[tuple[Plan, int], list[Run]]:
    """Runs that share a plan and a number of columns. Each further group costs a compilation."""
    present = lanes.train > 0
    counts = present.sum(axis=1)
    weighted = bool((present & (lanes.train != lanes.train.max(axis=1, keepdims=True))).any())
    sampled = any(min(run.settings.subsample, run.settings.colsample_bytree) < 1 for run in runs)
    deepest = max((int(run.settings.max_depth) for run in runs), default=1)
    most = max((int(run.trees.max()) for run in runs if run.keep), default=0)
    groups = defaultdict(list)
    for run in runs:
        binned = uses_bins(method, counts[run.lane], run.settings.max_depth)
        plan = Plan(
            loss=data.loss,
            depth=int(run.settings.max_depth) if binned else deepest,
            rows=bucket(counts.max(), BLOCK),
            trees=max(_power_of_two(most), 128) if run.keep else 0,
            binned=binned,
            weighted=weighted or binned or not data.loss.is_quadratic,
            missing=data.has_missing,
            sampled=sampled,
        )
        groups[plan, min(_power_of_two(max(len(run.columns), 8)), bucket(data.X.shape[1]))].append(run)
    return groups


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _as_lanes(
    data: Data, lanes: Lanes, runs: list[Run], rows: int, width: int, stages: int
) -> tuple[Lane, np.ndarray, np.ndarray]:
    """The kernel's lanes, and the base and unit that turn each one's margins back into the data's.

    A number is fitted as its residual from the start, in a power of two near the largest, so that no scale
    or offset of the response can overflow or lose digits.
    """
    own = lanes.take(np.array([run.lane for run in runs]))
    y = data.y[own.response][:, None]
    start = np.stack([run.start for run in runs]) + (np.zeros(len(data.X)) if data.offset is None else data.offset)
    base, unit = np.zeros((len(runs), 1, 1)), np.ones(len(runs))
    if data.loss.is_quadratic:
        residual = np.where(own.train[:, None] > 0, y - start, 0)
        unit = np.ldexp(1.0, np.frexp(np.abs(residual).max(axis=(1, 2)))[1])
        y, base, start = residual / unit[:, None, None], start, np.zeros_like(start)
    else:
        y = data.loss.targets(y[:, 0], own.train)
    columns: list[Any] = [np.array(values) for values in zip(*(run.settings for run in runs), strict=True)]
    settings: Any = Settings._make(columns)
    with np.errstate(over="ignore"):
        settings = settings._replace(max_depth=settings.max_depth.astype(np.int32), gamma=settings.gamma / unit / unit)
    fields = (
        *(pad(part, rows) for part in (own.train, y, start)),
        np.stack([pad(run.columns.astype(np.int32), width, fill=-1) for run in runs]),
        np.stack([pad(np.sort(run.trees), stages, fill=run.trees.max()) for run in runs]).astype(np.int32),
        settings,
        np.array([run.seed for run in runs], np.uint32),
    )
    return Lane._make(fields), base, unit
