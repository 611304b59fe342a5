"""The scores of classes and counts against scikit-learn's, on the host and inside a kernel."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics

import jaxlasso as jl
from jaxlasso.core.metrics import HIGHER_IS_BETTER, Metric
from tests.families.losses import LOSSES
from tests.families.test_optimality import FAMILIES, ROWS, simulate


def reference(family, y, mean, weight):
    options = {"sample_weight": weight}
    if family == "poisson":
        return {
            "deviance": metrics.mean_poisson_deviance(y, mean, **options),
            "mse": metrics.mean_squared_error(y, mean, **options),
            "rmse": metrics.root_mean_squared_error(y, mean, **options),
            "mae": metrics.mean_absolute_error(y, mean, **options),
        }
    likeliest = 1 * (mean > 0.5) if family == "binomial" else mean.argmax(axis=1)
    return {
        "deviance": 2 * metrics.log_loss(y, mean, **options),
        "accuracy": metrics.accuracy_score(y, likeliest, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, likeliest, **options),
        "auc": metrics.roc_auc_score(y, mean, multi_class="ovr", **options),
        "brier": metrics.brier_score_loss(y, mean, **options),
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_scikit_learn_with_weights_and_ties(family):
    rng, y = np.random.default_rng(0), simulate(family)[1]
    eta = rng.standard_normal((2, ROWS, 3) if family == "multinomial" else (2, ROWS))
    eta[1] = eta[1, np.arange(ROWS) % 5]
    weight = rng.choice([0, 0.5, 1, 3], ROWS)
    means = {"binomial": expit, "poisson": np.exp, "multinomial": lambda e: softmax(e, axis=-1)}[family](eta)
    expected = [reference(family, y, mean, weight) for mean in means]
    for name, score in LOSSES[family].scores.items():
        assert_allclose(score(1.0 * y, eta, weight), [each[name] for each in expected], err_msg=name)
        with jax.enable_x64(True):
            loss = np.asarray(jax.jit(Metric(LOSSES[family], name).__call__)(1.0 * y, eta, weight))
        assert_allclose(1 - loss if name in HIGHER_IS_BETTER else loss, [each[name] for each in expected])


def test_a_score_leaves_out_the_classes_that_the_rows_lack():
    y, eta, weight = np.array([0.0, 0, 2, 2]), np.eye(3)[[0, 1, 2, 2]], np.ones(4)
    assert LOSSES["multinomial"].scores["balanced_accuracy"](y, eta, weight) == 0.75
    assert LOSSES["multinomial"].scores["auc"](y, eta, weight) == pytest.approx((0.75 + 1) / 2)
    assert np.isnan(LOSSES["binomial"].scores["auc"](np.zeros(4), np.arange(4.0), weight))


@pytest.mark.parametrize(("family", "scoring"), [("binomial", "auc"), ("multinomial", None), ("poisson", None)])
def test_the_chosen_score_tunes(family, scoring):
    (X, y), grid = simulate(family), {"alpha": [0.2, 0.05, 0.01]}
    offset = np.linspace(0, 1, ROWS) if family == "poisson" else None
    fold = np.arange(ROWS) % 3
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    tuning = jl.tune(FAMILIES[family](tol=1e-10), X, y, grid, folds, scoring=scoring, offset=offset)
    weight = [fold != k for k in range(3)] + [np.ones(ROWS)]
    means = jl.fit_grid(FAMILIES[family](), X, y, grid, weight, offset=offset).predict(X, offset)
    for (_, test), losses, path in zip(folds, tuning.loss, means, strict=False):
        expected = np.array([reference(family, y[test], mean[test], None)[tuning.scoring] for mean in path])
        assert_allclose(losses, 1 - expected if scoring else expected, rtol=1e-6)


def test_ebic_counts_the_candidate_slopes_of_every_class():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((90, 3))
    tuning = jl.tune(jl.LogisticNet(), X, (2 * X + rng.gumbel(size=(90, 3))).argmax(axis=1), rule=jl.EBIC())
    assert tuning.size.max() > 3 and np.isfinite(tuning.loss).all()
