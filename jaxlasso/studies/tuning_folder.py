"""The folders of the tuning study. Up to 0.2.0 it had a plan of its own, whose pieces are read as a simulation's."""

from __future__ import annotations

import json
import os
from collections.abc import Callable

import pyarrow as pa

from jaxlasso.selection.display import plain
from jaxlasso.simulations.study import Study
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.manifest import Manifest

MEASURES = ("emse", "true_selections", "false_selections")


class StudyFolder(Folder):
    """`study` gives the simulation of some widths, replicates and seed."""

    def __init__(self, out: str | os.PathLike[str], study: Callable[[list[int], int, int], Study]) -> None:
        super().__init__(out)
        self._study = study

    def manifest(self) -> Manifest | None:
        found = super().manifest()
        if found is None or found.plan.get("kind") != "tuning study":
            return found
        study = self._study(found.plan["p"], found.plan["replicates"], found.plan["seed"])
        return Manifest.of(plain(study.description), found.versions)

    def read(self, number: int) -> pa.Table:
        piece = super().read(number)
        if "selector" not in piece.column_names:
            return piece
        piece = piece.rename_columns({"selector": "method"})
        piece = piece.append_column("data", pa.array([f"p={p}" for p in piece["p"].to_pylist()]))
        return piece.append_column("signatures", pa.repeat(json.dumps({name: name for name in MEASURES}), len(piece)))
