"""Shapes rounded up to buckets, so that data of a slightly different size reuses a compiled program."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jaxlasso.core.data import Rows
from jaxlasso.linear.candidates import first_marked

_COARSE = (32, 48, 80, 128, 208, 320, 512)  # about 1.6 times apart


def fine_class(size: int) -> int:
    """`size` rounded up to one of three steps in each doubling: 64, 80, 104, 128, 160, and so on."""
    if size <= 64:
        return next(step for step in (8, 16, 24, 32, 48, 64) if step >= size)
    unit = 1 << (int(size - 1).bit_length() - 4)
    return next(step * unit for step in (10, 13, 16) if step * unit >= size)


def size_class(size: int) -> int:
    """`size` rounded up to a few coarse classes while compiling costs more than padding, and finely past that."""
    return next((step for step in _COARSE if step >= size), None) or fine_class(size)


def bucket(size: int, least: int = 8) -> int:
    """`size` rounded up to a multiple of `least`, and past 128 to one of eight steps between powers of two."""
    step = max(least, 1 << max(int(size - 1).bit_length() - 4, 0))
    return max(-(-int(size) // step), 1) * step


def pad(array: np.ndarray, size: int, axis: int = -1, fill: Any = 0) -> np.ndarray:
    """`array` lengthened to `size` along an axis."""
    if array.shape[axis] == size:
        return array
    shape = list(array.shape)
    shape[axis] = size
    padded = np.full(shape, fill, array.dtype)
    padded[tuple(slice(length) for length in array.shape)] = array
    return padded


def compact(weight: np.ndarray, capacity: int | None = None) -> Rows:
    """The rows of each row set in `weight` (row sets, n) as positions and weights, padded to a bucket."""
    present = weight > 0
    count = present.sum(axis=1)
    used = np.arange(capacity or bucket(count.max())) < count[:, None]
    position = np.repeat(present.argmax(axis=1).astype(np.int32)[:, None], used.shape[1], axis=1)
    position[used] = np.nonzero(present)[1]
    packed = np.zeros(used.shape)
    packed[used] = weight[present]
    return Rows(position, packed)


def positions_of(marked: np.ndarray, most: int) -> np.ndarray:
    """The positions marked in each row, padded with -1 to the bucket of `most`."""
    return np.asarray(first_marked(marked, bucket(most)))


def marked_at(positions: np.ndarray, used: np.ndarray, width: int) -> np.ndarray:
    """Rows of this width that are true at the `used` positions."""
    marked = np.zeros((len(used), width), bool)
    marked[np.nonzero(used)[0], positions[used]] = True
    return marked


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros on a 64-byte boundary, which JAX's CPU client uses in place instead of copying."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)
