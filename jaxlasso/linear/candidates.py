"""The sets of columns that SIS and ISIS choose, as array steps for NumPy and JAX. Lanes are the first axis.

A set is a row of positions in rising order, padded with -1. So only `strongest` depends on the table's width.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.linear.batched import pick, scattered

ROUNDS = 10  # of ISIS
_TIE = 1e-11  # correlations this close differ only by rounding
_NEVER = -2  # in place of a position, it makes a row that equals no set


class Search(NamedTuple):
    """Where ISIS stands. Once a lane has stopped, its `kept` columns are final."""

    kept: AnyArray  # (lanes, slots): the candidates of the next round, or the last support while it awaits others
    room: AnyArray  # (lanes,): how many columns may join that support; 0 for a lane that has stopped
    supports: AnyArray  # (ROUNDS, lanes, slots), the latest first
    led_to: AnyArray  # likewise, the candidates that followed each

    @classmethod
    def starting(cls, kept: AnyArray, size: AnyArray) -> Search:
        none = kept.__array_namespace__().full((ROUNDS, *kept.shape), _NEVER, kept.dtype)
        return cls(kept, size, none, none)


def strongest(score: AnyArray, count: AnyArray, taken: AnyArray) -> AnyArray:
    """The set of each lane's `count` largest scores, among those that are neither negative nor in the set `taken`.

    Ties go to the first column. The result has as many slots as `taken`.
    """
    xp, (lanes, width), slots = score.__array_namespace__(), score.shape, taken.shape[1]
    score = xp.where(marks(taken, width), -1, score)
    last = last_of_best(score, count, slots)
    is_above = score > last + _TIE
    both = first_marked(xp.concatenate([is_above, (score >= last - _TIE) & ~is_above]), slots)
    above, tied = both[:lanes], both[lanes:]
    room = count - (above >= 0).sum(axis=1)
    return union(above, xp.where(xp.arange(slots) < room[:, None], tied, -1))


def last_of_best(score: AnyArray, count: AnyArray, most: int) -> AnyArray:
    """(lanes, 1): the least of the `count` largest scores, or 0 if that is more. No count is over `most`."""
    xp, width = score.__array_namespace__(), score.shape[1]
    most = min(most, width)
    leaders = xp.sort(xp.partition(score, width - most, axis=1)[:, width - most :], axis=1)
    last: AnyArray = xp.maximum(pick(leaders, (most - count).clip(0, most - 1)), 0)[:, None]
    return last


def marks(columns: AnyArray, width: int) -> AnyArray:
    """(lanes, width), true at each lane's set."""
    with_spare = columns.__array_namespace__().zeros((len(columns), width + 1), bool)  # which the padding marks
    return scattered(with_spare, columns, True)[:, :width]


def union(one: AnyArray, other: AnyArray) -> AnyArray:
    """Of two sets that share no column, in the slots of the first."""
    return _as_set(one.__array_namespace__().concatenate([one, other], axis=1))[:, : one.shape[1]]


def with_support(search: Search, used: AnyArray, size: AnyArray) -> Search:
    """After the pilot fit has `used` some of the candidates. A lane stops if that support fills its size or repeats."""
    xp, was_going = used.__array_namespace__(), search.room > 0
    support = _as_set(xp.where(used, search.kept, -1))
    is_same = (search.supports == support).all(axis=-1)
    repeats = is_same.any(axis=0)
    kept = xp.where(repeats[:, None], search.led_to[is_same.argmax(axis=0), np.arange(len(used))], support)
    room = xp.where(was_going & ~repeats, size - (support >= 0).sum(axis=1, dtype=size.dtype), 0)
    return search._replace(kept=xp.where(was_going[:, None], kept, search.kept), room=room)


def with_others(search: Search, others: AnyArray) -> Search:
    """The next candidates: each support that has room, and the `others` that were strongest beside it."""
    xp = others.__array_namespace__()
    kept = union(search.kept, xp.where(search.room[:, None] > 0, others, -1))
    supports = xp.concatenate([search.kept[None], search.supports[:-1]])
    return Search(kept, search.room, supports, xp.concatenate([kept[None], search.led_to[:-1]]))


def _as_set(positions: AnyArray) -> AnyArray:
    """Without a sign, the padding sorts last."""
    return positions.__array_namespace__().sort(positions.astype(np.uint32), axis=1).astype(np.int32)


def first_marked(marked: AnyArray, slots: int) -> AnyArray:
    """The set of each lane's first marked columns. NumPy can list them, where a program must count up to each."""
    if isinstance(marked, np.ndarray):
        lane, column = np.divmod(np.flatnonzero(marked), marked.shape[1])
        slot = np.arange(len(lane)) - lane.searchsorted(lane)
        positions = np.full((len(marked), slots + 1), -1, np.int32)
        positions[lane, np.minimum(slot, slots)] = column
        return positions[:, :slots]
    count, slot = marked.cumsum(axis=1, dtype=np.int32), np.arange(slots, dtype=np.int32)
    before = (count[:, None] <= slot[:, None]).sum(axis=-1, dtype=np.int32)
    return marked.__array_namespace__().where(before < marked.shape[1], before, -1)
