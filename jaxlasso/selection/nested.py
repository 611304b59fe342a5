"""`nested_cv`: score a whole tuning procedure on rows that it never saw."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Candidates
from jaxlasso.core.metrics import Metric
from jaxlasso.selection import notes
from jaxlasso.selection.criteria import Rule, check_rule
from jaxlasso.selection.grids import check_axes, make_grid
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.nested_result import NestedResult
from jaxlasso.selection.plans import Plan, Planner, in_time_order, is_stratified, tuning_scheme, with_last_folds
from jaxlasso.selection.protocol import Model, reads_source
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.search import Search, search
from jaxlasso.selection.splits import check_seed, reusable
from jaxlasso.selection.target_copy import refuse_target_copy

OUTER_FOLDS, INNER_FOLDS = 8, 4


def nested_cv(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    outer: Any = OUTER_FOLDS,
    inner: Any = INNER_FOLDS,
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
    model, rule, seed = as_model(model, grid), check_rule(rule), check_seed(seed)
    if final not in ("tune", "vote", None):
        raise InputError(f"final must be tune, vote or None, not {final!r}.")
    axes = check_axes(model, grid)
    data, weight = check_folded(model, X, y, groups, sample_weight, offset, device)
    refuse_target_copy(data)
    metric = Metric.named(data.loss, scoring)
    outer, inner = nested_schemes(outer, inner, rule)
    plans = Planner(data, weight, seed, metric.name).nested(outer, inner, final)
    if isinstance(inner, Integral) and not axes and reads_source(model) and not model.batched:  # it has no grid
        plans = [with_last_folds(plan) for plan in plans]
    results = run_nested(model, data, weight, plans, axes, rule, final, metric)
    for result in results:
        result.seed, result.stratified = seed, is_stratified(outer, data)
    return per_response(results, y)


def nested_schemes(outer: object, inner: object, rule: Rule) -> tuple[object, object]:
    """The two schemes as a `Planner` takes them."""
    return reusable(outer, OUTER_FOLDS), tuning_scheme(inner, INNER_FOLDS, rule)


def run_nested(
    model: Model,
    data: Data,
    weight: np.ndarray,
    plans: list[Plan],
    axes: Candidates | None,
    rule: Rule,
    final: str | None,
    metric: Metric,
) -> list[NestedResult]:
    """Solve the plans of all responses as one set of lanes."""
    data, tasks = in_time_order(data, plans[0].splits), [task for plan in plans for task in plan.tasks]
    if final == "vote" and (axis := make_grid(model, data, Lanes(weight[None], np.zeros(1, int)), axes).automatic):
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
    notes.check_outcome(found, best, refits)
    return [
        NestedResult(found, own, best[own], [refits[t] for t in own], splits, weight, rule, final, metric)
        for own, (splits, _) in zip(owned, plans, strict=True)
    ]


def _vote(found: Search, chosen: np.ndarray, own: np.ndarray) -> int:
    """The point chosen most often among those stable on all rows; failing that, the best stable one.

    A tie goes to the first point of a product. The order of other points means nothing, and in a random grid each
    fold may well choose its own, so there it goes to the least loss.
    """
    stable = ~found.refit_diverged[own[-1]]
    votes = np.bincount(chosen, minlength=found.grid.size) * stable
    loss = np.where(stable, found.mean_and_error[0][own[:-1]].mean(axis=0), np.inf)
    if not votes.any() and not np.isfinite(loss).any():
        raise InputError("Every point of the grid diverged, in a fold or on all rows." + found.why_diverged())
    if votes.any() and found.grid.is_product:
        return int(votes.argmax())
    return int(np.lexsort((loss, -votes))[0])
