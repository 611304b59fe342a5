"""Splitters that halve the rows several times and use each halving both ways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxlasso.selection.inputs import check_groups
from jaxlasso.selection.splits import Split, check_seed, shuffled_splits


@dataclass(frozen=True)
class _Halvings:
    """A scikit-learn splitter that keeps groups whole. For a classifier, the verbs also stratify it."""

    seed: int = 0

    halvings: ClassVar[int]
    keeps_copies_together: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_seed(self.seed)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 2 * self.halvings

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Training and test rows. Splits 2i and 2i + 1 are the same halves, exchanged."""
        return self.split_strata(X, None, groups)

    def split_strata(self, X: Any, strata: np.ndarray | None, groups: Any) -> Iterator[Split]:
        """As `split`, with each label of `strata` spread evenly."""
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        for one, other in self._halves(rows, strata, check_groups(groups, rows)):
            yield one, other
            yield other, one

    def _halves(self, rows: int, strata: np.ndarray | None, groups: np.ndarray | None) -> list[Split]:
        raise NotImplementedError


@dataclass(frozen=True)
class Blocked3x2(_Halvings):
    """Blocked 3×2 CV: four shuffled blocks, halved as 12|34, 13|24 and 14|23, each used both ways.

    Any two training sets that are not complements share exactly one block, which `compare` relies on for its
    t test.
    """

    halvings = 3

    def _halves(self, rows: int, strata: np.ndarray | None, groups: np.ndarray | None) -> list[Split]:
        block, seed = np.empty(rows, int), check_seed(self.seed)
        for number, (_, own) in enumerate(shuffled_splits(4, "Blocked3x2", rows, strata, groups, seed)):
            block[own] = number
        firsts = [(block == 0) | (block == partner) for partner in (1, 2, 3)]
        return [(np.flatnonzero(first), np.flatnonzero(~first)) for first in firsts]


@dataclass(frozen=True)
class FiveByTwo(_Halvings):
    """5×2 cross-validation (Dietterich, 1998): five independent halvings, each used both ways."""

    halvings = 5

    def _halves(self, rows: int, strata: np.ndarray | None, groups: np.ndarray | None) -> list[Split]:
        seeds = np.random.SeedSequence(check_seed(self.seed)).generate_state(self.halvings).tolist()
        return [shuffled_splits(2, "FiveByTwo", rows, strata, groups, seed)[0] for seed in seeds]
