"""How far a long run has come, and the time left: a bar in a terminal, and occasional lines in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from jaxlasso.engine.settings import current

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_QUIET_SECONDS = 1.0  # a shorter run gets no bar, and a shorter loop inside a run does not move it
_LOG_SECONDS = 10.0
_LOG_SHARE = 1 / 20  # of the time so far must also pass between lines, so that a week's run leaves a short log


def is_shown() -> bool:
    return current().progress and sys.stderr is not None


class Meter:
    """Shows on standard error how much of `total` is done, in the words that `describe` gives it."""

    def __init__(self, describe: Callable[[float], str], total: float, done: float = 0) -> None:
        self._describe, self._total, self._done = describe, total, done
        self._started = self._logged = time.monotonic()
        self._first: tuple[float, float] | None = None  # when the first work was done, and how much
        self._bar: Progress | None = None
        self._is_terminal = sys.stderr.isatty()

    def reach(self, done: float) -> None:
        now = time.monotonic()
        if self._first is None or done < self._done:
            self._first = now, done  # the pace is taken from here on, since the first work also compiles
        self._done, passed = done, now - self._started
        if done >= self._total:
            return
        if passed > _QUIET_SECONDS:
            self.draw()
        if not self._is_terminal and now - self._logged >= max(_LOG_SECONDS, _LOG_SHARE * passed):
            self._logged = now
            try:
                print(self, file=sys.stderr, flush=True)
            except OSError:  # a closed pipe or a full disk must not end the work
                self._logged = float("inf")

    def draw(self) -> None:
        """The bar, in a terminal."""
        if not self._is_terminal:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            self._bar = Progress(BarColumn(), "{task.description}", console=Console(stderr=True), transient=True)
            self._bar.add_task(str(self), total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._done, description=str(self))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __str__(self) -> str:
        text = self._describe(self._done)
        if self._first is None or self._done <= self._first[1]:
            return text
        pace = (time.monotonic() - self._first[0]) / (self._done - self._first[1])
        return f"{text}, about {timedelta(seconds=round(pace * (self._total - self._done)))} left"


@dataclass(eq=False)
class _Loop:
    meter: Meter  # the outermost loop's
    total: int
    started: float
    done: int = 0


class _OpenLoops(threading.local):
    def __init__(self) -> None:
        self.loops: list[_Loop] = []  # the outermost first

    def share(self) -> float:
        """Of the outermost loop. Each other one says how far the current item of the one around it has come."""
        share = 0.0
        for loop in reversed(self.loops):
            share = (loop.done + share) / loop.total
        return share


_open = _OpenLoops()


def track(items: Iterable[T], total: int, description: str = "Fitting") -> Iterator[T]:
    """Yield `items`, and show the progress once they have taken long. A loop inside another adds to that one's."""
    if not is_shown() or not total:
        yield from items
    elif _open.loops:
        yield from _counted(items, total, _open.loops[0].meter)
    else:
        with closing(Meter(lambda share: f"{description}: {int(100 * share)}%", 1)) as meter:
            yield from _counted(items, total, meter)


def _counted(items: Iterable[T], total: int, meter: Meter) -> Iterator[T]:
    loops, loop = _open.loops, _Loop(meter, total, time.monotonic())
    loops.append(loop)
    try:
        for item in items:
            yield item
            loop.done += 1
            if loop is loops[0] or time.monotonic() - loop.started > _QUIET_SECONDS:
                meter.reach(_open.share())
    finally:
        loops.remove(loop)
