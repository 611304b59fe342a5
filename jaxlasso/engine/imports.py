"""Importing the package's modules, and with them JAX and scikit-learn, in less time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """Import a module. The garbage collector and `sys.modules` are afterwards as a plain import leaves them.

    The exception is `scipy.stats`, which is left to load when it is first used. It is two thirds of scikit-learn's
    import, and is there for one function that no job of ours calls.
    """
    with _no_collections(), _deferred("scipy.stats"):
        return import_module(name)


@contextmanager
def _no_collections() -> Iterator[None]:
    """What an import allocates lasts as long as the process, so searching it for cycles again and again finds none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and not gc.get_freeze_count():
            # This moves them to the oldest generation unsearched. The next collection would take a tenth of a second.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextmanager
def _deferred(name: str) -> Iterator[None]:
    """Inside the block, importing this module gives a stand-in, which loads it when first asked for anything."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> object:
            withdraw()
            return getattr(import_module(name), attribute)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            sys.modules.pop(name, None)

    stand_in = StandIn(name)
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
