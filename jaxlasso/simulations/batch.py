"""A few replicates, from their drawing to their rows. Whatever fails is recorded in the rows that it concerns."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from sklearn.base import BaseEstimator

from jaxlasso.engine import memory
from jaxlasso.engine.meeting import side_by_side
from jaxlasso.engine.steps import Steps
from jaxlasso.engine.threads import in_parallel, thread_count
from jaxlasso.models.elastic_net import PenaltyPath
from jaxlasso.simulations.fit import Fit, Kept
from jaxlasso.simulations.measures import Fits, Measure
from jaxlasso.simulations.methods import together_or_alone
from jaxlasso.simulations.screened.group import Group
from jaxlasso.simulations.screened.tunings import Tunings
from jaxlasso.simulations.study import Study
from jaxlasso.simulations.truth import Truth
from jaxlasso.sweeps.designs import Drawn
from jaxlasso.sweeps.pieces import cause

Wanted = Mapping[int, list[int]]  # for each condition, its methods
Place = tuple[int, int, int]  # a condition, a method and a replicate
Row = dict[str, object]


@dataclass
class _Table:
    """One replicate of one condition. `fits` holds, by method, a fit or why there is none."""

    condition: int
    truth: Truth | None
    fits: dict[int, Fit | str]
    reused: set[int] = field(default_factory=set)  # methods whose fit is an earlier run's


@dataclass
class Batch:
    study: Study
    wanted: Wanted
    replicates: Sequence[int]
    kept: Mapping[Place, Kept]
    screened: Sequence[Tunings]
    device: str  # as the user gave it
    platform: str

    def rows(self, capacity: int) -> list[Row]:
        """Programs are compiled for `capacity` tables."""
        memory.keep_freed_memory()
        n, p = self.study.conditions[next(iter(self.wanted))].outline.shape
        steps = Steps(self.platform)
        group = Group(steps, capacity, n, p) if self.screened else None
        threads = memory.lanes_that_fit(thread_count(), 24 * n * p * len(self.wanted))
        tables = list(in_parallel(partial(self._drawn, group), self.replicates, threads))
        if group is not None and group.truths:
            self._fit_screened(group, [table for own in tables for table in own])
        jobs = list(zip(self.replicates, tables, strict=True))
        if steps.are_compiled and any(self._lacks(table) for own in tables for table in own):
            found = side_by_side(self._finished, jobs, max(capacity // len(self.wanted), 1))  # their paths meet
        else:
            found = list(in_parallel(self._finished, jobs, threads))
        return [row for rows in found for row in rows]

    def _lacks(self, table: _Table) -> list[int]:
        return [method for method in self.wanted[table.condition] if method not in table.fits]

    def _fit_of(self, kept: Kept, method: int, truth: Truth) -> Fit:
        return Fit(kept, truth.shape[1], partial(self._refit, method, truth))

    def _refit(self, method: int, truth: Truth) -> BaseEstimator:
        return self.study.methods[method].fit([truth], self.device)[0].estimator

    @cached_property
    def _screened_methods(self) -> set[int]:
        return {method for tunings in self.screened for method in tunings.rules}

    def _drawn(self, group: Group | None, replicate: int) -> list[_Table]:
        drawn: Drawn | None = {} if len(self.wanted) > 1 else None
        tables = []
        for condition, methods in self.wanted.items():
            try:
                truth = Truth(self.study.conditions[condition], replicate, drawn)
            except Exception as error:
                tables.append(_Table(condition, None, dict.fromkeys(methods, f"The design failed. {cause(error)}")))
                continue
            tables.append(table := _Table(condition, truth, {}))
            for method in methods:
                if (kept := self.kept.get((condition, method, replicate))) is not None:
                    table.fits[method] = self._fit_of(kept, method, truth)
                    table.reused.add(method)
            if group is not None and (lacking := set(self._lacks(table))) & self._screened_methods:
                is_sent = group.add(truth) and group.stack is not None
                if is_sent and lacking <= self._screened_methods:
                    truth.release()  # so that the next table is drawn in the same memory
        return tables

    def _fit_screened(self, group: Group, tables: list[_Table]) -> None:
        by_truth = {table.truth: table for table in tables}
        for tunings in self.screened:
            for truth, found in zip(group.truths, tunings.fits(group), strict=True):
                table = by_truth[truth]
                for method in self._lacks(table):
                    if method in found:
                        table.fits[method] = self._fit_of(found[method], method, truth)

    def _finished(self, job: tuple[int, list[_Table]]) -> list[Row]:
        """Fit one replicate's tables by the methods that are left, and measure them."""
        replicate, tables = job
        for number in sorted({method for table in tables for method in self._lacks(table)}):
            method, own = self.study.methods[number], [table for table in tables if number in self._lacks(table)]
            device = self.platform if isinstance(method.model, PenaltyPath) else self.device
            truths = [table.truth for table in own if table.truth is not None]
            for table, fit in zip(own, method.fits(truths, device), strict=True):
                table.fits[number] = f"The method failed. {cause(fit)}" if isinstance(fit, Exception) else fit
        rows = [row for table in tables for row in self._measured(table, replicate)]
        tables.clear()  # with their test rows, and any models
        return rows

    def _measured(self, table: _Table, replicate: int) -> list[Row]:
        study, truth = self.study, table.truth
        shared: Row = {"data": self._names[table.condition], "replicate": replicate, "signatures": self._signatures}
        if truth is not None:
            shared |= {"train_rows": truth.shape[0], "checksum": truth.checksum}
        rows, fitted, fits = [], [], []
        for method, fit in table.fits.items():
            rows.append(row := {**shared, "method": study.methods[method].name})
            if isinstance(fit, str):
                row["error"] = fit
            else:
                row.update(zip(Kept._fields, fit.kept, strict=True))
                fitted.append((row, method not in table.reused))
                fits.append(fit)
        if truth is None or not fits:
            return rows
        together = Fits(fits, truth)

        def taken(measure: Measure, own: Sequence[Fit]) -> list[float]:
            return measure.of(together if own is fits else Fits(own, truth))

        for measure in study.measures:
            for (row, _), value in zip(fitted, together_or_alone(partial(taken, measure), fits), strict=True):
                if isinstance(value, Exception):
                    row.setdefault("error", f"The measure '{measure.name}' failed. {cause(value)}")
                else:
                    row[measure.name] = value
        for (row, is_new), fit in zip(fitted, fits, strict=True):
            row["was_fitted"] = is_new or "estimator" in vars(fit)
        truth.release()
        return rows

    @cached_property
    def _names(self) -> dict[int, str]:
        return {condition: self.study.conditions[condition].name for condition in self.wanted}

    @cached_property
    def _signatures(self) -> str:
        return json.dumps(self.study.signatures)
