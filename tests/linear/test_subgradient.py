import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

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
