"""Starting the engine in the command's own process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


def start_engine(device: str = "auto") -> None:
    """Load JAX and scikit-learn.

    `main` holds off the garbage collector until here. The libraries' objects last as long as the process, and searching
    them for cycles, while they load and again at exit, would take a quarter of a short run.
    """
    with _deferred("scipy.stats"):  # half of scikit-learn's import, for one function that is seldom called
        import_module("jaxlasso.models.base")
    if device == "cpu":  # JAX would start every backend that is installed, and take memory on each card
        import_module("jax").config.update("jax_platforms", "cpu")
    gc.freeze()
    gc.enable()


@contextmanager
def _deferred(name: str) -> Iterator[None]:
    """Inside the block, importing this module gives a stand-in, which loads it when first asked for anything."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            withdraw()
            return getattr(import_module(name), attribute)

    def withdraw() -> None:
        if isinstance(sys.modules.get(name), StandIn):
            del sys.modules[name]

    sys.modules.setdefault(name, StandIn(name))
    try:
        yield
    finally:
        withdraw()
