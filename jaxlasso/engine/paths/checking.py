"""The check of a round's fits against all columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.route import before_first
from jaxlasso.linear.certificate import ROUNDING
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
        accepted, residuals, has_coarse = fits[-1].reached, [], job.shared.matrix.coarse is not None
        stops, is_coarse_enough, strongest = max(int(accepted.max()), 1), has_coarse, job.steps(outside.strongest)
        noise = ROUNDING * np.sqrt(np.asarray(lane.null.total)) * np.asarray(lane.null.curvature)
        for fit in fits[:1] if job.penalty.refit.keeps_support else fits:
            limit = np.where(fit.diverged, np.inf, path.l1 + noise[:, None])[:, :stops]
            residual = job.steps(outside.residuals)(
                job.shared, lane, watch, seats, z, fit.coef[:, :stops], loss=job.loss
            )
            given = lane, watch, seats, residual
            entry, error = map(
                np.asarray, strongest(job.shared, *given, one_sided=_is_one_sided(job), coarse=has_coarse)
            )
            passed = before_first(~(entry + error <= limit))
            # Float64 decides wherever float32 cannot, so that the outcome is the same as without it.
            unsure = np.flatnonzero(np.minimum(before_first(entry - error > limit), accepted) > passed)
            if has_coarse and unsure.size:
                exact, _ = strongest(
                    job.shared, *job.steps.take(given, unsure), one_sided=_is_one_sided(job), coarse=False
                )
                passed[unsure] = before_first(~(np.asarray(exact) <= limit[unsure]))
            accepted = np.minimum(accepted, passed)
            is_coarse_enough &= bool((error < _RANKS_WELL * limit).all())
            residuals.append(residual)
        return cls(accepted, residuals, is_coarse_enough)

    def priorities(
        self, job: Job, lane: Lane, watch: Lookout, path: Path, reached: np.ndarray, old: AnyArray
    ) -> AnyArray:
        """For the next round's working sets."""
        forecast, options = (
            job.steps(outside.forecast),
            {"one_sided": _is_one_sided(job), "coarse": self.is_coarse_enough},
        )
        each = [
            forecast(job.shared, lane, watch, own, path.l1, self.accepted, reached, **options) for own in self.residuals
        ]
        return job.steps(outside.renewed)(old, each, reached > 0)


def _is_one_sided(job: Job) -> bool:
    return not (job.penalty.lower.all() and job.penalty.upper.all())
