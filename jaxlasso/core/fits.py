"""What a model returns for a batch of lanes and points."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from jaxlasso.core.data import Data


class Status(IntEnum):
    """How a fit ended. Failure is a value, so that it survives `vmap` and spares the other lanes."""

    CONVERGED = 0
    UNFINISHED = 1  # missed its tolerance; usable, and flagged
    DIVERGED = 2  # never chosen
    ABSENT = 3  # not on this lane's grid


class Store(Protocol):
    """The fitted parameters of every lane and point."""

    def predict(self, data: Data, rows: np.ndarray | slice, lane: int, points: slice = slice(None)) -> np.ndarray:
        """The linear predictor without the offset: (points, rows), with a last axis for many classes."""
        ...

    def state(self, lane: int, point: int) -> dict[str, Any]:
        """The attributes of the fitted estimator, such as `coef_`."""
        ...


@dataclass(frozen=True)
class Fits:
    """Every array is (lanes, points).

    `measures` may hold `loss` (on the lanes' test rows), `gap` (relative duality gap), `size` (non-zero slopes, or
    degrees of freedom), `deviance` (weighted RSS for least squares), `bound` (largest stable step) and `optimum` (the
    least value of an objective that the fit recorded).
    """

    status: np.ndarray
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    store: Store | None = None
