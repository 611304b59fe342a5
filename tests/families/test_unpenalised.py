"""Unpenalised columns that are collinear, or that separate the rows, against a general-purpose optimiser."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax

import jaxlasso as jl
from jaxlasso.models import separation
from tests.families.losses import LOSSES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*npenalised:jaxlasso.JaxlassoWarning")
ROWS, ALPHA = 96, 0.05
FREE = {"age": 0, "site": 0}
LIKELIHOODS = ["binomial", "multinomial", "poisson"]


def simulate(family, rows=ROWS):
    """Two penalised columns, then `age`, then `site`, whose commonest level is b."""
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.standard_normal((rows, 3)) * [1, 1, 10] + [0, 0, 50], columns=["g", "h", "age"])
    X["site"] = np.resize(list("abbcbabc"), rows)
    signal = (X.g + 0.03 * (X.age - 50) + 0.5 * (X.site == "a")).to_numpy()
    noisy = signal + rng.logistic(size=rows)
    y = {"gaussian": noisy, "binomial": noisy > 0, "multinomial": np.digitize(noisy, [-0.7, 0.9])}
    return X, 1 * (rng.poisson(np.exp(signal / 2)) if family == "poisson" else y[family])


def net(family, **options):
    kind = {"gaussian": jl.ElasticNet, "poisson": jl.PoissonNet}.get(family, jl.LogisticNet)
    return kind(**{"alpha": ALPHA, "l1_ratio": 0.5, "penalty_factor": FREE} | options)


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def slopes(model):
    return pd.DataFrame(np.atleast_2d(model.coef_), columns=model.encoded_names_)


def notes(model):
    return " ".join(getattr(model, "notes_", []))


def coded(X, *left_out):
    return pd.get_dummies(X, prefix_sep="=").drop(columns=list(left_out)).astype(float)


def reference(family, D, y, prior=(), alpha=ALPHA, intercept=True):
    """The fitted means under the elastic net on g and h, and a normal prior with sd 2.5 on the columns of `prior`."""
    sd = D.to_numpy().std(axis=0)
    Z = np.c_[(D - intercept * D.mean()) / sd, np.full(len(D), 1.0 * intercept)]
    count = 3 if family == "multinomial" else 1
    l1 = np.append(alpha / 2 * D.columns.isin(["g", "h"]), 0)[:, None]
    unit = np.where(D.nunique() == 2, 1 / sd, 1)
    l2 = l1 + np.append(D.columns.isin(prior) * (unit / 2.5) ** 2 / len(D) * (2 if count > 1 else 1), 0)[:, None]

    def loss_and_mean(b):
        eta = Z @ b
        if family == "poisson":
            return np.exp(eta[:, 0]) - y * eta[:, 0], np.exp(eta)
        eta = np.c_[0 * eta, eta] if count == 1 else eta
        return logsumexp(eta, axis=1) - eta[np.arange(len(y)), y], softmax(eta, axis=1)

    def objective(parts):
        up, down = parts.reshape(2, -1, count)
        b, target = up - down, np.eye(3)[y] if count > 1 else y[:, None]
        loss, mean = loss_and_mean(b)
        slope = Z.T @ (mean[:, -count:] - target) / len(y) + l2 * b
        return loss.mean() + (l1 * (up + down) + l2 * b**2 / 2).sum(), np.ravel([l1 + slope, l1 - slope])

    start, limits = np.zeros(2 * Z.shape[1] * count), {"ftol": 0, "gtol": 1e-10}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), options=limits)
    return loss_and_mean(np.subtract(*found.x.reshape(2, -1, count)))[1].squeeze()


@pytest.mark.parametrize("family", LIKELIHOODS)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_category_is_reported_against_its_commonest_level(family, intercept):
    X, y = simulate(family)
    model = net(family, fit_intercept=intercept).fit(X, y)
    D = coded(X, "site=b") if intercept else coded(X)
    assert_allclose(output(model, X), reference(family, D, y, intercept=intercept), atol=1e-5)
    assert slopes(model)["site=b"].any() != intercept
    assert np.abs(model.coef_).max() < 5
    assert model.converged_
    assert not notes(model)
    if family == "multinomial":
        assert_allclose(slopes(model)[["age", "site=a", "site=c"]].sum(), 0, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [jl.Lasso(0.1), jl.Ridge(), jl.SCAD(0.1), jl.MCP(0.1), jl.Lasso(0.1, relax=1), jl.Lasso(0.1, screen=jl.ISIS(1))],
    ids=repr,
)
def test_least_squares_equals_its_fit_on_reference_coding(model):
    X, y = simulate("gaussian")
    D = coded(X, "site=b")
    by_hand = slopes(model.set_params(penalty_factor=[1, 1, 0, 0, 0]).fit(D, y))
    expected = by_hand.assign(**{"site=b": 0.0})
    fitted = slopes(model.set_params(penalty_factor=FREE).fit(X, y))
    assert_allclose(fitted, expected[fitted.columns], atol=1e-9)
    residual = y - model.predict(X)
    assert_allclose(residual @ coded(X, "g", "h"), 0, atol=1e-7)


def test_the_reference_is_the_commonest_level_of_each_fits_own_rows():
    X, y = simulate("gaussian")
    weights = [np.ones(ROWS), 1.0 + 2 * (X.site == "c"), (X.site != "b") * (1.0 + (X.site == "a"))]
    coef = jl.fit_grid(net("gaussian"), X, y, {"alpha": [ALPHA]}, sample_weight=np.array(weights)).coef[:, 0, 3:]
    assert (coef == 0).tolist() == [[False, True, False], [False, False, True], [True, True, False]]


@pytest.mark.parametrize("family", ["gaussian", *LIKELIHOODS])
def test_collinear_columns_of_any_kind_change_nothing_and_are_named(family):
    X, y = simulate(family)
    plain = net(family).fit(X, y)
    repeats = X.assign(months=12 * X.age + 6, city=X.site.str.upper())
    model = net(family, penalty_factor=FREE | {"months": 0, "city": 0}).fit(repeats, y)
    assert_allclose(model.coef_[..., :6], plain.coef_, atol=1e-8)
    assert not model.coef_[..., 6:].any()
    assert "'months', 'city=A', 'city=C'" in notes(model)
    for lower in (None, [-np.inf] * 3 + [0] * 3):  # some level is the lowest, so these bounds cost nothing
        dummies = net(family, penalty_factor=[1, 1, 0, 0, 0, 0], lower=lower).fit(coded(X), y)
        assert_allclose(output(dummies, coded(X)), output(plain, X), atol=1e-7)
        assert np.abs(dummies.coef_).max() < 5


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_penalised_levels_stay_moderate_once_relaxed_or_at_alpha_zero(family):
    X, y = simulate(family)
    grid = {"alpha": [0.01, 0.003, 0.001, 0], "relax": [0, 1]}
    fits = jl.fit_grid(net(family, penalty_factor=None, l1_ratio=0.1), X, y, grid)
    assert fits.converged.all()
    assert np.abs(fits.coef).max() < 5
    likeliest = reference(family, coded(X, "site=b"), y, alpha=0)
    assert_allclose(fits.predict(X)[0, -1], likeliest[:, 1] if family == "binomial" else likeliest, atol=1e-5)


@pytest.mark.parametrize("family", LIKELIHOODS)
@pytest.mark.parametrize("level", ["c", "b"], ids=["rare", "commonest"])
def test_only_a_level_that_separates_gets_the_prior(family, level):
    X, y = simulate(family)
    y = np.where(X.site == level, 0, y)
    model = net(family).fit(X, y)
    D = coded(X, "site=b" if level == "c" else "site=a")
    assert_allclose(output(model, X), reference(family, D, y, [f"site={level}"]), atol=1e-5)
    assert not slopes(model)["site=b"].any()
    assert len(model.notes_) == 1
    assert f"level 'site={level}' separates" in notes(model)
    assert model.converged_


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_column_that_separates_gets_the_prior_per_sd(family):
    X, y = simulate(family)
    X["age"] = 10 * y + X.age / 20
    model = net(family).fit(X, y)
    assert_allclose(output(model, X), reference(family, coded(X, "site=b"), y, ["age"]), atol=1e-5)
    assert len(model.notes_) == 1
    assert "column 'age' separates" in notes(model)


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_columns_that_separate_only_together(family):
    X, y = simulate(family)
    X["onset"] = X.age - np.isin(np.arange(ROWS), np.flatnonzero(y == 0)[:3]) * (1 + np.arange(ROWS) / 10)
    model = net(family, penalty_factor=FREE | {"onset": 0}).fit(X, y)
    assert_allclose(output(model, X), reference(family, coded(X, "site=b"), y, ["age", "onset"]), atol=1e-5)
    assert len(model.notes_) == 1
    assert notes(model).endswith(": 'age', 'onset'.")


def test_the_prior_outlasts_relaxing_but_not_an_alpha_of_zero():
    X, y = simulate("binomial")
    y = np.where(X.site == "c", 0, y)
    relaxed = net("binomial", alpha=0.001, relax=1).fit(X, y)
    assert_allclose(output(relaxed, X), reference("binomial", coded(X, "site=b"), y, ["site=c"], alpha=0), atol=1e-5)
    assert jl.fit_grid(net("binomial"), X, y, {"alpha": [0.1, 0]}).diverged.tolist() == [[False, True]]


def test_a_bound_that_stops_the_separation_needs_no_prior():
    X, y = simulate("binomial")
    X["flag"] = 1.0 * np.isin(np.arange(ROWS), np.flatnonzero(y == 0)[:3])
    factor = FREE | {"flag": 0}
    stopped = net("binomial", penalty_factor=factor, lower={"flag": -20}).fit(X, y)
    assert slopes(stopped)["flag"].item() == pytest.approx(-20)
    assert not notes(stopped)
    assert "'flag'" in notes(net("binomial", penalty_factor=factor, upper={"flag": 0}).fit(X, y))


def test_the_prior_needs_weights_that_are_frequencies():
    X, y = simulate("binomial")
    shares = np.full(ROWS, 1 / ROWS)
    assert_allclose(net("binomial").fit(X, y, shares).coef_, net("binomial").fit(X, y).coef_, atol=1e-9)
    with pytest.raises(jl.InputError, match="average under 1"):
        net("binomial").fit(X, np.where(X.site == "c", 0, y), shares)


def test_a_tall_table_is_judged_on_all_of_its_rows():
    X, y = simulate("binomial", rows=1200)
    X["site"] = np.random.default_rng(0).choice(list("abbc"), len(X))
    lone = np.flatnonzero(y[1::2])[0] * 2 + 1  # a sample of every other row misses it
    y = np.where((X.site == "c") & (np.arange(len(X)) != lone), 0, y)
    X.loc[lone, "site"] = "c"
    assert not notes(net("binomial").fit(X, y))
    X.loc[lone, "site"] = "d"
    assert len(net("binomial").fit(X, y).notes_) == 2


def test_each_fold_decides_from_its_own_rows_on_a_wide_table():
    X, y = simulate("binomial")
    X = X.join(pd.DataFrame(np.random.default_rng(0).standard_normal((ROWS, 300))).add_prefix("noise"))
    rare = np.r_[np.flatnonzero(y == 0)[:3], np.flatnonzero(y)[0]]
    X.loc[rare, "site"], X.loc[7, "age"] = "d", np.nan
    model = net("binomial", l1_ratio=1, missing="mean")
    result = jl.nested_cv(model, X, y, {"alpha": [0.2, 0.1]}, outer=3, inner=2)
    assert result.converged.all()
    for fitted, (train, _) in zip(result.fold_models, result.splits, strict=True):
        assert ("'site=d'" in notes(fitted)) == (len(set(y[np.intersect1d(rare, train)])) == 1)
        alone = model.set_params(alpha=fitted.alpha).fit(X, y, np.isin(np.arange(ROWS), train))
        assert_allclose(fitted.coef_, alone.coef_, atol=1e-7)
    assert any(map(notes, result.fold_models))
    assert not notes(result.final_model)


def test_criteria_and_stability_selection_run_with_a_level_that_separates():
    X, y = simulate("binomial")
    y = np.where(X.site == "c", 0, y)
    fits = jl.fit_grid(net("binomial", l1_ratio=1), X, y)
    deviance = -2 * np.log(np.where(y, fits.predict(X)[0], 1 - fits.predict(X)[0])).sum(axis=1)
    least = np.argmin(deviance + np.log(ROWS) * (fits.coef[0] != 0).sum(axis=1))
    assert jl.tune(net("binomial", l1_ratio=1), X, y, rule="bic").best_params == pytest.approx(fits.params[least])
    stable = jl.stability_selection(net("binomial", l1_ratio=1), X, y, pairs=5)
    assert stable.candidates == 2
    assert {"g", "h"} & set(stable.selected) == {"g"}


@pytest.mark.parametrize("intercept", [True, False])
def test_separation_is_found_just_where_a_linear_program_finds_it(intercept):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(100):
        y = 1.0 * (rng.permutation(12) < 4)
        x = np.c_[rng.standard_normal(12) + y, rng.integers(3, size=(12, 2))]
        sample = separation.Sample(
            x, y, LOSSES["binomial"].separation, intercept, np.full(3, -np.inf), np.full(3, np.inf)
        )

        def separates(columns, x=x, y=y):
            margins = np.c_[x[:, columns], np.full(12, intercept)] * (2 * y[:, None] - 1)
            return linprog(-margins.sum(axis=0), -margins, np.zeros(12), bounds=(-1, 1)).fun < -1e-7

        sets = separation.together(sample, np.arange(3))
        assert all(separates(own) and not any(separates(own[own != j]) for j in own) for own in sets)
        assert not separates(np.setdiff1d(np.arange(3), [j for own in sets for j in own]).astype(int))
        assert separation.alone(sample, np.zeros(3, bool)).tolist() == [separates([j]) for j in range(3)]
        verdicts.append(bool(sets))
    assert 5 < sum(verdicts) < 95


def test_separation_is_found_where_only_huge_weights_balance_the_rows(monkeypatch):
    def by_rounding(forms, total):
        return np.full(forms.shape[1], 1e13), 0.0

    x, y = np.array([[0.0, 1], [1, 2], [2, 3], [1, 0], [2, 1], [3, 2]]), np.array([0.0, 0, 0, 1, 1, 1])
    monkeypatch.setattr("scipy.optimize.nnls", by_rounding)
    sample = separation.Sample(x, y, LOSSES["binomial"].separation, True, np.full(2, -np.inf), np.full(2, np.inf))
    assert [own.tolist() for own in separation.together(sample, np.arange(2))] == [[0, 1]]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_nearly_collinear_columns_keep_their_fit_and_are_named(family):
    X, y = simulate(family)
    X["kg"] = np.random.default_rng(0).normal(70, 10, ROWS)
    free = FREE | {"kg": 0}
    assert not notes(net(family, penalty_factor=free).fit(X, y))
    model = net(family, penalty_factor=free | {"lb": 0}).fit(X.assign(lb=(X["kg"] * 2.20462).round(2)), y)
    assert "nearly collinear: 'kg', 'lb'." in notes(model)
    assert slopes(model)["kg"][0] / slopes(model)["lb"][0] == pytest.approx(-2.20462, rel=0.01)
