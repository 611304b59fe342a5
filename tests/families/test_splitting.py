"""Splitting under a loss that is not quadratic, against the conditions for a minimum and against Newton steps."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from jaxlasso.engine.paths import driver, plan
from jaxlasso.linear.solvers.splitting.shrinkage import Shrinkage
from tests.families.test_optimality import FAMILIES, ROWS, assert_optimal, simulate

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")


@pytest.fixture
def launched(monkeypatch):
    """Splitting is the first choice at any size. Lists each launch's solver, and whether it seats everything."""
    seen, fit = set(), driver.fit

    def record(job, attempt, *others):
        seen.add((attempt.solver, attempt.is_whole))
        return fit(job, attempt, *others)

    monkeypatch.setattr(driver, "fit", record)
    monkeypatch.setattr(plan, "_suits_splitting", lambda shape, support: shape.is_penalised)
    return seen


@pytest.mark.parametrize(
    ("family", "columns", "l1_ratio", "is_whole"),
    [
        ("multinomial", 7, 1, True),  # the classes share their columns
        ("multinomial", 300, 0.5, False),  # each has its own
        ("multinomial", 300, 0, True),
        ("poisson", 7, 0.5, True),
        ("binomial", 300, 0, True),
    ],
)
def test_random_options_meet_the_conditions_for_a_minimum(family, columns, l1_ratio, is_whole, launched):
    for seed in range(4):
        (X, y), rng = simulate(family, seed, columns), np.random.default_rng(seed)
        factor = rng.choice([0.5, 1, 2], columns) * (np.arange(columns) != 4)
        options = {"standardize": seed != 1, "fit_intercept": seed != 2, "penalty_factor": factor}
        if seed == 3:
            options |= {"lower": rng.choice([0, -0.1, -np.inf], columns), "upper": rng.choice([0.2, np.inf], columns)}
        weight, offset = rng.uniform(0.2, 3, ROWS), None if family == "multinomial" else rng.normal(1, 1, ROWS)
        model = FAMILIES[family](rng.uniform(0.03, 0.1), l1_ratio=l1_ratio, **options).fit(X, y, weight, offset=offset)
        assert_optimal(model, X, y, weight, 0 if offset is None else offset)
    assert {solver for solver, _ in launched} == {"splitting"} and ("splitting", is_whole) in launched


def test_a_tuning_has_the_losses_of_newton_steps(launched, monkeypatch):
    X, y = simulate("multinomial", columns=300)
    split = jl.tune(jl.LogisticNet(), X, y)
    assert {solver for solver, _ in launched} == {"splitting"}
    monkeypatch.setattr(plan, "_suits_splitting", lambda shape, support: False)
    newton = jl.tune(jl.LogisticNet(), X, y)
    assert_allclose(split.loss, newton.loss, rtol=1e-4)
    assert split.best_index == newton.best_index
    assert_allclose(split.model.coef_, newton.model.coef_, atol=1e-7)


def test_ridge_reaches_a_tiny_alpha_on_classes_that_separate(launched):
    X, y = simulate("multinomial", columns=300)
    assert_optimal(jl.LogisticNet(1e-7, l1_ratio=0).fit(X, y), X, y)
    assert launched == {("splitting", True)}


def test_newton_steps_take_over_on_nearly_equal_columns(launched):
    X, y = simulate("multinomial")
    X[:, 3:] = X[:, :1] + 1e-4 * X[:, 3:]
    assert_optimal(jl.LogisticNet(1e-6, l1_ratio=1).fit(X, y), X, y)
    assert launched == {("splitting", True), ("active_set", True)}


@pytest.mark.parametrize("size", [1e-9, 1e-3, 3])
def test_moves_of_any_size_keep_their_digits_in_float32(size):
    rng = np.random.default_rng(0)
    state, move = rng.normal(0, 2, (4, 3, 50)), size * rng.standard_normal((4, 3, 50))
    with jax.enable_x64(True):
        shrinkage = Shrinkage(
            rng.uniform(0, 1, 50), np.array(0.7), rng.choice([0, -1, -np.inf], 50), rng.choice([1, np.inf], 50)
        )
        found = shrinkage.near(state)(move.astype(np.float32))
        assert found.dtype == np.float32
        assert_allclose(found, shrinkage(state + move) - shrinkage(state), atol=1e-5 * size)


@pytest.mark.parametrize("classes", [3, 4])
def test_balancing_finds_the_shift_with_the_least_penalty(classes):
    state = np.random.default_rng(0).normal(1, 1, (1, classes, 30))
    shrinkage, move = Shrinkage(*np.array([1e-2, 1, -np.inf, np.inf])), np.zeros(state.shape, np.float32)
    with jax.enable_x64(True):
        for _ in range(4 * classes):
            move = shrinkage.near(state).balanced(move)
        coef = np.asarray(shrinkage(state + move))
    assert_allclose(
        np.abs(coef).sum(axis=1), np.abs(coef - np.median(coef, axis=1, keepdims=True)).sum(axis=1), atol=1e-5
    )
    assert np.ptp(move, axis=1).max() == 0
