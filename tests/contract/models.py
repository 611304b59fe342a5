"""The models under contract. A new model joins by adding a line to `CASES`."""

from typing import NamedTuple

import numpy as np
import pytest

import jaxlasso as jl

ROWS = 48
ALPHAS = [1.0, 0.3, 0.1, 0.03]
STAGES = {"n_estimators": [3, 10]}


class Case(NamedTuple):
    make: object  # a function that returns the model
    grid: dict | list | None = None
    columns: int = 7
    missing: bool = False

    def data(self, seed=0):
        """Columns on different scales, of which the first three matter, and a response of the model's kind."""
        rng = np.random.default_rng(seed)
        z = rng.standard_normal((ROWS, self.columns))
        signal = z[:, :3] @ [1.5, -1.0, 0.7]
        y = {
            "gaussian": signal + rng.standard_normal(ROWS),
            "poisson": rng.poisson(np.exp(1 + signal / 3)),
            "binomial": (signal + rng.logistic(size=ROWS) > 0).astype(int),
        }[self.make().make_loss(2).name]
        X = z * rng.uniform(0.5, 3, self.columns) + rng.normal(0, 5, self.columns)
        if self.missing:
            X[rng.random(X.shape) < 0.05] = np.nan
        return X, y


CASES = {
    "subgradient": Case(lambda: jl.SubgradientLasso(max_iter=200)),
    "subgradient-wide": Case(lambda: jl.SubgradientLasso(max_iter=50, init="normal"), columns=60),
    "subgradient-recorded": Case(lambda: jl.SubgradientLasso(max_iter=50, optimizer="adam", record=True)),
    "lasso": Case(lambda: jl.Lasso()),
    "lasso-working-set": Case(lambda: jl.Lasso(missing="mean"), {"alpha": ALPHAS}, columns=2800, missing=True),
    "lasso-cd": Case(lambda: jl.Lasso(solver="cd", tol=1e-10), {"alpha": ALPHAS}),
    "elastic-net": Case(lambda: jl.ElasticNet(tol=1e-10, missing="mean"), {"l1_ratio": [0.3, 0.9]}, missing=True),
    "elastic-net-wide": Case(lambda: jl.ElasticNet(l1_ratio=0.2, tol=1e-10), {"alpha": ALPHAS}, columns=120),
    "ridge": Case(lambda: jl.Ridge()),
    "logistic": Case(lambda: jl.LogisticNet(tol=1e-10)),
    "poisson-working-set": Case(
        lambda: jl.PoissonNet(l1_ratio=1, tol=1e-10, missing="mean"),
        {"alpha": [1.5, 1.0, 0.6]},
        columns=300,
        missing=True,
    ),
    "logistic-scad": Case(lambda: jl.LogisticNet(l1_ratio=1, penalty="scad", tol=1e-10), {"alpha": [0.2, 0.1, 0.03]}),
    "poisson-mcp-working-set": Case(
        lambda: jl.PoissonNet(l1_ratio=1, penalty="mcp", tol=1e-10), {"alpha": [1.5, 1.0, 0.6]}, columns=300
    ),
    "logistic-adaptive": Case(lambda: jl.LogisticNet(penalty="adaptive", tol=1e-10, missing="mean"), missing=True),
    "adaptive-isis": Case(lambda: jl.AdaptiveElasticNet(screen=jl.ISIS(), missing="mean"), columns=60, missing=True),
    "random-grid": Case(
        lambda: jl.Lasso(), [jl.RandomGrid({"alpha": ALPHAS, "relax": [0, 0.5, 1]}, 5), {"standardize": False}]
    ),
    "adaptive-wide": Case(lambda: jl.AdaptiveElasticNet(l2=0.01), {"alpha_ratio": ALPHAS}, columns=60),
    "scad": Case(lambda: jl.SCAD(), {"alpha": ALPHAS}),
    "mcp-sis": Case(lambda: jl.MCP(screen=jl.SIS(7)), {"alpha": ALPHAS}, columns=60),
    "trees": Case(lambda: jl.BoostedTrees(max_depth=3, colsample_bytree=0.8), STAGES, missing=True),
    "trees-binned": Case(lambda: jl.BoostedTreesClassifier(max_depth=2, tree_method="hist"), STAGES),
    "lasso-boost": Case(lambda: jl.LassoBoost(), STAGES, missing=True),
}

every_model = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
