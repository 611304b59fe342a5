"""Moved to `jaxlasso.io.recipe`, which sweeps may import. Delete this file once they do."""

from jaxlasso.io.recipe import *  # noqa: F403
