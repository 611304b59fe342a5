"""Moved to `jaxlasso.io.values`, which sweeps may import. Delete this file once they do."""

from jaxlasso.io.values import *  # noqa: F403
