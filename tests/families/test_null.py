"""The intercept-only fit, which is the baseline, and which an empty model of any kind must equal."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import jaxlasso as jl
from jaxlasso.core.data import Columns, Data, Lanes
from jaxlasso.core.losses.base import TRACE, Derivatives, Loss
from jaxlasso.core.null import null_level
from tests.families.losses import LOSSES

RNG = np.random.default_rng(0)
X, WEIGHT, OFFSET = RNG.standard_normal((48, 3)), RNG.integers(0, 4, 48).astype(float), 2 * RNG.standard_normal(48)
TWO, THREE = 1.0 * (np.arange(48) % 4 == 0), np.r_[np.arange(47) % 2, 2.0]


def level(family, y, weight, offset=None, intercept=True):
    classes = np.unique(y) if family.endswith("nomial") else None
    data = Data(X, y[None], Columns(3), LOSSES[family], classes, offset)
    return null_level(data, Lanes(weight[None], np.zeros(1, int)), intercept)[0]


@pytest.mark.parametrize("spread", [0, 1, 30, 1000])
@pytest.mark.parametrize(("family", "mean"), [("gaussian", lambda eta: eta), ("binomial", expit)])
def test_the_level_leaves_a_mean_residual_of_zero(family, mean, spread):
    offset = spread * OFFSET
    fitted = mean(level(family, TWO, WEIGHT, offset) + offset)
    assert WEIGHT @ fitted == pytest.approx(WEIGHT @ TWO, rel=1e-11)


def test_the_level_of_counts_is_the_log_of_the_rate():
    rate = WEIGHT @ THREE / (WEIGHT @ np.exp(OFFSET))
    assert level("poisson", THREE, WEIGHT, OFFSET + 900) == pytest.approx([np.log(rate) - 900])
    assert level("poisson", THREE, 1.0 * (THREE == 0)) == pytest.approx([np.log(TRACE)])
    assert level("poisson", THREE, WEIGHT, intercept=False) == [0]


@pytest.mark.parametrize("model", [jl.LogisticNet(1000), jl.BoostedTreesClassifier(0)], ids=["linear", "trees"])
def test_an_empty_classifier_is_the_null_model(model):
    fitted = model.fit(X, TWO, WEIGHT, offset=OFFSET).decision_function(X, offset=OFFSET)
    np.testing.assert_allclose(fitted, level("binomial", TWO, WEIGHT, OFFSET) + OFFSET, atol=1e-12)
    lacking = 1.0 * (THREE < 2)
    expected = softmax(level("multinomial", THREE, lacking))
    np.testing.assert_allclose(expected, np.array([24 / 47, 23 / 47, TRACE]) / (1 + TRACE))
    np.testing.assert_allclose(model.fit(X, THREE, lacking).predict_proba(X)[0], expected, rtol=1e-10)


COUNTS = RNG.poisson(np.exp(OFFSET / 2))
EMPTY = {"alpha": [1000]}
NO_TREES = {"n_estimators": [0]}


@pytest.mark.parametrize(
    ("model", "grid", "y", "offset"),
    [
        (jl.Lasso(), EMPTY, COUNTS, OFFSET),
        (jl.SCAD(), EMPTY, COUNTS, OFFSET),
        (jl.AdaptiveElasticNet(), {"alpha_ratio": [2]}, COUNTS, OFFSET),
        (jl.PoissonNet(), EMPTY, COUNTS, OFFSET),
        (jl.LogisticNet(), EMPTY, TWO, OFFSET),
        (jl.LogisticNet(), EMPTY, THREE, None),
        (jl.BoostedTrees(), NO_TREES, COUNTS, OFFSET),
        (jl.BoostedTreesClassifier(), NO_TREES, TWO, OFFSET),
        (jl.BoostedTreesClassifier(), NO_TREES, THREE, None),
        (jl.LassoBoost(), EMPTY, COUNTS, OFFSET),
        (jl.LassoBoostClassifier(), EMPTY, TWO, OFFSET),
        (jl.LassoBoostClassifier(), EMPTY, THREE, None),
        (jl.LassoBoostClassifier(start="mean"), EMPTY, THREE, None),
    ],
)
def test_an_empty_model_ties_the_baseline(model, grid, y, offset):
    result = jl.nested_cv(model, X, y, grid, outer=3, inner=2, sample_weight=1 + WEIGHT, offset=offset)
    assert result.pooled == pytest.approx(result.baseline, rel=1e-11)


class Gamma(Loss):
    name = "gamma"

    def value(self, y, eta):
        excess = eta - eta.__array_namespace__().log(y)
        return (eta.__array_namespace__().expm1(-excess) + excess).sum(axis=-2)

    def derivatives(self, y, eta):
        ratio = y * eta.__array_namespace__().exp(-eta)
        return Derivatives(ratio - 1, ratio)

    def mean(self, eta):
        return eta.__array_namespace__().exp(eta)


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
@pytest.mark.parametrize("offset", [None, OFFSET + 300], ids=["plain", "offset"])
def test_a_loss_with_no_formula_finds_its_level_at_any_scale(scale, offset):
    y, weights = scale * (1 + THREE), np.array([WEIGHT, 1.0 * (THREE < 2)])
    found = null_level(Data(X, y[None], Columns(3), Gamma(), None, offset), Lanes(weights, np.zeros(2, int)))
    rate = y if offset is None else y * np.exp(-offset)
    np.testing.assert_allclose(found[:, 0], np.log(weights @ rate / weights.sum(axis=1)), rtol=1e-13)


def test_a_response_outside_the_domain_of_a_loss_is_named():
    with pytest.raises(jl.InputError, match="gamma loss is not defined for a y of -2, in row 1"):
        Gamma().check(np.array([[1.0, -2.0, 3.0]]))
