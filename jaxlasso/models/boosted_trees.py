"""Gradient-boosted trees, with xgboost's parameters."""

from __future__ import annotations

import inspect
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.utils import check_random_state

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits, Status
from jaxlasso.core.grid import Axes, Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.core.null import null_level
from jaxlasso.core.work import Work
from jaxlasso.engine.threads import in_parallel, thread_count
from jaxlasso.models import tree_runs
from jaxlasso.models.base import Classifier, Estimator, Regressor
from jaxlasso.models.ranges import NON_NEGATIVE, SEED, SEEDS, Range, Seed, integer_between, number, one_of
from jaxlasso.models.tree_plans import Planner
from jaxlasso.models.tree_runs import Run
from jaxlasso.models.weights import check_frequencies
from jaxlasso.trees.forest import Forest
from jaxlasso.trees.splits import Settings

# A tree is a heap, so its memory doubles with each level.
MAX_DEPTH = 12
MAX_TREES = 10**6
_WORTH_THREADS = 2**18  # rows times trees, in a prediction
_SECONDS_FOR_A_CELL = 3e-9  # of the table, at one level of a tree, on one core
_SHARE = number("a number above 0, up to 1", lambda v: 0 < v <= 1)


class Origin(Protocol):
    """What the trees of each lane and point start from."""

    status: np.ndarray  # (lanes, points)

    def margins(self, data: Data, rows: np.ndarray | slice, lane: int) -> list[np.ndarray]:
        """For each point, (outputs, rows) or (outputs, 1), without the offset."""

    def columns(self, lane: int, point: int) -> np.ndarray:
        """The columns that the trees may split."""

    def state(self, lane: int, point: int) -> dict[str, Any]:
        """The fitted attributes, apart from the trees."""

    def explained(self, lane: int, point: int) -> np.ndarray:
        """For each column, the training deviance that it has removed before any tree."""


class Mean:
    """Every column, and each lane's best constant: the mean, the log-odds or the log class shares."""

    def __init__(self, data: Data, lanes: Lanes, grid: Grid) -> None:
        self.status = np.full((lanes.size, grid.size), Status.CONVERGED, np.int8)
        self._all = np.arange(data.X.shape[1])
        self.base = null_level(data, lanes)

    def margins(self, data: Data, rows: np.ndarray | slice, lane: int) -> list[np.ndarray]:
        return [self.base[lane, :, None]] * self.status.shape[1]

    def columns(self, lane: int, point: int) -> np.ndarray:
        return self._all

    def state(self, lane: int, point: int) -> dict[str, Any]:
        return {"base_margin_": self.base[lane]}

    def explained(self, lane: int, point: int) -> np.ndarray:
        return np.zeros(len(self._all))


@dataclass(frozen=True)
class _Forests:
    """The kept runs of each lane."""

    origin: Origin
    runs: dict[int, list[tuple[Run, Forest]]]

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        X, starts = data.X[rows], self.origin.margins(data, rows, lane)
        margin = np.full((len(starts), len(starts[0]), len(X)), np.nan)
        for run, forest in self.runs[lane]:
            margin[run.points] = starts[run.points[0]] + forest.staged(X, run.trees)
        return as_eta(margin[points])

    def state(self, lane: int, point: int) -> dict[str, Any]:
        run, forest = next(kept for kept in self.runs[lane] if point in kept[0].points)
        forest = forest.first(run.trees[run.points == point][0], int(run.settings.max_depth))
        trees = {f"tree_{name}_": part for name, part in forest._asdict().items()}
        # A step of r times Newton's removes r · (2 − r) times the gain from the deviance.
        rate, before = float(run.settings.learning_rate), self.origin.explained(lane, point)
        explained = before + rate * (2 - rate) * forest.gain_by_column(len(before))
        shares = explained / explained.sum() if explained.any() else explained
        return {**trees, **self.origin.state(lane, point), "feature_importances_": shares}


def as_eta(margin: np.ndarray) -> np.ndarray:
    """From (..., outputs, rows) to the layout of scores: (..., rows), or (..., rows, classes)."""
    return margin[..., 0, :] if margin.shape[-2] == 1 else margin.swapaxes(-1, -2)


class Boosting(Estimator):
    """What the regressor and the classifier share. `BoostedTrees` describes the parameters."""

    ranges: ClassVar[dict[str, Range]] = {
        "n_estimators": integer_between(0, MAX_TREES),
        "learning_rate": _SHARE,
        "max_depth": integer_between(1, MAX_DEPTH),
        "reg_lambda": NON_NEGATIVE,
        "gamma": NON_NEGATIVE,
        "min_child_weight": NON_NEGATIVE,
        "subsample": _SHARE,
        "colsample_bytree": _SHARE,
        "tree_method": one_of("auto", "exact", "hist"),
        "random_state": SEED,
    }
    batched: ClassVar[tuple[str, ...]] = ("n_estimators", "random_state", *Settings._fields)
    penalty_axes: ClassVar[dict[str, int]] = {"n_estimators": -1}
    default_grid: ClassVar[Axes] = {
        "learning_rate": [0.05],
        "max_depth": [1, 3, 6],
        "n_estimators": [0, 10, 20, 35, 50, 75, 100, 150, 200, 300, 400, 500],
    }
    _on_subsets: ClassVar[bool] = False  # the `_origin` chooses among the columns

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        learning_rate: float = 0.3,
        max_depth: int = 6,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        tree_method: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.reg_lambda = reg_lambda
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.tree_method = tree_method
        self.random_state = random_state

    @property
    def accepts_nan(self) -> bool:
        return True

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        """The default grid leaves alone the parameters that the user has changed."""
        if axes is None:
            defaults = inspect.signature(type(self)).parameters
            axes = {k: v for k, v in self.default_grid.items() if getattr(self, k) == defaults[k].default}
        return Grid.product(axes, row_sets.size)

    def work(self, data: Data, grid: Grid) -> Work:
        trees, depth = (grid.column(name, getattr(self, name)).max() for name in ("n_estimators", "max_depth"))
        levels = float(trees) * float(depth) * data.loss.predictors
        return Work(1, _SECONDS_FOR_A_CELL * levels * data.X.size).times(len(grid.along("n_estimators")))

    def _origin(self, data: Data, lanes: Lanes, grid: Grid) -> Origin:
        return Mean(data, lanes, grid)

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        values = {name: grid.column(name, getattr(self, name)) for name in ("n_estimators", *Settings._fields)}
        # These are held against sums of weights, so that weights which sum to 1 would forbid every split.
        if any(values[name].any() for name in ("reg_lambda", "gamma", "min_child_weight")):
            check_frequencies(lanes.train, type(self).__name__)
        planner = Planner.of(data, lanes, values, self.tree_method, self._on_subsets)
        if values["n_estimators"].any():
            planner.prepare(refits_follow=metric is not None and grid.size > 1)
        origin = self._origin(data, lanes, grid)
        tested = np.zeros(lanes.size, bool) if lanes.test is None else lanes.test.sum(axis=1) > 0
        runs = self._runs(data, grid, values, origin, keep & ~tested)
        loss, kept = np.full(origin.status.shape, np.nan), defaultdict(list)
        for run, margin, forest in tree_runs.grow(data, lanes, runs, planner):
            if forest is not None:
                kept[run.lane].append((run._replace(start=np.empty(0)), forest))
            if metric is not None and lanes.test is not None and tested[run.lane]:
                rows = np.flatnonzero(lanes.test[run.lane])
                y, weight = data.y[lanes.response[run.lane], rows], lanes.test[run.lane, rows]
                loss[run.lane, run.points] = metric(y, as_eta(margin), weight)
        return Fits(origin.status, {"loss": loss} if metric else {}, _Forests(origin, kept) if keep else None)

    def _runs(
        self, data: Data, grid: Grid, values: dict[str, np.ndarray], origin: Origin, keep: np.ndarray
    ) -> list[Run]:
        paths, seeds, runs = grid.along("n_estimators"), self._seeds(grid), []
        for lane in range(grid.lanes):
            starts = origin.margins(data, slice(None), lane)
            for points in paths[origin.status[lane, paths[:, 0]] <= Status.UNFINISHED]:
                first = points[0]
                settings = Settings._make(values[name][lane, first] for name in Settings._fields)
                trees, seed = values["n_estimators"][lane, points].astype(int), seeds[lane, first]
                columns = origin.columns(lane, first)
                runs.append(Run(lane, points, trees, starts[first], columns, settings, int(seed), keep[lane]))
        return runs

    def _seeds(self, grid: Grid) -> np.ndarray:
        """(lanes, points). A generator gives one seed for all of its fits, so that they differ only in settings."""
        given = grid.values.get("random_state", np.full((1, 1), self.random_state))
        seeds = np.empty(given.shape, np.uint32)
        for state in dict.fromkeys(given.ravel().tolist()):
            is_drawn = state is None or isinstance(state, np.random.RandomState)
            seeds[given == state] = check_random_state(state).randint(SEEDS, dtype=np.uint32) if is_drawn else state
        return np.broadcast_to(seeds, (grid.lanes, grid.size))

    def _start(self, X: np.ndarray) -> np.ndarray:
        """The fitted margin before any tree: (outputs, rows) or (outputs, 1)."""
        return np.asarray(self.base_margin_[:, None])

    def _linear_predictor(self, X: np.ndarray) -> np.ndarray:
        forest = Forest._make(getattr(self, f"tree_{name}_") for name in Forest._fields)
        shares = np.array_split(X, thread_count() if len(X) * len(forest.gain) > _WORTH_THREADS else 1)
        added = in_parallel(lambda rows: forest.staged(rows, np.array([len(forest.gain)]))[0], shares)
        return as_eta(self._start(X) + np.concatenate(list(added), axis=-1))


class BoostedTrees(Regressor, Boosting):
    """Gradient-boosted regression trees on squared error (Chen and Guestrin, 2016), from the mean of y.

    With G and H the sums of the loss's weighted first and second derivatives in a node, a leaf adds
    −learning_rate · G / (H + reg_lambda). For squared error H is the node's weight. NaN in X is a missing
    value, and each split learns which way to send it.

    n_estimators: the number of trees. One run scores every value of it in a grid.
    max_depth: from 1 to 12.
    gamma: the least gain that a split needs, unless one below it gains that much. In squared units of y:
        the gain is the children's sum of G² / (H + reg_lambda), less the node's.
    min_child_weight: the least H of a leaf.
    subsample, colsample_bytree: the share of rows and of columns that each tree draws, from `random_state`.
    random_state: an integer, a `RandomState`, or None for NumPy's global generator.
    tree_method: "exact" tries every threshold, "hist" 255 quantiles; "auto" chooses by the number of rows.

    Sample weights are frequencies, and those that average under 1 are refused unless `reg_lambda`, `gamma` and
    `min_child_weight` are all 0. `feature_importances_` is each column's share of the total gain.
    """


class BoostedTreesClassifier(Classifier, Boosting):
    """`BoostedTrees` on the logistic loss or, for more than two classes, on softmax with a tree per class.

    A row's h is p(1 − p), at most 1/4 (twice that for softmax), so the default `min_child_weight` asks for at
    least four rows in a leaf.
    """
