"""Reaching a Dask scheduler, or starting workers on this machine with a share of its cards each."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import dask
import psutil
from distributed import Client, Nanny, Scheduler, SpecCluster
from distributed.utils import silence_logging_cmgr

from jaxlasso.core.errors import InputError

_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_CONFIG: dict[str, object] = {
    "distributed.worker.multiprocessing-method": "spawn",  # JAX's threads do not survive a fork
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # launches reuse their freed memory
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_QUIET = logging.CRITICAL  # Dask logs errors even as it shuts down cleanly; a piece's own is in the table
_CARD_SHARE = 0.75  # JAX's own default for one process
_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")


@contextmanager
def connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def started(count: int, device: str) -> Iterator[Client]:
    """`count` worker processes of one piece each, which listen on loopback only."""
    # The engine keeps its own memory budget; Dask's would pause or kill a worker in the middle of a piece.
    options = _LOOPBACK | {"nthreads": 1, "memory_limit": 0, "silence_logs": _QUIET}
    workers = {
        number: {"cls": Nanny, "options": options | {"env": environment}}
        for number, environment in enumerate(environments(count, device))
    }
    scheduler = {"cls": Scheduler, "options": _LOOPBACK | {"port": 0}}
    with (
        _own_environment(),
        dask.config.set(_CONFIG),
        silence_logging_cmgr(_QUIET),  # the cluster's own silence ends before its event loop does
        _cluster(workers, scheduler) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        try:
            yield client
        finally:
            # Workers hold nothing that is not saved, and a polite close would wait for the piece in flight.
            for nanny in list(cluster.workers.values()):
                nanny.close_gracefully()  # it then starts no new worker
                with suppress(psutil.NoSuchProcess):
                    if pid := nanny.pid:
                        psutil.Process(pid).kill()


def _cluster(workers: Mapping[int, object], scheduler: Mapping[str, object]) -> SpecCluster:
    try:
        return SpecCluster(workers, scheduler, silence_logs=_QUIET)
    except RuntimeError as error:
        raise InputError(
            f"The Dask workers died as they started ({error}). Each imports the main script again, so a script must "
            'start its sweep under `if __name__ == "__main__":`. If it does, memory may be short: use fewer workers.'
        ) from error


@contextmanager
def _own_environment() -> Iterator[None]:
    """Dask sets its workers' variables, such as OMP_NUM_THREADS=1, in the process that starts them."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _cards() -> list[str]:
    """The GPUs that this process may use. Asking JAX would claim memory on each."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible.replace(",", " ").split()
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True)
    return listed.stdout.decode().split() if listed.returncode == 0 else []


def environments(count: int, device: str) -> list[dict[str, str]]:
    """Each worker's environment: cards are dealt out in turn, and workers on one card divide its memory."""
    if device == "cpu":
        return [{"JAX_PLATFORMS": "cpu"} for _ in range(count)]
    if not (cards := _cards()):
        return [{} for _ in range(count)]
    found = []
    for number in range(count):
        first = number % len(cards)
        own = {"CUDA_VISIBLE_DEVICES": ",".join(cards[first::count])}
        if not any(name in os.environ for name in _FRACTIONS):
            own[_FRACTIONS[0]] = f"{_CARD_SHARE / len(range(first, count, len(cards))):.4f}"
        found.append(own)
    return found
