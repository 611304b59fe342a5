"""Pieces computed by Dask workers. Only the caller touches the folder, so they need no shared disk."""

from __future__ import annotations

import itertools
import os
import pickle
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.engine import cache
from jaxlasso.engine.settings import current, settings
from jaxlasso.studies.sweep.pieces import Outcome, Plan, attempt, failure

_PER_THREAD = 2  # a second piece waits at each worker, which hides the round trip


class _Resident(WorkerPlugin):  # type: ignore[misc]
    """The plan with its data. Dask sends a plugin once to each worker, also to one that joins or restarts."""

    def __init__(self, plan: Plan, device: str, threads: int) -> None:
        self.version, self.pickled, self.device = jaxlasso.__version__, pickle.dumps(plan), device
        self.settings = asdict(current()) | {"threads": current().threads or threads, "progress": False}
        self.caches = cache.is_enabled()

    def setup(self, worker: Any) -> None:
        # Otherwise the first worker on a machine takes three quarters of every card that it sees.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    @cached_property
    def plan(self) -> Plan:
        """Loaded by the first piece: the imports would stall the worker's event loop."""
        if self.version != jaxlasso.__version__:
            raise InputError(f"A worker has jaxlasso {jaxlasso.__version__}; install {self.version} there.")
        if self.caches and not cache.is_enabled():
            jaxlasso.enable_cache()
        return pickle.loads(self.pickled)  # type: ignore[no-any-return]


def piece(name: str, number: int) -> Outcome:
    resident: Any = get_worker().plugins[name]
    with settings(**resident.settings):
        return attempt(resident.plan, number, resident.device)


def outcomes(
    client: Client, name: str, plan: Plan, numbers: Iterable[int], device: str, threads: int = 1
) -> Generator[Outcome]:
    """Pieces as they finish. `name` marks this sweep on the cluster, and a piece may use `threads` cores."""
    try:
        client.register_plugin(_Resident(plan, device, threads), name=name)
        if not client.nthreads():
            print("Waiting for a Dask worker to join.", file=sys.stderr)
        suspects = []
        for number, outcome in _stream(client, name, iter(numbers)):
            if outcome is None:
                suspects.append(number)
            else:
                yield outcome
        # Dask also blames the pieces that waited beside a fatal one, so each gets a trial alone.
        for number in suspects:
            ((_, outcome),) = _stream(client, name, iter([number]))
            yield outcome or failure(plan, number, "Every worker that tried it died, perhaps out of memory.")
    except (CancelledError, OSError) as error:
        raise InputError(f"Lost the Dask scheduler ({error}). Run the sweep again to resume.") from error
    except ImportError as error:
        raise InputError(f"Every Dask worker needs jaxlasso and its dependencies: {error}.") from error
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):  # the scheduler is gone, or never got the plugin
                client.unregister_worker_plugin(name)


def _stream(client: Client, name: str, numbers: Iterator[int]) -> Iterator[tuple[int, Outcome | None]]:
    """Submit only as many as keep the workers busy, so that memory does not grow with the sweep."""
    flying: dict[Any, int] = {}
    finished, recount = as_completed(loop=client.loop), 0.0
    try:
        while True:
            if time.monotonic() >= recount:  # workers come and go
                most, recount = _PER_THREAD * max(sum(client.nthreads().values()), 1), time.monotonic() + 1
            for number in itertools.islice(numbers, max(most - len(flying), 0)):
                future = client.submit(piece, name, number, pure=False)
                flying[future] = number
                finished.add(future)
            if not flying:
                return
            for future in finished.next_batch():
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = None
                yield flying.pop(future), outcome
    finally:
        for future in flying:
            future.release()
