"""From a round's accepted fits to the sheet."""

from __future__ import annotations

import numpy as np

from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.sheet import Points
from jaxlasso.linear.program import Outcome
from jaxlasso.linear.rounds import measures
from jaxlasso.linear.rounds.state import Lane
from jaxlasso.linear.rounds.working_set import Seats


def record(job: Job, numbers: np.ndarray, lane: Lane, seats: Seats, point: np.ndarray, fits: list[Outcome]) -> None:
    """`numbers` are the lanes' own in the job. `point` is each stop's point, or -1 for one that is not wanted."""
    if not (wanted := np.flatnonzero((point >= 0).any(axis=0))).size:
        return
    refit, stops = job.penalty.refit, slice(wanted[0], wanted[-1] + 1)
    point, fits = point[:, stops], [Outcome(*(v[:, stops] if v.ndim > 1 else v for v in fit)) for fit in fits]
    first, last = fits[0], fits[-1]
    coef = refit.combine(first.coef, last.coef) * job.penalty.gain
    shape, flat = coef.shape[:3], coef.reshape(len(coef), -1, coef.shape[3])
    if job.metric is None:
        measure = job.steps(measures.deviances)(job.shared, lane, seats, flat, loss=job.loss)
    else:
        measure = job.steps(measures.scores)(job.shared, lane, seats, flat, metric=job.metric)
    gap = np.max([np.where(fit.diverged, 0, fit.gap) for fit in fits], axis=0)
    found = Points(
        gap=np.where(first.diverged, np.nan, gap),
        steps=first.steps,
        size=_size(job, seats, first.coef if refit.keeps_support else last.coef),
        # A variant with any share of a diverged fit has diverged.
        diverged=refit.combine(1.0 * first.diverged[..., None], 1.0 * (first.diverged | last.diverged)[..., None]) > 0,
        measure=np.reshape(measure, shape),
    )
    job.sheet.write(numbers, point, found)
    if (kept := np.flatnonzero(job.is_kept[numbers])).size:
        lane, seats = (lane, seats) if len(kept) == len(numbers) else job.steps.take((lane, seats), kept)
        parts = job.steps(measures.in_data_units)(job.shared, lane, seats, flat[kept])
        slopes, intercepts = (np.asarray(part).reshape(len(kept), *shape[1:], -1) for part in parts)
        job.sheet.keep(numbers[kept], point[kept], np.asarray(seats.chosen), slopes, intercepts)


def _size(job: Job, seats: Seats, coef: np.ndarray) -> np.ndarray:
    """The non-zero slopes. One class's coefficient of an unpenalised column is arbitrary, so all of those count."""
    counts = coef != 0
    if job.loss.predictors > 1:
        l1_factor, _, lower, upper = map(np.asarray, seats.terms)
        counts |= ((l1_factor == 0) & (lower < 0) & (upper > 0))[:, None]
    return np.asarray(counts[:, :, seats.intercepts :].sum(axis=2))
