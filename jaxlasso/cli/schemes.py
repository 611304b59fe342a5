"""Moved to `jaxlasso.io.schemes`, which sweeps may import. Delete this file once they do."""

from jaxlasso.io.schemes import *  # noqa: F403
