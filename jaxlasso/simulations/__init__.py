"""Methods compared on simulated tables whose truth is known."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

import jaxlasso
from jaxlasso.core.errors import JaxlassoWarning
from jaxlasso.engine.devices import resolve
from jaxlasso.engine.process import check_not_forked
from jaxlasso.simulations.conditions import DesignFunction
from jaxlasso.simulations.measures import MeasureFunction
from jaxlasso.simulations.result import Simulation
from jaxlasso.simulations.stock import RowStock
from jaxlasso.simulations.study import Study
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.resuming import OtherVersion
from jaxlasso.sweeps.run import Running, fill

if TYPE_CHECKING:
    from distributed import Client


def simulate(
    design: Design | DesignFunction,
    methods: Mapping[str, BaseEstimator],
    replicates: int = 200,
    *,
    factors: Mapping[str, object] | None = None,
    measures: Iterable[str | MeasureFunction] | Mapping[str, str | MeasureFunction] | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    client: Client | str | None = None,
    workers: int | None = None,
    device: str = "auto",
    other_version: OtherVersion = "stop",
) -> Simulation:
    """Draw `replicates` tables at each combination of the factors, fit every method to each, and measure the fits.

    design: a `Design`, or a function of a NumPy generator and the factors, by name, that returns a `Sample`.
        Threads call it at once, and it must draw from that generator alone.
    methods: estimators by name. Each is fitted once on all rows; a `Tuned` may have the `cv` "validation" or "oracle".
    factors: each one's levels, or a dict that names them. A `Design` takes its fields, and needs `p`.
    measures: names, or functions of the fit and the truth, or a dict of either.
    out: a folder in which pieces are saved. The same call resumes there, and a larger one computes only what is new.
    client, workers, other_version: as for `sweep`.

    A replicate whose design, method or measure fails keeps its error, and the rest go on.
    """
    running = Running(client, workers, device)
    study = Study.of(design, methods, replicates, factors, measures, seed)
    result = run_study(study, running, None if out is None else Folder(out), other_version)
    for note in result.notes:
        warnings.warn(note, JaxlassoWarning, stacklevel=2)
    return result


def run_study(
    study: Study, running: Running, folder: Folder | None, other_version: OtherVersion = "stop", overwrite: bool = False
) -> Simulation:
    check_not_forked()
    if not running.uses_dask or running.device not in ("auto", "cuda"):  # the workers may have cards that we lack
        resolve(running.device)
    if folder is None:
        return Simulation.in_memory(study, running, None, [jaxlasso.__version__])
    manifest, stock = fill(
        folder, study.description, partial(RowStock, study, running), running, other_version, overwrite
    )
    return Simulation(study, stock.rows(), stock.fitted, folder.table, manifest.versions)
