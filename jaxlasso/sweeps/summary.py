"""Means over replicates, with their Monte Carlo standard errors, and paired differences between methods."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd

from jaxlasso.core.errors import InputError
from jaxlasso.selection import display

_MOST_DECIMALS = 6


@dataclass(frozen=True)
class Replicated:
    """`frame` has one row for each combination of the factors, a method and a replicate.

    Beside those and the measures, its columns are `train_rows` and `error`. The folds of one table are not
    independent, so whatever has folds is averaged over them before it gets here.
    """

    frame: pd.DataFrame
    factors: list[str]
    measures: list[str]
    method: str = "method"
    replicate: str = "replicate"

    @property
    def methods(self) -> list[str]:
        return list(self.frame[self.method].unique())

    def summary(self, against: str | None = None) -> pd.DataFrame:
        """A measure's mean is over the replicates in which it is defined."""
        frame = self.frame if against is None else self._less(against)
        frame = frame.assign(replicates=frame["error"].isna())
        groups = frame.groupby([*self.factors, self.method], sort=False, dropna=False)
        columns = {"train_rows": groups["train_rows"].mean(), "replicates": groups["replicates"].sum()}
        for name in self.measures:
            columns |= {name: groups[name].mean(), f"{name}_se": groups[name].sem()}
        return pd.DataFrame(columns).reset_index()

    def _less(self, against: str) -> pd.DataFrame:
        """The other methods' measures, less those of this one on the same replicate."""
        if against not in self.methods:
            raise InputError(f"against must be one of {', '.join(map(repr, self.methods))}, not {against!r}.")
        is_reference, keys = self.frame[self.method] == against, [*self.factors, self.replicate]
        others = self.frame[~is_reference].reset_index(drop=True)
        reference = others[keys].merge(self.frame[is_reference], on=keys, how="left")
        others[self.measures] -= reference[self.measures]
        return others.assign(error=others["error"].where(others["error"].notna(), reference["error"]))

    def shown(self, summary: pd.DataFrame) -> dict[str, list[object]]:
        """A summary for people: each mean with its error, and none of the factors that never vary."""
        columns = {name: summary[name].tolist() for name in [*self.varying, self.method]}
        for name in self.measures:
            columns[name] = list(map(_with_error, summary[name], summary[f"{name}_se"]))
        return columns

    @property
    def varying(self) -> list[str]:
        """The factors that tell rows apart. A sweep's data goes by its design's levels if they do, or else by name."""
        names = [name for name in self.factors if self.frame[name].nunique(dropna=False) > 1]
        if names[:1] != ["data"]:
            return names
        by_data = self.frame.groupby("data", sort=False)
        levels = [name for name in names[1:] if by_data[name].nunique(dropna=False).max() == 1]
        own = self.frame.drop_duplicates("data")[levels]
        if levels and own.notna().all(axis=None) and not own.duplicated().any():
            return names[1:]
        return [name for name in names if name not in levels]


def _with_error(mean: float, error: float) -> str:
    """To the second digit of the error."""
    if not 0 < error < math.inf:
        return display.cell(mean)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}" if decimals <= _MOST_DECIMALS else f"{mean:.4g} ± {error:.2g}"
