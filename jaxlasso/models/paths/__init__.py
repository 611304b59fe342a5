"""Penalised least-squares paths: the choice of kernel from the data's shape, and the launches that it takes."""

from jaxlasso.models.paths.job import Penalty
from jaxlasso.models.paths.routing import solve_paths

__all__ = ["Penalty", "solve_paths"]
