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
_DIGITS = range(3, 8)  # of the target's range that a rounded copy keeps. Fewer is a coarse grade; more is `_SAME`


def refuse_target_copy(data: Data) -> None:
    for y in data.y:
        for copy, among in _forms(data, y):
            if (column := _equal_column(data.X, copy, among)) is not None:
                names = data.columns.names
                name = f"{column} (counting from 0)" if names is None else repr(names[data.columns.origin()[column]])
                raise InputError(
                    f"Column {name} is the target itself, so any score on new rows would be false. "
                    "Leave it out of the features."
                )


def _forms(data: Data, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """What a copy of the target would look like in X, and the columns in which it would be one.

    A text column is a copy only under the target's own labels, or as 0 and 1. Under others it is a good predictor.
    """
    numbers, same_labels = np.ones(data.X.shape[1], bool), np.zeros(data.X.shape[1], bool)
    classes = set() if data.classes is None else {str(name) for name in data.classes}
    for name, block in data.columns.level_blocks().items():
        levels = set(data.columns.levels[name])
        numbers[block], same_labels[block] = levels == {"0", "1"}, levels == classes
    forms = [(y, numbers)]
    if np.isin(y, (0, 1)).all():
        forms.append((1 - y, numbers))
    if data.classes is not None and data.classes.dtype.kind in "iuf":
        forms.append((data.classes[y.astype(int)].astype(float), numbers))
    if same_labels.any():
        forms.append((1.0 * (y == np.bincount(y.astype(int)).argmax()), same_labels))  # one of its indicators
    return forms


def _equal_column(X: np.ndarray, copy: np.ndarray, among: np.ndarray) -> int | None:
    """A column whose every value is that of `copy`, perhaps rounded. A missing value in X matches anything."""
    if not (spread := np.ptp(copy)):
        return None
    slack = _SAME * min(np.abs(copy).max(), _MOST_RANGES * spread)
    units = 10.0 ** (math.floor(math.log10(spread)) + 1 - np.array(_DIGITS))  # of the last digit that is kept
    probed = np.argsort(copy)[np.linspace(0, len(copy) - 1, _PROBED_ROWS).astype(int)]
    for column in np.flatnonzero(among & ~(np.abs(X[probed] - copy[probed, None]) > slack + units[0]).any(axis=0)):
        is_known = ~np.isnan(X[:, column])
        x, error = X[is_known, column, None], np.abs(X[is_known, column] - copy[is_known])
        is_rounded = (np.abs(x - np.round(x / units) * units) <= _SAME * np.abs(x)) & (
            error[:, None] <= units / 2 + slack
        )
        if ((error <= slack) | is_rounded.any(axis=1)).all():
            counts = np.unique(copy[is_known], return_counts=True)[1]
            log_orders = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts[counts > 1])
            if log_orders > math.log(X.shape[1] / _BY_CHANCE):
                return int(column)
    return None
