"""The few operations on a batch of lanes that NumPy and JAX spell differently. Lanes are the first axis."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from jaxlasso.core.arrays import AnyArray

_FEW_ROWS = 48
_BAND = 224  # rows of a large Gram matrix, which are mirrored while they are in cache


def pick(values: AnyArray, index: AnyArray) -> AnyArray:
    """Each lane's values at its own positions."""
    return values[np.arange(len(index)).reshape(-1, *[1] * (index.ndim - 1)), index]


def scattered(base: AnyArray, index: AnyArray, values: AnyArray | float) -> AnyArray:
    """A copy of `base` with `values` at each lane's own positions, which must differ."""
    at = np.arange(len(index))[:, None], index
    if not isinstance(base, np.ndarray):
        return base.at[at].set(values)
    changed = base.copy()
    changed[at] = values
    return changed


def largest(scores: AnyArray, count: int) -> AnyArray:
    """The positions of each lane's `count` largest scores, in rising order of position."""
    xp, size = scores.__array_namespace__(), scores.shape[1]
    if count == size:
        return xp.broadcast_to(xp.arange(size), scores.shape)
    scores = scores.astype(np.float32)
    if isinstance(scores, np.ndarray):
        return np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    return xp.sort(jax.lax.top_k(scores, count)[1], axis=1)


def gram(x: AnyArray) -> AnyArray:
    """x xᵀ for each lane. NumPy would compute one triangle and mirror it, which can take longer than the other does."""
    lanes, size, rows = x.shape
    if isinstance(x, np.ndarray) and size > 4 * _BAND:
        product = np.empty((lanes, size, size))
        for first in range(0, size, _BAND):
            band, last = slice(first, first + _BAND), first + _BAND
            np.matmul(x[:, band], x[:, :last].mT, out=product[:, band, :last])
            product[:, :first, band] = product[:, band, :first].mT
        return product
    thrashes_cache = size % 128 == 0  # the entries of a column then fall in a few of its sets
    return x @ (x.copy() if rows <= _FEW_ROWS * (4 if thrashes_cache else 1) else x).mT


def by_lane(function: Callable[..., AnyArray], *arrays: AnyArray) -> AnyArray:
    """A function of one lane, applied to each."""
    if isinstance(arrays[0], np.ndarray):
        return np.stack([function(*own) for own in zip(*arrays, strict=True)])
    return jax.vmap(function)(*arrays)


def padded(array: AnyArray, *sizes: int) -> AnyArray:
    """`array` with its last axes lengthened to these sizes by zeros."""
    shape, own = (*array.shape[: -len(sizes)], *sizes), tuple(map(slice, array.shape))
    if shape == array.shape:
        return array
    if not isinstance(array, np.ndarray):
        return jax.numpy.zeros(shape, array.dtype).at[own].set(array)
    longer = np.zeros(shape, array.dtype)
    longer[own] = array
    return longer


def after(first: AnyArray, rest: AnyArray) -> AnyArray:
    """The two, joined along the axis after the lanes."""
    return rest.__array_namespace__().concatenate([first, rest], axis=1) if first.shape[1] else rest


def repeated_to(array: AnyArray, size: int) -> AnyArray:
    """`array` with its last axis lengthened by repeats of its last entry."""
    return array[..., np.minimum(np.arange(size), array.shape[-1] - 1)]
