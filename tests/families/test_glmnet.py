"""Whole paths against glmnet at a tight threshold."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import jaxlasso as jl
from tests.families.test_optimality import simulate

PATH = """
    fit <- function(...) glmnet(X, y, family, alpha = l1_ratio, offset = if (length(offset)) offset, ...)
    path <- fit(lambda = alphas, thresh = 1e-16, maxit = 1e8)
    coef <- lapply(if (family == "multinomial") coef(path) else list(coef(path)), as.matrix)
    list(coef = unname(coef), top = fit(nlambda = 5)$lambda[1])
"""


def objective(family, X, y, offset, coef, intercept, alpha, l1_ratio):
    eta, b = X @ coef.T + intercept + np.reshape(offset, (-1, 1)), coef * X.std(axis=0)
    if family == "poisson":
        loss = np.exp(eta[:, 0]) - y * eta[:, 0]
    else:
        eta = np.c_[0 * eta, eta] if family == "binomial" else eta
        loss = logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]
    return loss.mean() + alpha * (l1_ratio * np.abs(b) + (1 - l1_ratio) * b**2 / 2).sum()


def table(name, data_file):
    if name == "simulated":
        return "multinomial", *simulate("multinomial"), None
    if name == "wpbc.data":
        frame = pd.read_csv(data_file(name), header=None, na_values="?").dropna()
        return "binomial", frame.iloc[:, 3:].to_numpy(), 1 * (frame[1] == "R").to_numpy(), None
    frame = pd.read_csv(data_file(name))
    X, y = pd.get_dummies(frame.iloc[:, 1:]).to_numpy(float), frame["y"].to_numpy(int)
    return ("poisson", X, y, np.linspace(0, 1, len(y))) if name == "quine.csv" else ("binomial", X, y, None)


@pytest.mark.parametrize(
    ("name", "l1_ratio"), [("colon.csv", 1), ("wpbc.data", 0.5), ("quine.csv", 0.8), ("simulated", 1)]
)
def test_objectives_and_the_top_of_the_grid_match(name, l1_ratio, r, data_file):
    family, X, y, offset = table(name, data_file)
    model = (jl.PoissonNet if family == "poisson" else jl.LogisticNet)(l1_ratio=l1_ratio)
    fits = jl.fit_grid(model, X, y, offset=offset)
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
