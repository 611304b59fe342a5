"""Compute the pieces that a folder lacks, save each as it comes, and gather the table."""

from __future__ import annotations

import hashlib
import math
import os
import platform
from collections.abc import Generator, Iterable
from contextlib import closing
from importlib.util import find_spec
from typing import Any

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine.threads import thread_count
from jaxlasso.studies.sweep import local
from jaxlasso.studies.sweep.folder import Folder, opened
from jaxlasso.studies.sweep.gather import gather
from jaxlasso.studies.sweep.pieces import Outcome, Plan, check_size, running_order
from jaxlasso.studies.sweep.progress import reporting
from jaxlasso.studies.sweep.result import Sweep


def run_plan(
    plan: Plan,
    out: str | os.PathLike[str],
    *,
    client: Any = None,
    workers: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Sweep:
    total = math.prod(plan.shape)
    check_size(total)
    _check_cluster(client, workers)
    with opened(out, plan.description, overwrite) as folder:
        missing = bytes(not folder.is_done(number) for number in range(total))
        if computed := sum(missing):
            folder.table.unlink(missing_ok=True)  # a table always agrees with the pieces beside it
            numbers = (number for number in running_order(plan) if missing[number])
            workers = workers and min(workers, computed)
            with (
                reporting(total - computed, total) as advance,
                closing(_outcomes(plan, numbers, folder, client, workers, device)) as outcomes,
            ):
                for outcome in outcomes:
                    folder.write(outcome)
                    advance()
        gather(folder, total)
        return Sweep(folder.table, total, computed, list(plan.labels(0, 0)))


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
    plan: Plan, numbers: Iterable[int], folder: Folder, client: Any, workers: int | None, device: str
) -> Generator[Outcome]:
    if client is None and not workers:
        yield from local.outcomes(plan, numbers, device)
        return
    from jaxlasso.studies.sweep import cluster
    from jaxlasso.studies.sweep.workers import connected, started

    # One name for each folder: a resumed run replaces the data that a killed one left on the cluster.
    place = os.fsencode(f"{platform.node()}:{folder.path.resolve()}")
    name = f"jaxlasso-{hashlib.sha256(place).hexdigest()[:16]}"
    if workers:
        with started(workers, device) as own:
            yield from cluster.outcomes(own, name, plan, numbers, device, max(thread_count() // workers, 1))
    elif isinstance(client, str):
        with connected(client) as own:
            yield from cluster.outcomes(own, name, plan, numbers, device)
    else:
        yield from cluster.outcomes(client, name, plan, numbers, device)
