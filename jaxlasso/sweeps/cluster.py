"""Pieces computed by Dask workers. Only the caller touches the folder, so they need no shared disk."""

from __future__ import annotations

import itertools
import math
import os
import pickle
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

import cloudpickle  # which Dask brings; it can send the functions of a script or a notebook
import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.scheduler import NoWorkerError

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.engine import cache, memory
from jaxlasso.engine.settings import current, settings
from jaxlasso.engine.threads import thread_count
from jaxlasso.sweeps.pieces import Outcome, Plan, attempt, failure

_PER_THREAD = 2  # a second piece waits at each worker, which hides the round trip
_RECOUNT_SECONDS = 1.0  # workers come and go
_PATIENCE_SECONDS = 60.0  # a worker that is restarted is back in a few seconds
_PATIENCE_KEY = "distributed.scheduler.no-workers-timeout"


class _Resident(WorkerPlugin):  # type: ignore[misc]
    """The plan with its data. Dask sends a plugin once to each worker, also to one that joins or restarts."""

    def __init__(self, plan: Plan, device: str, own_workers: int | None) -> None:
        self.version, self.pickled, self.device = jaxlasso.__version__, cloudpickle.dumps(plan), device
        self.settings = asdict(current()) | {"threads": current().threads or 1, "progress": False}
        self.host_share = math.inf
        self.cache_folder = cache.current_folder() if own_workers else None  # another machine has its own
        if own_workers:  # they divide what the caller alone would have had
            self.settings["threads"] = max(thread_count() // own_workers, 1)
            self.host_share = memory.free_on_host() / own_workers
            if budget := current().memory:
                self.settings["memory"] = max(budget // own_workers, 1)

    def setup(self, worker: Any) -> None:
        # Otherwise the first worker on a machine takes three quarters of every card that it sees.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    @cached_property
    def plan(self) -> Plan:
        """Loaded by the first piece: the imports would stall the worker's event loop."""
        if self.version != jaxlasso.__version__:
            raise InputError(f"A worker has jaxlasso {jaxlasso.__version__}; install {self.version} there.")
        if self.cache_folder:
            cache.enable_cache(self.cache_folder)
        return pickle.loads(self.pickled)  # type: ignore[no-any-return]


def piece(name: str, number: int) -> Outcome:
    worker = get_worker()
    resident: Any = worker.plugins[name]
    # On a running cluster, Dask knows each worker's part of its machine, and kills one that exceeds it.
    allowed = (worker.memory_manager.memory_limit or math.inf) / worker.state.nthreads
    with settings(**resident.settings), memory.host_share(min(resident.host_share, allowed)):
        return attempt(resident.plan, number, resident.device)


def outcomes(
    client: Client, name: str, plan: Plan, numbers: Iterable[int], device: str, own_workers: int | None = None
) -> Generator[Outcome]:
    """Pieces as they finish. `name` marks this sweep on the cluster, whose `own_workers` share this machine."""
    try:
        client.register_plugin(_Resident(plan, device, own_workers), name=name)
        watch = _Watch(client, had_workers=bool(own_workers))
        suspects = []
        for number, outcome in _stream(client, name, iter(numbers), watch):
            if outcome is None:
                suspects.append(number)
            else:
                yield outcome
        # Dask also blames the pieces that waited beside a fatal one, so each gets a trial alone.
        for number in suspects:
            ((_, outcome),) = _stream(client, name, iter([number]), watch)
            yield outcome or failure(plan, number, "Every worker that tried it died, perhaps out of memory.")
    except (CancelledError, OSError) as error:
        raise InputError(f"Lost the Dask scheduler ({error}). Run the sweep again to resume.") from error
    except NoWorkerError as error:  # the scheduler has a limit of its own
        raise _no_workers(error.timeout) from error
    except ImportError as error:
        raise InputError(f"Every Dask worker needs jaxlasso and its dependencies: {error}.") from error
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):  # the scheduler is gone, or never got the plugin
                client.unregister_worker_plugin(name)


class _Watch:
    """Counts the cluster's threads, and gives up once every worker has gone and none has come in their place.

    The first worker is awaited for as long as it takes, since it may be in a batch system's queue.
    """

    def __init__(self, client: Client, had_workers: bool) -> None:
        self._client, self._had_workers = client, had_workers
        self._patience = parse_timedelta(dask.config.get(_PATIENCE_KEY, None) or _PATIENCE_SECONDS)
        self._count, self._counted_at = 0, -math.inf
        self._empty_since: float | None = None

    def threads(self) -> int:
        now = time.monotonic()
        if now - self._counted_at < _RECOUNT_SECONDS:
            return self._count
        if self._client.status != "running":
            raise ConnectionError("the connection is closed")
        self._count, self._counted_at = sum(self._client.nthreads().values()), now
        if self._count:
            self._had_workers, self._empty_since = True, None
        elif self._empty_since is None:
            self._empty_since = now
            print("Waiting for a Dask worker to join.", file=sys.stderr)
        elif self._had_workers and now - self._empty_since > self._patience:
            raise _no_workers(self._patience)
        return self._count


def _no_workers(seconds: float) -> InputError:
    return InputError(
        f"Every Dask worker has died or left, perhaps out of memory or time, and none joined in {seconds:g} s. "
        f"Finished pieces are kept: run the sweep again to resume. To wait longer, set Dask's {_PATIENCE_KEY}."
    )


def _stream(client: Client, name: str, numbers: Iterator[int], watch: _Watch) -> Iterator[tuple[int, Outcome | None]]:
    """Submit only as many as keep the workers busy, so that memory does not grow with the sweep."""
    # An executor's futures finish once their results are here. Fetching one from a dead worker would block.
    executor = client.get_executor(pure=False)
    flying: dict[Future[Outcome], int] = {}
    try:
        while True:
            most = _PER_THREAD * max(watch.threads(), 1)
            for number in itertools.islice(numbers, max(most - len(flying), 0)):
                flying[executor.submit(piece, name, number)] = number
            if not flying:
                return
            for future in wait(flying, _RECOUNT_SECONDS, FIRST_COMPLETED).done:
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = None
                yield flying.pop(future), outcome
    finally:
        if flying and client.status == "running":
            with suppress(OSError):
                executor.shutdown(wait=False)  # which cancels them
