"""`nested_cv`: score a whole tuning procedure on rows that it never saw."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Axes
from jaxlasso.core.metrics import Metric
from jaxlasso.selection import notes
from jaxlasso.selection.criteria import Criterion, Rule, check_rule
from jaxlasso.selection.inputs import as_model, check_axes, check_data, check_weight
from jaxlasso.selection.nested_result import NestedResult
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.search import Search, Task, search
from jaxlasso.selection.splits import Split, make_splits, reusable


def nested_cv(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    outer: Any = 8,
    inner: Any = 4,
    rule: Any = "min",
    final: str | None = "tune",
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    *,
    scoring: str | None = None,
    offset: Any = None,
    device: str = "auto",
) -> Any:
    """Tune on each outer fold's training rows, and score on its test rows.

    `outer` and `inner` are a number of folds, a splitter or a list of index pairs. `final` says how the model for
    all rows is found: "tune" tunes once more, "vote" refits the point chosen most often, and None skips it.
    Returns a `NestedResult`, one per column of a matrix `y`.
    """
    model, rule = as_model(model), check_rule(rule)
    if final not in ("tune", "vote", None):
        raise InputError(f"final must be tune, vote or None, not {final!r}.")
    axes = check_axes(model, grid)
    data = check_data(model, X, y, offset, device, groups)
    weight, groups = check_weight(sample_weight, len(data.X)), data.groups
    metric = Metric.named(data.family, scoring)
    plans = plan_folds(data, outer, None if isinstance(rule, Criterion) else inner, final, groups, seed)
    results = run_nested(model, data, weight, plans, axes, rule, final, metric)
    for result in results:
        result.seed = seed
    return per_response(results, y)


Plan = tuple[list[Split], list[Task]]


def plan_folds(
    data: Data, outer: Any, inner: Any, final: str | None, groups: np.ndarray | None, seed: int
) -> list[Plan]:
    """For each response, the outer splits, and a task for each of them and for the final model."""
    outer, inner, everything = reusable(outer), reusable(inner), np.arange(len(data.X))

    def task(rows: np.ndarray, response: int, tuned: bool = True) -> Task:
        wanted = tuned and inner is not None
        return Task(rows, response, make_splits(inner, "inner", data, response, rows, groups, seed) if wanted else [])

    plans: list[Plan] = []
    for response in range(len(data.y)):
        if plans and data.classes is None:  # only stratified folds depend on the response
            plans.append((plans[0][0], [old._replace(response=response) for old in plans[0][1]]))
            continue
        splits = make_splits(outer, "outer", data, response, everything, groups, seed)
        tasks = [task(train, response) for train, _ in splits]
        plans.append((splits, tasks + ([task(everything, response, final == "tune")] if final else [])))
    return plans


def run_nested(
    model: Model,
    data: Data,
    weight: np.ndarray,
    plans: list[Plan],
    axes: Axes | None,
    rule: Rule,
    final: str | None,
    metric: Metric,
) -> list[NestedResult]:
    """Solve the plans of all responses as one set of lanes."""
    tasks = [task for _, own in plans for task in own]
    if final == "vote" and (axis := model.make_grid(data, Lanes(weight[None], np.zeros(1, int)), axes).automatic):
        raise InputError(
            f"A final model by vote needs one grid shared by all folds, and each fold makes its own values of {axis}. "
            "Give them in the grid, or let the final model be tuned."
        )
    found = search(model, data, weight, tasks, axes, rule, metric)
    each = np.arange(len(tasks))
    owned = np.split(each, np.cumsum([len(own) for _, own in plans])[:-1])
    found.require_a_point(np.concatenate([own[:-1] for own in owned]) if final == "vote" else each)
    best = found.choose(rule)
    if final == "vote":
        for own in owned:
            best[own[-1]] = _vote(found, best[own[:-1]], own)
    refits = found.refit(each, best)
    notes.check_outcome(found, refits)
    return [
        NestedResult(found, own, best[own], [refits[t] for t in own], splits, weight, rule, final, metric)
        for own, (splits, _) in zip(owned, plans, strict=True)
    ]


def _vote(found: Search, chosen: np.ndarray, own: np.ndarray) -> int:
    """The point chosen most often among those stable on all rows; failing that, the best stable one."""
    stable = ~found.refit_diverged[own[-1]]
    if (votes := np.bincount(chosen, minlength=found.grid.size) * stable).any():
        return int(votes.argmax())
    loss = np.where(stable, found.mean_and_error[0][own[:-1]].mean(axis=0), np.inf)
    if not np.isfinite(loss).any():
        raise InputError("Every point of the grid diverged, in a fold or on all rows." + found.why_diverged())
    return int(loss.argmin())
