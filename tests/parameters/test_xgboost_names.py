"""Each line of the xgboost table in docs/parameters.md, against xgboost, on the training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import jaxlasso as jl
from tests.parameters.tables import OFFSET, ROWS, WEIGHT, X, Y

xgboost = pytest.importorskip("xgboost")
TREES = {"n_estimators": 8, "max_depth": 3, "tree_method": "exact"}
y = Y["gaussian"]


def pair(family, **options):
    is_number, options = family == "gaussian", TREES | options
    ours = (jl.BoostedTrees if is_number else jl.BoostedTreesClassifier)(**options)
    return ours, (xgboost.XGBRegressor if is_number else xgboost.XGBClassifier)(**options, n_jobs=1)


def output(model, table=X, **more):
    return model.predict_proba(table, **more) if hasattr(model, "predict_proba") else model.predict(table, **more)


def assert_same(found, expected):
    assert_allclose(found, expected, atol=1e-4)  # xgboost sums in single precision


@pytest.mark.parametrize(
    "options",
    [{"learning_rate": 0.7}, {"max_depth": 2}, {"reg_lambda": 9}, {"gamma": 30}, {"min_child_weight": 12}],
    ids=str,
)
def test_settings_of_the_same_name(options):
    ours, theirs = (output(model.fit(X, y, sample_weight=WEIGHT)) for model in pair("gaussian", **options))
    assert_same(ours, theirs)
    assert np.abs(ours - pair("gaussian")[0].fit(X, y, WEIGHT).predict(X)).max() > 0.1


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_the_objective_and_the_default_start(family):
    assert_same(*(output(model.fit(X, Y[family])) for model in pair(family)))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_base_margin_is_the_offset_plus_the_fitted_constant(family):
    ours, theirs = pair(family)
    margin = OFFSET + ours.fit(X, Y[family], offset=OFFSET).base_margin_
    theirs.fit(X, Y[family], base_margin=margin)
    assert_same(output(ours, offset=OFFSET), output(theirs, base_margin=margin))


def test_a_constant_offset_is_no_base_score():
    ours, theirs = pair("binomial")
    constant, labels = np.full(ROWS, logit(0.1)), Y["binomial"]
    found = output(ours.fit(X, labels, offset=constant), offset=constant)
    assert_same(found, output(theirs.set_params(base_score=labels.mean()).fit(X, labels)))
    assert np.abs(found - output(theirs.set_params(base_score=0.1).fit(X, labels))).max() > 0.05


def test_gamma_prunes_from_the_leaves_under_either_method():
    """The first split gains next to nothing, and those below it gain everything."""
    table = np.resize([[0.0, 0], [0, 1], [1, 0], [1, 1]], (ROWS, 2))
    crossed = (table[:, 0] != table[:, 1]) + 0.01 * table[:, 0]
    found = {
        method: [output(model.fit(table, crossed), table) for model in pair("gaussian", gamma=1, tree_method=method)]
        for method in ("exact", "hist")
    }
    assert np.ptp(found["exact"][1]) > 0.5
    assert_same(found["exact"][0], found["exact"][1])
    assert_same(found["hist"][0], found["exact"][1])
    assert np.ptp(found["hist"][1]) == 0


def test_hist_is_xgboosts_where_every_value_has_its_own_bin():
    assert_same(*(output(model.fit(X, y)) for model in pair("gaussian", tree_method="hist")))


def test_subsample_is_each_rows_chance():
    """Under a huge `reg_lambda`, a leaf is proportional to the number of rows that were drawn for it."""
    side = np.arange(4000.0) % 2
    options = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 1e6, "subsample": 0.3}
    for model in pair("gaussian", **options):
        drawn = np.ptp(model.fit(side[:, None], 1e6 * side).predict(side[:, None])) / 0.5
        assert drawn == pytest.approx(0.3 * 4000, rel=0.1)


def test_colsample_bytree_rounds_down():
    ours, theirs = (model.fit(X, y) for model in pair("gaussian", colsample_bytree=0.45))
    used = [set(column[gain > 0]) for column, gain in zip(ours.tree_column_, ours.tree_gain_, strict=True)]
    splits = theirs.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    assert max(map(len, used)) == splits.groupby("Tree").Feature.nunique().max() == 2


def test_a_grid_of_n_estimators_stops_where_early_stopping_would():
    train, test = np.arange(72), np.arange(72, ROWS)
    ours, theirs = pair("gaussian", n_estimators=40, max_depth=1)
    theirs.set_params(early_stopping_rounds=40).fit(X[train], y[train], eval_set=[(X[test], y[test])], verbose=False)
    tuning = jl.tune(ours, X, y, {"n_estimators": range(1, 41)}, [(train, test)])
    assert_same(np.sqrt(tuning.loss[0]), theirs.evals_result()["validation_0"]["rmse"])
    assert tuning.best_params["n_estimators"] == theirs.best_iteration + 1


def test_scale_pos_weight_is_a_weight_on_the_second_class():
    ours, theirs = pair("binomial")
    labels = Y["binomial"]
    weight = np.where(labels, 3, 1)
    theirs.set_params(scale_pos_weight=3, base_score=np.average(labels, weights=weight)).fit(X, labels)
    assert_same(output(ours.fit(X, labels, weight)), output(theirs))


def test_importances_are_total_gain():
    ours, theirs = pair("gaussian", max_depth=2)
    theirs.set_params(importance_type="total_gain")
    assert_same(ours.fit(X, y).feature_importances_, theirs.fit(X, y).feature_importances_)
