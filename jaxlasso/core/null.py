"""The model with an intercept alone: the baseline of every score, and where paths and trees start."""

from __future__ import annotations

import numpy as np

from jaxlasso.core.data import Data, Lanes


def null_level(data: Data, lanes: Lanes, intercept: bool = True) -> np.ndarray:
    """(lanes, predictors): the intercept that fits each lane's training rows best, beside `data.offset`."""
    if not intercept:
        return np.zeros((lanes.size, data.loss.predictors))
    share = lanes.train / lanes.train.sum(axis=1, keepdims=True)
    return data.loss.null_level(data.y[lanes.response], share, data.offset)
