"""Input on which a likelihood has no minimum, or its numbers are far from 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from tests.families.test_optimality import ROWS, simulate

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
ALPHAS = {"alpha": [0.3, 0.1, 0.03]}


def test_separable_classes():
    # Twelve copies of the four rows, and constant columns, give the shape of the other tests.
    X, y = np.pad(np.tile([-1.0, -1, 1, 1], 12)[:, None], ((0, 0), (0, 6))), np.tile([0, 0, 1, 1], 12)
    model = jl.LogisticNet(l1_ratio=1, standardize=False)
    fits = jl.fit_grid(model, X, y, {"alpha": [0.5, 0.1, 1e-6, 0]})
    assert_allclose(fits.coef[0, :3, 0], [0, 2.19722, 13.81551], atol=5e-6)
    assert fits.converged[0].tolist() == [True, True, True, False]
    assert fits.diverged[0].tolist() == [False, False, False, True]
    with pytest.raises(jl.InputError, match="no finite solution"):
        model.set_params(alpha=0).fit(X, y)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_rows_that_lack_a_class_or_any_count_give_a_finite_model(family):
    X, y = simulate(family)
    weight = np.where(y != 1 if family == "multinomial" else y == 0, 1.0, 0)
    model = (jl.PoissonNet if family == "poisson" else jl.LogisticNet)(0.05)
    fits = jl.fit_grid(model, X, y, ALPHAS, sample_weight=[weight, np.ones(ROWS)])
    lacking = fits.predict(X)[0]
    assert fits.converged.all()
    assert_allclose((lacking[..., 1] if family == "multinomial" else lacking)[:, weight > 0].mean(), 1e-6, 1e-3)
    if family == "multinomial":
        assert not fits.coef[0, :, 1].any()


def test_a_class_of_one_row_in_a_nested_cv():
    X, y = simulate("multinomial")
    labels = np.array(["a", "b", "b"])[y]
    labels[5] = "c"
    result = jl.nested_cv(jl.LogisticNet(), X, labels, ALPHAS, outer=3, inner=2)
    assert np.isfinite(list(result.pooled.values())).all()
    assert result.converged.all()
    assert_allclose(result.predictions.sum(axis=1), 1)
    assert result.final_model.classes_.tolist() == ["a", "b", "c"]
    assert set(result.final_model.predict(X)) == {"a", "b"}
    assert all(abs((labels[test] == "a").sum() - (y == 0).sum() / 3) < 1 for _, test in result.splits)


@pytest.mark.parametrize("scale", [1e-8, 1e6, 1e15])
def test_scaling_the_counts_and_alpha_moves_only_the_intercept(scale):
    X, y = simulate("poisson")
    usual, scaled = jl.PoissonNet(0.1).fit(X, y), jl.PoissonNet(0.1 * scale).fit(X, y * scale)
    assert_allclose(scaled.coef_, usual.coef_, atol=1e-10)
    assert scaled.intercept_ == pytest.approx(usual.intercept_ + np.log(scale))


def test_counts_in_the_millions_with_little_noise():
    X, _ = simulate("poisson")
    y = np.random.default_rng(0).poisson(5e6 * np.exp(0.3 * X[:, 0]))
    fits = jl.fit_grid(jl.PoissonNet(l1_ratio=1), X, y)
    assert fits.converged.all()
    assert_allclose(fits.coef[0, -1], [0.3, 0, 0, 0, 0, 0, 0], atol=1e-3)


def test_a_constant_count_selects_nothing():
    X, _ = simulate("poisson")
    fits = jl.fit_grid(jl.PoissonNet(), X, np.full(ROWS, 7))
    assert fits.converged.all()
    assert not fits.coef.any()
    assert_allclose(fits.predict(X), 7)


def test_an_exposure_is_a_weight_on_the_rate():
    X, y = simulate("poisson")
    exposure = np.random.default_rng(0).uniform(0.1, 10, ROWS)
    counts = jl.PoissonNet(0.1, standardize=False).fit(X, y, offset=np.log(exposure))
    rates = jl.PoissonNet(0.1 / exposure.mean(), standardize=False).fit(X, y / exposure, exposure)
    assert_allclose(counts.predict(X, offset=np.log(exposure)), exposure * rates.predict(X), rtol=1e-9)


def test_a_column_far_from_zero_or_on_a_tiny_scale():
    X, y = simulate("binomial")
    X = X.round(2)
    moved = X * [1e-12, 1e9, 1, 1, 1, 1, 1] + [0, 0, 1e8, 0, 0, 0, 0]
    usual, other = jl.LogisticNet().fit(X, y), jl.LogisticNet().fit(moved, y)
    assert_allclose(other.predict_proba(moved), usual.predict_proba(X), atol=1e-6)


def test_labels_of_any_type():
    X, y = simulate("binomial")
    expected = jl.LogisticNet().fit(X, y).predict(X)
    for names in (np.array(["no", "yes"]), np.array([False, True]), np.array([-1.5, 7])):
        assert jl.LogisticNet().fit(X, names[y]).predict(X).tolist() == names[expected].tolist()
