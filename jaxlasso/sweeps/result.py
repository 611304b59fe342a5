"""What a sweep returns: an account of the run. The rows stay on disk."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxlasso.selection import display
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.manifest import Manifest
from jaxlasso.sweeps.summary import Replicated

_SHOWN = 10
_MOST_SUMMED, _MOST_PRINTED = 10**6, 40  # rows of the table and of its summary, for that to be printed
_COUNTS = ("fits", "unconverged")
_SCHEME = ["outer", "inner", "repeats"]
_OF_FOLDS = ("selected", "true_selections", "emse")


class Sweep(display.Printable):
    """table: the path of the Parquet table, which has `rows` rows.
    pieces: how many the sweep has. Of those, `computed` ran in this call and `failed` have an error.
    failures: the labels and the error of the first few that failed. The table's `error` column has all.
    fits, unconverged: the fits behind the table, and those among them that missed their tolerance.
    devices: where the pieces ran, as the table's `device` column says of each.
    versions: the versions of jaxlasso that computed the pieces.
    data: for each table that was read, its family, its groups, and any columns that were left out unasked.
    """

    def __init__(self, table: Path, pieces: int, computed: int, labels: list[str], manifest: Manifest) -> None:
        self.table, self.pieces, self.computed, self.versions = table, pieces, computed, manifest.versions
        self._plan, self._labels = manifest.plan, labels
        self.data: dict[str, str] = {}
        self.failures: list[dict[str, Any]] = []
        totals: Counter[str] = Counter()
        devices: set[str] = set()
        with pq.ParquetFile(table) as file:
            self.rows = file.metadata.num_rows
            counts = [name for name in _COUNTS if name in file.schema_arrow.names]
            device = ["device"] if "device" in file.schema_arrow.names else []
            for group in range(file.num_row_groups):
                rows = file.read_row_group(group, [*labels, *counts, *device, "error"], use_threads=False)
                devices.update(rows["device"].drop_null().unique().to_pylist() if device else ())
                failed = rows.filter(pc.is_valid(rows["error"])).select([*labels, "error"])
                totals.update({name: pc.sum(rows[name]).as_py() or 0 for name in counts}, failed=len(failed))
                self.failures += failed.slice(0, _SHOWN - len(self.failures)).to_pylist()
        self.devices = sorted(devices)
        self.failed, self.fits, self.unconverged = (totals[name] for name in ("failed", *_COUNTS))

    def to_frame(self) -> pd.DataFrame:
        """The whole table, in memory."""
        return pd.read_parquet(self.table)

    def summary(self, against: str | None = None) -> pd.DataFrame:
        """For each data, split scheme and model: each measure's mean over the seeds, and its standard error (`_se`).

        With `against`, the name of a model, they are of each other model's differences from it, seed by seed.
        """
        return self.replicated.summary(against)

    @cached_property
    def replicated(self) -> Replicated:
        """One row for each piece. Its scores are those over all of its folds together."""
        names = pq.read_schema(self.table).names
        scores = [name for name in names if name.startswith("pooled_")]
        # A table of points has no scores, and one from 0.1.0 has only those of each fold.
        scores = scores or [name for name in ("mse", "deviance") if name in names]
        measures = (scores or ["inner_loss"] * ("inner_loss" in names)) + [name for name in _OF_FOLDS if name in names]
        sizes = [name for name in ("train_rows", "n", "rows", "chosen") if name in names]
        frame = pd.read_parquet(self.table, columns=[*self._labels, *measures, *sizes, "error"])
        if "chosen" in frame:
            frame = frame[frame["chosen"].ne(False)]
        rest = frame["n"] - frame["rows"] if "rows" in frame else float("nan")  # for pieces from before `train_rows`
        frame = frame.assign(train_rows=frame["train_rows"].fillna(rest) if "train_rows" in frame else rest)
        how = dict.fromkeys([*measures, "train_rows"], "mean") | {"error": "first"}
        pieces = frame.groupby(self._labels, sort=False).agg(how).reset_index()
        has_grids = pieces.groupby("model")["grid"].transform("nunique") > 1
        pieces.loc[has_grids, "model"] += ", grid " + pieces["grid"].astype(str)
        levels = self._design_levels()
        pieces = pieces.join(levels, on="data").rename(columns=lambda name: name.removeprefix("pooled_"))
        measures = [name.removeprefix("pooled_") for name in measures]
        return Replicated(pieces, ["data", *levels, *_SCHEME], measures, "model", "seed")

    def _design_levels(self) -> pd.DataFrame:
        """For each simulated data, the fields in which the designs differ."""
        designs = {name: own for name, own in self._plan["data"].items() if "pattern" in own}
        keys = dict.fromkeys(key for own in designs.values() for key in own if key != "coef")
        defaults = {key: getattr(Design, key, None) for key in keys}
        levels = pd.DataFrame([defaults | own for own in designs.values()], pd.Index(designs, str), list(defaults))
        return levels.loc[:, levels.nunique(dropna=False) > 1]

    def to_dict(self) -> dict[str, Any]:
        return self._export("table rows pieces computed failed failures fits unconverged devices versions data")

    def describe_failures(self) -> str:
        lines = [f"{self.failed:,} of {self.pieces:,} pieces failed. Running the sweep again retries them."]
        for failure in self.failures:
            labels = {name: value for name, value in failure.items() if name != "error" and value is not None}
            lines.append(f"  {display.settings(labels)}: {failure['error']}")
        return "\n".join(lines + ["  The table's column 'error' has the others."] * (self.failed > _SHOWN))

    def __str__(self) -> str:
        earlier = f", {self.pieces - self.computed:,} of them from an earlier run" * (self.computed < self.pieces)
        lines = [f"In '{name}', {decisions}." for name, decisions in self.data.items()]
        is_small = self.failed < self.pieces and self.rows <= _MOST_SUMMED
        if is_small and len(summary := self.summary()) <= _MOST_PRINTED:
            lines.append(f"{display.table(self.replicated.shown(summary))}\n")
        lines.append(f"{self.pieces - self.failed:,} of {self.pieces:,} pieces are done{earlier}.")
        where = f" on {' and '.join(self.devices)}" if self.devices else ""
        lines.append(f"{self.rows:,} rows from {self.fits:,} fits{where} are in {self.table}")
        return "\n".join(lines)
