"""`jaxlasso sweep`, and the tuning study, which runs as one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

import jaxlasso
from jaxlasso.cli import output
from jaxlasso.cli.engine import start_engine
from jaxlasso.cli.options import Device, Json, Overwrite, Seed, option
from jaxlasso.core.errors import InputError
from jaxlasso.io import values
from jaxlasso.report.folder import PAGE, RESULT, check_folder

Workers = Annotated[
    int | None, option("Running", "N", "Start this many Dask workers on this machine.", min=1, max=1024)
]
Scheduler = Annotated[
    str | None, option("Running", "ADDRESS", "Use the workers of this Dask scheduler, as in tcp://host:8786.")
]
OtherVersion = Annotated[
    Literal["stop", "recompute", "mix"],
    option(
        "Running",
        None,
        "If --out holds pieces from another version of jaxlasso: stop unless the sweep is finished, "
        "set them aside and recompute, or mix them with new ones.",
    ),
]


def sweep(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A TOML file that lists what to combine.")],
    out: Annotated[Path, option("Output", "DIR", "The folder for finished pieces, table.parquet and the report.")],
    as_json: Json = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    other_version: OtherVersion = "stop",
    device: Device = "auto",
) -> None:
    """Nested CV of data × models × grids × splits × seeds, or a simulation.

    Finished pieces are kept: after a crash or Ctrl-C, the same command resumes, and a larger SPEC computes only
    what is new. The exit status is 1 if a piece failed. A short SPEC, and a simulation's:

    \b
        seeds = 20
        data = [{file = "data.csv", target = "y"}]
        models = [{model = "lasso"}, {model = "elastic-net", grid = {l1_ratio = [0.2, 0.8]}}]

    \b
        design = {n = 100, coef = [1, 1, 1]}
        factors = {p = 500, snr = [0.5, 2]}
        methods = [{model = "lasso", cv = "validation"}, {model = "scad"}]
    """
    with _stoppable(out):
        start_engine(device)  # first, since reading a spec would import the same libraries the slow way
        from jaxlasso.sweeps.stored import read_spec_for

        parsed = read_spec_for(spec, out, other_version)
        for source in getattr(parsed, "sources", ()):
            output.say(source.summary, as_json)
        result = jaxlasso.sweep(
            parsed, out, client=scheduler, workers=workers, device=device, other_version=other_version
        )
    report = result.table.parent / "report"
    output.deliver(
        result, as_json, report if _wants_a_report(result.table, report, result.versions) else None, True, [spec]
    )
    if result.failed:
        raise typer.Exit(1)


def _wants_a_report(table: Path, report: Path, versions: list[str]) -> bool:
    """A finished folder is left as it is: if its report is up to date, it is read-only, or it is another version's."""
    is_fresh = (report / PAGE).is_file() and (report / PAGE).stat().st_mtime_ns >= table.stat().st_mtime_ns
    return not is_fresh and os.access(table.parent, os.W_OK) and versions[-1] == jaxlasso.__version__


def tuning(
    p: Annotated[str, option("Design", "LIST", "The numbers of columns.", "--p")] = "200,400,1000,2000,5000",
    replicates: Annotated[int, option("Design", "N", "Simulated tables for each p.", min=1)] = 200,
    as_json: Json = False,
    out: Annotated[
        Path | None,
        option("Output", "DIR", "Keep finished pieces here, resume from them, and write the report."),
    ] = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    other_version: OtherVersion = "stop",
    device: Device = "auto",
) -> None:
    """Eleven ways to tune the adaptive elastic net after screening."""
    widths = values.integers(p, "--p")
    if out is None and (workers or scheduler):
        raise InputError("--workers and --scheduler need --out, where the pieces are kept.")
    resumed = out is not None and _holds_the_study(out)
    check_folder(out, overwrite or resumed)
    start_engine(device)
    if out is None:
        result = jaxlasso.tuning_study(widths, replicates, seed, device)
    else:
        running = {"client": scheduler, "workers": workers, "device": device, "overwrite": overwrite}
        with _stoppable(out):
            result = jaxlasso.tuning_sweep(
                out / "sweep", widths, replicates, seed, **running, other_version=other_version
            )
    output.deliver(result, as_json, out, overwrite or resumed)


def _holds_the_study(out: Path) -> bool:
    """Whether any report in the folder is the study's own, which the same pieces would only write again."""
    result = out / RESULT
    return (out / "sweep").is_dir() and (not result.is_file() or b'"selectors": [' in result.read_bytes())


@contextmanager
def _stoppable(out: Path) -> Iterator[None]:
    """On Ctrl-C, leave without waiting for the piece in flight, which cannot be interrupted."""
    try:
        yield
    except KeyboardInterrupt:
        print(f"\nStopped. Finished pieces are kept in {out}; the same command resumes.", file=sys.stderr)
        sys.stdout.flush()
        os._exit(130)
