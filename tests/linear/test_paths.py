"""Every solver and route, against an independent duality gap and the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jaxlasso as jl
from jaxlasso.engine.paths import driver, fitting
from tests.linear.reference import duality_gap, simulate, standardise, violation

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")
TALL, SMALL_WIDE, WIDE = (48, 24), (32, 120), (32, 2304)


@pytest.fixture
def launched(monkeypatch):
    """For every launch, whether it seats all columns or a working set, and its solver."""
    seen = set()
    fit = driver.fit

    def record(job, attempt, *others):
        seen.add(("blocks" if job.shared.blocks else "whole" if attempt.is_whole else "working set", attempt.solver))
        return fit(job, attempt, *others)

    monkeypatch.setattr(driver, "fit", record)
    return seen


def assert_certified(model, X, y, grid=None, weight=None):
    fits = jl.fit_grid(model, X, y, grid, weight)
    assert fits.converged.all()
    for row_set, own in enumerate([None] if weight is None else np.atleast_2d(weight)):
        for coef, params in zip(fits.coef[row_set], fits.params, strict=True):
            assert duality_gap(X, y, coef, params["alpha"], params.get("l1_ratio", model.l1_ratio), own) <= 1e-6
    return fits


@pytest.mark.parametrize(
    ("shape", "options", "route"),
    [
        (TALL, {"l1_ratio": 1}, ("whole", "homotopy")),
        (TALL, {"l1_ratio": 0.5}, ("whole", "splitting")),
        (TALL, {"l1_ratio": 0.5, "solver": "cd"}, ("whole", "cd")),
        (SMALL_WIDE, {"l1_ratio": 1}, ("whole", "homotopy")),
        (SMALL_WIDE, {"l1_ratio": 0.05}, ("whole", "dual_newton")),
        ((32, 150), {"l1_ratio": 0.05}, ("working set", "dual_newton")),
        (WIDE, {"l1_ratio": 1}, ("working set", "homotopy")),
        (WIDE, {"l1_ratio": 0.9}, ("working set", "active_set")),
        (WIDE, {"l1_ratio": 0.02}, ("working set", "dual_newton")),
        (WIDE, {"l1_ratio": 1, "solver": "cd"}, ("working set", "cd")),
        ((136, 1024), {"l1_ratio": 0.7}, ("working set", "splitting")),
    ],
)
def test_every_route_is_certified_under_weights(shape, options, route, launched):
    X, y = simulate(*shape)
    weight = np.random.default_rng(1).choice([0.5, 1, 3], (2, len(y)))
    weight[0, :3] = 0
    fits = assert_certified(jl.ElasticNet(**options), X, y, weight=weight)
    assert route in launched
    assert (fits.coef[:, 10] == 0).any()


def test_folds_that_share_gram_blocks_equal_plain_fits(launched):
    X, y = simulate(1200, 160)
    X[:, 5] = 1e8 + X[:, 5]
    X[300:, 6] = 7.0  # constant in the first fold's training rows
    weight = np.random.default_rng(0).choice([1.0, 2.0], len(y)) * (np.arange(len(y)) // 300 != np.arange(4)[:, None])
    fits = assert_certified(jl.Lasso(), X, y, {"alpha": [0.5, 0.05, 0.001]}, weight)
    assert ("blocks", "homotopy") in launched
    assert not fits.coef[0, :, 6].any()
    assert_allclose(weight[0] @ (y - fits.predict(X)[0, 2]), 0, atol=1e-3)


@pytest.mark.parametrize("shape", [TALL, SMALL_WIDE, WIDE])
@pytest.mark.parametrize("seed", range(4))
def test_ties_and_collinearity_are_ordinary_input(shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2 + seed, shape).astype(float)
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = X[:, 0], 3 - 2 * X[:, 0], X[:, 5] + X[:, 6], 1
    y = 2 * X[:, 0] + X[:, 3] + rng.integers(0, 2, shape[0])
    assert_certified(jl.ElasticNet(), X, y, {"l1_ratio": [1, 0.5]}, np.ones((2, len(y))))


@pytest.mark.parametrize("shape", [TALL, SMALL_WIDE, WIDE])
@pytest.mark.parametrize("seed", range(8))
def test_factors_bounds_and_frames_meet_the_optimality_conditions(shape, seed):
    X, y = simulate(*shape, seed)
    rng, p = np.random.default_rng(seed), shape[1]
    factor = rng.choice([0.5, 1, 2, np.inf], p)
    factor[:2] = 0
    model = jl.ElasticNet(
        rng.choice([0.3, 0.03]),
        l1_ratio=[1, 0.5][seed % 2],
        penalty_factor=factor,
        lower=rng.choice([-np.inf, -0.1, 0], p),
        upper=rng.choice([np.inf, 0.2], p),
        standardize=seed & 2 == 0,
        fit_intercept=seed & 4 == 0,
    )
    weight = rng.choice([0.5, 1, 2], len(y))
    assert violation(model.fit(X, y, weight), X, y, weight) < 1e-8


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("x_scale", "x_offset", "y_scale"), [(1e-100, 0, 1e100), (1e100, 0, 1e-100), (1, 2.0**40, 1)])
def test_extreme_scales_give_the_same_model(shape, x_scale, x_offset, y_scale):
    X, y = simulate(*shape)
    X = np.round(X * 64) / 64  # so that the offset is added exactly
    plain = jl.Lasso(0.1).fit(X, y)
    scaled = jl.Lasso(0.1 * y_scale).fit(X * x_scale + x_offset, y * y_scale)
    assert_allclose(scaled.coef_ * x_scale / y_scale, plain.coef_, atol=1e-9)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_relax_blends_with_least_squares_on_the_support(shape):
    X, y = simulate(*shape)
    fits = jl.fit_grid(jl.Lasso(), X, y, {"relax": [0, 0.25, 1], "alpha": [0.3, 1e3, 0.6]})
    assert fits.converged.all()
    for lasso, blend, relaxed in fits.coef[0].reshape(3, 3, -1).swapaxes(0, 1):
        support = lasso != 0
        expected = np.zeros(shape[1])
        expected[support] = np.linalg.lstsq((X - X.mean(axis=0))[:, support], y - y.mean())[0]
        assert_allclose(relaxed, expected, atol=1e-8)
        assert_allclose(blend, 0.75 * lasso + 0.25 * expected, atol=1e-8)


def test_the_homotopy_gives_the_relaxed_fits_and_any_that_fail_their_certificate_are_solved_again(monkeypatch):
    X, y = simulate(*SMALL_WIDE)
    solvers, launch = set(), fitting._launch

    def fits(spoils_a_lane):
        def noted(job, attempt, solver, task):
            solvers.add(solver)
            first, *relaxed = launch(job, attempt, solver, task)
            off = spoils_a_lane * (np.arange(len(first.gap)) == 0)[:, None]
            return [first, *(own._replace(coef=own.coef + off[:, None], gap=own.gap + off) for own in relaxed)]

        monkeypatch.setattr(fitting, "_launch", noted)
        return jl.fit_grid(jl.Lasso(relax=1), X, y, {"alpha": np.geomspace(1, 0.1, 20)}, 1 - np.eye(len(y))[:2])

    direct = fits(False)
    assert solvers == {"homotopy"} and direct.converged.all()
    mended = fits(True)
    assert solvers == {"homotopy", "active_set"} and mended.converged.all()
    assert_allclose(mended.coef, direct.coef, atol=1e-8)


def test_alpha_zero_is_least_squares():
    X, y = simulate(*TALL)
    assert_allclose(jl.Lasso(0).fit(X, y).coef_, np.linalg.lstsq(X - X.mean(axis=0), y)[0], atol=1e-9)
    X, y = simulate(*WIDE)
    assert_allclose(jl.Lasso(0).fit(X, y).predict(X), y, atol=1e-7)


@pytest.mark.parametrize("shape", [TALL, SMALL_WIDE])
@pytest.mark.parametrize("unpenalised", [0, 2])
def test_ridge_solves_the_normal_equations(shape, unpenalised):
    X, y = simulate(*shape)
    factor = np.random.default_rng(0).uniform(0.5, 2, shape[1])
    factor[:unpenalised] = 0
    Z, _, sd = standardise(X)
    fits = jl.fit_grid(jl.Ridge(penalty_factor=factor), X, y, {"alpha": [0.01, 3]})
    for point, alpha in enumerate([0.01, 3]):
        smoother = np.linalg.solve(Z.T @ Z + len(y) * alpha * np.diag(factor), Z.T)
        assert_allclose(fits.coef[0, point], smoother @ (y - y.mean()) / sd, atol=1e-8)
        assert fits.to_frame()["size"][point] == pytest.approx(np.trace(Z @ smoother), rel=1e-4)


@pytest.mark.parametrize("shape", [TALL, SMALL_WIDE])
def test_a_path_with_no_l1_solves_the_normal_equations(shape, launched):
    X, y = simulate(*shape)
    factor, alphas = np.random.default_rng(0).uniform(0.5, 2, shape[1]), np.geomspace(1e3, 1e-3, 20)
    Z, _, sd = standardise(X)
    fits = jl.fit_grid(jl.ElasticNet(l1_ratio=0, penalty_factor=factor), X, y, {"alpha": alphas})
    for coef, alpha in zip(fits.coef[0], alphas, strict=True):
        expected = np.linalg.solve(Z.T @ Z + len(y) * alpha * np.diag(factor), Z.T @ (y - y.mean()))
        assert_allclose(coef, expected / sd, atol=1e-9)
    assert launched == {("whole", "spectral")}


@pytest.mark.parametrize("shape", [(150, 80), (45, 600)])
def test_the_lasso_is_certified_on_smooth_spectra_with_next_to_no_noise(shape):
    rng, (n, p) = np.random.default_rng(0), shape
    heights = rng.standard_normal((n, 30))
    bands = np.exp(-(((np.linspace(0, 1, p) - rng.random((30, 1))) / 0.2) ** 2))
    X, y = heights @ bands + 1e-5 * rng.standard_normal(shape), heights[:, :5].sum(axis=1)
    assert_certified(jl.Lasso(), X, y, {"alpha": np.geomspace(1, 3e-6, 60)})


def test_the_automatic_grid_starts_where_the_first_column_enters():
    for shape, floor in ((TALL, 1e-4), (SMALL_WIDE, 1e-2)):
        X, y = simulate(*shape)
        fits = jl.fit_grid(jl.ElasticNet(), X, y, {"l1_ratio": [1, 0.5]}, np.ones((2, len(y))))
        top = np.abs(standardise(X)[0].T @ y).max() / len(y)
        expected = np.outer([top, 2 * top], np.geomspace(1, floor, 100)).ravel()
        assert_allclose([point["alpha"] for point in fits.params], expected)
        assert list((fits.coef[0, [0, 1, 100, 101]] != 0).any(axis=1)) == [False, True, False, True]


def test_sparse_input_equals_dense():
    X, y = simulate(*TALL)
    X[X < 0] = 0
    assert_allclose(jl.Lasso(0.1).fit(scipy.sparse.csr_array(X), y).coef_, jl.Lasso(0.1).fit(X, y).coef_)


@pytest.mark.parametrize("name", ["cookie.csv", "colon.csv", "residential"])
def test_hard_real_tables_are_certified_at_every_point(name, data_xy, data_file):
    if name == "residential":
        table = pd.read_excel(data_file("Residential-Building-Data-Set.xlsx"), header=1, engine="calamine").to_numpy(
            float
        )
        X, y = table[:, 4:107], table[:, 107]
    else:
        X, y = data_xy(name)
    top = np.abs(standardise(X)[0].T @ y).max() / len(y)
    grid = {"l1_ratio": [1, 0.5], "alpha": top * np.geomspace(1, 1e-6, 150)}
    assert_certified(jl.ElasticNet(), X, y, grid)


@pytest.mark.parametrize("shape", [TALL, (104, 1024)])
def test_float32_iterations_are_certified_in_float64(shape, launched):
    X, y = simulate(*shape)
    with jl.settings(precision="float32"):
        fits = assert_certified(jl.Lasso(), X, y, weight=np.ones((2, len(y))))
    assert "splitting" in {solver for _, solver in launched}
    assert fits.coef.dtype == np.float64


def test_losses_from_shared_blocks_equal_those_from_the_rows(launched):
    X, y = simulate(9000, 56)
    grid, weight, offset = {"alpha": [0.5, 0.05, 0.001]}, 1 + np.arange(len(y)) % 3, np.linspace(0, 2, len(y))
    is_test = np.arange(len(y)) % 4 == np.arange(4)[:, None]
    folds = [(np.flatnonzero(~own), np.flatnonzero(own)) for own in is_test]
    loss = jl.tune(jl.Lasso(), X, y, grid, folds, sample_weight=weight, offset=offset).loss
    assert launched == {("blocks", "homotopy")}
    for own, losses in zip(is_test, loss, strict=True):
        predicted = jl.fit_grid(jl.Lasso(), X, y, grid, weight * ~own, offset=offset).predict(X, offset)[0]
        assert_allclose(losses, np.average((y - predicted) ** 2, axis=1, weights=weight * own), rtol=1e-10)
