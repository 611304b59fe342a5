"""The compiled programs that stay in memory.

A program holds hundreds of memory maps, a few for each piece of its machine code. Linux limits a process's maps, to
65,530 by default, and XLA crashes when it is refused one. Dropping the last reference to a program frees them.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from weakref import WeakValueDictionary

from jax.stages import Compiled

_MOST = 256  # at a few MiB each
_LEAST = 16  # more than one job alternates between, so that maps held by other code cannot force endless compiling
_SHARE_OF_MAPS = 0.5  # the rest is left for the next program, and for the user's own code
_MAPS, _MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_programs: OrderedDict[Hashable, Compiled] = OrderedDict()
_turns: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()  # for each key that is being asked for
_lock = threading.Lock()  # guards both tables, and is never held while compiling


def find_or_make(key: Hashable, make: Callable[[], Compiled]) -> Compiled:
    """The program under `key`. To make room for a new one, those that were used longest ago are dropped.

    Different programs are made side by side. Threads that ask for the same one take turns, so the first makes it and
    the others find it. If the first fails, the next tries for itself, and so gets an error of its own.
    """
    with _lock:
        turn = _turns.setdefault(key, threading.Lock())
    with turn:
        with _lock:
            if key in _programs:
                _programs.move_to_end(key)
                return _programs[key]
            while len(_programs) >= _MOST or (len(_programs) >= _LEAST and _short_of_maps()):
                _programs.popitem(last=False)
        program = make()
        with _lock:
            _programs[key] = program
        return program


def has(key: Hashable) -> bool:
    """Whether the program is in memory, or being made."""
    with _lock:
        return key in _programs or key in _turns


def _short_of_maps() -> bool:
    try:
        return _MAPS.read_bytes().count(b"\n") > _SHARE_OF_MAPS * int(_MAP_LIMIT.read_bytes())
    except OSError:  # only Linux has the limit
        return False
