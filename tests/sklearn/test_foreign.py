"""Other libraries' estimators in the three verbs equal a plain scikit-learn loop."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import jaxlasso as jl

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(48, 6)) * [1, 10, 100, 1, 1, 1], columns=list("abcdef"))
Y = (X["a"] - X["b"] / 10 + RANDOM.normal(size=48)).to_numpy()
OUTER, INNER = KFold(3, shuffle=True, random_state=0), KFold(4, shuffle=True, random_state=0)
MSE = "neg_mean_squared_error"
REGRESSORS = {
    "PLS": (PLSRegression(), {"n_components": [1, 2, 4]}),
    "pipeline": (make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 10, 1000]}),
    "whole steps": (make_pipeline(StandardScaler(), Ridge()), {"ridge": [KNeighborsRegressor(), Ridge()]}),
}


@pytest.mark.parametrize(("model", "grid"), REGRESSORS.values(), ids=REGRESSORS)
def test_the_three_verbs_equal_grid_search(model, grid):
    search = GridSearchCV(model, grid, cv=INNER, scoring=MSE).fit(X, Y)
    tuning = jl.tune(model, X, Y, grid, cv=4)
    assert_allclose(tuning.mean_loss, -search.cv_results_["mean_test_score"])
    assert_allclose(tuning.model.predict(X), search.predict(X))
    assert_allclose(jl.fit_grid(model, X, Y, grid).predict(X)[0, search.best_index_], search.predict(X))
    result = jl.nested_cv(model, X, Y, grid, outer=3, inner=4)
    assert_allclose(result.predictions, cross_val_predict(search, X, Y, cv=OUTER))
    assert not hasattr(model, "n_features_in_")
    assert type(model).__name__ in str(result)


@pytest.mark.parametrize("labels", [["no", "yes"], ["b", "c", "a"]])
def test_a_classifier_gives_the_same_probabilities(labels):
    y = np.array(pd.qcut(Y, len(labels), labels=labels))
    model, grid = make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": [0.01, 1]}
    outer, inner = (StratifiedKFold(k, shuffle=True, random_state=0) for k in (3, 2))
    search = GridSearchCV(model, grid, cv=inner, scoring="neg_log_loss")
    expected = cross_val_predict(search, X, y, cv=outer, method="predict_proba")
    result = jl.nested_cv(model, X, y, grid, outer=3, inner=2)
    assert_allclose(result.predictions, expected[:, 1] if len(labels) == 2 else expected)


def test_a_pipeline_sees_columns_that_our_models_refuse():
    notes = [f"visit{i} {'high' if value > 0 else 'low'}" for i, value in enumerate(Y)]
    frame = X.assign(notes=notes, day=pd.date_range("2020", periods=48), dose=["1"] * 47 + ["lost"])
    model = make_pipeline(make_column_transformer((CountVectorizer(), "notes"), ("passthrough", ["a"])), Ridge())
    result = jl.nested_cv(model, frame, Y, outer=OUTER, inner=2)
    assert_allclose(result.predictions, cross_val_predict(model, frame, Y, cv=OUTER))
    assert_allclose(jl.fit_grid(model, frame, Y).predict(frame[:5])[0, 0], result.final_model.predict(frame[:5]))


def test_whole_weights_repeat_rows_and_others_reach_the_steps():
    whole = np.arange(48) % 3
    rows = np.repeat(np.arange(48), whole)
    model = make_pipeline(StandardScaler(), Ridge(10))
    for each in (PLSRegression(), model):
        expected = clone(each).fit(X.iloc[rows], Y[rows]).predict(X)
        assert_allclose(jl.fit_grid(each, X, Y, sample_weight=whole).predict(X)[0, 0], expected)
    weight = whole + 0.5
    expected = clone(model).fit(X, Y, standardscaler__sample_weight=weight, ridge__sample_weight=weight)
    assert_allclose(jl.fit_grid(model, X, Y, sample_weight=weight).predict(X)[0, 0], expected.predict(X))
    with pytest.raises(jl.InputError, match="weights must be whole"):
        jl.fit_grid(PLSRegression(), X, Y, sample_weight=weight)


class Memory(RegressorMixin, BaseEstimator):
    """Predicts 1 for a row that it was trained on, and 0 for any other."""

    def fit(self, X, y):
        self.seen_ = set(X["a"])
        return self

    def predict(self, X):
        return X["a"].isin(self.seen_).to_numpy(float)


def test_no_fold_tests_a_copy_of_a_row_that_it_trained_on():
    result = jl.nested_cv(Memory(), pd.concat([X, X[:30], X[:5]]), np.zeros(83))
    assert not result.predictions.any()
    assert not result.inner_loss.any()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (StandardScaler(), {}, "has no predict"),
        (LinearSVC(), {}, "CalibratedClassifierCV"),
        (Ridge, {}, "must be an estimator"),
        (Ridge(), {"rule": "bic"}, "does not apply"),
        (Ridge(), {"offset": Y}, "offset does not apply"),
        (Ridge(), {"grid": {"C": [1]}}, "Unknown grid key 'C'"),
    ],
)
def test_what_cannot_be_done_is_refused(model, options, message):
    with pytest.raises(jl.InputError, match=message):
        jl.tune(model, X, Y > 0, **options)


def test_a_grid_search_gets_its_groups_and_fractional_weights():
    rng = np.random.default_rng(0)
    X, y, weight, groups = rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(1, 2, 40), np.arange(40) // 4
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, cv=GroupKFold(2))
    result = jl.nested_cv(search, X, y, outer=2, inner=2, groups=groups, sample_weight=weight)
    expected = clone(search).fit(X, y, groups=groups, sample_weight=weight)
    assert_allclose(result.final_model.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_estimator_gets_its_folds_rows_of_a_frame(library):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    frame = pytest.importorskip(library).DataFrame({"a": X[:, 0], "b": X[:, 1]})
    assert_allclose(jl.tune(Ridge(), frame, y).loss, jl.tune(Ridge(), X, y).loss)
