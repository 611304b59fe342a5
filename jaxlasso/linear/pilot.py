"""The pilot fit of ISIS and the adaptive elastic net, the least BIC on a short path, for NumPy and JAX."""

from __future__ import annotations

from typing import Any

import numpy as np

AnyArray = Any  # a NumPy or JAX array
RATIOS = np.geomspace(1, 0.01, 30)
# A top that is known only to rounding could let one column in, and the empty model would be missing from the
# path.
CLEARANCE = 1 + 1e-10
_TINY = np.finfo(float).tiny


def bic(mean_square: AnyArray, size: AnyArray, m: AnyArray) -> AnyArray:
    """BIC / m. As under every criterion, only fits with at most m / 2 slopes compete."""
    xp = mean_square.__array_namespace__()
    return xp.where(size <= m / 2, xp.log(xp.maximum(mean_square, _TINY)) + size * xp.log(m) / m, xp.inf)


def adaptive_weights(coef: AnyArray, sd: AnyArray, m: AnyArray, gamma: AnyArray) -> AnyArray:
    """(|b| / sd(y) + 1/m)^−gamma for the pilot's coefficients b, divided by the least of them.

    The division changes no fit, since the top of the path moves with it, and it keeps a large gamma in range.
    """
    xp = coef.__array_namespace__()
    size = xp.abs(coef) / xp.where(sd > 0, sd, 1) + 1 / m
    return xp.exp(xp.minimum(gamma * xp.log(size.max(axis=-1, keepdims=True) / size), 200))
