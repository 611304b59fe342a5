"""The tuning study against a plain scikit-learn loop, and the simulated designs against their definitions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import jaxlasso as jl
from bench import tuning_loop as loop

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
# Mean and sd at p = 1000 over 200 replicates of an independent scikit-learn loop, on other random numbers.
REFERENCE = {
    "AIC": (18.19, 4.01),
    "BIC": (14.04, 6.49),
    "EBIC0.25": (3.33, 4.74),
    "EBIC0.5": (2.16, 1.45),
    "EBIC0.75": (2.26, 1.63),
    "HBIC1": (2.28, 1.73),
    "HBIC1.25": (2.42, 2.13),
    "CV5": (2.19, 1.40),
    "CV3x2": (2.49, 1.81),
    "CV5-once": (18.97, 3.86),
    "CV3x2-once": (18.48, 4.33),
}


def stream(seed, p, replicate):
    return np.random.Generator(np.random.SFC64([seed, p, replicate]))


def autoregressive(p, rho=0.5):
    return rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


@pytest.mark.parametrize(("name", "shift"), [("ISIS", 0), ("SIS", 0), ("SIS", 1e6)])
def test_every_selector_chooses_as_the_loop_does(name, shift):
    def design(rng, p):
        X, y, coef, _ = jl.Design()(rng, p)
        return X + shift, y, coef, autoregressive(p)

    row = jl.tuning_study(300, 8, seed=5, design=design, screen=getattr(jl, name)()).rows[7]
    X, y, truth, _ = jl.Design()(stream(5, 300, 7), 300)
    schemes = {"CV5": KFold(5, shuffle=True, random_state=5), "CV3x2": jl.Blocked3x2(5)}
    splits = {scheme: list(cv.split(X)) for scheme, cv in schemes.items()}
    kept, coef, chosen = loop.selectors(X, y, splits, getattr(loop, name.lower()))
    for name in REFERENCE:
        slopes = np.zeros(300)
        slopes[kept] = coef[chosen[name]]
        assert row["best_index"][name] == chosen[name]
        assert row["emse"][name] == pytest.approx((slopes - truth) @ autoregressive(300) @ (slopes - truth))
        assert row["true_selections"][name] == np.count_nonzero(slopes[:6])
        assert row["false_selections"][name] == np.count_nonzero(slopes[6:])


def test_the_study_agrees_with_the_reference_within_sampling_error():
    study = jl.tuning_study(1000, 100)
    assert study.selectors == list(REFERENCE) and all(row["converged"] for row in study.rows)
    for entry, (mean, sd) in zip(study.summary, REFERENCE.values(), strict=True):
        assert abs(entry["emse"] - mean) < 3.5 * sd * np.sqrt(1 / 100 + 1 / 200), entry


def test_the_grouping_changes_no_digit():
    whole = jl.tuning_study([300, 200], 5, seed=1)
    with jl.settings(threads=1, memory=2**23):
        assert json.loads(json.dumps(jl.tuning_study([200, 300], 5, seed=1).to_dict())) == whole.to_dict()
    assert whole.to_dict()["emse"]["200"]["CV5"] == whole.emse[200]["CV5"].tolist()
    assert len(set(whole.emse[200]["CV5"]) | set(jl.tuning_study(200, 5, seed=2).emse[200]["CV5"])) == 10
    assert whole.to_frame().shape == (22, 8) and "p = 300" in str(whole)


@pytest.mark.parametrize(("p", "rho"), [(5, 0.5), (8, -0.9), (203, 0.99), (70, 0), (70, 1)])
def test_the_autoregressive_design_is_the_plain_recursion(p, rho):
    X = jl.Design(n=9, rho=rho, coef=[1])(np.random.default_rng(0), p).X
    expected = np.random.default_rng(0).standard_normal((p, 9))
    for j in range(1, p):
        expected[j] = rho * expected[j - 1] + np.sqrt(1 - rho**2) * expected[j]
    assert_allclose(X.T, expected, atol=1e-12)


@pytest.mark.parametrize("pattern", ["ar", "equal", "block", "independent"])
def test_the_emse_is_the_excess_error_on_new_rows(pattern):
    design = jl.Design(50_000, pattern, 0.6, lambda rng: rng.uniform(1, 2, 3), noise=2, block=4)
    sample, slopes = design(np.random.default_rng(0), 10), np.linspace(-1, 1, 10)
    assert_allclose(np.cov(sample.X.T), sample.covariance_of(np.arange(10)), atol=0.03)
    assert np.mean((sample.y - sample.X @ slopes) ** 2) == pytest.approx(4 + sample.emse(slopes), rel=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jl.tuning_study(3), "p must be at least"),
        (lambda: jl.tuning_study([200, 0.5]), "p must be an integer"),
        (lambda: jl.tuning_study(200, 0), "replicates must be"),
        (lambda: jl.tuning_study(200, 10**12), "memory budget"),
        (lambda: jl.tuning_study(10**12, 1), "memory budget"),
        (lambda: jl.tuning_study(200, 1, design=jl.Design(n=4)), "only 4 rows"),
        (lambda: jl.tuning_study(200, 1, design=lambda rng, p: np.zeros((9, p))), "must return"),
        (lambda: jl.tuning_study(200, 1, design=lambda rng, p: jl.Design()(rng, 100)), "shapes"),
        (
            lambda: jl.tuning_study(9, 1, design=lambda rng, p: (np.full((9, 9), np.nan), *np.eye(9)[:2])),
            "NaN",
        ),
        (lambda: jl.Design(pattern="equal", rho=-0.5), "rho must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jl.InputError, match=message):
        call()


def test_folds_of_unequal_size_count_as_they_do_in_tune():
    design, model = jl.Design(n=22, coef=[3, 3], noise=4), jl.AdaptiveElasticNet(screen=jl.SIS())
    for row in jl.tuning_study(60, 20, design=design, screen=jl.SIS()).rows:
        X, y, *_ = design(stream(0, 60, row["replicate"]), 60)
        assert row["best_index"]["CV5"] == jl.tune(model, X, y).best_index
