"""Fits of classes and counts against the conditions for a minimum, checked in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import jaxlasso as jl
from bench.certificate import GAPS

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
FAMILIES = {"binomial": jl.LogisticNet, "multinomial": jl.LogisticNet, "poisson": jl.PoissonNet}
ROWS = 48


def simulate(family, seed=0, columns=7):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((ROWS, columns)) + 0.5 * rng.standard_normal((ROWS, 1))
    y = {
        "binomial": 1 * (z[:, 0] - z[:, 1] + rng.logistic(size=ROWS) > 0),
        "multinomial": (z[:, :3] + rng.gumbel(size=(ROWS, 3))).argmax(axis=1),
        "poisson": rng.poisson(np.exp(1 + (z[:, 0] - z[:, 1]) / 2)),
    }[family]
    return z * rng.uniform(0.5, 3, columns) + rng.normal(0, 2, columns), y


def residuals(model, X, y, offset):
    """(rows, linear predictors)."""
    eta = X @ np.atleast_2d(model.coef_).T + model.intercept_ + np.reshape(offset, (-1, 1))
    if model.family_ == "multinomial":
        return np.eye(eta.shape[1])[y] - softmax(eta, axis=1)
    return y[:, None] - (np.exp(eta) if model.family_ == "poisson" else expit(eta))


def assert_optimal(model, X, y, weight=None, offset=0):
    """A proximal gradient step must leave the coefficients where they are."""
    share = np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
    weighted = residuals(model, X, y, offset).T * share
    sd = np.sqrt(share @ (X - share @ X) ** 2) if model.standardize else 1
    penalty = model.alpha * (1 if model.penalty_factor is None else model.penalty_factor)
    b = np.atleast_2d(model.coef_) * sd
    moved = b + weighted @ X / sd - penalty * (1 - model.l1_ratio) * b
    moved = np.sign(moved) * np.maximum(np.abs(moved) - penalty * model.l1_ratio, 0)
    if model.lower is not None:
        moved = np.clip(moved, model.lower * sd, model.upper * sd)
    assert model.converged_
    assert_allclose(moved, b, atol=1e-9)
    assert_allclose(weighted.sum(axis=1) if model.fit_intercept else model.intercept_, 0, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_options_meet_the_conditions_for_a_minimum(family):
    for seed in range(25):
        (X, y), rng = simulate(family, seed), np.random.default_rng(seed)
        X[:, 6] = X[:, 5] if seed % 5 == 0 else X[:, 6]
        options = {
            "l1_ratio": rng.choice([0, 0.3, 1, 1]),
            "standardize": rng.random() < 0.5,
            "fit_intercept": rng.random() < 0.7,
            "penalty_factor": rng.choice([0.5, 1, 2], 7) * (np.arange(7) != 4 + 3 * (seed % 2)),
        }
        if rng.random() < 0.4:
            options |= {"lower": rng.choice([0, -0.1, -np.inf], 7), "upper": rng.choice([0.2, np.inf], 7)}
        weight = rng.uniform(0.2, 3, ROWS)
        offset = None if family == "multinomial" or seed % 3 else rng.normal(1, 1, ROWS)
        model = FAMILIES[family](10 ** rng.uniform(-3.5, -0.5), **options)
        model.fit(X, y, weight, offset=offset)
        assert_optimal(model, X, y, weight, 0 if offset is None else offset)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("multinomial", {"l1_ratio": 1}),  # a working set
        ("multinomial", {"l1_ratio": 0}),  # steps in the space of the rows
        ("poisson", {"l1_ratio": 0.02}),  # one after the other
        ("binomial", {"l1_ratio": 0.9, "solver": "cd"}),
    ],
)
def test_wide_tables(family, options):
    X, y = simulate(family, columns=300)
    fits = jl.fit_grid(FAMILIES[family](**options), X, y, {"alpha": [0.01, 0.2, 0.05]})
    for point in range(3):
        assert_optimal(fits.model(0, point), X, y)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_grid_starts_at_the_least_alpha_that_selects_nothing(family):
    X, y = simulate(family)
    offset = None if family == "multinomial" else np.linspace(-1, 1, ROWS)
    for factor in (np.ones(7), np.r_[0, np.ones(6)]):
        model = FAMILIES[family](penalty_factor=factor)
        top = jl.fit_grid(model, X, y, offset=offset).params[0]["alpha"]
        above, below = jl.fit_grid(model, X, y, {"alpha": [1.0001 * top, 0.9999 * top]}, offset=offset).coef[0]
        assert not (above * factor).any()
        assert (below * factor).any()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_unfinished_fit_is_flagged_and_its_gap_is_a_true_bound(family):
    X, y = simulate(family)
    with pytest.warns(jl.JaxlassoWarning, match="did not converge"):
        early = FAMILIES[family](0.01, max_iter=1).fit(X, y)
    outside = GAPS[family](X, y, np.atleast_2d(early.coef_), np.array([0.01]), 0.5)[0]
    assert not early.converged_
    assert early.dual_gap_ >= 0.9 * outside > 1e-6


def test_criteria_use_the_deviance_and_the_number_of_slopes():
    X, y = simulate("binomial")
    tuning = jl.tune(jl.LogisticNet(l1_ratio=1), X, y, {"alpha": [0.3, 0.1, 0.03, 0.01]}, rule="bic")
    for point, value in zip(tuning.params, tuning.loss[0], strict=True):
        model = jl.LogisticNet(l1_ratio=1, **point).fit(X, y)
        deviance = -2 * np.log(model.predict_proba(X)[np.arange(ROWS), y]).sum()
        assert value == pytest.approx(deviance + np.count_nonzero(model.coef_) * np.log(ROWS))


def test_relaxing_blends_with_maximum_likelihood_on_the_support_where_that_exists():
    X, y = simulate("binomial")
    grid = {"alpha": [0.1], "relax": [0, 0.5, 1]}
    penalised, half, relaxed = jl.fit_grid(jl.LogisticNet(l1_ratio=1), X, y, grid).coef[0]
    support = penalised != 0
    plain = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X[:, support], y)
    assert 0 < support.sum() < 7
    assert_allclose(relaxed[support], plain.coef_[0], rtol=1e-7)
    assert_allclose(half, (penalised + relaxed) / 2)
    separable = jl.fit_grid(jl.LogisticNet(l1_ratio=1), X, X[:, 0] > np.median(X[:, 0]), grid)
    assert separable.diverged[0].tolist() == [False, True, True]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(3, 2), (12, 7)])
def test_classes_that_separate_converge_to_the_foot_of_the_grid(shape, l1_ratio):
    y = np.arange(shape[0]) % 3
    for seed in range(5):
        X = np.random.default_rng(seed).standard_normal(shape)
        fits = jl.fit_grid(jl.LogisticNet(l1_ratio=l1_ratio), X, y)
        assert fits.converged.all()
        assert_optimal(jl.LogisticNet(**{"l1_ratio": l1_ratio, **fits.params[-1]}).fit(X, y), X, y)
