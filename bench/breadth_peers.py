"""What a scikit-learn or xgboost user would call for each interface, standardising per fold, on both cores."""

import pickle
import warnings

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TOL = {"tol": 5e-7, "max_iter": 100_000}  # scikit-learn's gap is relative to twice the null objective


def folds(count):
    return KFold(count, shuffle=True, random_state=0)


def _calls(plain, path, tuned, X, y):
    warnings.simplefilter("ignore")
    fitted = plain.fit(X, y)
    return {
        "fit": lambda: plain.fit(X, y),
        "predict": lambda: fitted.predict(X),
        "fit_grid": path,
        "tune": lambda: tuned(5, 2).fit(X, y),
        "nested_cv": lambda: (
            cross_val_predict(tuned(4, 1), X, y, cv=folds(8), n_jobs=2),
            tuned(4, 2).fit(X, y),
        ),
        "save and load": lambda: pickle.loads(pickle.dumps(fitted)),
    }


def _scaled(model):
    return make_pipeline(StandardScaler(), model)


def elastic_net(X, y, alpha, l1_ratio):
    """The CV estimators scale once per tuning, not per inner fold, which only favours them."""
    path = {"l1_ratio": l1_ratio, "eps": 1e-2 if X.shape[1] >= len(X) else 1e-4, **TOL}
    return _calls(
        _scaled(linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **TOL)),
        lambda: linear_model.enet_path(StandardScaler().fit_transform(X), y - y.mean(), **path),
        lambda count, jobs: _scaled(linear_model.ElasticNetCV(cv=folds(count), n_jobs=jobs, **path)),
        X,
        y,
    )


def ridge(X, y, alpha):
    """RidgeCV's closed-form leave-one-out is its fastest way to tune, and cheaper than K folds."""
    alphas = len(X) * np.geomspace(1e3, 1e-3, 100)
    return _calls(
        _scaled(linear_model.Ridge(alpha * len(X))),
        lambda: _scaled(linear_model.Ridge(alphas, solver="svd")).fit(X, np.tile(y[:, None], 100)),
        lambda count, jobs: _scaled(linear_model.RidgeCV(alphas)),
        X,
        y,
    )


def boosting(X, y, grid):
    from xgboost import XGBRegressor

    def model(jobs, **params):
        return XGBRegressor(tree_method="exact" if len(X) < 500 else "hist", n_jobs=jobs, **params)

    return _calls(
        model(2),
        lambda: [model(2, max_depth=depth).fit(X, y) for depth in grid["max_depth"]],
        lambda count, jobs: GridSearchCV(model(1), grid, cv=folds(count), n_jobs=jobs),
        X,
        y,
    )
