"""From a count, a splitter or a list of index pairs to checked folds."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine import memory

Split = tuple[np.ndarray, np.ndarray]
_FEW_VALUES = 10  # a column with no more distinct values than this is not continuous


def make_splits(
    scheme: Any, name: str, data: Data, response: int, rows: np.ndarray, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Split `rows`, which the scheme sees in the order given. Returns training and test rows of the whole table."""
    labels = None if groups is None else groups[rows]
    y = data.y[response, rows]
    if isinstance(scheme, Integral):
        strata = None if data.classes is None else y
        pairs = shuffled_splits(int(scheme), name, len(rows), strata, with_copies(labels, data, rows), check_seed(seed))
        return [(rows[train], rows[test]) for train, test in pairs]
    if hasattr(scheme, "split") and not isinstance(scheme, str):
        # A splitter that only counts rows must not cost a copy of the table.
        X = data.X[rows] if data.X.size <= 2**16 or not _is_ours_or_sklearns(scheme) else data.X[rows, :1]
        if getattr(scheme, "keeps_copies_together", False):
            labels = with_copies(labels, data, rows)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            try:
                by_class = data.classes is not None and hasattr(scheme, "split_strata")
                given = list((scheme.split_strata if by_class else scheme.split)(X, y, labels))
            except ValueError as error:
                raise InputError(f"{name}: {error}") from None
    elif isinstance(scheme, Iterable) and not isinstance(scheme, str):
        given = list(scheme)
    else:
        raise InputError(f"{name} must be a number of folds, a splitter or a list of index pairs, not {scheme!r}.")
    if not given:
        raise InputError(f"{name} gives no splits.")
    return [_checked(pair, f"{name} split {i}", rows, groups) for i, pair in enumerate(given, 1)]


def reusable(scheme: Any) -> Any:
    """A scheme that can be read more than once: a generator of pairs becomes a list."""
    return list(scheme) if hasattr(scheme, "__next__") else scheme


def as_weights(row_lists: list[np.ndarray], weight: np.ndarray) -> np.ndarray:
    """One row set for each list of rows. A row that is listed twice counts twice."""
    count, n = len(row_lists), len(weight)
    memory.require(40 * count * n, f"Holding {count:,} folds of {n:,} rows")
    lane = np.repeat(np.arange(count) * n, [len(rows) for rows in row_lists])
    return np.bincount(lane + np.concatenate(row_lists), minlength=count * n).reshape(count, n) * weight


def as_lanes(splits: list[Split], weight: np.ndarray, response: np.ndarray) -> Lanes:
    """A lane for each split."""
    train, test = (as_weights(list(side), weight) for side in zip(*splits, strict=True))
    return Lanes(require_weight(train), response, test)


def require_weight(train: np.ndarray) -> np.ndarray:
    if not train.any(axis=1).all():
        raise InputError("A fold has no training rows with a non-zero sample weight.")
    return train


def check_seed(seed: Any) -> int:
    return check_integer(seed, "seed", 0, 2**32 - 1)


def _is_ours_or_sklearns(scheme: Any) -> bool:
    return type(scheme).__module__.partition(".")[0] in ("sklearn", "jaxlasso")


def shuffled_splits(
    folds: int, name: str, n: int, strata: np.ndarray | None, groups: np.ndarray | None, seed: int
) -> list[Split]:
    if folds < 2:
        raise InputError(f"{name} must be at least 2 folds, not {folds}.")
    if folds > n:
        raise InputError(f"{name} asks for {folds} folds, but there are only {n} rows to split (n_samples={n}).")
    if groups is not None and folds > (count := len(np.unique(groups))):
        raise InputError(
            f"{name} asks for {folds} folds, but the rows to split form only {count} groups "
            "(exact copies of a row count as one)."
        )
    if strata is not None and np.unique(strata, return_counts=True)[1].max() < folds:
        strata = None  # no class can reach every fold, as in leave-one-out
    if strata is None and groups is None:
        return _shuffled_folds(folds, n, seed)
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    kind = GroupKFold if strata is None else StratifiedKFold if groups is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(kind(folds, shuffle=True, random_state=seed).split(np.empty((n, 0)), strata, groups))


@lru_cache(maxsize=8)
def _shuffled_folds(folds: int, n: int, seed: int) -> list[Split]:
    """The folds of scikit-learn's shuffled KFold, which would itself cost as much as a small nested CV."""
    fold = np.empty(n, int)
    sizes = n // folds + (np.arange(folds) < n % folds)
    fold[np.random.RandomState(seed).permutation(n)] = np.repeat(np.arange(folds), sizes)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def _checked(pair: Any, name: str, rows: np.ndarray, groups: np.ndarray | None) -> Split:
    try:
        train, test = (np.asarray(side) for side in pair)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a pair of training and test indices.") from None
    sides = []
    for side, role in ((train, "training"), (test, "test")):
        index = np.flatnonzero(side) if side.dtype == bool and side.shape == rows.shape else side
        if not index.size:
            raise InputError(f"{name} has no {role} rows.")
        if index.ndim != 1 or index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(rows):
            raise InputError(f"The {role} indices of {name} must be integers from 0 to {len(rows) - 1}.")
        sides.append(rows[index])
    train, test = sides
    in_train = np.zeros(rows.max() + 1, bool)
    in_train[train] = True
    if (shared := test[in_train[test]]).size:
        raise InputError(f"{name} has row {shared[0]} (counting from 0) on both sides, which would leak.")
    if groups is not None and (shared := np.intersect1d(groups[train], groups[test])).size:
        raise InputError(
            f"{name} puts group {shared.tolist()[0]!r} on both sides, which would leak. "
            "Use a number of folds, or a splitter that knows groups."
        )
    return train, test


def with_copies(groups: np.ndarray | None, data: Data, rows: np.ndarray) -> np.ndarray | None:
    """Groups under which exact copies of a row with continuous features stay together, as do a bootstrap's repeats."""
    if "copies" not in data.cache:
        data.cache["copies"] = _copy_labels(data.X)
    identity = rows
    if (labels := data.cache["copies"]) is not None:
        distinct = rows[np.unique(labels[rows], return_index=True)[1]]
        identity = labels[rows] if _has_continuous(data.X[distinct]) else rows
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


def _copy_labels(X: np.ndarray) -> np.ndarray | None:
    """A label for each distinct row, or None if all rows differ."""
    probe = np.sort(X[:, :: max(X.shape[1] // 8, 1)].sum(axis=1))
    if (probe[1:] > probe[:-1]).all():
        return None
    whole_rows = np.ascontiguousarray(X + 0.0).view(f"V{8 * X.shape[1]}").ravel()  # adding 0 turns -0 into 0
    distinct, labels = np.unique(whole_rows, return_inverse=True)
    return labels if len(distinct) < len(X) else None


def _has_continuous(distinct_rows: np.ndarray) -> bool:
    values = (np.diff(np.sort(distinct_rows, axis=0), axis=0) > 0).sum(axis=0) + 1
    fractional = (distinct_rows % 1 > 0).any(axis=0)
    return bool(((values > _FEW_VALUES) & (fractional | (2 * values > len(distinct_rows)))).any())
