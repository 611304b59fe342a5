"""`tune`: choose a grid point, and refit it on all rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Candidates, Params
from jaxlasso.core.metrics import Metric
from jaxlasso.selection import display, notes
from jaxlasso.selection.coefficient_path import CoefficientPath, column_sd, path_through
from jaxlasso.selection.criteria import Criterion, Rule, check_rule
from jaxlasso.selection.descents import Descents, descents_of
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.plans import Planner, in_time_order, tuning_scheme
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.search import Refit, Search, search
from jaxlasso.selection.splits import check_seed
from jaxlasso.selection.target_copy import refuse_target_copy

FOLDS = 5


class Tuning(display.Printable):
    """`solved`, `loss`, `converged`, `diverged` and `gap` are (folds, points). Under a criterion there is one row."""

    seed: int | None = None

    def __init__(self, found: Search, task: int, best: int, refit: Refit, rule: Rule, metric: Metric) -> None:
        self._found, self._task, self._refit = found, task, refit
        self.device, self.rule = found.data.ran_on, str(rule)
        self.scoring = self.rule if isinstance(rule, Criterion) else metric.name
        self.best_index = best
        self.best_params = found.grid.point(task, best)
        solved = found.status[task] != Status.ABSENT
        own = (task, slice(solved.any(axis=1).sum()), slice(np.flatnonzero(solved.any(axis=0))[-1] + 1))
        self.loss = found.loss[own]
        self.gap = found.measures["gap"][own] if "gap" in found.measures else None
        self.size = found.measures["size"][own] if "size" in found.measures else None
        self.solved = found.status[own] != Status.ABSENT
        self.converged = (found.status[own] == Status.CONVERGED) | ~self.solved
        self.diverged = (found.status[own] == Status.DIVERGED) | found.refit_diverged[task, own[2]]
        self.mean_loss, self.standard_error = (values[task, own[2]] for values in found.mean_and_error)
        self.bound = found.bound

    @cached_property
    def params(self) -> list[Params]:
        return self._found.grid.params(self._task)

    @cached_property
    def model(self) -> Any:
        """The chosen point, fitted on all rows."""
        return self._found.model.fitted(self._found.data, self.best_params, self._refit.state())

    @cached_property
    def feature_sd(self) -> np.ndarray:
        return column_sd(self._found.data.X, self._found.row_sets.train[self._task])

    @cached_property
    def path(self) -> CoefficientPath | None:
        """A linear model's coefficients along its penalty, through the chosen point."""
        return path_through(self._found, self._task, self.best_index, self.model)

    @cached_property
    def descents(self) -> Descents | None:
        """Each point's objective at each step on all rows, for a model that recorded it."""
        along = self._found.along
        return None if along is None else descents_of(along[0], int(along[1][self._task]))

    @cached_property
    def notes(self) -> list[str]:
        task, best = np.array([self._task]), np.array([self.best_index])
        return notes.describe_choices(self._found, task, best, [self._refit]) + notes.of_fits(self.model, [])

    def under(self, rule: str) -> Tuning:
        """The same losses under "min" or "1se", at the cost of one refit."""
        if rule not in ("min", "1se") or self.rule not in ("min", "1se"):
            raise ValueError("Only the rules min and 1se share their losses.")
        tasks = np.array([self._task])
        best = self._found.choose(rule)[tasks]
        metric = Metric(self._found.data.loss, self.scoring)
        return Tuning(self._found, self._task, int(best[0]), self._found.refit(tasks, best)[0], rule, metric)

    def _table(self) -> dict[str, Any]:
        """Without the points that a shorter path lacks."""
        table = {
            **display.by_column(display.readable(self.params)),
            "mean_loss": self.mean_loss,
            "standard_error": self.standard_error,
            "converged": self.converged.all(axis=0),
            "diverged": self.diverged.any(axis=0),
            "chosen": np.arange(len(self.params)) == self.best_index,
        }
        return {name: [values[point] for point in self._present] for name, values in table.items()}

    @cached_property
    def _present(self) -> list[int]:
        return list(np.flatnonzero(self._found.grid.present[self._task]))

    def headline(self) -> dict[str, Any]:
        return {**self.best_params, "mean_loss": self.mean_loss[self.best_index]}

    def to_frame(self) -> Any:
        """One row for each point that was solved, with its number as the index."""
        import pandas as pd

        return pd.DataFrame(self._table(), index=self._present)

    def to_dict(self) -> dict[str, Any]:
        return self._export(
            "device rule scoring params loss mean_loss standard_error converged diverged bound "
            "best_index best_params model notes"
        )

    def __str__(self) -> str:
        table = self._table()
        chosen = table["chosen"]
        shown = np.unique([*np.linspace(0, len(chosen) - 1, 28).astype(int), np.argmax(chosen)])
        parts = [
            f"Tuning of {len(chosen)} points by {self.scoring}, rule {self.rule}, on {self.device}",
            display.table({name: [values[i] for i in shown] for name, values in table.items()}),
            f"Chosen: {display.settings(self.best_params)}",
            display.effects_table(self.model),
            "\n".join(f"Note: {note}" for note in self.notes),
        ]
        return "\n\n".join(filter(None, parts))


def tune(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    cv: Any = FOLDS,
    rule: Any = "min",
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    *,
    scoring: str | None = None,
    offset: Any = None,
    device: str = "auto",
) -> Any:
    """Choose a point of `grid` by `rule` and refit it. Returns a `Tuning`, one per column of a matrix `y`.

    The least loss is an optimistic estimate of the chosen model's error; `nested_cv` gives an honest one.
    """
    model = as_model(model, grid)
    axes = check_axes(model, grid)
    data, weight = check_folded(model, X, y, groups, sample_weight, offset, device)
    refuse_target_copy(data)
    return per_response(run_tuning(model, data, weight, axes, cv, rule, scoring, seed), y)


def run_tuning(
    model: Model,
    data: Data,
    weight: np.ndarray,
    axes: Candidates | None,
    cv: object,
    rule: Rule,
    scoring: str | None,
    seed: int | None,
) -> list[Tuning]:
    """A tuning for each response."""
    rule, seed, metric = check_rule(rule), check_seed(seed), Metric.named(data.loss, scoring)
    scheme = tuning_scheme(cv, FOLDS, rule)
    tasks = Planner(data, weight, seed, metric.name).tasks(scheme)
    data = in_time_order(data, tasks[0].folds)
    found = search(model, data, weight, tasks, axes, rule, metric)
    each = np.arange(len(tasks))
    found.require_a_point(each)
    best = found.choose(rule)
    refits = found.refit(each, best)
    notes.check_outcome(found, best, refits)
    tunings = [Tuning(found, t, int(best[t]), refits[t], rule, metric) for t in range(len(tasks))]
    for tuning in tunings:
        tuning.seed = seed
    return tunings
