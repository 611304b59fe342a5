"""The compiled programs that stay in memory.

A program holds hundreds of memory maps, a few for each piece of its machine code. Linux limits a process's maps, to
65,530 by default, and XLA crashes when it is refused one. Dropping the last reference to a program frees them.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path

from jax.stages import Compiled

_MOST = 256  # at a few MiB each
_LEAST = 16  # more than one job alternates between, so that maps held by other code cannot force endless compiling
_SHARE_OF_MAPS = 0.5  # the rest is left for the next program, and for the user's own code
_MAPS, _MAP_LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_programs: OrderedDict[Hashable, Compiled] = OrderedDict()
_lock = threading.Lock()


def find_or_make(key: Hashable, make: Callable[[], Compiled]) -> Compiled:
    """The program under `key`. To make room for a new one, those that were used longest ago are dropped."""
    with _lock:
        if key not in _programs:
            while len(_programs) >= _MOST or (len(_programs) >= _LEAST and _short_of_maps()):
                _programs.popitem(last=False)
            _programs[key] = make()
        _programs.move_to_end(key)
        return _programs[key]


def _short_of_maps() -> bool:
    try:
        return _MAPS.read_bytes().count(b"\n") > _SHARE_OF_MAPS * int(_MAP_LIMIT.read_bytes())
    except OSError:  # only Linux has the limit
        return False
