"""`permutation_test`: is the nested score better than the same procedure reaches on shuffled responses?"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.core.metrics import HIGHER_IS_BETTER, Metric
from jaxlasso.engine.progress import track
from jaxlasso.selection import display
from jaxlasso.selection.copies import with_copies
from jaxlasso.selection.criteria import check_rule
from jaxlasso.selection.exchange import Exchange, sides
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.nested import INNER_FOLDS, OUTER_FOLDS, nested_schemes, run_nested
from jaxlasso.selection.plans import Planner
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.splits import Split, check_seed, is_ours_or_sklearns, make_splits, time_gap
from jaxlasso.selection.target_copy import refuse_target_copy

_MOST_PERMUTATIONS = 10**6
_MOST_AT_ONCE = 32  # responses in one set of lanes
_MOST_ENTRIES = 2**17  # in those responses together; each entry costs a row weight in every fold
_TIE = 1e-9
_TOO_FEW_MOVE = (
    "Under fixed folds, responses can move only among rows that are on the same side of every split, and too few "
    "can. Give outer as a number of folds or a splitter, or use fewer and larger fixed folds."
)


class PermutationTest(display.Printable):
    """The pooled out-of-fold score, beside those of the permuted responses.

    scoring, score, null_scores, p_value: the score that was named beforehand, and its test.
    observed, null, p_values: the same for every score. Picking the least of these p-values would be no test.
    exchanged: "rows", or "groups" where whole groups moved.
    """

    def __init__(self, pooled: list[dict[str, float]], scoring: str, exchanged: str, data: Data) -> None:
        self.scoring, self.exchanged, self.device, self.notes = scoring, exchanged, data.ran_on, data.notes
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
        return self._export("device scoring score p_value permutations exchanged null_scores observed p_values notes")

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
            + display.notes(self.notes)
        )


def permutation_test(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    permutations: int = 200,
    outer: Any = OUTER_FOLDS,
    inner: Any = INNER_FOLDS,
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
    Under fixed folds, responses move only among rows that are on the same side of every split.
    Returns a `PermutationTest`, one per column of a matrix `y`.
    """
    model, rule, seed = as_model(model, grid), check_rule(rule), check_seed(seed)
    outer, inner = nested_schemes(outer, inner, rule)
    check_integer(permutations, "permutations", 1, _MOST_PERMUTATIONS)
    axes = check_axes(model, grid)
    given, given_weight = check_folded(model, X, y, groups, sample_weight, offset, device)
    refuse_target_copy(given)
    metric = Metric.named(given.loss, scoring)

    def scores(data: Data, weight: np.ndarray, orders: np.ndarray) -> list[dict[str, float]]:
        moved = None if data.offset is None else data.offset[orders[0]]
        shuffled, weight = replace(data, y=data.y[0, orders], offset=moved, notes=[]), weight[orders[0]]
        plans = Planner(shuffled, weight, seed, metric.name).nested(outer, inner, None)
        return [result.pooled for result in run_nested(model, shuffled, weight, plans, axes, rule, None, metric)]

    def test(response: int) -> PermutationTest:
        random = np.random.default_rng(seed)
        data, weight = replace(given, y=given.y[[response]], notes=list(given.notes)), given_weight
        exchange = _exchange(data, weight, _fixed_sides(Planner(data, weight, seed, metric.name), outer, inner))
        if not exchange.moves_enough and exchange.side is None and not exchange.one_each:
            kept = exchange.cut_to_trade(random)
            data.note(
                f"Groups trade responses only with others of their size. So groups of like sizes were cut to one "
                f"size at random, and the test is of the {len(kept)} of {len(exchange.rows)} rows that were kept."
            )
            data, weight = data.take(kept), weight[kept]
            exchange = _exchange(data, weight, None)
        if not exchange.moves_enough:
            raise InputError(_TOO_FEW_MOVE)
        # Lanes share their weights and offset, so where those move, each permutation is solved on its own.
        moves_alone = data.offset is None and np.ptp(weight[exchange.rows]) == 0
        at_once = int(np.clip(_MOST_ENTRIES // len(weight), 1, _MOST_AT_ONCE)) if moves_alone else 1
        orders, starts, pooled = exchange.orders(random), range(0, permutations + 1, at_once), []
        for start in track(starts, len(starts)):
            pooled += scores(data, weight, np.array(list(islice(orders, min(at_once, permutations + 1 - start)))))
        return PermutationTest(pooled, metric.name, "rows" if exchange.groups is None else "groups", data)

    responses = track(range(len(given.y)), len(given.y), "Permutation test")
    return per_response([test(response) for response in responses], y)


def _exchange(data: Data, weight: np.ndarray, side: np.ndarray | None) -> Exchange:
    rows = np.flatnonzero(weight)
    moving = np.array([data.y[0], weight] + ([] if data.offset is None else [data.offset])).T
    return Exchange(moving, rows, with_copies(None if data.groups is None else data.groups[rows], data, rows), side)


def _fixed_sides(planner: Planner, outer: object, inner: object) -> np.ndarray | None:
    """Which rows the folds treat alike, if the folds are fixed, and so may have been drawn with y in view."""
    data, rows = planner.data, np.arange(len(planner.data.X))

    def drawn(scheme: object, name: str, rows: np.ndarray, table: Data = data) -> list[Split]:
        return make_splits(scheme, name, table, 0, rows, data.groups, planner.seed)

    def is_fixed(scheme: object, name: str, rows: np.ndarray) -> bool:
        if isinstance(scheme, Integral) or (is_ours_or_sklearns(scheme) and not hasattr(scheme, "test_fold")):
            return False
        shuffled = replace(data, y=np.random.default_rng(planner.seed).permuted(data.y, axis=1))
        real, other = (sides(drawn(scheme, name, rows, table), len(data.X)) for table in (data, shuffled))
        return np.array_equal(real, other)

    splits = drawn(outer, "outer", rows)
    if time_gap(splits) is not None:
        raise InputError(
            "These folds run forward in time. Shuffling the responses of a time series breaks their dependence on "
            "each other too, so a permutation test would call noise significant."
        )
    if not is_fixed(outer, "outer", rows):
        return None
    if inner is not None and is_fixed(inner, "inner", splits[0][0]):
        splits = splits + [split for train, _ in splits for split in drawn(inner, "inner", train)]
    return sides(splits, len(rows))


def _p_value(name: str, observed: float, null: np.ndarray) -> float:
    """A tie counts against the model, and so does a permutation with no score."""
    if np.isnan(observed):
        return np.nan
    lead = observed - null if name in HIGHER_IS_BETTER else null - observed
    return float(1 + (~(lead > _TIE * abs(observed))).sum()) / (1 + len(null))
