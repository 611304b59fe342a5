"""A simulation against plain loops, and its measures against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import jaxlasso as jl

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
N, P = 40, 70
DESIGN = jl.Design(n=N, rho=0.35, coef=[1, 1, 1], snr=3)
ALPHAS = np.geomspace(1.5, 0.1, 8)
SIGMA = 0.35 ** np.abs(np.subtract.outer(np.arange(P), np.arange(P)))
PLAIN = {"lasso": linear_model.Lasso(0.3), "ridge": linear_model.Ridge(20)}


def stream(replicate, *more, p=P, seed=0):
    return np.random.Generator(np.random.SFC64([seed, p, replicate, *more]))


def number(rng):
    return rng.bit_generator.seed_seq.entropy[2]


def relaxed_path(X, y, shares):
    """(intercept, slopes) at each share and alpha, by scikit-learn."""
    Z = StandardScaler().fit_transform(X)
    for share in shares:
        for alpha in ALPHAS:
            coef = linear_model.Lasso(alpha, tol=1e-12, max_iter=10**5).fit(Z, y).coef_
            free = np.zeros(P)
            free[coef != 0] = np.linalg.lstsq(Z[:, coef != 0], y - y.mean())[0]
            slopes = ((1 - share) * coef + share * free) / X.std(axis=0)
            yield y.mean() - X.mean(axis=0) @ slopes, slopes


@pytest.mark.parametrize("cv", ["validation", "oracle"])
def test_tuning_beyond_the_rows_chooses_as_a_loop_does_and_the_measures_are_their_definitions(cv):
    method = jl.Tuned(jl.Lasso(tol=1e-10), {"relax": [0, 0.5, 1], "alpha": ALPHAS}, cv)
    study = jl.simulate(DESIGN, {"relaxed": method}, 3, factors={"p": P, "snr": [0.3, 1, 6]})
    frame, slopes = study.to_frame(), study.coefficients().groupby(["snr", "replicate"])
    assert len(frame) == study.computed == 9 and set(frame["train_rows"]) == {N}
    for row in frame.itertuples():
        design = jl.Design(n=N, rho=0.35, coef=[1, 1, 1], snr=row.snr)
        (X, y, beta, _), (Xv, yv, *_) = design(stream(row.replicate), P), design(stream(row.replicate, 1), P)
        fits = list(relaxed_path(X, y, [0, 0.5, 1]))
        emse = np.array([(b - beta) @ SIGMA @ (b - beta) for _, b in fits])
        best = np.argmin(emse if cv == "oracle" else [np.mean((yv - a - Xv @ b) ** 2) for a, b in fits])
        b, signal = fits[best][1], beta @ SIGMA @ beta
        noise, true, selected = signal / row.snr, np.count_nonzero(b[:3]), np.count_nonzero(b)
        expected = [emse[best], 1 + emse[best] / noise, 1 - (emse[best] + noise) / (signal + noise), selected, true]
        assert_allclose(
            [row.emse, row.relative_test_error, row.pve, row.selected, row.true_selections], expected, 1e-6, 1e-9
        )
        assert row.fdr == pytest.approx(1 - metrics.precision_score(beta != 0, b != 0, zero_division=1))
        assert row.f1 == pytest.approx(metrics.f1_score(beta != 0, b != 0))
        if selected:
            own = slopes.get_group((row.snr, row.replicate))
            assert own["column"].tolist() == np.flatnonzero(b).tolist()
            assert_allclose(own["coef"], b[b != 0], 1e-5)


def test_any_estimator_is_fitted_on_all_rows_and_scored_on_fresh_ones():
    methods = {
        "ours": jl.LassoCV(alphas=ALPHAS, cv=3),
        "fixed": jl.Ridge(0.5),
        "theirs": linear_model.Lasso(0.3, copy_X=False),
        "pipeline": make_pipeline(StandardScaler(), linear_model.Lasso(0.3)),
        "tree": DecisionTreeRegressor(max_depth=2, random_state=0),
    }
    measures = {name: name for name in ("emse", "selected", "test_mse", "test_r2")}
    measures["first"] = lambda fit, truth: fit.predict(truth.X[:1])[0] - truth.y[0]
    frame = jl.simulate(DESIGN, methods, 2, factors={"p": P}, measures=measures, seed=3).to_frame()
    for row in frame.itertuples():
        X, y, beta, _ = DESIGN(stream(row.replicate, seed=3), P)
        model, rng = methods[row.method].fit(X.copy(), y), stream(row.replicate, 2, seed=3)
        Xt, yt = map(np.concatenate, zip(*(DESIGN(rng, P)[:2] for _ in range(25)), strict=True))
        fitted = model.predict(Xt)
        expected = [np.mean((fitted - yt) ** 2), metrics.r2_score(yt, fitted), model.predict(X[:1])[0] - y[0]]
        assert_allclose([row.test_mse, row.test_r2, row.first], expected)
        if row.method == "tree":
            assert np.isnan(row.selected) and row.emse == pytest.approx(np.var(fitted - Xt @ beta))
        else:
            b = model[1].coef_ / model[0].scale_ if row.method == "pipeline" else model.coef_
            assert_allclose([row.emse, row.selected], [(b - beta) @ SIGMA @ (b - beta), np.count_nonzero(b)])


def test_another_librarys_model_is_tuned_on_the_validation_rows_or_by_the_oracle():
    tree, depths = DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 5]}
    methods = {cv: jl.Tuned(tree, depths, cv) for cv in ("validation", "oracle")}

    def is_best(rows):
        def measure(fit, truth):
            X, y = getattr(truth, rows)
            each = [tree.set_params(max_depth=depth).fit(truth.X, truth.y).score(X, y) for depth in (1, 2, 5)]
            return metrics.r2_score(y, fit.predict(X)) == max(each) == each[(1, 2, 5).index(fit.max_depth_)]

        return measure

    with jl.settings(threads=1):
        study = jl.simulate(
            DESIGN, methods, 6, factors={"p": 5}, measures={n: is_best(n) for n in ("validation", "test")}
        )
    summary = study.summary().set_index("method")
    assert summary.at["validation", "validation"] == summary.at["oracle", "test"] == 1


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_the_other_families_follow_their_links_and_are_scored(family):
    coef = [[1, 0, 0], [-1, 0.5, 0], [0, -0.5, 0]] if family == "multinomial" else [0.8, -0.5]
    design = jl.Design(n=4000, coef=coef, family=family, intercept=0.3)
    theirs = linear_model.PoissonRegressor(alpha=0) if family == "poisson" else linear_model.LogisticRegression(C=1e6)
    ours = (jl.PoissonNet if family == "poisson" else jl.LogisticNet)(alpha=1e-7)

    def deviance(fit, truth):
        X, y = truth.test
        if family == "poisson":
            return metrics.mean_poisson_deviance(y, fit.predict(X))
        return 2 * metrics.log_loss(y, fit.predict_proba(X))

    def miss(fit, truth):
        return np.abs(fit.coef_ - truth.coef).max()

    measures = ["test_deviance", "true_selections", deviance, miss]
    frame = jl.simulate(design, {"ours": ours, "theirs": theirs}, 1, factors={"p": 4}, measures=measures).to_frame()
    assert_allclose(frame["test_deviance"], frame["deviance"])
    assert frame["miss"].max() < 0.15 and set(frame["true_selections"]) == {2}


@pytest.mark.parametrize("step", [PolynomialFeatures(), FunctionTransformer(lambda X: np.log(abs(X)))])
def test_a_pipeline_that_is_not_linear_has_no_slopes(step):
    frame = jl.simulate(DESIGN, {"a": make_pipeline(step, linear_model.Ridge())}, 1, factors={"p": 4}).to_frame()
    assert frame["selected"].isna().all() and frame["emse"].item() > 0


def test_the_noise_follows_from_the_ratio():
    design = jl.Design(n=50_000, pattern="block", block=2, rho=0.5, coef=[1, 1, 1], snr=2)
    sample = design(np.random.default_rng(0), 5)
    assert sample.noise**2 == pytest.approx(4 / 2)
    assert np.var(sample.X @ sample.coef) / np.var(sample.y - sample.X @ sample.coef) == pytest.approx(2, rel=0.03)


def test_a_function_takes_the_factors_by_name_and_may_know_no_truth():
    def design(rng, shape, n):
        def rows(rng):
            X = rng.standard_normal((n, 3))
            return X, np.where(shape(X[:, 0]) + 0.1 * rng.standard_normal(n) > 0.3, "high", "low")

        return jl.Sample(*rows(rng), more=rows)

    methods = {"logistic": linear_model.LogisticRegression(), "forest": RandomForestClassifier(5)}
    factors = {"shape": {"line": lambda x: x, "bowl": np.square}, "n": [100]}
    study = jl.simulate(design, methods, 2, factors=factors, measures=["test_auc", "test_accuracy"])
    auc = study.summary().set_index(["shape", "method"])["test_auc"]
    assert auc["bowl", "logistic"] < 0.65 and auc.drop(("bowl", "logistic")).min() > 0.9
    again = jl.simulate(design, methods, 2, factors=factors, measures=["test_auc", "test_accuracy"])
    pd.testing.assert_frame_equal(again.to_frame(), study.to_frame())  # although the forest has no seed


def test_fresh_rows_keep_a_random_truth():
    design = jl.Design(n=200, coef=lambda rng: rng.normal(0, 5, 3), noise=0.1)
    arguments = {"methods": {"ols": linear_model.LinearRegression()}, "replicates": 2, "measures": ["test_mse"]}
    for own in (design, lambda rng, p: design(rng, p)):
        assert jl.simulate(own, **arguments, factors={"p": 4}).to_frame()["test_mse"].max() < 0.02
    with pytest.raises(jl.InputError, match="draws another truth each time"):
        jl.simulate(lambda rng: design(rng, 4)[:3], **arguments)


def mean_test_error(design):
    study = jl.simulate(design, {"ols": linear_model.LinearRegression()}, 2, measures=["test_mse"])
    return study.summary()["test_mse"].item()


def test_more_is_used_although_the_slopes_are_fixed():
    def design(rng):
        site = 5 * rng.normal()

        def rows(rng, n=7, sd=10):
            X = rng.standard_normal((n, 2))
            return X, site + X[:, 0] + sd * rng.standard_normal(n)

        return jl.Sample(*rows(rng, 500, 1), [1, 0], more=rows)

    assert mean_test_error(design) == pytest.approx(100, rel=0.1)
    at_a_site = lambda rng: jl.Design(n=500, coef=[1], noise=1, intercept=5 * rng.normal())(rng, 2)  # noqa: E731
    assert mean_test_error(at_a_site) == pytest.approx(1, rel=0.1)


def test_fresh_rows_follow_a_change_in_place_to_a_designs_sample():
    def design(rng):
        sample = jl.Design(n=500, coef=[1], noise=1)(rng, 2)
        sample.y[:] += 3 * rng.standard_normal(500)
        return sample

    assert mean_test_error(design) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda rng: DESIGN(rng, 4)[:2], "states no slopes"),
        (lambda rng: DESIGN(stream(0), 4)[:3], "the design gives the same rows"),
        (lambda rng: DESIGN(stream(int(rng.random())), 4)[:3], "the design gives the same rows"),
        (lambda rng: jl.Sample(*DESIGN(rng, 4), more=lambda _: DESIGN(stream(9), 4)), "more gives the same rows"),
    ],
)
def test_rows_that_are_not_fresh_or_may_have_another_truth_are_refused(design, message):
    with pytest.raises(jl.InputError, match=f"The measure 'test_mse': .*{message}"):
        mean_test_error(design)
    with pytest.raises(jl.InputError, match=f"The method 'tuned': .*{message}"):
        jl.simulate(design, {"tuned": jl.Tuned(jl.Lasso(), cv="validation")}, 2, measures=["selected"])
    with pytest.warns(jl.JaxlassoWarning, match=message):
        study = jl.simulate(design, PLAIN, 2, measures={"own": lambda fit, truth: fit.score(*truth.test)})
    assert study.failed == 4 and jl.simulate(design, PLAIN, 2, measures=["selected"]).failed == 0


def test_a_fixed_x_with_fresh_noise_is_no_leak():
    X = stream(0).standard_normal((500, 2))
    error = mean_test_error(lambda rng: (X, X[:, 0] + rng.spawn(1)[0].standard_normal(500), [1, 0]))
    assert error == pytest.approx(1, rel=0.1)


def test_the_summary_has_errors_over_replicates_and_paired_differences():
    study = jl.simulate(DESIGN, PLAIN, 6, factors={"n": [30, 60], "p": 10})
    emse, summary = study.to_frame()["emse"].to_numpy().reshape(2, 2, 6), study.summary()
    assert list(summary)[:7] == ["n", "p", "method", "train_rows", "replicates", "emse", "emse_se"]
    assert summary["train_rows"].tolist() == [30, 30, 60, 60]
    assert_allclose(summary[["emse", "emse_se"]].T, [emse.mean(2).ravel(), emse.std(2, ddof=1).ravel() / 6**0.5])
    apart, paired = emse[:, 0] - emse[:, 1], study.summary(against="ridge")
    assert_allclose(paired[["emse", "emse_se"]].T, [apart.mean(1), apart.std(1, ddof=1) / 6**0.5])
    assert paired["method"].tolist() == ["lasso"] * 2 and "±" in str(study)


def test_a_measure_that_is_nan_in_some_replicates_is_averaged_over_the_rest_with_a_note():
    measures = {"some": lambda fit, truth: truth.replicate or np.nan, "never": lambda fit, truth: np.nan}
    with pytest.warns(jl.JaxlassoWarning, match="'some' is NaN in 2 of 6 rows") as caught:
        study = jl.simulate(DESIGN, PLAIN, 3, factors={"p": 5}, measures=measures)
    assert len(caught) == 1 and "fewer replicates" in str(study) and study.summary()["some"].tolist() == [1.5, 1.5]


class Counted(RegressorMixin, BaseEstimator):
    _fits = 0

    def fit(self, X, y):
        Counted._fits += 1
        self.coef_, self.intercept_ = X.T @ y / len(y), 1.0
        return self

    def predict(self, X):
        return X @ self.coef_ + self.intercept_


def test_a_new_measure_refits_only_what_has_no_slopes():
    methods, measures = {"linear": Counted(), "tree": ExtraTreeRegressor()}, ["test_mae", "emse"]
    with jl.settings(threads=1):
        study = jl.simulate(DESIGN, methods, 3, factors={"p": 5}, measures=["selected"])
        before, again = Counted._fits, study.measure(measures)
    assert Counted._fits == before and again.computed == 3
    pd.testing.assert_frame_equal(
        again.to_frame(), jl.simulate(DESIGN, methods, 3, factors={"p": 5}, measures=measures).to_frame()
    )


def test_what_fails_in_one_replicate_is_recorded_there_and_the_rest_go_on():
    def design(rng, p):
        X, y, coef, covariance = DESIGN(rng, p)
        if number(rng) == 2:
            raise KeyError("by request")
        if number(rng) == 3:
            y[0] = np.nan
        return (X[1:], y[1:], coef) if number(rng) == 0 else (X, y, coef, covariance)

    def fragile(fit, truth):
        return 1 / (truth.replicate - 4) if truth.replicate < 6 else fit.coef_

    with pytest.warns(jl.JaxlassoWarning, match="10 of 14 rows have an error"):
        study = jl.simulate(design, PLAIN, 7, factors={"p": 10}, measures=[fragile, "emse"])
    frame = study.to_frame().query("method == 'lasso'").set_index("replicate")
    causes = {0: "(39, 10) here, and (40, 10) in other", 2: "design failed. KeyError", 3: "method failed. ValueError"}
    causes |= {4: "'fragile' failed. ZeroDivisionError", 6: "must return one number"}
    assert [at for at, cause in causes.items() if cause in frame["error"][at]] == list(frame["error"].dropna().index)
    whole = jl.simulate(DESIGN, PLAIN, 7, factors={"p": 10}).to_frame()
    assert frame["emse"].dropna().to_dict() == whole["emse"][[1, 4, 5, 6]].to_dict()
    assert study.summary()["replicates"].tolist() == [2, 2]


def test_fits_that_miss_their_tolerance_are_flagged_and_warned_of_once():
    method = jl.Tuned(jl.Lasso(solver="cd", max_iter=1), {"alpha": [0.01, 0.001]}, "validation")
    with pytest.warns(jl.JaxlassoWarning, match="In 2 of 2 rows, a fit did not converge") as caught:
        study = jl.simulate(DESIGN, {"short": method}, 2, factors={"p": 7})
    assert len(caught) == 1 and not study.to_frame()["converged"].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"design": jl.Design}, "design must be a Design"),
        ({"design": lambda rng: None}, "unexpected keyword argument 'p'"),
        ({"design": lambda rng, p: 1 / 0}, "At p=10: each of the first 20 replicates fails. ZeroDivisionError"),
        ({"design": lambda rng, p: DESIGN(rng, p)[:2], "measures": "fdr"}, "needs the true slopes"),
        ({"design": lambda rng, p: DESIGN(rng, p)[:3], "measures": "pve"}, "noise=sd"),
        ({"factors": None}, "number of columns among the factors"),
        ({"factors": {"p": 10, "sigma": [1]}}, "no factor 'sigma'"),
        ({"factors": {"p": [10, 2]}}, "At p=2: The design has 3 coefficients"),
        ({"factors": {"p": [10, 10]}}, "level 10 is given twice"),
        ({"factors": {"p": []}}, "has no levels"),
        ({"factors": {"p": 10, "noise": [1, 2]}}, "would do nothing"),
        ({"factors": {"p": 10, "family": "poisson"}}, "poisson family has none"),
        ({"factors": {"p": 10, "coef": [[0, 0]]}}, "snr needs a signal"),
        ({"methods": [jl.Lasso()]}, "must map names to estimators"),
        ({"methods": {"a": jl.Lasso}}, "The method 'a': model must be an estimator"),
        ({"methods": {"a": jl.Lasso(-1)}}, "alpha must be"),
        ({"methods": {"a": jl.Tuned(jl.Lasso(), {"alpah": [1]})}}, "Unknown grid key"),
        ({"methods": {"a": jl.Tuned(jl.Lasso(), cv="valid")}}, "not 'valid'"),
        ({"methods": {"a": jl.Tuned(jl.Lasso(), cv="oracle", rule="1se")}}, "no use for rule"),
        ({"measures": ["mse"]}, "test_mse.*not 'mse'"),
        ({"measures": [lambda fit, truth: 1]}, "needs a name"),
        ({"measures": {"error": "emse"}}, "a column 'error' of their own"),
        ({"measures": {"p": "emse"}}, "'p' is given twice"),
        ({"replicates": 0}, "replicates must be"),
        ({"replicates": 10**12}, "memory budget"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_a_mistake_is_refused_before_the_folder_is_made(tmp_path, change, message):
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(**{"design": DESIGN, "methods": PLAIN, "factors": {"p": 10}, "out": tmp_path / "out"} | change)
    assert not (tmp_path / "out").exists()


def test_outside_a_simulation_there_is_no_validation_set():
    with pytest.raises(jl.InputError, match="only as a method of simulate"):
        jl.Tuned(jl.Lasso(), cv="validation").fit(*DESIGN(stream(0), 5)[:2])
