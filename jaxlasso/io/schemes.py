"""The split schemes that the command and sweep specs name, as splitters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxlasso
from jaxlasso.io.dataset import Dataset
from jaxlasso.selection.splits import Split, shuffled_splits

_MONTE_CARLO_FOLDS = 5  # each Monte Carlo split tests on a fifth of the rows


class LeaveOneOut:
    """Leave out one row, or one group where there are groups or exact copies."""

    keeps_copies_together = True

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        labels = np.arange(len(X)) if groups is None else groups
        for label in np.unique(labels):
            yield np.flatnonzero(labels != label), np.flatnonzero(labels == label)


@dataclass(frozen=True)
class Shuffles:
    """Several shuffles into folds, of which the first `used` are tested.

    The folds are drawn anew for each response, so that a permuted one is stratified just as the real one is.
    """

    folds: int
    repeats: int
    seed: int
    used: int | None = None
    keeps_copies_together = True

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        return self.split_strata(X, None, groups)

    def split_strata(self, X: Any, strata: np.ndarray | None, groups: Any) -> Iterator[Split]:
        for number in range(self.repeats):
            seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0]) if number else self.seed
            yield from shuffled_splits(self.folds, "the scheme", len(X), strata, groups, seed)[: self.used]


def splitter(scheme: tuple[str, int], seed: int) -> Any:
    kind, count = scheme
    if kind == "folds":
        return count
    if kind == "loo":
        return LeaveOneOut()
    return (jaxlasso.Blocked3x2 if kind == "3x2" else jaxlasso.FiveByTwo)(seed)


def whole_table(scheme: tuple[str, int], repeats: int, data: Dataset, seed: int) -> Any:
    """The scheme that splits all rows."""
    kind, count = scheme
    if data.splits is not None:
        return data.splits
    if kind == "mc":
        return Shuffles(_MONTE_CARLO_FOLDS, count, seed, used=1)
    return splitter(scheme, seed) if repeats == 1 else Shuffles(count, repeats, seed)
