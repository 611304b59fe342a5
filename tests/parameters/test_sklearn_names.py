"""Each line of the scikit-learn table in docs/parameters.md, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.feature_selection import SelectFpr, SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxlasso as jl
from tests.parameters.tables import ROWS, WEIGHT, X, Y

TIGHT = {"tol": 1e-12, "max_iter": 10**5}
BARE = {"standardize": False}
ALPHAS = np.geomspace(2, 0.01, 16)
FOLDS = model_selection.KFold(4, shuffle=True, random_state=0)
M, y = WEIGHT.sum(), Y["gaussian"]


def logistic():
    return linear_model.LogisticRegression(C=0.1, l1_ratio=0.3, solver="saga", random_state=0, **TIGHT)


@pytest.mark.parametrize(
    ("family", "ours", "theirs"),
    [
        ("gaussian", jl.Lasso(**BARE), linear_model.Lasso(**TIGHT)),
        ("gaussian", jl.ElasticNet(**BARE), linear_model.ElasticNet(**TIGHT)),
        ("gaussian", jl.Lasso(0.1, lower=0, **BARE), linear_model.Lasso(0.1, positive=True, **TIGHT)),
        ("gaussian", jl.Lasso(fit_intercept=False, **BARE), linear_model.Lasso(fit_intercept=False, **TIGHT)),
        ("gaussian", jl.Ridge(10 / M, **BARE), linear_model.Ridge(10)),
        ("binomial", jl.LogisticNet(1 / (0.1 * M), l1_ratio=0.3, **BARE), logistic()),
        ("multinomial", jl.LogisticNet(1 / (0.1 * M), l1_ratio=0.3, **BARE), logistic()),
        (
            "poisson",
            jl.PoissonNet(l1_ratio=0, **BARE),
            linear_model.PoissonRegressor(solver="newton-cholesky", **TIGHT),
        ),
    ],
    ids=["lasso", "elastic net", "positive", "no intercept", "ridge", "logistic", "multinomial", "poisson"],
)
def test_estimators(family, ours, theirs):
    for model in (ours, theirs):
        model.fit(X, Y[family], sample_weight=WEIGHT)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({}, "passthrough"),
        ({"screen": jl.SIS(2)}, SelectKBest(f_regression, k=2)),
        ({"screen": jl.ANOVA(0.01)}, SelectFpr(f_regression, alpha=0.01)),
        ({"missing": "mean"}, SimpleImputer()),
    ],
    ids=["scaler", "k best", "false positive rate", "imputer"],
)
def test_steps_of_a_pipeline(options, step):
    table = np.where(np.random.default_rng(0).random(X.shape) < 0.1 * ("missing" in options), np.nan, X)
    theirs = make_pipeline(step, StandardScaler(), linear_model.Lasso(0.02, **TIGHT)).fit(table, y)
    assert_allclose(jl.Lasso(0.02, **options).fit(table, y).predict(table), theirs.predict(table), atol=1e-8)


def test_a_text_column_is_one_hot_encoded():
    frame = pd.DataFrame({"dose": np.array(["low", "middle", "high"])[Y["multinomial"]]})
    encoder = OneHotEncoder(sparse_output=False)
    theirs = make_pipeline(encoder, StandardScaler(), linear_model.ElasticNet(0.1, **TIGHT)).fit(frame, y)
    assert_allclose(jl.ElasticNet(0.1).fit(frame, y).coef_, theirs[-1].coef_ / theirs[1].scale_, atol=1e-8)


def test_lasso_cv():
    ours = jl.LassoCV(alphas=ALPHAS, cv=4, random_state=0, tol=1e-11, **BARE).fit(X, y)
    theirs = linear_model.LassoCV(alphas=ALPHAS, cv=FOLDS, **TIGHT).fit(X, y)
    assert_allclose(ours.loss_, theirs.mse_path_.T, rtol=1e-7)
    assert ours.alpha_ == theirs.alpha_


def test_elastic_net_cv():
    options = {"alphas": ALPHAS, "l1_ratio": [0.2, 0.9], "cv": FOLDS}
    ours = jl.ElasticNetCV(**options, tol=1e-11, **BARE).fit(X, y)
    theirs = linear_model.ElasticNetCV(**options, **TIGHT).fit(X, y)
    assert (ours.alpha_, ours.l1_ratio_) == (theirs.alpha_, theirs.l1_ratio_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


def test_bic_differs_from_that_of_lasso_lars_ic_only_in_its_noise_term():
    theirs = linear_model.LassoLarsIC("bic", noise_variance=1).fit(X, y)
    between = theirs.alphas_[1:] * (1 + 1e-9)  # at a knot itself, rounding decides whether a column has entered
    size = np.arange(1, len(between) + 1)
    rss = theirs.criterion_[1:] - ROWS * np.log(2 * np.pi) - np.log(ROWS) * size
    ours = jl.Tuned(jl.Lasso(**BARE), {"alpha": between}, rule="bic").fit(X, y)
    assert_allclose(ours.loss_[0], ROWS * np.log(rss / ROWS) + np.log(ROWS) * size)


def search():
    scoring = "neg_mean_squared_error"
    return model_selection.GridSearchCV(linear_model.Lasso(**TIGHT), {"alpha": ALPHAS}, cv=FOLDS, scoring=scoring)


def test_grid_search():
    ours, theirs = jl.Tuned(jl.Lasso(tol=1e-11, **BARE), {"alpha": ALPHAS}, FOLDS).fit(X, y), search().fit(X, y)
    assert_allclose(ours.mean_loss_, -theirs.cv_results_["mean_test_score"], rtol=1e-7)
    assert_allclose(ours.model_.coef_, theirs.best_estimator_.coef_, atol=1e-8)


def test_nested_cross_validation():
    ours = jl.nested_cv(jl.Lasso(**BARE), X, y, {"alpha": ALPHAS}, outer=FOLDS, inner=FOLDS)
    theirs = model_selection.cross_validate(search(), X, y, cv=FOLDS, scoring="neg_mean_squared_error")
    assert_allclose(ours.scores["mse"], -theirs["test_score"], rtol=1e-7)


def test_permutation_test():
    options = {"cv": FOLDS, "n_permutations": 19, "scoring": "neg_mean_squared_error"}
    score, _, p_value = model_selection.permutation_test_score(linear_model.Lasso(0.1, **TIGHT), X, y, **options)
    ours = jl.permutation_test(jl.Lasso(**BARE), X, y, {"alpha": [0.1]}, outer=FOLDS, permutations=19)
    assert ours.score == pytest.approx(-score)
    assert ours.p_value == p_value
