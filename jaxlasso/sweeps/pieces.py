"""Pieces: the unit of work that is computed, sent and saved as a whole."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.parquet as pq

from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.work import Work
from jaxlasso.engine.devices import resolve
from jaxlasso.engine.process import check_not_forked

MAX_PIECES = 1_000_000
RUN = 8  # repeats of one case in a row, which share their compiled programs


class Plan(Protocol):
    """Cases × repeats. Piece number `case * repeats + repeat` depends on those two and on nothing else."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cases and of repeats."""

    def labels(self, case: int, repeat: int) -> dict[str, Any]:
        """The columns that name a piece."""

    def compute(self, case: int, repeat: int, device: str) -> Any:
        """The piece's rows, as a data frame; or as an Arrow table that has its own labels and `error`."""


class Paths(NamedTuple):
    """The linear paths of one piece."""

    work: Work
    table_bytes: int


@runtime_checkable
class PlanOfPaths(Plan, Protocol):
    """A plan whose pieces can share the launches of their paths on a GPU."""

    def paths(self, case: int) -> Paths | None:
        """None for a case whose model has none."""


@runtime_checkable
class PlanOfSmallPieces(Plan, Protocol):
    """A plan whose pieces run side by side in one process, since one alone would leave cores or a card idle."""

    def side_by_side(self) -> tuple[int, int | None]:
        """How many pieces run at once, and the threads of each if they are limited."""


class Outcome(NamedTuple):
    """A piece, as the bytes of a Parquet file or as a table. One that failed is a single row with its `error`."""

    number: int
    content: bytes | pa.Table

    @property
    def table(self) -> pa.Table:
        if isinstance(self.content, bytes):
            return pq.ParquetFile(pa.BufferReader(self.content)).read(use_threads=False)
        return self.content


def check_size(pieces: int) -> None:
    if pieces > MAX_PIECES:
        raise InputError(f"The sweep has {pieces:,} pieces; the limit is {MAX_PIECES:,} to a folder.")


def running_order(plan: Plan, run: int = RUN) -> Iterator[int]:
    """All cases advance together, so a mistake in any shows early and the time left is fairly estimated."""
    cases, repeats = plan.shape
    for first in range(0, repeats, run):
        for case in range(cases):
            yield from range(case * repeats + first, case * repeats + min(first + run, repeats))


@contextmanager
def quietly() -> Iterator[None]:
    """Without the warnings that a sweep gives once, for all of its pieces."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* did not converge", JaxlassoWarning)  # the table counts these
        warnings.filterwarnings("ignore", "Left out |Read ", JaxlassoWarning)  # said as the plan was described
        yield


def attempt(plan: Plan, number: int, device: str) -> Outcome:
    # A fork or a missing device is no fault of the piece, so it stops the sweep.
    check_not_forked()
    if device != "auto":
        resolve(device)
    try:
        with quietly():
            frame = plan.compute(*divmod(number, plan.shape[1]), device)
        if isinstance(frame, pa.Table):
            return Outcome(number, frame)
        return _outcome(plan, number, {name: _column(values) for name, values in frame.items()}, len(frame))
    except Exception as error:
        return failure(plan, number, cause(error))


def cause(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return text.encode("utf-8", "backslashreplace").decode()


def failure(plan: Plan, number: int, error: str) -> Outcome:
    return _outcome(plan, number, {}, 1, error)


def _outcome(plan: Plan, number: int, columns: dict[str, Any], rows: int, error: str | None = None) -> Outcome:
    labels = {name: [value] * rows for name, value in plan.labels(*divmod(number, plan.shape[1])).items()}
    table = pa.table({**labels, **columns, "error": pa.array([error] * rows, pa.string())})
    return Outcome(number, as_parquet(table))


def as_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True, write_statistics=False, store_schema=False)
    return bytes(sink.getvalue())


def _column(values: Any) -> pa.Array:
    """Numbers stay numbers. Other values of a parameter, such as a screen, become their text."""
    if values.dtype.kind in "biuf":
        return pa.array(values)
    items = [None if absent else value for value, absent in zip(values, values.isna(), strict=True)]
    if all(item is None or (isinstance(item, Real) and not isinstance(item, bool)) for item in items):
        return pa.array(items)
    return pa.array([None if item is None else str(item) for item in items], pa.string())
