"""The folds of a tuning and of a nested CV, for each response."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data
from jaxlasso.selection import balance
from jaxlasso.selection.criteria import Criterion, Rule
from jaxlasso.selection.search import Task
from jaxlasso.selection.splits import Split, make_splits, reusable, time_gap


class Plan(NamedTuple):
    """One response's outer splits, with a task for each and then, if there is one, for the final model."""

    splits: list[Split]
    tasks: list[Task]


@dataclass(frozen=True)
class Planner:
    """Draws folds from schemes that can be read more than once."""

    data: Data
    weight: np.ndarray
    seed: int
    scoring: str

    def splits(self, scheme: object, name: str, response: int, rows: np.ndarray, all_scores: bool) -> list[Split]:
        """Splits that are fair to the planner's own score, or to all scores."""
        splits = make_splits(scheme, name, self.data, response, rows, self.data.groups, self.seed)
        if not all_scores and self.scoring not in balance.LABEL_SCORES:
            return splits
        stratified = is_stratified(scheme, self.data)
        return balance.balanced(splits, name, stratified, self.data, response, self.weight, self.seed)

    def task(self, scheme: object, name: str, response: int, rows: np.ndarray) -> Task:
        """With no scheme, the task is only refitted."""
        return Task(rows, response, [] if scheme is None else self.splits(scheme, name, response, rows, False))

    def tasks(self, scheme: object) -> list[Task]:
        """A tuning on all rows for each response."""
        first = self.task(scheme, "cv", 0, self._everything)
        return [first] + [
            first._replace(response=response) if self._shares_folds else self.task(scheme, "cv", response, first.rows)
            for response in range(1, len(self.data.y))
        ]

    def nested(self, outer: object, inner: object, final: str | None) -> list[Plan]:
        plans: list[Plan] = []
        for response in range(len(self.data.y)):
            if plans and self._shares_folds:
                plans.append(Plan(plans[0].splits, [task._replace(response=response) for task in plans[0].tasks]))
            else:
                splits = self.splits(outer, "outer", response, self._everything, True)
                plans.append(self.inside(splits, inner, final, response))
        return plans

    def inside(self, splits: list[Split], inner: object, final: str | None, response: int) -> Plan:
        """The tunings within these outer splits."""
        within = replace(self, data=in_time_order(self.data, splits))
        tasks = [within.task(inner, "inner", response, train) for train, _ in splits]
        if final:
            tasks.append(within.task(inner if final == "tune" else None, "inner", response, self._everything))
        return Plan(splits, tasks)

    @property
    def _everything(self) -> np.ndarray:
        return np.arange(len(self.data.X))

    @property
    def _shares_folds(self) -> bool:
        """Only stratified folds depend on the response."""
        return self.data.classes is None


def tuning_scheme(scheme: object, default: object, rule: Rule) -> object:
    """A tuning's folds as a `Planner` takes them. A criterion needs none."""
    return None if isinstance(rule, Criterion) else reusable(scheme, default)


def is_stratified(scheme: object, data: Data) -> bool:
    """Whether the folds are drawn here, to keep any classes in proportion."""
    return (isinstance(scheme, Integral) and data.time_gap is None) or hasattr(scheme, "split_strata")


def with_last_folds(plan: Plan) -> Plan:
    """For a model that has nothing to choose, where folds run forward in time: the last inner fold alone.

    The earlier ones would change no prediction, and may be too short for an estimator that makes folds of its own.
    """
    if time_gap(plan.splits) is None:
        return plan
    return plan._replace(tasks=[task._replace(folds=task.folds[-1:]) for task in plan.tasks])


def in_time_order(data: Data, splits: list[Split]) -> Data:
    """The table, marked so that folds inside these splits run forward in time if they do."""
    return data if (gap := time_gap(splits)) is None else replace(data, time_gap=gap)
