"""Starting the engine in the command's own process."""

import gc
from importlib import import_module

import jaxlasso


def start_engine() -> None:
    """Load JAX and scikit-learn, and keep compiled programs on disk.

    `main` holds off the garbage collector until here. The libraries' objects last as long as the process, and searching
    them for cycles, while they load and again at exit, would take a quarter of a short run.
    """
    import_module("jaxlasso.models.base")
    gc.freeze()
    gc.enable()
    jaxlasso.enable_cache()
