"""Compute the pieces that a folder lacks, save each as it comes, and gather the table."""

from __future__ import annotations

import hashlib
import math
import os
import platform
import secrets
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

import jaxlasso
from jaxlasso.core.errors import InputError, JaxlassoWarning, check_integer
from jaxlasso.selection.display import plain
from jaxlasso.sweeps import local, resuming
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.gather import PieceStock
from jaxlasso.sweeps.manifest import Description, Manifest
from jaxlasso.sweeps.pieces import Outcome, Plan, check_size, running_order
from jaxlasso.sweeps.progress import reporting
from jaxlasso.sweeps.result import Sweep
from jaxlasso.sweeps.resuming import OtherVersion, S, Stock, TakeStock

if TYPE_CHECKING:
    from distributed import Client


class DescribedPlan(Plan, Protocol):
    @property
    def description(self) -> Description:
        """All that decides the results, as JSON values."""


@dataclass(frozen=True)
class Running:
    """Where pieces are computed: in this process, on so many `workers` of its own, or on a `client`'s cluster."""

    client: Client | str | None = None
    workers: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_integer(self.workers, "workers", 1)
        if self.client is not None and self.workers is not None:
            raise InputError("Give a scheduler to use or a number of workers to start, not both.")
        if self.uses_dask and not find_spec("distributed"):
            raise InputError("Workers need Dask. Install it with: pip install 'jaxlasso[dask]'")
        if not (self.client is None or isinstance(self.client, str) or hasattr(self.client, "register_plugin")):
            raise InputError(f"client must be a Dask Client or a scheduler's address, not {self.client!r}.")

    @property
    def uses_dask(self) -> bool:
        return self.client is not None or self.workers is not None

    def compute(self, stock: Stock, keep: Callable[[Outcome], object], folder: Folder | None = None) -> None:
        """`keep` each missing piece as it comes."""
        if not (count := sum(stock.missing)):
            return
        with (
            reporting(stock.done, stock.done + count) as advance,
            closing(self._outcomes(stock.plan, stock.missing, folder)) as outcomes,
        ):
            for outcome in outcomes:
                keep(outcome)
                advance()

    def _outcomes(self, plan: Plan, missing: bytes, folder: Folder | None) -> Generator[Outcome]:
        if not self.uses_dask:
            yield from local.outcomes(plan, missing, self.device)
            return
        from jaxlasso.sweeps import cluster
        from jaxlasso.sweeps.workers import connected, started

        numbers = (number for number in running_order(plan) if missing[number])
        # One name for each folder: a resumed run replaces the data that a killed one left on the cluster.
        place = os.fsencode(f"{platform.node()}:{folder.path.resolve()}") if folder else secrets.token_bytes()
        name = f"jaxlasso-{hashlib.sha256(place).hexdigest()[:16]}"
        if self.workers:
            with started(count := min(self.workers, sum(missing)), self.device) as own:
                yield from cluster.outcomes(own, name, plan, numbers, self.device, count)
        elif isinstance(self.client, str):
            with connected(self.client) as own:
                yield from cluster.outcomes(own, name, plan, numbers, self.device)
        else:
            assert self.client is not None
            yield from cluster.outcomes(self.client, name, plan, numbers, self.device)


def fill(
    folder: Folder,
    description: Description,
    take_stock: TakeStock[S],
    running: Running,
    other_version: OtherVersion = "stop",
    overwrite: bool = False,
) -> tuple[Manifest, S]:
    """Bring the folder up to the description. Returns its manifest, and what it held beforehand."""
    resuming.check_choice(other_version)
    description = plain(description)
    if found := resuming.finished(folder, description, take_stock, other_version):
        manifest, stock = found
    else:
        with folder.locked():
            manifest, stock = resuming.prepare(folder, description, take_stock, other_version, overwrite)
            version = None if manifest.is_ours else jaxlasso.__version__
            running.compute(stock, lambda done: folder.write(stock.numbers[done.number], done, version), folder)
            stock.gather(folder, manifest.versions)
    if not manifest.is_ours:
        which = " The table's column 'version' says which." if len(manifest.versions) > 1 else ""
        warnings.warn(
            f"The pieces in {folder.path} are from jaxlasso {' and '.join(manifest.versions)}.{which} Results differ "
            f"between versions; to compute them all with {jaxlasso.__version__}, give {resuming.RECOMPUTE}.",
            JaxlassoWarning,
            stacklevel=4,
        )
    return manifest, stock


def run_plan(
    plan: DescribedPlan,
    out: str | os.PathLike[str],
    *,
    client: Client | str | None = None,
    workers: int | None = None,
    device: str = "auto",
    other_version: OtherVersion = "stop",
) -> Sweep:
    check_size(total := math.prod(plan.shape))
    folder, running = Folder(out), Running(client, workers, device)
    manifest, stock = fill(folder, plan.description, partial(PieceStock, plan), running, other_version)
    return Sweep(folder.table, total, sum(stock.missing), list(plan.labels(0, 0)), manifest)
