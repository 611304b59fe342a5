"""One elastic-net path by each Python peer.

A solver takes standardised columns ``Z`` in Fortran order, which it may overwrite, and a centred ``y``.
With ``gram`` it works on ZᵀZ. It returns the columns ever used, and their coefficients (columns, points).
"""

import numpy as np
from numpy.typing import NDArray

Path = tuple[NDArray, NDArray]

# Only the threshold may stop a solver.
UNLIMITED = 10**9


def lars(Z: NDArray, y: NDArray, alphas: NDArray, l1_ratio: float, threshold: float, gram: bool) -> Path:
    """scikit-learn's exact lasso path, interpolated between its knots."""
    from sklearn.linear_model import lars_path

    knots, _, coef = lars_path(
        Z, y, Gram=gram or None, method="lasso", alpha_min=alphas[-1], max_iter=20 * len(y), copy_X=False
    )
    used, coef = compact(coef)
    position = np.interp(-alphas, -knots, np.arange(len(knots)))
    before = position.astype(int)
    after = np.minimum(before + 1, len(knots) - 1)
    return used, coef[:, before] + (position - before) * (coef[:, after] - coef[:, before])


def sklearn(Z: NDArray, y: NDArray, alphas: NDArray, l1_ratio: float, threshold: float, gram: bool) -> Path:
    """scikit-learn's coordinate descent, with gap-safe screening."""
    from sklearn.linear_model import enet_path

    products = {"precompute": Z.T @ Z, "Xy": y @ Z} if gram else {"precompute": False}
    settings = {"tol": threshold, "max_iter": UNLIMITED, "check_input": False, "copy_X": False}
    return compact(enet_path(Z, y, alphas=alphas, l1_ratio=l1_ratio, **products, **settings)[1])


def celer(Z: NDArray, y: NDArray, alphas: NDArray, l1_ratio: float, threshold: float, gram: bool) -> Path:
    """celer's working sets with dual extrapolation. It has no Gram form."""
    from celer import celer_path

    settings = {"tol": threshold, "max_iter": 100, "prune": True}
    return compact(celer_path(Z, y, "lasso", alphas=alphas, l1_ratio=l1_ratio, **settings)[1])


def adelie(Z: NDArray, y: NDArray, alphas: NDArray, l1_ratio: float, threshold: float, gram: bool) -> Path:
    """adelie's naive or covariance method, with its early exit off."""
    import adelie as ad

    settings = {"alpha": l1_ratio, "lmda_path": alphas, "tol": threshold, "max_iters": UNLIMITED}
    settings |= {"early_exit": False, "progress_bar": False}
    if gram:
        # Its covariance method stops short of the path's end unless rdev_tol is off too.
        state = ad.solver.gaussian_cov((Z.T @ Z).T / len(y), y @ Z / len(y), rdev_tol=0, **settings)
    else:
        state = ad.grpnet(Z, ad.glm.gaussian(y), intercept=False, **settings)
    used = np.unique(state.betas.indices)
    return used, state.betas[:, used].toarray().T


def compact(coef: NDArray) -> Path:
    used = np.flatnonzero(coef.any(axis=1))
    return used, coef[used]
