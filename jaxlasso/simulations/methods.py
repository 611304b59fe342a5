"""Fit a method to tables. Those that share their X are the responses of one launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Candidates
from jaxlasso.core.metrics import Metric
from jaxlasso.models.linear import Linear
from jaxlasso.models.tuned import IN_SIMULATIONS, SelfTuning
from jaxlasso.selection import notes, rules
from jaxlasso.selection.criteria import Criterion, check_rule
from jaxlasso.selection.grids import check_axes, make_grid
from jaxlasso.selection.inputs import as_model, check_data
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.search import Task, search
from jaxlasso.selection.solving import solve
from jaxlasso.selection.tuning import run_tuning
from jaxlasso.simulations.fit import Choice, Fit
from jaxlasso.simulations.truth import Rows, Truth
from jaxlasso.sweeps.entries import within
from jaxlasso.sweeps.objects import seeded

Item = TypeVar("Item")
Result = TypeVar("Result")
_SEEDING = 3  # the random stream, after those of a replicate's rows


@dataclass(frozen=True)
class Method:
    name: str
    estimator: BaseEstimator
    seed: int

    @property
    def chooses_by(self) -> str | None:
        """ "validation" or "oracle", for a method that is tuned on more than its own rows."""
        cv = self.estimator.cv if isinstance(self.estimator, SelfTuning) else None
        return cv if isinstance(cv, str) and cv in IN_SIMULATIONS else None

    @property
    def model(self) -> BaseEstimator:
        """Without any tuning around it."""
        return self.estimator._untuned() if isinstance(self.estimator, SelfTuning) else self.estimator

    def check(self) -> None:
        estimator = self.estimator
        if not isinstance(estimator, SelfTuning):
            if hasattr(model := as_model(estimator), "ranges"):
                model.check({})
            return
        model, _ = _model_and_axes(estimator)
        Metric.named(model.make_loss(2), estimator.scoring)  # more classes have the same scores
        if self.chooses_by and check_rule(estimator.rule) != "min":
            raise InputError(
                f'cv="{self.chooses_by}" takes the least loss, so it has no use for rule={estimator.rule!r}.'
            )
        if isinstance(check_rule(estimator.rule), Criterion) and not model.has_criteria:
            raise InputError(f"{estimator.rule} does not apply to this model, which has no count of slopes.")
        if isinstance(estimator.cv, str) and not self.chooses_by:
            raise InputError(f'cv must be "validation", "oracle", or folds as tune takes them, not {estimator.cv!r}.')

    def fits(self, tables: Sequence[Truth], device: str) -> list[Fit | Exception]:
        """For tables of one replicate."""
        sets: list[list[Truth]] = []
        for table in tables:
            if (alike := next((own for own in sets if self._go_together(own[0], table)), None)) is None:
                sets.append([table])
            else:
                alike.append(table)
        found: dict[Truth, Fit | Exception] = {}
        for own in sets:
            found.update(zip(own, together_or_alone(lambda alike: self.fit(alike, device), own), strict=True))
        return [found[table] for table in tables]

    def fit(self, tables: Sequence[Truth], device: str) -> list[Fit]:
        """For tables that go together."""
        first = tables[0]
        state = np.random.SeedSequence([self.seed, 0, first.replicate, _SEEDING]).generate_state(1)
        estimator = seeded(self.estimator, int(state[0]))
        if not isinstance(estimator, SelfTuning):
            return [_plainly(estimator, table, device) for table in tables]
        model, axes = _model_and_axes(estimator)
        if self.chooses_by == "validation":
            return _on_held_out(model, axes, estimator.scoring, tables, [own.validation for own in tables], device)
        if self.chooses_by == "oracle" and not (isinstance(model, Linear) and np.ndim(first.coef) == 1):
            return _on_held_out(model, axes, estimator.scoring, tables, [own.test for own in tables], device)
        data = check_data(model, first.X, np.stack([table.y for table in tables], axis=1), device=device)
        if self.chooses_by == "oracle":
            return _by_least_emse(model, axes, data, tables)
        arguments = estimator.cv, estimator.rule, estimator.scoring, estimator.random_state
        tunings = run_tuning(model, data, np.ones(len(first.y)), axes, *arguments)
        return [
            Fit.of(own.model, first.X, Choice(own.best_params, own.best_index, own.device, bool(own.converged.all())))
            for own in tunings
        ]

    def _go_together(self, one: Truth, other: Truth) -> bool:
        """Only the tunings of our own models gain from it. Folds of classes, and the classes, depend on y."""
        if not (isinstance(self.estimator, SelfTuning) and hasattr(self.model, "make_grid")):
            return False
        if self.model.has_classes or np.ndim(one.coef) != np.ndim(other.coef):
            return False
        return is_same_array(one.X, other.X)


def methods_of(methods: object, seed: int) -> list[Method]:
    if not isinstance(methods, Mapping) or not methods or not all(isinstance(name, str) for name in methods):
        raise InputError(f"methods must map names to estimators, such as {{'lasso': LassoCV()}}, not {methods!r}.")
    found = [Method(name, estimator, seed) for name, estimator in methods.items()]
    for method in found:
        with within(f"The method '{method.name}'"):
            method.check()
    return [Method(method.name, clone(method.estimator), seed) for method in found]


def together_or_alone(
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result | Exception]:
    """`work` on all the items or, if that fails, on each, so that one item's error spares the others."""
    try:
        return list(work(items))
    except Exception as error:
        if len(items) == 1:
            return [error]
    return [result for item in items for result in together_or_alone(work, [item])]


def is_same_array(one: np.ndarray, other: np.ndarray) -> bool:
    return one.__array_interface__ == other.__array_interface__ or np.array_equal(one, other)


def _model_and_axes(tuned: SelfTuning) -> tuple[Model, Candidates | None]:
    model = as_model(tuned._untuned(), tuned._grid())
    return model, check_axes(model, tuned._grid())


def _plainly(estimator: BaseEstimator, table: Truth, device: str) -> Fit:
    """Another library's estimator may write to what it is given."""
    model = clone(estimator)
    if hasattr(model, "make_grid") and has_fit_parameter(model, "device"):
        model.fit(table.X, table.y, device=device)
        return Fit.of(model, table.X, Choice({}, None, "cuda" if device == "cuda" else "cpu"))
    model.fit(table.X.copy(), table.y.copy())
    choice = Choice(getattr(model, "best_params_", {}), getattr(model, "best_index_", None), "cpu")
    return Fit.of(model, table.X, choice)


def _on_held_out(
    model: Model,
    axes: Candidates | None,
    scoring: str | None,
    tables: Sequence[Truth],
    held: Sequence[Rows],
    device: str,
) -> list[Fit]:
    """The held-out rows have no weight in any fit."""
    X, held_out = tables[0].X, held[0][0]
    if not all(is_same_array(held_out, other) for other, _ in held):
        raise InputError("These tables share their training rows only.")  # so each is fitted alone
    y = np.stack([np.concatenate([table.y, own]) for table, (_, own) in zip(tables, held, strict=True)], axis=1)
    data = check_data(model, np.concatenate([X.T, held_out.T], axis=1).T, y, device=device)
    train, test, each = np.arange(len(X)), np.arange(len(X), len(y)), np.arange(len(tables))
    tasks = [Task(train, response, [(train, test)]) for response in range(len(tables))]
    found = search(model, data, np.ones(len(y)), tasks, axes, "min", Metric.named(data.loss, scoring))
    found.require_a_point(each)
    best = found.choose("min")
    refits = found.refit(each, best)
    notes.check_outcome(found, best, refits)
    converged = (found.status != Status.UNFINISHED).all(axis=(1, 2)).tolist()
    choices = [
        Choice(found.grid.point(at, own), own, data.ran_on, converged[at]) for at, own in enumerate(best.tolist())
    ]
    return [
        Fit.of(model.fitted(data, choice.params, refit.state()), X, choice)
        for choice, refit in zip(choices, refits, strict=True)
    ]


def _by_least_emse(model: Model, axes: Candidates | None, data: Data, tables: Sequence[Truth]) -> list[Fit]:
    """An automatic grid gains decades as it does under cross-validation."""
    each = np.arange(len(tables))
    lanes = Lanes(np.ones((len(tables), len(data.X))), each)
    deep, level = make_grid(model, data, lanes, axes), np.zeros(len(tables), int)
    while True:
        grid, shown = deep.to_depth(level)
        fits, emse = solve(model, data, lanes, grid, None, keep=True), np.full((len(tables), deep.size), np.inf)
        assert fits.store is not None
        for lane, table in enumerate(tables):
            if not (points := np.flatnonzero(grid.present[lane] & (fits.status[lane] < Status.DIVERGED))).size:
                raise InputError("Every point of the grid diverged.")
            coef = np.array([fits.store.state(lane, point)["coef_"] for point in points.tolist()])
            emse[lane, shown[points]] = table.emse(coef.reshape(len(points), -1))
        if deep.depth is None or not (grows := rules.wants_another_decade(emse, deep, level)).any():
            break
        level += grows
    found = []
    for lane, best in enumerate(rules.least(emse[:, shown]).tolist()):
        choice = Choice(grid.point(lane, best), best, data.ran_on, bool((fits.status[lane] != Status.UNFINISHED).all()))
        found.append(Fit.of(model.fitted(data, choice.params, fits.store.state(lane, best)), data.X, choice))
    return found
