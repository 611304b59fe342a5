"""SCAD, MCP and the adaptive penalty under every loss, against loops of weighted fits by SciPy and by glmnet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression

import jaxlasso as jl
from tests.families.test_optimality import ROWS, simulate
from tests.linear.test_engine import GammaNet

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")


MODELS = {"binomial": jl.LogisticNet, "multinomial": jl.LogisticNet, "poisson": jl.PoissonNet, "gamma": GammaNet}
SLOPES = {
    "scad": lambda size: np.where(size <= 1, 1, np.maximum(3.7 - size, 0) / 2.7),
    "mcp": lambda size: np.maximum(1 - size / 3, 0),
}


def table(family, columns=7):
    X, y = simulate(family.replace("gamma", "poisson"), 1, columns)
    return X, y + 0.5 if family == "gamma" else y


def loss_and_slope(family, y, eta):
    """The mean loss up to a constant, and its slope in each row's (rows, predictors) linear predictors."""
    y = np.eye(3)[y] if family == "multinomial" else y[:, None]
    value, slope = {
        "binomial": lambda: (np.logaddexp(0, eta) - y * eta, expit(eta) - y),
        "multinomial": lambda: (-y * log_softmax(eta, axis=1), np.exp(log_softmax(eta, axis=1)) - y),
        "poisson": lambda: (np.exp(eta) - y * eta, np.exp(eta) - y),
        "gamma": lambda: (y * np.exp(-eta) + eta, 1 - y * np.exp(-eta)),
    }[family]()
    return value.sum() / len(y), slope / len(y)


def null_variance(family, y):
    share = np.bincount(y.astype(int)) / len(y)
    return {"poisson": y.mean(), "gamma": 1}.get(family, np.mean(share * (1 - share)))


def weighted_fit(family, Z, y, l1, l2):
    """The (predictors, columns) slopes and the mean loss, by L-BFGS-B on their positive and negative parts."""
    shape = (3 if family == "multinomial" else 1, Z.shape[1])

    def parts(x):
        return x[: shape[0]], *x[shape[0] :].reshape(2, *shape)

    def objective(x):
        level, up, down = parts(x)
        value, slope = loss_and_slope(family, y, level + Z @ (up - down).T)
        smooth = slope.T @ Z + l2 * (up - down)
        penalty = (l1 * (up + down) + l2 * (up - down) ** 2 / 2).sum()
        return value + penalty, np.r_[slope.sum(axis=0), (l1 + smooth).ravel(), (l1 - smooth).ravel()]

    bounds = [(None, None)] * shape[0] + [(0, None)] * (2 * np.prod(shape))
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 10**4, "maxcor": 40}
    level, up, down = parts(minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x)
    return up - down, loss_and_slope(family, y, level + Z @ (up - down).T)[0]


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def slopes(coef, X):
    return np.atleast_2d(coef) * X.std(axis=0)


@pytest.mark.parametrize(
    ("family", "penalty", "l1_ratio", "columns"),
    [
        ("binomial", "scad", 1, 7),
        ("binomial", "mcp", 0.7, 7),
        ("binomial", "scad", 1, 300),
        ("multinomial", "mcp", 1, 7),
        ("poisson", "scad", 0.7, 7),
        ("gamma", "mcp", 1, 7),
    ],
)
def test_a_concave_fit_is_two_reweighted_steps(family, penalty, l1_ratio, columns):
    X, y = table(family, columns)
    fits = jl.fit_grid(MODELS[family](l1_ratio=l1_ratio, penalty=penalty), X, y)
    assert fits.converged.all()
    for point in (10, 22, 35):
        l1, l2 = fits.params[point]["alpha"] * np.array([l1_ratio, 1 - l1_ratio])
        weight = 1.0
        for _ in range(3):
            expected = weighted_fit(family, standardised(X), y, l1 * weight, l2 + 0.01 * l1 * (1 - weight))[0]
            weight = SLOPES[penalty](np.abs(expected) * null_variance(family, y) / l1)
        assert_allclose(slopes(fits.coef[0, point], X), expected, atol=2e-4)
    assert weight.min() < 0.9


@pytest.mark.parametrize(("family", "l1_ratio", "gamma"), [*((name, 1, None) for name in MODELS), ("poisson", 0.6, 2)])
def test_the_adaptive_penalty_is_weighted_by_the_fit_with_the_least_bic(family, l1_ratio, gamma):
    X, y = table(family)
    Z, ridge = standardised(X), 1 / l1_ratio - 1
    top = jl.fit_grid(MODELS[family](l1_ratio=1), X, y).params[0]["alpha"]
    pilots = [weighted_fit(family, Z, y, l1, ridge * l1) for l1 in top * np.geomspace(1, 0.01, 30)]
    pilot = min(pilots, key=lambda fit: 2 * ROWS * fit[1] + np.log(ROWS) * (np.abs(fit[0]) > 1e-7).sum())[0]
    weight = (np.linalg.norm(pilot, axis=0) + 1 / ROWS) ** -(gamma or 1)
    fits = jl.fit_grid(MODELS[family](l1_ratio=l1_ratio, penalty="adaptive", gamma=gamma), X, y)
    assert [fits.coef[0, 0].any(), fits.coef[0, 1].any()] == [False, True]
    for point in (20, 50):
        l1 = l1_ratio * fits.params[point]["alpha"]
        expected = weighted_fit(family, Z, y, l1 * weight / weight.min(), ridge * l1)[0]
        assert_allclose(slopes(fits.coef[0, point], X), expected, atol=2e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_weak_ridge_barely_moves_a_loop_over_glmnet(r, family):
    X, y = table(family)
    alpha, weight = {"binomial": 0.02, "poisson": 0.3}[family], np.ones(7)
    code = "as.matrix(coef(glmnet(X, y, family, lambda = alpha * mean(f), penalty.factor = f, thresh = 1e-16)))"
    for _ in range(3):
        expected = slopes(np.ravel(r(code, X=X, y=y, family=family, alpha=alpha, f=weight))[1:], X)
        weight = SLOPES["scad"](np.abs(expected[0]) * null_variance(family, y) / alpha)
    assert weight.min() == 0
    assert_allclose(slopes(MODELS[family](alpha, l1_ratio=1, penalty="scad").fit(X, y).coef_, X), expected, 0.02, 2e-3)


@pytest.mark.parametrize("penalty", SLOPES)
def test_clear_effects_get_the_fit_that_knows_them(penalty):
    random = np.random.default_rng(0)
    X = random.standard_normal((1000, 7))
    y = X[:, 0] - 1.5 * X[:, 1] + random.logistic(size=1000) > 0
    oracle = LogisticRegression(C=np.inf, tol=1e-10).fit(X[:, :2], y).coef_[0]
    coef = jl.LogisticNet(0.035, l1_ratio=1, penalty=penalty).fit(X, y).coef_[0]
    assert_allclose(coef, np.r_[oracle, np.zeros(5)], rtol=0.01)


@pytest.mark.parametrize("penalty", [*SLOPES, "adaptive"])
def test_separable_classes_have_finite_certified_fits(penalty):
    X = table("binomial")[0]
    score = standardised(X)[:, :2] @ [1, -1]
    result = jl.nested_cv(jl.LogisticNet(l1_ratio=1, penalty=penalty), X, score > 0, outer=4)
    assert result.converged.all()
    assert not result.diverged.any()
    assert result.pooled["accuracy"] > 0.9
    assert result.pooled["deviance"] < result.baseline["deviance"] / 2
    assert np.abs(slopes(result.final_model.coef_, X)).max() < 100


def test_the_units_of_counts_and_of_columns_change_nothing():
    X, y = table("poisson")
    usual = jl.PoissonNet(0.2, l1_ratio=1, penalty="scad").fit(X, y)
    assert_allclose(jl.PoissonNet(2e5, l1_ratio=1, penalty="scad").fit(1e-4 * X, 1e6 * y).coef_, 1e4 * usual.coef_)


@pytest.mark.parametrize("penalty", ["mcp", "adaptive"])
def test_factors_and_bounds_still_hold(penalty):
    X, y = table("binomial")
    model = jl.LogisticNet(0.02, l1_ratio=1, penalty=penalty, penalty_factor={5: 0, 0: np.inf}, lower={1: -0.02}).fit(
        X, y
    )
    assert (model.coef_[0, 0], model.coef_[0, 1]) == (0, pytest.approx(-0.02))
    assert_allclose((y - model.predict_proba(X)[:, 1]) @ X[:, 5], 0, atol=1e-8)


def test_under_least_squares_they_are_the_models_of_those_names():
    X, y = table("poisson")
    for penalty, model in (("scad", jl.SCAD(0.3)), ("mcp", jl.MCP(0.3))):
        assert_array_equal(jl.ElasticNet(0.3, l1_ratio=1, penalty=penalty).fit(X, y).coef_, model.fit(X, y).coef_)
    net = jl.fit_grid(jl.ElasticNet(l1_ratio=1, penalty="adaptive"), X, y)
    ratios = [point["alpha"] / net.params[0]["alpha"] for point in net.params]
    assert_allclose(net.coef, jl.fit_grid(jl.AdaptiveElasticNet(), X, y, {"alpha_ratio": ratios}).coef, atol=1e-7)


def test_the_penalty_is_an_axis_and_is_saved(tmp_path):
    X, y = table("binomial")
    grid = [{"penalty": ["lasso", "scad"]}, {"penalty": "adaptive", "gamma": [0.5, 2]}]
    tuned = jl.Tuned(jl.LogisticNet(l1_ratio=1), grid, 3).fit(X, y)
    alone = jl.tune(jl.LogisticNet(l1_ratio=1, penalty="adaptive"), X, y, {"gamma": [0.5, 2]}, 3)
    assert_allclose(tuned.mean_loss_[-len(alone.params) :], alone.mean_loss)
    jl.save(tuned, tmp_path / "model.jlm")
    loaded = jl.load(tmp_path / "model.jlm")
    assert_array_equal(loaded.predict_proba(X), tuned.predict_proba(X))
    assert loaded.model_.penalty == tuned.penalty_


@pytest.mark.parametrize(("name", "family"), [("scad", "binomial"), ("mcp", "poisson"), ("adaptive", "multinomial")])
def test_the_command_takes_them_for_classes_and_counts(run, name, family):
    X, y = table(family)
    np.savetxt("table.csv", np.c_[y, X], delimiter=",", header="y,a,b,c,d,e,f,g", comments="")
    found = run(f"cv table.csv --target y --family {family} --model {name} --outer 3 --json").json
    expected = jl.nested_cv(MODELS[family](l1_ratio=1, penalty=name), X, y, outer=3)
    assert_allclose(found["predictions"], expected.predictions, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "weight", "message"),
    [
        ({"penalty": "l1"}, 1, "penalty must be 'lasso' or 'scad'"),
        ({"penalty": "scad", "gamma": 2}, 1, "gamma must be a number above 2"),
        ({"penalty": "adaptive", "gamma": -1}, 1, "gamma must be"),
        ({"penalty": "mcp", "relax": 1}, 1, "relax does not apply"),
        ({"penalty": "adaptive"}, 0.1, "average under 1"),
    ],
)
def test_bad_settings_name_their_fault(options, weight, message):
    with pytest.raises(jl.InputError, match=message):
        jl.LogisticNet(**options).fit(*table("binomial"), np.full(ROWS, weight))
