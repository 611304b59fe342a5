"""Plain NumPy references, which share no code with the library."""

import numpy as np


def standardise(X, weight=None, *, intercept=True, scale=True):
    """The columns that the penalty applies to, their centres and their scales."""
    mean = np.average(X, axis=0, weights=weight)
    used = X if weight is None else X[weight > 0]
    sd = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weight))
    sd = np.where(np.ptp(used, axis=0) > 0, sd, np.inf) if scale else np.ones(X.shape[1])
    return (X - mean * intercept) / sd, mean * intercept, sd


def duality_gap(X, y, coef, alpha, l1_ratio=1.0, weight=None):
    """Primal minus dual objective over the null objective, with the elastic net as a lasso on added rows."""
    share = np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
    Z, _, sd = standardise(X, weight)
    b, y = coef * np.where(np.isinf(sd), 0, sd), y - share @ y
    l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
    residual = y - Z @ b
    shrink = min(1, l1 / max(np.abs((share * residual) @ Z - l2 * b).max(), 1e-300))
    squares = share @ residual**2 + l2 * b @ b
    primal = squares / 2 + l1 * np.abs(b).sum()
    return (primal - shrink * (share * residual) @ y + shrink**2 * squares / 2) / (share @ y**2 / 2)


def violation(model, X, y, weight=None):
    """The largest breach of the optimality conditions, relative to sd(y), under any of the model's options."""
    p, share = X.shape[1], np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
    Z, _, sd = standardise(X, weight, intercept=model.fit_intercept, scale=model.standardize)
    factor, lower, upper = (
        np.broadcast_to(default if given is None else given, p)
        for given, default in ((model.penalty_factor, 1.0), (model.lower, -np.inf), (model.upper, np.inf))
    )
    usable, coef = np.isfinite(factor) & np.isfinite(sd), model.coef_
    assert not coef[~usable].any()
    assert (coef >= lower - 1e-12).all() and (coef <= upper + 1e-12).all()
    residual = y - model.predict(X)
    factor, b = np.where(usable, factor, 0), coef * np.where(usable, sd, 0)
    slope = (share * residual) @ Z - model.alpha * (1 - model.l1_ratio) * factor * b
    l1 = model.alpha * model.l1_ratio * factor
    up = np.where(coef < upper - 1e-12, slope - np.where(b >= 0, l1, -l1), 0)
    down = np.where(coef > lower + 1e-12, -slope - np.where(b <= 0, l1, -l1), 0)
    worst = max(np.maximum(up, down)[usable].max(), abs(share @ residual) * model.fit_intercept)
    return worst / y.std()


def simulate(n, p, seed=0, correlation=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    y = X[:, rng.choice(p, 4, replace=False)] @ [2, -1.5, 1, 0.5] + rng.standard_normal(n)
    return X * rng.uniform(0.5, 2, p) + rng.normal(0, 3, p), y + 5
