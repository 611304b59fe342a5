"""Tables as lanes: like jobs on different tables go down their paths as one batch on the device."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxlasso.engine import meeting, memory
from jaxlasso.engine.paths.driver import Batch, drive
from jaxlasso.engine.paths.ending import Ending
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.sheet import Sheet
from jaxlasso.linear.matrix import Dense, Stack

Tree = TypeVar("Tree")
_Part = tuple[Job, Batch]


def solved_with_others(job: Job, batch: Batch, lane_bytes: int) -> bool:
    """Solve the batch onto the job's sheet, if the job attends a meeting. Returns whether it did."""
    if not (meeting.is_held() and job.steps.are_compiled):
        return False

    def solve_all(parts: list[_Part], seats: int) -> list[tuple[Sheet, int]]:
        lanes = len(batch.number)
        size = max(memory.lanes_that_fit(seats * lanes, lane_bytes, platform=job.steps.platform) // lanes, 1)
        sheets = [_solve(parts[first : first + size], size) for first in range(0, len(parts), size)]
        return [(sheets[k // size], k % size * lanes) for k in range(len(parts))]

    if (found := meeting.shared(_kind(job, batch), (job, batch), solve_all)) is not None:
        job.sheet.copy_from(*found, batch.number)
    return found is not None


def _kind(job: Job, batch: Batch) -> Hashable:
    """All that the lanes of one batch must have in common."""
    leaves, structure = jax.tree.flatten((job.shared.matrix, batch, job.ending))
    _, lower, upper, has_intercept, _ = job.shared
    values = tuple(array.tobytes() for array in (lower, upper, has_intercept, job.sheet.number))
    options = job.loss, job.metric, job.tol, job.max_iter, job.penalty.refit, job.penalty.gain, tuple(job.attempts)
    return structure, tuple(leaf.shape for leaf in leaves), values, options, _may_end(job, batch)


def _may_end(job: Job, batch: Batch) -> bool:
    """Only all the folds of a tuning can tell where it ends."""
    return job.ending is not None and len(batch.number) == len(job.is_kept)


def _solve(parts: list[_Part], size: int) -> Sheet:
    """Idle copies of the first part make up the number to `size`, so that a last, short batch compiles nothing."""
    job, first = parts[0]
    idle = job, first._replace(route=first.route._replace(length=0 * first.route.length))
    jobs, batches = zip(*parts, *[idle] * (size - len(parts)), strict=True)
    matrix, (lane, gradient) = job.steps(_joined)([own.shared.matrix for own in jobs], [own[:2] for own in batches])
    share, number, route = jax.tree.map(lambda *leaves: np.concatenate(leaves), *(own[2:] for own in batches))
    together = job._replace(
        shared=job.shared._replace(matrix=matrix),
        is_kept=np.concatenate([own.is_kept[batch.number] for own, batch in zip(jobs, batches, strict=True)]),
        sheet=Sheet(len(number), job.sheet.number, job.loss.predictors),
        ending=Ending.joined([own.ending for own in jobs if own.ending]) if _may_end(job, first) else None,
    )
    list(drive(together, Batch(lane, gradient, share, np.arange(len(number)), route)))
    return together.sheet


def _joined(tables: list[Dense], lanes: list[Tree]) -> tuple[Stack, Tree]:
    stack = Stack(jax.tree.map(lambda *leaves: jnp.stack(leaves), *tables))
    return stack, jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *lanes)
