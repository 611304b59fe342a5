"""Screening, the adaptive elastic net and its selectors as a plain loop over scikit-learn.

It shares no code with jaxlasso. The tests take it as their reference, and the benchmark as its baseline.
"""

from math import lgamma, log

import numpy as np
from sklearn.linear_model import enet_path

L2 = (0.0, 0.01, 0.1)
RATIOS = np.geomspace(1, 1e-4, 50)
PILOT = np.geomspace(1, 0.01, 30)
EXACT = 1e-13
PENALTIES = {
    "AIC": lambda k, m, p: 2 * k,
    "BIC": lambda k, m, p: k * log(m),
    "MBIC": lambda k, m, p: k * log(m) * max(1, log(log(p))),
    **{
        f"EBIC{g:g}": lambda k, m, p, g=g: k * log(m) + 2 * g * (lgamma(p + 1) - lgamma(k + 1) - lgamma(p - k + 1))
        for g in (0.25, 0.5, 0.75)
    },
    **{f"HBIC{g:g}": lambda k, m, p, g=g: 2 * g * k * log(p) for g in (1, 1.25)},
}


def standardise(X):
    mean, sd = X.mean(axis=0), X.std(axis=0)
    return (X - mean) / sd, mean, sd


def correlations(X, y):
    X, y = X - X.mean(axis=0), y - y.mean()
    return np.abs(y @ X) / np.sqrt(np.einsum("ij,ij->j", X, X) * (y @ y))


def default_size(X):
    return min(int(len(X) / log(len(X))), X.shape[1])


def sis(X, y, size=None):
    size = size or default_size(X)
    return np.sort(np.argpartition(-correlations(X, y), size - 1)[:size])


def path(Z, y, gram, l1, l2, w, tol):
    """(1 + l2) times the weighted elastic net at each l1: a lasso on rescaled columns with added rows."""
    m, d = Z.shape
    rows = np.asfortranarray(np.vstack([Z, np.sqrt(m * l2) * np.eye(d)]) / w)
    target = np.r_[y, np.zeros(d)]
    _, coef, _ = enet_path(
        rows,
        target,
        l1_ratio=1.0,
        alphas=l1 * m / (m + d),
        precompute=(gram + m * l2 * np.eye(d)) / np.outer(w, w),
        Xy=(y @ Z) / w,
        check_input=False,
        tol=tol,
        max_iter=1_000_000,
    )
    coef[np.abs(coef) < 1e-9 * np.abs(coef).max()] = 0  # rounding lets a column in at the very top
    return (1 + l2) * coef.T / w


def least(name, rss, k, m, p):
    penalty = {size: PENALTIES[name](size, m, p) for size in set(k.tolist())}
    return np.where(k <= m / 2, m * np.log(rss / m) + [penalty[size] for size in k.tolist()], np.inf).argmin()


def pilot(Z, y, gram, l2, tol):
    m, d = Z.shape
    coef = path(Z, y, gram, np.abs(y @ Z).max() / m * PILOT, l2, np.ones(d), tol)
    return coef[least("BIC", ((y - coef @ Z.T) ** 2).sum(axis=1), (coef != 0).sum(axis=1), m, d)]


def isis(X, y, size=None, tol=EXACT):
    size = size or default_size(X)
    X, y = X - X.mean(axis=0), y - y.mean()
    squares = np.einsum("ij,ij->j", X, X)
    candidates, earlier = np.argsort(-np.abs(y @ X) / np.sqrt(squares))[: 2 * size // 3], []
    for _ in range(10):
        Z = X[:, candidates] / np.sqrt(squares[candidates] / len(y))
        support = candidates[pilot(Z, y, Z.T @ Z, 0, tol) != 0]
        if len(support) == size:
            break
        basis = np.linalg.qr(X[:, support])[0]
        projections = basis.T @ X
        left = squares - np.einsum("ij,ij->j", projections, projections)
        left[support] = np.inf
        partial = np.abs((y - basis @ (y @ basis)) @ X) / np.sqrt(left)
        candidates = np.r_[support, np.argsort(-partial)[: size - len(support)]]
        if set(support) in earlier:
            break
        earlier.append(set(support))
    return np.sort(candidates)


def adaptive(X, y, tol=EXACT, l2s=L2, ratios=RATIOS, gamma=1.0):
    """Slopes (points, columns) and intercepts, with the ratio varying fastest."""
    (Z, mean, sd), centred, m = standardise(X), y - y.mean(), len(y)
    gram, coefs = Z.T @ Z, []
    for l2 in l2s:
        w = (np.abs(pilot(Z, centred, gram, l2, tol)) / y.std() + 1 / m) ** -gamma
        coefs.append(path(Z, centred, gram, (np.abs(centred @ Z) / (m * w)).max() * ratios, l2, w, tol))
    coef = np.vstack(coefs) / sd
    return coef, y.mean() - coef @ mean


def cv_loss(X, y, splits, screen, tol=EXACT):
    """(folds, points) mean squared errors. Each fold does its own screening, unless `screen` is None."""
    losses = []
    for train, test in splits:
        rows = X[train]
        kept = np.arange(X.shape[1]) if screen is None else screen(rows, y[train])
        coef, intercept = adaptive(rows[:, kept], y[train], tol)
        losses.append(((y[test] - coef @ X[np.ix_(test, kept)].T - intercept[:, None]) ** 2).mean(axis=1))
    return np.array(losses)


def selectors(X, y, schemes, screen, tol=EXACT):
    """The screened columns, the slopes at every point, and each selector's point."""
    (m, p), kept = X.shape, screen(X, y)
    coef, intercept = adaptive(X[:, kept], y, tol)
    rss, k = ((y - coef @ X[:, kept].T - intercept[:, None]) ** 2).sum(axis=1), (coef != 0).sum(axis=1)
    chosen = {name: least(name, rss, k, m, p) for name in PENALTIES}
    for name, splits in schemes.items():
        chosen[name] = cv_loss(X, y, splits, screen, tol).mean(axis=0).argmin()
        chosen[f"{name}-once"] = cv_loss(X[:, kept], y, splits, None, tol).mean(axis=0).argmin()
    return kept, coef, chosen
