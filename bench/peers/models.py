"""A peer for each model that is no elastic net, on the default grid of its counterpart.

A solver is as in `solvers`. Where its grid is not one of alphas, it fits all of that grid, or one point if it is given
one alpha.
"""

import numpy as np
from numpy.typing import NDArray

from bench import tuning_loop
from bench.certificate import TARGET
from bench.peers.solvers import Path, compact


def ridge(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    """NumPy: one eigendecomposition of the smaller Gram matrix serves every alpha."""
    is_tall = Z.shape[1] <= len(Z)
    spectrum, vectors = np.linalg.eigh(Z.T @ Z if is_tall else Z @ Z.T)
    along = (y @ Z if is_tall else y) @ vectors
    coef = vectors @ (along[:, None] / (spectrum[:, None] + len(y) * alphas))
    return np.arange(Z.shape[1]), coef if is_tall else Z.T @ coef


def subgradient(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    """NumPy: up to 1000 steps of all seven penalties at once, on the Gram matrix where that is the smaller."""
    is_tall, cross = Z.shape[1] <= len(Z), (y @ Z)[:, None]
    gram = Z.T @ Z if is_tall else Z @ Z.T
    step = 0.9 / max(np.linalg.eigvalsh(gram)[-1], len(y))
    lam = np.ones(1) if len(alphas) == 1 else 2 * np.abs(cross).max() * np.geomspace(0.3, 3e-4, 7)
    b, shortest = np.zeros((Z.shape[1], len(lam))), 1e-12 * y.var()
    for _ in range(1000):
        move = step * (2 * ((gram @ b if is_tall else Z.T @ (Z @ b)) - cross) + lam * np.sign(b))
        b -= move
        if np.einsum("jk,jk->k", move, move).max() <= shortest:
            break
    return np.arange(len(b)), b


def _concave(name: str, gamma: float, Z: NDArray, y: NDArray, alphas: NDArray) -> Path:
    """skglm's coordinate descent on the concave penalty itself, which finds another local minimum than ours."""
    from skglm import datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=TARGET, fit_intercept=False, ws_strategy="fixpoint")
    return compact(solver.path(Z, y, datafits.Quadratic(), getattr(penalties, name)(1.0, gamma), alphas)[1])


def scad(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    return _concave("SCAD", 3.7, Z, y, alphas)


def mcp(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    return _concave("MCPenalty", 3.0, Z, y, alphas)


def adaptive(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    """Both stages by scikit-learn's coordinate descent."""
    point = {"l2s": [0.0], "ratios": np.array([0.01])} if len(alphas) == 1 else {}
    return compact(tuning_loop.adaptive(Z, y, TARGET / 2, **point)[0].T)


def isis(Z: NDArray, y: NDArray, alphas: NDArray, *_: object) -> Path:
    kept = tuning_loop.isis(Z, y, tol=TARGET / 2)
    used, coef = adaptive(Z[:, kept], y, alphas)
    return kept[used], coef
