"""The adaptive elastic net, SCAD, MCP and the information criteria, against a plain scikit-learn loop."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path
from sklearn.model_selection import KFold

import jaxlasso as jl
from bench import tuning_loop as loop
from jaxlasso.linear import adaptive
from jaxlasso.linear.quadratic import GramForm, Path, Terms
from jaxlasso.linear.solvers import homotopy

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
N = 96
A, B, C = np.array([[-1.0, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1]])
RULES = {"AIC": "aic", "BIC": "bic", "MBIC": "mbic", "EBIC0.5": jl.EBIC(0.5), "HBIC1.25": jl.HBIC(1.25)}


def table(seed=0, p=300):
    rng = np.random.default_rng(seed)
    X, y, *_ = jl.Design(n=N, noise=4)(rng, p)
    return X * rng.uniform(0.1, 9, p) + rng.normal(0, 9, p), y + 20


@pytest.mark.parametrize("seed", range(2))
def test_cv_losses_choice_and_coefficients_are_those_of_the_loop(seed):
    X, y = table(seed)
    splits = list(KFold(4).split(X))
    tuning = jl.tune(jl.AdaptiveElasticNet(screen=jl.SIS()), X, y, cv=splits)
    loss, kept = loop.cv_loss(X, y, splits, loop.sis), loop.sis(X, y)
    coef, intercept = loop.adaptive(X[:, kept], y)
    best = loss.mean(axis=0).argmin()
    assert_allclose(tuning.loss, loss, rtol=1e-7)
    assert tuning.best_params == {"l2": loop.L2[best // 50], "alpha_ratio": loop.RATIOS[best % 50]}
    assert_allclose(tuning.model.coef_[kept], coef[best], atol=1e-8)
    assert np.count_nonzero(tuning.model.coef_) == np.count_nonzero(coef[best])
    assert tuning.model.intercept_ == pytest.approx(intercept[best])


@pytest.mark.parametrize("name", RULES)
def test_each_criterion_chooses_the_point_of_the_loop_with_p_counted_before_screening(name):
    X, y = table()
    kept, coef, chosen = loop.selectors(X, y, {}, loop.sis)
    tuning = jl.tune(jl.AdaptiveElasticNet(screen=jl.SIS()), X, y, rule=RULES[name])
    assert tuning.best_index == chosen[name]
    assert_allclose(tuning.model.coef_[kept], coef[chosen[name]], atol=1e-8)
    m, k = N, np.count_nonzero(tuning.model.coef_)
    value = m * np.log(np.mean((y - tuning.model.predict(X)) ** 2)) + loop.PENALTIES[name](k, m, X.shape[1])
    assert tuning.loss[0, tuning.best_index] == pytest.approx(value)


def test_a_criterion_is_the_inner_step_of_nested_cv():
    X, y = table()
    result = jl.nested_cv(jl.AdaptiveElasticNet(screen=jl.SIS()), X, y, outer=4, rule=jl.EBIC(0.5))
    expected = [loop.selectors(X[train], y[train], {}, loop.sis)[2]["EBIC0.5"] for train, _ in result.splits]
    assert result.best_index.tolist() == expected


def test_no_fit_wins_by_saturation_when_p_exceeds_n():
    X, y = np.c_[A, B, C, A + B, A - C, B + C], np.array([1.5, 2.5, 6.5, 9.5])
    tuning = jl.tune(jl.Lasso(standardize=False), X, y, rule="bic")
    assert np.isfinite(tuning.loss[0, tuning.best_index])
    assert np.count_nonzero(tuning.model.coef_) <= 2 < tuning.size.max()
    padded = jl.tune(
        jl.Lasso(standardize=False),
        np.r_[X, 40 * X[:1]],
        np.r_[y, 900],
        rule="bic",
        sample_weight=[1] * 4 + [0],
    )
    assert_allclose(padded.loss, tuning.loss)


def test_every_stage_predicts_the_mean_when_the_lasso_selects_nothing():
    X, y = np.c_[A, B], np.array([6.0, 4, 4, 6])
    for ratio in (0.5, 1e-4):
        assert_allclose(jl.AdaptiveElasticNet(ratio, standardize=False).fit(X, y).predict(X), 5)
    both = jl.tune(jl.AdaptiveElasticNet(), np.r_[X, X], np.r_[y, y], cv=KFold(2))
    assert_allclose(both.loss, 1)
    assert_allclose(jl.AdaptiveElasticNet(screen=jl.ANOVA()).fit(X, y).predict(X), 5)


def test_without_a_screen_a_wide_table_gives_the_fits_of_the_loop():
    X, y = table(p=140)
    ratios = np.array([0.01, 1, 0.1])
    fits = jl.fit_grid(jl.AdaptiveElasticNet(gamma=2), X, y, {"l2": [0.1, 0.01], "alpha_ratio": ratios})
    coef, _ = loop.adaptive(X, y, l2s=[0.1, 0.01], ratios=np.sort(ratios)[::-1], gamma=2)
    assert_allclose(fits.coef[0], coef[[2, 0, 1, 5, 3, 4]], atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"fit_intercept": False}], ids=str)
def test_the_fused_kernel_and_the_general_solvers_agree(options, monkeypatch):
    X, y = table(p=20)
    X[:, 7], X[:, 8] = 3.0, X[:, 0]
    model, weight = jl.AdaptiveElasticNet(l2=0.1, **options), np.arange(N) % 3
    grid = {"alpha_ratio": [1e-3, 1, 0.1]}
    fused = jl.fit_grid(model, X, y, grid, weight)
    monkeypatch.setattr(adaptive, "MOST_COLUMNS", 0)
    general = jl.fit_grid(model, X, y, grid, weight)
    assert_allclose(fused.coef, general.coef, atol=1e-8)
    assert_allclose(fused.intercept, general.intercept, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_model_follows_the_scale_of_the_response(scale):
    X, y = table(p=20)
    model = jl.AdaptiveElasticNet(l2=0.01)
    assert_allclose(model.fit(X, scale * y).coef_ / scale, model.fit(X, y).coef_, atol=1e-9)


def test_a_fit_that_runs_out_of_steps_is_flagged():
    with pytest.warns(jl.JaxlassoWarning, match="converge"):
        jl.AdaptiveElasticNet(1e-3, max_iter=1).fit(*table(p=20))


def test_the_homotopy_follows_lars_through_drops_and_duplicates_alone_and_in_a_batch():
    rng, problems, expected = np.random.default_rng(0), [], []
    for _ in range(30):
        Z = rng.standard_normal((20, 12)) + 2 * rng.standard_normal((20, 3)) @ rng.standard_normal((3, 12))
        Z, y = Z / np.linalg.norm(Z, axis=0), rng.standard_normal(20)
        knots, _, coef = lars_path(Z, y, method="lasso")
        l1 = np.abs(y @ Z).max() * np.geomspace(1.5, 1e-5, 25)
        expected.append(np.array([np.interp(-l1, -20 * knots, own) for own in coef]).T @ Z.T)
        Z = np.c_[Z, Z[:, 0], -Z[:, 1], np.zeros(20)]
        problems.append((Z, y, l1))

    def fitted(Z, y, l1):
        terms = Terms(*(jax.numpy.full(15, value) for value in (1.0, 0.0, -np.inf, np.inf)))
        problem, path = GramForm(Z.T @ Z, y @ Z, y @ y), Path(l1, 0 * l1, np.int32(len(l1)))
        coef, steps, *_ = homotopy.from_the_top(problem, terms, path, np.int32(999))
        return coef @ Z.T, steps

    with jax.enable_x64(True):
        batch = [np.array(part) for part in zip(*problems, strict=True)]
        for run in (lambda *parts: jax.lax.map(lambda lane: fitted(*lane), parts), jax.vmap(fitted)):
            predictions, steps = jax.jit(run)(*batch)
            assert_allclose(predictions, expected, atol=1e-7)
            assert np.max(steps) > 15  # some columns left and came back


@pytest.mark.parametrize("kind", ["SCAD", "MCP"])
def test_a_concave_fit_is_two_reweighted_lasso_steps(kind):
    X, y = table(p=20)
    (Z, _, sd), model = loop.standardise(X), getattr(jl, kind)()
    fits = jl.fit_grid(model, X, y, {"alpha": [2.0, 0.8, 0.2]})
    for alpha, found in zip((2.0, 0.8, 0.2), fits.coef[0], strict=True):
        weight, gamma = np.ones(20), model.gamma
        for _ in range(3):
            coef = np.zeros(20)
            for _ in range(200):
                for j in range(20):
                    own = coef[j] + Z[:, j] @ (y - Z @ coef) / N
                    coef[j] = np.sign(own) * max(abs(own) - alpha * weight[j], 0)
            size = np.abs(coef) / alpha
            scad = np.where(size <= 1, 1, np.maximum(gamma - size, 0) / (gamma - 1))
            weight = scad if kind == "SCAD" else np.maximum(1 - size / gamma, 0)
        assert_allclose(found, coef / sd, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: jl.SCAD(gamma=2).fit(X, y), "gamma must be a number above 2"),
        (lambda X, y: jl.MCP(gamma=1).fit(X, y), "gamma must be a number above 1"),
        (lambda X, y: jl.tune(jl.AdaptiveElasticNet(), X, y, {"l2": [-1]}), "l2 must be"),
        (lambda X, y: jl.AdaptiveElasticNet().fit(X, y, np.full(N, 0.1)), "average under 1"),
        (
            lambda X, y: jl.tune(jl.Lasso(), X, y, rule="bic", sample_weight=np.full(N, 0.1)),
            "average under 1",
        ),
        (lambda X, y: jl.tune(jl.SubgradientLasso(), X, y, rule="aic"), "does not apply"),
        (lambda X, y: jl.tune(jl.Lasso(), X, y, rule="gic"), "rule must be"),
        (lambda X, y: jl.EBIC(-1), "gamma of EBIC"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jl.InputError, match=message):
        call(*table(p=20))
