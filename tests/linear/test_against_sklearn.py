"""Nested cross-validation against a plain scikit-learn loop, and default settings on real data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import KFold

import jaxlasso as jl
from tests.linear.reference import standardise

TIGHT = {"tol": 1e-12, "max_iter": 10**6}
PEERS = {
    "Lasso": lambda alpha, m: linear_model.Lasso(alpha, **TIGHT),
    "ElasticNet": lambda alpha, m: linear_model.ElasticNet(alpha, **TIGHT),
    "Ridge": lambda alpha, m: linear_model.Ridge(alpha * m),
}


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("table", ["prostate", "eyedata.csv"])
def test_every_fold_agrees_with_a_plain_loop(name, table, data_xy):
    X, y = (np.asarray(part, float) for part in jl.load_prostate()) if table == "prostate" else data_xy(table)
    alphas = y.std() * np.array([0.05, 0.5, 0.2]) * (10 if name == "Ridge" else 1)

    def fit(alpha, train, test):
        Z, mean, sd = standardise(X[train])
        peer = PEERS[name](alpha, len(train)).fit(Z, y[train])
        return peer.coef_ / sd, np.mean((y[test] - peer.predict((X[test] - mean) / sd)) ** 2)

    result = jl.nested_cv(getattr(jl, name)(), X, y, {"alpha": alphas}, seed=3)
    for fold, (train, test) in enumerate(KFold(8, shuffle=True, random_state=3).split(X)):
        inner = KFold(4, shuffle=True, random_state=3).split(train)
        loss = np.array([[fit(alpha, train[a], train[b])[1] for alpha in alphas] for a, b in inner])
        best = alphas[loss.mean(axis=0).argmin()]
        coef, mse = fit(best, train, test)
        assert_allclose(result.inner_loss[fold], loss, rtol=1e-5)
        assert result.best_params[fold] == {"alpha": best}
        assert_allclose(result.fold_models[fold].coef_, coef, atol=1e-8)
        assert result.scores["mse"][fold] == pytest.approx(mse, rel=1e-8)


@pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")
@pytest.mark.parametrize("name", [*PEERS, "SubgradientLasso"])
@pytest.mark.parametrize("table", ["eyedata.csv", "cookie.csv"])
def test_default_settings_beat_the_mean(name, table, data_xy):
    result = jl.nested_cv(getattr(jl, name)(), *data_xy(table))
    assert result.beats_mean
    assert result.pooled["r2"] > 0.2
    if table == "cookie.csv" and name != "SubgradientLasso":
        assert result.pooled["mse"] < 0.09


def test_each_outer_fold_extends_its_grid_by_the_stated_rule(data_xy):
    result = jl.nested_cv(jl.Lasso(), *data_xy("cookie.csv"))
    assert max(map(len, result.params)) > 100
    for points, loss in zip(result.params, result.inner_loss.mean(axis=1), strict=True):
        alphas = np.array([point["alpha"] for point in points])
        assert_allclose(alphas[1:] / alphas[:-1], 0.01 ** (1 / 99))
        assert np.isnan(loss[len(alphas) :]).all()
        for length in (100, 150, 199, 249):
            if length <= len(alphas):
                gained = loss[length - 1] < 0.99 * loss[length - 51]
                assert (loss[:length].argmin() == length - 1 and gained) == (len(alphas) > length)


@pytest.mark.parametrize("p", [20, 400])
def test_one_ridge_alpha_equals_its_place_in_a_grid_for_row_sets_of_any_size(p):
    rng = np.random.default_rng(0)
    X, y, alphas = rng.standard_normal((170, p)), rng.standard_normal(170), [0.5, 0.0]
    weight = 1.0 * (np.arange(170) < np.array([[130], [170], [131]]))
    together = jl.fit_grid(jl.Ridge(), X, y, {"alpha": alphas}, weight)
    for point, alpha in enumerate(alphas):
        alone = jl.fit_grid(jl.Ridge(), X, y, {"alpha": [alpha]}, weight)
        np.testing.assert_allclose(alone.to_frame()["size"], together.to_frame()["size"][point::2], rtol=1e-9)
        for own, coef, other in zip(weight > 0, alone.coef[:, 0], together.coef[:, point], strict=True):
            Z = (X[own] - X[own].mean(axis=0)) / X[own].std(axis=0)
            stacked, target = np.r_[Z, np.sqrt(alpha * len(Z)) * np.eye(p)], np.r_[y[own] - y[own].mean(), np.zeros(p)]
            expected = np.linalg.lstsq(stacked, target, rcond=1e-10)[0] / X[own].std(axis=0)
            np.testing.assert_allclose([coef, other], [expected] * 2, atol=1e-9)
