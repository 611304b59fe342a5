"""Starting the engine in the command's own process."""

import gc

from jaxlasso.engine.imports import import_quickly


def start_engine(device: str = "auto") -> None:
    """Load JAX and scikit-learn.

    `main` holds off the garbage collector until here. The libraries' objects last as long as the process, and searching
    them for cycles, while they load and again at exit, would take a quarter of a short run.
    """
    import_quickly("jaxlasso.models.base")
    if device == "cpu":  # JAX would start every backend that is installed, and take memory on each card
        import_quickly("jax").config.update("jax_platforms", "cpu")
    gc.freeze()
    gc.enable()
