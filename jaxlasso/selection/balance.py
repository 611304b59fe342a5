"""Class counts in training sets.

Whatever a test fold holds, its training set lacks. So a model's intercept leans away from the classes that it is
tested on, and an empty model scores below chance. Leaving a few rows out of training removes that lean.
"""

from __future__ import annotations

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.core.errors import InputError
from jaxlasso.core.metrics import likeliest
from jaxlasso.selection.splits import Split

LABEL_SCORES = frozenset({"accuracy", "balanced_accuracy"})
_MOST_LOST = 0.5  # of a training set, where its counts must be made equal
_MOST_TRIMMED = 0.2  # of a training set, where only its commonest class is at stake
_ROUNDING = 1e-9


def one_class_each(splits: list[Split], y: np.ndarray, weight: np.ndarray) -> bool:
    return all(np.count_nonzero(np.bincount(y[test].astype(int), weight[test])) < 2 for _, test in splits)


def same_counts(splits: list[Split], y: np.ndarray, weight: np.ndarray) -> bool:
    totals = _totals([train for train, _ in splits], y, weight)
    return bool(np.allclose(totals, totals[0], rtol=_ROUNDING, atol=0))


def lacks_a_class(splits: list[Split], y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each split, whether its test rows lack a class that another's have."""
    has = _totals([test for _, test in splits], y, weight) > 0
    return np.asarray((has.any(axis=0) & ~has).any(axis=1))


def balanced(
    splits: list[Split], name: str, stratified: bool, data: Data, response: int, weight: np.ndarray, seed: int
) -> list[Split]:
    """The splits, with rows left out of training where an empty model would otherwise score below chance.

    stratified: the folds were drawn here, to keep the classes in proportion. Folds that were given are changed only
        if no test fold holds two classes, as under leave-one-out.
    """
    if data.classes is None or len(splits) < 2:
        return splits
    y = data.y[response].astype(int)
    if one_class_each(splits, y, weight) and _are_complementary(splits):
        keep = _equal_counts(splits, name, y, weight)
        note = (
            "No test fold holds two classes. Rows were left out of each training set at random, so that all have the "
            "same class counts and their models can be compared."
        )
    elif stratified and data.offset is None:
        keep = _same_commonest(splits, y, weight)
        note = (
            "The commonest class differed between training sets, which would put accuracy below chance on noise. "
            "A few rows were left out of them at random to prevent that."
        )
    else:
        return splits
    if (keep == _counts(splits, y, weight)).all():
        return splits
    data.note(note)
    random = np.random.default_rng(seed)
    return [
        (_cut(train, y, weight, own, data.groups, random), test)
        for (train, test), own in zip(splits, keep, strict=True)
    ]


def _totals(row_lists: list[np.ndarray], y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(lists, classes) weights."""
    classes = int(y.max()) + 1
    return np.array([np.bincount(y[rows].astype(int), weight[rows], classes) for rows in row_lists])


def _counts(splits: list[Split], y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(splits, classes) training rows that have weight."""
    return _totals([train for train, _ in splits], y, 1.0 * (weight > 0)).astype(int)


def _are_complementary(splits: list[Split]) -> bool:
    """Whether each training set is the rest of one table. Folds that run forward in time are not, and do not lean."""
    trained, tested = (np.unique(np.concatenate(side)) for side in zip(*splits, strict=True))
    return bool(np.isin(tested, trained).all())


def _row_weights(y: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """The weight of each class's rows, or None if they differ within a class."""
    heaviest = np.zeros(y.max() + 1)
    np.maximum.at(heaviest, y, weight)
    return heaviest if ((weight == heaviest[y]) | (weight == 0)).all() else None


def _equal_counts(splits: list[Split], name: str, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    counts = _counts(splits, y, weight)
    least = counts.min(axis=0)
    if _row_weights(y, weight) is None:
        cause = "the sample weights differ within a class"
    elif np.count_nonzero(least) < 2:
        cause = "a class lies wholly in one fold"
    elif least.sum() < (1 - _MOST_LOST) * counts.sum(axis=1).mean():
        cause = "that would leave out most rows"
    else:
        return np.broadcast_to(least, counts.shape)
    raise InputError(
        f"Each test fold of {name} holds one class, so its scores would be biased unless every training set had the "
        f"same class counts. They cannot be made so, because {cause}. Use fewer, larger folds that mix the classes."
    )


def _same_commonest(splits: list[Split], y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Counts under which every training set has the same commonest class, if that wins back more than one row."""
    counts = _counts(splits, y, weight)
    if (row_weight := _row_weights(y, weight)) is None:
        return counts
    trained, tested = counts * row_weight, _totals([test for _, test in splits], y, weight)
    commonest = int(likeliest(trained[0] + tested[0]))
    lost = tested[:, commonest].sum() - tested[np.arange(len(splits)), likeliest(trained)].sum()
    if lost <= row_weight.max() * (1 + _ROUNDING):
        return counts
    # A tie goes to the first class, so those before the commonest must fall short of it.
    nudge = np.where(np.arange(len(row_weight)) < commonest, -_ROUNDING, _ROUNDING)
    most = np.floor(trained[:, [commonest]] / np.where(row_weight > 0, row_weight, 1) + nudge).astype(int)
    keep = np.clip(most, 0, counts)
    is_affordable = (keep.sum(axis=1) >= (1 - _MOST_TRIMMED) * counts.sum(axis=1)).all()
    return keep if is_affordable else counts


def _cut(
    train: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    keep: np.ndarray,
    groups: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """`train` with `keep` rows of each class. Rows go a group at a time, as the test rows did."""
    unit = np.unique(train if groups is None else groups[train], return_inverse=True)[1]
    order = np.argsort(random.permutation(unit.max() + 1)[unit], kind="stable")
    order = order[weight[train[order]] > 0]
    surplus = [order[y[train[order]] == number][count:] for number, count in enumerate(keep)]
    return np.delete(train, np.concatenate(surplus))
