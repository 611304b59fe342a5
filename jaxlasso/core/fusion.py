"""Control over what XLA fuses, for the kernels of every kind."""

import numpy as np
from jax import lax
from jaxtyping import Array


def stored(array: Array) -> Array:
    """The same array, computed once and kept in memory.

    XLA fuses a producer into its consumer even where that repeats the work for every element read, or puts a
    division in the index of a loop that would otherwise use vector instructions. It drops
    `optimization_barrier` before fusing, but never fuses through a scatter, even one that writes nothing.
    """
    # Distinct numbers stay constants; equal ones, or 0 and 1 in that order, would be computed again on every call.
    outside = np.add.outer([0, 1], array.shape).astype(np.int32)
    axes = tuple(range(array.ndim))
    nothing = np.array([1, 0], array.dtype)
    return lax.scatter(array, outside, nothing, lax.ScatterDimensionNumbers((), axes, axes), mode="drop")
