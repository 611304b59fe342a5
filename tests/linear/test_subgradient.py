from functools import partial

import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import jaxlasso as jl
from tests.linear.reference import simulate, standardise


def plain_descent(X, y, step, lam, decay=0.0, steps=200, momentum=0.0):
    Z, _, sd = standardise(X)
    b, velocity = np.zeros(X.shape[1]), 0
    for t in range(steps):
        velocity = momentum * velocity + 2 * Z.T @ (Z @ b - y + y.mean()) + lam * np.sign(b)
        b = b - step / (1 + decay * t) * velocity
    return b / sd


def bound(X):
    return 1 / np.linalg.norm(np.c_[np.ones(len(X)), standardise(X)[0]], 2) ** 2


@pytest.mark.parametrize("columns", [7, 24, 60])
def test_steps_equal_a_plain_loop_on_tall_and_wide_data(columns):
    X, y = simulate(48, columns)
    grid = {"step": [0.5 * bound(X), 1e-4], "lam": [0.1, 5], "decay": [0, 0.05]}
    fits = jl.fit_grid(jl.SubgradientLasso(max_iter=130, tol=0), X, y, grid)
    assert_allclose(fits.bound, bound(X))
    for coef, point in zip(fits.coef[0], fits.params, strict=True):
        assert_allclose(coef, plain_descent(X, y, **point, steps=130), atol=1e-10)


def test_the_default_step_and_grid_come_from_the_data():
    X, y = simulate(48, 7)
    fits = jl.fit_grid(jl.SubgradientLasso(max_iter=200, tol=0), X, y)
    lams = 2 * np.abs(standardise(X)[0].T @ y).max() * np.geomspace(0.3, 3e-4, 7)
    assert_allclose([point["lam"] for point in fits.params], lams)
    assert not fits.diverged.any()
    assert_allclose(fits.coef[0, -1], plain_descent(X, y, 0.9 * bound(X), lams[-1]), atol=1e-10)


def test_any_optax_optimiser_takes_the_step():
    X, y = simulate(48, 7)
    expected = [plain_descent(X, y, 1e-3, lam, momentum=0.5) for lam in (0.1, 2)]
    for options in (
        {"optimizer": optax.sgd(1e-3, momentum=0.5)},
        {"optimizer": lambda step: optax.sgd(step, momentum=0.5), "step": 1e-3},
    ):
        fits = jl.fit_grid(jl.SubgradientLasso(max_iter=200, tol=0, **options), X, y, {"lam": [0.1, 2]})
        assert_allclose(fits.coef[0], expected, atol=1e-10)
    adam = jl.SubgradientLasso(0.05, 2.0, decay=0.02, optimizer=optax.adam).fit(X, y)
    assert_allclose(adam.coef_, jl.Lasso(2 / (2 * 48)).fit(X, y).coef_, atol=5e-3)


def test_a_step_just_past_the_bound_is_diverged_though_finite():
    X, y = simulate(48, 7)
    tuning = jl.fit_grid(jl.SubgradientLasso(), X, y, {"step": [0.99 * bound(X), 1.001 * bound(X)]})
    assert np.isfinite(tuning.coef).all()
    assert tuning.diverged.tolist() == [[False, True]]
    with pytest.raises(ValueError, match=f"stability bound on the step is {bound(X):.3g}"):
        jl.SubgradientLasso(step=1.0).fit(X, y)


def test_a_step_stable_in_the_folds_but_not_in_the_refit_is_never_chosen():
    X, y = simulate(48, 7)
    risky, model = 1.05 * bound(X), jl.SubgradientLasso()
    tuning = jl.tune(model, X, y, {"step": [risky, 1e-7]}, cv=2)
    assert tuning.loss[:, 0].mean() < tuning.loss[:, 1].mean()
    assert tuning.best_params == {"step": 1e-7}
    assert f"{bound(X):.3g}" in " ".join(tuning.notes)
    with pytest.raises(ValueError, match=r"Every point of the grid diverged.*stability bound"):
        jl.tune(model, X, y, {"step": [risky, 1.0]}, cv=2)


def test_riboflavin_refuses_a_step_that_only_its_folds_can_take(data_xy):
    with pytest.raises(ValueError, match=r"bound on the step is 9\.46e-06"):
        jl.nested_cv(jl.SubgradientLasso(max_iter=5), *data_xy("riboflavin.csv"), {"step": [1e-5]})


def excess(model, X, y):
    """The objective above the lasso's least, over that of the mean."""

    def objective(fit):
        return np.sum((y - fit.predict(X)) ** 2) + model.lam * np.abs(fit.coef_) @ X.std(axis=0)

    best = Lasso(model.lam / (2 * len(y)), tol=1e-12, max_iter=10**5)
    best.fit(X / X.std(axis=0), y).coef_ /= X.std(axis=0)
    return (objective(model) - objective(best)) / (len(y) * y.var())


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4, 1e9])
def test_adam_reaches_the_optimum_at_any_scale_of_y(scale):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 50))
    y = scale * (X[:, :5].sum(axis=1) + rng.standard_normal(100))
    assert excess(jl.SubgradientLasso(lam=scale, optimizer=optax.adam).fit(X, y), X, y) < 1e-4
    smooth = jl.SubgradientLasso(lam=1e-7 * scale, optimizer=optax.adam).fit(X, y)
    assert smooth.converged_
    assert excess(smooth, X, y) < 1e-9


@pytest.mark.parametrize(
    "options",
    [{"step": 1e-3, "optimizer": optax.adam}, {"step": 1e-12}, {"step": 1e-30, "init": "normal"}, {"decay": 1e9}],
    ids=["adam", "small", "lost in rounding", "decayed"],
)
def test_short_steps_are_not_convergence(options):
    X, y = simulate(48, 7)
    model = jl.SubgradientLasso(**options).fit(X, 1e4 * y)
    assert excess(model, X, 1e4 * y) > 0.01
    assert not model.converged_


def test_a_lam_that_dwarfs_y_gives_its_mean():
    X, y = simulate(48, 7)
    model = jl.SubgradientLasso().fit(X, 1e-6 * y)
    assert_allclose(model.predict(X), 1e-6 * y.mean())
    assert model.converged_


def test_a_small_step_goes_on_until_the_optimum_is_near():
    X, y = simulate(48, 7)
    model = jl.SubgradientLasso(1e-3 * bound(X), 1e-3, max_iter=10**6).fit(X, 1e4 * y)
    assert model.converged_
    assert model.n_iter_ < 10**6
    assert excess(model, X, 1e4 * y) < 1e-9


def test_the_default_step_is_the_same_for_plain_descent_as_an_optimiser():
    X, y = simulate(48, 7)
    model = jl.SubgradientLasso(max_iter=20, optimizer=optax.sgd).fit(X, 1e3 * y)
    assert_allclose(model.coef_, plain_descent(X, 1e3 * y, 0.9 * bound(X), 1, steps=20))


def test_random_state_follows_scikit_learn():
    X, y = simulate(48, 7)

    def start(random_state):
        model = jl.SubgradientLasso(1e-30, init="normal", random_state=random_state).fit(X, y)
        return model.coef_ * X.std(axis=0)

    draws, generator = np.random.RandomState(5).randn(2, 8)[:, 1:], np.random.RandomState(5)
    assert_allclose([start(generator), start(generator)], draws)
    np.random.seed(5)
    assert_allclose([start(None), start(None)], draws)
    assert_allclose(start(5), draws[0])


def test_the_recorded_objective_is_that_of_a_plain_loop_after_each_step():
    X, y = simulate(48, 7)
    grid = {"step": [0.5 * bound(X), 1e-4], "lam": [0.1, 5], "max_iter": [50, 63]}
    model = jl.SubgradientLasso(tol=0, record=True)
    fits, centred = jl.fit_grid(model, X, y, grid), X - X.mean(axis=0)
    assert fits.objective.shape == (1, 8, 64)
    for curve, point in zip(fits.objective[0], fits.params, strict=True):
        path = np.array(
            [plain_descent(X, y, point["step"], point["lam"], steps=t) for t in range(point["max_iter"] + 1)]
        )
        expected = ((y - y.mean() - path @ centred.T) ** 2).sum(axis=1) + point["lam"] * np.abs(path) @ X.std(axis=0)
        assert_allclose(curve[~np.isnan(curve)], expected, rtol=1e-10)
    unrecorded = jl.fit_grid(model.set_params(record=False), X, y, grid)
    assert_allclose(fits.coef, unrecorded.coef, atol=1e-12)
    assert unrecorded.objective is None
    assert not hasattr(unrecorded.model(0, 0), "objective_")


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (7, {}),
        (7, {"lam": 1e-4}),  # it stops early
        (7, {"lam": 1e6}),  # it gives the mean
        (7, {"standardize": False, "fit_intercept": False, "init": "normal"}),
        (60, {"optimizer": "adam"}),
        (60, {"screen": jl.SIS(7)}),
    ],
)
def test_the_record_ends_at_the_fit_and_its_optimum_is_scikit_learns(columns, options):
    X, y = simulate(48, columns)
    weight = 1 + np.arange(48) % 2
    model = jl.SubgradientLasso(**{"lam": 5.0} | options, record=True).fit(X, y, weight)
    X, y = X.repeat(weight, axis=0), y.repeat(weight)
    scale = X.std(axis=0) if model.standardize else 1
    assert_allclose(
        model.objective_[-1], np.sum((y - model.predict(X)) ** 2) + model.lam * np.abs(model.coef_ * scale).sum()
    )
    Z = (X / scale)[:, model.coef_ != 0 if model.screen else slice(None)]
    best = Lasso(model.lam / (2 * len(y)), fit_intercept=model.fit_intercept, tol=1e-13, max_iter=10**6).fit(Z, y)
    assert_allclose(
        model.optimum_, np.sum((y - best.predict(Z)) ** 2) + model.lam * np.abs(best.coef_).sum(), rtol=1e-8
    )
    assert len(model.objective_) == 1001
    assert model.objective_.min() >= model.optimum_ * (1 - 1e-9)


def test_the_plot_has_a_panel_for_each_optimiser_and_a_curve_for_each_step(tmp_path):
    X, y = simulate(48, 7)
    grid = {"optimizer": [None, "adam"], "step": [1e-4, 1e-3, 1.0], "lam": [100, 1]}
    result = jl.nested_cv(jl.SubgradientLasso(max_iter=60, record=True), X, y, grid, 2, 2)
    tuning, figure = result.final_tuning, jl.plot(result, "objective", figure=Figure())
    assert [ax.get_title() for ax in figure.axes[:2]] == ["plain descent", "adam"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        *("step 0.0001", "step 0.001", "step 1"),
        *("certified optimum", "diverged"),
    ]
    alone = jl.SubgradientLasso(1e-4, tuning.best_params["lam"], max_iter=60, record=True).fit(X, y)
    curve, optimum = figure.axes[0].lines[:2]
    assert_allclose(curve.get_ydata(), alone.objective_)
    assert_allclose(optimum.get_ydata(), alone.optimum_)
    jl.save(alone, tmp_path / "model.jlm")
    assert_allclose(
        jl.plot(jl.load(tmp_path / "model.jlm"), figure=Figure()).axes[0].lines[0].get_ydata(), alone.objective_
    )
    assert "Objective at each step" in jl.write_folder(tmp_path / "out", result).read_text("utf-8")


def test_an_optimiser_by_name_is_that_optimiser_and_is_saved(tmp_path):
    X, y = simulate(48, 7)
    model = jl.SubgradientLasso(1e-3, max_iter=200, tol=0, optimizer="SGD(momentum=0.5)").fit(X, y)
    assert_allclose(model.coef_, plain_descent(X, y, 1e-3, 1, momentum=0.5), atol=1e-10)
    jl.save(model, tmp_path / "model.jlm")
    assert_allclose(jl.load(tmp_path / "model.jlm").fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("adma", "no optimiser 'adma'"),
        ("chain", "no optimiser 'chain'"),
        ("adam(b7=1)", "b7"),
        ("lbfgs", "from subgradients alone"),
        ("adam(b1=print(1))", "neither a name"),
        ("optax.adam", "neither a name"),
    ],
)
def test_a_bad_name_of_an_optimiser_is_refused(text, message):
    with pytest.raises(jl.InputError, match=message):
        jl.fit_grid(jl.SubgradientLasso(), *simulate(48, 7), {"optimizer": [text]})


def test_optimisers_have_names_in_tables_and_in_parquet(tmp_path):
    X, y = simulate(48, 7)
    optimizers = [optax.adam, partial(optax.sgd, momentum=0.5), optax.sgd(1e-4), optax.sgd(1e-3)]
    names = ["adam", "sgd(momentum=0.5)", "Optax optimiser 1", "Optax optimiser 2"]
    result = jl.nested_cv(jl.SubgradientLasso(max_iter=20), X, y, {"optimizer": optimizers}, 2, 2)
    result.final_tuning.to_frame().to_parquet(tmp_path / "table.parquet")
    assert pd.read_parquet(tmp_path / "table.parquet")["optimizer"].tolist() == names
    assert result.to_frame()["optimizer"].tolist() == [names[i] for i in result.best_index]
    assert [
        text.get_text() for text in jl.plot(result, "validation", figure=Figure()).axes[0].get_xticklabels()
    ] == names
    assert " at 0x" not in str(result) + str(result.to_dict()) + jl.write_folder(tmp_path / "out", result).read_text(
        "utf-8"
    )
