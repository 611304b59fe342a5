"""The LAXGB study of Li, Shen and Huang on any table: an ANOVA filter, lasso subsets, then boosted trees.

The published recipe filters the columns and picks the subset on all rows, and only then splits them. The
study runs it that way and with both choices made inside each split. The difference is the leak.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import jaxlasso as jl
from jaxlasso.core.data import Data
from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine.padding import pad
from jaxlasso.models.base import as_vector
from jaxlasso.models.lasso_boost import LassoBoost
from jaxlasso.selection import display
from jaxlasso.selection.copies import with_copies
from jaxlasso.selection.inputs import check_folded
from jaxlasso.selection.splits import Split, as_weights, check_seed, make_splits
from jaxlasso.selection.target_copy import refuse_target_copy

# The paper's starting point. It states no depth, so the depth is xgboost's default.
TREES: dict[str, Any] = {"reg_lambda": 0.1, "learning_rate": 0.01, "n_estimators": 500, "max_depth": 6}
CURVES: dict[str, list[Any]] = {
    "reg_lambda": [0.01, 0.04, 0.1, 0.3, 1.0, 3.0],
    "learning_rate": [0.004, 0.007, 0.01, 0.016, 0.025, 0.05],
    "n_estimators": list(range(100, 1001, 100)),
}
PUBLISHED = "LAXGB, features from all rows"
INSIDE = "LAXGB, features inside each split"
DEFAULT = "LassoBoost, default"
TRAINING_SHARE, INNER, LEAST_ROWS = 0.6, 4, 14

Table = dict[str, list[Any]]


@dataclass(frozen=True, repr=False)
class LaxgbStudy(display.Printable):
    """Each table maps its column names to lists. An RMSE in a table is the mean over the splits.

    subsets: the lasso's supports on all rows, and the error of trees on each.
    features: the names in the subset with the least test RMSE, which the published recipe takes.
    curves: for each tree setting, the error on those features as it alone is varied.
    train_rmse, test_rmse: for each method, the RMSE in each split.
    notes: what was decided about the rows, such as which column names their subjects.
    """

    rows: int
    columns: int
    seed: int
    device: str
    subsets: Table
    features: list[str]
    curves: dict[str, Table]
    train_rmse: dict[str, np.ndarray]
    test_rmse: dict[str, np.ndarray]
    notes: list[str] = field(default_factory=list)

    @property
    def comparison(self) -> Table:
        """One row for each method. The sd is over the splits, with divisor K − 1."""
        return {
            "method": list(self.test_rmse),
            "train_rmse": [float(rmse.mean()) for rmse in self.train_rmse.values()],
            "test_rmse": [float(rmse.mean()) for rmse in self.test_rmse.values()],
            "test_sd": [float(rmse.std(ddof=1)) for rmse in self.test_rmse.values()],
        }

    @property
    def leak(self) -> float:
        """How much lower the recipe's test RMSE looks when its features are chosen on all rows."""
        return float(np.mean(self.test_rmse[INSIDE] - self.test_rmse[PUBLISHED]))

    def to_frame(self) -> Any:
        """The comparison of methods."""
        import pandas as pd

        return pd.DataFrame(self.comparison)

    def to_dict(self) -> dict[str, Any]:
        return self._export(
            "rows columns seed device subsets features curves comparison train_rmse test_rmse leak notes"
        )

    def __str__(self) -> str:
        honest = {name: rmse.mean() for name, rmse in self.test_rmse.items() if name != PUBLISHED}
        splits, claimed = len(self.test_rmse[INSIDE]), self.test_rmse[PUBLISHED].mean()
        parts = [
            f"LAXGB on {self.rows} rows and {self.columns} features: {splits} splits of 6:4, "
            f"seed {self.seed}, on {self.device}\nThe recipe's trees have {display.settings(TREES)}.",
            f"Subsets from the filter and the lasso on all rows\n{display.table(self.subsets)}",
            *(
                f"Varying {name} on the best subset, of {len(self.features)} features\n{display.table(curve)}"
                for name, curve in self.curves.items()
            ),
            f"Methods\n{display.table(self.comparison)}",
            f"The recipe's test RMSE is {display.cell(honest[INSIDE])}. With features chosen on all rows, "
            f"test rows included, it looks like {display.cell(claimed)}.\n"
            f"Least test RMSE without that leak: {min(honest, key=honest.__getitem__)}.",
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n\n".join(parts)


class _Recipe(LassoBoost):
    """The recipe always boosts on some features, so its path leaves out the top alpha, which selects none."""

    _alphas = slice(11, None, 11)


@dataclass(frozen=True)
class _Bench:
    """A response and its splits. Errors are (2, splits, ...): on the training rows, then on the test rows."""

    y: np.ndarray
    splits: list[Split]
    groups: np.ndarray | None
    seed: int
    device: str
    ran_on: set[str] = field(default_factory=set)

    def _masks(self) -> np.ndarray:
        return np.array([as_weights(list(side), np.ones(len(self.y))) for side in zip(*self.splits, strict=True)])

    def rmse(self, predictions: np.ndarray) -> np.ndarray:
        """From each split's predictions of every row: (splits, ..., rows)."""
        share = self._masks() / self._masks().sum(axis=2, keepdims=True)
        return np.sqrt(np.einsum("ksr,s...r->ks...", share, (predictions - self.y) ** 2))

    def trees(self, X: np.ndarray, grid: dict[str, list[Any]]) -> np.ndarray:
        """The errors of the recipe's trees at each point of `grid`."""
        # Trees ignore constant columns, and subsets of like size then share a compiled program.
        X = pad(X, 1 << max(X.shape[1] - 1, 7).bit_length())
        fits = jl.fit_grid(jl.BoostedTrees(**TREES), X, self.y, grid, self._masks()[0], device=self.device)
        self.ran_on.add(fits.device)
        return self.rmse(fits.predict(X))

    def tuned(self, model: Any, X: np.ndarray, grid: Any = None) -> np.ndarray:
        """The errors of a model that is tuned inside each split."""
        options = {"outer": self.splits, "inner": INNER, "seed": self.seed, "final": None, "device": self.device}
        result = jl.nested_cv(model, X, self.y, grid, groups=self.groups, **options)
        self.ran_on.add(result.device)
        return self.rmse(np.array([np.ravel(fitted.predict(X)) for fitted in result.fold_models]))


def laxgb_study(
    X: Any, y: Any, *, splits: int = 10, groups: object = None, seed: int = 0, device: str = "auto"
) -> LaxgbStudy:
    """Compare PLS, random forest, lasso, boosting and LAXGB on `splits` random 6:4 splits of the rows.

    PLS, the lasso, boosting and `LassoBoost` are tuned by 4-fold CV inside each split; the forest has
    scikit-learn's defaults. Both runs of the recipe use the paper's starting settings for the trees, so they
    differ only in which rows choose the features. `groups` is as for `nested_cv`.
    """
    recipe = _Recipe(screen=jl.ANOVA(), start="mean", **TREES)
    data, _ = check_folded(recipe, X, as_vector(y, X), groups, None, None, device)
    refuse_target_copy(data)
    X, (n, p) = data.X, data.X.shape
    if n < LEAST_ROWS:
        raise InputError(f"The study needs at least {LEAST_ROWS} rows to split and tune, and the table has {n}.")
    seed = check_seed(seed)
    random = np.random.default_rng(seed)
    drawn = [_split(data, random) for _ in range(check_integer(splits, "splits", 2))]
    bench = _Bench(data.y[0], drawn, data.groups, seed, device)

    peers = _from_scikit_learn(data, bench)
    subsets = _subsets(recipe, X, bench)
    errors = np.concatenate([bench.trees(X[:, list(subset)], {}) for subset in subsets], axis=2)
    best = int(errors[1].mean(axis=0).argmin())
    chosen = list(list(subsets)[best])
    curves = {
        name: {name: values} | _means(bench.trees(X[:, chosen], {name: values})) for name, values in CURVES.items()
    }
    methods = {
        "training mean": bench.rmse(np.array([[bench.y[train].mean()] for train, _ in bench.splits])),
        **peers,
        "lasso": bench.tuned(jl.Lasso(missing="mean"), X),
        "boosting": bench.tuned(jl.BoostedTrees(), X),
        PUBLISHED: errors[:, :, best],
        INSIDE: bench.tuned(recipe, X, {}),
        DEFAULT: bench.tuned(LassoBoost(), X),
    }
    names = data.columns.encoded_names()
    return LaxgbStudy(
        rows=n,
        columns=p,
        seed=seed,
        device="cuda" if "cuda" in bench.ran_on else "cpu",
        subsets={"size": list(map(len, subsets)), "alpha": list(subsets.values()), **_means(errors)},
        features=[names[j] for j in chosen],
        curves=curves,
        train_rmse={name: found[0] for name, found in methods.items()},
        test_rmse={name: found[1] for name, found in methods.items()},
        notes=data.notes,
    )


def _subsets(recipe: Any, X: np.ndarray, bench: _Bench) -> dict[tuple[int, ...], float]:
    """The distinct supports along the path on all rows, each with the largest alpha that gives it."""
    path = jl.fit_grid(recipe.with_params({"n_estimators": 0}), X, bench.y, {}, device=bench.device)
    subsets: dict[tuple[int, ...], float] = {}
    for point, params in enumerate(path.params):
        subsets.setdefault(tuple(np.flatnonzero(path.model(0, point).subset_)), params["alpha"])
    return subsets


def _split(data: Data, random: np.random.Generator) -> Split:
    """A random 6:4 split of the groups. A row with none is its own, and exact copies of a row stay together."""
    rows = np.arange(len(data.X))
    labels = with_copies(data.groups, data, rows)
    distinct, member = np.unique(rows if labels is None else labels, return_inverse=True)
    if round(TRAINING_SHARE * len(distinct)) < INNER:
        raise InputError(f"The table has only {len(distinct)} groups or distinct rows, too few to split and tune.")
    in_train = (random.permutation(len(distinct)).argsort() < round(TRAINING_SHARE * len(distinct)))[member]
    return np.flatnonzero(in_train), np.flatnonzero(~in_train)


def _means(errors: np.ndarray) -> Table:
    train, test = errors.mean(axis=1).tolist()
    return {"train_rmse": train, "test_rmse": test}


def _from_scikit_learn(data: Data, bench: _Bench) -> dict[str, np.ndarray]:
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import scale

    X = data.X
    pls = Pipeline([("fill", SimpleImputer(keep_empty_features=True)), ("pls", PLSRegression())])
    # PLS breaks down with more components than a fold has independent columns.
    inner = (make_splits(INNER, "inner", data, 0, rows, data.groups, bench.seed) for rows, _ in bench.splits)
    folds = (pls[0].fit_transform(X[train]) for own in inner for train, _ in own)
    most = min(15, *(np.linalg.matrix_rank(scale(fold - fold[0])) for fold in folds))
    if most == 0:
        raise InputError("In one of the study's folds no feature varies, so there is nothing to compare.")
    forest = RandomForestRegressor(random_state=bench.seed, n_jobs=-1)
    forests = [forest.fit(X[train], bench.y[train]).predict(X) for train, _ in bench.splits]
    return {
        "PLS": bench.tuned(pls, X, {"pls__n_components": range(1, most + 1)}),
        "random forest": bench.rmse(np.array(forests)),
    }
