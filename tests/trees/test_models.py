"""The estimators and the verbs, against xgboost and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

import jaxlasso as jl
from jaxlasso.models.tree_plans import uses_bins

STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}


def table(n=90, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6)).astype(np.float32).astype(float)
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=n)


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


def test_the_defaults_are_xgboosts(xgboost):
    X, y = table()
    ours = jl.BoostedTrees(20).fit(X, y)
    peer = xgboost.XGBRegressor(n_estimators=20, tree_method="exact", importance_type="total_gain", n_jobs=1)
    np.testing.assert_allclose(ours.predict(X), peer.fit(X, y).predict(X), atol=1e-4 * y.std())
    # Where columns tie in a small node xgboost's rounding picks, which moves a little gain between them.
    np.testing.assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_match_xgboost(xgboost, classes):
    X, y = table()
    codes = np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 2))
    weight = np.random.default_rng(0).uniform(1, 3, len(y))
    labels = np.array(["a", "b", "c"])[codes]
    ours = jl.BoostedTreesClassifier(10, max_depth=3).fit(X, labels, sample_weight=weight)
    share = np.bincount(codes, weight) / weight.sum()
    margin = np.tile(np.log(share if classes > 2 else share[1] / share[0]), (len(y), 1))
    peer = xgboost.XGBClassifier(n_estimators=10, max_depth=3, tree_method="exact", n_jobs=1)
    peer.fit(X, codes, sample_weight=weight, base_margin=margin)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X, base_margin=margin), atol=1e-5)
    assert (ours.predict(X) == labels).mean() > 0.9


def test_binned_error_is_within_two_percent_of_xgboosts(xgboost):
    settings = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
    assert uses_bins("auto", 3000, 4)
    models = jl.BoostedTrees(**settings), xgboost.XGBRegressor(**settings, tree_method="hist", n_jobs=1)
    errors = []
    for seed in range(3):  # on one table, xgboost's own error moves by 1% with the number of bins
        X, y = make_friedman1(9000, 6, noise=1, random_state=seed)
        X[np.random.default_rng(seed).random(X.shape) < 0.05] = np.nan
        errors.append([np.std(m.fit(X[:3000], y[:3000]).predict(X[3000:]) - y[3000:]) for m in models])
    ours, peer = np.mean(errors, axis=0)
    assert ours == pytest.approx(peer, rel=0.02)


def test_one_run_scores_every_point_as_a_separate_fit_would():
    X, y = table(100)
    train, test = np.arange(90), np.arange(90, 100)
    grid = {"n_estimators": [7, 0, 20, 7], "max_depth": [6, 2], "gamma": [0, 5]}
    folds = [(train, test), (np.arange(10, 100), np.arange(10))]
    tuning = jl.tune(jl.BoostedTrees(), X, y, grid, cv=folds)
    fits = jl.fit_grid(jl.BoostedTrees(), X[train], y[train], grid).predict(X[test])[0]
    for params, loss, together in zip(tuning.params, tuning.loss[0], fits, strict=True):
        alone = jl.BoostedTrees(**params).fit(X[train], y[train]).predict(X[test])
        np.testing.assert_allclose(together, alone, atol=1e-10)
        assert loss == pytest.approx(np.mean((alone - y[test]) ** 2))


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1e-9, 0), (1e-200, 0), (1e150, 0), (1, 2.0**50)])
def test_a_stump_fits_a_step_at_any_scale(scale, shift):
    X, y = np.array([[1.0], [2], [3], [4]]), shift + scale * np.array([0, 0, 1, 1])
    model = jl.BoostedTrees(**STUMP).fit(X, y)
    np.testing.assert_allclose((model.predict(X) - shift) / scale, [0, 0, 1, 1], atol=1e-12)
    assert model.feature_importances_.tolist() == [1]


def test_a_threshold_ignores_absent_rows_and_separates_neighbouring_floats():
    X, y = np.array([[1.0], [2], [2.1], [4]]), np.array([0, 0, 900, 1])
    model = jl.BoostedTrees(**STUMP).fit(X, y, sample_weight=[1, 1, 0, 1])
    assert model.tree_threshold_[0, 0, 1] == 3
    # No missing value was seen, so one follows the two rows on the left rather than the one on the right.
    np.testing.assert_allclose(model.predict([[2.9], [3.0], [np.nan]]), [0, 1, 0], atol=1e-15)
    X = 2.0**53 + np.array([[0], [2]])
    np.testing.assert_allclose(jl.BoostedTrees(**STUMP).fit(X, [0, 1]).predict(X), [0, 1])


def test_an_offset_is_taken_from_the_response():
    X, y = table()
    shifted = jl.BoostedTrees(10).fit(X, y, offset=X[:, 0]).predict(X, offset=X[:, 0])
    np.testing.assert_allclose(shifted, X[:, 0] + jl.BoostedTrees(10).fit(X, y - X[:, 0]).predict(X))


def test_importances_are_reported_by_name():
    X, _ = table()
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(kind=np.where(X[:, 3] > 0, "x", "y"))
    model = jl.BoostedTrees(10).fit(frame, 3.0 * (X[:, 1] > 0) + (X[:, 3] > 0))
    found = dict(zip(model.encoded_names_, model.feature_importances_, strict=True))
    assert found["b"] == pytest.approx(0.9, abs=0.05) and found["b"] + found["kind=x"] == pytest.approx(1)


def test_the_default_grid_keeps_what_the_user_set():
    X, y = table(100)
    tuning = jl.tune(jl.BoostedTrees(max_depth=2), X, y, cv=2)
    assert tuning.model.max_depth == 2 and set(tuning.best_params) == {"learning_rate", "n_estimators"}


@pytest.mark.parametrize(
    "bad",
    [{"max_depth": 0}, {"max_depth": 13}, {"subsample": 0}, {"n_estimators": 2.5}, {"learning_rate": 3}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(jl.InputError, match=next(iter(bad))):
        jl.BoostedTrees(**bad).fit(*table())


def test_trees_refuse_information_criteria():
    with pytest.raises(jl.InputError, match="does not apply"):
        jl.tune(jl.BoostedTrees(), *table(), rule="bic")


TREE_MODELS = [jl.BoostedTrees, jl.BoostedTreesClassifier, jl.LassoBoost, jl.LassoBoostClassifier]


@pytest.mark.parametrize("kind", TREE_MODELS)
def test_weights_that_sum_to_one_are_refused(kind):
    X, y = table()
    y, shares = 1.0 * (y > 0), np.full(len(y), 1 / len(y))
    with pytest.raises(jl.InputError, match=f"{kind.__name__} takes the sum .* average under 1"):
        kind().fit(X, y, shares)
    with pytest.raises(jl.InputError, match="average under 1"):
        jl.tune(kind(), X, y, {"n_estimators": [5]}, sample_weight=shares)


def test_weights_of_any_scale_serve_where_nothing_is_held_against_their_sum():
    X, y = table()
    shares = jl.BoostedTrees(**STUMP).fit(X, y, np.full(len(y), 1 / len(y)))
    np.testing.assert_allclose(shares.predict(X), jl.BoostedTrees(**STUMP).fit(X, y).predict(X))


def test_weights_that_average_one_serve_in_every_fold():
    X, y = table(100)
    weight = np.random.default_rng(0).exponential(size=len(y))
    tuning = jl.tune(jl.BoostedTrees(), X, y, {"n_estimators": [0, 20]}, cv=10, sample_weight=weight / weight.mean())
    assert tuning.best_params == {"n_estimators": 20}


@pytest.mark.parametrize("kind", [jl.BoostedTrees, jl.LassoBoost])
def test_random_state_follows_scikit_learn(kind):
    X, y = table()

    def predictions(random_state):
        return kind(n_estimators=3, subsample=0.5, random_state=random_state).fit(X, y).predict(X).tolist()

    generator = np.random.RandomState(5)
    first, second = predictions(generator), predictions(generator)
    assert first != second
    np.random.seed(5)
    assert [predictions(None), predictions(None)] == [first, second]
    assert predictions(2**32 - 1) == predictions(2**32 - 1) != predictions(0)


def test_a_grid_may_mix_seeds_and_generators():
    X, y = table()
    model, states = jl.BoostedTrees(3, subsample=0.5), [7, np.random.RandomState(5), None]
    together = jl.fit_grid(model, X, y, {"random_state": states}).predict(X)[0]
    for fitted, state in zip(together, [7, np.random.RandomState(5)], strict=False):
        np.testing.assert_allclose(fitted, model.set_params(random_state=state).fit(X, y).predict(X))
