"""The models kept in `models/`, which hold the file format still.

`python -m tests.io.saved_models` writes those that are missing. Existing files are never written again:
a change that breaks one breaks users' files too, and needs a new format version with a reader for the old.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import jaxlasso as jl

FOLDER = Path(__file__).parent / "models"

_random = np.random.RandomState(0)  # its stream is frozen across NumPy versions
X = pd.DataFrame(_random.normal(size=(48, 4)).round(3), columns=["a", "b", "<b>x", "=1+1"])
X["site"] = ["Bern", "Zürich", "Genève"] * 16
Y = (2 * X["a"] + (X["site"] == "Bern") + _random.normal(size=48)).to_numpy().round(3)
X.loc[3, "b"] = np.nan
TWO = np.where(Y > 0, "ill", "well").astype(object)
THREE = np.digitize(Y, [-0.5, 1.5])
COUNTS = np.round(np.exp(Y / 3))

_MEAN = {"missing": "mean"}
_TREES = {"n_estimators": 5, "max_depth": 2}
MODELS = {
    "subgradient": (jl.SubgradientLasso(**_MEAN), Y),
    "lasso": (jl.Lasso(0.1, penalty_factor={"b": 0}, screen=jl.SIS(4), **_MEAN), Y),
    "elastic_net": (jl.ElasticNet(0.1, lower=-np.inf, **_MEAN), Y),
    "ridge": (jl.Ridge(0.1, **_MEAN), Y),
    "scad": (jl.SCAD(0.1, **_MEAN), Y),
    "mcp": (jl.MCP(0.1, **_MEAN), Y),
    "adaptive": (jl.AdaptiveElasticNet(**_MEAN), Y),
    "logistic": (jl.LogisticNet(**_MEAN), TWO),
    "multinomial": (jl.LogisticNet(**_MEAN), THREE),
    "poisson": (jl.PoissonNet(**_MEAN), COUNTS),
    "trees": (jl.BoostedTrees(**_TREES), Y),
    "trees_classifier": (jl.BoostedTreesClassifier(**_TREES), THREE),
    "lasso_boost": (jl.LassoBoost(screen=jl.ANOVA(), **_TREES), Y),
    "lasso_boost_classifier": (jl.LassoBoostClassifier(**_TREES), TWO),
    "tuned": (jl.Tuned(jl.Ridge(**_MEAN), {"alpha": [1, 0.1]}, KFold(4), "1se"), Y),
    "lasso_cv": (jl.LassoCV(alphas=np.array([1, 0.1]), rule=jl.EBIC(), **_MEAN), Y),
    "elastic_net_cv": (jl.ElasticNetCV(alphas=[1, 0.1], cv=jl.Blocked3x2(), **_MEAN), Y),
}


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (model, y) in MODELS.items():
        if not (path := FOLDER / f"{name}.jlm").exists():
            jl.save(model.fit(X, y), path)
            np.save(FOLDER / f"{name}.npy", outputs(model))
            np.testing.assert_array_equal(outputs(jl.load(path)), outputs(model))
            np.testing.assert_array_equal(jl.load(path).predict(X), model.predict(X))
            print("Wrote", path)
