"""Roots of rising functions, many at once on the host."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# From points to the function's values and slopes there.
Rising = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_MOST_DOUBLINGS = 512  # reaches past the largest response that is accepted
_MOST_STEPS = 1000  # Newton steps down an exponential gain 1 each, and exp overflows at 710
_SETTLED = 1e-13  # a few hundred roundings of a root near 1


def bracket(function: Rising, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points below and above each root, at distances from `start` that double until they hold it."""
    down, up = np.ones(start.shape), np.ones(start.shape)
    for _ in range(_MOST_DOUBLINGS):
        with np.errstate(all="ignore"):  # a value that overflows still has its sign
            is_lower, is_higher = function(start - down)[0] > 0, function(start + up)[0] < 0
        if not (is_lower | is_higher).any():
            break
        down, up = np.where(is_lower, 2 * down, down), np.where(is_higher, 2 * up, up)
    return start - down, start + up


def root_between(function: Rising, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Newton steps inside a shrinking bracket, with bisection wherever they would leave it."""
    root, going = (low + high) / 2, np.ones(low.shape, bool)
    for _ in range(_MOST_STEPS):
        with np.errstate(all="ignore"):  # far from the root the slope underflows, and the bracket takes over
            value, slope = function(root)
            newton = np.where(value == 0, root, root - value / slope)
        low, high = np.where(value < 0, root, low), np.where(value > 0, root, high)
        # A step onto the bracket's other end could be taken back and forth for ever.
        is_inside = ((low < newton) & (newton < high)) | (newton == root)
        moved = np.where(is_inside, newton, (low + high) / 2)
        root, going = np.where(going, moved, root), going & (np.abs(moved - root) > _SETTLED * (1 + np.abs(root)))
        if not going.any():
            break
    return root
