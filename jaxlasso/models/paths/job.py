"""What a model asks of the path kernels, and the sheet on which their answers are gathered."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.engine.padding import bucket
from jaxlasso.engine.settings import current
from jaxlasso.linear import path
from jaxlasso.linear.splitting import BLOCK
from jaxlasso.models.linear import Entries


@dataclass(frozen=True)
class Penalty:
    """RSS / 2m + l1 · Σ l1_factor · |b| + l2 · Σ l2_factor · b² / 2, for each lane and point.

    Points may come in any order, and NaN in `l1` marks one that is absent.
    """

    l1: np.ndarray  # (lanes, points)
    l2: np.ndarray
    l1_factor: np.ndarray  # (lanes or 1, p); infinity excludes a column, as a screen does
    l2_factor: np.ndarray
    lower: np.ndarray  # (p,), in the data's units
    upper: np.ndarray
    then: str | None = None  # "relax", "scad" or "mcp"
    shape: np.ndarray | None = None  # (lanes, variants): the values of `relax`; or (lanes, 1), gamma
    gain: np.ndarray | None = None  # (lanes,), multiplies the solution
    # (lanes or 1, p), for classes and counts: adds Σ ridge · b² / 2, in the data's units, at every point whose l1 or
    # l2 is positive. It is given, if only as zeros, whenever some slope is unpenalised.
    ridge: np.ndarray | None = None


class Job(NamedTuple):
    """Lanes with their requests in the kernels' form: sorted, and padded to buckets."""

    data: Data
    lanes: Lanes
    shared: Any  # a `path.Shared` of NumPy arrays
    requests: Any  # a `path.Request` with lanes on the first axis
    method: path.Method  # its solver is "auto" or "cd", and its slots are not yet chosen
    rows: int  # the most training rows in any lane

    @property
    def padded_rows(self) -> int:
        return bucket(self.rows)

    @property
    def fits(self) -> int:
        """In each lane: its padded points, times their variants."""
        return int(self.requests.path.l1.shape[1] * self.requests.shape.shape[1])

    def suits_splitting(self, least_rows: int = 0) -> bool:
        """Splitting pays where l2 changes along a long path, which an active-set inverse cannot follow.

        Its products are in float32, so it also goes first wherever that precision is asked for.
        """
        l1, l2, count = self.requests.path
        pays = (l2 != l2[:, :1])[l1 > 0].any() and self.rows >= least_rows
        wanted = pays or current().precision == "float32"
        return self.method.then is None and bool(wanted and l1.any() and count.max() >= BLOCK)

    def compiled_for(self, solver: str, slots: int) -> path.Method:
        return self.method._replace(solver=solver, slots=slots, samples=self.padded_rows * (solver == "splitting"))

    def slots_for_lasso(self) -> int:
        """A lasso's support is at most its rows; a few more slots hold the columns that are about to enter."""
        return bucket(self.rows + 4)


class Sheet:
    """Results by lane, sorted point and variant. A later launch may write over an earlier one."""

    def __init__(self, job: Job) -> None:
        lanes, points = job.requests.path.l1.shape
        self.shape = (lanes, points, job.requests.shape.shape[1])
        self.gap, self.steps, self.size = (
            np.full((lanes, points), np.nan),
            np.zeros((lanes, points), int),
            np.zeros((lanes, points)),
        )
        self.mean_square, self.loss, self.intercept = (np.full(self.shape, np.nan) for _ in range(3))
        self.entries: list[Entries] = []
        self.fill = np.zeros((lanes, len(job.shared.lower))) if job.method.keep else np.zeros((lanes, 0))
        self._kept = job.requests.exact

    def write(self, lanes: np.ndarray, points: Any, valid: np.ndarray, columns: np.ndarray | None) -> None:
        """Take the `valid` (lanes, points) of a batch of `path.Points`. Threads may write different lanes at once."""
        lane, point = np.nonzero(valid)
        for name, values in points._asdict().items():
            if name != "coef" and values is not None:
                getattr(self, name)[lanes[lane], point] = values[lane, point]
        if points.coef is not None:
            lane, point = np.nonzero(valid & self._kept[lanes, None])
            fit = ((lanes[lane] * self.shape[1] + point) * self.shape[2])[:, None] + np.arange(self.shape[2])
            if columns is not None:
                columns = columns[lane, point if columns.shape[1] > 1 else 0, None]
            self.entries.append(Entries.of(points.coef[lane, point], fit, columns))


def take(tree: Any, lanes: np.ndarray) -> Any:
    """These lanes of every array, in order."""
    return jax.tree.map(lambda leaf: leaf if len(leaf) == len(lanes) else leaf[lanes], tree)
