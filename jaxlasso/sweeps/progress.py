"""Pieces done and time remaining: a bar in a terminal, and occasional lines in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from jaxlasso.engine.settings import current

_LOG_SECONDS = 10.0


@contextmanager
def reporting(done: int, total: int) -> Iterator[Callable[[], None]]:
    """A function to call after each piece."""
    tally = _Tally(done, total)
    if not current().progress or sys.stderr is None:
        yield tally.advance
        return
    if done:
        print(f"Resuming: {done:,} of {total:,} pieces are done.", file=sys.stderr)
    if not sys.stderr.isatty():
        yield tally.log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    with Progress(BarColumn(), "{task.description}", console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(str(tally), total=total, completed=done)

        def draw() -> None:
            tally.advance()
            bar.update(task, completed=tally.done, description=str(tally))

        yield draw


class _Tally:
    def __init__(self, done: int, total: int) -> None:
        self.done, self.total, self._before = done, total, done
        self._started = self._first = self._logged = time.monotonic()

    def advance(self) -> None:
        self.done += 1
        if self.done == self._before + 1:
            self._first = time.monotonic()  # the first piece also starts workers and compiles

    def log(self) -> None:
        """Lines come ever more rarely, so that a week's run leaves a short log."""
        self.advance()
        now = time.monotonic()
        if now - self._logged >= max(_LOG_SECONDS, (now - self._started) / 20):
            self._logged = now
            print(self, file=sys.stderr, flush=True)

    def __str__(self) -> str:
        text = f"{self.done:,} of {self.total:,} pieces"
        if (timed := self.done - self._before - 1) < 1:
            return text
        left = (time.monotonic() - self._first) / timed * (self.total - self.done)
        return f"{text}, about {timedelta(seconds=round(left))} left"
