"""What can happen to a process after it has imported the package: it is forked, or the source changes beneath it.

The package imports this module before any other, so it must stay light.
"""

import os
import sys

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_forked_from_jax = False


def _source_stamps() -> dict[str, tuple[int, ...]]:
    """The package's source files, each with numbers that change when it is written or replaced."""
    stamps: dict[str, tuple[int, ...]] = {}
    for folder, inner, names in os.walk(_PACKAGE):
        inner[:] = [name for name in inner if name != "__pycache__"]
        for name in names:
            path = os.path.join(folder, name)
            if name.endswith(".py") and os.path.isfile(path):  # an editor's lock may be a link to nothing
                status = os.stat(path)
                stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


_AT_IMPORT = _source_stamps()


def imported_sources() -> tuple[str, ...]:
    """The files that hold the code which this process runs, or none if they have changed since the import.

    Modules load when first used, so after a change the process may run any mixture of old and new.
    """
    return tuple(sorted(_AT_IMPORT)) if _source_stamps() == _AT_IMPORT else ()


def check_not_forked() -> None:
    """A fork copies JAX's runtime without its threads, so a launch would wait for them for ever."""
    if _forked_from_jax:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX cannot run in it. Use spawn to start "
            'processes, as in multiprocessing.get_context("spawn").Pool(), or pass that context as mp_context.'
        )


def _note_fork() -> None:
    """JAX may have been started by the user's own code. Its public functions would start it in order to answer."""
    global _forked_from_jax
    _forked_from_jax = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
