"""Every estimator follows scikit-learn's conventions.

`check_estimator` fits tables of many shapes, and each shape compiles: up to a minute for one estimator.
So it runs on a few by default, and on all with JAXLASSO_CHECK_ALL=1.
"""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import jaxlasso as jl

CLASSES = [getattr(jl, name) for name in jl.__all__ if name[0].isupper() and name != "Tuned"]
ESTIMATORS = {cls.__name__: cls() for cls in CLASSES if issubclass(cls, BaseEstimator)}
ESTIMATORS["Tuned"] = jl.Tuned(jl.LogisticNet(), {"alpha": [0.1, 0.01]}, cv=3)
BY_DEFAULT = ("Lasso", "ElasticNet")  # they share their programs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.xdist_group("check_estimator")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_check_estimator(name):
    if name not in BY_DEFAULT and not os.environ.get("JAXLASSO_CHECK_ALL"):
        pytest.skip("slow to compile; set JAXLASSO_CHECK_ALL=1")
    results = check_estimator(ESTIMATORS[name], on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_tuned_takes_the_tags_of_its_model():
    assert is_classifier(jl.Tuned(linear_model.LogisticRegression()))
    assert jl.Tuned(jl.BoostedTrees()).__sklearn_tags__().input_tags.allow_nan
    assert not jl.LassoCV().__sklearn_tags__().input_tags.allow_nan


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_grid_search_over_a_pipeline_of_data_frames_survives_pickle(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(48, 4)), columns=list("abcd")).assign(site=["x", "y", "z"] * 16)
    y = rng.poisson(np.exp(1 + X["a"] / 2))
    X.loc[3, "b"] = np.nan
    model = clone(ESTIMATORS[name])
    y = np.where(y > 2, "high", "low") if is_classifier(model) else y
    quick = {"missing": "mean", "model__missing": "mean", "n_estimators": 5, "max_depth": 3, "cv": 2}
    model.set_params(**{key: value for key, value in quick.items() if key in model.get_params()})
    axis = next(key for key in ("learning_rate", "alpha", "alpha_ratio", "tol", "cv") if key in model.get_params())
    values = [2, 3] if axis == "cv" else [0.1, 0.01]
    pipeline = Pipeline([("same", FunctionTransformer()), ("model", model)])
    search = GridSearchCV(pipeline, {f"model__{axis}": values}, cv=KFold(2), error_score="raise").fit(X, y)

    best = clone(model).set_params(**{axis: values[search.best_index_]})
    scores = [clone(best).fit(X.iloc[a], y[a]).score(X.iloc[b], y[b]) for a, b in KFold(2).split(X)]
    assert_allclose(search.best_score_, np.mean(scores))
    loaded = pickle.loads(pickle.dumps(search))
    assert list(loaded.best_estimator_[-1].feature_names_in_) == list(X.columns)
    assert_array_equal(loaded.predict(X.iloc[:, ::-1]), best.fit(X, y).predict(X))
