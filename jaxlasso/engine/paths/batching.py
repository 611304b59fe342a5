"""From a job's lanes to batches: how many go together, and the state that each sets out with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.engine import meeting, memory
from jaxlasso.engine.padding import compact
from jaxlasso.engine.paths.driver import Batch, drive
from jaxlasso.engine.paths.job import Job, Options
from jaxlasso.engine.paths.route import Route
from jaxlasso.engine.paths.stacking import solved_with_others
from jaxlasso.engine.paths.survey import Survey, survey_in_place
from jaxlasso.engine.settings import current
from jaxlasso.engine.steps import MOST_LANES, take_lanes
from jaxlasso.linear.blocks import Folds
from jaxlasso.linear.rounds.state import Lane, Response, factors

_SURVEY_BYTES = 2**28  # on the host, lanes share a pass over the table up to this much state
_STATE_ARRAYS = 16  # of one value for each coordinate or row, in a lane's state and its temporaries


class Cost(NamedTuple):
    """About the bytes that one lane takes."""

    state: int
    work: int  # in a round: its columns and predictions, its problem and its fits

    @classmethod
    def of(cls, job: Job, data: Data, rows: int) -> Cost:
        """For lanes that gather so many `rows` of their columns."""
        (n, p), first, predictors = data.X.shape, job.attempts[0], job.loss.predictors
        state = 8 * _STATE_ARRAYS * predictors * (p + n)
        by_seat = 2 * rows + (first.rows or first.seats) + 2 * first.points
        work = first.seats * by_seat + first.points * predictors * rows
        # A device holds the solver's matrices, and the check's products, for all lanes at once.
        if job.steps.are_compiled:
            work += 3 * first.seats**2 + first.points * predictors * p * (not first.is_whole)
        return cls(state, 8 * work + state // 4)


def groups(job: Job, count: int, cost: Cost) -> list[np.ndarray]:
    """The lanes that share each survey of the table. On a device all groups have one size, and -1 is padding."""
    if not job.steps.are_compiled:
        most = memory.lanes_that_fit(min(count, max(_SURVEY_BYTES // cost.state, 8)), cost.state)
        return np.array_split(np.arange(count), -(-count // most))
    most = memory.lanes_that_fit(current().batch_size or MOST_LANES, sum(cost), platform=job.steps.platform)
    parts = -(-count // most)
    size = -(-count // parts)
    if not meeting.is_held():  # else the batch is filled from other tables
        size = min(job.steps.lane_count(size), most)
    numbers = np.arange(-(-count // size) * size)
    return list(np.where(numbers < count, numbers, -1).reshape(-1, size))


def solve_group(
    job: Job, data: Data, lanes: Lanes, group: np.ndarray, options: Options, folds: Folds | None, cost: Cost
) -> np.ndarray:
    """Solve these of the lanes onto the job's sheet. Returns their columns' means, if those are imputed."""
    is_real, numbers = group >= 0, np.maximum(group, group[0])
    lanes = lanes.take(numbers)
    found = survey_in_place(data, lanes, options.frame)
    lane = _lane(job, data, numbers, lanes, found, take_lanes(folds, numbers))
    route = Route.of(job.penalty.l1[numbers], job.penalty.l2[numbers])
    batch = Batch(lane, found.gradient, found.share, numbers, route._replace(length=route.length * is_real))
    if not (is_real.all() and solved_with_others(job, batch, sum(cost))):
        job.steps.in_batches(lambda part: drive(job, batch.take(job.steps, part)), lanes.size, cost.work)
    return np.asarray(found.scaling.mean)[is_real] if options.imputes else np.empty(0)


def _lane(job: Job, data: Data, numbers: np.ndarray, lanes: Lanes, found: Survey, folds: Folds | None) -> Lane:
    test, penalty = None, job.penalty
    if lanes.test is not None:
        rows = compact(lanes.test)
        y = data.y[lanes.response[:, None], rows.position]
        test = Response(rows, y, found.null.level[:, :, None] + data.offset_at(rows.position)[:, None])
    given = penalty.l1_factor, penalty.l2_factor, penalty.ridge
    own = [values if values is None or len(values) == 1 else values[numbers] for values in given]
    return Lane(found.scaling, found.null, found.train, test, folds, *job.steps(factors)(found.scaling, *own))
