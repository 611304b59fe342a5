"""The split schemes that the command and sweep specs name, as splitters or lists of index pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxlasso
from jaxlasso.io.dataset import Dataset
from jaxlasso.selection.inputs import check_data
from jaxlasso.selection.splits import Split, make_splits

_MONTE_CARLO_FOLDS = 5  # each Monte Carlo split tests on a fifth of the rows


class LeaveOneOut:
    """Leave out one row, or one group where there are groups or exact copies."""

    keeps_copies_together = True

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        labels = np.arange(len(X)) if groups is None else groups
        for label in np.unique(labels):
            yield np.flatnonzero(labels != label), np.flatnonzero(labels == label)


def splitter(scheme: tuple[str, int], seed: int) -> Any:
    kind, count = scheme
    if kind == "folds":
        return count
    if kind == "loo":
        return LeaveOneOut()
    return (jaxlasso.Blocked3x2 if kind == "3x2" else jaxlasso.FiveByTwo)(seed)


def whole_table(scheme: tuple[str, int], repeats: int, model: Any, data: Dataset, y: Any, seed: int) -> Any:
    """The splits of all rows. Repeats are further shuffles, so they respect groups, classes and copies."""
    kind, count = scheme
    if data.splits is not None:
        return data.splits
    if kind != "mc" and repeats == 1:
        return splitter(scheme, seed)
    checked, rows = check_data(model, data.X, y), np.arange(len(y))

    def shuffle(folds: int, number: int) -> list[Split]:
        own_seed = seed if number == 0 else int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
        return make_splits(folds, "outer", checked, 0, rows, data.groups, own_seed)

    if kind == "mc":
        return [shuffle(_MONTE_CARLO_FOLDS, number)[0] for number in range(count)]
    return [split for number in range(repeats) for split in shuffle(count, number)]
