"""From a round's accepted fits to the sheet."""

from __future__ import annotations

import numpy as np

from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.sheet import Points
from jaxlasso.linear.program import Outcome
from jaxlasso.linear.rounds.measures import in_data_units, measured
from jaxlasso.linear.rounds.state import Lane
from jaxlasso.linear.rounds.working_set import Seats


def record(job: Job, numbers: np.ndarray, lane: Lane, seats: Seats, point: np.ndarray, fits: list[Outcome]) -> None:
    """`numbers` are the lanes' own in the job. `point` is each stop's point, or -1 for one that is not wanted."""
    if not (wanted := np.flatnonzero((point >= 0).any(axis=0))).size:
        return
    steps, refit = job.steps, job.penalty.refit
    stops = range(point.shape[1]) if steps.are_compiled else range(wanted[0], wanted[-1] + 1)
    first, last, own = fits[0], fits[-1], np.s_[:, stops.start : stops.stop]
    coef, *measures = steps(measured)(
        job.shared,
        lane,
        seats,
        (first.coef, last.coef),
        job.penalty.gain,
        stops=stops,
        refit=refit,
        loss=job.loss,
        metric=job.metric,
    )
    (measure, size), shape = steps.fetch(measures), (len(stops), refit.variants)
    gap = np.max([np.where(fit.diverged, 0, fit.gap) for fit in fits], axis=0)
    # A variant with any share of a diverged fit has diverged.
    diverged = refit.combine(1.0 * first.diverged[..., None], 1.0 * (first.diverged | last.diverged)[..., None]) > 0
    found = Points(
        gap=np.where(first.diverged, np.nan, gap)[own],
        steps=first.steps[own],
        size=size,
        misfit=first.misfit[own],
        diverged=diverged[own],
        measure=measure.reshape(-1, *shape),
    )
    job.sheet.write(numbers, point[own], found)
    if (is_kept := job.is_kept[numbers]).any():
        some = slice(None) if steps.are_compiled or is_kept.all() else np.flatnonzero(is_kept)
        lane, seats, coef = steps.take((lane, seats, coef), some)
        chosen, parts = steps.fetch((seats.chosen, steps(in_data_units)(job.shared, lane, seats, coef)))
        slopes, intercepts = (part.reshape(len(part), *shape, -1) for part in parts)
        job.sheet.keep(numbers[some], np.where(is_kept[:, None], point[own], -1)[some], chosen, slopes, intercepts)
