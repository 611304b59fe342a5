"""A progress bar for long runs in a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from jaxlasso.engine.settings import current

T = TypeVar("T")
_QUIET_SECONDS = 1.0


def track(items: Iterable[T], total: int, description: str = "Fitting") -> Iterator[T]:
    """Yield `items`. Once they have taken a second, show a bar on standard error if that is a terminal."""
    remaining = iter(items)
    shown = current().progress and sys.stderr is not None and sys.stderr.isatty()
    started = time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        if shown and done < total and time.monotonic() - started > _QUIET_SECONDS:
            from rich import console, progress

            terminal = console.Console(stderr=True)
            yield from progress.track(remaining, description, total, done, console=terminal, transient=True)
