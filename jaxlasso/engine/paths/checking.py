"""The check of a round's fits against all columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.route import before_first
from jaxlasso.linear.matrix import Dense
from jaxlasso.linear.program import Outcome
from jaxlasso.linear.quadratic import Path
from jaxlasso.linear.rounds import outside
from jaxlasso.linear.rounds.state import Lane, Lookout
from jaxlasso.linear.rounds.working_set import Seats

_RANKS_WELL = 0.1  # of l1: a bound on float32's error under which it still ranks the columns


@dataclass(frozen=True)
class Check:
    """`accepted` is how many of each lane's stops pass: no coordinate outside the working set would enter there."""

    accepted: np.ndarray
    residuals: list[AnyArray]  # of each fit that was checked
    is_coarse_enough: bool

    @classmethod
    def of(
        cls, job: Job, lane: Lane, watch: Lookout, seats: Seats, z: AnyArray, path: Path, fits: list[Outcome]
    ) -> Check:
        accepted, residuals, matrix = fits[-1].reached, [], job.shared.matrix
        is_coarse_enough = has_coarse = isinstance(matrix, Dense) and matrix.coarse is not None
        stops = path.l1.shape[1] if job.steps.are_compiled else max(int(accepted.max()), 1)
        strongest = partial(job.steps(outside.strongest), job.shared, one_sided=_is_one_sided(job))
        for fit in fits[:1] if job.penalty.refit.keeps_support else fits:
            limit = np.where(fit.diverged, np.inf, path.l1)[:, :stops]
            residual = job.steps(outside.residuals)(
                job.shared, lane, watch, seats, z, fit.coef, loss=job.loss, points=stops
            )
            given = lane, watch, seats, residual
            entry, error = job.steps.fetch(strongest(*given, coarse=has_coarse))
            passed = before_first(~(entry + error <= limit))
            # Float64 decides wherever float32 cannot, so that the outcome is the same as without it.
            may_pass = np.minimum(before_first(entry - error > limit), accepted)
            if has_coarse and (unsure := np.flatnonzero(may_pass > passed)).size:
                doubt = slice(passed[unsure].min(), may_pass[unsure].max())
                exact, _ = strongest(*job.steps.take((*given[:3], residual[:, doubt]), unsure), coarse=False)
                passed[unsure] = doubt.start + before_first(~(exact <= limit[unsure, doubt]))
            accepted = np.minimum(accepted, passed)
            is_coarse_enough &= bool((error < _RANKS_WELL * limit).all())
            residuals.append(residual)
        return cls(accepted, residuals, is_coarse_enough)

    def forecasts(self, job: Job, lane: Lane, watch: Lookout, path: Path, reached: np.ndarray) -> list[AnyArray]:
        """Each checked fit's priorities for the next round's working sets."""
        forecast = partial(job.steps(outside.forecast), one_sided=_is_one_sided(job), coarse=self.is_coarse_enough)
        return [forecast(job.shared, lane, watch, own, path.l1, self.accepted, reached) for own in self.residuals]


def _is_one_sided(job: Job) -> bool:
    return not (job.penalty.lower.all() and job.penalty.upper.all())
