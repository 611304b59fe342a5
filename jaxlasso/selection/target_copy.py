"""The target among the features, which would make any score on new rows perfect."""

from __future__ import annotations

import math

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.core.errors import InputError

_SAME = 1e-6  # of the target's size: a copy may have passed through float32 or text
_MOST_RANGES = 100  # the size that counts, for a target that is far from 0
_BY_CHANCE = 1e-3  # a short or nearly constant target can equal one of many columns by accident
_PROBED_ROWS = 8  # rule out nearly every column before a whole one is read


def refuse_target_copy(data: Data) -> None:
    for y in data.y:
        for copy in _forms(data, y):
            if (column := _equal_column(data.X, copy)) is not None:
                names = data.columns.names
                name = f"{column} (counting from 0)" if names is None else repr(names[data.columns.origin()[column]])
                raise InputError(
                    f"Column {name} is the target itself, so any score on new rows would be false. "
                    "Leave it out of the features."
                )


def _forms(data: Data, y: np.ndarray) -> list[np.ndarray]:
    """What a copy of the target would look like in X."""
    if data.classes is None:
        return [y]
    forms = [y, data.classes[y.astype(int)].astype(float)] if data.classes.dtype.kind in "iuf" else [y]
    if [str(name) for name in data.classes] in data.columns.levels.values():
        forms.append(1.0 * (y == np.bincount(y.astype(int)).argmax()))  # one indicator of a text column
    return forms


def _equal_column(X: np.ndarray, copy: np.ndarray) -> int | None:
    """A missing value in X matches anything."""
    slack = _SAME * min(np.abs(copy).max(), _MOST_RANGES * np.ptp(copy))
    probed = np.argsort(copy)[np.linspace(0, len(copy) - 1, _PROBED_ROWS).astype(int)]
    for column in np.flatnonzero(~(np.abs(X[probed] - copy[probed, None]) > slack).any(axis=0)):
        is_known = ~np.isnan(X[:, column])
        if (np.abs(X[is_known, column] - copy[is_known]) <= slack).all():
            counts = np.unique(copy[is_known], return_counts=True)[1]
            log_orders = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts[counts > 1])
            if log_orders > math.log(X.shape[1] / _BY_CHANCE):
                return int(column)
    return None
