"""Replicates of the tuning study, solved together: every fold of every table in a group is a lane of one launch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Rows
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.padding import bucket, compact
from jaxlasso.linear import adaptive
from jaxlasso.linear.batched import padded, pick
from jaxlasso.linear.design import Table
from jaxlasso.models.adaptive import L2S, RATIOS, AdaptiveElasticNet, lane_bytes
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import SIS
from jaxlasso.selection import rules
from jaxlasso.selection.blocked import Blocked3x2
from jaxlasso.selection.criteria import AIC, BIC, EBIC, HBIC
from jaxlasso.selection.splits import as_weights, shuffled_splits
from jaxlasso.studies.designs import Sample
from jaxlasso.studies.groups import Group, Study
from jaxlasso.studies.screened import screened

Row = dict[str, Any]
CRITERIA = {
    "AIC": AIC(),
    "BIC": BIC(),
    **{f"EBIC{gamma:g}": EBIC(gamma) for gamma in (0.25, 0.5, 0.75)},
    **{f"HBIC{gamma:g}": HBIC(gamma) for gamma in (1, 1.25)},
}
# A replicate's lanes: all rows, the eleven folds with their own screening, then with that of all rows.
FOLDS = {"CV5": slice(1, 6), "CV3x2": slice(6, 12), "CV5-once": slice(12, 17), "CV3x2-once": slice(17, 23)}
_ROW_SET = np.r_[0:12, 1:12]
_SCREENING = np.r_[0:12, [0] * 11]
_LIKELY_KEPT = 8  # to size its groups, a screen with no set size is taken to keep one column in so many, or n
_SCORES = 12  # arrays with an entry for each row set and column
_MODEL = AdaptiveElasticNet()


class _Folds(NamedTuple):
    """The row sets of a replicate, which are the same in all."""

    train: Rows
    test: Rows
    test_size: np.ndarray


class _Fits(NamedTuple):
    """All that the selectors need of a replicate. Only the losses come from its folds."""

    losses: AnyArray  # (schemes, points)
    mean_square: AnyArray  # (points,)
    size: AnyArray  # (points,)
    coef: AnyArray  # (points, slots)
    gap: AnyArray  # the largest in any fold


def tuning_of(n: int, p: int, screen: Screen, seed: int) -> Study[Row]:
    """The rows of replicates of this shape. Every replicate has the folds that `tune` makes from `seed`."""
    splits = [(np.arange(n), np.arange(0)), *shuffled_splits(5, "CV5", n, None, None, seed)]
    splits += Blocked3x2(seed).split(range(n))
    train, test = (as_weights(list(side), np.ones(n)) for side in zip(*splits, strict=True))
    folds = _Folds(compact(train), compact(test), test.sum(axis=1))

    def rows(group: Group) -> list[Row]:
        kept, columns = screened(screen, group, train)
        return list(_scored(group, kept[:, 0], _fitted(group, kept, columns, folds)))

    slots = bucket(screen.sizes(train, p).max() if isinstance(screen, SIS) else min(p, max(n, p // _LIKELY_KEPT)))
    lanes, points = len(_ROW_SET), len(L2S) * len(RATIOS)
    in_turn = 8 * slots * (3 * len(train) * n + lanes * points) + 4 * len(train) * (slots + _SCORES) * p
    # A device holds the working arrays of all lanes at once, and every direction's products in float64.
    return Study(rows, lanes, in_turn, 2 * in_turn + lanes * lane_bytes(slots, n, 2 * n, points))


def _fitted(group: Group, kept: np.ndarray, columns: AnyArray, folds: _Folds) -> _Fits:
    count, shared = len(group.samples), (columns, kept, group.y, folds)
    fits = group.launch(fit_replicate, shared, np.arange(count), 1, side_by_side=group.stack is not None)
    return _Fits(*(part[:count] for part in jax.device_get(fits)))


def fit_replicate(shared: tuple[Array, Array, Array, _Folds], table: Array, *, side_by_side: bool) -> _Fits:
    """Every fold of one table. `shared` starts with the columns and the sets from `screened`, and each table's y."""
    (columns, kept, y, folds), mse = shared, Metric(Squares(), "mse")
    frame, max_iter = jax.tree.map(jnp.asarray, _MODEL.frame), jnp.int32(_MODEL.max_iter)
    axes = jnp.asarray(L2S), jnp.full(len(L2S), _MODEL.gamma), jnp.asarray(RATIOS)

    def fold(screening: Array, row_set: Array) -> adaptive.Paths:
        own = Table(columns[table, screening], jnp.zeros(kept.shape[2]))
        slots = jnp.where((kept[table, screening] >= 0) & (table >= 0), jnp.arange(kept.shape[2]), -1)
        train, test = jax.tree.map(lambda leaf: leaf[row_set], (folds.train, folds.test))
        problem, lane = adaptive.Shared(own, y, frame, max_iter), adaptive.Lane(slots, table, train, test, *axes)
        return adaptive.solve(problem, lane, metric=mse, keep=True, missing=False, side_by_side=side_by_side)

    paths = adaptive.for_each(fold, jnp.asarray(_SCREENING), jnp.asarray(_ROW_SET), side_by_side=side_by_side)
    loss, test_size = paths.loss.reshape(len(_ROW_SET), -1), folds.test_size[_ROW_SET]
    losses: Any = jnp.stack([jnp.average(loss[own], axis=0, weights=test_size[own]) for own in FOLDS.values()])
    return _Fits(
        losses=losses,
        mean_square=paths.mean_square[0].ravel(),
        size=paths.size[0].ravel(),
        coef=paths.coef[0].reshape(-1, kept.shape[2]),
        gap=paths.gap.max(),
    )


def _scored(group: Group, kept: np.ndarray, fits: _Fits) -> Iterator[Row]:
    """`kept` is each table's set of columns from all rows."""
    m, p, names = np.array(group.y.shape[1]), np.array(group.p), [*CRITERIA, *FOLDS]
    criteria = [criterion(Squares(), m * fits.mean_square, fits.size, m, p) for criterion in CRITERIA.values()]
    points = rules.least(np.concatenate([np.stack(criteria, axis=1), fits.losses], axis=1))
    coef = pick(fits.coef, points)
    truth = np.array([sample.coef[own] for sample, own in zip(group.samples, kept, strict=False)])
    selected, true = np.count_nonzero(coef, axis=2), np.count_nonzero((coef != 0) & (truth[:, None] != 0), axis=2)
    figures = {
        "emse": np.array(list(map(_emse, group.samples, kept, coef))),
        "true_selections": true,
        "false_selections": selected - true,
        "best_index": points,
    }
    listed, converged = {key: values.tolist() for key, values in figures.items()}, (fits.gap <= _MODEL.tol).tolist()
    for i, number in enumerate(group.numbers):
        by_name = {key: dict(zip(names, values[i], strict=True)) for key, values in listed.items()}
        yield {"p": group.p, "replicate": int(number), **by_name, "converged": converged[i]}


def _emse(sample: Sample, kept: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Of models with these slopes on the set `kept`. Only those and the true columns can be in error."""
    kept, is_missed = kept[kept >= 0], sample.coef != 0
    is_missed[kept] = False
    scored = np.concatenate([kept, is_missed.nonzero()[0]])
    return sample.excess(padded(coef[:, : len(kept)], len(scored)) - sample.coef[scored], scored)
