"""Compute the pieces that a folder lacks, save each as it comes, and gather the table."""

from __future__ import annotations

import hashlib
import math
import os
import platform
import warnings
from collections.abc import Generator
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import jaxlasso
from jaxlasso.core.errors import InputError, JaxlassoWarning, check_integer
from jaxlasso.selection.display import plain
from jaxlasso.sweeps import local, resuming
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.gather import gather
from jaxlasso.sweeps.manifest import Manifest
from jaxlasso.sweeps.pieces import Outcome, Plan, check_size, running_order
from jaxlasso.sweeps.progress import reporting
from jaxlasso.sweeps.result import Sweep


def run_plan(
    plan: Plan,
    out: str | os.PathLike[str],
    *,
    client: Any = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    other_version: resuming.OtherVersion = "stop",
) -> Sweep:
    total = math.prod(plan.shape)
    check_size(total)
    _check_cluster(client, workers)
    resuming.check_choice(other_version)
    folder, description = Folder(out), plain(plan.description)
    if manifest := resuming.finished(folder, description, total, other_version):
        return _result(plan, folder, manifest, 0)
    with folder.locked():
        manifest = resuming.prepare(folder, description, total, other_version, overwrite)
        missing = bytes(not folder.is_done(number) for number in range(total))
        if computed := sum(missing):
            folder.table.unlink(missing_ok=True)  # a table always agrees with the pieces beside it
            workers = workers and min(workers, computed)
            with (
                reporting(total - computed, total) as advance,
                closing(_outcomes(plan, missing, folder, client, workers, device)) as outcomes,
            ):
                for outcome in outcomes:
                    folder.write(outcome, None if manifest.is_ours else jaxlasso.__version__)
                    advance()
        gather(folder, total, manifest.versions)
        return _result(plan, folder, manifest, computed)


def _result(plan: Plan, folder: Folder, manifest: Manifest, computed: int) -> Sweep:
    if not manifest.is_ours:
        which = " The table's column 'version' says which." if len(manifest.versions) > 1 else ""
        warnings.warn(
            f"The pieces in {folder.path} are from jaxlasso {' and '.join(manifest.versions)}.{which} Results differ "
            f"between versions; to compute them all with {jaxlasso.__version__}, give {resuming.RECOMPUTE}.",
            JaxlassoWarning,
            stacklevel=4,
        )
    return Sweep(folder.table, math.prod(plan.shape), computed, list(plan.labels(0, 0)), manifest.versions)


def _check_cluster(client: Any, workers: Any) -> None:
    if workers is not None:
        check_integer(workers, "workers", 1)
    if client is not None and workers is not None:
        raise InputError("Give a scheduler to use or a number of workers to start, not both.")
    if (client is not None or workers) and not find_spec("distributed"):
        raise InputError("Workers need Dask. Install it with: pip install 'jaxlasso[dask]'")
    if not (client is None or isinstance(client, str) or hasattr(client, "register_plugin")):
        raise InputError(f"client must be a Dask Client or a scheduler's address, not {client!r}.")


def _outcomes(
    plan: Plan, missing: bytes, folder: Folder, client: Any, workers: int | None, device: str
) -> Generator[Outcome]:
    if client is None and not workers:
        yield from local.outcomes(plan, missing, device)
        return
    from jaxlasso.sweeps import cluster
    from jaxlasso.sweeps.workers import connected, started

    numbers = (number for number in running_order(plan) if missing[number])
    # One name for each folder: a resumed run replaces the data that a killed one left on the cluster.
    place = os.fsencode(f"{platform.node()}:{folder.path.resolve()}")
    name = f"jaxlasso-{hashlib.sha256(place).hexdigest()[:16]}"
    if workers:
        with started(workers, device) as own:
            yield from cluster.outcomes(own, name, plan, numbers, device, workers)
    elif isinstance(client, str):
        with connected(client) as own:
            yield from cluster.outcomes(own, name, plan, numbers, device)
    else:
        yield from cluster.outcomes(client, name, plan, numbers, device)
