"""Pieces done and time remaining."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count

from jaxlasso.engine.progress import Meter, is_shown


@contextmanager
def reporting(done: int, total: int) -> Iterator[Callable[[], None]]:
    """A function to call after each piece."""
    if not is_shown():
        yield lambda: None
        return
    if done:
        print(f"Resuming: {done:,} of {total:,} pieces are done.", file=sys.stderr)
    finished = count(done + 1)
    with closing(Meter(lambda pieces: f"{pieces:,} of {total:,} pieces", total, done)) as meter:
        meter.draw()
        yield lambda: meter.reach(next(finished))
