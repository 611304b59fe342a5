"""The rows that a simulation lacks, as pieces. A piece is a few replicates of the conditions that share their X."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxlasso.core.errors import TooLargeError
from jaxlasso.core.work import Work, path_work
from jaxlasso.engine import memory
from jaxlasso.engine.devices import is_worth_a_card, resolve
from jaxlasso.engine.launch import is_out_of_memory
from jaxlasso.engine.settings import current
from jaxlasso.engine.steps import Steps
from jaxlasso.engine.threads import thread_count
from jaxlasso.models.elastic_net import PenaltyPath
from jaxlasso.models.penalised import POINTS
from jaxlasso.selection.tuning import FOLDS
from jaxlasso.simulations.batch import Batch, Place, Wanted
from jaxlasso.simulations.fit import Kept
from jaxlasso.simulations.screened.tunings import Tunings, tunings_of
from jaxlasso.simulations.study import Study
from jaxlasso.sweeps.run import Running

# Tables in a batch. On a device each size is compiled anew.
_DEVICE_CAPACITIES, _HOST_CAPACITY = (1, 4, 16, 50, 200), 16
_HOST_BATCH_BYTES = 2**25  # of tables, so that they stay in the shared cache
_USUAL_CAPACITY = 50  # where each table takes a thread, or a worker of unknown size
_HOST_COPIES = 6  # of a table that is being fitted, with its validation rows
_SCREENED_SECONDS = 0.014  # of one core, for a table's folds


class Piece(NamedTuple):
    wanted: Wanted
    replicates: list[int]


class SimulationPlan:
    """`lacking` is (conditions, methods, replicates). A row whose fit was `kept` is only measured."""

    def __init__(self, study: Study, lacking: np.ndarray, kept: Mapping[Place, Kept], running: Running) -> None:
        self.study, self.kept = study, kept
        self._tunings: dict[Hashable, list[Tunings]] = {}
        tasks = list(self._tasks(lacking))
        work = [self._work(*task) for task in tasks]
        is_large = is_worth_a_card(Work(sum(own.problems for own in work), sum(own.core_seconds for own in work)))
        self._wants_a_card = running.device == "cuda" or (running.device == "auto" and is_large)
        self._running, self.pieces = running, list[Piece]()
        for wanted, replicates in tasks:
            size = self._piece_size(wanted, len(replicates))
            self.pieces += [Piece(wanted, replicates[at : at + size]) for at in range(0, len(replicates), size)]
        self.pieces.sort(key=lambda piece: piece.replicates[0])  # so that all conditions advance together
        self.shape = 1, len(self.pieces)

    def labels(self, case: int, repeat: int) -> dict[str, object]:
        return {}

    def side_by_side(self) -> tuple[int, int | None]:
        if Steps(self._platform(self._running.device)).are_compiled:
            return 2, None  # the tables of one piece are drawn while the other is on the card
        largest = max(len(piece.replicates) * self._host_bytes(piece.wanted) for piece in self.pieces)
        threads = memory.lanes_that_fit(min(_threads(), len(self.pieces)), largest)
        return threads, max(thread_count() // threads, 1)

    def compute(self, case: int, repeat: int, device: str) -> pa.Table:
        """A batch that runs out of memory on a device is done again in smaller ones."""
        (wanted, replicates), platform, rows = self.pieces[repeat], self._platform(device), []
        size = self._size(wanted, len(replicates), platform, 1) if self._running.uses_dask else len(replicates)
        while replicates:
            capacities = _DEVICE_CAPACITIES if Steps(platform).are_compiled else (_HOST_CAPACITY,)
            capacity = next((own for own in capacities if own >= size * len(wanted)), size * len(wanted))
            batch = Batch(self.study, wanted, replicates[:size], self.kept, self._screened(wanted), device, platform)
            try:
                rows += batch.rows(capacity)
                replicates = replicates[size:]
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise TooLargeError(f"The {platform} device ran out of memory for a single replicate.") from error
                size = max([1] + [own // len(wanted) for own in _DEVICE_CAPACITIES if own < size * len(wanted)])
        return pa.Table.from_pylist(rows, self.study.schema)

    def _platform(self, device: str) -> str:
        return resolve(device if self._wants_a_card else "cpu")

    def _tasks(self, lacking: np.ndarray) -> Iterator[tuple[Wanted, list[int]]]:
        """Replicates that lack the same rows of conditions that share their X."""
        sharing = defaultdict(list)
        for number, condition in enumerate(self.study.conditions):
            sharing[condition.columns].append(number)
        for conditions in sharing.values():
            replicates = defaultdict(list)
            for replicate in np.flatnonzero(lacking[conditions].any(axis=(0, 1))).tolist():
                replicates[lacking[conditions, :, replicate].tobytes()].append(replicate)
            for own in replicates.values():
                methods = {at: np.flatnonzero(lacking[at, :, own[0]]).tolist() for at in conditions}
                yield {at: found for at, found in methods.items() if found}, own

    def _shape(self, wanted: Wanted) -> tuple[int, int]:
        return self.study.conditions[next(iter(wanted))].outline.shape

    def _screened(self, wanted: Wanted) -> list[Tunings]:
        """The wanted methods that have the batched form for screened tunings."""
        methods = tuple(sorted({method for own in wanted.values() for method in own}))
        if (key := (self._shape(wanted)[0], methods)) not in self._tunings:
            self._tunings[key] = tunings_of({at: self.study.methods[at].estimator for at in methods}, key[0])
        return self._tunings[key]

    def _others(self, wanted: Wanted) -> set[int]:
        screened = {method for tunings in self._screened(wanted) for method in tunings.rules}
        return {method for own in wanted.values() for method in own} - screened

    def _work(self, wanted: Wanted, replicates: list[int]) -> Work:
        """What a card could take over."""
        methods = [self.study.methods[at] for at in self._others(wanted)]
        paths = sum(1 if own.chooses_by else FOLDS for own in methods if isinstance(own.model, PenaltyPath))
        problems, seconds = path_work(*self._shape(wanted), POINTS).times(paths)
        screened = len(self._screened(wanted))
        return Work(problems + screened, seconds + screened * _SCREENED_SECONDS).times(len(wanted) * len(replicates))

    def _host_bytes(self, wanted: Wanted) -> int:
        """Of one replicate."""
        n, p = self._shape(wanted)
        screening = max((tunings.host_bytes(p) for tunings in self._screened(wanted)), default=0)
        copies = _HOST_COPIES if self._others(wanted) else 3  # drawing a table and screening it
        return 8 * n * p * (copies + len(wanted) - 1) + len(wanted) * screening

    def _piece_size(self, wanted: Wanted, count: int) -> int:
        """In this process a piece is one batch. A worker cuts its piece to suit its own machine."""
        if self._running.uses_dask and self._wants_a_card:
            return max(_USUAL_CAPACITY // len(wanted), 1)
        return self._size(wanted, count, self._platform(self._running.device), _threads())

    def _size(self, wanted: Wanted, count: int, platform: str, threads: int) -> int:
        """How many of `count` replicates go in a batch. On a CPU they must keep all `threads` busy."""
        (n, p), screened = self._shape(wanted), self._screened(wanted)
        most = (current().batch_size or 2**31) // max((tunings.lanes for tunings in screened), default=1)
        if not Steps(platform).are_compiled:
            room = memory.lanes_that_fit(threads * _HOST_CAPACITY, self._host_bytes(wanted)) // threads
            tables = min(most, _HOST_CAPACITY, _HOST_BATCH_BYTES // (8 * n * p))
            return max(min(tables // len(wanted), room, -(-count // threads)), 1)
        most = max(min(most, _DEVICE_CAPACITIES[-1]), 1)
        if self._others(wanted):
            most = memory.lanes_that_fit(
                min(most, _USUAL_CAPACITY * len(wanted)), 2 * self._host_bytes(wanted) // len(wanted)
            )
        work = max((tunings.device_bytes(p) for tunings in screened), default=0)
        most = memory.lanes_that_fit(most, 2 * 8 * n * p + work, platform=platform)
        fitting = [size for size in _DEVICE_CAPACITIES if size <= most]
        return max(next((size for size in fitting if size >= count * len(wanted)), fitting[-1]) // len(wanted), 1)


def _threads() -> int:
    """A thread often waits, for Python's lock or for a launch. One to spare keeps the cores busy meanwhile."""
    return current().threads or thread_count() + (thread_count() > 1)
