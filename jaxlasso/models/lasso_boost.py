"""Boosted trees on the columns that a lasso selects (LAXGB; Li, Shen and Huang)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Axes, Grid
from jaxlasso.core.metrics import Metric
from jaxlasso.models.base import Classifier, Estimator, Regressor
from jaxlasso.models.boosted_trees import Boosting, Mean, Origin, as_eta
from jaxlasso.models.ranges import Range, Seed, one_of

_PREFIX = "lasso_"


class Subsets:
    """The lasso's support at each alpha of each lane, with its prediction or the mean as the start."""

    def __init__(self, lasso: Estimator, start: str, data: Data, lanes: Lanes, grid: Grid) -> None:
        self._step = grid.places.get("alpha", np.zeros(grid.size, int))  # each point's place on the path
        alphas = grid.column("alpha", lasso.alpha)[:, np.unique(self._step, return_index=True)[1]]
        path = Grid({"alpha": alphas.shape[1]}, {"alpha": alphas}, lanes.size, grid.automatic)
        fits = lasso.solve(data, lanes._replace(test=None), path, None, keep=True)
        assert fits.store is not None
        self._store, self._mean, self._from_lasso = fits.store, Mean(data, lanes, grid), start == "lasso"
        self.status = np.where(grid.present, fits.status[:, self._step], np.int8(Status.ABSENT))
        # Measured now, as X may have changed by the time that a fitted model is asked for.
        refits = range(lanes.size) if lanes.test is None else np.flatnonzero(~lanes.test.any(axis=1)).tolist()
        self._fit = {lane: self._measure(data, lanes, lane) for lane in refits if self._from_lasso}

    def margins(self, data: Data, rows: np.ndarray | slice, lane: int) -> list[np.ndarray]:
        if not self._from_lasso:
            return self._mean.margins(data, rows, lane)
        path = [np.atleast_2d(eta.T) for eta in self._store.predict(data, rows, lane)]
        return [path[step] for step in self._step]

    def columns(self, lane: int, point: int) -> np.ndarray:
        return np.flatnonzero(self._sizes(lane, point))

    def state(self, lane: int, point: int) -> dict[str, Any]:
        lasso = {_PREFIX + name: value for name, value in self._store.state(lane, self._step[point]).items()}
        return {**lasso, **self._mean.state(lane, point), "subset_": self._sizes(lane, point) > 0}

    def explained(self, lane: int, point: int) -> np.ndarray:
        """The lasso's drop in deviance, shared by squared standardised coefficient: exact if orthogonal."""
        if not self._from_lasso:
            return self._mean.explained(lane, point)
        drop, sd = self._fit[lane]
        sizes = (self._sizes(lane, point) * sd) ** 2
        return np.asarray(sizes / sizes.sum() * drop[self._step[point]] if sizes.any() else sizes)

    def _sizes(self, lane: int, point: int) -> np.ndarray:
        """|coefficient| of each column, summed over the classes."""
        return np.asarray(np.abs(np.atleast_2d(self._store.state(lane, self._step[point])["coef_"])).sum(axis=0))

    def _measure(self, data: Data, lanes: Lanes, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """The drop in training deviance at each alpha, and the sd of each column."""
        rows = np.flatnonzero(lanes.train[lane])
        X, y, weight = data.X[rows], data.y[lanes.response[lane], rows], lanes.train[lane, rows]
        null = as_eta(np.repeat(self._mean.base[lane, :, None], len(rows), axis=1))
        eta = np.concatenate([null[None], self._store.predict(data, rows, lane)])
        with np.errstate(invalid="ignore"):  # alphas that the lane lacks predict NaN
            loss = Metric.named(data.loss, None)(y, eta if data.offset is None else eta + data.offset[rows], weight)
        share = np.where(np.isnan(X), 0, weight[:, None] / weight.sum())
        mean = np.nansum(share * X, axis=0) / np.maximum(share.sum(axis=0), 1e-300)
        sd = np.sqrt(np.nansum(share * (X - mean) ** 2, axis=0))
        return np.maximum(loss[0] - loss[1:], 0) * weight.sum(), sd


class SubsetBoosting(Boosting):
    """What the regressor and the classifier share. `LassoBoost` describes the parameters."""

    ranges: ClassVar[dict[str, Range]] = {**Boosting.ranges, "start": one_of("lasso", "mean")}
    batched: ClassVar[tuple[str, ...]] = ("alpha", *Boosting.batched)
    penalty_axes: ClassVar[dict[str, int]] = {"alpha": 1, "n_estimators": -1}
    default_grid: ClassVar[Axes] = {"n_estimators": [0, 10, 20, 35, 50, 75, 100, 150, 200, 300]}
    # Of the lasso's 100 automatic alphas: the first, the last and eight between.
    _alphas: ClassVar[slice] = slice(0, None, 11)
    _on_subsets = True

    def __init__(
        self,
        alpha: float = 0.05,
        *,
        screen: Any = None,
        start: str = "lasso",
        n_estimators: int = 100,
        learning_rate: float = 0.05,
        max_depth: int = 3,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        tree_method: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            n_estimators,
            learning_rate=learning_rate,
            max_depth=max_depth,
            reg_lambda=reg_lambda,
            gamma=gamma,
            min_child_weight=min_child_weight,
            subsample=subsample,
            colsample_bytree=colsample_bytree,
            tree_method=tree_method,
            random_state=random_state,
        )
        self.alpha = alpha
        self.screen = screen
        self.start = start

    def _lasso(self) -> Estimator:
        """The linear stage, unfitted."""
        raise NotImplementedError

    def check(self, axes: Axes) -> None:
        super().check(axes)
        self._lasso().check({name: axes[name] for name in ("alpha", "screen") if name in axes})

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        """Where `alpha` is left out, a thinned copy of the lasso's own grid, extra decades included."""
        grid = super().make_grid(data, row_sets, axes)
        if "alpha" in grid.shape:
            return grid
        screens = (axes or {}).get("screen", [self.screen])
        which = np.empty(grid.size, int)
        which[grid.along("screen")] = np.arange(len(screens))
        full = self._lasso().make_grid(data, row_sets, {"screen": screens})
        points = full.along("alpha")[which, self._alphas]
        depth = None if full.depth is None else full.depth[:, points]
        return grid.with_automatic("alpha", full.values["alpha"][:, points], depth)

    def _origin(self, data: Data, lanes: Lanes, grid: Grid) -> Origin:
        return Subsets(self._lasso(), self.start, data, lanes, grid)

    def _start(self, X: np.ndarray) -> np.ndarray:
        if self.start == "mean":
            return super()._start(X)
        lasso = self._lasso()
        lasso.__dict__.update({k.removeprefix(_PREFIX): v for k, v in vars(self).items() if k.startswith(_PREFIX)})
        return np.atleast_2d(lasso._linear_predictor(X).T)


class LassoBoost(Regressor, SubsetBoosting):
    """A filter, then the lasso at `alpha`, then boosted trees on the columns that the lasso keeps.

    All three stages are learnt from the same training rows, so in `tune` and `nested_cv` the subset and the
    trees' settings are chosen together, inside each fold. The default grid is ten alphas along the lasso's
    path by 0 to 300 trees; with 0 trees the model is the lasso.

    alpha, screen: as for `Lasso`, on standardised columns. The lasso replaces a missing value by its
        column's mean; the trees see it as missing.
    start: "lasso" fits the trees to what the lasso leaves over. "mean" discards the lasso's prediction, and
        with `screen=ANOVA()` is the published recipe.

    The other parameters are those of `BoostedTrees`. `subset_` marks the kept columns, `lasso_coef_` and
    `lasso_intercept_` are the linear stage, and `feature_importances_` is each column's share of the
    training deviance that the two stages remove.
    """

    def _lasso(self) -> Estimator:
        from jaxlasso.models.elastic_net import Lasso

        return Lasso(alpha=self.alpha, screen=self.screen, missing="mean")


class LassoBoostClassifier(Classifier, SubsetBoosting):
    """`LassoBoost` for classes: the logistic lasso, then the trees of `BoostedTreesClassifier`."""

    def _lasso(self) -> Estimator:
        from jaxlasso.models.glm import LogisticNet

        return LogisticNet(alpha=self.alpha, l1_ratio=1.0, screen=self.screen, missing="mean")
