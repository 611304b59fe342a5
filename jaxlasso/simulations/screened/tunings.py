"""Methods that tune one screened adaptive elastic net in different ways, and so share its folds and its fits."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from sklearn.base import BaseEstimator

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Data, Lanes, Rows
from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Grid
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.padding import bucket, compact
from jaxlasso.linear import adaptive
from jaxlasso.linear.batched import pick
from jaxlasso.linear.design import Frame, Table
from jaxlasso.models.adaptive import L2S, RATIOS, AdaptiveElasticNet, lane_bytes
from jaxlasso.models.base import parameter_names
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import ANOVA, SIS
from jaxlasso.models.tuned import Tuned
from jaxlasso.selection import rules
from jaxlasso.selection.blocked import Blocked3x2, FiveByTwo
from jaxlasso.selection.criteria import Criterion, check_rule
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.splits import Split, as_weights, shuffled_splits
from jaxlasso.simulations.fit import Kept, as_json
from jaxlasso.simulations.screened.group import Group
from jaxlasso.simulations.screened.sets import screened

_LIKELY_KEPT = 8  # to size its groups, a screen with no set size is taken to keep one column in so many, or n
_SCORES = 12  # arrays with an entry for each row set and column
_on_the_card = threading.Lock()  # it has room for the tables of two groups, and for the work on one


@dataclass(frozen=True)
class Once:
    """A screen that sees all rows, whatever the fold. It leaks, and is here to show by how much."""

    screen: Screen

    def select(self, model: object, data: Data, lanes: Lanes, factor: np.ndarray) -> np.ndarray:
        return self.screen.select(model, data, lanes._replace(train=np.ones_like(lanes.train)), factor)


class _Scheme(NamedTuple):
    cv: int | Blocked3x2 | FiveByTwo
    seed: int | None
    screens_once: bool

    def splits(self, n: int) -> list[Split]:
        if isinstance(self.cv, Blocked3x2 | FiveByTwo):
            return list(self.cv.split(range(n)))
        return shuffled_splits(self.cv, "cv", n, None, None, self.seed or 0)


class _Setting(NamedTuple):
    """What methods must have in common to share their fits."""

    screen: Screen
    axes: tuple[tuple[str, tuple[float, ...]], ...]
    params: tuple[tuple[str, Any], ...]


class _Layout(NamedTuple):
    """The lanes of a table, which are the same in all. The first is on all rows, as is the first row set."""

    train: Rows
    test: Rows
    row_set: Array  # (lanes,) on which each is fitted and scored
    screening: Array  # (lanes,) on which its columns were chosen
    weight: Array  # (schemes, lanes): each one's share of a scheme's loss
    axes: tuple[Array, Array, Array]  # as in `adaptive.Lane`
    frame: Frame
    max_iter: Array


class _Fits(NamedTuple):
    """All that the rules need of a table. Only the losses come from its folds."""

    losses: AnyArray  # (schemes, points)
    mean_square: AnyArray  # (points,)
    size: AnyArray  # (points,)
    coef: AnyArray  # (points, slots)
    intercept: AnyArray  # (points,)
    gap: AnyArray  # the largest in any fold


class Tunings:
    """rules: for each method's number, its criterion or its scheme of folds."""

    def __init__(self, setting: _Setting, rules: dict[int, Criterion | _Scheme], n: int) -> None:
        self.rules, self._screen, self._model = rules, setting.screen, AdaptiveElasticNet(**dict(setting.params))
        self._schemes = list(dict.fromkeys(rule for rule in rules.values() if isinstance(rule, _Scheme)))
        self._points = [as_json(point) for point in Grid.product(dict(setting.axes), 1).params(0)]
        self._train, self._layout = self._laid_out(dict(setting.axes), n)
        self.lanes = len(self._layout.row_set)

    def host_bytes(self, p: int) -> int:
        """For the work on one table, beside the table."""
        (sets, n), slots = self._train.shape, self._slots(p)
        return 8 * slots * (3 * sets * n + self.lanes * len(self._points)) + 4 * sets * (slots + _SCORES) * p

    def device_bytes(self, p: int) -> int:
        """A device holds the working arrays of all lanes at once, and every direction's products in float64."""
        n = self._train.shape[1]
        return 2 * self.host_bytes(p) + self.lanes * lane_bytes(self._slots(p), n, 2 * n, len(self._points))

    def _slots(self, p: int) -> int:
        if isinstance(self._screen, SIS):
            return bucket(self._screen.sizes(self._train, p).max())
        return bucket(min(p, max(self._train.shape[1], p // _LIKELY_KEPT)))

    def _laid_out(self, axes: Mapping[str, tuple[float, ...]], n: int) -> tuple[np.ndarray, _Layout]:
        splits, row_sets = [(np.arange(n), np.arange(0))], {}
        row_set, screening, owner = [0], [0], [-1]
        for number, scheme in enumerate(self._schemes):
            if (folds := (scheme.cv, scheme.seed)) not in row_sets:
                row_sets[folds] = range(len(splits), len(splits := splits + scheme.splits(n)))
            row_set += row_sets[folds]
            screening += [0 if scheme.screens_once else own for own in row_sets[folds]]
            owner += [number] * len(row_sets[folds])
        train, test = (as_weights(list(side), np.ones(n)) for side in zip(*splits, strict=True))
        weight = test.sum(axis=1)[row_set] * (np.arange(len(self._schemes))[:, None] == owner)
        model, l2 = self._model, np.array(axes.get("l2", [self._model.l2]), float)
        return train, _Layout(
            train=compact(train),
            test=compact(test),
            row_set=np.array(row_set, np.int32),
            screening=np.array(screening, np.int32),
            weight=weight / weight.sum(axis=1, keepdims=True),
            axes=(l2, np.full(len(l2), float(model.gamma)), np.array(axes["alpha_ratio"], float)),
            frame=model.frame,
            max_iter=np.int32(min(model.max_iter, 2**30)),
        )

    def fits(self, group: Group) -> list[dict[int, Kept]]:
        """For each table, by method. A table that this cannot certify gets none, and is left to the ordinary way."""
        count = len(group.truths)
        try:
            with nullcontext() if group.stack is None else _on_the_card:
                kept, columns = screened(self._screen, group, self._train)
                shared = columns, kept, group.y, self._layout
                found = group.launch(fit_table, shared, np.arange(count), 1, side_by_side=group.stack is not None)
                fits = _Fits(*(part[:count] for part in jax.device_get(found)))
        except InputError:  # such as a missing value, which an ordinary fit will name or impute
            return [{} for _ in range(count)]
        with np.errstate(all="ignore"):
            losses = np.stack([self._loss(rule, fits, group) for rule in self.rules.values()], axis=1)
        is_sound = (fits.gap <= self._model.tol) & np.isfinite(losses.min(axis=2)).all(axis=1)
        points = rules.least(losses)
        coef, intercept = pick(fits.coef, points), pick(fits.intercept, points).tolist()
        table, _, slot = at = coef.nonzero()
        columns, values = kept[table, 0, slot].astype(int), coef[at]
        ends = np.count_nonzero(coef, axis=2).cumsum().tolist()
        runs = map(slice, [0, *ends], ends)
        device, results = group.steps.platform, []
        for place, chosen in enumerate(points.tolist()):
            own = {
                method: Kept(columns[run], values[run], [level], "gaussian", self._points[point], point, True, device)
                for method, point, level, run in zip(self.rules, chosen, intercept[place], runs, strict=False)
            }
            results.append(own if is_sound[place] else {})
        return results

    def _loss(self, rule: Criterion | _Scheme, fits: _Fits, group: Group) -> np.ndarray:
        if isinstance(rule, _Scheme):
            return np.asarray(fits.losses[:, self._schemes.index(rule)])
        return rule(Squares(), group.n * fits.mean_square, fits.size, np.array(group.n), np.array(group.p))


def tunings_of(estimators: Mapping[int, BaseEstimator], n: int) -> list[Tunings]:
    """For those of the estimators that have this form, on tables of n rows."""
    found: dict[_Setting, dict[int, Criterion | _Scheme]] = {}
    for number, estimator in estimators.items():
        if (setting := _setting(estimator)) is not None and (rule := _rule(estimator, n)) is not None:
            found.setdefault(setting, {})[number] = rule
    return [Tunings(setting, own, n) for setting, own in found.items()]


def _setting(tuned: BaseEstimator) -> _Setting | None:
    if type(tuned) is not Tuned or type(model := tuned.model) is not AdaptiveElasticNet:
        return None
    params = {name: getattr(model, name) for name in parameter_names(AdaptiveElasticNet)}
    screen = screen.screen if isinstance(screen := params.pop("screen"), Once) else screen
    given = tuned.grid and check_axes(model, tuned.grid)
    if not isinstance(screen, SIS | ANOVA) or not isinstance(given, dict | None):
        return None
    axes = {"l2": L2S} if given is None else dict(given)
    axes.setdefault("alpha_ratio", RATIOS.tolist())
    if list(axes) not in (["alpha_ratio"], ["l2", "alpha_ratio"]) or (np.diff(axes["alpha_ratio"]) > 0).any():
        return None
    return _Setting(screen, tuple((name, tuple(values)) for name, values in axes.items()), tuple(params.items()))


def _rule(tuned: Tuned, n: int) -> Criterion | _Scheme | None:
    """Folds must be the same in every replicate."""
    if isinstance(rule := check_rule(tuned.rule), Criterion):
        return rule
    if rule != "min" or tuned.scoring not in (None, "mse"):
        return None
    is_count = isinstance(tuned.cv, Integral) and isinstance(tuned.random_state, Integral)
    if not (is_count or (isinstance(tuned.cv, Blocked3x2 | FiveByTwo) and isinstance(tuned.cv.seed, Integral))):
        return None
    scheme = _Scheme(tuned.cv, tuned.random_state if is_count else None, isinstance(tuned.model.screen, Once))
    try:
        scheme.splits(n)
    except InputError:  # an ordinary fit will say why
        return None
    return scheme


def fit_table(shared: tuple[Array, Array, Array, _Layout], table: Array, *, side_by_side: bool) -> _Fits:
    """Every fold of one table. `shared` starts with the columns and the sets from `screened`, and each table's y."""
    (columns, kept, y, layout), mse = shared, Metric(Squares(), "mse")

    def fold(screening: Array, row_set: Array) -> adaptive.Paths:
        own = Table(columns[table, screening], jnp.zeros(kept.shape[2]))
        slots = jnp.where((kept[table, screening] >= 0) & (table >= 0), jnp.arange(kept.shape[2]), -1)
        train, test = jax.tree.map(lambda leaf: leaf[row_set], (layout.train, layout.test))
        problem = adaptive.Shared(own, y, layout.frame, layout.max_iter)
        lane = adaptive.Lane(slots, table, train, test, *layout.axes)
        return adaptive.solve(problem, lane, metric=mse, keep=True, missing=False, side_by_side=side_by_side)

    paths = adaptive.for_each(fold, layout.screening, layout.row_set, side_by_side=side_by_side)
    loss, weight = paths.loss.reshape(len(layout.row_set), -1), layout.weight[:, :, None]
    return _Fits(
        losses=jnp.where(weight > 0, weight * loss, 0).sum(axis=1),
        mean_square=paths.mean_square[0].ravel(),
        size=paths.size[0].ravel(),
        coef=paths.coef[0].reshape(-1, kept.shape[2]),
        intercept=paths.intercept[0].ravel(),
        gap=paths.gap.max(),
    )
