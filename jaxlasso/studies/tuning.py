"""Which rule tunes a screened adaptive elastic net best? The simulation of Li, Chen and Yang (2015)."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import ISIS
from jaxlasso.models.tuned import Tuned
from jaxlasso.selection import display
from jaxlasso.selection.blocked import Blocked3x2
from jaxlasso.selection.criteria import AIC, BIC, EBIC, HBIC
from jaxlasso.selection.splits import check_seed
from jaxlasso.simulations import run_study
from jaxlasso.simulations.conditions import DesignFunction
from jaxlasso.simulations.result import Simulation
from jaxlasso.simulations.screened.tunings import Once
from jaxlasso.simulations.study import Study
from jaxlasso.studies.tuning_folder import MEASURES, StudyFolder
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.resuming import OtherVersion
from jaxlasso.sweeps.run import Running

if TYPE_CHECKING:
    from distributed import Client

WIDTHS = (200, 400, 1000, 2000, 5000)
_CRITERIA = {
    "AIC": AIC(),
    "BIC": BIC(),
    **{f"EBIC{gamma:g}": EBIC(gamma) for gamma in (0.25, 0.5, 0.75)},
    **{f"HBIC{gamma:g}": HBIC(gamma) for gamma in (1, 1.25)},
}
SELECTORS = (*_CRITERIA, "CV5", "CV3x2", "CV5-once", "CV3x2-once")
_DESIGN, _SCREEN = Design(), ISIS()
Row = dict[str, Any]


class TuningStudy(display.Printable):
    """Built from a row for each p and replicate, in any order.

    emse, true_selections, false_selections: for each p, then each selector, an array over the replicates.
    summary: one dict for each p and selector, with the mean EMSE, its sd (divisor replicates − 1), the
        interval of one sd about the mean, and the mean numbers of true and false selections.
    """

    def __init__(self, rows: Iterable[Row], seed: int = 0, device: str = "cpu") -> None:
        self.rows = sorted(rows, key=lambda row: (row["p"], row["replicate"]))
        self.seed, self.device, self.selectors = seed, device, list(SELECTORS)
        by_width = {p: list(own) for p, own in itertools.groupby(self.rows, lambda row: row["p"])}
        self.p, self.replicates = list(by_width), max(map(len, by_width.values()), default=0)
        self.emse, self.true_selections, self.false_selections = (
            {
                p: {name: np.array([row[figure][name] for row in own]) for name in SELECTORS}
                for p, own in by_width.items()
            }
            for figure in MEASURES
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


def tuning_study(
    p: int | Iterable[int] = WIDTHS,
    replicates: int = 200,
    seed: int = 0,
    device: str = "auto",
    *,
    design: Design | DesignFunction = _DESIGN,
    screen: Screen = _SCREEN,
) -> TuningStudy:
    """For each p, draw tables, screen them, and tune the adaptive elastic net by eleven selectors.

    design: a `Design`, or a function of a NumPy generator and p that returns a `Sample`. Threads call it at
        once.
    """
    return _result(run_study(_study(p, replicates, seed, design, screen), Running(device=device), None))


def tuning_sweep(
    out: str | os.PathLike[str],
    p: int | Iterable[int] = WIDTHS,
    replicates: int = 200,
    seed: int = 0,
    *,
    client: Client | str | None = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    other_version: OtherVersion = "stop",
) -> TuningStudy:
    """`tuning_study` in the folder `out`, which resumes, grows, and takes Dask workers, as `simulate` does.

    A folder that holds a study with another seed is refused or, with `overwrite`, started afresh.
    """
    study, running = _study(p, replicates, seed), Running(client, workers, device)
    return _result(run_study(study, running, StudyFolder(out, _study), other_version, overwrite))


def _study(
    p: int | Iterable[int],
    replicates: int,
    seed: int,
    design: Design | DesignFunction = _DESIGN,
    screen: Screen = _SCREEN,
) -> Study:
    given = list(p) if isinstance(p, Iterable) and not isinstance(p, str) else [p]
    if not (widths := sorted({check_integer(width, "p", 1) for width in given})):
        raise InputError("p must hold at least one number of columns.")
    if screen is None:
        raise InputError("The study needs a screen, such as ISIS().")
    seed, model = check_seed(seed), AdaptiveElasticNet(screen=screen)
    methods = {name: Tuned(model, rule=rule) for name, rule in _CRITERIA.items()}
    for ending, own in (("", model), ("-once", AdaptiveElasticNet(screen=Once(screen)))):
        methods |= {f"CV5{ending}": Tuned(own, random_state=seed), f"CV3x2{ending}": Tuned(own, cv=Blocked3x2(seed))}
    if callable(design) and not isinstance(design, Design | type):
        design = _OfWidth(design)
    return Study.of(design, methods, replicates, {"p": widths}, MEASURES, seed)


@dataclass(frozen=True)
class _OfWidth:
    """A function that takes p by position, and must keep to it."""

    design: DesignFunction

    def __call__(self, rng: np.random.Generator, p: int) -> tuple[object, ...]:
        drawn: tuple[Any, ...] = self.design(rng, p)
        if isinstance(drawn, tuple) and drawn and np.shape(drawn[0])[1:] != (p,):
            raise InputError(f"The design's X, y and slopes have the shapes {[np.shape(own) for own in drawn[:3]]}.")
        return drawn


def _result(simulation: Simulation) -> TuningStudy:
    if simulation.failed:
        raise InputError(simulation.describe_failures())
    return TuningStudy(_rows(simulation), simulation.seed, " and ".join(simulation.devices))


def _rows(simulation: Simulation) -> Iterator[Row]:
    def by_replicate(name: str) -> np.ndarray:
        values = simulation.rows[name].to_numpy().reshape(-1, len(SELECTORS), simulation.replicates)
        return np.asarray(values.mT.reshape(-1, len(SELECTORS)), float if name == "emse" else int)

    figures = {name: by_replicate(name).tolist() for name in (*MEASURES, "best_index")}
    places = itertools.product(simulation.levels["p"], range(simulation.replicates))
    converged = by_replicate("converged").min(axis=1)
    for at, (p, replicate) in enumerate(places):
        by_selector = {name: dict(zip(SELECTORS, values[at], strict=True)) for name, values in figures.items()}
        yield {"p": p, "replicate": replicate, **by_selector, "converged": bool(converged[at])}
