"""Sample weights, for the models that weigh their sum against a parameter."""

from __future__ import annotations

import numpy as np

from jaxlasso.selection.criteria import check_sample_size

_STANDARD_ERRORS = 4  # a fold's mean weight falls further short of the table's less than once in 30,000


def check_frequencies(train: np.ndarray, user: str) -> None:
    """Refuse row sets whose weights average under 1, unless by the luck of a fold from weights that average 1."""
    rows = (train > 0).sum(axis=1)
    mean = train.sum(axis=1) / rows
    if (low := mean < 1).any():
        own = train[low]
        error = np.sqrt(np.where(own > 0, (own - mean[low, None]) ** 2, 0).sum(axis=1)) / rows[low]
        check_sample_size(own[mean[low] + _STANDARD_ERRORS * error < 1], user)
