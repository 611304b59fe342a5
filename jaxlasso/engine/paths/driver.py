"""The one working-set loop: screen, fit, check, until every lane of a batch has solved all of its points.

A round solves a stretch of points on each lane's likeliest coordinates, and accepts those at which no other coordinate
would enter. Such a point has the duality gap of its working set, since no other column bounds the dual. A lane that
outgrows a program, or whose solver gives up, goes on from where it stands in the next of the plan.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.engine.paths.checking import Check
from jaxlasso.engine.paths.fitting import fit
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.plan import Attempt
from jaxlasso.engine.paths.recording import record
from jaxlasso.engine.paths.route import Route
from jaxlasso.linear.batched import pick
from jaxlasso.linear.rounds import state, working_set

_MOST_FAILURES = 4  # rounds in a row that accept nothing, before a lane tries a larger working set


class _Going(NamedTuple):
    """Lanes that are on their way. The first three fields are where the steps run, and the rest on the host."""

    lane: state.Lane
    watch: state.Lookout | None  # None if every program of the plan has a seat for every coordinate
    place: state.Place
    number: np.ndarray  # in the job
    route: Route
    stop: np.ndarray  # the first of the route that is not yet accepted
    support: np.ndarray
    ahead: np.ndarray  # the support that it is heading for
    failures: np.ndarray
    gave_up: np.ndarray

    @property
    def is_unfinished(self) -> np.ndarray:
        return np.asarray(self.stop < self.route.length)


def drive(
    job: Job, numbers: np.ndarray, lane: state.Lane, share: np.ndarray, gradient: np.ndarray, route: Route
) -> None:
    """Solve these lanes onto the job's sheet. `share` is their row weights, and `gradient` is at the null model."""
    lane, first, none = job.steps.place(lane), job.attempts[0], np.zeros(len(numbers), int)
    place, top = job.steps(state.at_the_top)(job.shared, lane, gradient, loss=job.loss)
    has_choice = min(attempt.seats for attempt in job.attempts) < state.intercept_seats(job.loss) + gradient[0].size
    watch = job.steps(state.lookout)(lane, share) if has_choice else None
    if not first.is_whole:
        route = route.with_waypoints(np.asarray(top))
    waiting = [
        _Going(lane, watch, place, numbers, route, stop=none, support=none, ahead=none, failures=none, gave_up=none > 0)
    ]
    for attempt in job.attempts:
        waiting = [left for going in waiting for left in _advance(job, attempt, going)]
    assert not waiting, "The last attempt of a plan must finish every lane."


def _advance(job: Job, attempt: Attempt, going: _Going) -> list[_Going]:
    """Run rounds for as long as the program suits these lanes. Returns those that need another."""
    left, going = [], going._replace(failures=0 * going.failures)
    while True:
        suits = (
            (going.support <= attempt.room) & (going.ahead <= attempt.room_ahead) & (going.failures < _MOST_FAILURES)
        )
        suits &= ~(going.gave_up & attempt.may_give_up)
        if (leaves := going.is_unfinished & ~suits).any():
            left.append(_only(job, going, leaves))
        if not (stays := going.is_unfinished & suits).any():
            return left
        going = _round(job, attempt, _only(job, going, stays))


def _only(job: Job, going: _Going, wanted: np.ndarray) -> _Going:
    return going if wanted.all() else job.steps.take(going, np.flatnonzero(wanted))


def _round(job: Job, attempt: Attempt, going: _Going) -> _Going:
    lane, watch, place, size = going.lane, going.watch, going.place, attempt.seats
    path, point = going.route.stretch(going.stop, attempt.points)
    seats = job.steps(working_set.screen)(job.shared, lane, watch, place, loss=job.loss, size=size)
    problem, z = job.steps(working_set.pose)(job.shared, lane, seats, loss=job.loss, size=size, rows=attempt.rows)
    fits = fit(job, attempt, lane, seats, problem, path, job.is_kept[going.number, None] & (point >= 0))
    reached = accepted = np.asarray(fits[-1].reached)
    check = None
    if not attempt.is_whole:
        assert watch is not None and z is not None
        check = Check.of(job, lane, watch, seats, z, path, fits)
        accepted = check.accepted
    record(job, going.number, lane, seats, np.where(np.arange(attempt.points) < accepted[:, None], point, -1), fits)

    is_stuck = (reached < path.count) & (accepted == reached)  # its solver can go no further here
    going = going._replace(
        stop=going.stop + accepted,
        failures=np.where(is_stuck, _MOST_FAILURES, np.where(accepted > 0, 0, going.failures + 1)),
        gave_up=going.gave_up | (is_stuck & attempt.may_give_up),
    )
    if not going.is_unfinished.any():
        return going
    priority = place.priority
    if check is not None and watch is not None:
        priority = check.priorities(job, lane, watch, path, reached, priority)
    # The first point to be solved again is a better start than the last one that was accepted.
    nearest = pick(fits[0].coef, np.minimum(accepted, reached - 1).clip(0))
    start = np.where(reached[:, None] > 0, nearest, np.asarray(seats.start))
    place = job.steps(working_set.moved)(place, seats, start, priority)
    support, last = (np.count_nonzero(coef, axis=1) for coef in (start, pick(fits[0].coef, (reached - 1).clip(0))))
    return going._replace(place=place, support=support, ahead=np.maximum(last, 2 * support - going.support))
