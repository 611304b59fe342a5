"""Splits, rules, scores and results."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn import model_selection as ms

import jaxlasso as jl
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import r2
from jaxlasso.selection import rules
from jaxlasso.selection.inputs import check_data
from jaxlasso.selection.plans import Planner
from tests.linear.reference import simulate

X, Y = simulate(48, 7)
GRID = {"alpha": [1.0, 0.3, 0.1, 0.03]}


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [3, 0, 2, 4, 1]])
def test_one_standard_error_in_any_grid_order(order):
    alphas, mean = np.array([8, 4, 2, 1, 0.5])[order], np.array([[9, 5.4, 5, 5.2, 5.45]])[:, order]
    best = rules.one_standard_error(mean, np.full((1, 5), 0.5), Grid.product({"alpha": alphas}, 1), {"alpha": 1})
    assert (alphas[rules.least(mean)], alphas[best]) == (2, 4)


def test_one_standard_error_moves_along_the_penalty_alone():
    alphas = np.geomspace(1, 0.01, 8)
    tuning = jl.tune(jl.ElasticNet(), X, Y, {"alpha": alphas, "l1_ratio": [0.1, 1]}, rule="1se")
    mean = tuning.loss.mean(axis=0).reshape(8, 2)
    at, ratio = np.unravel_index(mean.argmin(), mean.shape)
    close = mean[:, ratio] <= mean.min() + tuning.loss[:, mean.argmin()].std(ddof=1) / np.sqrt(5)
    assert tuning.best_params == {"alpha": alphas[close].max(), "l1_ratio": [0.1, 1][ratio]}
    assert tuning.best_params["alpha"] > alphas[at] == tuning.under("min").best_params["alpha"]


def test_ties_go_to_the_first_point():
    assert jl.tune(jl.Lasso(), X, Y, {"alpha": [500, 1000, 100]}).best_params == {"alpha": 500}


def test_r2_is_not_a_squared_correlation():
    assert r2(np.array([2.0, 4, 6]), np.array([12.0, 14, 16]), np.ones(3)) == -36.5


def test_weighted_scores_equal_scikit_learns():
    weight = np.random.default_rng(0).uniform(0.1, 3, len(Y))
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID, sample_weight=weight)
    peers = {
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, peer in peers.items():
        folds = [peer(Y[t], result.predictions[t], sample_weight=weight[t]) for _, t in result.splits]
        assert_allclose(result.scores[name], folds)
        assert result.summary[name] == pytest.approx({"mean": np.mean(folds), "sd": np.std(folds, ddof=1)})
        assert result.pooled[name] == pytest.approx(peer(Y, result.predictions, sample_weight=weight))


@pytest.mark.parametrize(
    "outer",
    [
        ms.RepeatedKFold(n_splits=4, n_repeats=2, random_state=0),
        ms.LeaveOneOut(),
        ms.ShuffleSplit(3, random_state=0),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_any_splitter_equals_tuning_each_fold_by_hand(outer):
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID, outer=outer, inner=ms.KFold(3))
    seen = [[] for _ in Y]
    for fold, (train, test) in enumerate(outer.split(X)):
        tuning = jl.tune(jl.Lasso(), X[train], Y[train], GRID, cv=ms.KFold(3))
        assert_allclose(result.inner_loss[fold], tuning.loss)
        for row, value in zip(test, tuning.model.predict(X[test]), strict=True):
            seen[row].append(value)
    assert_allclose(result.predictions, [np.mean(values) if values else np.nan for values in seen])
    assert np.isfinite(result.pooled["r2"])


def test_groups_given_once_reach_both_loops(monkeypatch):
    groups, lanes = np.repeat(np.arange(6), 2), []
    solve = jl.Lasso.solve
    monkeypatch.setattr(jl.Lasso, "solve", lambda *a, **k: lanes.append(a[2]) or solve(*a, **k))
    result = jl.nested_cv(jl.Lasso(), np.arange(12.0)[:, None], groups, GRID, 3, 2, groups=groups)
    pairs = [(a > 0, b > 0) for own in lanes if own.test is not None for a, b in zip(own.train, own.test, strict=True)]
    assert sum(test.any() for _, test in pairs) == (3 + 1) * 2
    assert all(not set(groups[train]) & set(groups[test]) for train, test in pairs + result.splits)


def test_the_two_kinds_of_final_model():
    tuned, voted = (jl.nested_cv(jl.Lasso(), X, Y, GRID, final=final) for final in ("tune", "vote"))
    assert_allclose(tuned.final_model.coef_, jl.tune(jl.Lasso(), X, Y, GRID, cv=4).model.coef_)
    chosen = [params["alpha"] for params in voted.best_params]
    assert voted.final_params == {"alpha": max(GRID["alpha"], key=chosen.count)}
    assert_allclose(voted.final_model.coef_, jl.Lasso(**voted.final_params).fit(X, Y).coef_)


def test_any_parameter_can_be_an_axis():
    fits = jl.fit_grid(jl.Lasso(), X, Y, {"alpha": [0.3, 0.1], "standardize": [True, False], "upper": [None, 0.1]})
    assert fits.params[:2] == [{"alpha": 0.3, "standardize": True, "upper": upper} for upper in (None, 0.1)]
    for point, params in enumerate(fits.params):
        assert_allclose(fits.predict(X)[0, point], jl.Lasso(**params).fit(X, Y).predict(X))


def test_an_offset_is_subtracted_from_y_and_added_to_predictions():
    offset = np.linspace(0, 50, len(Y))
    shifted = jl.nested_cv(jl.Lasso(), X, Y + offset, GRID, offset=offset)
    assert_allclose(shifted.predictions - offset, jl.nested_cv(jl.Lasso(), X, Y, GRID).predictions)


def test_results_say_what_matters():
    noise = jl.nested_cv(jl.Lasso(), X, np.random.default_rng(0).normal(size=len(Y)), {"alpha": [0.002, 0.001]})
    assert "loses to predicting the mean" in str(noise)
    assert "edge of the grid" in str(noise)
    good = jl.nested_cv(jl.Lasso(), X, Y, device="cpu")
    assert not good.notes
    assert good.device == "cpu"
    assert_array_equal(good.to_frame()["mse"], good.scores["mse"])
    exported = json.loads(json.dumps(good.to_dict(), allow_nan=False))
    assert all(hasattr(good, key) for key in exported)


def spoilt(array, index, value):
    array = array.astype(object if isinstance(value, str) else float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoilt(X, (3, 2), np.nan)}, "NaN in row 3, column 2"),
        ({"X": spoilt(X, (4, 1), -np.inf)}, "infinity in row 4, column 1"),
        ({"X": spoilt(X, (5, 6), "high")}, "'high' in row 5, column 6"),
        ({"y": spoilt(Y, 9, np.nan)}, "y contains NaN in row 9"),
        ({"y": Y[:-1]}, "X has 48 rows, but y has 47"),
        ({"sample_weight": spoilt(np.ones(48), 7, -1)}, "negative in row 7"),
        ({"groups": np.arange(47)}, "groups has 47"),
        ({"outer": 49}, "outer asks for 49 folds"),
        ({"inner": 43}, "inner asks for 43 folds"),
        ({"outer": [([0, 1, 2, 3, 4], [4, 5])]}, "row 4 .* on both sides"),
        ({"outer": [([0, 1], [48])]}, "from 0 to 47"),
        ({"outer": ms.KFold(5), "groups": np.arange(48) % 6}, "puts group 0 on both sides"),
        ({"grid": {"alhpa": [1]}}, "Unknown grid key 'alhpa'"),
        ({"grid": {"alpha": [1, -1]}}, "alpha must be .* not -1"),
        ({"grid": {"alpha": []}}, "no values for 'alpha'"),
        ({"rule": "best"}, "rule must be"),
        ({"scoring": "auc"}, "scoring must be"),
        ({"grid": None, "final": "vote"}, "one grid shared by all folds"),
        ({"device": "tpu"}, "device must be"),
        ({"model": jl.Lasso(lower=0.5)}, "Bounds must include 0"),
        ({"model": jl.Lasso(penalty_factor=[1, 2])}, "penalty_factor has shape"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(jl.InputError, match=message):
        jl.nested_cv(**{"model": jl.Lasso(), "X": X, "y": Y, "grid": GRID, **change})


def test_the_repeats_of_a_bootstrap_stay_on_one_side_of_the_inner_folds():
    drawn = np.random.default_rng(1).integers(0, len(Y), len(Y))
    data = check_data(jl.Lasso(), X, Y)
    outer = [(drawn, np.setdiff1d(range(len(Y)), drawn))]
    [(_, tasks)] = Planner(data, np.ones(len(Y)), 0, "mse").nested(outer, 4, None)
    assert [set(train) & set(test) for train, test in tasks[0].folds] == [set()] * 4


def test_a_shifted_test_set_is_judged_against_the_training_mean():
    result = jl.nested_cv(jl.Lasso(), X, Y + 5 * (np.arange(48) >= 40), GRID, outer=[(range(40), range(40, 48))])
    assert result.pooled["r2"] < 0
    assert result.beats_mean == (result.pooled["mse"] < result.baseline["mse"])


def test_an_identifier_that_was_left_out_is_not_needed_to_predict():
    frame = pd.DataFrame(X).assign(id=[f"s{i}" for i in range(len(Y))])
    with pytest.warns(jl.JaxlassoWarning, match="identifier"):
        model = jl.Lasso(0.1).fit(frame, Y)
    assert_array_equal(model.predict(frame.drop(columns="id")), model.predict(frame))
