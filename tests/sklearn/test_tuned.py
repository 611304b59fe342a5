"""`Tuned`, `LassoCV` and `ElasticNetCV`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline

import jaxlasso as jl

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(48, 7)), columns=list("abcdefg"))
Y = (2 * X["a"] - X["b"] + RANDOM.normal(size=48)).to_numpy()
ALPHAS = [1.0, 0.3, 0.1, 0.03]


@pytest.mark.parametrize(("name", "options"), [("LassoCV", {}), ("ElasticNetCV", {"l1_ratio": [0.3, 0.9]})])
def test_the_shorthands_match_scikit_learn(name, options):
    options = options | {"alphas": ALPHAS, "cv": KFold(3), "tol": 1e-12}
    ours = getattr(jl, name)(standardize=False, **options).fit(X, Y)
    peer = getattr(linear_model, name)(**options).fit(X, Y)
    assert (ours.alpha_, getattr(ours, "l1_ratio_", 1)) == (peer.alpha_, getattr(peer, "l1_ratio_", 1))
    assert_allclose(ours.mean_loss_, peer.mse_path_.mean(axis=-1).ravel(), rtol=1e-6)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert ours.score(X, Y) == pytest.approx(peer.score(X, Y))


def test_fit_is_tune_with_the_same_groups_weights_offset_and_seed():
    given = {"groups": np.arange(48) // 4, "sample_weight": 1 + np.arange(48) % 2, "offset": X["c"]}
    tuned = jl.Tuned(jl.Lasso(), cv=3, rule="1se", random_state=3).fit(X, Y, **given)
    tuning = jl.tune(jl.Lasso(), X, Y, cv=3, rule="1se", seed=3, **given)
    assert tuned.best_params_ == tuning.best_params
    assert_array_equal(tuned.loss_, tuning.loss)
    assert_array_equal(tuned.predict(X, offset=X["c"]), tuning.model.predict(X, offset=X["c"]))


def test_a_tuned_classifier_is_a_classifier_and_is_saved_without_pickle(tmp_path):
    labels = np.where(Y > 0, "yes", "no")
    tuned = jl.Tuned(jl.LogisticNet(), {"alpha": np.array(ALPHAS)}, GroupKFold(3), scoring="auc")
    assert is_classifier(tuned) and is_regressor(jl.LassoCV()) and not hasattr(jl.LassoCV(), "predict_proba")
    with pytest.raises(NotFittedError):
        tuned.predict_proba(X)
    jl.save(tuned.fit(X, labels, groups=np.arange(48) // 4), tmp_path / "model.jlm")
    loaded = jl.load(tmp_path / "model.jlm")
    assert_array_equal(loaded.predict_proba(X), tuned.predict_proba(X))
    assert list(loaded.classes_) == ["no", "yes"]
    assert loaded.score(X, labels) == np.mean(tuned.predict(X) == labels)


def test_it_selects_features_for_another_model():
    selector = SelectFromModel(jl.LassoCV(cv=3, rule="1se"), threshold=1e-9).fit(X, Y)
    assert list(selector.get_feature_names_out()) == ["a", "b"]


@pytest.mark.parametrize("model", [jl.LassoCV(cv=2), make_pipeline(jl.LassoCV(cv=2))], ids=["alone", "pipeline"])
def test_nested_cv_of_a_tuned_model_hands_it_the_groups(model):
    folds = {"outer": 3, "inner": 2, "groups": np.arange(48) // 4}
    expected = jl.nested_cv(jl.Lasso(), X, Y, **folds).predictions
    assert_allclose(jl.nested_cv(model, X, Y, **folds).predictions, expected)


def test_a_count_of_alphas_is_not_taken_for_a_penalty():
    with pytest.raises(jl.InputError, match="alphas must be a list"):
        jl.LassoCV(alphas=100).fit(X, Y)
