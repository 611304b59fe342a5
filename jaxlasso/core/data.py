"""One shared table, and the lanes that are solved on it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.losses.base import Loss
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.work import SpareCard


@dataclass(frozen=True)
class Columns:
    """The columns as the user gave them. A text column becomes one 0/1 column of X for each of its levels."""

    count: int
    names: tuple[str, ...] | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    # For a fitted model: each level's share of the training rows, which stands in for a label that they lacked.
    shares: dict[str, np.ndarray] = field(default_factory=dict)

    def encoded_names(self) -> list[str]:
        """One name for each column of X."""
        if self.names is None:
            return [f"x{j}" for j in range(self.count)]
        return [
            encoded
            for name in self.names
            for encoded in ([f"{name}={v}" for v in self.levels[name]] if name in self.levels else [name])
        ]

    def origin(self) -> np.ndarray:
        """For each column of X, the position of the user's column that it came from."""
        if not self.levels or self.names is None:
            return np.arange(self.count)
        widths = [len(self.levels[name]) if name in self.levels else 1 for name in self.names]
        return np.repeat(np.arange(self.count), widths)

    def level_blocks(self) -> dict[str, slice]:
        """The columns of X that each text column became, if any."""
        if not self.levels or self.names is None:
            return {}
        first = np.searchsorted(self.origin(), np.arange(self.count + 1))
        return {name: slice(first[j], first[j + 1]) for j, name in enumerate(self.names) if self.levels.get(name)}


@dataclass(frozen=True)
class Data:
    """Checked input. Folds never copy it: they are weights over its rows."""

    X: np.ndarray  # (n, p) float64; NaN only if the model accepts it
    y: np.ndarray  # (responses, n) float64; class numbers for a classifier
    columns: Columns
    loss: Loss = field(default_factory=Squares)
    classes: np.ndarray | None = None
    offset: np.ndarray | None = None  # (n,), added to the linear predictor
    has_missing: bool = False
    device: str = "auto"
    source: Any = None  # X as the user gave it, for estimators from other libraries
    groups: np.ndarray | None = None  # (n,), for an estimator that makes folds of its own
    cache: dict[Any, Any] = field(default_factory=dict)  # arrays that a model derives from X once per call
    time_gap: int | None = None  # for rows in time order: how many lie between a training set and its test rows
    notes: list[str] = field(default_factory=list)  # what was decided about the rows and their folds
    grouped_by: str | None = None  # the column that `groups` came from, for messages
    spare_card: SpareCard | None = None  # under "auto" beside a GPU, where `device` is then the CPU

    @property
    def ran_on(self) -> str:
        """The platform of the call's largest solve so far, for output."""
        return "cuda" if self.spare_card and self.spare_card.was_used else self.device

    def on_card(self) -> Data:
        """The same table for one solve on the spare card. What a model derives from it there is kept apart."""
        assert self.spare_card is not None
        self.spare_card.was_used = True
        cache = self.cache.setdefault("cuda", {"host": self.on_host})
        return replace(self, device="cuda", spare_card=None, cache=cache)

    @property
    def on_host(self) -> dict[object, object]:
        """The part of the cache that is the same on any device."""
        shared: dict[object, object] = self.cache.setdefault("host", {})
        return shared

    @property
    def family(self) -> str:
        """The loss's name, for output."""
        return self.loss.name

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def offset_at(self, rows: np.ndarray) -> np.ndarray:
        """The offset at these positions, which is 0 if the table has none."""
        return np.zeros(rows.shape) if self.offset is None else self.offset[rows]

    def source_rows(self, rows: np.ndarray | slice) -> Any:
        """These rows of a data frame as it was given, or else of X."""
        if not hasattr(self.source, "columns"):
            return self.X[rows]
        positions = np.arange(len(self.X))[rows]
        return self.source.take(positions) if hasattr(self.source, "take") else self.source[positions]  # as in Polars

    def take(self, rows: np.ndarray) -> Data:
        """A table of these rows."""
        offset, groups = (None if values is None else values[rows] for values in (self.offset, self.groups))
        source = self.source_rows(rows) if hasattr(self.source, "columns") else None
        return replace(self, X=self.X[rows], y=self.y[:, rows], offset=offset, groups=groups, source=source, cache={})

    def width(self, weight: np.ndarray) -> np.ndarray:
        """p for each row set in `weight`. A level that a row set lacks is not one of its columns."""
        width = np.full(len(weight), self.X.shape[1])
        if self.columns.levels and self.columns.names:
            is_text = np.array([name in self.columns.levels for name in self.columns.names])
            width -= (weight @ self.X[:, is_text[self.columns.origin()]] == 0).sum(axis=1)
        return width


class Tunings(NamedTuple):
    """Lanes as the folds of tunings that need not go on once their loss has clearly turned."""

    number: np.ndarray  # (lanes,) the tuning that each belongs to
    weight: np.ndarray  # (lanes,) how much its loss counts there; 0 for a refit


class Lanes(NamedTuple):
    """Problems on one table. A weight of zero means that the row is absent."""

    train: np.ndarray  # (lanes, n) weights of the rows to fit
    response: np.ndarray  # (lanes,) the row of `Data.y` to fit
    test: np.ndarray | None = None  # (lanes, n) weights of the rows to score; all zero for a refit
    tunings: Tunings | None = None

    @property
    def size(self) -> int:
        return len(self.train)

    def take(self, index: np.ndarray | slice) -> Lanes:
        test = None if self.test is None else self.test[index]
        tunings = self.tunings and Tunings(*(values[index] for values in self.tunings))
        return Lanes(self.train[index], self.response[index], test, tunings)


class Rows(NamedTuple):
    """Row sets in the compact form that kernels take. Padding repeats the first row, with weight zero."""

    position: Any  # (..., capacity) int32
    weight: Any  # (..., capacity)
