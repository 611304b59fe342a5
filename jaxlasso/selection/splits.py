"""From a count, a splitter or a list of index pairs to checked folds."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine import memory
from jaxlasso.selection.copies import whole_copies, with_copies
from jaxlasso.selection.stratified import stratified_folds

Split = tuple[np.ndarray, np.ndarray]
_FEWEST_ROWS = 2  # on either side of a forward fold, where there are enough: one row has no slope and no R²


def make_splits(
    scheme: Any, name: str, data: Data, response: int, rows: np.ndarray, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Split `rows`, which the scheme sees in the order given. Returns training and test rows of the whole table."""
    labels = None if groups is None else groups[rows]
    y = data.y[response, rows]
    if isinstance(scheme, Integral) and data.time_gap is not None:
        return _forward_splits(int(scheme), name, rows, with_copies(labels, data, rows), data.time_gap)
    if isinstance(scheme, Integral):
        strata = None if data.classes is None else y
        pairs = shuffled_splits(int(scheme), name, len(rows), strata, with_copies(labels, data, rows), check_seed(seed))
        return [(rows[train], rows[test]) for train, test in pairs]
    if hasattr(scheme, "split") and not isinstance(scheme, str):
        # A splitter that only counts rows must not cost a copy of the table.
        X = data.X[rows] if data.X.size <= 2**16 or not is_ours_or_sklearns(scheme) else data.X[rows, :1]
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
    splits = [_checked(pair, f"{name} split {i}", rows, groups, data) for i, pair in enumerate(given, 1)]
    return _without_copies(splits, data, rows)


def time_gap(splits: list[Split]) -> int | None:
    """If these splits run forward in time, the fewest rows between a training set and its test rows.

    One split says nothing of time: a test set is often just the end of the table.
    """
    if len(splits) < 2 or any(train.max() > test.min() for train, test in splits):
        return None
    return min(int(test.min() - train.max()) - 1 for train, test in splits)


def reusable(scheme: object, default: object) -> object:
    """A scheme that can be read more than once: a generator of pairs becomes a list, and None the default."""
    if isinstance(scheme, Iterator):
        return list(scheme)
    return default if scheme is None else scheme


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


def check_seed(seed: object) -> int:
    """As in scikit-learn, None and a `RandomState` give another seed each time."""
    if seed is None or isinstance(seed, np.random.RandomState):
        return int((np.random if seed is None else seed).randint(2**31))
    return check_integer(seed, "seed", 0, 2**32 - 1)


def group_name(label: object) -> str:
    """A label for a message. Whole numbers are held as floats, but were not written so."""
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return repr(str(label)) if isinstance(label, str) else str(label)


def is_ours_or_sklearns(scheme: object) -> bool:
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
    if groups is None:
        return _shuffled_folds(folds, n, seed) if strata is None else _splits_of(stratified_folds(folds, strata, seed))
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    kind = GroupKFold if strata is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(kind(folds, shuffle=True, random_state=seed).split(np.empty((n, 0)), strata, groups))
    return splits if all(len(test) for _, test in splits) else _without_empty(splits, groups)


def _without_empty(splits: list[Split], groups: np.ndarray) -> list[Split]:
    """Stratifying a few groups can leave a fold empty. It takes a group from the fold that has the most."""
    held = [list(np.unique(groups[test])) for _, test in splits]
    for own in held:
        if not own:
            own.append(max(held, key=len).pop())
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in (np.isin(groups, own) for own in held)]


def _forward_splits(folds: int, name: str, rows: np.ndarray, groups: np.ndarray | None, gap: int) -> list[Split]:
    """Those folds of scikit-learn's `TimeSeriesSplit` that fit, less the training rows whose group is tested."""
    if folds < 2:
        raise InputError(f"{name} must be at least 2 folds, not {folds}.")
    order, n = np.argsort(rows, kind="stable"), len(rows)
    if n < gap + 2:
        raise InputError(
            f"{name} must run forward in time with a gap of {gap}, as the outer folds do. One such fold takes "
            f"{gap + 2} rows, but a training set has only {n}. Make the first outer training set longer, by fewer "
            "splits or a smaller test_size."
        )
    size = min(max(n // (folds + 1), _FEWEST_ROWS), max(n - gap - _FEWEST_ROWS, 1))
    starts = [start for start in range(n - folds * size, n, size) if start - gap >= _FEWEST_ROWS] or [n - size]
    splits = [(order[: start - gap], order[start : start + size]) for start in starts]
    if groups is not None:
        splits = [(train[~np.isin(groups[train], groups[test])], test) for train, test in splits]
    if not any(len(train) for train, _ in splits):
        raise InputError(f"{name} must run forward in time, as the outer folds do, but no group ends before a fold.")
    return [(rows[train], rows[test]) for train, test in splits if len(train)]


def _without_copies(splits: list[Split], data: Data, rows: np.ndarray) -> list[Split]:
    """Given splits, less the training rows that are copies of a test row."""
    if (label := whole_copies(data, rows)) is None:
        return splits
    apart = [(train[~np.isin(label[train], label[test])], test) for train, test in splits]
    if not all(len(train) for train, _ in apart):
        raise InputError("Every training row of a split is a copy of a test row. Remove the copies from the table.")
    if any(len(new) < len(old) for (new, _), (old, _) in zip(apart, splits, strict=True)):
        data.note("The given folds part exact copies of a row. Copies of a test row were left out of its training set.")
    return apart


@lru_cache(maxsize=8)
def _shuffled_folds(folds: int, n: int, seed: int) -> list[Split]:
    """The folds of scikit-learn's shuffled KFold, which would itself cost as much as a small nested CV."""
    fold = np.empty(n, int)
    sizes = n // folds + (np.arange(folds) < n % folds)
    fold[np.random.RandomState(seed).permutation(n)] = np.repeat(np.arange(folds), sizes)
    return _splits_of(fold)


def _splits_of(fold: np.ndarray) -> list[Split]:
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold.max() + 1)]


def _checked(pair: Any, name: str, rows: np.ndarray, groups: np.ndarray | None, data: Data) -> Split:
    try:
        train, test = map(np.asarray, pair)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a pair of training and test indices.") from None
    train, test = _rows_at(train, rows, name, "training"), _rows_at(test, rows, name, "test")
    in_train = np.zeros(len(data.X), bool)
    in_train[train] = True
    if (shared := test[in_train[test]]).size:
        raise InputError(f"{name} has row {shared[0]} (counting from 0) on both sides, which would leak.")
    if groups is not None and (shared := np.intersect1d(groups[train], groups[test])).size:
        whose = "" if data.grouped_by is None else f" of '{data.grouped_by}'"
        raise InputError(
            f"{name} puts group {group_name(shared[0])}{whose} on both sides, which would leak. "
            "Use a number of folds, or a splitter that knows groups. If its rows are independent, set groups to none."
        )
    return train, test


def _rows_at(side: np.ndarray, rows: np.ndarray, name: str, role: str) -> np.ndarray:
    index = np.flatnonzero(side) if side.dtype == bool and side.shape == rows.shape else side
    if not index.size:
        raise InputError(f"{name} has no {role} rows.")
    if index.ndim == 1 and index.dtype.kind in "iu":
        with suppress(ValueError):  # unlike plain indexing, this refuses negative numbers
            return np.asarray(rows[np.ravel_multi_index((index.astype(np.intp, copy=False),), rows.shape)])
    raise InputError(f"The {role} indices of {name} must be integers from 0 to {len(rows) - 1}.")
