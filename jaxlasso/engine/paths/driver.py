"""The one working-set loop: screen, fit, check, until every lane of a batch has solved all of its points.

A round solves a stretch of points on each lane's likeliest coordinates, and accepts those at which no other coordinate
would enter. Such a point has the duality gap of its working set, since no other column bounds the dual. A lane that
outgrows a program, or whose solver gives up, goes on from where it stands in the next of the plan.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine.paths.checking import Check
from jaxlasso.engine.paths.fitting import fit
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.plan import Attempt
from jaxlasso.engine.paths.recording import record
from jaxlasso.engine.paths.route import Route
from jaxlasso.engine.steps import Steps, take_lanes
from jaxlasso.linear.matrix import Stack
from jaxlasso.linear.quadratic import Limits
from jaxlasso.linear.rounds import state, working_set

_MOST_FAILURES = 4  # rounds in a row that accept nothing, before a lane tries a larger working set


class Batch(NamedTuple):
    """Lanes that are ready to set out. The first two fields are where the steps run, and the rest on the host."""

    lane: state.Lane
    gradient: AnyArray  # at the null model
    share: np.ndarray  # of the weight, in each row
    number: np.ndarray  # in the job
    route: Route  # which is empty for a lane that is only padding

    def take(self, steps: Steps, lanes: slice) -> Batch:
        return Batch(*steps.take(self[:2], lanes), *take_lanes(self[2:], lanes))


class _Standing(NamedTuple):
    """Where the steps run."""

    lane: state.Lane
    watch: state.Lookout | None  # None if every program of the plan has a seat for every coordinate
    place: state.Place


class _Going(NamedTuple):
    """What the host knows of lanes that are on their way."""

    number: np.ndarray
    route: Route
    rows: np.ndarray  # how many it trains on
    stop: np.ndarray  # the first of the route that is not yet accepted
    support: np.ndarray
    taken: np.ndarray  # seats; more than the support where the predictors take them in turns
    ahead: np.ndarray  # the seats that it is heading for
    failures: np.ndarray
    gave_up: np.ndarray

    @property
    def is_unfinished(self) -> np.ndarray:
        return np.asarray(self.stop < self.route.length)

    def suits(self, attempt: Attempt) -> np.ndarray:
        needed = self.taken if attempt.turns > 1 else self.support
        has_room = (needed <= attempt.room) & (self.ahead <= attempt.room_ahead)
        is_defeated = (self.failures >= _MOST_FAILURES) | (self.gave_up & attempt.may_give_up)
        return np.asarray(self.is_unfinished & has_room & ~is_defeated)


_Party = tuple[_Standing, _Going]


def drive(job: Job, batch: Batch) -> Iterator[float]:
    """Solve these lanes onto the job's sheet. After each round it yields the progress made, in whole lanes."""
    job = job._replace(shared=job.steps.place(job.shared))
    lane, route, none = job.steps.place(batch.lane), batch.route, np.zeros(len(batch.number), int)
    coordinates = state.intercept_seats(job.loss) + job.loss.predictors * lane.features
    has_choice = min(attempt.seats for attempt in job.attempts) < coordinates
    place, top, watch = job.steps(state.at_the_top)(
        job.shared, lane, batch.share, batch.gradient, loss=job.loss, has_choice=has_choice
    )
    # Splitting follows a loss's curvature as it falls, and cannot catch up with it from afar.
    needs_a_near_start = job.attempts[0].solver == "splitting" and not job.loss.is_quadratic
    if needs_a_near_start and not (route.l1 > 0).any():
        route = route.with_ridge_waypoints(np.asarray(lane.null.curvature))
    elif needs_a_near_start or not job.attempts[0].is_whole:
        route = route.with_waypoints(np.asarray(top))
    rows = np.count_nonzero(batch.share, axis=1)
    going = _Going(
        batch.number, route, rows, stop=none, support=none, taken=none, ahead=none, failures=none, gave_up=none > 0
    )
    waiting = [(_Standing(lane, watch, place), going)]
    for attempt in job.attempts:
        parties, waiting = waiting, []
        for standing, going in parties:
            # On a device a usual program takes the whole batch, so that its shape is the same for any data.
            if job.steps.are_compiled and not attempt.is_expected and attempt is not job.attempts[0]:
                [(standing, going)] = _only(job, standing, going, going.is_unfinished)
            waiting += yield from _advance(job, attempt, standing, going)
    assert not waiting, "The last attempt of a plan must finish every lane."


def _advance(job: Job, attempt: Attempt, standing: _Standing, going: _Going) -> Generator[float, None, list[_Party]]:
    """Run rounds for as long as the program suits any of these lanes. Returns those that need another.

    On the host a lane leaves as soon as it can. On a device it idles, so that the programs keep their shapes.
    """
    left, going = [], going._replace(failures=0 * going.failures)
    while (stays := (going := _cut_short(job, going)).suits(attempt)).any():
        if not (stays.all() or job.steps.are_compiled):
            left += _only(job, standing, going, going.is_unfinished & ~stays)
            [(standing, going)] = _only(job, standing, going, stays)
        before = going.stop
        standing, going = _round(job, attempt, standing, going)
        yield float(((going.stop - before) / going.route.length.clip(1)).sum())
    return [*left, (standing, going)] if going.is_unfinished.any() else left


def _cut_short(job: Job, going: _Going) -> _Going:
    """A lane is finished once it has passed the end of its tuning."""
    if job.ending is None or not going.stop.any() or not going.is_unfinished.any():
        return going
    return going._replace(stop=np.where(job.ending.is_passed(job.sheet, going.number), going.route.length, going.stop))


def _only(job: Job, standing: _Standing, going: _Going, wanted: np.ndarray) -> list[_Party]:
    """The wanted lanes, if there are any. Others may stay as padding, and in a stack of tables all do."""
    if not wanted.any():
        return []
    count = job.steps.lane_count(int(wanted.sum()))
    if count >= len(wanted) or isinstance(job.shared.matrix, Stack):
        return [(standing, going)]
    index = np.argsort(~wanted, kind="stable")[:count]
    return [(job.steps.take(standing, index), take_lanes(going, index))]


def _round(job: Job, attempt: Attempt, standing: _Standing, going: _Going) -> _Party:
    (lane, watch, place), takes_part = standing, going.suits(attempt)
    path, point = going.route.stretch(going.stop, attempt.points, attempt.reach)
    path, is_exact = path._replace(count=path.count * takes_part), job.is_kept[going.number, None] & (point >= 0)
    each = np.ones(len(point), np.int32)
    limits = Limits(tol=job.tol * each, max_iter=job.max_iter * each, exact=is_exact, samples=1.0 * going.rows)
    seats, task, z = job.steps(working_set.first_task)(
        job.shared,
        lane,
        watch,
        place,
        path,
        limits,
        loss=job.loss,
        size=attempt.seats,
        rows=attempt.rows,
        turns=attempt.turns,
    )
    fits = fit(job, attempt, seats, task, is_exact)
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
        failures=np.where(is_stuck, _MOST_FAILURES, np.where(accepted > 0, 0, going.failures + takes_part)),
        gave_up=going.gave_up | (is_stuck & attempt.may_give_up),
    )
    if not going.is_unfinished.any():
        return standing, going
    forecasts = [] if check is None or watch is None else check.forecasts(job, lane, watch, path, reached)
    place, sizes = job.steps(working_set.moved)(
        place,
        seats,
        fits[0].coef,
        accepted,
        reached,
        forecasts,
        is_exact=attempt.solver == "homotopy",
        turns=attempt.turns,
    )
    support, taken, last = np.asarray(sizes).T
    ahead = np.where(going.gave_up & attempt.may_give_up, support, np.maximum(last, 2 * taken - going.taken))
    support, taken, ahead = np.where(reached > 0, [support, taken, ahead], [going.support, going.taken, going.ahead])
    going = going._replace(support=support, taken=taken, ahead=ahead)
    return standing._replace(place=place), going
