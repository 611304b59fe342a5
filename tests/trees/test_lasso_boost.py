"""`LassoBoost` against its stages, fitted one after another by hand."""

import numpy as np
import pytest

import jaxlasso as jl

TREES = {"n_estimators": 20, "learning_rate": 0.2, "max_depth": 3}


def table(n=90):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 8))
    return X, 2 * X[:, 1] + 3 * (X[:, 4] > 0) + X[:, 6] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("start", ["lasso", "mean"])
@pytest.mark.parametrize("screened", [False, True])
def test_it_is_the_lasso_then_trees_on_its_support(start, screened):
    X, y = table()
    X[::7, 4] = np.nan
    linear = {"alpha": 0.02, "screen": jl.ANOVA() if screened else None}
    lasso = jl.Lasso(**linear, missing="mean").fit(X, y)
    kept, first = lasso.coef_ != 0, lasso.predict(X) * (start == "lasso")
    expected = first + jl.BoostedTrees(**TREES).fit(X[:, kept], y - first).predict(X[:, kept])
    model = jl.LassoBoost(**linear, **TREES, start=start).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-8)
    np.testing.assert_array_equal(model.subset_, kept)
    np.testing.assert_array_equal(model.feature_importances_ > 0, kept)


def test_the_classifier_is_the_logistic_lasso_then_trees():
    X, y = table()
    labels = np.where(y > 2, "high", "low")
    lasso = jl.LogisticNet(alpha=0.05, l1_ratio=1).fit(X, labels)
    kept, first = np.ravel(lasso.coef_) != 0, lasso.decision_function(X)
    model = jl.LassoBoostClassifier(0.05, **TREES).fit(X, labels)
    xgboost = pytest.importorskip("xgboost")
    peer = xgboost.XGBClassifier(**TREES, tree_method="exact", n_jobs=1)
    peer.fit(X[:, kept], labels == "low", base_margin=first)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X[:, kept], base_margin=first), atol=1e-5)


def test_three_classes_with_no_trees_are_the_multinomial_lasso():
    X, y = table()
    labels = np.digitize(y, [0, 3])
    fits = jl.fit_grid(jl.LassoBoostClassifier(0.05), X, labels, {"alpha": [0.05], "n_estimators": [0, 30]})
    bare, boosted = fits.predict(X)[0]
    np.testing.assert_allclose(bare, jl.LogisticNet(alpha=0.05, l1_ratio=1).fit(X, labels).predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(boosted, fits.model(0, 1).predict_proba(X), atol=1e-12)
    assert (boosted[np.arange(90), labels] > bare[np.arange(90), labels]).mean() > 0.8


@pytest.mark.parametrize("start", ["lasso", "mean"])
def test_an_empty_subset_predicts_the_mean(start):
    X, y = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), [6, 4, 4, 6]
    model = jl.LassoBoost(0.5, start=start).fit(X, y)
    np.testing.assert_allclose(model.predict(X), 5)
    assert not model.subset_.any() and not model.feature_importances_.any()


def test_every_point_of_a_joint_grid_scores_as_a_separate_fit_would():
    X, y = table(100)
    folds = [(np.arange(90), np.arange(90, 100)), (np.arange(10, 100), np.arange(10))]
    grid = {"n_estimators": [20, 0], "screen": [None, jl.SIS(2)], "start": ["mean", "lasso"]}
    tuning = jl.tune(jl.LassoBoost(), X, y, grid, cv=folds)
    for params, loss in list(zip(tuning.params, tuning.loss[0], strict=True))[::3]:
        if not np.isnan(params["alpha"]):
            alone = jl.LassoBoost(**params).fit(X[:90], y[:90]).predict(X[90:])
            assert loss == pytest.approx(np.mean((alone - y[90:]) ** 2), rel=1e-6)


def test_importances_share_out_the_deviance_that_both_stages_remove():
    # Column 0 acts through a slope, which the lasso takes; column 1 through a step, which needs the trees.
    X, _ = table()
    y = 2 * X[:, 0] + 3 * (X[:, 1] > 0)
    shares = jl.LassoBoost(0.05, n_estimators=100).fit(X * [100, *[1] * 7], y).feature_importances_
    variances = np.array([np.var(2 * X[:, 0]), np.var(3 * (X[:, 1] > 0))])
    assert shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(shares[:2], variances / variances.sum(), atol=0.05)


def test_the_default_beats_both_of_its_stages_where_the_signal_needs_both():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 8))
    y = X[:, :5].sum(axis=1) + 5 * (X[:, 5] > 0) + 0.5 * rng.normal(size=1200)
    models = jl.Lasso(), jl.BoostedTrees(max_depth=2), jl.LassoBoost()
    tuned = (jl.tune(model, X[:100], y[:100], cv=5).model for model in models)
    lasso, trees, both = (np.mean((model.predict(X[100:]) - y[100:]) ** 2) for model in tuned)
    assert both < 0.8 * min(lasso, trees)
