"""Pipelines that end in one of our models, and scikit-learn's conventions in the verbs."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxlasso as jl
from tests.linear.reference import simulate

X, Y = simulate(48, 7)
FOLDS = {"outer": 3, "inner": 2}


def test_a_pipeline_is_tuned_on_its_last_steps_automatic_grid():
    table = jl.load_prostate()
    piped, bare = (jl.nested_cv(model, *table) for model in (make_pipeline(StandardScaler(), jl.Lasso()), jl.Lasso()))
    assert piped.pooled["r2"] == pytest.approx(0.60, abs=0.005)
    assert_allclose(piped.predictions, bare.predictions, rtol=1e-6)
    assert_allclose(piped.final_model.predict(table[0]), bare.final_model.predict(table[0]), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (jl.ElasticNet(), Y, {"grid": {"l1_ratio": [0.1, 1]}, "rule": "1se"}),
        (jl.LogisticNet(), np.where(Y.mean() < Y, "a", "b"), {"sample_weight": 1 + np.arange(48) % 2}),
        (jl.PoissonNet(), np.abs(Y).round(), {"offset": np.linspace(0, 1, 48), "sample_weight": np.linspace(1, 2, 48)}),
        (jl.Ridge(), Y, {}),
    ],
    ids=["elastic net", "logistic", "poisson", "ridge"],
)
def test_a_step_that_changes_nothing_changes_nothing(model, y, options):
    pipeline = sklearn.pipeline.Pipeline([("scale", StandardScaler()), ("last", model)])
    grid = {f"last__{name}": values for name, values in options.get("grid", {}).items()}
    piped = jl.nested_cv(pipeline, X, y, **FOLDS, **options | {"grid": grid})
    assert_allclose(piped.predictions, jl.nested_cv(model, X, y, **FOLDS, **options).predictions, rtol=1e-5)


def test_leading_steps_are_tuned_too_and_fitted_inside_each_fold():
    pipeline = make_pipeline(SelectKBest(f_regression), jl.Lasso(tol=1e-11))
    tuning = jl.tune(pipeline, X, Y, {"selectkbest__k": [1, 4]}, ms.KFold(3))
    assert {point["selectkbest__k"] for point in tuning.params} == {1, 4}
    for point in (0, 30, 130, tuning.best_index):
        own = clone(pipeline).set_params(**tuning.params[point])
        expected = -ms.cross_val_score(own, X, Y, cv=ms.KFold(3), scoring="neg_mean_squared_error")
        assert_allclose(tuning.loss[:, point], expected, rtol=1e-6)
    assert_allclose(tuning.model.predict(X), own.fit(X, Y).predict(X))


@pytest.mark.parametrize("inside", [[], [StandardScaler()]], ids=["alone", "after a step"])
def test_a_pipeline_within_a_pipeline_is_tuned(inside):
    pipeline = make_pipeline(StandardScaler(), make_pipeline(*inside, jl.Lasso()))
    piped, bare = (jl.nested_cv(model, X, Y, **FOLDS) for model in (pipeline, jl.Lasso()))
    assert_allclose(piped.predictions, bare.predictions, rtol=1e-5)
    assert_allclose(piped.final_model.predict(X), bare.final_model.predict(X), rtol=1e-5)
    assert_allclose(clone(pipeline).set_params(**piped.final_params).fit(X, Y).predict(X), piped.final_model.predict(X))


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("last", [jl.Lasso(), jl.LassoCV(cv=2)], ids=["tuned here", "self-tuning"])
def test_the_last_step_keeps_the_verdict_on_the_columns(last):
    frame = pd.DataFrame(X).add_prefix("g").assign(obs=np.arange(48), sample_id=1000 + 7 * np.arange(48))
    frame.attrs["keep"] = ["obs"]
    pipeline = make_pipeline(SimpleImputer().set_output(transform="pandas"), last)
    result = jl.nested_cv(pipeline, frame, 5 * frame["obs"] + Y, **FOLDS)
    assert result.final_model[-1].encoded_names_ == list(frame.columns[:-1])
    assert result.pooled["r2"] > 0.95


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def test_a_count_of_the_rows_is_a_feature_of_a_frame_unless_it_is_called_one(kind):
    columns = {"g": X[:, 0], "cycle": np.arange(1, 49), "row": np.arange(48), "X": np.arange(1, 49)}
    frame = kind(columns)
    with pytest.warns(jl.JaxlassoWarning, match=r"Left out 'row', 'X'.*X = X.to_pandas\(\)"):
        assert jl.Lasso().fit(frame, Y).encoded_names_ == ["g", "cycle"]
    frame = frame if kind is pd.DataFrame else frame.to_pandas()
    frame.attrs["keep"] = ["row", "X"]
    assert jl.Lasso().fit(frame, Y).encoded_names_ == list(columns)


def test_a_model_with_nothing_to_tune_says_so():
    assert "Nothing was tuned" in str(jl.nested_cv(linear_model.Ridge(), X, Y, **FOLDS))
    assert "Nothing was tuned" not in str(jl.nested_cv(linear_model.RidgeCV(), X, Y, **FOLDS))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), linear_model.Ridge()),
        make_pipeline(StandardScaler(), jl.Lasso()),
        make_pipeline(StandardScaler(), jl.LassoCV(cv=2)),
        ms.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 10]}, cv=2),
    ],
    ids=["theirs", "ours", "self-tuning", "search"],
)
def test_metadata_routing_changes_nothing(model):
    options = {"groups": np.arange(48) // 4, "sample_weight": np.linspace(1, 2, 48), **FOLDS}
    with sklearn.config_context(enable_metadata_routing=True):
        routed = jl.nested_cv(model, X, Y, **options)
    assert routed.pooled == jl.nested_cv(model, X, Y, **options).pooled


def test_none_means_the_default_folds_and_a_fresh_seed():
    assert_allclose(jl.LassoCV(cv=None).fit(X, Y).loss_, jl.LassoCV().fit(X, Y).loss_)
    assert not np.allclose(*(jl.LassoCV(alphas=[0.1], random_state=None).fit(X, Y).loss_ for _ in range(2)))
    drawn = jl.nested_cv(jl.Lasso(), X, Y, outer=None, inner=None, seed=np.random.RandomState(1))
    assert drawn.pooled == jl.nested_cv(jl.Lasso(), X, Y, seed=drawn.seed).pooled
