"""The `Ranker` of a group of tables, in which a lane is a table and a row set.

Its two forms differ in how the products with the tables are laid out. Both have the fast forms of `linear.screening`
alone, and note the tables on which those lose digits.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine.padding import aligned_zeros, bucket
from jaxlasso.linear import adaptive, candidates, coarse_screening, screening
from jaxlasso.linear.batched import pick
from jaxlasso.linear.coarse_screening import Parts
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.screens import SIS, Ranker
from jaxlasso.simulations.screened.group import Group

_MOST_STEPS = AdaptiveElasticNet().max_iter
_LEAST_RANKED = 2048  # on a device, narrower tables share the program that ranks, which is slow to compile
_TABLES_AT_ONCE = 25  # on a device; their products fill it, and take two or three times the memory of the tables


class _Tables:
    """is_trusted: for each table, whether its ranks can be relied on so far."""

    def __init__(self, group: Group, train: np.ndarray) -> None:
        self.step, self._group, self._train = group.steps, group, train
        self.is_trusted, self._size = np.zeros(0, bool), np.zeros(0, int)

    def screen(self, screen: SIS) -> np.ndarray:
        """The (tables, row sets, slots) sets that the screen keeps."""
        self._size = screen.sizes(self._train, self._group.p)
        self._correlate()
        kept = screen.choose(cast(Ranker, self), np.tile(self._size, len(self.is_trusted)))
        return np.asarray(kept).reshape(len(self.is_trusted), len(self._train), -1)

    def _correlate(self) -> None:
        """Find the marginal correlations, and which tables can be trusted."""
        raise NotImplementedError

    def _round(self, columns: AnyArray, kept: AnyArray, going: np.ndarray) -> tuple[AnyArray, AnyArray]:
        """The slots that each lane's pilot fit uses, and its directions, laid out as `Group.launch` does."""
        shared = columns, kept, self._group.y, self._train, self._size
        used, gap, directions = self._group.launch(pilot_round, shared, going, len(self._train))
        gap = np.asarray(gap)
        is_exact = (gap if len(gap) == len(going) else gap[going]) <= adaptive.EXACT
        self.is_trusted[going[~is_exact] // len(self._train)] = False
        return used, directions


class OnDevice(_Tables):
    """Every lane takes part in every round, so that no shape changes."""

    def _correlate(self) -> None:
        found = self.step(_marginals)(self._group.stack, *self.step(_responses)(self._group.y, self._train))
        self._correlation, self._variance, self.is_trusted = found[0], found[1], np.array(found[2])

    def columns(self, kept: AnyArray) -> AnyArray:
        """The (tables, row sets, slots, n) columns at each lane's set. Those of its padding mean nothing."""
        return self.step(_gathered)(self._group.stack, kept)

    def strongest(self, count: np.ndarray, most: int) -> AnyArray:
        none = np.full((len(count), bucket(most)), -1, np.int32)
        return self.step(candidates.strongest)(self._correlation, count, none)

    def used(self, going: np.ndarray, kept: AnyArray, penalty: str) -> AnyArray:
        used, self._directions = self._round(self.columns(kept), kept, going)
        return used

    def strongest_given(self, going: np.ndarray, support: AnyArray, count: AnyArray) -> AnyArray:
        partial = self.step(_partial)(self._group.stack, self._directions, self._variance)
        return self.step(candidates.strongest)(partial, count, support)


class _Directions(NamedTuple):
    """The `screening.directions` of some lanes."""

    lanes: np.ndarray  # rising
    rows: np.ndarray  # (lanes, 1 + slots, n)
    used: np.ndarray  # (lanes, slots)

    def of(self, lanes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first direction of each of these lanes; their others; and which of the lanes each of those is from."""
        at = self.lanes.searchsorted(lanes)
        owner, slot = self.used[at].nonzero()
        return self.rows[at, 0], self.rows[at[owner], 1 + slot], owner


class OnHost(_Tables):
    """Only the lanes that are going are fitted, and only the directions in use are multiplied, first in float32."""

    def __init__(self, group: Group, train: np.ndarray) -> None:
        super().__init__(group, train)
        self._tables = [np.ascontiguousarray(truth.X.T) for truth in group.truths]
        self._gathered = np.zeros(0)

    def _correlate(self) -> None:
        count, sets = len(self._tables), len(self._train)
        with np.errstate(all="ignore"):
            y = self._group.y[:count].repeat(sets, axis=0)
            share, response, sd = screening.shares_and_responses(np.tile(self._train, (count, 1)), y)
            each = zip(self._tables, np.split(response, count), strict=True)
            found = [coarse_screening.rounded(columns, share[:sets], own) for columns, own in each]
        self._coarse, self._alone = [coarse for coarse, _ in found], [parts for _, parts in found]
        self._last = _Directions(np.arange(len(y)), response[:, None], np.zeros((len(y), 0), bool))
        is_finite = [np.isfinite(own.square).all() for own in self._alone]
        self.is_trusted = np.isfinite(sd).reshape(count, sets).all(axis=1) & is_finite

    def columns(self, kept: np.ndarray) -> np.ndarray:
        """As on a device, for each table that has any. The array is overwritten by the next call."""
        by_table = kept.reshape(self._group.capacity, len(self._train), -1)
        if self._gathered.shape != (shape := (*by_table.shape, self._train.shape[1])):
            self._gathered = aligned_zeros(shape)
        for table in np.flatnonzero((by_table[:, :, 0] >= 0).any(axis=1)):
            self._tables[table].take(by_table[table], axis=0, out=self._gathered[table], mode="clip")
        return self._gathered

    def strongest(self, count: np.ndarray, most: int) -> np.ndarray:
        none = np.full((len(count), bucket(most)), -1, np.int32)
        return self._best(np.arange(len(count)), self._alone, count, none)

    def used(self, going: np.ndarray, kept: np.ndarray, penalty: str) -> np.ndarray:
        used, asked = np.zeros(kept.shape, bool), np.full((self._group.capacity * len(self._train), kept.shape[1]), -1)
        asked[going] = kept[going]
        found, directions = self._round(self.columns(asked), asked, going)
        used[going], self._last = found, _Directions(going, directions, found)
        return used

    def strongest_given(self, going: np.ndarray, support: np.ndarray, count: np.ndarray) -> np.ndarray:
        (tables, row_sets), parts = np.divmod(going, len(self._train)), []
        for table in np.unique(tables):
            own = tables == table
            alone = Parts(*(part if own.sum() == len(part) else part[row_sets[own]] for part in self._alone[table]))
            with np.errstate(all="ignore"):
                parts.append(coarse_screening.given(self._coarse[table], alone, *self._last.of(going[own])))
        others = np.full_like(support, -1)
        others[going] = self._best(going, parts, count[going], support[going])
        return others

    def _best(self, lanes: np.ndarray, by_table: list[Parts], count: np.ndarray, taken: np.ndarray) -> np.ndarray:
        parts = Parts(*map(np.concatenate, zip(*by_table, strict=True)))
        may_be = coarse_screening.contenders(parts, self._train.shape[1], count, taken)
        best = candidates.first_marked(may_be, taken.shape[1])
        for at in np.flatnonzero(np.count_nonzero(may_be, axis=1) > count):
            score = np.full((1, may_be.shape[1]), -1.0)
            if self.is_trusted[lanes[at] // len(self._train)]:
                score[0, may_be[at]] = self._exactly(lanes[at], may_be[at])
            best[at] = candidates.strongest(score, count[at, None], taken[at, None])
        return best

    def _exactly(self, lane: int, is_asked: np.ndarray) -> np.ndarray:
        table, row_set = divmod(lane, len(self._train))
        columns, directions = self._tables[table][is_asked], np.concatenate(self._last.of(np.array([lane]))[:2])
        with np.errstate(all="ignore"):
            alone = screening.correlations(columns, (self._train[row_set, None], self._group.y[table, None]))
            self.is_trusted[table] &= alone.accurate[0]
            return np.asarray(screening.from_projections(directions @ columns.T, alone.variance[0]))


def pilot_round(shared: tuple[jax.Array, ...], lane: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Lane -1 has no columns, so its path has no knots for the others to wait for."""
    (columns, kept, y, train, size), (table, row_set) = shared, divmod(lane, len(shared[-1]))
    own = screening.Lane(train[row_set], y[table], jnp.where(lane >= 0, kept[lane], -1))
    return adaptive.screening_round(columns[table, row_set], own, size[row_set], jnp.int32(_MOST_STEPS))


def _responses(y: jax.Array, train: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Apart from `_marginals`, so that it is not compiled for every width."""
    by_row_set = y[:, None].repeat(len(train), axis=1)
    return jax.vmap(screening.shares_and_responses, (None, 0), (None, 0, 0))(train, by_row_set)


def _marginals(stack: jax.Array, share: jax.Array, response: jax.Array, sd: jax.Array) -> tuple[jax.Array, ...]:
    """Each lane's scores and variances, and for each table whether they are accurate."""
    found = jax.vmap(screening.correlations_from, (0, None, 0, 0))(stack, share, response, sd)
    is_accurate = (found.accurate & jnp.isfinite(sd)).all(axis=1)
    return _as_scores(found.correlation), found.variance.reshape(-1, stack.shape[1]), is_accurate


def _as_scores(correlation: jax.Array) -> jax.Array:
    """A row for each lane of these (tables, row sets, p), padded with a score that is never chosen."""
    spare = max(_LEAST_RANKED - correlation.shape[2], 0)
    return jnp.pad(correlation.reshape(-1, correlation.shape[2]), ((0, 0), (0, spare)), constant_values=-1)


def _gathered(stack: AnyArray, kept: AnyArray) -> AnyArray:
    return pick(stack, kept.reshape(len(stack), -1, kept.shape[1]))


def _partial(stack: jax.Array, directions: jax.Array, variance: jax.Array) -> jax.Array:
    """The directions of all of a table's lanes make one product with it."""
    tables, p, n = stack.shape

    def of_table(own: tuple[AnyArray, AnyArray, AnyArray]) -> AnyArray:
        columns, rows, variances = own
        projections = (rows @ columns.T).reshape(len(variances), -1, p)
        partial: AnyArray = screening.from_parts(projections[:, 0], (projections[:, 1:] ** 2).sum(axis=1), variances)
        return partial

    by_table = stack, directions.reshape(tables, -1, n), variance.reshape(tables, -1, p)
    return _as_scores(jax.lax.map(of_table, by_table, batch_size=min(tables, _TABLES_AT_ONCE)))
