"""What a sweep returns: an account of the run. The rows stay on disk."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxlasso.selection import display

_SHOWN = 10
_COUNTS = ("fits", "unconverged")


class Sweep(display.Printable):
    """table: the path of the Parquet table, which has `rows` rows.
    pieces: how many the sweep has. Of those, `computed` ran in this call and `failed` have an error.
    failures: the labels and the error of the first few that failed. The table's `error` column has all.
    fits, unconverged: the fits behind the table, and those among them that missed their tolerance.
    devices: where the pieces ran, as the table's `device` column says of each.
    versions: the versions of jaxlasso that computed the pieces.
    data: for each table that was read, its family, its groups, and any columns that were left out unasked.
    """

    def __init__(self, table: Path, pieces: int, computed: int, labels: list[str], versions: list[str]) -> None:
        self.table, self.pieces, self.computed, self.versions = table, pieces, computed, versions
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

    def to_frame(self) -> Any:
        """The whole table, in memory."""
        import pandas as pd

        return pd.read_parquet(self.table)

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
        lines.append(f"{self.pieces - self.failed:,} of {self.pieces:,} pieces are done{earlier}.")
        where = f" on {' and '.join(self.devices)}" if self.devices else ""
        lines.append(f"{self.rows:,} rows from {self.fits:,} fits{where} are in {self.table}")
        return "\n".join(lines)
