"""The prostate experiment in NumPy alone: as plain loops, and as one well-written batch.

Both return the inner losses (outer, inner, points) and each outer fold's test MSE. The tests use the plain loops as
their reference.
"""

import itertools

import numpy as np

OUTER, INNER, STEPS, TOL = 8, 4, 1000, 1e-6


def _folds(order, count):
    blocks = order.reshape(count, -1)
    return [(np.delete(blocks, k, axis=0).ravel(), blocks[k]) for k in range(count)]


def _design(X, train, test):
    mean, sd = X[train].mean(axis=0), X[train].std(axis=0)
    return (np.c_[np.ones(len(rows)), (X[rows] - mean) / sd] for rows in (train, test))


def plain_loops(X, y, grid, seed):
    random = np.random.RandomState(seed)
    points = list(itertools.product(grid["step"], grid["lam"]))

    def fit(train, test, step, lam, tol):
        Z, Z_test = _design(X, train, test)
        target, b = y[train], random.randn(Z.shape[1])
        penalty = np.r_[0, np.full(X.shape[1], lam)]
        for _ in range(STEPS):
            move = step * (2 * Z.T @ (Z @ b - target) + penalty * np.sign(b))
            b = b - move
            if np.linalg.norm(move) <= tol:
                break
        return np.mean((y[test] - Z_test @ b) ** 2)

    loss, mse = [], []
    with np.errstate(all="ignore"):
        for train, test in _folds(random.permutation(len(y)), OUTER):
            inner = np.array([[fit(*fold, *point, TOL) for fold in _folds(train, INNER)] for point in points])
            loss.append(inner.T)
            mse.append(fit(train, test, *points[np.nanargmin(inner.mean(axis=1))], -1))
    return np.array(loss), np.array(mse)


def batched(X, y, grid, seed, threads=2):
    """Gram matrices, points on the last axis, in-place updates, blocks that stay in cache, and both cores."""
    from concurrent.futures import ThreadPoolExecutor

    random = np.random.RandomState(seed)
    step, lam = np.array(list(itertools.product(grid["step"], grid["lam"]))).T
    outer = _folds(random.permutation(len(y)), OUTER)
    width = X.shape[1] + 1
    draws = [(random.randn(len(step), INNER, width), random.randn(width)) for _ in outer]

    def prepare(folds):
        designs = [(*_design(X, train, test), y[train], y[test]) for train, test in folds]
        Z, Z_test, target, truth = map(np.array, zip(*designs, strict=True))
        return 2 * Z.mT @ Z, 2 * Z.mT @ target[..., None], Z_test, truth[..., None]

    def descend(folds, b, step, lam, tol):
        gram, cross, Z_test, truth = folds
        b = b.copy()
        penalty = np.broadcast_to((np.arange(width) > 0)[:, None] * lam, b.shape).copy()
        cross, step = np.broadcast_to(cross, b.shape).copy(), np.broadcast_to(step, b[:, :1].shape).copy()
        move, sign = np.empty_like(b), np.empty_like(b)
        with np.errstate(all="ignore"):
            for _ in range(STEPS):
                np.matmul(gram, b, out=move)
                move -= cross
                move += np.copysign(penalty, b, out=sign)
                move *= step
                b -= move
                step[:, 0] *= np.einsum("fjp,fjp->fp", move, move) > tol * tol
            return ((truth - Z_test @ b) ** 2).mean(axis=1)

    folds = prepare([fold for train, _ in outer for fold in _folds(train, INNER)])
    starts = np.concatenate([inner.transpose(1, 2, 0) for inner, _ in draws])
    blocks = [slice(at, at + 100) for at in range(0, len(step), 100)]
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(lambda at: descend(folds, starts[..., at], step[at], lam[at], TOL), blocks)
        loss = np.concatenate(list(parts), axis=1).reshape(OUTER, INNER, -1)
    best = np.nanargmin(loss.mean(axis=1), axis=1)[:, None, None]
    refit_starts = np.array([refit for _, refit in draws])[..., None]
    return loss, descend(prepare(outer), refit_starts, step[best], lam[best], 0)[:, 0]
