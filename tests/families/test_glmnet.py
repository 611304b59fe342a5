"""Whole paths against glmnet at a tight threshold."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import jaxlasso as jl
from tests.families.test_optimality import simulate

SCRIPT = """
job <- jsonlite::fromJSON(file("stdin"))
glmnet::glmnet.control(fdev = 0, devmax = 1)
fit <- function(...) glmnet::glmnet(job$X, job$y, job$family, alpha = job$l1_ratio, offset = job$offset, ...)
path <- suppressWarnings(fit(lambda = job$alphas, thresh = 1e-16, maxit = 1e8))
coef <- lapply(if (job$family == "multinomial") coef(path) else list(coef(path)), as.matrix)
top <- suppressWarnings(fit(nlambda = 5))$lambda[1]
cat(jsonlite::toJSON(list(coef = unname(coef), top = top), digits = NA))
"""


@pytest.fixture(scope="module")
def glmnet():
    check = ["Rscript", "-e", "find.package(c('glmnet', 'jsonlite'))"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("needs R with glmnet and jsonlite")

    def fit(**job):
        request = json.dumps({name: np.asarray(v).tolist() for name, v in job.items() if v is not None})
        reply = json.loads(subprocess.check_output(["Rscript", "-e", SCRIPT], input=request, text=True))
        coef = np.moveaxis(reply["coef"], -1, 0)
        return coef[..., 1:], coef[..., 0], reply["top"][0]

    return fit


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
def test_objectives_and_the_top_of_the_grid_match(name, l1_ratio, glmnet, data_file):
    family, X, y, offset = table(name, data_file)
    model = (jl.PoissonNet if family == "poisson" else jl.LogisticNet)(l1_ratio=l1_ratio)
    fits = jl.fit_grid(model, X, y, offset=offset)
    alphas = [point["alpha"] for point in fits.params]
    coef, intercept, top = glmnet(X=X, y=y, family=family, l1_ratio=l1_ratio, offset=offset, alphas=alphas)
    assert fits.converged.all()
    assert alphas[0] == pytest.approx(top, rel=1e-6)
    shared = (family, X, y, 0 if offset is None else offset)
    for point, alpha in enumerate(alphas):
        own = np.atleast_2d(fits.coef[0, point]), fits.intercept[0, point]
        ours = objective(*shared, *own, alpha, l1_ratio)
        theirs = objective(*shared, coef[point], intercept[point], alpha, l1_ratio)
        assert -1e-12 < (theirs - ours) / abs(theirs) < 1e-8
