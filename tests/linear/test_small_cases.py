"""Small inputs of the kinds that break regression libraries, each with an answer worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneOut

import jaxlasso as jl

A, B, Y = np.array([-1.0, -1, 1, 1]), np.array([-1.0, 1, -1, 1]), np.array([1.0, 3, 7, 9])
X = np.c_[A, B]
solvers = pytest.mark.parametrize("solver", ["auto", "cd"])
models = pytest.mark.parametrize("model", [jl.Lasso(), jl.ElasticNet(), jl.Ridge(), jl.SubgradientLasso()], ids=str)


def lasso(alpha=0.5, **options):
    return jl.Lasso(alpha, standardize=False, **options)


def alphas(fits):
    return [point["alpha"] for point in fits.params]


@solvers
def test_a_grid_in_any_order_keeps_each_fit_beside_its_alpha(solver):
    fits = jl.fit_grid(lasso(solver=solver), X, Y, {"alpha": [0.5, 4, 2]})
    assert alphas(fits) == [0.5, 4, 2]
    assert_allclose(fits.coef[0], [[2.5, 0.5], [0, 0], [1, 0]], atol=1e-12)
    assert_allclose(fits.intercept, 5)


@models
def test_a_row_of_weight_zero_is_not_there(model):
    with_row = jl.fit_grid(model, np.r_[X, [[40, -40]]], np.r_[Y, 900], sample_weight=[1, 1, 1, 1, 0])
    without = jl.fit_grid(model, X, Y)
    assert with_row.params == [pytest.approx(point) for point in without.params]
    assert_allclose(with_row.coef, without.coef, atol=1e-9)


@models
def test_a_column_constant_in_the_fold_gets_exactly_zero(model):
    table = np.c_[[0.1, 0.1, 0.1, 0.7], [1, 2, 3, 4]]
    fits = jl.fit_grid(model, table, [2, 4, 6, 8], sample_weight=[1, 1, 1, 0])
    assert not fits.coef[..., 0].any()
    assert fits.coef[0, -1, 1] == pytest.approx(2, rel=0.02)


def test_a_column_that_varies_only_slightly_is_kept():
    assert_allclose(jl.Lasso(0.5).fit(np.c_[1e-12 * A, B], Y).coef_, [2.5e12, 0.5])


@models
def test_a_response_constant_in_one_fold(model):
    tuning = jl.tune(model, np.arange(1.0, 7)[:, None], [2, 2, 2, 2, 2, 9], cv=LeaveOneOut())
    assert_allclose(tuning.loss[5], 49)
    assert np.isfinite(tuning.loss).all()
    assert tuning.converged[5].all()


def test_the_top_of_the_grid_counts_weights():
    fits = jl.fit_grid(lasso(), np.arange(4.0)[:, None], [0, 4, 4, 4], sample_weight=[3, 1, 1, 1])
    assert alphas(fits)[0] == pytest.approx(2)


@solvers
def test_penalty_factors_of_zero(solver):
    table = np.c_[A, [-2, 0, 0, 2]]
    assert_allclose(lasso(7, penalty_factor=[0, 0], solver=solver).fit(table, Y).coef_, [2, 1])
    model = lasso(penalty_factor=[0, 1], solver=solver)
    fits = jl.fit_grid(model, table, Y)
    assert alphas(fits)[0] == pytest.approx(1)
    assert_allclose(fits.coef[0, 0], [3, 0], atol=1e-12)
    assert_allclose(model.fit(table, Y).coef_, [2.5, 0.5])


@solvers
def test_a_fit_that_runs_out_of_iterations_is_flagged(solver):
    table, y = np.c_[[1, 2, 3, 4], [1, 2, 3, 4.1]], [1, 2, 3, 5]
    assert_allclose(lasso(1e-4, solver=solver).fit(table, y).coef_, [-8.7211, 9.7293], atol=1e-4)
    capped = lasso(solver=solver, max_iter=1)
    assert not jl.fit_grid(capped, table, y, {"alpha": [1e-4]}).converged.any()
    with pytest.warns(jl.JaxlassoWarning, match="did not converge"):
        jl.tune(capped, table, y, {"alpha": [1e-4, 1]}, cv=LeaveOneOut())


@solvers
def test_duplicate_columns(solver):
    coef = lasso(solver=solver).fit(np.c_[A, A, B], Y).coef_
    assert (coef >= 0).all()
    assert_allclose([coef[0] + coef[1], coef[2]], [2.5, 0.5])
    net = jl.ElasticNet(1, standardize=False, solver=solver).fit(np.c_[A, A, B], Y)
    assert_allclose(net.coef_, [1, 1, 1 / 3])


def test_relaxing_an_empty_support_predicts_the_mean():
    assert_allclose(lasso(relax=1).fit(X, [6, 4, 4, 6]).predict(X), 5)


@models
def test_a_held_out_row_does_not_reach_the_scaling(model):
    coef = [
        jl.fit_grid(model, np.r_[A, far][:, None], np.r_[Y, 5], sample_weight=[1, 1, 1, 1, 0]).coef
        for far in (100, 1000)
    ]
    assert_array_equal(*coef)
    assert_allclose(coef[0], jl.fit_grid(model, A[:, None], Y).coef)


def ordinary(noise=0.5):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(48, 7))
    return table, table[:, :3].sum(axis=1) + noise * rng.normal(size=48)


@pytest.mark.parametrize("unit", [1e-7, 1e3, 1e7])
def test_the_elastic_nets_default_grid_works_in_any_units_of_y(unit):
    table, y = ordinary()
    assert jl.nested_cv(jl.ElasticNet(), table, unit * y).pooled["r2"] > 0.85


def test_the_top_of_an_elastic_nets_grid_is_the_empty_model():
    for seed in range(20):
        fits = jl.fit_grid(jl.ElasticNet(), ordinary()[0], np.random.default_rng(seed).normal(size=48))
        assert not fits.coef[0, 0].any()


def test_ridges_grid_goes_deeper_when_there_is_little_noise():
    assert jl.nested_cv(jl.Ridge(), *ordinary(noise=0.001)).pooled["rmse"] < 0.0015


def test_unstandardised_ridge_keeps_small_columns_beside_a_huge_one():
    table, y = ordinary()
    expected = jl.Ridge(1e-6).fit(table, y).coef_
    table[:, 6] *= 1e8
    assert_allclose(jl.Ridge(1e-6, standardize=False).fit(table, y).coef_[:6], expected[:6], atol=1e-5)
    assert jl.nested_cv(jl.Ridge(standardize=False), table, y).pooled["r2"] > 0.85


def test_weights_that_sum_to_one_give_the_grid_of_equal_rows():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((48, 7)), rng.standard_normal(48)
    shares, ones = (jl.fit_grid(jl.Lasso(), X, y, sample_weight=np.full(48, weight)) for weight in (1 / 48, 1))
    assert shares.params[-1] == pytest.approx(ones.params[-1])
