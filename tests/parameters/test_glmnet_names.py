"""Each line of the glmnet table in docs/parameters.md, against glmnet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

import jaxlasso as jl
from tests.parameters.tables import COLUMNS, OFFSET, ROWS, WEIGHT, X, Y

ALPHA = 0.04
ALPHAS = np.geomspace(0.3, 0.003, 16)
FOLD = np.repeat([1, 2, 3, 4], [40, 28, 16, 12])
MODELS = {
    "gaussian": jl.ElasticNet,
    "binomial": jl.LogisticNet,
    "multinomial": jl.LogisticNet,
    "poisson": jl.PoissonNet,
}
every_family = pytest.mark.parametrize("family", MODELS)


def theirs(r, family, arguments="", at="", penalty=ALPHA, **values):
    """glmnet's intercept and slopes, with a row for each linear predictor."""
    code = f"""
        fit <- glmnet(x, y, family, lambda = c(2, 1) * penalty, thresh = 1e-20, maxit = 1e7 {arguments})
        b <- coef(fit, s = penalty {at})
        t(sapply(if (is.list(b)) b else list(b), as.numeric))
    """
    return np.array(r(code, x=X, y=Y[family], family=family, penalty=penalty, **values))


def ours(family, sample_weight=None, offset=None, **options):
    model = MODELS[family](**{"alpha": ALPHA, "l1_ratio": 1} | options).fit(X, Y[family], sample_weight, offset=offset)
    return np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]


def assert_same(found, expected):
    assert_allclose(found, expected, atol=1e-6)


@every_family
def test_lambda_is_alpha_for_the_lasso(r, family):
    assert_same(ours(family), theirs(r, family))


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_alpha_is_l1_ratio_for_classes_and_counts(r, family):
    assert_same(ours(family, l1_ratio=0.3), theirs(r, family, ", alpha = 0.3"))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("mixing", [0.3, 0])
def test_the_gaussian_ridge_term_is_divided_by_the_size_of_y(r, intercept, mixing):
    y = Y["gaussian"] - OFFSET
    size = np.sqrt(np.average((y - intercept * np.average(y, weights=WEIGHT)) ** 2, weights=WEIGHT))
    alpha = 0.5 * (mixing + (1 - mixing) / size)
    found = ours("gaussian", WEIGHT, OFFSET, alpha=alpha, l1_ratio=0.5 * mixing / alpha, fit_intercept=intercept)
    arguments = ", alpha = a, intercept = i, weights = w, offset = o"
    assert_same(found, theirs(r, "gaussian", arguments, penalty=0.5, a=mixing, i=intercept, w=WEIGHT, o=OFFSET))


@every_family
def test_weights(r, family):
    assert_same(ours(family, WEIGHT), theirs(r, family, ", weights = w", w=WEIGHT))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_offset_and_newoffset(r, family):
    model = MODELS[family](ALPHA, l1_ratio=1).fit(X, Y[family], offset=OFFSET)
    code = """
        fit <- glmnet(x, y, family, lambda = c(2, 1) * penalty, offset = o, thresh = 1e-20)
        as.numeric(predict(fit, x, penalty, newoffset = -o, type = "response"))
    """
    found = model.predict_proba(X, offset=-OFFSET)[:, 1] if family == "binomial" else model.predict(X, offset=-OFFSET)
    assert_same(found, r(code, x=X, y=Y[family], family=family, penalty=ALPHA, o=OFFSET))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_penalty_factors_are_rescaled_to_a_mean_of_one(r, family):
    factor = np.array([0, 1, 2, 5, 1, 0.5])
    assert_same(
        ours(family, penalty_factor=factor / factor.mean()), theirs(r, family, ", penalty.factor = f", f=factor)
    )


def test_exclude(r):
    assert_same(ours("gaussian", penalty_factor={1: np.inf}), theirs(r, "gaussian", ", exclude = 2"))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_limits(r, family):
    expected = theirs(r, family, ", lower.limits = -0.05, upper.limits = 0.3")
    assert_allclose([expected[:, 1:].min(), expected[:, 1:].max()], [-0.05, 0.3])
    assert_same(ours(family, lower=-0.05, upper=0.3), expected)


@every_family
@pytest.mark.parametrize(("standardize", "intercept"), [(False, True), (True, False), (False, False)])
def test_standardize_and_intercept(r, family, standardize, intercept):
    expected = theirs(r, family, ", standardize = s, intercept = i", s=standardize, i=intercept)
    assert_same(ours(family, standardize=standardize, fit_intercept=intercept), expected)


def test_relax_is_one_minus_gamma(r):
    code = """
        fit <- do.call(glmnet, list(x, y, lambda = c(1, 0.5), thresh = 1e-20, relax = TRUE))
        as.numeric(coef(fit, s = 0.5, gamma = 0.25))
    """
    assert_same(ours("gaussian", alpha=0.5, relax=0.75)[0], r(code, x=X, y=Y["gaussian"]))


@pytest.mark.parametrize("rows", [ROWS, COLUMNS - 1], ids=["tall", "wide"])
def test_the_automatic_grid(r, rows):
    x, y = X[:rows], Y["gaussian"][:rows]
    alphas = [point["alpha"] for point in jl.fit_grid(jl.Lasso(), x, y).params]
    assert_allclose(alphas, r("glmnet(x, y)$lambda", x=x, y=y))


@pytest.mark.parametrize(
    ("family", "measure", "scoring", "times"),
    [
        ("gaussian", "mse", "mse", 1),
        ("gaussian", "deviance", "mse", 1),
        ("gaussian", "mae", "mae", 1),
        ("poisson", "deviance", "deviance", 1),
        ("poisson", "mse", "mse", 1),
        ("poisson", "mae", "mae", 1),
        ("binomial", "deviance", "deviance", 1),
        ("binomial", "class", "accuracy", 1),
        ("binomial", "mse", "brier", 2),
        ("multinomial", "deviance", "deviance", 1),
        ("multinomial", "class", "accuracy", 1),
        ("multinomial", "mse", "brier", 1),
    ],
)
def test_cross_validation_on_uneven_folds_and_weights(r, family, measure, scoring, times):
    code = """
        cv <- cv.glmnet(
            x, y, w, family = family, lambda = alphas, foldid = fold, type.measure = measure, thresh = 1e-20
        )
        cv[c("cvm", "cvsd", "lambda.min", "lambda.1se")]
    """
    cv = r(code, x=X, y=Y[family], w=WEIGHT, family=family, alphas=ALPHAS, fold=FOLD, measure=measure)
    model, folds = MODELS[family](l1_ratio=1, tol=1e-10), PredefinedSplit(FOLD)
    tuning = jl.tune(model, X, Y[family], {"alpha": ALPHAS}, folds, sample_weight=WEIGHT, scoring=scoring)
    assert_allclose(times * tuning.mean_loss, cv["cvm"], rtol=1e-6)
    assert_allclose(times * tuning.standard_error, cv["cvsd"], rtol=1e-5)
    assert [tuning.best_params["alpha"]] == pytest.approx(cv["lambda.min"])
    assert [tuning.under("1se").best_params["alpha"]] == pytest.approx(cv["lambda.1se"])


def test_auc_counts_each_fold_by_its_pairs(r):
    code = """
        cv <- cv.glmnet(x, y, family = "binomial", lambda = alphas, foldid = fold, keep = TRUE, thresh = 1e-20)
        auc <- function(k) assess.glmnet(cv$fit.preval[fold == k, ], newy = y[fold == k], family = "binomial")$auc
        t(sapply(1:4, auc))
    """
    y = Y["binomial"]
    by_fold = np.array(r(code, x=X, y=y, alphas=ALPHAS, fold=FOLD))
    pairs = np.bincount(FOLD, y)[1:] * np.bincount(FOLD, 1 - y)[1:]
    model = jl.LogisticNet(l1_ratio=1, tol=1e-11)
    tuning = jl.tune(model, X, y, {"alpha": ALPHAS}, PredefinedSplit(FOLD), scoring="auc")
    assert_allclose(1 - tuning.mean_loss, np.average(by_fold, axis=0, weights=pairs))
