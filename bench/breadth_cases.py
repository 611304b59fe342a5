"""The models, tables and grids of the breadth benchmark, as plain data that peers can read without JAX."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.path_problems import POINTS, Problem, path_alphas, splits

ALPHA = 0.1  # of a single fit; classes get a fifth of it
FOLDS = 5
TREES = [0, 10, 20, 35, 50, 75, 100, 150, 200, 300, 400, 500]  # the default grids' n_estimators


class Case(NamedTuple):
    """`options` name the model to the command. Each of `peers` is a solver in `bench.peers`, or glmnet."""

    options: str
    peers: tuple[str, ...]
    family: str = "gaussian"
    l1_ratio: float = 1.0
    large: tuple[int, int] = (330, 1500)

    def shape(self, size: str) -> tuple[int, int]:
        return self.large if size == "large" else (61, 13)

    @property
    def alpha(self) -> float:
        return ALPHA / 5 if self.family == "binomial" else ALPHA


CASES = {
    "Lasso": Case("--model lasso", ("lars", "sklearn")),
    "ElasticNet": Case("--model elastic-net", ("sklearn", "glmnet"), l1_ratio=0.5),
    "Ridge": Case("--model ridge", ("ridge",), l1_ratio=0.0),
    "SubgradientLasso": Case("--model subgradient", ("subgradient",)),
    "SCAD": Case("--model scad", ("scad",)),
    "MCP": Case("--model mcp", ("mcp",)),
    "AdaptiveElasticNet": Case("--model adaptive", ("adaptive",), large=(150, 300)),
    "AdaptiveElasticNet, ISIS": Case("--model adaptive --screen isis", ("isis",)),
    "LogisticNet": Case("--model elastic-net", ("glmnet",), "binomial", 0.5),
    "PoissonNet": Case("--model elastic-net --family poisson", ("glmnet",), "poisson", 0.5),
    "BoostedTrees": Case("--model boosted-trees", ("xgboost",), large=(330, 40)),
    "BoostedTreesClassifier": Case("--model boosted-trees", ("xgboost",), "binomial", large=(330, 40)),
    "LassoBoost": Case("--model lasso-boost", ("lasso_xgboost",), large=(150, 300)),
    "LassoBoostClassifier": Case("--model lasso-boost", ("lasso_xgboost",), "binomial", large=(150, 300)),
}


def simulate(n, p, family="gaussian", seed=0):
    """Skewed columns that share five factors, of which ten matter."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(4, size=(n, p)) + rng.standard_normal((n, 5)) @ rng.standard_normal((5, p)) / 2
    signal = X[:, :10] @ rng.choice([-1, 1], 10)
    signal = (signal - signal.mean()) / signal.std()
    if family == "binomial":
        return X, 1.0 * (2 * signal + rng.logistic(size=n) > 0)
    if family == "poisson":
        return X, 1.0 * rng.poisson(np.exp(1 + signal / 2))
    return X, 2 * signal + rng.standard_normal(n)


def write_csv(folder, X, y, name="table.csv"):
    header = ",".join(["y", *(f"x{j}" for j in range(X.shape[1]))])
    np.savetxt(Path(folder) / name, np.c_[y, X], "%.6g", ",", header=header, comments="")
    return Path(folder) / name


def awkward_files(folder):
    shapes = {"a 20,000-column CSV": (100, 20_000), "a 20,000-row CSV": (20_000, 100)}
    return {name: write_csv(folder, *simulate(n, p), f"{n}.csv") for name, (n, p) in shapes.items()}


def problem(case: Case, size: str) -> Problem:
    """The fits of a nested CV, of which the last is on all rows, and then the folds of one tuning."""
    X, y = simulate(*case.shape(size), case.family)
    train, test = splits(len(y), y if case.family == "binomial" else None)
    fold = np.random.default_rng(0).permutation(len(y)) % FOLDS == np.arange(FOLDS)[:, None]
    alphas = path_alphas(X, y, case.l1_ratio) if case.l1_ratio else np.geomspace(1e3, 1e-7, POINTS)
    return Problem(X, y, alphas, case.l1_ratio, np.r_[train, ~fold], np.r_[test, fold], case.family)
