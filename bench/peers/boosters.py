"""xgboost on the default grids of the boosted models. One run scores every number of trees.

A booster takes the training rows and the rows to predict, and returns margins as (points, rows). Given a `point`, it
fits that one alone.
"""

import numpy as np
from numpy.typing import NDArray

from bench.breadth_cases import TREES
from bench.certificate import TARGET

DEPTHS = (1, 3, 6)
OBJECTIVES = {"gaussian": "reg:squarederror", "binomial": "binary:logistic"}


def staged(X: NDArray, y: NDArray, new: NDArray, start: tuple, trees: list[int], **options: object) -> list[NDArray]:
    """`start` holds the margins of both sets of rows before any tree."""
    import xgboost

    if not X.size or not trees[-1]:
        return [start[1]] * len(trees)
    train = xgboost.DMatrix(X, y, base_margin=start[0], nthread=1)
    booster = xgboost.train({"tree_method": "exact", "nthread": 1, "eta": 0.05, **options}, train, trees[-1])
    margins = [start[1]]
    for first, last in zip([0, *trees], trees, strict=False):
        more = {"iteration_range": (first, last), "predict_type": "margin", "base_margin": margins[-1]}
        margins.append(booster.inplace_predict(new, **more) if last and len(new) else margins[-1])
    return margins[1:]


def xgboost(X: NDArray, y: NDArray, new: NDArray, alphas: NDArray, family: str, point: int | None) -> NDArray:
    level = y.mean() if family == "gaussian" else np.log(y.mean() / (1 - y.mean()))
    start = np.full(len(X), level), np.full(len(new), level)
    depths, trees = (DEPTHS, TREES) if point is None else ([DEPTHS[point // len(TREES)]], [TREES[point % len(TREES)]])
    return np.concatenate([staged(X, y, new, start, trees, max_depth=d, objective=OBJECTIVES[family]) for d in depths])


def lasso_xgboost(X: NDArray, y: NDArray, new: NDArray, alphas: NDArray, family: str, point: int | None) -> NDArray:
    """Trees on each support of scikit-learn's lasso, or of its liblinear logistic lasso, from that fit's prediction."""
    from sklearn.linear_model import Lasso, LogisticRegression

    alphas, trees = alphas[::11], TREES[:-2]
    if point is not None:
        alphas, trees = alphas[[point // len(trees)]], [trees[point % len(trees)]]
    mean, sd = X.mean(axis=0), X.std(axis=0)
    Z, new, margins = (X - mean) / sd, (new - mean) / sd, []
    lasso = Lasso(tol=TARGET / 2, max_iter=10**6, warm_start=True)
    for alpha in alphas:
        if family == "gaussian":
            fit = lasso.set_params(alpha=alpha).fit(Z, y)
        else:
            fit = LogisticRegression(C=1 / (alpha * len(y)), l1_ratio=1, solver="liblinear", tol=TARGET).fit(Z, y)
        coef = fit.coef_.ravel()
        start, used = (Z @ coef + fit.intercept_, new @ coef + fit.intercept_), coef != 0
        margins += staged(Z[:, used], y, new[:, used], start, trees, max_depth=3, objective=OBJECTIVES[family])
    return np.array(margins)
