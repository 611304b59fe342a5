"""Compiled programs kept on disk between runs."""

from __future__ import annotations

import os
from pathlib import Path


def enable_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs in `folder`, by default `jaxlasso` in the user's cache folder."""
    import jax

    folder = folder or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxlasso"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
