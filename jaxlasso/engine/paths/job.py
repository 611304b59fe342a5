"""What all batches of one call share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import Metric
from jaxlasso.engine.paths.ending import Ending
from jaxlasso.engine.paths.plan import Attempt
from jaxlasso.engine.paths.sheet import Sheet
from jaxlasso.engine.steps import Steps
from jaxlasso.linear.design import Frame
from jaxlasso.linear.penalties.base import Penalty
from jaxlasso.linear.rounds.state import Shared


class Options(NamedTuple):
    """A model's settings, apart from its penalty."""

    frame: Frame
    solver: str  # "auto" or "cd"
    tol: float
    max_iter: int
    imputes: bool


class Job(NamedTuple):
    steps: Steps
    shared: Shared
    loss: Loss
    penalty: Penalty
    attempts: list[Attempt]
    tol: float
    max_iter: int
    metric: Metric | None
    is_kept: np.ndarray  # for each lane, whether its parameters are wanted
    sheet: Sheet
    ending: Ending | None  # None if every point must be solved
