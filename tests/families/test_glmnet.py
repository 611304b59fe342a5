"""Whole paths against glmnet at a tight threshold."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import jaxlasso as jl

MODELS = {
    "gaussian": jl.ElasticNet,
    "binomial": jl.LogisticNet,
    "multinomial": jl.LogisticNet,
    "poisson": jl.PoissonNet,
}
PATH = """
    fit <- function(...) glmnet(X, y, family, alpha = l1_ratio, offset = if (length(offset)) offset, ...)
    path <- fit(lambda = alphas, thresh = 1e-16, maxit = 1e8)
    coef <- lapply(if (family == "multinomial") coef(path) else list(coef(path)), as.matrix)
    list(coef = unname(coef), top = fit(nlambda = 5)$lambda[1])
"""


def objective(family, X, y, offset, coef, intercept, alpha, l1_ratio):
    eta, b = X @ coef.T + intercept + np.reshape(offset, (-1, 1)), coef * X.std(axis=0)
    if family == "gaussian":
        loss = (y - eta[:, 0]) ** 2 / 2
    elif family == "poisson":
        loss = np.exp(eta[:, 0]) - y * eta[:, 0]
    else:
        eta = np.c_[0 * eta, eta] if family == "binomial" else eta
        loss = logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]
    return loss.mean() + alpha * (l1_ratio * np.abs(b) + (1 - l1_ratio) * b**2 / 2).sum()


def assert_same_path(r, family, X, y, l1_ratio, offset=None):
    """The top of the grid is glmnet's, and at every point our objective is as low as its, and barely lower."""
    fits = jl.fit_grid(MODELS[family](l1_ratio=l1_ratio), X, y, offset=offset)
    alphas = [point["alpha"] for point in fits.params]
    found = r(PATH, X=X, y=y, family=family, l1_ratio=l1_ratio, offset=[] if offset is None else offset, alphas=alphas)
    terms, (top,) = np.moveaxis(found["coef"], -1, 0), found["top"]
    coef, intercept = terms[..., 1:], terms[..., 0]
    assert fits.converged.all()
    assert alphas[0] == pytest.approx(top, rel=1e-6)
    shared = (family, X, y, 0 if offset is None else offset)
    for point, alpha in enumerate(alphas):
        own = np.atleast_2d(fits.coef[0, point]), fits.intercept[0, point]
        ours = objective(*shared, *own, alpha, l1_ratio)
        theirs = objective(*shared, coef[point], intercept[point], alpha, l1_ratio)
        assert -1e-12 < (theirs - ours) / abs(theirs) < 1e-8


def simulate(family, rows, columns):
    """X, y and the offset. Columns share five factors and differ in centre and scale; the first six matter."""
    random = np.random.default_rng(0)
    Z = random.standard_normal((rows, columns)) + 0.7 * random.standard_normal((rows, 5))[:, np.arange(columns) % 5]
    X = Z * random.uniform(0.2, 5, columns) + random.uniform(-10, 10, columns)
    signal = Z[:, :6] @ random.uniform(-1, 1, (6, 4))
    if family == "gaussian":
        y = signal[:, 0] + random.standard_normal(rows)
        return X, 3 + y / y.std(), None  # glmnet divides its ridge term by the standard deviation of y
    if family == "poisson":
        offset = np.log(random.uniform(0.5, 4, rows))
        return X, random.poisson(np.exp(1 + offset + 0.4 * signal[:, 0])), offset
    classes = 2 if family == "binomial" else 4
    return X, (signal + random.gumbel(size=signal.shape))[:, :classes].argmax(axis=1), None


@pytest.mark.parametrize("shape", [(300, 20), (70, 1200)], ids=["tall", "wide"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5], ids=["lasso", "net"])
@pytest.mark.parametrize("family", MODELS)
def test_every_family_on_simulated_tables(family, l1_ratio, shape, r):
    X, y, offset = simulate(family, *shape)
    assert_same_path(r, family, X, y, l1_ratio, offset)


def test_two_classes_on_gene_expression(r, data_xy):
    X, y = data_xy("colon.csv")
    assert_same_path(r, "binomial", X, y.astype(int), 1)


def test_two_classes_on_nearly_collinear_measurements(r, data_file):
    frame = pd.read_csv(data_file("wpbc.data"), header=None, na_values="?").dropna()
    assert_same_path(r, "binomial", frame.iloc[:, 3:].to_numpy(), 1 * (frame[1] == "R").to_numpy(), 0.5)


def test_counts_on_categories_with_every_level(r, data_file):
    frame = pd.read_csv(data_file("quine.csv"))
    X, y = pd.get_dummies(frame.iloc[:, 1:]).to_numpy(float), frame["y"].to_numpy(int)
    assert_same_path(r, "poisson", X, y, 0.8, np.linspace(0, 1, len(y)))
