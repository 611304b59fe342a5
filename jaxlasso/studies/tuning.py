"""Which rule tunes a screened adaptive elastic net best? The simulation of Li, Chen and Yang (2015)."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.core.work import Work
from jaxlasso.engine import memory
from jaxlasso.engine.devices import choose, resolve
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import ISIS
from jaxlasso.selection import display
from jaxlasso.selection.splits import check_seed
from jaxlasso.studies.designs import Design
from jaxlasso.studies.groups import DesignFunction, Draws, in_groups
from jaxlasso.studies.replicates import CRITERIA, FOLDS, Row, tuning_of

WIDTHS = (200, 400, 1000, 2000, 5000)
SELECTORS = (*CRITERIA, *FOLDS)
_DESIGN, _SCREEN = Design(), ISIS()
_ROW_BYTES = 4096
_CORE_SECONDS = 0.014  # of a replicate, on average over the default widths


class TuningStudy(display.Printable):
    """Built from the rows of `tuning_rows`, in any order.

    emse, true_selections, false_selections: for each p, then each selector, an array over the replicates.
    summary: one dict for each p and selector, with the mean EMSE, its sd (divisor replicates − 1), the
        interval of one sd about the mean, and the mean numbers of true and false selections.
    """

    def __init__(self, rows: Iterable[Row], seed: int = 0, device: str = "auto") -> None:
        self.rows = sorted(rows, key=lambda row: (row["p"], row["replicate"]))
        self.seed, self.device, self.selectors = seed, resolve(device), list(SELECTORS)
        by_width = {p: list(own) for p, own in itertools.groupby(self.rows, lambda row: row["p"])}
        self.p, self.replicates = list(by_width), max(map(len, by_width.values()), default=0)
        self.emse, self.true_selections, self.false_selections = (
            {
                p: {name: np.array([row[figure][name] for row in own]) for name in SELECTORS}
                for p, own in by_width.items()
            }
            for figure in ("emse", "true_selections", "false_selections")
        )
        self.summary = [self._summarise(p, name) for p in self.p for name in SELECTORS]
        self.notes = ['The "once" selectors screen on all rows before the folds are made, which leaks.']
        if missed := sum(not row["converged"] for row in self.rows):
            self.notes.append(f"In {missed} of {len(self.rows)} replicates, a fit missed its tolerance.")

    def _summarise(self, p: int, selector: str) -> dict[str, Any]:
        emse = self.emse[p][selector]
        mean, sd = float(emse.mean()), float(emse.std(ddof=1)) if len(emse) > 1 else np.nan
        return {
            "p": p,
            "selector": selector,
            "emse": mean,
            "sd": sd,
            "low": mean - sd,
            "high": mean + sd,
            "true": float(self.true_selections[p][selector].mean()),
            "false": float(self.false_selections[p][selector].mean()),
        }

    def to_frame(self) -> Any:
        """One row for each p and selector."""
        import pandas as pd

        return pd.DataFrame(self.summary)

    def to_dict(self) -> dict[str, Any]:
        return self._export("device seed p replicates selectors summary emse true_selections false_selections notes")

    def __str__(self) -> str:
        parts = [f"Tuning study: {self.replicates} replicates, seed {self.seed}, on {self.device}"]
        for p, own in itertools.groupby(self.summary, lambda entry: entry["p"]):
            figures = display.by_column(list(own))
            text = {name: [f"{v:.2f}".replace("nan", "-") for v in figures[name]] for name in list(figures)[2:]}
            columns = {
                f"p = {p}": figures["selector"],
                "mean EMSE": text["emse"],
                "sd": text["sd"],
                "one-sd interval": [f"[{a}, {b}]" for a, b in zip(text["low"], text["high"], strict=True)],
                "true selections": text["true"],
                "false selections": text["false"],
            }
            parts.append(display.table(columns))
        return "\n\n".join([*parts, "\n".join(f"Note: {note}" for note in self.notes)])


def study_work(replicates: int) -> Work:
    """The size of a study with so many replicates over all of its widths."""
    return Work(1, _CORE_SECONDS).times(replicates)


def tuning_rows(
    p: int,
    replicates: Sequence[int],
    seed: int = 0,
    device: str = "auto",
    *,
    design: Any = _DESIGN,
    screen: Any = _SCREEN,
) -> Iterator[Row]:
    """A JSON-ready row for each replicate number. A row depends on that number, p and the seed alone."""
    check_integer(p, "p", 1)
    for number in replicates:
        check_integer(number, "A replicate's number", 0)
    return _rows([int(p)], replicates, seed, device, design, screen)


def _rows(
    widths: list[int], numbers: Sequence[int], seed: int, device: str, design: DesignFunction, screen: Screen | None
) -> Iterator[Row]:
    if not callable(design) or isinstance(design, type):
        raise InputError(f"design must be a Design(), or a function of a generator and p, not {design!r}.")
    if screen is None:
        raise InputError("The study needs a screen, such as ISIS().")
    AdaptiveElasticNet(screen=screen).check({})
    seed = check_seed(seed)
    draws = [Draws(design, p, seed, numbers) for p in widths if len(numbers)]
    return in_groups(draws, partial(tuning_of, screen=screen, seed=seed), resolve(device))


def tuning_study(
    p: int | Iterable[int] = WIDTHS,
    replicates: int = 200,
    seed: int = 0,
    device: str = "auto",
    *,
    design: Any = _DESIGN,
    screen: Any = _SCREEN,
) -> TuningStudy:
    """For each p, draw tables, screen them, and tune the adaptive elastic net by eleven selectors.

    design: a `Design`, or a function of a NumPy generator and p that returns a `Sample`. Threads call it at
        once.
    """
    widths: list[Any] = list(p) if isinstance(p, Iterable) and not isinstance(p, str) else [p]
    if not widths:
        raise InputError("p must hold at least one number of columns.")
    widths = [check_integer(width, "p", 1) for width in widths]
    check_integer(replicates, "replicates", 1)
    total = len(set(widths)) * replicates
    memory.require(_ROW_BYTES * total, f"A study of {total:,} replicates")
    device = choose(device, study_work(total))
    return TuningStudy(_rows(sorted(set(widths)), range(replicates), seed, device, design, screen), seed, device)
