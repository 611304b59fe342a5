"""The tuning study as a sweep. A piece is a block of replicates at one p, solved together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine.devices import is_worth_a_card, resolve
from jaxlasso.selection.splits import check_seed
from jaxlasso.studies.replicates import Row
from jaxlasso.studies.tuning import SELECTORS, WIDTHS, TuningStudy, study_work, tuning_rows
from jaxlasso.sweeps.entries import listed
from jaxlasso.sweeps.resuming import OtherVersion
from jaxlasso.sweeps.run import run_plan

_BLOCK = 50  # a thousand lanes, and under a second on two cores
_FIGURES = ("emse", "true_selections", "false_selections", "best_index")


class TuningPlan(NamedTuple):
    widths: list[int]
    replicates: int
    seed: int

    @property
    def description(self) -> dict[str, Any]:
        sizes = {"p": self.widths, "replicates": self.replicates, "block": _BLOCK}
        return {"kind": "tuning study", **sizes, "seed": self.seed, "selectors": SELECTORS}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.widths), -(-self.replicates // _BLOCK)

    def labels(self, case: int, repeat: int) -> dict[str, Any]:
        return {"p": self.widths[case], "block": repeat}

    def compute(self, case: int, repeat: int, device: str) -> pd.DataFrame:
        device = resolve(device)
        numbers = range(self.replicates)[repeat * _BLOCK : (repeat + 1) * _BLOCK]
        return pd.DataFrame(
            {"replicate": row["replicate"], "selector": selector}
            | {figure: row[figure][selector] for figure in _FIGURES}
            | {"converged": row["converged"], "device": device}
            for row in tuning_rows(self.widths[case], numbers, self.seed, device)
            for selector in SELECTORS
        )


def tuning_sweep(
    out: str | os.PathLike[str],
    p: int | Iterable[int] = WIDTHS,
    replicates: int = 200,
    seed: int = 0,
    *,
    client: Any = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    other_version: OtherVersion = "stop",
) -> TuningStudy:
    """`tuning_study` in the folder `out`, which resumes, and takes Dask workers and `other_version`, as `sweep` does.

    A folder that holds a study with other settings is refused or, with `overwrite`, started afresh.
    """
    if not (widths := sorted({check_integer(width, "p", 1, 10**9) for width in listed(p)})):
        raise InputError("p must hold at least one number of columns.")
    plan = TuningPlan(widths, check_integer(replicates, "replicates", 1, 10**9), check_seed(seed))
    if device == "auto" and not is_worth_a_card(study_work(len(widths) * replicates)):
        device = "cpu"  # otherwise each worker looks for a card of its own
    result = run_plan(
        plan, out, client=client, workers=workers, device=device, overwrite=overwrite, other_version=other_version
    )
    if result.failed:
        raise InputError(result.describe_failures())
    table = result.to_frame()
    study = TuningStudy(_rows(table), seed, "cpu")
    study.device = " and ".join(table["device"].unique())  # the workers' device, which the caller may lack
    return study


def _rows(table: pd.DataFrame) -> Iterator[Row]:
    columns = {name: table[name].tolist() for name in ("p", "replicate", "converged", *_FIGURES)}
    for first in range(0, len(table), len(SELECTORS)):
        own = slice(first, first + len(SELECTORS))
        figures = {name: dict(zip(SELECTORS, columns[name][own], strict=True)) for name in _FIGURES}
        yield {name: columns[name][first] for name in ("p", "replicate", "converged")} | figures
