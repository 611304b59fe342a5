"""What `simulate` returns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxlasso.selection import display
from jaxlasso.simulations.measures import measures_of
from jaxlasso.simulations.stock import RowStock, with_factors
from jaxlasso.simulations.study import Study
from jaxlasso.sweeps.pieces import Outcome
from jaxlasso.sweeps.run import Running
from jaxlasso.sweeps.summary import Replicated

_SHOWN = 10
_SLOPES = ["fit_params", "fit_family", "fit_intercept", "fit_columns", "fit_coef", "best_index"]


class Simulation(display.Printable):
    """factors, methods, measures: their names. `levels` has each factor's, and `rows` is the whole Arrow table.
    computed: how many fits this call made, each of one method to one table. The others were found in the folder.
    failed, failures: how many rows have an error, and the labels and the error of the first few.
    unconverged: how many rows rest on a fit that missed its tolerance.
    table: the path of the Parquet table, if there is a folder.
    devices, versions: where the fits ran, and the versions of jaxlasso that made them.
    """

    def __init__(self, study: Study, rows: pa.Table, computed: int, table: Path | None, versions: list[str]) -> None:
        self._study, self.rows, self.computed, self.table, self.versions = study, rows, computed, table, versions
        self.factors, self.replicates, self.seed = study.factors, study.replicates, study.seed
        self.methods, self.measures = [own.name for own in study.methods], [own.name for own in study.measures]
        self.levels = {name: list(dict.fromkeys(own.labels[name] for own in study.conditions)) for name in self.factors}
        self.devices = sorted(rows["device"].drop_null().unique().to_pylist())
        self.failed = len(rows) - rows["error"].null_count
        self.unconverged = pc.sum(pc.invert(rows["converged"])).as_py() or 0

    @classmethod
    def in_memory(cls, study: Study, running: Running, earlier: pa.Table | None, versions: list[str]) -> Simulation:
        stock = RowStock(study, running, [] if earlier is None else [(0, earlier)], None)
        outcomes: list[Outcome] = []
        running.compute(stock, outcomes.append)
        stock.add({outcome.number: outcome.table for outcome in outcomes})
        return cls(study, stock.rows(), stock.fitted, None, versions)

    def to_frame(self) -> pd.DataFrame:
        """A row for each combination of the factors, method and replicate, with a column for each measure."""
        return with_factors(self._study, self.rows).drop_columns(_SLOPES).to_pandas()

    def summary(self, against: str | None = None) -> pd.DataFrame:
        """For each combination of the factors and each method: each measure's mean, and its standard error (`_se`).

        With `against`, the name of a method, they are of each other method's differences from it on the same tables.
        """
        return self.replicated.summary(against)

    @cached_property
    def replicated(self) -> Replicated:
        return Replicated(self.to_frame(), self.factors, self.measures)

    def coefficients(self) -> pd.DataFrame:
        """A row for each non-zero slope: its fit, its `column` from 0, its `predictor` among classes, and `coef`."""
        table = with_factors(self._study, self.rows).combine_chunks()
        owner = pc.list_parent_indices(table["fit_columns"]).to_numpy()
        widths = pd.Series([condition.outline.shape[1] for condition in self._study.conditions]).to_numpy()
        position = pc.list_flatten(table["fit_columns"]).to_numpy()
        predictor, column = divmod(position, widths[owner // (len(self.methods) * self.replicates)])
        labels = table.select([*self.factors, "method", "replicate"]).take(owner).to_pandas()
        return labels.assign(predictor=predictor, column=column, coef=pc.list_flatten(table["fit_coef"]).to_numpy())

    def measure(self, measures: object, *, device: str = "auto") -> Simulation:
        """The same fits under other measures, in memory. Only a method with no slopes is fitted again."""
        study = replace(self._study, measures=measures_of(measures, [own.outline for own in self._study.conditions]))
        return self.in_memory(study, Running(device=device), self.rows, self.versions)

    @cached_property
    def failures(self) -> list[dict[str, object]]:
        table = with_factors(self._study, self.rows).select([*self.factors, "method", "replicate", "error"])
        return list(table.filter(table["error"].is_valid()).slice(0, _SHOWN).to_pylist())

    def describe_failures(self) -> str:
        lines = [f"{self.failed:,} of {len(self.rows):,} rows have an error, and the means may lean without them."]
        for failure in self.failures:
            labels = {name: value for name, value in failure.items() if name != "error"}
            lines.append(f"  {display.settings(labels)}: {failure['error']}")
        if self.failed > _SHOWN:
            lines.append("  The column 'error' has the others.")
        return "\n".join(lines)

    @property
    def notes(self) -> list[str]:
        notes = [self.describe_failures()] if self.failed else []
        if self.unconverged:
            notes.append(
                f"In {self.unconverged:,} of {len(self.rows):,} rows, a fit did not converge to its tolerance; "
                "the column 'converged' says which. A larger max_iter may help."
            )
        return notes + self._notes_on_undefined()

    def _notes_on_undefined(self) -> list[str]:
        """A measure that is NaN in all of a method's replicates does not apply to it, which its mean shows."""
        shape, notes = (-1, self.replicates), []
        is_sound = self.rows["error"].is_null().to_numpy().reshape(shape)
        for name in self.measures:
            is_nan = np.isnan(self.rows[name].to_numpy()).reshape(shape)
            if count := int((is_nan & is_sound)[~is_nan.all(axis=1)].sum()):
                notes.append(
                    f"The measure '{name}' is NaN in {count:,} of {len(self.rows):,} rows that its means leave out, so "
                    "they rest on fewer replicates than the summary counts."
                )
        return notes

    def to_dict(self) -> dict[str, object]:
        names = "table factors methods measures replicates seed computed failed failures unconverged devices versions"
        return self._export(f"{names} notes") | {"summary": display.plain(self.summary().to_dict("records"))}

    def __str__(self) -> str:
        where = f", on {' and '.join(self.devices)}" if self.devices else ""
        parts = [
            f"Simulation of {self.replicates:,} replicates, seed {self.seed}{where}: means ± standard errors",
            display.table(self.replicated.shown(self.summary())),
        ]
        if self.table is not None:
            parts.append(f"{len(self.rows):,} rows, {self.computed:,} of them fitted in this run, are in {self.table}")
        return "\n\n".join(parts) + display.notes(self.notes)
