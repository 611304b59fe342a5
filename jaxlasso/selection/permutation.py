"""`permutation_test`: is the nested score better than the same procedure reaches on shuffled responses?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.core.errors import check_integer
from jaxlasso.core.metrics import HIGHER_IS_BETTER, Metric
from jaxlasso.engine.progress import track
from jaxlasso.engine.settings import settings
from jaxlasso.selection import display
from jaxlasso.selection.criteria import Criterion, check_rule
from jaxlasso.selection.inputs import as_model, check_axes, check_data, check_weight
from jaxlasso.selection.nested import plan_folds, run_nested
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.splits import check_seed, reusable, with_copies

_MOST_PERMUTATIONS = 10**6
_MOST_AT_ONCE = 32  # responses in one set of lanes
_MOST_ENTRIES = 2**17  # in those responses together; each entry costs a row weight in every fold
_TIE = 1e-9


class PermutationTest(display.Printable):
    """The pooled out-of-fold score, beside those of the permuted responses.

    scoring, score, null_scores, p_value: the score that was named beforehand, and its test.
    observed, null, p_values: the same for every score. Picking the least of these p-values would be no test.
    exchanged: "rows", or "groups" where whole groups moved.
    """

    def __init__(self, pooled: list[dict[str, float]], scoring: str, exchanged: str, device: str) -> None:
        self.scoring, self.exchanged, self.device = scoring, exchanged, device
        self.permutations = len(pooled) - 1
        self.observed = pooled[0]
        self.null = {name: np.array(values) for name, values in display.by_column(pooled[1:]).items()}
        self.p_values = {name: _p_value(name, self.observed[name], self.null[name]) for name in self.null}
        self.score, self.null_scores = self.observed[scoring], self.null[scoring]
        self.p_value = self.p_values[scoring]

    def headline(self) -> dict[str, Any]:
        return {self.scoring: self.score, "p_value": self.p_value}

    def to_frame(self) -> Any:
        """One row for each permutation. Number 0 is the response as given."""
        import pandas as pd

        scores = {name: np.r_[self.observed[name], values] for name, values in self.null.items()}
        return pd.DataFrame({"permutation": np.arange(self.permutations + 1), **scores})

    def to_dict(self) -> dict[str, Any]:
        return self._export("device scoring score p_value permutations exchanged null_scores observed p_values")

    def __str__(self) -> str:
        low, median, high = np.quantile(list(self.null.values()), [0.05, 0.5, 0.95], axis=1)
        columns: dict[str, Any] = {"score": list(self.null), "observed": list(self.observed.values())}
        columns |= {"permuted 5%": low, "median": median, "95%": high}
        is_least = self.p_value * (self.permutations + 1) < 1.5
        return (
            f"Permutation test: the whole nested CV on {self.permutations} permutations of the "
            f"{self.exchanged}, on {self.device}\n\n{display.table(columns)}\n\n"
            f"p = {display.cell(self.p_value)} for {self.scoring}"
            + (", the least that this many permutations can give." if is_least else ".")
        )


def permutation_test(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    permutations: int = 200,
    outer: Any = 8,
    inner: Any = 4,
    rule: Any = "min",
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    *,
    scoring: str | None = None,
    offset: Any = None,
    device: str = "auto",
) -> Any:
    """Repeat `nested_cv`, with its screening and tuning, on permuted responses.

    p = (1 + the permutations that score at least as well) / (1 + permutations), for the pooled `scoring`.
    A row's weight and offset move with its response. With `groups`, groups trade their responses whole.
    Returns a `PermutationTest`, one per column of a matrix `y`.
    """
    model, rule, outer = as_model(model), check_rule(rule), reusable(outer)
    inner = None if isinstance(rule, Criterion) else reusable(inner)
    check_integer(permutations, "permutations", 1, _MOST_PERMUTATIONS)
    axes = check_axes(model, grid)
    data = check_data(model, X, y, offset, device, groups)
    n, metric = len(data.X), Metric.named(data.family, scoring)
    weight, groups = check_weight(sample_weight, n), data.groups
    rows = np.flatnonzero(weight)
    blocks = with_copies(None if groups is None else groups[rows], data, rows)
    # Lanes share their weights and offset, so where those move, each permutation is solved on its own.
    moves_alone = data.offset is None and np.ptp(weight[rows]) == 0
    at_once = int(np.clip(_MOST_ENTRIES // n, 1, _MOST_AT_ONCE)) if moves_alone else 1
    starts = range(0, permutations + 1, at_once)

    def scores(response: np.ndarray, orders: np.ndarray) -> list[dict[str, float]]:
        moved = None if data.offset is None else data.offset[orders[0]]
        shuffled: Data = replace(data, y=response[orders], offset=moved)
        plans = plan_folds(shuffled, outer, inner, None, groups, seed)
        with settings(progress=False):
            results = run_nested(model, shuffled, weight[orders[0]], plans, axes, rule, None, metric)
        return [result.pooled for result in results]

    def test(response: np.ndarray) -> PermutationTest:
        moving = np.array([response, weight] + ([] if data.offset is None else [data.offset])).T
        orders = _orders(moving, rows, blocks, np.random.default_rng(check_seed(seed)))
        pooled = []
        for start in track(starts, len(starts), "Permuting"):
            count = min(at_once, permutations + 1 - start)
            pooled += scores(response, np.array([next(orders) for _ in range(count)]))
        return PermutationTest(pooled, metric.name, "rows" if blocks is None else "groups", data.device)

    return per_response([test(response) for response in data.y], y)


def _orders(
    moving: np.ndarray, rows: np.ndarray, groups: np.ndarray | None, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each row, the row whose response it takes: first its own, and then at random among `rows`.

    Where all that is `moving` is constant within groups, any two groups may trade. Otherwise groups of equal
    size trade, and each is shuffled inside. Either way the rows of a group stay as alike as they were.
    """
    labels = np.arange(len(rows)) if groups is None else groups
    _, first, group, size = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    one_each = (moving[rows] == moving[rows[first[group]]]).all()
    places = np.lexsort((group, size[group]))
    order = np.arange(len(moving))
    while True:
        yield order
        order, rank = np.arange(len(moving)), random.permutation(len(size))
        if one_each:
            order[rows] = rows[first[rank[group]]]
        else:
            order[rows[places]] = rows[np.lexsort((random.random(len(rows)), rank[group], size[group]))]


def _p_value(name: str, observed: float, null: np.ndarray) -> float:
    """A tie counts against the model, and so does a permutation with no score."""
    if np.isnan(observed):
        return np.nan
    lead = observed - null if name in HIGHER_IS_BETTER else null - observed
    return float(1 + (~(lead > _TIE * abs(observed))).sum()) / (1 + len(null))
