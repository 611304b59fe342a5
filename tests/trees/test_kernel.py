"""The boosting kernel against xgboost and a plain recursive grower. All tables have one shape."""

import jax
import numpy as np
import pytest

from jaxlasso.core.losses.classes import Logistic
from jaxlasso.core.losses.squares import Squares
from jaxlasso.models.tree_plans import first_lane, searchable
from jaxlasso.trees import bins
from jaxlasso.trees.boosting import Plan, boost
from jaxlasso.trees.forest import Forest
from jaxlasso.trees.splits import Settings

N, P, TREES = 128, 8, 30
GENERAL = Plan(
    Squares(), N, 3 * P, tile=3, depth=6, rounds=TREES, binned=False, weighted=True, missing=True, sampled=True
)
PLAIN = GENERAL._replace(weighted=False, missing=False, sampled=False)
BINNED = GENERAL._replace(binned=True, tile=4)
DEFAULTS = Settings(0.1, 6, 1.0, 0.0, 1.0, 1.0, 1.0)
compiled = jax.jit(boost, static_argnames="plan")


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def table(seed, weights=False, missing=False):
    """Values that single precision holds exactly, as xgboost needs; one column has ties, one is a copy."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, P)).astype(np.float32).astype(float)
    X[:, 5], X[:, 7] = np.round(X[:, 5]), X[:, 0]
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 5] * X[:, 3] + rng.normal(size=N)
    if missing:
        X[rng.random(X.shape) < 0.2] = np.nan
        X[y > 2, 2] = np.nan
    weight = rng.uniform(0.5, 2, N) if weights else np.ones(N)
    return X, y, weight * (rng.random(N) > 0.2)


def lane(plan, X, y, weight, trees=TREES, **settings):
    rows = weight > 0
    target = np.atleast_2d(y)[:, rows]
    features = searchable(plan, X[rows], weight[rows])
    first = first_lane(plan, features, weight[rows], target, 0 * target, DEFAULTS._replace(**settings), seed=0)
    return first._replace(rounds=np.int32(trees))


def fit(X, y, weight, plan=GENERAL, **settings):
    """The margins of the rows that have weight, and the trees."""
    margin, trees = compiled((), lane(plan, X, y, weight, **settings), plan=plan)
    return np.asarray(margin)[0, : np.count_nonzero(weight)], Forest(*map(np.asarray, (*trees.splits, trees.value)))


def xgboost_margin(X, y, weight, objective="reg:squarederror", **settings):
    xgboost = pytest.importorskip("xgboost")
    options = {**DEFAULTS._replace(**settings)._asdict(), "tree_method": "exact", "nthread": 1}
    options |= {"objective": objective, "base_score": 0.5 if "logistic" in objective else 0.0}
    data = xgboost.DMatrix(X[weight > 0], y[weight > 0], weight=weight[weight > 0])
    return xgboost.train(options, data, TREES).predict(data, output_margin=True)


SETTINGS = [
    {"max_depth": 1},
    {"max_depth": 3, "reg_lambda": 10.0, "learning_rate": 0.3},
    {"max_depth": 6, "reg_lambda": 0.1},
    {"max_depth": 6, "reg_lambda": 0.0, "gamma": 2.0, "min_child_weight": 3.0},
    {"max_depth": 4, "gamma": 8.0, "min_child_weight": 0.0},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("weights", "missing"), [(False, False), (True, False), (False, True), (True, True)])
def test_exact_splits_match_xgboost(settings, weights, missing):
    X, y, weight = table(1, weights, missing)
    margin, _ = fit(X, y, weight, GENERAL if weights or missing else PLAIN, **settings)
    expected = xgboost_margin(X, y, weight, **settings)
    assert np.abs(margin - expected).max() < 1e-4 * y.std()


@pytest.mark.parametrize("settings", SETTINGS[:4])
def test_logistic_loss_matches_xgboost(settings):
    X, y, weight = table(2, weights=True, missing=True)
    y = (y > 0).astype(float)
    margin, _ = fit(X, y, weight, GENERAL._replace(loss=Logistic(), sampled=False), **settings)
    expected = xgboost_margin(X, y, weight, "binary:logistic", **settings)
    np.testing.assert_allclose(margin, expected, atol=1e-4)


def plain_tree(X, g, rows, depth, node=1):
    """{node: (column, threshold, missing_left)} at unit weights, reg_lambda 1, by trying every split."""
    if depth == 0:
        return {}
    candidates = []
    for column in range(P):
        x = X[rows, column]
        levels = np.unique(x[~np.isnan(x)])
        for threshold in [*(levels[:-1] + levels[1:]) / 2, np.inf]:
            for missing_left in (False, True):
                left = (x < threshold) | (np.isnan(x) & missing_left)
                if 0 < left.sum() < len(rows):
                    score = sum(g[rows[side]].sum() ** 2 / (side.sum() + 1) for side in (left, ~left))
                    side = missing_left if np.isnan(x).any() else 2 * left.sum() >= len(rows)
                    candidates.append((score, (column, threshold, side), left))
    tie = 1e-10 * (g[rows] ** 2).sum()
    best = max((score for score, *_ in candidates), default=0)
    if best - g[rows].sum() ** 2 / (len(rows) + 1) <= tie:
        return {}
    _, split, left = next(candidate for candidate in candidates if candidate[0] >= best - tie)
    below = (plain_tree(X, g, rows[side], depth - 1, 2 * node + k) for k, side in enumerate((left, ~left)))
    return {node: split} | {key: value for tree in below for key, value in tree.items()}


@pytest.mark.parametrize("seed", range(6))
def test_ties_go_to_the_lowest_column_then_the_lowest_threshold(seed):
    X, y, weight = table(seed, missing=seed % 2)
    # Few distinct responses give many exact ties; sizes far apart would show rounding crossing between nodes.
    y = np.round(y) if seed < 4 else y * np.where(X[:, 4] > 0, 1e9, 1e-9)
    _, forest = fit(X, y, weight, GENERAL if seed % 2 else PLAIN, trees=1)
    column, threshold, missing_left, gain, _ = (part[0, 0] for part in forest)
    found = {k: (column[k], threshold[k], missing_left[k]) for k in np.flatnonzero(gain)}
    assert found == plain_tree(X, -y, np.flatnonzero(weight), 6)


@pytest.mark.parametrize("settings", SETTINGS)
def test_bins_are_exact_while_every_value_has_its_own(settings):
    X, y, weight = table(3, weights=True, missing=True)
    margin, forest = fit(X, y, weight, BINNED, **settings)
    np.testing.assert_allclose(margin, fit(X, y, weight, **settings)[0], atol=1e-10)
    np.testing.assert_allclose(forest.staged(X[weight > 0], [TREES])[0, 0], margin, atol=1e-12)


def test_bins_have_equal_weight_and_keep_rare_values_apart():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(4000, 2))
    X[:3000, 1], X[0, 1], X[-5:, 1] = 0, -1, np.nan
    weight = np.where(X[:, 0] > 1, 3.0, 1.0)
    packed, threshold = bins.cut_table(X, weight, len(X), bins.PACKED)
    index = bins.unpacked(packed.T, np.arange(2))
    assert np.abs(np.bincount(index[:, 0], weight) - weight.sum() / 255).max() <= 3
    assert index[0, 1] < index[1, 1] < index[3000:-5, 1].min()
    assert (index[-5:, 1] == bins.MISSING).all()
    for b in np.unique(index[:, 0]):
        np.testing.assert_array_equal(X[:, 0] < threshold[0, b], index[:, 0] <= b)


@pytest.mark.parametrize(
    ("plan", "rows", "columns", "tile"),
    [(GENERAL, N, P, P), (GENERAL, 304, 16, 1), (GENERAL, 1000, 40, 20), (BINNED, 1280, 16, 8)],
)
def test_padding_and_tiles_change_nothing_not_even_the_draws(plan, rows, columns, tile):
    X, y, weight = table(4, weights=True, missing=True)
    settings = {"subsample": 0.6, "colsample_bytree": 0.5}
    _, expected = fit(X, y, weight, plan, **settings)
    _, found = fit(X, y, weight, plan._replace(rows=rows, columns=columns, tile=tile), **settings)
    for ours, part in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, part, rtol=1e-10)


def test_subsampling_draws_its_share_of_rows_and_columns():
    X, y, _ = table(5)
    _, forest = fit(X, y, np.ones(N), colsample_bytree=0.4)
    used = [set(column[gain > 0]) for column, gain in zip(forest.column, forest.gain, strict=True)]
    assert max(map(len, used)) == 3 and len(set().union(*used)) == P
    # Nothing can split, so a tree's value is learning_rate · m / (m + reg_lambda) for its m rows.
    _, forest = fit(0 * X, np.ones(N), np.ones(N), subsample=0.25, learning_rate=1e-9, reg_lambda=1e9)
    rows = forest.value[:, 0, 1] * 1e18
    assert rows.mean() == pytest.approx(N / 4, abs=3) and 2 < rows.std() < 8


def test_the_host_walks_trees_as_the_kernel_does():
    X, y, weight = table(7, weights=True, missing=True)
    margin, forest = fit(X, y, weight, gamma=1.0)
    np.testing.assert_allclose(forest.staged(X[weight > 0], [0, TREES])[:, 0], [0 * margin, margin], atol=1e-12)
