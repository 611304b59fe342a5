"""Rows that are copies of each other, as opposed to equal by chance. A split must not part them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data

_FEW_VALUES = 10  # a column with no more distinct values than this is not continuous
_BY_CHANCE = 0.05  # rows are copies where a row has a twin by chance less often than this
_COLUMNS_AT_ONCE = 256  # the first of these settle a wide table


class _Equal(NamedTuple):
    """Labels that are shared by rows with the same features, and by those that also have the same responses."""

    features: np.ndarray
    whole: np.ndarray
    responses: np.ndarray  # as they were given, before any permutation


def with_copies(groups: np.ndarray | None, data: Data, rows: np.ndarray) -> np.ndarray | None:
    """Groups of `rows` under which copies stay together, as do a bootstrap's repeats."""
    identity = _identity(data, rows)
    if np.bincount(identity).max() == 1:
        return groups
    _, first, copies = np.unique(identity, return_index=True, return_inverse=True)
    if groups is None:
        return first[copies]
    from scipy.sparse import coo_array, csgraph

    _, leader, member = np.unique(groups, return_index=True, return_inverse=True)
    if (member == member[first[copies]]).all():
        return groups
    each = np.tile(np.arange(len(rows)), 2)
    links = coo_array((np.ones(len(each)), (each, np.r_[first[copies], leader[member]])), (len(rows),) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def whole_copies(data: Data, rows: np.ndarray) -> np.ndarray | None:
    """A label for each row of the table, if some of `rows` are copies and all copies repeat their response too."""
    if (equal := _equal_rows(data)) is None:
        return None
    distinct = len(np.unique(_identity(data, rows)))
    return equal.whole if distinct == len(np.unique(equal.whole[rows])) < len(np.unique(rows)) else None


def _identity(data: Data, rows: np.ndarray) -> np.ndarray:
    """A label for each of `rows` that only its copies share. Other rows of the table have no say."""
    if (equal := _equal_rows(data)) is None:
        return rows
    distinct = rows[np.unique(equal.features[rows], return_index=True)[1]]
    if _twins_are_rare(data, rows) or _has_continuous(data.X[distinct]):
        return np.asarray(equal.features[rows])
    # Few combinations of features: only a response that is otherwise never repeated shows a copy.
    distinct = rows[np.unique(equal.whole[rows], return_index=True)[1]]
    values = len(np.unique(equal.responses[distinct], axis=0))
    return np.asarray(equal.whole[rows]) if values > max(_FEW_VALUES, (1 - _BY_CHANCE) * len(distinct)) else rows


def _equal_rows(data: Data) -> _Equal | None:
    """None if all rows differ."""
    if "equal rows" not in data.cache:
        data.cache["equal rows"] = None
        probe = np.sort(np.nansum(data.X[:, :: max(data.X.shape[1] // 8, 1)], axis=1))
        if not (probe[1:] > probe[:-1]).all() and (features := _labels(data.X)).max() + 1 < len(data.X):
            data.cache["equal rows"] = _Equal(features, _labels(np.c_[features, data.y.T]), data.y.T)
    equal: _Equal | None = data.cache["equal rows"]
    return equal


def _labels(values: np.ndarray) -> np.ndarray:
    """As `np.unique` numbers the rows, with half of its copies of the table."""
    whole_rows = np.add(values, 0.0, order="C").view(f"V{8 * values.shape[1]}").ravel()  # adding 0 turns -0 into 0
    order = whole_rows.argsort()
    ordered, labels = whole_rows[order], np.empty(len(order), int)
    labels[order] = np.r_[0, np.cumsum(ordered[1:] != ordered[:-1])]
    return labels


def _twins_are_rare(data: Data, rows: np.ndarray) -> bool:
    """Whether a row would seldom have a twin, were each column shuffled on its own."""
    twins, is_level = len(rows) - 1.0, np.zeros(data.X.shape[1], bool)
    for block in data.columns.level_blocks().values():
        twins *= (data.X[rows, block].mean(axis=0) ** 2).sum()
        is_level[block] = True
    numbers = np.flatnonzero(~is_level)
    for first in range(0, len(numbers), _COLUMNS_AT_ONCE):
        if twins < _BY_CHANCE:
            break
        twins *= _agreement(data.X[np.ix_(rows, numbers[first : first + _COLUMNS_AT_ONCE])]).prod()
    return bool(twins < _BY_CHANCE)


def _agreement(columns: np.ndarray) -> np.ndarray:
    """For each column, the chance that two draws from it are equal: the sum of its values' squared shares."""
    ordered = np.sort(np.nan_to_num(columns, nan=np.inf), axis=0)
    position = np.arange(len(ordered))[:, None]
    is_new = np.r_[np.ones_like(ordered[:1], bool), ordered[1:] != ordered[:-1]]
    earlier = position - np.maximum.accumulate(is_new * position, axis=0)  # equal values before each one
    return np.asarray((2 * earlier + 1).sum(axis=0) / len(ordered) ** 2)


def _has_continuous(distinct_rows: np.ndarray) -> bool:
    values = (np.diff(np.sort(distinct_rows, axis=0), axis=0) > 0).sum(axis=0) + 1
    fractional = (distinct_rows % 1 > 0).any(axis=0)
    return bool(((values > _FEW_VALUES) & (fractional | (2 * values > len(distinct_rows)))).any())
