"""Which rows may trade responses in a permutation test.

A permutation must leave the responses as dependent on each other as they were, and as related to the folds.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.selection.splits import Split

_MOST_STAYING = 0.5  # the expected share of rows that keep their own group's responses; past it, little can be seen
_GROUPS_IN_A_BIN = 4  # the fewest that can be ordered in over twenty ways
_MOST_CUT = 0.5


@dataclass(frozen=True)
class Exchange:
    """Groups of one kind trade responses. Without groups, each row is one.

    Where all that is `moving` is constant within groups, their sizes do not matter. Otherwise a kind has one size,
    and each group is also shuffled inside. Under fixed folds, a kind lies on the same sides of every split.
    """

    moving: np.ndarray  # (n, ...) the response, and what goes with it
    rows: np.ndarray  # those with weight
    groups: np.ndarray | None  # a label for each of `rows`
    side: np.ndarray | None = None  # (n,) the same for rows that no fixed split parts

    @cached_property
    def _group(self) -> np.ndarray:
        return np.arange(len(self.rows)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def _first(self) -> np.ndarray:
        return np.unique(self._group, return_index=True)[1]

    @cached_property
    def _side(self) -> np.ndarray:
        return np.zeros(len(self.rows), int) if self.side is None else self.side[self.rows]

    @cached_property
    def one_each(self) -> bool:
        return bool((self.moving[self.rows] == self.moving[self.rows[self._first[self._group]]]).all())

    @cached_property
    def _kind(self) -> np.ndarray:
        """For each group."""
        if self.groups is None:
            return self._side
        order = np.lexsort((self._side, self._group))
        sides = np.split(self._side[order], np.cumsum(np.bincount(self._group))[:-1])
        keys = [(np.unique(own) if self.one_each else own).tobytes() for own in sides]
        return np.unique(np.array(keys, object), return_inverse=True)[1]

    @property
    def moves_enough(self) -> bool:
        """Whether most rows get another group's responses, and those can differ from their own."""
        kind, moving = self._kind[self._group], self.moving[self.rows]
        if (1 / np.bincount(self._kind)[kind]).mean() > _MOST_STAYING:
            return False
        _, first, number = np.unique(kind, return_index=True, return_inverse=True)
        return bool((moving != moving[first[number]]).any() or (moving == moving[0]).all())

    def orders(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """For each row, the row whose response it takes: first its own, and then at random."""
        rows, group, kind, side = self.rows, self._group, self._kind, self._side
        order = np.arange(len(self.moving))
        while True:
            yield order
            order, rank = np.arange(len(self.moving)), random.permutation(len(kind))
            if self.one_each:
                donor = np.empty(len(kind), int)
                donor[np.argsort(kind, kind="stable")] = rank[np.argsort(kind[rank], kind="stable")]
                order[rows] = rows[self._first[donor[group]]]
            else:
                places = np.lexsort((side, group, kind[group]))
                order[rows[places]] = rows[np.lexsort((random.random(len(rows)), side, rank[group], kind[group]))]

    def cut_to_trade(self, random: np.random.Generator) -> np.ndarray:
        """The rows that stay when groups of like sizes are cut, at random, to the size of the least among them."""
        size = np.bincount(self._group)
        keep = np.empty_like(size)
        for alike in np.array_split(np.argsort(size, kind="stable"), max(len(size) // _GROUPS_IN_A_BIN, 1)):
            keep[alike] = size[alike].min()
        if keep.sum() < (1 - _MOST_CUT) * size.sum():
            raise InputError(
                "The groups differ too much in size to trade responses, so a permutation test could not see an "
                "effect between them. Give each group one response, or the same number of rows."
            )
        order = np.lexsort((random.random(len(self.rows)), self._group))
        place = np.arange(len(order)) - np.repeat(np.cumsum(size) - size, size)
        return np.sort(self.rows[order[place < np.repeat(keep, size)]])


def sides(splits: list[Split], rows: int) -> np.ndarray:
    """A label that two rows share if every split treats them alike."""
    label = np.zeros(rows, int)
    for train, test in splits:
        for part in (train, test):
            times = np.bincount(part, minlength=rows)
            label = np.unique(label * (times.max() + 1) + times, return_inverse=True)[1]
    return label
