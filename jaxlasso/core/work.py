"""The size of a job, by which `device="auto"` chooses where it runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Work(NamedTuple):
    """It is rough, and follows from shapes alone, so a job makes the same choice on every run."""

    problems: int  # that can advance side by side, such as paths or boosted models
    core_seconds: float  # of all of them, on a CPU

    def times(self, count: int) -> Work:
        return Work(count * self.problems, count * self.core_seconds)


def path_work(rows: int, columns: int, points: int) -> Work:
    """One least-squares path. The constants fit the lasso's timings in docs/performance.md."""
    stops = max(points, 20)  # a lone fit passes waypoints on its way down
    return Work(1, stops * (2e-6 + 5e-13 * rows * columns * min(rows, columns)))


@dataclass
class SpareCard:
    """A GPU that one call may use for whichever of its solves are large enough."""

    was_used: bool = False
