"""The type of an array in code that is written once, for NumPy on the host and for JAX inside a program."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    from jax import Array

Values = TypeVar("Values", np.ndarray, "Array")

# An array of either kind, in code that uses only what both offer. A type checker is shown NumPy's.
AnyArray: TypeAlias = np.ndarray
